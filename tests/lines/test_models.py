"""Gaps, uneven times, snapshots and decaying lines."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import noise, share_right, spaced, tones


def test_two_coherent_sources_are_two_lines():
    rng = np.random.default_rng(0)
    waveform = noise(rng, (50, 1))
    result = estimate(waveform * tones(16, np.array([0.10, 0.14]) * 16) + 0.045 * noise(rng, (50, 16)), joint=True)
    assert result.lines["frequency"] == pytest.approx([0.10, 0.14], abs=1e-3)
    np.testing.assert_allclose(result.snapshot_amplitudes, np.hstack([waveform, waveform]).T, atol=0.06)


def test_snapshots_may_have_gaps_of_their_own():
    rng = np.random.default_rng(1)
    amplitudes = noise(rng, (30, 2))
    signals = tones(16, np.array([2.2, 3.0]), amplitudes) + 1e-3 * noise(rng, (30, 16))
    signals[rng.random(signals.shape) < 0.2] = np.nan
    result = estimate(signals, joint=True)
    assert result.lines["frequency"] * 16 == pytest.approx([2.2, 3.0], abs=1e-3)
    np.testing.assert_allclose(result.snapshot_amplitudes, amplitudes.T, atol=3e-3)


def test_a_decaying_tone_gives_its_frequency_decay_and_q():
    lines = estimate(np.exp((-5 + 2j * np.pi * 20) * np.arange(128) / 128), fs=128, damped=True).lines
    for name, value in {"frequency": 20, "decay": 5, "amplitude": 1, "q": 4 * np.pi}.items():
        assert lines[name] == pytest.approx([value])


def test_many_decaying_modes_are_one_row_each():
    rng = np.random.default_rng(2)
    bins, decays = spaced(rng, 1024, 20, 6), rng.uniform(1, 30, 20)
    signal = sum(tones(1024, b, 1, rng.uniform(0, 7), decay=d) for b, d in zip(bins, decays, strict=True))
    lines = estimate(signal + 0.01 * noise(rng, (1024,)), damped=True).lines
    assert lines["frequency"] * 1024 == pytest.approx(bins, abs=0.1)
    assert lines["decay"] * 1024 == pytest.approx(decays, rel=0.05)


def test_times_as_large_as_unix_times_lose_nothing():
    rng = np.random.default_rng(3)
    times = 1000.0 * np.flatnonzero(rng.random(300) > 0.3)
    signal = np.cos(2 * np.pi * 1.23e-4 * times + 0.5) + rng.normal(0, 0.1, len(times))
    far, near = (estimate(signal, times=times + offset).lines["frequency"] for offset in (1.982e9, 0))
    assert far == pytest.approx(near, rel=1e-9)
    assert far == pytest.approx([1.23e-4], rel=1e-3)


def test_times_may_be_unsorted_and_repeated():
    rng = np.random.default_rng(4)
    times = rng.choice(rng.uniform(0, 50, 80), 120)
    lines = estimate(3 + np.cos(2 * np.pi * 0.7 * (times - times.min()) + 1), times=times).lines
    for name, values in {"frequency": [0, 0.7], "amplitude": [3, 1], "phase": [0, 1]}.items():
        assert lines[name] == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize("frequency", [0.31, 2.7, 1.94])
def test_one_look_a_night_gives_the_line_and_not_its_alias(frequency):
    rng = np.random.default_rng(5)
    days = rng.choice(400, 120, replace=False) + rng.uniform(0, 0.3, 120)
    magnitude = 12 + 0.2 * np.cos(2 * np.pi * frequency * days) + rng.normal(0, 0.05, 120)
    assert estimate(magnitude, times=days).lines["frequency"] == pytest.approx([0, frequency], abs=3e-4)


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_times_near_a_grid_are_searched_up_to_its_nyquist_frequency(jitter):
    rng = np.random.default_rng(6)
    times = np.flatnonzero(rng.random(300) > 0.5) * 0.25
    times += rng.normal(0, 0.25 * jitter, len(times))
    assert estimate(rng.normal(size=len(times)), times=times).frequency[-1] == pytest.approx(2, rel=0.01)


def test_a_long_gap_and_a_trend_do_not_leak():
    rng = np.random.default_rng(7)
    signal = 300 + np.linspace(0, 60, 2000) + tones(2000, [40.3, 80.6], np.array([3, 0.7]), real=True)
    signals = signal + rng.normal(0, 0.3, (12, 2000))
    signals[:, 300:420] = signals[:, 1500:1530] = np.nan
    lines = estimate(signals).lines
    assert lines["frequency"] * 2000 == pytest.approx([0, 40.3, 80.6] * 12, abs=0.03)
    assert lines["amplitude"] == pytest.approx([330, 3, 0.7] * 12, rel=0.05)


def test_noise_that_a_window_made_fade_is_not_a_crowd_of_modes():
    signal = tones(2048, [200.3, 400.6], decay=3) + 0.2 * noise(np.random.default_rng(9), (2048,))
    lines = estimate(signal * np.exp(-4 * np.arange(2048) / 2048), damped=True).lines
    assert lines["frequency"] * 2048 == pytest.approx([200.3, 400.6], abs=0.05)
    assert lines["decay"] * 2048 == pytest.approx([7, 7], rel=0.05)


def test_many_snapshots_resolve_more_lines_than_one_could():
    rng = np.random.default_rng(10)
    bins = spaced(rng, 16, 10, 0.8)
    signals = tones(16, bins, noise(rng, (200, 10))) + 0.1 * noise(rng, (200, 16))
    assert estimate(signals, joint=True).lines["frequency"] * 16 == pytest.approx(bins, abs=0.02)


def slow_modes(rng, count, n, real, *, spread, decays):
    """The bins of three decaying modes near zero, at least two apart, and their noiseless sum."""
    bins = np.sort(rng.uniform(0, spread, (count, 3)), axis=1) + np.array([1, 3, 5])
    amplitudes, rates = rng.uniform(0.1, 1, bins.shape), rng.uniform(*decays, (count, 3, 1))
    return bins, tones(n, bins, amplitudes, rng.uniform(0, 7, bins.shape), real, rates)


@pytest.mark.parametrize("real", [False, True])
def test_noiseless_modes_of_an_oversampled_simulation_are_found(real):
    bins, signals = slow_modes(np.random.default_rng(11), 30, 512, real, spread=20, decays=(0.2, 12))
    assert share_right(estimate(signals, damped=True, spectrum=False), bins, 512, 1e-6) > 0.95


def test_a_real_mode_of_low_q_is_one_row():
    rng = np.random.default_rng(12)
    decays = rng.uniform(2, 25, (60, 1))
    bins = decays / np.pi * rng.uniform(0.25, 1, decays.shape)
    signals = tones(256, bins, 1, rng.uniform(0, 7, bins.shape), True, decays[..., None])
    assert share_right(estimate(signals, damped=True, spectrum=False), bins, 256, 1e-6) > 0.95


@pytest.mark.parametrize("deviation", [0, 1e-4])
def test_two_decays_that_do_not_swing_are_two_rows_at_zero(deviation):
    signal = tones(512, 0, np.array([1, 0.7]), real=True, decay=np.array([[10], [2]]))
    lines = estimate(signal + deviation * noise(np.random.default_rng(13), (512,), True), damped=True).lines
    order = np.argsort(lines["decay"])
    assert list(lines["frequency"]) == [0, 0]
    assert lines["decay"][order] * 512 == pytest.approx([2, 10], rel=1e-3)
    assert lines["amplitude"][order] == pytest.approx([0.7, 1], rel=1e-3)


@pytest.mark.parametrize("real", [False, True])
def test_slow_modes_side_by_side_are_not_taken_for_a_floor(real):
    rng = np.random.default_rng(14)
    bins, signals = slow_modes(rng, 20, 600, real, spread=10, decays=(0.5, 8))
    signals[rng.random(signals.shape) < 0.1] = np.nan
    assert share_right(estimate(signals, damped=True, spectrum=False), bins, 600, 1e-6) >= 0.95
