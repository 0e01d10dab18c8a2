import csv
import io
import json
import re

import h5py
import numpy as np
import pytest

from sbl_cli import load_result


def test_a_simulation_gives_its_lines_and_carries_its_truth_into_the_result(sbl, tmp_path):
    sbl("simulate", "--snr", 30, "--seed", 1, "--fs", 1000, "--freqs", "100,200,210")
    (record,) = sbl.records("signal.h5")
    result = load_result(tmp_path / "signal.sbl.h5")
    assert {
        "source": "signal.h5",
        "index": 0,
        "samples": 64,
        "sample_rate": 1000,
        "device": "cpu",
    }.items() <= record.items()
    assert [line["frequency"] for line in record["lines"]] == pytest.approx([100, 200, 210], abs=0.5)
    assert [line["amplitude"] for line in record["lines"]] == pytest.approx(result.truth.amplitude[0], abs=0.05)


def test_json_csv_and_the_result_file_hold_the_same_numbers(sbl, tones, tmp_path):
    tones(count=3)
    lines = [line | {"index": record["index"]} for record in sbl.records("x.npy") for line in record["lines"]]
    rows = list(csv.DictReader(io.StringIO(sbl("estimate", "x.npy", "--csv").stdout)))
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        assert set(file["lines"]) == set(lines[0])
        for name, column in file["lines"].items():
            if name == "shape":
                stored, printed = column.asstr()[()].tolist(), [row[name] for row in rows]
            else:
                stored = [None if value != value else value for value in column[()].tolist()]
                printed = [json.loads(row[name] or "null") for row in rows]
            assert [line[name] for line in lines] == printed == stored


@pytest.mark.parametrize("decay", [(), ("decay", "decay_std", "q")])
def test_the_csv_columns_of_release_0_1_keep_their_places(sbl, tones, decay):
    tones()
    measures = [name + end for name in ("frequency", "amplitude", "phase") for end in ("", "_std")]
    released = ["source", "index", *measures, *decay, "snr_db", "unresolved", "impure", "noise_variance"]
    heading = sbl("estimate", "x.npy", "--csv", *["--damped"] * bool(decay)).stdout.splitlines()[0].split(",")
    assert heading[: len(released)] == released
    assert {"shape", "decay", "drift", "drift_std", "width"} < set(heading) and len(set(heading)) == len(heading)


def test_the_table_goes_to_stdout_and_notes_to_stderr(sbl, tones):
    tones()
    done = sbl("estimate", "x.npy")
    assert "frequency (cycles/sample)" in done.stdout
    assert [float(row.split()[0]) for row in done.stdout.splitlines()[2:]] == pytest.approx([-0.2, 0.1], abs=1e-3)
    assert "one complex signal" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    quiet = sbl("estimate", "x.npy", "-q")
    assert (quiet.stdout, quiet.stderr) == (done.stdout, "")


def test_solver_options_reach_the_solver_and_are_recorded(sbl, tones, tmp_path):
    tones()
    (record,) = sbl.records(
        "x.npy", "--plain", "--tol", 0, "--max-iter", 5, "--oversample", 4, "--noise-variance", 0.005
    )
    assert (record["iterations"], record["noise_variance"]) == (5, pytest.approx(0.005))
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        assert file["spectrum"].shape == file["gamma"].shape == (1, 256)
        assert {"format_version": 1, "plain": True, "max_iter": 5, "false_alarm": 0.01}.items() <= dict(
            file.attrs
        ).items()


def test_without_the_spectrum_the_lines_are_the_same_and_nothing_large_is_stored(sbl, tones, tmp_path):
    tones("x.npy", 3, 128)
    for full, quick in zip(sbl.records("x.npy"), sbl.records("x.npy", "--no-spectrum"), strict=True):
        assert (quick["iterations"], quick["converged"]) == (0, True)
        for line, same in zip(full["lines"], quick["lines"], strict=True):
            assert abs(line["frequency"] - same["frequency"]) < 0.25 * line["frequency_std"]
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        assert not {"frequency", "spectrum", "gamma", "floor", "samples"} & set(file)


def test_a_moving_tone_gets_its_columns_and_the_advice_that_helps(sbl, tmp_path):
    u, random = np.arange(512) / 512, np.random.default_rng(0)
    np.save(tmp_path / "sweep.npy", np.cos(2 * np.pi * (80 * u + 10 * u**2)) + random.normal(0, 0.05, 512))
    np.save(tmp_path / "burst.npy", np.cos(2 * np.pi * 80 * u) * (abs(u - 0.5) < 0.3) + random.normal(0, 0.05, 512))
    for name, mark, column, absent in [
        ("sweep", "drifting", "drift (", "width ("),
        ("burst", "broad", "width (", "drift ("),
    ]:
        done = sbl("estimate", f"{name}.npy")
        assert (
            mark in done.stdout and column in done.stdout and absent not in done.stdout and "decay" not in done.stdout
        )
        assert "--frame" in done.stderr and "--damped" not in done.stderr


def test_the_run_names_what_it_left_as_noise_and_counts_its_outliers(sbl, tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "red.npy", np.convolve(random.normal(size=1100), 0.9 ** np.arange(77), "valid"))
    assert re.search(
        r"left as noise: \d+% of the power, from 0 to 0\.\d+ cycles/sample", sbl("estimate", "red.npy").stderr
    )
    np.save(tmp_path / "spike.npy", random.normal(size=256) + 100 * (np.arange(256) == 9))
    assert "1 sample lost weight" in sbl("estimate", "spike.npy").stderr
    assert [sbl.records("spike.npy", *option)[0]["outliers"] for option in ([], ["--keep-outliers"])] == [1, 0]


