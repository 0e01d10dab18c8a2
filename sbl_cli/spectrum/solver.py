"""From a batch of signals to their spectra."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sbl_cli.devices import Array, namespace
from sbl_cli.errors import InputError
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.dense import DenseStep, normalised
from sbl_cli.spectrum.em import Schedule, Spectrum, iterate
from sbl_cli.spectrum.groups import GroupedStep
from sbl_cli.spectrum.models import fourier_steps
from sbl_cli.spectrum.step import EStep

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
    steps: Iterable[tuple[EStep, Array]]
    if dictionary is None:
        steps, size = _sinusoid_steps(batch, tol), batch.grid.size
    elif batch.gaps_differ:
        raise InputError(
            "--dictionary does not combine with --joint snapshots whose gaps differ;"
            " mark a sample as missing in all of them or in none, or leave out --joint"
        )
    else:
        atoms, factor = normalised(dictionary)
        dense = DenseStep(_merged(batch), atoms, exact=plain or tol < 1e-4)
        steps, size = [(dense, xp.arange(count))], atoms.shape[1]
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
        for rows in step.blocks(len(slots)):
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


def _sinusoid_steps(batch: Batch, tol: float) -> Iterator[tuple[EStep, Array]]:
    """E-steps that between them cover the batch, each with its rows."""
    if batch.present is None or not batch.gaps_differ:
        yield from fourier_steps(_merged(batch), tol)
        return
    xp = namespace(batch.samples)
    differ = (batch.present != batch.present[:, :1]).any(axis=(1, 2))
    for row in xp.flatnonzero(differ).reshape(-1, 1):
        yield GroupedStep(batch.take(row), tol), row
    others = xp.flatnonzero(~differ)
    if len(others):
        for step, rows in _sinusoid_steps(replace(batch, present=batch.present[:, 0]).take(others), tol):
            yield step, others[rows]


def _merged(batch: Batch) -> Batch:
    """At most N snapshots with the same sample covariance, which is all that EM sees of them."""
    _, snapshots, n = batch.samples.shape
    if snapshots <= n or n == 1:
        return batch
    triangle = namespace(batch.samples).linalg.qr(batch.samples, mode="r")
    return replace(batch, samples=triangle * (n / snapshots) ** 0.5)
