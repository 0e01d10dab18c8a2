"""A smooth floor under a periodogram, with a bandwidth that adapts to it.

The periodogram is summed over cells, and the log of their means is fitted by a straight line in log frequency
within a window around each cell, so that a power law is followed exactly. Each cell takes the widest window that
agrees with all narrower ones (Lepski's method).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sbl_cli.devices import Array, namespace

CELL = 4
"""Bins in a cell, away from zero frequency."""

_EDGES_NEAR_ZERO = (0, 1, 2, 3, 4, 6)
_SLOPE_PRECISION = 0.25
_AGREEMENT = 1.5


@dataclass(frozen=True)
class Cells:
    """Runs of whole bins, narrow near zero frequency, where real noise is steepest.

    first: the periodogram's first bin. edges: (C + 1,) indices into it. of_bin: the cell at each index.
    centres: (C,) in bins. sides: the cells below zero and from zero.
    """

    first: float
    edges: np.ndarray
    of_bin: np.ndarray
    centres: np.ndarray
    sides: tuple[slice, ...]


@lru_cache(maxsize=8)
def cells(first: float, count: int) -> Cells:
    """The cells over `count` bins from `first`."""
    zero = round(-first)
    reach = np.concatenate([_EDGES_NEAR_ZERO, np.arange(2 * CELL, max(zero, count - zero) + 1, CELL)])
    inner = np.unique(np.concatenate([zero + reach, zero - reach]))
    edges = np.concatenate([[0], inner[(inner > 0) & (inner < count - 1)], [count]])
    centres = first + (edges[:-1] + edges[1:] - 1) / 2
    split = int(np.searchsorted(centres, -0.5))
    sides = (slice(0, split), slice(split, None)) if 4 <= split <= len(centres) - 4 else (slice(None),)
    return Cells(first, edges, np.repeat(np.arange(len(centres)), np.diff(edges)), centres, sides)


def smooth(layout: Cells, logs: Array, weights: Array, *, adaptive: bool = True) -> tuple[Array, Array, Array]:
    """The fitted (B, C) logs, their variances, and the (B,) number of parameters that the fit spent.

    `weights` are the precisions of `logs`. Without `adaptive`, every cell takes the narrowest window.
    """
    xp = namespace(logs)
    position = xp.asarray(np.log(abs(layout.centres) + 0.5))
    parts = [_smooth_side(position[side], logs[:, side], weights[:, side], adaptive) for side in layout.sides]
    fitted, variance = (xp.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    return fitted, variance, xp.minimum(weights * variance, 1).sum(axis=1)


def _smooth_side(x: Array, y: Array, w: Array, adaptive: bool) -> tuple[Array, Array]:
    xp = namespace(y)
    count = len(x)
    x = x - x[count // 2]
    totals = xp.zeros((5, len(y), count + 1))
    totals[..., 1:] = xp.cumsum(xp.stack([w, w * x, w * x * x, w * y, w * x * y]), axis=-1)
    half = 2
    fitted, variance = _line(totals, x, half)
    low, high = fitted - _AGREEMENT * xp.sqrt(variance), fitted + _AGREEMENT * xp.sqrt(variance)
    least = fitted - xp.sqrt(variance)
    while adaptive and 2 * half + 1 < count:
        half *= 2
        wider, its_variance = _line(totals, x, half)
        spread = xp.sqrt(its_variance)
        low, high = xp.maximum(low, wider - _AGREEMENT * spread), xp.minimum(high, wider + _AGREEMENT * spread)
        agrees = low < high
        fitted, variance = xp.where(agrees, wider, fitted), xp.where(agrees, its_variance, variance)
        least = xp.where(agrees, xp.maximum(least, wider - spread), least)
    # A wide window flattens a hump; the narrow ones say how far it may.
    return xp.maximum(fitted, least), variance


def _line(totals: Array, x: Array, half: int) -> tuple[Array, Array]:
    """The weighted straight line through the 2·half + 1 cells around each, at that cell, and its variance."""
    xp = namespace(x)
    count = len(x)
    width = min(2 * half + 1, count)
    start = xp.clip(xp.arange(count) - half, 0, count - width)
    w, wx, wxx, wy, wxy = (totals[..., width:] - totals[..., : count + 1 - width])[..., start]
    w = xp.maximum(w, 1e-3)
    spread = xp.maximum(wxx - wx * wx / w, 0) + _SLOPE_PRECISION
    offset = x - wx / w
    return wy / w + offset * (wxy - wx * wy / w) / spread, 1 / w + offset * offset / spread