def test_a_decaying_signal_gets_a_note_and_with_damped_its_rate(sbl, tmp_path):
    noise = np.random.default_rng(0).normal(scale=1e-3, size=256).view(complex)
    np.save(tmp_path / "x.npy", np.exp((-5 + 40j * np.pi) * np.arange(128) / 128) + noise)
    assert "--damped" in sbl("estimate", "x.npy", "--fs", 128).stderr
    (line,) = sbl.records("x.npy", "--fs", 128, "--damped")[0]["lines"]
    assert (line["frequency"], line["decay"]) == pytest.approx((20, 5), abs=0.05)


def test_a_dictionary_names_atoms_in_place_of_frequencies(sbl, tmp_path):
    random = np.random.default_rng(0)
    atoms = random.normal(size=(40, 100))
    np.save(tmp_path / "atoms.npy", atoms)
    np.save(tmp_path / "x.npy", atoms[:, [7, 60]] @ [2, -1] + random.normal(scale=0.01, size=40))
    (record,) = sbl.records("x.npy", "--dictionary", "atoms.npy")
    assert [line["atom"] for line in record["lines"]] == [7, 60]
    assert "frequency" not in record["lines"][0]
    assert "40 rows" in sbl("estimate", "x.npy", "--dictionary", "atoms.npy", "--samples", 30, status=1).stderr


def test_the_strict_device_fails_where_gpu_falls_back(sbl, tones, tmp_path):
    tones()
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    sbl("estimate", "x.npy", "--device", "cuda", env=hidden, status=1)
    assert not (tmp_path / "x.sbl.h5").exists()
    done = sbl("estimate", "x.npy", "--gpu", "--json", env=hidden)
    assert "CPU" in done.stderr
    assert json.loads(done.stdout)["device"] == "cpu"


@pytest.mark.parametrize(
    "options",
    [
        "--tol nan",
        "--tol -1",
        "--max-iter 0",
        "--oversample 0",
        "--init-gamma inf",
        "--noise-variance 0",
        "--false-alarm 1",
        "--band 0.2 0.1",
        "--start -1",
        "--frame 2",
        "--hop 4",
        "--jobs 0",
        "--fs 0",
        "--device tpu",
        "--gpu --device cpu",
        "--json --csv",
        "--window nonesuch",
        "--plot x.bmp",
    ],
)
def test_a_senseless_option_gets_one_message_that_names_it(sbl, tones, tmp_path, options):
    tones()
    (message,) = sbl("estimate", "x.npy", *options.split(), status=2).stderr.splitlines()
    assert any(word in message for word in options.split())
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize(
    "arguments",
    [
        "missing.npy",
        "empty.npy",
        "inf.npy",
        "x.npy --start 64",
        "x.npy --samples 65",
        "x.npy --start 60",
        "x.npy --frame 65",
    ],
)
def test_an_unusable_input_gets_one_message_and_no_file(sbl, tones, tmp_path, arguments):
    np.save(tmp_path / "inf.npy", np.r_[tones()[0], np.inf])
    (tmp_path / "empty.npy").touch()
    done = sbl("estimate", *arguments.split(), "-q", status=1)
    (message,) = done.stderr.splitlines()
    assert arguments.split()[0] in message
    assert not done.stdout
    assert len(list(tmp_path.iterdir())) == 3


def test_names_stay_text(sbl, tones):
    name = "=1+1,[red]\x1b[2J.npy"
    tones(name)
    done = sbl("estimate", name)
    assert "\x1b" not in done.stdout + done.stderr
    assert "[red]" in done.stdout
    assert next(csv.DictReader(io.StringIO(sbl("estimate", name, "--csv").stdout)))["source"].startswith("'=1+1,")
    assert sbl.records(name)[0]["source"] == name


def test_a_name_that_is_not_utf8_is_no_obstacle(sbl, tones):
    tones("caf\udce9.npy")
    assert "caf" in sbl("estimate", "caf\udce9.npy").stdout
    assert "already finished" in sbl("estimate", "caf\udce9.npy", "--resume").stderr


def test_the_band_chosen_for_uneven_times_is_stated_and_stored(sbl, tmp_path):
    days = np.sort(np.random.default_rng(0).choice(200, 120, replace=False)) / 4
    np.savez(tmp_path / "star.npz", x=np.cos(2 * np.pi * 0.3 * days), mjd=days)
    done = sbl("estimate", "star.npz", "--time", "mjd", "--no-spectrum")
    low, high = re.search(r"searching (\S+) to (\S+) cycles/day", done.stderr).groups()
    assert (float(low), float(high)) == pytest.approx((0, 2), abs=0.01)
    assert load_result(tmp_path / "star.sbl.h5").header.searched_band == pytest.approx((0, 2), abs=0.01)


def test_failed_signals_are_listed_in_order(sbl, tones, tmp_path):
    signals = tones(count=4)
    signals[1], signals[2, 3] = np.nan, np.inf
    np.save(tmp_path / "x.npy", signals)
    assert re.findall(r"signal (\d):", sbl("estimate", "x.npy", status=1).stderr) == ["1", "2"]
    assert list(load_result(tmp_path / "x.sbl.h5").failures) == [1, 2]


def test_an_unset_shell_variable_is_named_as_the_cause(sbl):
    assert "name is empty" in sbl("estimate", "", status=2).stderr


def test_help_lists_the_options_under_headings(sbl):
    sections = {part.split(":")[0]: part for part in sbl("estimate", "--help").stdout.split("\n\n")}
    for heading, option in {"Input": "--column", "Output": "--csv", "Model": "--damped", "Running": "--gpu"}.items():
        assert f"  {option}" in sections[heading]
