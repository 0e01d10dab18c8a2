import csv
import io

import h5py
import numpy as np
import pytest

import sbl_cli
from benchmarks.converters import FIGURES, TOLERANCE, capture
from sbl_cli import plots
from sbl_cli.relations.families import Axis, Search
from sbl_cli.relations.rows import Rows
from sbl_cli.relations.sidebands import find_combs

N = 1024
TIME = np.arange(N) / N


def mixture(lines, noise=1e-3, seed=0, time=TIME):
    """Cosines {cycles in the record: amplitude} at random phases."""
    rng = np.random.default_rng(seed)
    waves = (amplitude * np.cos(2 * np.pi * (cycles * time + rng.uniform())) for cycles, amplitude in lines.items())
    return sum(waves) + rng.normal(0, noise, len(time))


def analysed(samples, **options):
    return sbl_cli.estimate(samples, **{"fs": N, "harmonics": True, "spectrum": False} | options)


def orders(result):
    return np.nan_to_num(result.lines["order"]).tolist()


@pytest.mark.parametrize("bits", [8, 11, 14, 18])
def test_a_converters_figures_are_within_their_bounds(bits):
    made = capture(np.random.default_rng(bits), 4096, bits)
    (record,) = analysed(made.samples).distortion
    errors = np.array([record[name] for name in FIGURES]) - made.truth
    assert (abs(errors) < np.maximum(TOLERANCE, 3 * made.bound)).all()
    assert [record[name + "_std"] for name in FIGURES] == pytest.approx(made.bound, rel=0.25)


def test_an_ideal_converter_has_its_bits_against_full_scale():
    codes = np.rint(1000 * np.cos(2 * np.pi * 101.37 * TIME))
    assert analysed(codes, full_scale=2048).distortion["enob"] == pytest.approx([12], abs=0.07)
    assert analysed(codes).distortion["enob"] == pytest.approx([np.log2(2000)], abs=0.07)


def test_a_step_in_level_does_not_spoil_the_harmonics():
    result = analysed(mixture({11.3: 1, 22.6: 0.01}) + 0.5 * (TIME > 0.4))
    assert result.distortion["thd_db"] == pytest.approx([-40], abs=0.2)


def test_glitches_count_as_noise():
    samples = mixture({101.3: 1, 202.6: 0.01})
    samples[[100, 417, 800]] += 0.3
    assert analysed(samples).distortion["snr_db"] == pytest.approx([10 * np.log10(0.5 / (0.27 / N))], abs=0.3)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param({300.3: 1, 600.6: 0.01, 900.9: 0.01}, [3, 1, 2], id="aliased"),
        pytest.param({82.4: 1, 123.6: 0.7, 164.8: 0.5, 206: 0.3}, [2, 3, 4, 5], id="missing fundamental"),
        pytest.param({70.1: 1, 140.3: 0.01, 210.3: 0.01}, [1, 0, 3], id="spur a tenth of a bin from order 2"),
        pytest.param({10: 0.002, 120: 1, 240: 0.01, 360: 0.01}, [0, 1, 2, 3], id="faint hum at a twelfth"),
        pytest.param({50: 1, 60: 0.8, 100: 0.3, 120: 0.3, 150: 0.2, 180: 0.1}, [1, 1, 2, 2, 3, 3], id="two families"),
        pytest.param({50: 1, 60: 0.8, 100: 0.3, 120: 0.3, 300: 0.2}, [1, 1, 2, 2, 6], id="a line of both"),
        pytest.param({70.1: 1, 171.3: 0.5}, [0, 0], id="unrelated"),
    ],
)
def test_orders(lines, expected):
    assert orders(analysed(mixture(lines))) == expected


def test_ties_sharpen_the_fundamental_and_find_a_harmonic_too_weak_to_be_found_alone():
    def found(samples, **options):
        return analysed(samples, **options).lines

    weak = 0.01 * (4 * 7.5 / N) ** 0.5  # gains 7.5 nats; a line at an unknown frequency needs 12
    batch = np.stack([mixture({20.3: 1, 40.6: weak, 182.7: 0.9}, 0.01, seed) for seed in range(60)])
    alone, tied = found(batch, harmonics=False), found(batch)
    assert (abs(tied["frequency"] - 40.6) < 0.5).sum() >= 1.5 * (abs(alone["frequency"] - 40.6) < 0.5).sum()
    assert tied["frequency_std"][0] < alone["frequency_std"][0] / 7
    first = tied["order"] == 1
    assert np.std((tied["frequency"][first] - 20.3) / tied["frequency_std"][first]) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(("periods", "noise"), [(1.1, 0.1), (1.5, 0.1), (1.3, 0.01), (1.2, 0.003)])
