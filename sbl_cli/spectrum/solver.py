"""From a batch of signals to their spectra."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace
from sbl_cli.spectrum.dense import DenseStep, normalised
from sbl_cli.spectrum.em import Schedule, Spectrum, iterate
from sbl_cli.spectrum.models import fourier_steps
from sbl_cli.spectrum.step import EStep

CPU_POINTS, GPU_POINTS = 1 << 17, 1 << 26
"""Numbers per work array in one run of the loop: what a CPU's cache holds, and what keeps a GPU busy."""

_VARIANCES = 1e-100, 1e100
"""Starting values are held within these, so that their squares stay in range."""


def solve(
    batch: Batch,
    *,
    tol: float,
    max_iter: int,
    plain: bool,
    init_gamma: Array | None,
    init_noise: Array | None,
    known_noise: Array | None,
    dictionary: Array | None = None,
    on_iteration: Callable[[int], None] | None = None,
) -> Spectrum:
    """Maximise the evidence of t = Φw + ε, with w ~ CN(0, diag γ) and ε ~ CN(0, σ²I), by EM.

    Φ is `dictionary` (N, M), or else the sinusoids of the batch's grid. The three variances are (B,), in the batch's
    scale; by default the atoms and the noise start with half of the power each. Signals run in groups, and
    `on_iteration` gets each group's iteration numbers in turn.
    """
    xp = namespace(batch.samples)
    count, snapshots, _ = batch.samples.shape
    batch = _merged(batch)
    steps: Iterable[tuple[EStep, Array]]
    if dictionary is None:
        steps, size = fourier_steps(batch, tol), batch.grid.size
    else:
        atoms, factor = normalised(dictionary)
        steps, size = [(DenseStep(batch, atoms), xp.arange(count))], atoms.shape[1]
    noise = known_noise if known_noise is not None else init_noise
    spectrum = Spectrum(
        mean=xp.empty((count, size), complex if snapshots == 1 else float),
        gamma=xp.empty((count, size)),
        noise=xp.full(count, 0.5) if noise is None else xp.clip(noise.astype(float), *_VARIANCES),
        iterations=xp.zeros(count, int),
        converged=xp.zeros(count, bool),
        variance=None if dictionary is None else xp.empty((count, size)),
    )
    schedule = Schedule(
        tol=tol,
        max_iter=max_iter,
        plain=plain,
        fixed_noise=known_noise is not None,
        snapshots=snapshots,
        on_iteration=on_iteration,
    )
    for step, slots in steps if count else ():
        width = max(1, (CPU_POINTS if xp is np else GPU_POINTS) // step.footprint)
        for first in range(0, len(slots), width):
            rows = xp.arange(first, min(first + width, len(slots)))
            if init_gamma is None:
                gamma = 0.5 / (size * step.copies)
            else:
                gamma = init_gamma[slots[rows]][:, None]
                if dictionary is not None:
                    gamma = gamma / xp.where(factor > 0, factor, 1) ** 2
                gamma = xp.clip(gamma, *_VARIANCES)
            spectrum.gamma[slots[rows]] = gamma
            iterate(step, rows, spectrum, slots[rows], schedule)
    if dictionary is None:
        return spectrum
    square = factor**2
    return replace(
        spectrum, mean=spectrum.mean * factor, gamma=spectrum.gamma * square, variance=spectrum.variance * square
    )


def _merged(batch: Batch) -> Batch:
    """At most N snapshots with the same sample covariance, which is all that EM sees of them."""
    _, snapshots, n = batch.samples.shape
    if snapshots <= n or n == 1:
        return batch
    triangle = namespace(batch.samples).linalg.qr(batch.samples, mode="r")
    return replace(batch, samples=triangle * (n / snapshots) ** 0.5)
