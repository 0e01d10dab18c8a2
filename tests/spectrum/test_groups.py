"""Snapshots whose gaps differ."""

import numpy as np
import pytest

import sbl_cli
from sbl_cli.errors import InputError
from sbl_cli.spectrum import step
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.gaps import GapStep
from sbl_cli.spectrum.groups import GroupedStep
from sbl_cli.spectrum.toeplitz import ToeplitzStep
from sbl_cli.spectrum.uneven import UnevenStep
from tests.spectrum.signals import EXACT, atoms_of, batch_of, solve, tones

pytestmark = pytest.mark.filterwarnings("error")


def assert_matches_the_equations(batch, iterations):
    """Dense EM with one covariance for each snapshot."""
    atoms = atoms_of(batch)
    found = solve(batch, **EXACT | {"max_iter": iterations})
    for row, (samples, present) in enumerate(zip(batch.samples, batch.present, strict=True)):
        following = np.full(atoms.shape[1], 0.5 / atoms.shape[1]), 0.5
        for _ in range(iterations):
            gamma, sigma2 = following
            power, variance, error = 0, 0, 0
            for t, kept in zip(samples, present, strict=True):
                phi = atoms[kept]
                covariance = (phi * gamma) @ phi.conj().T + sigma2 * np.eye(len(phi))
                gain = np.linalg.solve(covariance, phi).conj().T * gamma[:, None]
                mean, share = gain @ t[kept], np.sum(gain * phi.T, axis=1).real
                power += abs(mean) ** 2 / len(samples)
                variance += gamma * (1 - share) / len(samples)
                error += np.sum(abs(t[kept] - phi @ mean) ** 2) + sigma2 * share.sum()
            following = power + variance, error / present.sum()
        np.testing.assert_allclose(found.gamma[row], gamma[: batch.grid.size], rtol=1e-7)
        np.testing.assert_allclose(found.mean[row], power[: batch.grid.size] ** 0.5, rtol=1e-7)
        assert found.noise[row] == pytest.approx(sigma2, rel=1e-7)


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_each_snapshot_has_its_own_covariance(kernels, real, uneven):
    rng = np.random.default_rng(0)
    present = rng.random((3, 20, 14)) > 0.2
    present[0, :3], present[0, 3:6], present[0, 6], present[0, 7] = True, present[0, 3], False, np.arange(14) == 4
    present[1] = present[1, 0]  # one signal's snapshots agree
    times = np.sort(np.r_[0, rng.uniform(0, 13, 12), 13]) if uneven else None
    samples = tones(times if uneven else np.arange(14), count=3, snapshots=20, real=real)
    grid = Grid(0, 1 / 56, 40) if uneven else None
    assert_matches_the_equations(batch_of(samples, 4, present=present, times=times, grid=grid), 6)


def test_groups_may_need_different_steps_and_several_blocks(monkeypatch):
    monkeypatch.setattr(step, "CPU_POINTS", 1)
    present = np.random.default_rng(1).random((1, 6, 300)) > np.array([0, 0.02, 0.05, 0.1, 0.8, 0.8])[:, None]
    present[0, 5] = present[0, 4]
    batch = batch_of(tones(np.arange(300), count=1, snapshots=6), 2, present=present)
    assert {type(part.step) for part in GroupedStep(batch, 0).parts} == {ToeplitzStep, GapStep, UnevenStep}
    assert_matches_the_equations(batch, 4)


def test_gaps_do_not_raise_the_floor_of_the_spectrum():
    whole = tones(np.arange(16), (0.1, 0.14), count=1, snapshots=50, sigma=0.01)[0]
    gapped = np.where(np.random.default_rng(2).random(whole.shape) < 0.2, np.nan, whole)
    found = sbl_cli.estimate(gapped, joint=True, axis=1)
    np.testing.assert_allclose(found.lines["frequency"], [0.1, 0.14], atol=1e-3)
    level = abs(found.spectrum[0])
    assert level[abs(found.frequency - 0.12) > 0.1].max() < 0.01 * level.max()


def test_a_dictionary_is_refused_by_name():
    samples = tones(np.arange(16), count=1, snapshots=3)[0]
    samples[1, 4] = np.nan
    with pytest.raises(InputError, match="--dictionary does not combine with --joint snapshots whose gaps differ"):
        sbl_cli.estimate(samples, joint=True, dictionary=np.eye(16))
