"""False alarms, success on hard scenes and the coverage of error bars, by seeded simulation."""

import numpy as np
import pytest

from sbl_cli import estimate
from sbl_cli.analysis.chunk import analyse
from sbl_cli.analysis.signals import Signals
from sbl_cli.settings import Settings
from tests.lines.scenes import coloured, complete, counts, noise, rumble, share_right, spaced, tones

TIMES = np.sort(np.random.default_rng(0).uniform(0, 40, 40))
MODELS = {
    "plain": {},
    "known noise": {"known": True},
    "gaps": {"missing": 0.25},
    "uneven": {"times": TIMES},
    "joint": {"snapshots": 6},
    "many snapshots": {"snapshots": 80},
    "damped": {"damped": True},
    "gaps, joint, damped": {"missing": 0.1, "snapshots": 3, "damped": True},
}


def run(
    rng, clean, deviation, real, false_alarm=0.01, *, known=False, missing=0, times=None, snapshots=1, damped=False
):
    """Estimates for (signals, snapshots, N) clean samples plus noise."""
    samples = clean + deviation * noise(rng, clean.shape, real)
    samples = np.where(rng.random((len(samples), 1, samples.shape[2])) < missing, np.nan, samples)
    settings = Settings(
        false_alarm=false_alarm,
        noise_variance=deviation**2 if known else None,
        joint=snapshots > 1,
        damped=damped,
        band=None if times is None else (0, 1),
    )
    return analyse(Signals(samples=samples, times=times), settings, keep_spectrum=False, workload=10**7)


def assert_rate(result, rate, lowest=0.7):
    count = len(result.iterations)
    chance = 3 * np.sqrt(rate / count)
    assert lowest * rate - chance < len(set(result.lines["index"])) / count < 1.15 * rate + chance


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("n", "rate", "count"), [(8, 0.1, 2000), (8, 0.001, 20000), (64, 0.01, 4000), (1024, 0.1, 250)]
)
def test_false_alarms_come_at_the_rate_asked_for(real, n, rate, count):
    assert_rate(run(np.random.default_rng(1), np.zeros((count, 1, n)), 1, real, rate), rate)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_each_model_keeps_the_false_alarm_rate(real, model):
    options = MODELS[model]
    clean = np.zeros((500, options.get("snapshots", 1), 40))
    # The search over decay rates is charged by a bound, which errs towards fewer alarms.
    assert_rate(run(np.random.default_rng(2), clean, 1, real, 0.1, **options), 0.1, 0.4 if "damped" in model else 0.7)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("bins", [(8.3, 14.1), (8.3, 8.9)], ids=["apart", "close"])
@pytest.mark.parametrize("model", MODELS)
def test_error_bars_cover_the_truth_95_times_in_100(real, bins, model):
    rng, options = np.random.default_rng(3), MODELS[model]
    phases, decay = rng.uniform(-np.pi, np.pi, (250, options.get("snapshots", 1), 2)), 2.0 * ("damped" in model)
    clean = tones(40, np.array(bins), 1, phases, real, decay, options.get("times"))
    result = run(rng, clean, 0.01 if decay else 0.1, real, **options)
    kept = np.bincount(result.lines["index"], minlength=250) == 2
    lines = {name: column[kept[result.lines["index"]]].reshape(-1, 2) for name, column in result.lines.items()}
    errors = {
        "frequency": lines["frequency"] - np.array(bins) / 40,
        "amplitude": lines["amplitude"] - 1,
        "phase": np.angle(np.exp(1j * (lines["phase"] - phases[kept, 0]))),
    } | ({"decay": lines["decay"] - decay / 40} if decay else {})
    assert kept.mean() > 0.95
    for name, error in errors.items():
        assert 0.9 < np.mean(abs(error) < 1.96 * lines[f"{name}_std"]) < 0.99, name