def test_little_more_than_one_period_is_enough(periods, noise):
    result = analysed(
        0.3 + mixture({periods * h: 1 / h for h in range(1, 7)}, noise, time=np.arange(256) / 256), fs=256
    )
    assert orders(result) == list(range(7))
    assert abs(result.distortion["fundamental"] - periods) < 3 * result.distortion["fundamental_std"]


def test_a_line_on_a_harmonic_is_distortion_even_where_it_could_be_chance():
    result = analysed(mixture({9.3: 1, 18.6: 0.1}, 0.05, time=np.arange(64) / 64), fs=64, false_alarm=1e-5)
    assert orders(result) == [0, 0]
    assert result.distortion["thd_db"] == pytest.approx([-20], abs=2)


def test_a_random_walk_is_no_waveform():
    walks = np.random.default_rng(0).normal(size=(8, 1024)).cumsum(axis=1)
    assert not any(orders(analysed(walks)))


def test_a_sawtooth_has_all_its_harmonics():
    result = analysed(mixture({}) - sum(np.sin(8.2 * np.pi * h * TIME) / h for h in range(1, 101)))
    assert result.distortion["thd_db"] == pytest.approx([10 * np.log10(np.sum(1 / np.arange(2, 101) ** 2))], abs=0.02)
    assert result.lines["dbc"][result.lines["order"] == 90] == pytest.approx([-39.08], abs=0.1)


def test_harmonics_that_alias_onto_one_another_are_flagged():
    result = analysed(mixture({N / 5: 1, 2 * N / 5: 0.01, 3 * N / 5: 0.02}))
    assert result.distortion["overlapped"].all() and result.lines["overlapped"].all()
    assert not analysed(mixture({101.3: 1, 202.6: 0.01})).distortion["overlapped"].any()


def test_a_harmonic_at_half_the_sample_rate_is_distortion():
    (record,) = analysed(mixture({N / 8: 1, N / 4: 0.01}) + 0.01 * (-1) ** np.arange(N)).distortion
    assert (record["thd_db"], record["snr_db"]) == pytest.approx((10 * np.log10(3e-4), 57), abs=0.5)


def test_unrelated_lines_form_families_and_sidebands_within_the_false_alarm_rate():
    rng, families, combs = np.random.default_rng(0), 0, 0
    for _ in range(600):
        count = rng.integers(2, 12)
        lines = {"frequency": rng.uniform(1, rng.choice([40, 512]), count), "amplitude": rng.lognormal(size=count)}
        lines |= {
            "frequency_std": 0.02 / lines["amplitude"],
            "amplitude_std": np.full(count, 0.03),
            "index": range(count),
        }
        search = Search(rows := Rows.of(lines, 1, 0), Axis(512, N, True), 0.05)
        families += bool(search.families())
        combs += bool(find_combs(rows, search.tones, 512, 0.05))
    assert families <= 15 and combs <= 30  # a family from the table has half of the rate


def test_a_lone_tone_gains_harmonics_within_the_false_alarm_rate():
    rng = np.random.default_rng(0)
    batch = np.cos(rng.uniform(0.4, 3, (300, 1)) * np.arange(64)) + rng.normal(0, 0.1, (300, 64))
    lines = analysed(batch, false_alarm=0.05).lines
    assert (lines["order"] == 1).sum() <= 15


def test_sidebands_are_named_even_where_the_carrier_is_not_the_strongest():
    lines = analysed(np.cos(2 * np.pi * 203.3 * TIME + 2 * np.sin(2 * np.pi * 7.1 * TIME)) + mixture({}, 0.02)).lines
    assert lines["sideband"].tolist() == list(range(-5, 6))
    assert (lines["carrier"][0], lines["spacing"][0]) == pytest.approx((203.3, 7.1), abs=0.01)


