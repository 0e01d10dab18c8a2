"""Tones that decay or drift, trends, and residuals that are more than noise."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import complete, counts, noise, tones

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
    assert 0 < result.lines["amplitude"][~result.lines["unresolved"]].max() < 1.5
    assert np.mean(counts(result) == 1) > 0.7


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


@pytest.mark.parametrize("db", [-30, -40, -45, -60])
def test_sidebands_two_bins_from_a_carrier_keep_their_rows_however_faint(db):
    signal = tones(N, [78.3, 80.3, 82.3], np.array([10 ** (db / 20), 1, 10 ** (db / 20)]), [1, 2, 0])
    lines = estimate(noisy(signal, 1e-3)).lines
    assert lines["frequency"] * N == pytest.approx([78.3, 80.3, 82.3], abs=0.1)
    assert set(lines["shape"]) == {"steady"}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("sweep", [3, 40])
def test_drift_reaches_its_cramer_rao_bound_and_its_error_bars_cover(real, sweep):
    rng, n = np.random.default_rng(6), 256
    bins, u = rng.uniform(40, 90, (150, 1)), (np.arange(n) - (n - 1) / 2) / n
    signals = tones(n, bins, 3, rng.uniform(0, 7, bins.shape)) * np.exp(1j * np.pi * sweep * u**2)
    whole, lines = complete(estimate((signals.real if real else signals) + noise(rng, (150, n), real), fs=n), 1)
    bound = np.sqrt(90 / (9 * n) * (4 if real else 1)) / np.pi
    assert whole.mean() > 0.95 and set(lines["shape"].ravel()) == {"drifting"}
    assert np.sqrt(np.mean((lines["drift"] - sweep) ** 2)) < 1.2 * bound
    for name, truth in {"drift": sweep, "frequency": bins[whole], "amplitude": 3}.items():
        assert 0.9 < np.mean(abs(lines[name] - truth) < 1.96 * lines[f"{name}_std"]) < 0.995, name


def test_a_decay_has_error_bars_that_cover_without_damped():
    rng, n = np.random.default_rng(7), 128
    signals = tones(n, 30.2, 5, rng.uniform(0, 7, (150, 1)), decay=3) + noise(rng, (150, n)) / 3
    whole, lines = complete(estimate(signals, fs=n), 1)
    assert whole.mean() > 0.95
    for name, truth in {"decay": 3, "frequency": 30.2, "amplitude": 5 * np.sqrt(-np.expm1(-6) / 6)}.items():
        assert 0.9 < np.mean(abs(lines[name] - truth) < 1.96 * lines[f"{name}_std"]) < 0.995, name
    assert lines["q"] == pytest.approx(np.pi * lines["frequency"] / lines["decay"])


@pytest.mark.parametrize("real", [False, True])
def test_a_sweep_over_a_third_of_the_band_is_one_row(real):
    lines = estimate(noisy(tones(N, 130) * np.exp(170j * np.pi * (U - 0.5) ** 2), 0.05, real), fs=N).lines
    assert list(lines["shape"]) == ["drifting"]
    assert [lines[name][0] for name in ("frequency", "drift", "amplitude")] == pytest.approx([130, 170, 1], rel=0.01)


def test_sweeps_that_cross_are_a_row_each():
    signal = sum(a * tones(N, 130) * np.exp(1j * np.pi * r * (U - 0.5) ** 2) for a, r in [(1, 60), (0.8, -45)])
    assert np.sort(estimate(noisy(signal, 0.05), fs=N).lines["drift"]) == pytest.approx([-45, 60], abs=0.1)


def test_overlapping_modes_are_a_row_each_without_damped():
    signal = tones(N, 120, decay=3) + tones(N, 124, 0.5, decay=8)
    lines = estimate(noisy(signal, 0.01, True), fs=N).lines
    assert lines["frequency"] == pytest.approx([120, 124], abs=0.05)
    assert lines["decay"] == pytest.approx([3, 8], rel=0.05)


def test_a_mode_that_glides_as_it_decays_has_both_rates():
    lines = estimate(noisy(tones(N, 80.3, decay=4) * np.exp(6j * np.pi * (U - 0.5) ** 2), 1e-3), fs=N).lines
    assert list(lines["shape"]) == ["decaying"]
    assert [lines["decay"][0], lines["drift"][0]] == pytest.approx([4, 6], rel=0.01)


def test_crowded_modes_are_found_all_at_once_even_if_the_search_does_not_settle():
    bins = np.array([4.8, 5.5, 6.1, 8, 15, 22, 28.7, 30, 33, 38, 39.5, 44, 46.9, 47.4, 48.2])
    streams = [np.random.default_rng(seed) for seed in (9, 11)]
    signals = [tones(128, bins, decay=rng.uniform(2, 15, (15, 1))) + 1e-5 * noise(rng, (128,)) for rng in streams]
    assert estimate(signals, fs=128, damped=True).lines["frequency"] == pytest.approx(np.tile(bins, 2), abs=0.1)


def test_modes_too_crowded_to_find_one_at_a_time_are_found_all_at_once():
    rng = np.random.default_rng(8)
    bins = np.array([4.8, 5.5, 6.1, 8, 15, 22, 28.7, 30, 33, 38, 39.5, 44, 46.9, 47.4, 48.2])
    signal = tones(128, bins, decay=rng.uniform(2, 15, (15, 1)))
    assert estimate(signal, fs=128, damped=True).lines["frequency"] == pytest.approx(bins, abs=1e-3)