def test_weak_lines_in_many_snapshots_are_not_inflated_by_the_noise():
    rng = np.random.default_rng(4)
    result = run(rng, tones(16, 3.3, 1, rng.uniform(0, 6, (100, 100, 1))), 3, False, snapshots=100)
    assert np.median(result.lines["amplitude"]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("deviation", [1, 1e-4])
def test_one_line_reaches_the_cramer_rao_bound(deviation):
    rng = np.random.default_rng(5)
    bins = rng.uniform(-30, 30, (600, 1))
    result = estimate(tones(64, bins) + deviation * noise(rng, (600, 64)), spectrum=False)
    whole, lines = complete(result, 1)
    bound = deviation * np.sqrt(6 / (64 * (64**2 - 1))) / (2 * np.pi)
    assert np.sqrt(np.mean((lines["frequency"] - bins[whole] / 64) ** 2)) < 1.1 * bound
    assert result.noise_variance.mean() == pytest.approx(deviation**2, rel=0.03)


@pytest.mark.parametrize(
    ("bins", "deviation", "least"),
    [([6.4, 12.8, 13.44], 0.55, 0.95), ([20, 20.5], 0.3, 0.92), ([20, 20.25], 0.04, 0.95), ([5, 5.7, 6.4], 0.2, 0.92)],
)
def test_lines_closer_than_a_bin_are_resolved(bins, deviation, least):
    rng = np.random.default_rng(6)
    signals = tones(64, np.array(bins), 1, rng.uniform(0, 7, (300, len(bins)))) + deviation * noise(rng, (300, 64))
    assert share_right(estimate(signals, spectrum=False), bins, 64, np.diff(bins).min() / 2) > least


@pytest.mark.parametrize(("n", "lines", "gap", "count"), [(64, 18, 0.7, 100), (2048, 300, 1.5, 2)])
def test_crowds_are_found_whole(n, lines, gap, count):
    rng = np.random.default_rng(7)
    bins = np.array([spaced(rng, n, lines, gap) for _ in range(count)])
    clean = tones(n, bins, rng.uniform(0.3, 1, bins.shape), rng.uniform(0, 7, bins.shape))
    assert share_right(estimate(clean + 0.08 * noise(rng, clean.shape), spectrum=False), bins, n, gap / 2) > 0.93


COLOURS = {"red": [1, -0.9], "blue": [1, 0.8], "hump": [1, -0.8, 0.55]}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("colour", COLOURS)
def test_coloured_noise_gives_no_lines_and_its_floor_is_measured(real, colour):
    result = estimate(coloured(np.random.default_rng(8), 100, 512, COLOURS[colour], real))
    assert np.mean(counts(result) > 0) <= 0.05
    density = abs(np.polyval(COLOURS[colour], np.exp(2j * np.pi * result.floor_frequency))) ** -2
    assert np.median(abs(np.log(result.floor / density))) < 0.3


@pytest.mark.parametrize("colour", COLOURS)
def test_a_line_is_judged_against_the_noise_near_it(colour):
    rng = np.random.default_rng(9)
    bins = rng.uniform(10, 246, (100, 1))
    amplitudes = np.sqrt(60 / 512) / abs(np.polyval(COLOURS[colour], np.exp(2j * np.pi * bins / 512)))
    result = estimate(tones(512, bins, amplitudes) + coloured(rng, 100, 512, COLOURS[colour]), spectrum=False)
    whole, lines = complete(result, 1)
    assert whole.mean() > 0.9
    assert np.mean(abs(lines["frequency"] - bins[whole] / 512) < 1.96 * lines["frequency_std"]) > 0.87


def test_the_edge_of_a_filter_is_not_a_line():
    spectrum = np.fft.fft(noise(np.random.default_rng(10), (50, 4096))) * np.where(
        abs(np.fft.fftfreq(4096)) < 0.2, 1, 0.01
    )
    assert np.mean(counts(estimate(np.fft.ifft(spectrum)[:, :512], spectrum=False)) > 0) < 0.05


def test_a_known_noise_variance_sets_the_threshold_and_the_error_bars():
    signal = tones(64, 10.3, 0.3) + 0.01 * noise(np.random.default_rng(11), (64,))
    assert not len(estimate(signal, noise_variance=4).lines["frequency"])
    result = estimate(signal, noise_variance=0.04)
    assert result.noise_variance == pytest.approx(0.04)
    assert result.lines["amplitude_std"] == pytest.approx([np.sqrt(0.04 / 128)], rel=1e-3)
    assert result.lines["snr_db"] == pytest.approx([10 * np.log10(64 * 0.09 / 0.04)], abs=0.1)


@pytest.mark.parametrize("real", [False, True])
def test_a_line_under_the_leakage_of_steep_noise_is_found(real):
    rng = np.random.default_rng(12)
    slow = coloured(rng, 10, 4096, np.poly([0.97] * 3), real)
    signals = slow + tones(4096, 1200.3, 0.3, 0.7, real) + noise(rng, (10, 4096), real)
    lines = estimate(signals, spectrum=False).lines
    high = abs(lines["frequency"]) > 0.02
    assert lines["frequency"][high] * 4096 == pytest.approx([1200.3] * 10, abs=0.15)
    assert np.all(abs(lines["amplitude"][high] - 0.3) < 4 * lines["amplitude_std"][high])
    assert np.all(abs(lines["phase"][high] - 0.7) < 4 * lines["phase_std"][high])


def test_the_tapered_ends_of_a_record_are_no_outliers():
    rng = np.random.default_rng(0)
    result = estimate(1e4 * rumble(rng, 4, 4096) + tones(4096, 700.8, 0.3, 0, True) + noise(rng, (4, 4096), True))
    assert not result.outliers.any()
    assert result.lines["frequency"][result.lines["frequency"] > 0.02] * 4096 == pytest.approx([700.8] * 4, abs=0.2)


@pytest.mark.parametrize("real", [False, True])
def test_red_noise_is_not_taken_for_decaying_lines(real):
    result = estimate(coloured(np.random.default_rng(13), 100, 512, COLOURS["red"], real), damped=True, spectrum=False)
    assert np.mean(counts(result) > 0) <= 0.05


@pytest.mark.parametrize("real", [False, True])
def test_a_broad_mode_is_judged_against_the_noise_under_its_skirts(real):
    rng = np.random.default_rng(14)
    bins = rng.uniform(100, 230, (150, 1))
    signals = tones(512, bins, 20, rng.uniform(0, 7, bins.shape), real, 100) + coloured(rng, 150, 512, [1, -0.95], real)
    whole, lines = complete(estimate(signals, damped=True, spectrum=False), 1)
    assert whole.mean() > 0.95
    assert np.mean(abs(lines["frequency"] - bins[whole] / 512) < 1.96 * lines["frequency_std"]) > 0.9
    assert np.mean(abs(lines["decay"] - 100 / 512) < 1.96 * lines["decay_std"]) > 0.9


def test_a_false_split_seldom_pulls_a_strong_line_off_its_place():
    rng = np.random.default_rng(0)
    bins = rng.uniform(-30, 30, (15_000, 1))
    lines = estimate(tones(64, bins) + 0.03 * noise(rng, (15_000, 64)), spectrum=False).lines
    error = abs(lines["frequency"] * 64 - bins[lines["index"], 0]) / (0.03 * np.sqrt(6 / 64) / (2 * np.pi))
    assert len(set(lines["index"][(lines["amplitude"] > 0.5) & (error > 10)])) <= 4


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("kind", ["shared", "one noisy"])
def test_noise_that_differs_from_snapshot_to_snapshot_or_is_shared_makes_no_lines(real, kind):
    rng = np.random.default_rng(6)
    dirt = noise(rng, (200, 6, 128), real)
    dirt = dirt + noise(rng, (200, 1, 128), real) if kind == "shared" else dirt * np.array([3, 1, 1, 1, 1, 1])[:, None]
    lines = run(rng, tones(128, 20.3, 3, 0, real) + dirt, 0, real, snapshots=6).lines
    assert 200 <= len(lines["index"]) < 208
    assert 180 < np.sum(abs(lines["frequency"] - 20.3 / 128) < 1.96 * lines["frequency_std"]) < 199