def test_a_strong_harmonic_is_no_carrier():
    result = analysed(mixture({20.3 * h: 1 if h == 5 else 0.2 for h in range(1, 9)}))
    assert np.isnan(result.lines["sideband"]).all()


def test_fundamental_keeps_one_family_though_it_wanders():
    turns = 50 * TIME + 0.15 * np.sin(2 * np.pi * 1.3 * TIME) + 0.1 * np.sin(2 * np.pi * 0.6 * TIME)
    samples = np.cos(2 * np.pi * turns) + 0.2 * np.cos(6 * np.pi * turns) + mixture({231.7: 2, 463.4: 1}, 0.1)
    lines = analysed(samples, fundamental=49).lines
    assert set(lines["order"]) == {1, 3}
    assert lines["frequency"] == pytest.approx(50 * lines["order"], abs=4)
    assert not len(analysed(samples, fundamental=400).lines["index"])


def test_complex_harmonics_are_counted_from_the_centre_and_the_image_is_a_spur():
    samples = sum(a * np.exp(2j * np.pi * h * 73.1 * TIME) for h, a in {1: 1, -1: 0.03, -3: 0.01}.items())
    result = analysed(samples + mixture({}) + 1j * mixture({}, seed=1), centre=1e6)
    assert orders(result) == [-3, 0, 1]
    record = result.distortion[0]
    assert (record["fundamental"], record["thd_db"], record["sfdr_db"]) == pytest.approx(
        (1e6 + 73.1, -40, 30.46), abs=0.1
    )


@pytest.mark.parametrize("kind", ["gaps", "uneven", "band", "joint", "damped", "tiny"])
def test_other_models_and_samplings(kind):
    rng, lines = np.random.default_rng(0), {30.3: 1, 60.6: 0.1, 90.9: 0.05}
    samples, options, snr = mixture(lines, 0.01), {}, 10 * np.log10(0.5e4)
    if kind == "gaps":
        samples[rng.uniform(size=N) < 0.2] = np.nan
    elif kind == "uneven":
        times = np.sort(rng.uniform(size=400))
        samples, options = mixture(lines, 0.01, time=times), {"times": times, "fs": None}
    elif kind == "band":
        options, snr = {"band": (20, 100)}, snr + 10 * np.log10(512 / 80)
    elif kind == "joint":
        samples, options = np.stack([mixture(lines, 0.01, seed) for seed in range(3)]), {"joint": True}
    else:
        samples, options = samples * (1e-120 if kind == "tiny" else 1), {"damped": kind == "damped"}
    result = analysed(samples, **options)
    assert orders(result) == [1, 2, 3]
    assert result.distortion["thd_db"] == pytest.approx([10 * np.log10(0.0125)], abs=0.3)
    assert result.distortion["snr_db"] == pytest.approx([snr], abs=1)


def test_every_form_of_output_has_the_families(sbl, tmp_path):
    silent, noise = np.zeros(N), mixture({})
    np.save(tmp_path / "x.npy", [mixture({101.3: 1, 202.6: 0.01, 333.3: 0.01}), silent, noise])
    tone, *empty = sbl.records("x.npy", "--full-scale", 2)
    assert [line["order"] for line in tone["lines"]] == [1, 2, None]
    assert tone["distortion"]["thd_db"] == pytest.approx(-40, abs=0.1)
    assert [record["distortion"] for record in empty] == [None, None]
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        assert file["distortion/enob"][0] == tone["distortion"]["enob"]
    figure = plots.draw(sbl_cli.load_result(tmp_path / "x.sbl.h5"), index=0)
    assert {"H1", "H2\n−40.0"} <= {text.get_text() for text in figure.axes[0].texts}

    rows = list(csv.DictReader(io.StringIO(sbl("estimate", "x.npy", "--harmonics", "--csv").stdout)))
    assert [row["order"] for row in rows] == ["1", "2", ""]
    assert list(rows[0]).index("noise_variance") < list(rows[0]).index("fundamental")
    text = sbl("estimate", "x.npy", "--harmonics").stdout
    assert "dBc" in text and "SINAD" in text and "gain of the record's length" in text


@pytest.mark.parametrize("options", [{"fundamental": 0}, {"full_scale": -1}, {"dictionary": np.eye(N)}])
def test_senseless_options_are_refused(options):
    with pytest.raises(sbl_cli.UsageError):
        analysed(TIME, **options)
