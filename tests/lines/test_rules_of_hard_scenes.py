"""Hard scenes that one rule of the search decides. A bound lies between the results with the rule and without it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from sbl_cli import estimate
from sbl_cli.lines import search
from sbl_cli.lines.counting.trials import Trials
from sbl_cli.lines.evidence.noise import Background
from sbl_cli.lines.fitting import descent
from sbl_cli.lines.reshaping import rivals
from tests.lines.scenes import coloured, complete, counts, noise, orbit, problem_of, resonances, rumble, spaced, tones

N = 512


@pytest.fixture
def fitted(monkeypatch):
    """The number of lines in each step of each fit, which measures the search's work."""
    sizes, evaluate = [], descent.evaluate

    def counted(problem, lines, *rest):
        sizes.append(lines.shape[0] * lines.shape[1])
        return evaluate(problem, lines, *rest)

    monkeypatch.setattr(descent, "evaluate", counted)
    return sizes


@pytest.fixture
def rounds(monkeypatch):
    """The number of signals in each round of the search."""
    sizes, select = [], search.select

    def counted(problem, *rest):
        sizes.append(len(problem))
        return select(problem, *rest)

    monkeypatch.setattr(search, "select", counted)
    return sizes


def passband(seeds, n, stopband):
    """A record for each seed, of noise whose amplitude falls from 1 to `stopband` at a fifth of the sample rate."""
    spectra = np.fft.fft([noise(np.random.default_rng(seed), (8 * n,)) for seed in seeds])
    return np.fft.ifft(spectra * np.where(abs(np.fft.fftfreq(8 * n)) < 0.2, 1, stopband))[:, :n]


def steady_at(result, bins, n=N):
    """How many steady rows lie at those bins."""
    near = abs(result.lines["frequency"][:, None] * n - bins).min(axis=1) < 0.3
    return np.sum(near & (result.lines["shape"] == "steady"))


def test_close_pairs_are_all_split_before_other_shapes_are_tried():
    rng = np.random.default_rng(0)
    bins = (np.array([spaced(rng, 128, 10, 3) for _ in range(300)])[..., None] + [0, 0.5]).reshape(300, 20)
    comb = tones(128, bins, rng.uniform(1.5, 5, bins.shape), rng.uniform(0, 7, bins.shape))
    assert np.sum(estimate(comb + noise(rng, (300, 128))).lines["shape"] != "steady") < 18


def test_lines_that_were_fitted_to_red_noise_do_not_become_a_trend():
    result = estimate(coloured(np.random.default_rng(0), 40, 256, [1, -0.99], True), spectrum=False)
    assert np.sum(result.lines["shape"] != "steady") <= 5


def test_steep_noise_is_tapered_before_lines_are_fitted_to_its_leakage(fitted):
    rng, n = np.random.default_rng(0), 2048
    result = estimate(1e6 * rumble(rng, 4, n) + noise(rng, (4, n), True) + tones(n, 409.6, real=True))
    assert steady_at(result, 409.6, n) == 4
    assert 0 < sum(fitted) < 4000


def test_an_offset_does_not_cost_a_line_in_red_noise_its_precision():
    signals = coloured(np.random.default_rng(0), 8, 1024, [1, -0.95], True) + tones(1024, 307.2, real=True)
    plain, raised = (estimate(signals + offset).lines for offset in (0, 1e4))
    errors = [lines["frequency_std"][lines["frequency"] > 0] for lines in (plain, raised)]
    assert len(errors[0]) == 8
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


def test_a_staircase_has_its_harmonics_found_before_other_shapes_are_tried(monkeypatch):
    tried, reshape = [], search.reshape

    def counted(survey, humps, regions):
        tried.extend(regions)
        return reshape(survey, humps, regions)

    monkeypatch.setattr(search, "reshape", counted)
    stairs = np.arange(5000) // 500 + 0.001 * noise(np.random.default_rng(0), (5000,), True)
    assert steady_at(estimate(stairs, spectrum=False), 10 * np.arange(1, 251), 5000) > 240
    assert 0 < len(tried) < 40


