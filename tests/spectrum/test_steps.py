"""The dense E-step against the textbook, and each fast E-step against the dense one."""

import numpy as np
import pytest

from sbl_cli import devices
from sbl_cli.spectrum import gradients, interpolation, models, toeplitz
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform, scattered_sums
from sbl_cli.spectrum.gaps import GapStep, ProbedGapStep
from sbl_cli.spectrum.levinson import levinson
from sbl_cli.spectrum.uneven import UnevenStep
from tests.spectrum.signals import EXACT, assert_matches_dense, assert_same, batch_of, noise, solve, tones

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("snapshots", [1, 3, 30])
@pytest.mark.parametrize("real", [False, True])
def test_dense_em_is_the_textbook_em_for_atoms_of_any_norm(real, snapshots):
    rng = np.random.default_rng(0)
    atoms, samples = noise(rng, 12, 20) * rng.uniform(0.1, 10, 20), noise(rng, 1, snapshots, 12)
    if real:
        atoms, samples = atoms.real, samples.real
    batch = batch_of(samples, present=np.arange(12)[None] != 5)
    found = solve(batch, dictionary=atoms, init_gamma=np.array([0.01]), init_noise=np.array([2.0]), **EXACT)

    phi, t = atoms[batch.present[0]], batch.samples[0].T[batch.present[0]]
    following = np.full(20, 0.01), 2.0
    for _ in range(EXACT["max_iter"]):
        gamma, sigma2 = following
        covariance = np.linalg.inv(phi.conj().T @ phi / sigma2 + np.diag(1 / gamma))
        mean, variance = covariance @ phi.conj().T @ t / sigma2, covariance.diagonal().real
        rss = np.sum(abs(t - phi @ mean) ** 2) / snapshots
        power = np.mean(abs(mean) ** 2, axis=1)
        following = power + variance, (rss + sigma2 * np.sum(1 - variance / gamma)) / len(t)
    np.testing.assert_allclose(found.mean[0], mean[:, 0] if snapshots == 1 else power**0.5, rtol=1e-9)
    np.testing.assert_allclose([found.gamma[0], found.variance[0]], [gamma, variance], rtol=1e-9)
    assert found.noise[0] == pytest.approx(sigma2, rel=1e-9)


@pytest.mark.parametrize("oversample", [1, 2, 3, 16])
@pytest.mark.parametrize("n", [8, 9, 31, 64])
@pytest.mark.parametrize("real", [False, True])
def test_levinson_path_matches_dense(kernels, n, oversample, real):
    assert_matches_dense(batch_of(tones(np.arange(n), real=real), oversample))


@pytest.mark.parametrize("oversample", [1, 3, 16])
@pytest.mark.parametrize("n", [9, 64, 101])
@pytest.mark.parametrize("plain", [True, False])
def test_conjugate_gradient_path_matches_dense(monkeypatch, n, oversample, plain):
    monkeypatch.setattr(toeplitz, "RECURSIVE_UP_TO", 0)
    assert_matches_dense(batch_of(tones(np.arange(n)), oversample), 1e-7, plain=plain)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1, 1e-6), (0.1, 1e-6), (1e-2, 1e-6), (1e-4, 1e-2), (0, 1e-2)])
def test_conjugate_gradients_and_the_doubled_recursion_agree(sigma, tolerance):
    batch = batch_of(tones(np.arange(2500), (0.1, 0.1003, 0.37), sigma=sigma, count=3))
    iterated = solve(batch)
    with devices.tuned(workload=10**9, threads=1):
        assert_same(solve(batch), iterated, tolerance)


def test_conjugate_gradients_hold_on_a_long_tone_without_noise():
    batch = batch_of(np.cos(np.pi / 4 * np.arange(32768))[None, None])
    iterated = solve(batch)
    with devices.tuned(workload=10**9, threads=1):
        assert_same(solve(batch), iterated, 1e-2)


