"""A smooth floor under a periodogram, with a bandwidth that adapts to it.

The periodogram is summed over cells, and the log of their means is fitted by a straight line in log frequency
within a window around each cell, so that a power law is followed exactly. Each cell takes the widest window that
agrees with all narrower ones (Lepski's method).
"""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.model.cells import CELL, Cells

_SLOPE_PRECISION = 0.25
"""Of the prior on a power law's exponent, which is 0 ± 2."""

_AGREEMENT = 1.5
"""Standard errors within which two windows agree. Wider bounds flatten humps, and narrower ones follow the noise."""

_SIDE, _SIDE_MARGIN = 3, 2.0
"""See `_higher_side`: its cells, and the standard errors taken off its estimate."""

_CLIFF, _PLATEAU = 1.5, 5
"""An edge is a fall in log power of so much beyond its error, after a plateau that is wider than any broad line."""

NARROWEST = 2
"""Cells on each side in the narrowest window, whose 20 bins measure a level to 22%."""


def smooth(layout: Cells, logs: Array, weights: Array, *, adaptive: bool = True) -> tuple[Array, Array, Array]:
    """The fitted (B, C) logs, their variances, and the (B,) number of parameters that the fit spent.

    `weights` are the precisions of `logs`. Without `adaptive`, every cell takes the narrowest window.
    """
    xp = namespace(logs)
    position = xp.asarray(np.log(np.hypot(layout.centres, 0.6)))
    parts = [_smooth_side(position[side], logs[:, side], weights[:, side], adaptive) for side in layout.sides]
    fitted, variance = (xp.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    # The few bins beside zero cannot prove a dip there, least of all once a trend has been taken out of them.
    inner, outer = (
        abs(layout.centres) < CELL,
        np.flatnonzero((abs(layout.centres) < 2 * CELL) & (abs(layout.centres) > CELL)),
    )
    if len(outer):
        beside = fitted[:, xp.asarray(outer)].mean(axis=1, keepdims=True)
        fitted = xp.where(xp.asarray(inner), xp.maximum(fitted, beside), fitted)
    return fitted, variance, xp.minimum(weights * variance, 1).sum(axis=1)


def _smooth_side(x: Array, y: Array, w: Array, adaptive: bool) -> tuple[Array, Array]:
    xp = namespace(y)
    count = len(x)
    x = x - x[count // 2]
    totals = xp.zeros((5, len(y), count + 1))
    totals[..., 1:] = xp.cumsum(xp.stack([w, w * x, w * x * x, w * y, w * x * y]), axis=-1)
    half = NARROWEST
    fitted, variance = _line(totals, x, half)
    low, high = fitted - _AGREEMENT * xp.sqrt(variance), fitted + _AGREEMENT * xp.sqrt(variance)
    least = xp.maximum(fitted - xp.sqrt(variance), _higher_side(totals))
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


def _higher_side(totals: Array) -> Array:
    """A low estimate from the cells on either side of each, whichever is higher: a window across a cliff is neither.

    Where that side is flat for `_PLATEAU` times as far, and well above the other, it is a filter's passband, and holds
    up to its edge.
    """
    xp, count, reach = namespace(totals), totals.shape[-1] - 1, _PLATEAU * _SIDE
    sums = totals[::3].take(xp.clip(xp.arange(-reach, count + reach + 1), 0, count), axis=-1)
    w, wy = sums[..., _SIDE:] - sums[..., :-_SIDE]
    mean, error = wy / xp.maximum(w, 1), xp.where(w > 1, 1 / xp.sqrt(xp.maximum(w, 1)), 1e3)
    starts = 0, reach - _SIDE, reach + 1, 2 * reach + 1 - _SIDE
    far_left, left, right, far_right = (np.s_[:, start : start + count] for start in starts)
    sides = []
    for near, far, other in ((left, far_left, right), (right, far_right, left)):
        flat = abs(mean[near] - mean[far]) < _SIDE_MARGIN * 2 * error[near]
        cliff = flat & (error[far] < 1) & (mean[near] > mean[other] + _CLIFF + _SIDE_MARGIN * error[other])
        sides.append(xp.where(cliff, (mean[near] + mean[far]) / 2, mean[near] - _SIDE_MARGIN * error[near]))
    return xp.maximum(*sides)


def _line(totals: Array, x: Array, half: int) -> tuple[Array, Array]:
    """The weighted straight line through the 2·half + 1 cells around each, at that cell, and its variance."""
    xp = namespace(x)
    count = len(x)
    width = min(2 * half + 1, count)
    start = xp.clip(xp.arange(count) - half, 0, count - width)
    w, wx, wxx, wy, wxy = (totals[..., width:] - totals[..., : count + 1 - width]).take(start, axis=-1)
    w = xp.maximum(w, 1e-3)
    spread = xp.maximum(wxx - wx * wx / w, 0) + _SLOPE_PRECISION
    offset = x - wx / w
    return wy / w + offset * (wxy - wx * wy / w) / spread, 1 / w + offset * offset / spread
