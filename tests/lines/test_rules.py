"""Scenes that one rule of the search decides. A bound lies between the results with the rule and without it."""

import numpy as np
import pytest
from scipy.signal import sawtooth

from sbl_cli import estimate
from sbl_cli.lines.fitting import descent
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.fit import evaluate
from tests.lines.scenes import (
    coloured,
    complete,
    counts,
    noise,
    orbit,
    problem_of,
    resonances,
    share_right,
    tones,
    wandering,
)

N = 512
U = np.arange(N) / N


def beside_the_offset(result):
    return np.bincount(result.lines["index"][result.lines["frequency"] != 0], minlength=result.count)


def test_an_offset_is_pinned_to_zero_frequency():
    rng = np.random.default_rng(0)
    result = estimate(tones(64, rng.uniform(8, 25, (300, 1)), 2, 0, True) + 0.7 + noise(rng, (300, 64), True))
    assert (result.lines["frequency"] == 0).sum() > 0.92 * 300


def test_a_floor_is_also_sought_under_a_comb():
    rng, bins = np.random.default_rng(0), 100 + 3.1 * np.arange(20)
    comb = tones(1024, bins, np.geomspace(3, 0.5, 20), rng.uniform(0, 7, (6, 20)))
    assert share_right(estimate(comb + coloured(rng, 6, 1024, [1, -0.8])), bins, 1024, 0.3) > 0.8


def test_a_floor_under_a_comb_does_not_creep_up_from_round_to_round():
    lines = estimate(sawtooth(2 * np.pi * np.arange(4096) / 1013.7), fs=1013.7).lines
    assert (abs(lines["frequency"][:, None] - np.arange(1, 61)).min(axis=0) < 0.05).all()


def test_a_pair_that_is_like_one_decay_is_tried_as_one():
    rng = np.random.default_rng(0)
    result = estimate(tones(128, rng.uniform(20, 50, (60, 1)), 3, 0, decay=1.2) + noise(rng, (60, 128)))
    assert np.mean(counts(result) == 1) > 0.15


def test_power_left_beside_a_lone_line_has_other_shapes_tried():
    rng = np.random.default_rng(0)
    result = estimate(tones(N, 80.3, 2) * np.exp(0.42j * np.pi * (U - 0.5) ** 2) + noise(rng, (100, N)))
    assert np.sum(result.lines["shape"] == "drifting") > 45


def test_a_carrier_on_a_resonance_keeps_its_row():
    rng = np.random.default_rng(0)
    signals = 3 * resonances(rng, 12, 10, N) * tones(N, 100) + tones(N, 102.3, 5.5) + noise(rng, (12, N))
    lines = estimate(signals, fs=N, spectrum=False).lines
    assert np.sum((lines["shape"] == "steady") & (abs(lines["frequency"] - 102.3) < 0.2)) >= 7


def test_a_resonance_is_taken_for_a_lorentzian_unless_the_data_say_otherwise():
    rng = np.random.default_rng(3)
    signals = 3 * resonances(rng, 40, 8, N) * tones(N, 128) + noise(rng, (40, N))
    lines = complete(estimate(signals, fs=N, spectrum=False), 1)[1]
    assert np.percentile(abs(lines["width"] / 8 - 1), 80) < 0.48


@pytest.mark.parametrize("size", [1.2, 30])
def test_the_amplitude_of_a_resonance_has_its_skirts(size):
    rng = np.random.default_rng(3)
    clean = size * resonances(rng, 16, 20, 1024) * tones(1024, 256)
    whole, lines = complete(estimate(clean + noise(rng, (16, 1024)), spectrum=False), 1)
    assert np.median(lines["amplitude"][:, 0] / clean.std(axis=1)[whole]) == pytest.approx(1, abs=0.05)


def test_a_pair_that_is_pressed_to_the_limit_is_unresolved():
    rng = np.random.default_rng(0)
    result = estimate(tones(64, np.array([20, 20.1]), 30, rng.uniform(0, 7, (200, 2))) + noise(rng, (200, 64)))
    assert complete(result, 2)[1]["unresolved"].mean() > 0.65


def test_a_ramp_is_no_step():
    rng = np.random.default_rng(0)
    ramps = 20 * np.clip((np.arange(N) - rng.uniform(100, 400, (8, 1))) / 6, 0, 1)
    assert np.isfinite(estimate(ramps + noise(rng, (8, N), True), spectrum=False).steps).sum() <= 3


