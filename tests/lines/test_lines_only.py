"""Without a spectrum to keep, EM runs only where it may change the lines."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import noise, share_right, spaced, tones


@pytest.mark.parametrize("real", [False, True])
def test_plain_signals_need_no_spectrum_and_get_the_same_lines(real):
    rng = np.random.default_rng(0)
    signals = tones(256, np.array([30.2, 61.7, 99.4]), 3, rng.uniform(0, 7, (40, 3)), real) + noise(
        rng, (40, 256), real
    )
    full, quick = estimate(signals), estimate(signals, spectrum=False)
    assert full.iterations.min() > 0 and np.mean(quick.iterations == 0) > 0.8 and quick.converged.all()
    assert quick.lines["index"].tolist() == full.lines["index"].tolist()
    assert (abs(quick.lines["frequency"] - full.lines["frequency"]) < 0.25 * full.lines["frequency_std"]).all()


def test_a_close_pair_needs_no_spectrum_either():
    rng = np.random.default_rng(0)
    signals = tones(256, np.array([30.2, 30.7, 99.4]), 3, rng.uniform(0, 7, (40, 3))) + noise(rng, (40, 256))
    full, quick = estimate(signals), estimate(signals, spectrum=False)
    assert np.mean(quick.iterations == 0) > 0.8 and quick.lines["index"].tolist() == full.lines["index"].tolist()
    assert (abs(quick.lines["frequency"] - full.lines["frequency"]) < 0.25 * full.lines["frequency_std"]).all()


def test_a_crowd_is_left_to_the_spectrum():
    rng = np.random.default_rng(1)
    bins = 20 + 0.8 * np.arange(6)
    signals = tones(128, bins, 100, rng.uniform(0, 7, (10, 6))) + noise(rng, (10, 128))
    full, quick = estimate(signals), estimate(signals, spectrum=False)
    assert quick.iterations.tolist() == full.iterations.tolist()
    assert quick.lines["frequency"] == pytest.approx(full.lines["frequency"], abs=1e-6)


def test_a_crowd_under_a_strong_line_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    bins, sizes = spaced(rng, 128, 31, 0.8), np.append(300, rng.uniform(5, 15, 30))
    signals = tones(128, bins, sizes, rng.uniform(0, 7, (10, 31))) + noise(rng, (10, 128))
    assert share_right(estimate(signals, spectrum=False), bins, 128, 0.3) >= 0.8


def test_faint_lines_in_a_short_record_are_left_to_the_spectrum():
    rng = np.random.default_rng(0)
    signals = tones(64, np.array([6.4, 12.8, 13.45]), 0.7, rng.uniform(0, 7, (200, 3))) + noise(rng, (200, 64))
    assert estimate(signals, spectrum=False).lines["index"].tolist() == estimate(signals).lines["index"].tolist()


def test_long_white_noise_is_not_taken_for_coloured():
    rng = np.random.default_rng(2)
    signals = tones(16_384, np.arange(1, 11) * 1400.3, 3) + noise(rng, (12, 16_384))
    assert np.mean(estimate(signals, spectrum=False).iterations == 0) > 0.9


def test_a_constant_needs_no_spectrum():
    assert estimate(np.ones(1500), spectrum=False).lines["frequency"].tolist() == [0]