def test_the_teeth_of_a_comb_on_a_resonance_pay_less_than_lone_lines():
    rng, bins = np.random.default_rng(0), 100 + 3 * np.arange(4)
    comb = tones(N, bins, 3, rng.uniform(0, 7, (24, 4)))
    signals = comb + 2 * resonances(rng, 24, 10) * tones(N, bins.mean()) + noise(rng, (24, N))
    assert steady_at(estimate(signals, spectrum=False), bins) >= 80


def test_the_skirts_of_a_resonance_count_as_its_power_and_not_as_noise():
    rng = np.random.default_rng(0)
    clean = 5 * resonances(rng, 24, 12, 1024) * tones(1024, 256)
    whole, lines = complete(estimate(clean + noise(rng, (24, 1024)), spectrum=False), 1)
    assert np.median(lines["amplitude"][:, 0] / clean.std(axis=1)[whole]) == pytest.approx(1, abs=0.04)


def test_sidelobes_at_uneven_times_are_not_fitted_as_lines(fitted):
    rng, times = np.random.default_rng(0), orbit(3000)
    for _ in range(3):
        true = np.sort(rng.uniform(0.01, 0.2, 20))
        sizes = rng.permutation(np.geomspace(1, 100, 20))
        samples = np.cos(2 * np.pi * (np.outer(times, true) + rng.random(20))) @ sizes + rng.normal(size=3000)
        result = estimate(samples, times=times, band=(0, 0.21), spectrum=False)
        assert result.lines["frequency"] == pytest.approx(true, abs=1e-4)
    assert 0 < sum(fitted) < 3000


def test_a_steady_line_beside_a_decaying_one_loses_a_decay_that_it_does_not_need():
    rng, bins = np.random.default_rng(1), np.array([98, 103.0])
    signals = tones(N, 100, 30, decay=rng.uniform(2, 4, (20, 1, 1)))
    signals += tones(N, bins, np.array([2, 3]), rng.uniform(0, 7, (20, 2))) + noise(rng, (20, N))
    assert steady_at(estimate(signals, spectrum=False), bins) >= 30


def test_modes_do_not_grow_and_cancel_to_fit_a_ring_that_swells():
    rng, u = np.random.default_rng(0), np.arange(64) / 64
    rings = 10 * u * np.exp(-rng.uniform(2, 6, (20, 1)) * u) * tones(64, 20.3)
    lines = estimate(rings + 0.01 * noise(rng, (20, 64)), damped=True, spectrum=False).lines
    assert lines["amplitude"].max() < 15


def test_a_crowd_under_one_strong_line_is_not_taken_for_white_noise():
    rng, sizes = np.random.default_rng(0), np.where(np.arange(110) == 55, 30, 1)
    bins = np.array([spaced(rng, N, 110, 2) for _ in range(4)])
    signals = tones(N, bins, sizes, rng.uniform(0, 7, bins.shape)) + 0.1 * noise(rng, (4, N))
    assert counts(estimate(signals, spectrum=False)) == pytest.approx([110] * 4, abs=2)


def test_a_level_that_settles_is_the_baseline_and_no_decaying_line():
    rng, u = np.random.default_rng(0), np.arange(256) / 256
    signals = 50 * np.exp(-rng.uniform(3, 10, (10, 1)) * u) + tones(256, 40.3) + noise(rng, (10, 256))
    lines = estimate(signals, spectrum=False).lines
    assert np.sum((lines["shape"] == "broad") & (lines["frequency"] == 0)) >= 8
    assert "decaying" not in lines["shape"]


def test_long_white_noise_has_a_flat_floor_even_where_it_is_uneven_by_chance():
    signals = noise(np.random.default_rng(0), (1000, 4096))
    runs = (abs(np.fft.fft(signals)) ** 2).reshape(1000, -1, 32).mean(axis=2)
    uneven = np.argsort((runs / 4096 - np.log(runs)).max(axis=1))[-20:]
    assert np.sum(np.ptp(estimate(signals[uneven]).floor, axis=1) > 0) == 0