def test_what_stood_in_for_a_step_is_forgotten_once_it_is_found():
    rng = np.random.default_rng(0)
    signals = tones(N, np.array([6.3, 40.2]), 1, rng.uniform(0, 7, (16, 2)), True)
    signals += 30 * (rng.uniform(0.2, 0.8, (16, 1)) < U) + noise(rng, (16, N), True)
    assert np.mean(beside_the_offset(estimate(signals, spectrum=False)) == 2) > 0.9


def test_a_drifting_sensor_has_a_baseline_and_no_slow_lines():
    rng, u = np.random.default_rng(1), np.arange(1024) / 1024
    level = rng.normal(size=(24, 3)) @ [100 * u, 100 * u**2, 40 * np.exp(-6 * u)]
    level += 12 * (u > rng.uniform(0.2, 0.8, (24, 1))) + 10 * (u > rng.uniform(0.2, 0.8, (24, 1)))
    signals = level + tones(1024, np.array([14.7, 42.3]), np.array([6, 1.5]), rng.uniform(0, 7, (24, 2)), True)
    assert np.sum(beside_the_offset(estimate(signals + noise(rng, (24, 1024), True), spectrum=False)) == 2) >= 20


def test_a_parabola_is_a_baseline_and_not_two_lines_that_cancel():
    rng = np.random.default_rng(1)
    signals = 300 * (U - rng.random((8, 1))) ** 2 + noise(rng, (8, N), True)
    lines = estimate(signals, spectrum=False).lines
    assert not lines["frequency"].any() and lines["amplitude"] == pytest.approx(signals.mean(axis=1), rel=0.01)


def test_one_huge_outlier_does_not_make_the_others_part_of_a_waveform():
    rng = np.random.default_rng(590)
    signal = tones(256, np.array([30.2, 61.7]), 2, rng.uniform(0, 7, 2), True) + rng.standard_cauchy(256)
    assert estimate(signal, fs=256).lines["frequency"] == pytest.approx([30.2, 61.7], abs=0.3)


def test_a_line_that_a_hump_hides_is_tried_beside_it():
    rng = np.random.default_rng(0)
    signals = 30 * wandering(rng, 12, 0.7) * tones(N, 100) + tones(N, 106.3, 3) + noise(rng, (12, N))
    assert share_right(estimate(signals, spectrum=False), [100, 106.3], N, 0.5) > 0.5


def test_the_modes_of_a_pulsating_star_are_not_left_in_the_floor_or_pressed_together():
    rng, times = np.random.default_rng(2), orbit(6000)
    true = np.concatenate([rng.uniform(0.1, 0.13, 70), rng.uniform(0.01, 0.2, 90)])
    sizes = rng.permutation(np.geomspace(0.3, 100, 160))
    samples = np.cos(2 * np.pi * (np.outer(times, true) + rng.random(160))) @ sizes + rng.normal(size=6000)
    lines = estimate(samples, times=times, band=(0, 0.21), spectrum=False).lines
    assert np.sum(abs(lines["frequency"][:, None] - true).min(axis=0) < 0.2 / 6600) > 100
    assert lines["amplitude"].max() < 200


def test_a_trial_refits_the_lines_at_its_aliases():
    rng = np.random.default_rng(3)
    times, true = np.sort(rng.choice(300, 3000) + rng.normal(0, 0.06, 3000)), np.sort(rng.uniform(0.1, 4, 20))
    samples = np.cos(2 * np.pi * (np.outer(times, true) + rng.random(20))) @ np.geomspace(0.5, 20, 20)
    result = estimate(samples + rng.normal(size=3000), times=times, band=(0, 5), spectrum=False)
    assert result.lines["frequency"] == pytest.approx(true, abs=5e-4)


def test_no_lines_are_fitted_to_the_leakage_of_a_hump_that_the_floor_has_just_taken(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    monkeypatch.setattr(descent, "evaluate", lambda *terms: sizes.append(len(terms[1])) or evaluate(*terms))
    estimate(300 * (abs(U - 0.45) < 0.1) * tones(N, 101.8) + noise(rng, (3, N)), spectrum=False)
    assert sum(sizes) < 1500


def test_a_pair_that_is_pressed_together_moves_as_one():
    rng = np.random.default_rng(0)
    problem = problem_of((tones(64, np.full((100, 1), 20.0), 3) + noise(rng, (100, 64)))[:, None])
    start, level = np.tile([[20.0], [20.3]], (100, 1, 1)), np.full((100, 1), np.inf)
    fit = refine(problem, start, level, tol=0.01)
    shifted = np.min([evaluate(problem, fit.lines + shift).rss for shift in (-0.02, 0.02)], axis=0)
    assert np.mean(fit.rss - shifted > 0.02) < 0.05
