"""The E-step for any dictionary, written as the equations are. The other E-steps are tested against it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.linalg import outer_sums, product, whitener
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.step import EStep, Moments, inner, mean_inner, packed, squared

_BAND = 64

_PROMISING = 5
"""An atom with γ = 0 gets its s, and so a chance to return, if its |q|² is this many times the mean."""

_SINGLE_FROM = 1 << 18
"""Entries of Φ from which single precision saves time. A CPU runs signals of this size one at a time."""

_MILD = 100
"""The most Σγ/σ² for single precision. Its rounding then changes s and q by about a thousandth at worst."""


class DenseStep(EStep):
    """With C = LLᴴ: x = L⁻ᴴL⁻¹t, q = Φᴴx, and s holds the squared norms of the columns of L⁻¹Φ. No array is M×M.

    Atoms with γ = 0 add nothing to C, and are left out of the costly products. Unless the step is `exact`, those
    are in single precision during the first iterations, when most atoms are still in.
    """

    def __init__(self, batch: Batch, atoms: Array, *, exact: bool = True) -> None:
        super().__init__(batch)
        self.by_atom = self.xp.ascontiguousarray(atoms.T)
        rough = not exact and self.xp is np and atoms.size >= _SINGLE_FROM
        self.single = _single(self.by_atom) if rough else None
        self.prunes = True
        self.size = atoms.shape[1]
        self.oversample = self.size / self.n
        self.footprint = self.n * max(self.size, self.n)

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        by_atom = self._precision(gamma, noise)
        signal = _signal(by_atom, gamma).astype(self.by_atom.dtype, copy=False)
        root = self.masked(rows, whitener(self.covariance(rows, signal, noise)))
        white = product(self.samples[rows], root.transpose(0, 2, 1))
        x = product(white.conj(), root).conj()
        power = squared(self.project(x)).mean(axis=1)
        s = _whitened_norms(by_atom, root, (gamma > 0) | (power > _PROMISING * power.mean(axis=1, keepdims=True)))
        flat = root.reshape(len(root), -1)
        return Moments(x, packed(s, power), inner(flat, flat), mean_inner(white, white))

    def project(self, x: Array) -> Array:
        return product(x.conj().reshape(-1, self.n), self.by_atom.T).conj().reshape(*x.shape[:-1], -1)

    def _precision(self, gamma: Array, noise: Array) -> Array:
        """Φᵀ for this step's costly products: in single precision while σ² keeps C well conditioned."""
        if self.single is not None and (gamma.sum(axis=1) <= _MILD * noise).all() and (abs(np.log10(noise)) < 6).all():
            return self.single
        return self.by_atom


def _signal(by_atom: Array, gamma: Array) -> Array:
    """Φ diag(γ) Φᴴ."""
    size = namespace(gamma).sqrt(gamma).astype(by_atom.real.dtype)
    parts = (outer_sums(atoms * size[:, columns][:, :, None]) for columns, atoms in _blocks(by_atom, gamma > 0))
    return reduce(iadd, parts)


def _whitened_norms(by_atom: Array, root: Array, wanted: Array) -> Array:
    """‖L⁻¹φ‖² where `wanted` (rows, M), and 0 elsewhere."""
    xp, root = namespace(root), root.astype(by_atom.dtype, copy=False)
    s = xp.zeros(wanted.shape)
    for columns, atoms in _blocks(by_atom, wanted):
        stops = range(_BAND, root.shape[1] + _BAND, _BAND)  # by bands, to skip the zeros above L⁻¹'s diagonal
        bands = (root[:, stop - _BAND : stop, :stop] @ atoms[:, :stop].T for stop in stops)
        s[:, columns] = reduce(iadd, map(_column_norms, bands)).astype(float)
    return s * wanted


def _column_norms(matrices: Array) -> Array:
    return namespace(matrices).einsum("bnk,bnk->bk", matrices.conj(), matrices).real


def _blocks(by_atom: Array, wanted: Array) -> Iterator[tuple[Array, Array]]:
    """The indices and atoms that any row of `wanted` has, in one or more blocks that stay in a CPU's cache."""
    xp, (size, n) = namespace(by_atom), by_atom.shape
    columns = xp.flatnonzero(wanted.any(axis=0))
    width = max(1024, n) if xp is np else size
    for first in range(0, max(len(columns), 1), width):
        block = columns[first : first + width]
        yield block, by_atom[first : first + width] if len(columns) == size else by_atom[block]


def _single(by_atom: np.ndarray) -> np.ndarray:
    single = by_atom.astype(np.complex64 if by_atom.dtype.kind == "c" else np.float32)
    parts = single.view(np.float32)
    parts[abs(parts) < 1e-12] = 0  # their products would be subnormal, which is slow
    return single


def normalised(dictionary: Array, energy: float | None = None) -> tuple[Array, Array]:
    """The atoms scaled to one `energy`, by default N, and the factor (M,) that did it: 0 for a zero atom.

    They are in double precision, and each is contiguous in memory.
    """
    xp, n = namespace(dictionary), len(dictionary)
    by_atom = xp.empty(dictionary.shape[::-1], complex if dictionary.dtype.kind == "c" else float)
    strip = 16 if xp is np else n  # a CPU transposes a few rows at a time much faster than all at once
    for first in range(0, n, strip):
        by_atom[:, first : first + strip] = dictionary[first : first + strip].T
    parts, peak = by_atom.view(xp.float64), xp.ones(len(by_atom))
    with np.errstate(over="ignore"):
        squares = inner(parts, parts)
    extreme = xp.flatnonzero((squares < 1e-200) | (squares > 1e200))
    if len(extreme):  # first by the peak, so that no square overflows or vanishes
        peak[extreme] = xp.maximum(abs(parts[extreme]).max(axis=1), 1e-300)
        parts /= peak[:, None]
        squares = inner(parts, parts)
    factor = (squares > 0) * xp.sqrt((energy or n) / xp.where(squares > 0, squares, 1))
    parts *= factor[:, None]
    return by_atom.T, factor / peak
