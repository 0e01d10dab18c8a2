"""Tones that are not pure, trends, and residuals that are more than noise."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import noise, tones

N = 512
U = np.arange(N) / N


def noisy(signal, deviation, real=False):
    return (signal.real if real else signal) + deviation * noise(np.random.default_rng(0), (N,), real)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("deviation", [0.03, 1e-4])
@pytest.mark.parametrize("decay", [1, 5, 40])
def test_a_decaying_tone_is_one_marked_row_at_its_rms(real, deviation, decay):
    result = estimate(noisy(tones(N, 80.3, decay=decay), deviation, real))
    assert result.lines["frequency"] * N == pytest.approx([80.3], abs=0.02 * decay)
    assert result.lines["amplitude"] == pytest.approx([np.sqrt(-np.expm1(-2 * decay) / (2 * decay))], rel=0.05)
    assert result.lines["impure"].all() and result.decaying.all()


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("deviation", [0.03, 1e-3])
@pytest.mark.parametrize("sweep", [0.3, 1, 3])
def test_a_drifting_tone_is_one_marked_row_at_its_mean_frequency(real, deviation, sweep):
    result = estimate(noisy(tones(N, 80.3) * np.exp(1j * np.pi * sweep * (U - 0.5) ** 2), deviation, real))
    assert result.lines["frequency"] * N == pytest.approx([80.3], abs=0.05)
    assert result.lines["amplitude"] == pytest.approx([1], rel=0.02)
    assert result.lines["impure"].all() and not result.decaying.any()


@pytest.mark.parametrize("deviation", [0.1, 0.01, 1e-4])
def test_no_line_of_a_changing_tone_is_much_larger_than_the_tone(deviation):
    rng = np.random.default_rng(1)
    sweep, decay = 10 ** rng.uniform(-1, 1, (2, 24, 1))
    signals = tones(128, rng.uniform(10, 50, (24, 1))) * np.exp((1j * np.pi * sweep * U[::4] - decay) * U[::4])
    result = estimate(signals + deviation * noise(rng, signals.shape), spectrum=False)
    assert 0 < result.lines["amplitude"].max() < 1.5


def test_a_pure_line_beside_a_drifting_one_keeps_its_row():
    signal = tones(N, 80.3) * np.exp(1j * np.pi * (U - 0.5) ** 2) + tones(N, 87, 0.2)
    lines = estimate(noisy(signal, 0.01)).lines
    assert lines["frequency"] * N == pytest.approx([80.3, 87], abs=0.02)
    assert lines["impure"].tolist() == [True, False]


@pytest.mark.parametrize("real", [False, True])
def test_a_trend_is_an_offset_that_is_not_pure(real):
    lines = estimate(noisy(5 + 3 * U + tones(N, 51.2), 0.1, real)).lines
    assert lines["frequency"] * N == pytest.approx([0, 51.2], abs=0.02)
    assert lines["amplitude"] == pytest.approx([6.5, 1], rel=0.02)
    assert lines["impure"].tolist() == [True, False]


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("bins", "decay"), [(1.4, 1), (2.2, 0.9), (3.5, 2.8), (2.5, 4)])
def test_a_decaying_tone_of_few_cycles_is_not_a_trend(real, bins, decay):
    result = estimate(noisy(tones(N, bins, phases=0.4, decay=decay), 1e-3, real))
    assert result.lines["frequency"] * N == pytest.approx([bins], abs=0.1)
    assert result.lines["impure"].all() and result.decaying.all()


@pytest.mark.parametrize("real", [False, True])
def test_an_early_pulse_is_not_a_decaying_tone(real):
    pulses = 5 * np.exp(-30 * (U - 0.25) ** 2) + 0.02 * noise(np.random.default_rng(4), (10, N), real)
    assert not estimate(pulses, spectrum=False).decaying.any()


def test_a_close_pair_that_beats_is_not_a_decaying_tone():
    rng = np.random.default_rng(5)
    phases = np.c_[np.zeros(200), rng.uniform(0.3, 0.9, 200)]
    signals = tones(64, np.array([20, 20.25]), 1, phases) + 0.1 * noise(rng, (200, 64))
    assert estimate(signals, spectrum=False).decaying.mean() < 0.03


def test_a_pair_at_the_limit_is_marked_and_not_inflated():
    rng = np.random.default_rng(2)
    signals = tones(64, np.array([20, 20.3]), 1, rng.uniform(0, 7, (200, 2))) + 0.4 * noise(rng, (200, 64))
    lines = estimate(signals, spectrum=False).lines
    assert 0.3 < lines["unresolved"].mean() < 0.95
    assert lines["amplitude"].max() < 2.2  # in phase, the two are one line of amplitude 2


def test_a_burst_of_noise_is_structure_and_steady_noise_is_not():
    steady = noise(np.random.default_rng(3), (100, N))
    assert not estimate(steady, spectrum=False).structured.any()
    assert estimate(steady * np.where(abs(U - 0.6) < 0.05, 4, 1), spectrum=False).structured.all()


def test_a_click_at_the_start_does_not_suggest_decay():
    signal = noisy(tones(N, [30.2, 80.3]), 0.01)
    signal[0] += 1
    result = estimate(signal)
    assert result.lines["frequency"] * N == pytest.approx([30.2, 80.3], abs=0.01)
    assert result.structured.all() and not result.decaying.any()


def test_faint_sidebands_at_a_tones_foot_are_its_modulation():
    lines = estimate(noisy(tones(N, 80.3) * np.exp(2e-3j * np.cos(2 * np.pi * 1.2 * U)), 1e-3)).lines
    assert lines["frequency"] * N == pytest.approx([80.3], abs=0.01)
    assert lines["impure"].all()