@pytest.mark.parametrize("seed", [6, 29, 48])
def test_the_ends_of_a_tapered_record_are_not_tried_as_steps(seed, rounds):
    """One such record in 20 strays from its fit at an end, and a step there would start its search again."""
    n = 1024
    bins = np.fft.rfftfreq(4 * n) * n
    gain = (1 + 1e4 / (1 + ((bins - 7) / 3) ** 4)) / (1 + (bins / (0.42 * n)) ** 40)
    steep = np.fft.irfft(gain * noise(np.random.default_rng(seed), gain.shape))[:n] * (4 * n) ** 0.5
    result = estimate(steep + tones(n, 0.245 * n, 30, real=True), spectrum=False)
    assert steady_at(result, 0.245 * n, n) == 1
    assert 0 < len(rounds) <= 7


def test_lines_that_cancel_to_fit_the_leakage_of_a_passband_are_dropped():
    """One such record in 20 has them. The noise's RMS is 0.63."""
    lines = estimate(passband([0, 9, 41], 256, 0.02), spectrum=False).lines
    assert lines["amplitude"].max(initial=0) < 1


def test_the_floor_beside_a_passband_is_no_lower_than_what_leaks_there():
    signals = sosfilt(butter(8, 0.3, output="sos"), noise(np.random.default_rng(0), (24, 512)))[:, -128:]
    signals += 1e-3 * noise(np.random.default_rng(1), signals.shape)
    assert np.sum(counts(estimate(signals, spectrum=False)) > 0) <= 4


def test_a_short_record_of_a_passband_is_not_a_crowd_of_lines():
    assert np.sum(counts(estimate(passband(range(16), 128, 0.01).real)) > 10) <= 1
    assert np.sum(counts(estimate(passband(range(16), 64, 0.01))) > 10) <= 2


def test_a_hump_that_only_mends_the_floor_at_a_cliff_is_no_row():
    assert np.sum(estimate(passband(range(60, 120), 64, 0.1), spectrum=False).lines["shape"] == "broad") < 14


def test_a_hump_under_lines_that_stand_does_not_take_their_weaker_neighbour():
    rng, bins = np.random.default_rng(3), np.array([100, 100.9, 105.5])
    signals = tones(N, bins, np.array([3, 1.5, 3]), rng.uniform(0, 7, (60, 3)))
    signals += 1.85 * resonances(rng, 60, 12) * tones(N, bins.mean()) + noise(rng, (60, N))
    assert steady_at(estimate(signals, spectrum=False), 100.9) > 29


@pytest.mark.parametrize("seed", [99, 161])
def test_a_search_that_goes_in_circles_ends(seed, rounds):
    """One such record in 50 does."""
    estimate(passband([seed], 64, 0.03), spectrum=False)
    assert 0 < len(rounds) <= 9


def test_the_peak_of_a_resonance_is_not_kept_as_two_close_lines():
    """One such record in 50 has a peak that two lines a bin apart would fit."""
    streams = [np.random.default_rng(seed) for seed in (28, 48, 99, 180, 266, 295)]
    signals = np.concatenate([2 * resonances(rng, 1, 4) * tones(N, 100) + noise(rng, (N,)) for rng in streams])
    shapes = estimate(signals, spectrum=False).lines["shape"]
    assert np.sum(shapes == "broad") == 6
    assert np.sum(shapes == "steady") <= 4


def test_a_line_on_steep_noise_survives_the_finding_of_a_strong_trend():
    rng, u = np.random.default_rng(0), np.arange(N) / N
    signals = coloured(rng, 12, N, np.poly([0.9, 0.9])) + 1600 + 500 * u + 160 * u**2
    signals += tones(N, 38.3, 6, rng.uniform(0, 7, (12, 1)))
    assert steady_at(estimate(signals), 38.3) == 12