@pytest.mark.parametrize("n", [1, 2, 9, 128, 129, 130, 257, 258, 700, 1153])
def test_the_recursion_gives_the_first_column_of_the_inverse(kernels, n):
    rng, below = np.random.default_rng(n), np.subtract.outer(np.arange(n), np.arange(n))
    column = np.exp(2j * np.pi * rng.random((2, 3, 1)) * np.arange(n)).sum(axis=1) + 0.1 * np.eye(1, n)
    matrices = np.where(below >= 0, column[:, abs(below)], column[:, abs(below)].conj())
    np.testing.assert_allclose(levinson(column), np.linalg.inv(matrices)[:, :, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("n", "oversample"), [(8, 16), (67, 16), (300, 32)])
def test_the_interpolated_grid_is_the_whole_fft_to_rounding(kernels, monkeypatch, n, oversample):
    rng, size = np.random.default_rng(0), n * oversample
    whole = interpolation.FineGrid(n, size, np)
    monkeypatch.setattr(interpolation, "_INTERPOLATED_FROM", 0)
    grid = interpolation.FineGrid(n, size, np)
    assert whole.whole and not grid.whole
    lags, gamma = (noise(rng, 2, n), noise(rng, 2, n - 1)), rng.random((2, size)) ** 9
    for found, expected in (grid.evaluate(*lags), whole.evaluate(*lags)), (grid.lags(gamma), whole.lags(gamma)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=3e-14 * abs(expected).max())
    assert_matches_dense(batch_of(tones(np.arange(n)), oversample), max_iter=4)


@pytest.mark.parametrize("snapshots", [2, 100])
def test_snapshots_match_dense(kernels, snapshots):
    assert_matches_dense(batch_of(tones(np.arange(24), snapshots=snapshots)))


@pytest.mark.parametrize("snapshots", [1, 3])
@pytest.mark.parametrize("real", [False, True])
def test_gaps_match_dense_with_a_mask_for_each_row(kernels, real, snapshots):
    present = np.random.default_rng(1).random((5, 37)) >= np.array([0, 0.1, 0.4, 0.7, 0])[:, None]
    present[4, 10:28] = False
    assert_matches_dense(batch_of(tones(np.arange(37), count=5, snapshots=snapshots, real=real), present=present))


def test_a_mostly_missing_record_inverts_what_is_present():
    present = np.random.default_rng(1).random((2, 300)) > np.array([[0.8], [0.05]])
    batch = batch_of(tones(np.arange(300)), 4, present=present)
    assert {type(step) for step, _ in models.fourier_steps(batch, 0)} == {UnevenStep, GapStep}
    assert_matches_dense(batch)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("long", [False, True])
def test_probed_gaps_give_the_exact_x_and_a_near_s(real, long):
    index = np.arange(500)
    present = abs(index - 200) > 50 if long else np.random.default_rng(2).random(500) > 0.2
    batch = batch_of(tones(index, count=1, real=real), present=present[None])
    state, rows = solve(batch, max_iter=4), np.arange(1)
    exact = GapStep(batch)
    expected, found = (step.measure(rows, state.gamma, state.noise, 2) for step in (exact, ProbedGapStep(batch, 0)))
    np.testing.assert_allclose(found.x, expected.x, atol=1e-6 * abs(expected.x).max())
    error = found.sums.real / expected.sums.real - 1
    assert abs(error.mean()) < 0.02
    assert error.std() < 0.1


def test_steep_noise_with_long_and_short_gaps_takes_few_steps(monkeypatch):
    monkeypatch.setattr(toeplitz, "RECURSIVE_UP_TO", 4096)
    rng, index = np.random.default_rng(5), np.arange(4096)
    present = (rng.random((2, 4096)) > 0.05) & (abs(index - 1500) > np.array([[300], [-1]]))
    batch = batch_of(np.cumsum(rng.normal(size=(2, 1, 4096)), axis=2), present=present)
    state, rows = solve(batch, max_iter=7), np.arange(2)
    expected = GapStep(batch).measure(rows, state.gamma, state.noise, 2)
    monkeypatch.setattr(gradients, "MAX_STEPS", 20)
    found = ProbedGapStep(batch, 1e-2).measure(rows, state.gamma, state.noise, 2)
    assert (abs(found.x - expected.x).max(axis=2) < 1e-2 * abs(expected.x).max(axis=2)).all()
    assert (np.log(found.sums.real / expected.sums.real).std(axis=1) < 0.1).all()


def test_a_long_record_with_many_gaps_is_probed_and_shows_its_lines():
    present = np.random.default_rng(3).random((1, 8192)) > 0.1
    batch = batch_of(tones(np.arange(8192), (0.125, 0.25), count=1), present=present)
    assert [type(step) for step, _ in models.fourier_steps(batch, 1e-2)] == [ProbedGapStep]
    found = solve(batch)
    near = np.add.outer([16384, 32768], np.arange(-8, 9))
    assert found.converged.all()
    assert np.sum(abs(found.mean[0, near].sum(axis=1)) ** 2) == pytest.approx(0.96, abs=0.05)


@pytest.mark.parametrize("n", [12, 50, 210])
@pytest.mark.parametrize("snapshots", [1, 3])
@pytest.mark.parametrize("real", [False, True])
def test_uneven_times_match_dense(n, snapshots, real):
    rng = np.random.default_rng(4)
    times = np.sort(np.r_[0, 3, 3, rng.uniform(0, n - 1, n - 4), n - 1])
    grid = Grid(0 if real else -0.4, 1 / (4 * n), 3 * n + 1)
    samples = tones(times, snapshots=snapshots, real=real)
    assert_matches_dense(batch_of(samples, present=rng.random((2, n)) > 0.1, times=times, grid=grid), max_iter=5)


@pytest.mark.parametrize("size", [50, 4000, 4001])
def test_transform_gives_the_direct_sums(size):
    rng = np.random.default_rng(5)
    times, grid = rng.uniform(0, 99, 100), Grid(-0.7, 2 / size, size)
    atoms = np.exp(2j * np.pi * np.outer(times, grid.start + grid.step * np.arange(size)))
    values, weights = noise(rng, 2, 3, 100), noise(rng, 2, size)
    np.testing.assert_allclose(Transform(times, grid).adjoint(values), values @ atoms.conj(), atol=1e-9)
    np.testing.assert_allclose(Transform(times, grid).forward(weights), weights @ atoms.T, atol=1e-8)


@pytest.mark.parametrize("size", [2**16, 2**19])
def test_long_fourier_sums_have_their_stated_accuracy(size):
    rng = np.random.default_rng(0)
    times, values, some = np.sort(rng.uniform(0, size / 4, 50)), rng.normal(size=50), rng.integers(size, size=500)
    transform, expected = Transform(times, Grid(0, 1 / size, size)), np.exp(-2j * np.pi * np.outer(some / size, times))
    scattered = scattered_sums(times[None], -some[None] / size)(values[None, None])[0, 0]
    for found in transform.adjoint(values)[some], scattered:
        assert abs(found - expected @ values).max() < transform.accuracy * abs(values).sum()
