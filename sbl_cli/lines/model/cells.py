"""The frequency axis in whole bins, and in the cells of a few bins over which noise is measured."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.frozen import frozen
from sbl_cli.lines.model.problem import Problem

CELL = 4
"""Bins in a cell, away from zero frequency."""

_EDGES_NEAR_ZERO = (0, 1, 2, 3, 4, 6)
"""So that no cell is much wider than half of its frequency."""


@frozen
class Cells:
    """Runs of whole bins, narrow near zero frequency, where real noise is steepest.

    first: the frequency of the first bin. edges: (C + 1,) in bins from it. of_bin: each bin's cell.
    centres: (C,) frequencies in bins. sides: the cells below zero, and those from zero on.
    """

    first: float
    edges: np.ndarray
    widths: np.ndarray
    of_bin: np.ndarray
    centres: np.ndarray
    sides: tuple[slice, ...]

    @property
    def bins(self) -> np.ndarray:
        return self.first + np.arange(len(self.of_bin), dtype=float)

    def bin_at(self, bins: Array) -> Array:
        xp = namespace(bins)
        return xp.minimum(xp.maximum(bins - (self.first - 0.5), 0), len(self.of_bin) - 1).astype(int)

    def cell_at(self, bins: Array) -> Array:
        return namespace(bins).asarray(self.of_bin)[self.bin_at(bins)]


def cells_of(problem: Problem) -> Cells:
    """The cells over all frequencies that are searched."""
    n, grid = problem.length, problem.grid
    if problem.times is not None:
        return _cells(grid.start * n, max(int(grid.size * grid.step * n), 1))
    return _cells(0, n // 2 + 1) if problem.real else _cells(-(n // 2), n)


@lru_cache(maxsize=8)
def _cells(first: float, count: int) -> Cells:
    zero = round(-first)
    near = np.array(_EDGES_NEAR_ZERO)
    regular = np.arange(zero % CELL, count, CELL)
    inner = np.sort(np.concatenate([zero + near, zero - near, regular]), kind="stable")
    edges = np.concatenate([[0], inner[(inner > 0) & (inner < count - 1) & (np.diff(inner, prepend=0) != 0)], [count]])
    centres, widths = first + (edges[:-1] + edges[1:] - 1) / 2, np.diff(edges)
    split = int(np.searchsorted(centres, -0.5))
    sides = (slice(0, split), slice(split, None)) if 4 <= split <= len(centres) - 4 else (slice(None),)
    return Cells(first, edges, widths, np.repeat(np.arange(len(centres)), widths), centres, sides)


def totals(index: Array, values: Array, size: int) -> Array:
    """(B, size) sums of the (B, K) values that share an index, which is (B, K) or (K,)."""
    xp = namespace(values)
    return scattered(xp.arange(len(values))[:, None], index, values, (len(values), size))


def scattered(row: Array, index: Array, values: Array, shape: tuple[int, int]) -> Array:
    """Sums of the values that share a row and an index, which broadcast to their shape."""
    if not values.size:
        return namespace(values).zeros(shape)
    return scatter_sums(values.ravel(), (index + shape[1] * row).ravel(), shape[0] * shape[1]).reshape(shape)


def means(index: Array, values: Array, size: int) -> Array:
    """(B, size) means of the (B, K) values that share a (K,) index."""
    xp = namespace(values)
    return totals(index, values, size) / xp.maximum(scatter_sums(xp.ones(len(index)), index, size), 1)
