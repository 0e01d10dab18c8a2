"""Outliers and gaps in coloured noise."""

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from sbl_cli import estimate
from tests.lines.scenes import coloured, counts, noise, tones

N, BINS, STEEP = 1024, np.array([150.3, 290.7, 440.2]), np.poly([0.9, 0.9])


def red(count, real=True):
    """Lines 20 dB over noise that falls by 50 dB."""
    rng, gain = np.random.default_rng(0), 1 / abs(np.polyval(STEEP, np.exp(2j * np.pi * BINS / N)))
    lines = tones(N, BINS, (1 + real) * gain * (100 / N) ** 0.5, rng.uniform(0, 7, (count, 3)), real)
    return lines + coloured(rng, count, N, STEEP, real)


@pytest.mark.parametrize(("size", "run", "real"), [(15, 1, True), (1e20, 1, True), (80, 3, True), (40, 1, False)])
def test_glitches_are_named_and_hide_no_lines(size, run, real):
    signals, places = red(4, real), (np.array([70, 333, 345, 800])[:, None] + np.arange(run)).ravel()
    signals[:, places] += size
    result = estimate(signals, fs=N)
    found = result.lines["frequency"]
    assert found[abs(found) > 30] == pytest.approx(np.tile(BINS, 4), abs=0.3)
    assert all(np.flatnonzero(weights < 0.5).tolist() == places.tolist() for weights in result.weights)


def test_the_spectrum_is_that_of_the_mended_samples_unless_outliers_are_kept():
    clean = red(1)[0]
    spoilt = clean + 300 * np.isin(np.arange(N), [100, 700])
    reference, mended, kept = estimate(clean), estimate(spoilt), estimate(spoilt, keep_outliers=True)
    quiet = abs(reference.frequency) > 0.3
    assert mended.gamma[0, quiet].sum() < 2 * reference.gamma[0, quiet].sum() < 0.1 * kept.gamma[0, quiet].sum()


def test_clean_coloured_noise_is_not_mended():
    rng = np.random.default_rng(1)
    assert np.sum(estimate(coloured(rng, 60, N, [1, -0.8], True), spectrum=False).outliers > 0) <= 2


def test_a_step_is_not_smoothed_away():
    result = estimate(red(4) + 300 * (np.arange(N) >= 400), spectrum=False)
    assert (result.steps[:, 0] == 400).all() and not result.outliers.any()


def test_even_pulses_in_coloured_noise_are_a_waveform():
    result = estimate(red(2) + 30 * (np.arange(N) % 50 == 7), fs=50, spectrum=False)
    assert not result.outliers.any() and np.sum(abs(result.lines["frequency"] % 1 - 0.5) > 0.49) > 30


def test_a_trend_that_fills_much_of_a_short_band_does_not_make_whole_stretches_outliers():
    rng = np.random.default_rng(0)
    signals = coloured(rng, 16, 256, STEEP, True) + tones(256, BINS / 4, np.array([1.5, 0.5, 0.3]), 0, True)
    signals[:, [60, 170]] += 100 + noise(rng, (16, 2), True)
    assert estimate(signals, spectrum=False).outliers.max() <= 12


@pytest.mark.parametrize("real", [True, False])
def test_missing_samples_do_not_spread_the_loud_band_over_the_lines(real):
    signals = red(4, real)
    signals[np.random.default_rng(1).random(signals.shape) < 0.03] = np.nan
    result = estimate(signals, fs=N)
    found = result.lines["frequency"]
    assert found[abs(found) > 30] == pytest.approx(np.tile(BINS, 4), abs=0.3)
    assert not result.outliers.any() and np.array_equal(np.isnan(result.residual), np.isnan(signals))


def test_filled_samples_do_not_keep_lines_that_were_fitted_to_their_leakage():
    rng = np.random.default_rng(5)
    signals = sosfilt(butter(4, 0.3, output="sos"), noise(rng, (12, 2 * N)))[:, N:] + 0.01 * noise(rng, (12, N))
    signals[rng.random(signals.shape) < 0.08] = np.nan
    assert not counts(estimate(signals, spectrum=False)).any()


def test_glitches_that_hardly_raise_the_floor_are_left():
    assert not estimate(red(2) + 4 * (np.arange(N) == 500), spectrum=False).outliers.any()
