"""What a model supplies to the EM loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import row_products
from sbl_cli.frozen import frozen
from sbl_cli.spectrum.batch import Batch

CPU_POINTS, GPU_POINTS = 1 << 17, 1 << 26
"""Numbers per work array in one run of the loop: what a CPU's cache holds, and what keeps a GPU busy."""

CONDITION = 1e13
"""The largest condition number that C may reach. Beyond it, rounding swamps s at a strong line."""


@frozen
class Moments:
    """One E-step of B signals, with C = σ²I + Φ diag(γ) Φᴴ.

    x: (B, L, N) C⁻¹t.
    sums: (B, M) complex, s + i·|q|², where s = diag(ΦᴴC⁻¹Φ) and |q|² is the mean of |Φᴴx|² over snapshots. They
        share an array because one complex transform yields both.
    trace: (B,) tr C⁻¹.
    misfit: (B,) the mean of tᴴx over snapshots.
    """

    x: Array
    sums: Array
    trace: Array
    misfit: Array


class EStep(ABC):
    """The E-step of one batch. Atoms have unit mean square.

    present: (B, N) the share of the snapshots that have each sample, or None without gaps.
    floor: the least σ², per unit of modelled power, that the step can work with.
    copies: how many atoms each grid point stands for.
    oversample: how many atoms share one cell of resolution.
    prunes: whether atoms with γ = 0 cost nothing, so that it pays to drop the hopeless ones.
    footprint: about how many numbers one signal's largest work array holds.
    """

    def __init__(self, batch: Batch) -> None:
        self.xp = namespace(batch.samples)
        self.samples = batch.samples
        self.present = batch.present
        self.n = batch.samples.shape[-1]
        self.size = self.footprint = batch.grid.size
        self.floor = self.n / CONDITION
        self.copies = 1
        self.prunes = False
        self.oversample = self.size / self.n

    @abstractmethod
    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        """The moments of the batch's ascending `rows`, given their γ (rows, M) and σ² (rows,).

        At iteration 1, γ is flat. Each later iteration has the same rows as the one before, or fewer.
        """

    @abstractmethod
    def project(self, x: Array) -> Array:
        """q = Φᴴx, from (B, N) to (B, M)."""

    def recycle(self, moments: Moments) -> None:  # noqa: B027
        """The next call of `measure` or `project` may overwrite those moments."""

    def blocks(self, count: int) -> Iterator[Array]:
        """The batch's `count` rows, in the runs that are best measured together."""
        width = max(1, (CPU_POINTS if self.xp is np else GPU_POINTS) // self.footprint)
        return (self.xp.arange(first, min(first + width, count)) for first in range(0, count, width))

    def covariance(self, rows: Array, signal: Array, noise: Array) -> Array:
        """C from Φ diag(γ) Φᴴ (rows, N, N), in place. A missing sample keeps only its σ², so it affects no other."""
        if self.present is not None:
            signal *= self.present[rows][:, :, None] & self.present[rows][:, None, :]
        diagonal = self.xp.arange(self.n)
        signal[:, diagonal, diagonal] += noise[:, None]
        return signal

    def masked(self, rows: Array, matrices: Array) -> Array:
        """Zero, in place, the columns of `matrices` (rows, K, N) that belong to missing samples."""
        if self.present is not None:
            matrices *= self.present[rows][:, None, :]
        return matrices


def squared(values: Array) -> Array:
    """|values|², without the square root that `abs` takes."""
    return values.real**2 + values.imag**2 if values.dtype.kind == "c" else values**2


def packed(real: Array, imag: Array) -> Array:
    """real + i·imag, without temporary arrays."""
    both = namespace(real).empty(real.shape, complex)
    both.real, both.imag = real, imag
    return both


def inner(left: Array, right: Array) -> Array:
    """Re(leftᴴ·right) along the last axis."""
    xp = namespace(left)
    if left.dtype != right.dtype:
        left, right = left.real, right.real
    if xp is np:
        return np.vecdot(left, right).real
    return row_products(*(xp.ascontiguousarray(side).view(xp.float64) for side in (left, right)))


def mean_inner(left: Array, right: Array) -> Array:
    """(B,) the mean of `inner` over the snapshots of (B, L, N)."""
    products = inner(left, right)
    return products[:, 0] if products.shape[1] == 1 else products.mean(axis=1)
