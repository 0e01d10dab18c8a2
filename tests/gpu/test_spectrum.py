"""EM on a GPU, where finished signals stay in the batch."""

from dataclasses import replace

import numpy as np
import pytest

from sbl_cli.spectrum import Spectrum, em, models, toeplitz
from tests.spectrum.signals import assert_same, batch_of, solve, tones


@pytest.mark.parametrize("model", ["recursion", "gradients", "gaps", "probes"])
@pytest.mark.parametrize("shrinks", [False, True])
def test_each_signal_keeps_the_step_at_which_it_converged(gpu, monkeypatch, model, shrinks):
    monkeypatch.setattr(em, "_GPU_SHRINKS_BY", 2)
    monkeypatch.setattr(em, "_GPU_SHRINKS_FROM", 0 if shrinks else np.inf)
    if model == "gradients":
        monkeypatch.setattr(toeplitz, "RECURSIVE_ON_GPU_UP_TO", 0)
    if model == "probes":
        monkeypatch.setattr(models, "_gap_costs", lambda n, size, missing, tol: np.outer([1, 1, 0], missing))
    sigmas = 3, 0.01, 1, 0.3, 3, 0.1, 1, 3
    samples = np.concatenate([tones(np.arange(24), count=1, sigma=sigma, real=True) for sigma in sigmas])
    present = np.random.default_rng(0).random((8, 24)) > 0.2 if model in ("gaps", "probes") else None
    batch = batch_of(samples, 4, present=present)
    expected = solve(batch)
    assert len(set(expected.iterations)) > 2

    there = replace(
        batch, samples=gpu.asarray(batch.samples), present=None if present is None else gpu.asarray(present)
    )
    found = {name: values.get() for name, values in vars(solve(there)).items() if values is not None}
    assert_same(Spectrum(**found), expected, 1e-6)
