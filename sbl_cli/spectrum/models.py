"""Which E-step serves which signals. The choice depends on the signal alone, never on its neighbours."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.gaps import GapStep, ProbedGapStep
from sbl_cli.spectrum.step import EStep
from sbl_cli.spectrum.toeplitz import ToeplitzStep
from sbl_cli.spectrum.uneven import UnevenStep

EXACT_GAPS_BUDGET = 3e8
"""What an exact E-step with gaps may cost, in the units of `_gap_costs`, however cheap the probed one is."""


def fourier_steps(batch: Batch, tol: float) -> Iterator[tuple[EStep, Array]]:
    """E-steps that between them cover the batch, each with its rows."""
    xp = namespace(batch.samples)
    count, _, n = batch.samples.shape
    if batch.times is not None:
        yield UnevenStep(batch, paired=batch.real), xp.arange(count)
        return
    if batch.present is None:
        yield ToeplitzStep(batch), xp.arange(count)
        return
    missing = n - to_host(batch.present.sum(axis=1))
    choice = np.where(missing == 0, -1, _gap_costs(n, batch.grid.size, missing, tol).argmin(axis=0))
    complete, few, scarce, many = (xp.asarray(np.flatnonzero(choice == option)) for option in range(-1, 3))
    if len(complete):
        yield ToeplitzStep(Batch(batch.samples[complete], batch.grid)), complete
    if len(few):
        yield GapStep(batch.take(few)), few
    if len(many):
        yield ProbedGapStep(batch.take(many), tol), many
    for row in scarce.reshape(-1, 1):
        times = xp.flatnonzero(batch.present[row])
        alone = Batch(batch.samples[row].take(times, axis=2), batch.grid, times=times.astype(float))
        yield UnevenStep(alone, paired=False), row


def compiled_worth(batch: Batch, *, dictionary: bool) -> float:
    """What the compiled kernels save per sample, relative to short even signals, as measured on whole commands."""
    _, snapshots, n = batch.samples.shape
    long = 2.2 if batch.present is None else 4.4
    even = 1.0 if n <= 128 else 1.7 if n <= 2048 else long
    worth = 0.35 if dictionary or batch.times is not None else even
    return worth if batch.gaps_differ else worth / snapshots  # snapshots share the work that is compiled


def _gap_costs(n: int, size: int, missing: np.ndarray, tol: float) -> np.ndarray:
    """Rough nanoseconds per iteration (3, B): correcting for the gaps, inverting what is present, and probing.

    Probing is approximate, so it is charged at least the budget, and 20 times that where `tol` is 0.
    """
    gaps, present = missing.astype(float), (n - missing).astype(float)
    correcting = gaps * n * (100 + 0.2 * gaps)
    inverting = 0.1 * present**3 + 100 * present**2 + 100 * size + 2e6
    probing = np.maximum(n * (1e4 + 5e4 * gaps / n), EXACT_GAPS_BUDGET * (1 if tol else 20))
    return np.stack([correcting, inverting, probing])
