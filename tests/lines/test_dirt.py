"""Outliers, heavy tails and loud stretches."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import complete, noise, share_right, tones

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
