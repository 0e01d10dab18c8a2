"""`--fit`, `--residual`, `sbl predict` and the views in time, as a user runs them."""

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile

import sbl_cli
from sbl_cli.fitted import stretches


def tone(n, seed=0):
    clean = 0.5 * np.cos(2 * np.pi * 0.0503 * np.arange(n) + 1)
    return clean, clean + np.random.default_rng(seed).normal(scale=0.02, size=n)


def test_frames_are_joined_to_the_last_sample_without_clicks(sbl, tmp_path):
    clean, samples = tone(5300)
    soundfile.write(tmp_path / "x.wav", np.column_stack([samples, -samples]), 1000, "DOUBLE")
    options = "--axis", 0, "--frame", 500, "--no-spectrum", "--fit", "fit.npy", "--residual", "left.wav"
    sbl("estimate", "x.wav", *options)
    fit, (left, rate) = np.load(tmp_path / "fit.npy"), soundfile.read(tmp_path / "left.wav")
    assert rate == 1000
    np.testing.assert_allclose(fit + left, np.column_stack([samples, -samples]), atol=1e-7)
    error = fit[:, 0] - clean
    assert abs(error).max() < 0.015
    # The error is itself a tone at the line's frequency, which this filter takes out; a jump would pass.
    assert abs(np.convolve(error, [1, -2 * np.cos(2 * np.pi * 0.0503), 1], "valid")).max() < 5e-4


@pytest.mark.parametrize("options", [{}, {"frame": 256, "hop": 100}, {"frame": 256, "joint": True}])
def test_the_size_of_a_block_changes_nothing(options, tmp_path, monkeypatch):
    samples = np.array([tone(1100, seed)[1] for seed in range(3)])
    sbl_cli.estimate(samples, fit=tmp_path / "one.npy", **options)
    monkeypatch.setattr(stretches, "_BLOCK", 600)
    monkeypatch.setattr(stretches, "_LONGEST", 500)
    sbl_cli.estimate(samples, fit=tmp_path / "many.npy", **options)
    np.testing.assert_allclose(np.load(tmp_path / "many.npy"), np.load(tmp_path / "one.npy"), atol=1e-12)
    assert abs(np.load(tmp_path / "one.npy") - tone(1100)[0]).max() < 0.02


def test_broad_lines_survive_a_result_of_several_chunks(sbl, tmp_path):
    k = np.arange(70_000)
    clean = np.array([np.cos(k), np.cos(k + 3 * np.sin((k / 30_000) ** 2)), np.cos(k + 3 * np.sin((k / 35_000) ** 2))])
    np.save(tmp_path / "x.npy", clean + np.random.default_rng(0).normal(scale=0.3, size=clean.shape))
    sbl("estimate", "x.npy", "--no-spectrum", "--jobs", 1, "--fit", "fit.h5")
    assert set(sbl_cli.load_result(tmp_path / "x.sbl.h5").processes["index"]) == {1, 2}
    with h5py.File(tmp_path / "fit.h5") as file:
        assert np.std(file["fit"][:] - clean, axis=1).max() < 0.02


def test_files_keep_their_rate_and_gaps_and_can_be_read_again(tmp_path):
    samples = tone(300)[1]
    samples[100:110] = np.nan
    result = sbl_cli.estimate(samples, fs=24, time_unit="day", fit=tmp_path / "f.h5", residual=tmp_path / "r.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "r.csv")["residual"], result.residual, atol=1e-12)
    for name in ("f.h5", "r.csv"):
        header = sbl_cli.estimate(tmp_path / name, time_unit="day").header
        assert (header.sample_rate, header.length) == (pytest.approx(24), 300)


def test_wav_is_not_clipped_and_says_so(tmp_path):
    with pytest.warns(RuntimeWarning, match="full scale"):
        sbl_cli.estimate(100 * tone(300)[1], fs=8000, fit=tmp_path / "f.wav")
    assert soundfile.read(tmp_path / "f.wav")[0].max() > 49
    sbl_cli.estimate(tone(300)[1], fs=8000, fit=tmp_path / "f.wav")
    assert soundfile.read(tmp_path / "f.wav")[0].max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--residual x.npy --force", "is an input"),
        ("--fit mine.csv", "--force"),
        ("--fit f.wav", "whole number of Hz"),
        ("--fit f.txt", "endings"),
        ("--fit f.h5 --residual ./f.h5", "its own file"),
        ("--fit x.sbl.h5", "its own file"),
        ("--fit f.npy --frame 16 --hop 32", "cover every sample"),
    ],
)
def test_refusals_come_before_any_work(sbl, tones, tmp_path, options, message):
    tones()
    (tmp_path / "mine.csv").write_text("mine")
    assert message in sbl("estimate", "x.npy", *options.split(), status=None).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", "mine.csv"}


def test_predict_counts_samples_as_the_input_does(sbl, tmp_path):
    clean, samples = tone(600)
    sbl_cli.estimate(samples, fs=10, start=100, samples=400, spectrum=False).save(tmp_path / "r.h5")
    sbl("predict", "r.h5", "--start", 500, "--samples", 100, "-o", "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table) == ["time (s)", "fit", "std", "sample_std"]
    assert (abs(table["fit"] - clean[500:]) < 4 * table["std"]).all() and table["std"].max() < 0.01
    (tmp_path / "t.txt").write_text("time\n50.1\n50\n")
    sbl("predict", "r.h5", "--times", "t.txt", "-o", "p.h5")
    with h5py.File(tmp_path / "p.h5") as file:
        np.testing.assert_allclose(file["fit"], table["fit"][[1, 0]])
    (tmp_path / "t.txt").write_text("1\nsoon\n")
    assert "not a list of times" in sbl("predict", "r.h5", "--times", "t.txt", "-o", "q.h5", status=1).stderr


@pytest.mark.parametrize(("time", "far"), [(10_030, False), (30, True)])
def test_predict_remarks_on_times_far_from_the_part_analysed(sbl, tmp_path, time, far):
    sbl_cli.estimate(tone(10_064)[1], start=10_000).save(tmp_path / "r.h5")
    (tmp_path / "t.txt").write_text(f"{time}\n")
    assert ("far from the record" in sbl("predict", "r.h5", "--times", "t.txt", "-o", "p.csv").stderr) == far


def test_views_mark_outliers_and_steps_and_take_other_lines_out(sbl, tmp_path):
    clean, samples = tone(1000)
    samples += 0.3 * np.cos(np.arange(1000)) + (np.arange(1000) >= 600) + 1000
    samples[[50, 300]] += 2
    result = sbl_cli.estimate(samples)
    drawn = {line.get_label(): line for line in result.plot(view="time").axes[0].lines}
    assert {50, 300} <= set(drawn["outliers"].get_xdata()) and drawn["steps"].get_xdata()[0] == 600
    folded = result.plot(view="fold").axes[0].lines[0].get_ydata()[:1000]
    assert np.median(abs(folded - clean)) < 0.02
    assert result.plot().axes[0].get_ylim()[1] < 20  # the offset is at 60 dB
    result.save(tmp_path / "r.h5")
    sbl("plot", "r.h5", "--view", "fold", "--line", 0.16)
    assert (tmp_path / "r.fold.png").exists()
