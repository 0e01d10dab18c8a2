"""Outliers, heavy tails and loud stretches."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import coloured, complete, counts, noise, share_right, tones

N, BINS, AMPLITUDES = 256, np.array([30.2, 61.7, 99.4]), np.array([3, 0.9, 0.8])


def spikes(rng, dirt):
    for row in dirt:
        row[rng.choice(N, 5, replace=False)] *= 60
    return dirt


DIRT = {
    "spikes": spikes,
    "heavy tails": lambda rng, dirt: dirt / np.sqrt(rng.chisquare(2, dirt.shape) / 2),
    "a loud stretch": lambda rng, dirt: dirt * np.where(abs(np.arange(N) - 100) < 25, 15, 1),
}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("kind", DIRT)
def test_lines_are_found_in_dirt_and_their_error_bars_cover(real, kind):
    rng = np.random.default_rng(0)
    amplitudes = AMPLITUDES * (1.5 if real else 1)
    signals = tones(N, BINS, amplitudes, rng.uniform(0, 7, (100, 3)), real) + DIRT[kind](
        rng, noise(rng, (100, N), real)
    )
    result = estimate(signals, spectrum=False)
    assert share_right(result, BINS, N, 0.5) > 0.92
    lines = complete(result, 3)[1]
    for name, truth in {"frequency": BINS / N, "amplitude": amplitudes}.items():
        assert 0.9 < np.mean(abs(lines[name] - truth) < 1.96 * lines[f"{name}_std"]) < 0.99, name


def test_one_bad_sample_is_named_and_left_out_of_the_spectrum_unless_it_is_kept():
    clean = tones(N, BINS, AMPLITUDES) + noise(np.random.default_rng(1), (N,))
    spoilt = np.where(np.arange(N) == 77, 5000, clean)
    result, reference = estimate(spoilt), estimate(clean)
    assert result.outliers.tolist() == [1] and np.flatnonzero(result.weights[0] < 0.5).tolist() == [77]
    assert result.lines["frequency"] == pytest.approx(reference.lines["frequency"], abs=0.03 / N)
    assert result.gamma.sum() == pytest.approx(reference.gamma.sum(), rel=0.3)
    kept = estimate(spoilt, keep_outliers=True)
    assert kept.outliers.tolist() == [0] and not len(kept.lines["index"])


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("n", [16, 64, 1024])
def test_clean_noise_is_reweighed_no_more_often_than_the_false_alarm_rate(real, n):
    rng, count = np.random.default_rng(2), 40_000 // n
    result = estimate(tones(n, n / 5.3, 3, 0, real) + noise(rng, (count, n), real))
    assert (result.weights != 1).any(axis=1).sum() <= 0.01 * count + 3 * (0.01 * count) ** 0.5


def test_a_pulse_train_is_signal():
    orders = np.arange(1, 13)
    signal = tones(1024, 40.7 * orders, 2, 0.3 * orders, real=True) + np.random.default_rng(3).normal(size=1024)
    result = estimate(signal, fs=1024 / 40.7)
    assert result.lines["frequency"] == pytest.approx(orders, abs=0.01) and not result.outliers.any()


@pytest.mark.parametrize("mark", [9999, 999999.06, 2**31 - 1, 1e20, -9.9e37])
@pytest.mark.parametrize("count", [1, 20])
def test_the_size_of_an_outlier_does_not_matter(mark, count):
    rng = np.random.default_rng(4)
    signal = (tones(N, BINS, 10 * AMPLITUDES, real=True) + rng.normal(size=N)).round(2)
    signal[rng.choice(N, count, replace=False)] = mark
    result = estimate(signal)
    assert result.lines["amplitude"] == pytest.approx(10 * AMPLITUDES, abs=0.4)
    assert count <= result.outliers[0] <= count + 1


@pytest.mark.parametrize("levels", [{100: 12}, {60: -15, 190: 8}])
def test_steps_in_the_level_are_measured_and_make_no_lines(levels):
    signal = tones(N, BINS, 2 * AMPLITUDES, real=True) + np.random.default_rng(5).normal(size=N)
    for place, size in levels.items():
        signal[place:] += size
    result = estimate(signal, fs=2)
    frequency = result.lines["frequency"]
    assert frequency[frequency > 0] == pytest.approx(2 * BINS / N, abs=0.3 / N)
    found = ~np.isnan(result.steps[0])
    assert result.steps[0, found].tolist() == [place / 2 for place in levels]
    assert result.step_sizes[0, found] == pytest.approx(list(levels.values()), abs=1.2)


def test_steps_that_repeat_evenly_are_a_square_wave():
    signal = 10 * np.sign(np.sin(2 * np.pi * 3 * (np.arange(1024) + 20.5) / 1024))
    result = estimate(signal + np.random.default_rng(6).normal(size=1024), fs=1024 / 3)
    assert np.isnan(result.steps).all()
    assert result.lines["frequency"][:4] == pytest.approx([1, 3, 5, 7], abs=0.03)


@pytest.mark.parametrize("pad", [(0, 768), (100, 100)])
@pytest.mark.parametrize("real", [False, True])
def test_zeros_that_pad_the_record_are_not_samples(pad, real):
    signal = tones(N, BINS, 5 * AMPLITUDES, real=real) + noise(np.random.default_rng(7), (N,), real)
    plain, padded = estimate(signal), estimate(np.pad(signal, pad))
    for name in ("frequency", "amplitude", "amplitude_std"):
        assert padded.lines[name] == pytest.approx(plain.lines[name], rel=0.01), name
    assert not padded.outliers.any()


@pytest.mark.parametrize("onset", [0, 40, 150])
def test_ringing_is_measured_from_its_onset(onset):
    since = np.arange(512) - onset
    modes = [(0.05, 0.012, 20), (0.137, 0.02, 10)]
    signal = sum(a * np.exp(-d * abs(since)) * np.cos(2 * np.pi * f * since) for f, d, a in modes) * (since >= 0)
    result = estimate(signal + 0.2 * np.random.default_rng(8).normal(size=512), damped=True)
    assert result.onset.tolist() == [onset]
    for name, truth in zip(("frequency", "decay", "amplitude"), zip(*modes, strict=True), strict=True):
        assert result.lines[name] == pytest.approx(truth, rel=0.04), name


@pytest.mark.parametrize(("n", "period"), [(4096, 1000.37), (3000, 610.2)])
def test_a_sawtooth_is_its_harmonics(n, period):
    signal = 2 * (np.arange(n) / period % 1) - 1 + 0.01 * np.random.default_rng(9).normal(size=n)
    result = estimate(signal, fs=period)
    lines = result.lines["frequency"][result.lines["frequency"] > 0.5]
    assert np.isnan(result.steps).all() and lines[:40] == pytest.approx(np.arange(1, 41), abs=0.05)


def test_the_corners_of_a_clipped_sine_are_signal():
    signal = np.clip(1.5 * np.sin(2 * np.pi * np.arange(4096) / 168.56), -1, 1)
    result = estimate(signal + 3e-4 * np.random.default_rng(10).normal(size=4096), fs=168.56)
    strong = result.lines["frequency"][result.lines["amplitude"] > 2e-3]
    assert not result.outliers.any() and strong[:4] == pytest.approx([1, 3, 5, 7], abs=0.01)


def test_a_short_ring_is_not_set_aside_as_outliers():
    rng = np.random.default_rng(1)
    rings = tones(512, rng.uniform(60, 200, (40, 1)), 1, rng.uniform(0, 6, (40, 1)), True, 40)
    assert estimate(rings + 0.03 * noise(rng, (40, 512), True)).lines["index"].tolist() == list(range(40))


def test_most_rings_that_are_shorter_still_keep_their_rows():
    rng = np.random.default_rng(1)
    rings = tones(512, rng.uniform(60, 200, (40, 1)), 1, rng.uniform(0, 6, (40, 1)), True, 55)
    assert np.mean(counts(estimate(rings + 0.02 * noise(rng, (40, 512), True))) == 1) > 0.87


def test_white_noise_before_long_padding_has_a_flat_floor():
    rng, n = np.random.default_rng(2), 100_000
    signal = (tones(n, 12_345.6, real=True) + 0.01 * rng.normal(size=n)) * (np.arange(n) < n // 4)
    assert np.ptp(estimate(signal).floor) == 0


def test_a_staircase_is_a_trend_and_its_harmonics():
    lines = estimate(np.arange(10_000) // 500, fs=20, spectrum=False).lines
    assert np.sum(lines["shape"] != "steady") <= 1 and len(lines["shape"]) > 240


@pytest.mark.parametrize("real", [True, False])
def test_a_dropout_of_zeros_is_a_gap(real):
    signal = tones(N, BINS, 5 * AMPLITUDES, real=real) + noise(np.random.default_rng(7), (N,), real)
    lost = (abs(np.arange(N) - N // 3) < 5) | (abs(np.arange(N) - N // 2) < N // 40)
    marked, zeroed = (estimate(np.where(lost, value, signal)) for value in (np.nan, 0))
    for name in ("frequency", "amplitude", "amplitude_std"):
        assert zeroed.lines[name] == pytest.approx(marked.lines[name], rel=0.01), name
    assert not zeroed.outliers.any()


def test_the_zeros_between_wide_pulses_are_samples():
    lines = estimate(1.0 * (np.arange(2000) % 200 >= 10), fs=200, spectrum=False).lines
    assert lines["frequency"][:4] == pytest.approx([0, 1, 2, 3], abs=1e-3)


@pytest.mark.parametrize("real", [True, False])
def test_a_loud_stretch_of_red_noise_hides_no_lines(real):
    rng, n, bins = np.random.default_rng(0), 1024, np.array([71.7, 204.8, 337.9])
    floor = 1 / abs(1 - 0.9 * np.exp(2j * np.pi * bins / n))
    signals = coloured(rng, 8, n, [1, -0.9], real) * np.where(abs(np.arange(n) - 400) < 80, 6, 1)
    result = estimate(signals + tones(n, bins, (1 + real) * floor * 0.25, rng.uniform(0, 7, (8, 3)), real))
    assert np.sum(abs(result.lines["frequency"][:, None] * n - bins) < 0.5) >= 22
    distance, light = abs(np.arange(n) - 400), result.weights < 0.5
    assert light[:, distance < 70].mean() > 0.95 and light[:, distance > 110].mean() < 0.02
