"""Tones that are modulated alike, and combs of them."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import complete, counts, noise, share_right, tones, wandering

N = 512
U = np.arange(N) / N


@pytest.mark.parametrize(("spacing", "decay", "glide"), [(5.1, 1.5, 0), (5.1, 0, 2), (7.7, 0, 8)])
def test_a_dense_comb_that_decays_or_glides_has_a_row_for_each_tooth(spacing, decay, glide):
    rng, orders = np.random.default_rng(0), np.arange(1, 21)
    cycles = np.outer(orders, spacing * U + glide / 20 * (U - 0.5) ** 2 / 2) + rng.random((3, 20, 1))
    signals = (60 / orders) @ np.cos(2 * np.pi * cycles) * np.exp(-decay * U) + noise(rng, (3, N), True)
    result = estimate(signals, spectrum=False)
    assert share_right(result, spacing * orders, N, 0.3) == 1
    rms = 60 / orders * np.mean(np.exp(-2 * decay * U)) ** 0.5
    assert complete(result, 20)[1]["amplitude"] == pytest.approx(np.tile(rms, (3, 1)), abs=0.3)


def test_a_clean_waveform_of_under_two_periods_is_not_red_noise():
    rng, orders = np.random.default_rng(0), np.arange(1, 7)
    waves = tones(N, 1.6 * orders, 100 / orders, rng.uniform(0, 7, (8, 6)))
    result = estimate(30 + waves.real + noise(rng, (8, N), True))
    assert share_right(result, 1.6 * np.arange(7), N, 0.05) == 1


def test_tones_that_fade_alike_are_not_pairs():
    rng = np.random.default_rng(0)
    chord = tones(N, 40.3 * np.arange(-4, 4) + 20, np.geomspace(12, 1.5, 8), rng.uniform(0, 7, (6, 8)))
    assert counts(estimate(chord * (1 - 0.8 * U**2) + noise(rng, (6, N)), spectrum=False)).mean() < 9.5


def test_a_slight_modulation_is_one_row_among_other_modulated_tones():
    rng = np.random.default_rng(0)
    others = sum(10 * wandering(rng, 12, 0.5) * tones(N, bins) for bins in (-200, -100, 30))
    lines = estimate(others + tones(N, 150.3, 1.2) * (1 + 0.5 * np.sin(5 * U)) + noise(rng, (12, N)), fs=N).lines
    assert np.sum(lines["frequency"] > 140) <= 15


def test_a_clear_pair_stays_a_pair_among_modulated_tones():
    rng, bins = np.random.default_rng(0), np.array([150, 150.4])
    others = sum(10 * wandering(rng, 6, 0.5) * tones(N, bins) for bins in (-200, -100, 30))
    signals = others + tones(N, bins, np.array([10, 7]), rng.uniform(0, 7, (6, 2))) + noise(rng, (6, N))
    lines = estimate(signals, fs=N, spectrum=False).lines
    assert lines["frequency"][lines["frequency"] > 140] == pytest.approx(np.tile(bins, 6), abs=0.05)


@pytest.mark.parametrize(("spacing", "sweep"), [(4, 2.7), (5.5, 2.7), (5.5, 5), (8.3, 2.7)])
def test_a_carrier_and_sidebands_that_sweep_together_have_a_row_each(spacing, sweep):
    rng, bins = np.random.default_rng(0), 120.3 + spacing * np.arange(-1, 2)
    steady = tones(N, bins, np.array([3, 10, 3]), rng.uniform(0, 7, (12, 3)))
    signals = (steady * np.exp(1j * np.pi * sweep * (U - 0.5) ** 2)).real + noise(rng, (12, N), True)
    assert share_right(estimate(signals), bins, N, 0.3) > 0.9