def test_weights_that_do_not_converge_are_left_as_they_are(rounds):
    rng, t = np.random.default_rng(0), np.arange(2048)
    start, phases = rng.uniform(200, 900, (3, 1)), rng.uniform(0, 7, (3, 3))
    waves = tones(2048, 10.004 * np.array([1, 3, 5]), np.array([325, 15, 9]), phases, True)
    estimate(waves * np.where((t > start) & (t < start + 600), 0.6, 1) + rng.normal(0, 0.3, waves.shape))
    assert len(rounds) < 13


def test_a_long_even_record_tries_only_the_most_promising_of_many_merges(monkeypatch):
    tried, run = [], Trials._run
    monkeypatch.setattr(Trials, "_run", lambda self, row, *rest: tried.append(len(row)) or run(self, row, *rest))
    rng, n = np.random.default_rng(0), 2**17
    lines = (1000.3 + 50 * np.arange(40)[:, None] + [0, 0.1]).reshape(1, -1, 1)
    problem = replace(problem_of(noise(rng, (1, 1, n))), centred=True)
    Trials.of(problem, descent.evaluate(problem, lines), Background()).merges()
    assert tried == [2**22 // n]


def test_rounds_that_wait_for_a_step_are_not_circles():
    """One such record in four has the same lines through three rounds, while its step and its taper settle."""
    u, signals = np.arange(N) / N, coloured(np.random.default_rng(0), 12, N, np.poly([0.9, 0.9]), True)
    sweep = 40 * np.cos(2 * np.pi * 36.6 * u + 5 * np.pi * (u - 0.5) ** 2)
    lines = estimate(signals + sweep + 240 * (u > 0.64), spectrum=False).lines
    assert lines["shape"][lines["frequency"] > 0].tolist() == ["drifting"] * 12


def test_what_stood_in_for_part_of_a_step_is_forgotten_too():
    rng, bins = np.random.default_rng(0), np.array([12.8, 14.08, 25.6])
    signals = tones(128, bins, 1, rng.uniform(0, 7, (12, 3)), True) + 0.07 * noise(rng, (12, 128), True)
    assert steady_at(estimate(signals + 9 * (np.arange(128) > 70)), np.append(0, bins), 128) >= 46


def test_the_peaks_of_a_loud_band_are_not_fitted_as_lines(fitted):
    n = 1 << 15
    signal = coloured(np.random.default_rng(0), 1, n, [1, -0.95], True) + tones(n, 6000.3, 0.1, real=True)
    assert steady_at(estimate(signal, spectrum=False), 6000.3, n) == 1
    assert max(fitted) < 100


def test_ringing_that_is_not_yet_fitted_is_no_loud_stretch(rounds):
    rng, bins = np.random.default_rng(11), np.array([4.8, 5.5, 6.1, 8, 15, 22, 28.7, 30, 33, 38, 39.5, 44, 46.9, 48.2])
    estimate([tones(128, bins, decay=rng.uniform(2, 15, (14, 1))) for _ in range(4)], damped=True, spectrum=False)
    assert 0 < sum(rounds) <= 29


def test_a_drift_that_adds_nothing_to_a_decay_is_not_scored(monkeypatch):
    rng, n, drifting, waveforms = np.random.default_rng(0), 256, [], rivals.Contents.waveforms

    def noted(contents):
        for rival in waveforms(contents):
            drifting.extend(np.isfinite(rival.lines[..., 2]).any(axis=1))
            yield rival

    monkeypatch.setattr(rivals.Contents, "waveforms", noted)
    decays = tones(n, rng.uniform(20, 200, (30, 1)), 10) * np.exp(-3 * np.arange(n) / n)
    assert (estimate(decays + noise(rng, (30, n))).lines["shape"] == "decaying").sum() == 30
    assert len(drifting) >= 30 and sum(drifting) <= 3
