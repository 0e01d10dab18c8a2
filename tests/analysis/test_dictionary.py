"""The significant atoms of a dictionary: support, false-alarm rate and error bars."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from sbl_cli.analysis.dictionary import select_atoms
from sbl_cli.spectrum.batch import Batch, Grid
from sbl_cli.spectrum.dense import DenseStep, normalised
from tests.spectrum.signals import EXACT, assert_same, batch_of, noise, solve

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


def sparse_scene(real, shape=(64, 512), count=6, sigma=0.05):
    """Atoms with norms over 16 decades, and a signal of `count` of them."""
    rng = np.random.default_rng(6)
    atoms, support = draw(rng, real, *shape), np.sort(rng.choice(shape[1], count, replace=False))
    signal = atoms[:, support] @ rng.uniform(0.5, 1, count) + sigma * draw(rng, real, shape[0])
    return atoms * 10.0 ** rng.uniform(-8, 8, shape[1]), signal, support


def posterior(atoms, signal, gamma, sigma2):
    """The textbook's M×M form, in weights of unit prior variance, so that γ = 0 is allowed."""
    phi = atoms * gamma**0.5
    covariance = np.linalg.inv(phi.conj().T @ phi / sigma2 + np.eye(len(gamma)))
    return gamma**0.5 * (covariance @ phi.conj().T @ signal) / sigma2, gamma * covariance.diagonal().real


@pytest.mark.parametrize("real", [False, True])
def test_the_command_stores_the_posterior_of_textbook_em(tmp_path, real):
    atoms, signal, _ = sparse_scene(real, (24, 60))
    np.save(tmp_path / "atoms.npy", atoms)
    np.save(tmp_path / "signal.npy", 1e3 * signal)
    options = "estimate signal.npy --dictionary atoms.npy --plain --tol 0 --max-iter 12 -o out.h5"
    subprocess.run([sys.executable, "-m", "sbl_cli", *options.split()], cwd=tmp_path, check=True, capture_output=True)

    signal, power = 1e3 * signal, np.mean(abs(1e3 * signal) ** 2)
    following = power / (2 * 60 * np.mean(abs(atoms) ** 2, axis=0)), power / 2
    for _ in range(12):
        gamma, sigma2 = following
        mean, variance = posterior(atoms, signal, gamma, sigma2)
        error = np.sum(abs(signal - atoms @ mean) ** 2) + sigma2 * np.sum(1 - variance / gamma)
        following = abs(mean) ** 2 + variance, error / 24
    with h5py.File(tmp_path / "out.h5") as file:
        for name, expected in ("spectrum", mean), ("variance", variance), ("gamma", gamma):
            np.testing.assert_allclose(file[name][0], expected, rtol=1e-8)


@pytest.mark.parametrize("options", [{"plain": True}, {"tol": 0, "max_iter": 20}])
def test_no_atom_is_dropped_from_plain_or_full_runs(options):
    atoms, signal, _ = sparse_scene(True)
    assert (solve(batch_of(signal[None, None]), dictionary=atoms, **options).variance > 0).all()


@pytest.mark.parametrize("real", [False, True])
def test_with_atoms_dropped_the_result_is_still_the_posterior_for_its_gamma(real):
    atoms, signal, support = sparse_scene(real)
    batch, norms = batch_of(signal[None, None]), np.linalg.norm(atoms, axis=0)
    found = solve(batch, dictionary=atoms)
    assert (found.gamma == 0).mean() > 0.5
    assert (found.gamma[0, support] > 0).all()
    mean, variance = posterior(atoms, batch.samples[0, 0], found.gamma[0], found.noise[0])
    np.testing.assert_allclose(found.mean[0] * norms, mean * norms, atol=1e-6)
    np.testing.assert_allclose(found.variance[0], variance, rtol=1e-3)


@pytest.mark.parametrize("coherent", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_single_precision_hardly_changes_a_step(real, coherent):
    atoms, signal, _ = sparse_scene(real, (210, 1300))
    if coherent:
        atoms = atoms[:, :1] / abs(atoms[:, 0]).max() + 1e-3 * atoms / abs(atoms).max(axis=0)
    batch, atoms = batch_of(signal[None, None]), normalised(atoms)[0]
    gamma = np.random.default_rng(7).dirichlet(np.ones(1300), 1)
    steps = [DenseStep(batch, atoms, exact=exact) for exact in (False, True)]
    for sigma2, least, most in (0.0101, 1e-10, 2e-3), (0.0099, 0, 0):
        rough, exact = (step.measure(np.arange(1), gamma, np.array([sigma2]), 2) for step in steps)
        assert least <= abs(rough.sums.real / exact.sums.real - 1).max() <= most
        assert abs(rough.x - exact.x).max() <= most * abs(exact.x).max()
    mean, _ = posterior(atoms, batch.samples[0, 0], gamma[0], sigma2)
    np.testing.assert_allclose(gamma * steps[1].project(exact.x[:, 0]), mean[None], atol=1e-8)


def test_atoms_of_extreme_norms_are_normalised():
    atoms, factor = normalised(np.full((4, 4), [1e-250, 0, 2, -1e250]))
    np.testing.assert_allclose(atoms, np.full((4, 4), [1, 0, 1, -1]))
    np.testing.assert_allclose(factor, [1e250, 0, 0.5, 1e-250])


def test_a_complex_signal_may_have_real_atoms():
    atoms, signal, support = sparse_scene(True, sigma=0)
    batch = batch_of(signal * np.exp(0.7j) + 0.05 * noise(np.random.default_rng(8), 1, 1, 64))
    assert_same(solve(batch, dictionary=atoms, **EXACT), solve(batch, dictionary=atoms + 0j, **EXACT), 1e-9)
    assert select(batch.samples, atoms)[0]["atom"].tolist() == support.tolist()
