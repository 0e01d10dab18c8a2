"""The significant atoms of a dictionary: support, false-alarm rate and error bars."""

import numpy as np
import pytest

from sbl_cli.batch import Batch, Grid
from sbl_cli.dictionary import select_atoms
from tests.spectrum.signals import noise, solve

pytestmark = pytest.mark.filterwarnings("error")


def draw(rng, real, *shape):
    return rng.normal(size=shape) if real else noise(rng, *shape)


def select(samples, atoms, *, false_alarm=0.01, known=None, present=None):
    """The samples are near unit power as they are, so the results need no rescaling."""
    batch = Batch(samples if present is None else samples * present[:, None], Grid(0, 1, atoms.shape[1]), present)
    known = None if known is None else np.full(len(samples), known)
    spectrum = solve(batch, dictionary=atoms, known_noise=known)
    return select_atoms(batch, atoms, spectrum, false_alarm=false_alarm, known_noise=known)


@pytest.mark.parametrize("sigma", [0, 0.05])
@pytest.mark.parametrize("real", [False, True])
def test_the_support_and_weights_are_found_among_atoms_of_any_norm(real, sigma):
    rng = np.random.default_rng(0)
    norms = 10.0 ** rng.uniform(-12, 12, 300)
    atoms, support = draw(rng, real, 60, 300) * norms, [3, 50, 51, 170, 220, 299]
    atoms[:, 7] = 0
    weights = 0.4 * rng.choice([-1, 1], 6) / norms[support]
    columns, found, _ = select(atoms[:, support] @ weights + sigma * draw(rng, real, 1, 1, 60), atoms)
    assert columns["atom"].tolist() == support
    np.testing.assert_allclose(found[:, 0], weights, rtol=1e-9 + 2 * sigma)
    np.testing.assert_allclose(columns["amplitude"] * np.exp(1j * columns["phase"]), found[:, 0])


def test_pruning_keeps_the_true_atoms_and_ignores_other_rows():
    rng = np.random.default_rng(5)
    atoms = rng.normal(size=(70, 500))
    samples = 0.4 * atoms[:, :18].reshape(70, 3, 1, 6).sum(axis=3).transpose(1, 2, 0)
    batch = Batch(samples + 0.05 * rng.normal(size=samples.shape), Grid(0, 1, 500))
    together = solve(batch, dictionary=atoms)
    assert (together.gamma == 0).mean() > 0.5
    for row in range(3):
        np.testing.assert_allclose(together.mean[row, 6 * row : 6 * row + 6], 0.4, atol=0.05)
        alone = solve(batch.take(np.array([row])), dictionary=atoms)
        np.testing.assert_allclose(alone.mean[0], together.mean[row], atol=1e-9)


def test_one_of_two_equal_atoms_is_reported():
    rng = np.random.default_rng(1)
    atoms = np.tile(rng.normal(size=(30, 40)), 2)
    columns, _, _ = select(atoms[:, 4] + 0.01 * rng.normal(size=(1, 1, 30)), atoms)
    assert (columns["atom"] % 40).tolist() == [4]


def test_a_signal_of_zeros_has_no_atoms():
    columns, weights, _ = select(np.zeros((1, 1, 16)), np.random.default_rng(2).normal(size=(16, 30)))
    assert len(columns["atom"]) == 0
    assert weights.shape == (0, 1)


@pytest.mark.parametrize(
    ("kind", "snapshots", "known", "gaps"),
    [("real", 1, None, False), ("real", 3, 1.0, False), ("complex", 2, None, True), ("coherent", 1, None, False)],
)
def test_noise_gives_atoms_at_the_false_alarm_rate(kind, snapshots, known, gaps):
    rng, real, draws = np.random.default_rng(3), kind == "real", 600
    atoms = draw(rng, real, 24, 96)
    if kind == "coherent":
        atoms = np.exp(2j * np.pi * np.outer(np.arange(24), np.arange(384)) / 384)
    present = np.arange(24) % 4 != np.arange(draws)[:, None] % 4 if gaps else None
    columns, _, _ = select(draw(rng, real, draws, snapshots, 24), atoms, false_alarm=0.1, known=known, present=present)
    assert len(set(columns["index"])) / draws == pytest.approx(0.1, abs=3 * (0.09 / draws) ** 0.5)


@pytest.mark.parametrize(("real", "snapshots"), [(True, 1), (False, 1), (False, 8)])
def test_error_bars_and_noise_match_the_scatter(real, snapshots):
    rng, draws = np.random.default_rng(4), 300
    atoms = draw(rng, real, 40, 80)
    atoms[:, 1] = 0.8 * atoms[:, 0] + 0.6 * atoms[:, 1]
    samples = 0.5 * atoms[:, :2].sum(axis=1) + 0.1 * draw(rng, real, draws, snapshots, 40)
    columns, _, variance = select(samples, atoms, present=np.tile(np.arange(40) % 8 > 0, (draws, 1)))
    true = columns["atom"] < 2
    assert true.sum() == 2 * draws
    assert (np.diff(columns["index"]) >= 0).all()
    assert variance.mean() == pytest.approx(0.01, rel=0.05)
    for name, truth in [("amplitude", 0.5)] + [("phase", 0)] * (not real):
        scores = (columns[name][true] - truth) / columns[f"{name}_std"][true]
        assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.15)
