"""Frequencies that the sampling leaves in doubt."""

import numpy as np
import pytest

import sbl_cli
from tests.lines.scenes import complete, counts


def cosines(rng, times, frequency, amplitude):
    """One signal for each frequency, over an offset, in noise of unit variance."""
    turns = np.outer(frequency, times) + rng.random((len(frequency), 1))
    return 20 + amplitude * np.cos(2 * np.pi * turns) + rng.normal(size=turns.shape)


def nights(rng, n, jitter):
    return np.sort(rng.choice(2 * n, n, replace=False) + rng.normal(0, jitter, n))


def test_the_chance_of_an_alias_is_calibrated():
    """Frequencies are drawn from the prior, which is even in their logarithm."""
    rng = np.random.default_rng(1)
    times, true = nights(rng, 60, 0.012), np.exp(rng.uniform(np.log(0.1), np.log(0.9), 400))
    result = sbl_cli.estimate(cosines(rng, times, true, 2), times=times, band=(0, 0.9), spectrum=False)
    whole, found = complete(result, 2)
    chance, right = np.nan_to_num(found["alias_probability"][:, 1]), abs(found["alias"][:, 1] - true[whole]) < 2e-3
    assert whole.mean() > 0.95
    assert right.sum() > 30
    for low, high in (0.01, 0.1), (0.1, 0.25), (0.25, 0.51):
        among = (chance > low) & (chance <= high)
        assert abs(right[among].sum() - chance[among].sum()) < 3 * np.sqrt(chance[among].sum())


@pytest.mark.parametrize("band", [(0, 0.5), (0.19, 0.23)])
def test_error_bars_allow_for_the_cycles_in_a_gap_of_years(band):
    rng = np.random.default_rng(2)
    times, true = np.append(rng.uniform(0, 200, 5), rng.uniform(3000, 3030, 100)), rng.uniform(0.205, 0.215, 60)
    result = sbl_cli.estimate(cosines(rng, times, true, 2), times=times, band=band, spectrum=False)
    whole, found = complete(result, 1 + (band[0] == 0))
    error = abs(found["frequency"][:, -1] - true[whole])
    assert whole.mean() > 0.9
    assert np.mean(error > 1.5e-4) > 0.2
    assert np.mean(error < 1.96 * found["frequency_std"][:, -1]) > 0.87


def test_twelve_points_of_a_strong_tone_give_its_period():
    rng = np.random.default_rng(3)
    times, true = np.append(rng.uniform(0, 120, 6), rng.uniform(360, 372, 6)), rng.uniform(0.01, 0.1, 40)
    result = sbl_cli.estimate(cosines(rng, times, true, 300), times=times, spectrum=False)
    near = abs(result.lines["frequency"] - true[result.lines["index"]]) < 1e-4
    assert near.sum() >= 38


def test_harmonics_beyond_the_default_band_are_not_left_at_their_aliases():
    rng = np.random.default_rng(4)
    times, orders = nights(rng, 200, 0.04), 0.37 * np.arange(1, 4)
    samples = 20 + np.cos(2 * np.pi * np.outer(times, orders) + 1) @ [9, 5, 3] + rng.normal(0, 0.3, 200)
    result = sbl_cli.estimate(samples, times=times)
    assert result.header.searched_band[1] < 0.6
    assert result.lines["frequency"][1:] == pytest.approx(orders, abs=1e-4)


def test_times_on_a_grid_have_no_rival_beyond_its_nyquist_frequency():
    rng = np.random.default_rng(5)
    times = nights(rng, 80, 0)
    result = sbl_cli.estimate(cosines(rng, times, [0.45], 3), times=times)
    assert result.lines["frequency"] == pytest.approx([0, 0.45], abs=1e-3)
    assert np.isnan(result.lines["alias"]).all()


def test_the_offset_is_fitted_again_after_a_step_is_found():
    rng = np.random.default_rng(7)
    times = np.sort(rng.uniform(0, 200, 200))
    result = sbl_cli.estimate(cosines(rng, times, [0.16], 3) + 40 * (times > 90), times=times, spectrum=False)
    assert result.lines["frequency"] == pytest.approx([0, 0.16], abs=1e-3)


def test_noise_gives_each_false_alarm_as_often_as_it_says():
    result = sbl_cli.estimate(np.random.default_rng(6).normal(size=(1500, 64)), false_alarm=0.2, spectrum=False)
    chance = result.lines["false_alarm"][counts(result)[result.lines["index"]] == 1]
    assert chance.max() < 0.2
    assert np.sum(chance < 0.05) / result.count == pytest.approx(0.05, abs=0.025)
