"""Batches, and the dense reference, for the spectrum's tests."""

import numpy as np

from sbl_cli import spectrum
from sbl_cli.spectrum.batch import Batch, Grid

EXACT = {"tol": 0, "plain": True, "max_iter": 10}


def noise(rng, *shape):
    return rng.normal(scale=0.5**0.5, size=(*shape, 2)) @ [1, 1j]


def tones(times, frequencies=(0.1, 0.23), *, count=2, snapshots=1, sigma=0.2, real=False, seed=0):
    rng = np.random.default_rng(seed)
    shape = count, snapshots, len(frequencies)
    weights = rng.uniform(0.5, 1, shape) * np.exp(2j * np.pi * rng.random(shape))
    samples = weights @ np.exp(2j * np.pi * np.outer(frequencies, times))
    samples += sigma * noise(rng, *samples.shape)
    return samples.real.copy() if real else samples


def batch_of(samples, oversample=16, *, present=None, times=None, grid=None):
    kept = True if present is None else present.reshape(len(samples), -1, samples.shape[-1])
    kept = np.broadcast_to(kept, samples.shape)
    power = np.mean(abs(samples) ** 2, axis=(1, 2), keepdims=True, where=kept)
    size = oversample * samples.shape[-1]
    return Batch(samples * kept / np.sqrt(power), grid or Grid(0, 1 / size, size), present, times)


def solve(batch, **options):
    defaults = {"tol": 1e-2, "max_iter": 200, "plain": False}
    return spectrum.solve(batch, **defaults | dict.fromkeys(["init_gamma", "init_noise", "known_noise"]) | options)


def atoms_of(batch):
    frequency = batch.grid.start + batch.grid.step * np.arange(batch.grid.size)
    if batch.times is None:
        return np.exp(2j * np.pi * np.outer(np.arange(batch.samples.shape[-1]), frequency))
    return np.exp(2j * np.pi * np.outer(batch.times, np.r_[frequency, -frequency] if batch.real else frequency))


def assert_same(found, expected, tolerance):
    """Relative to each signal's peak. `expected` may have further atoms, which mirror the others."""
    for name in "mean", "gamma":
        ours = getattr(found, name)
        theirs = getattr(expected, name)[:, : ours.shape[1]]
        assert (abs(ours - theirs).max(axis=1) <= tolerance * abs(theirs).max(axis=1)).all(), name
    np.testing.assert_allclose(found.noise, expected.noise, rtol=tolerance)
    np.testing.assert_array_equal(found.iterations, expected.iterations)


def assert_matches_dense(batch, tolerance=1e-8, **options):
    options = EXACT | options
    assert_same(solve(batch, **options), solve(batch, dictionary=atoms_of(batch), **options), tolerance)
