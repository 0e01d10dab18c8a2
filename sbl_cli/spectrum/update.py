"""The M-step for γ, with the sums that steer the loop, in one pass over the grid."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, jit, leaf, namespace
from sbl_cli.devices.launch import RowSums, launch
from sbl_cli.spectrum.step import inner

_CACHED = 1 << 14
"""Grid points that plain array code takes at a time, so that its temporaries stay in cache."""


@leaf
def update_gamma(gamma: Array, sums: Array, reach: Array, least: float, other: Array) -> Array:
    """Overwrite `other` (B, M), the previous γ, with the next: γ·max(1 + η·d, least).

    d = γ(|q|² − s) is the slope of the log evidence in log γ, and η = min(reach, 1/(γs)); η = 1 is plain EM.
    Returns (5, B): Σd², Σ(ηd)², Σγs, Σs·(γ − previous γ), and the sum of the next γ.
    """
    parts = (np.s_[:, first : first + _CACHED] for first in range(0, gamma.shape[1], _CACHED))
    return sum(_update_part(gamma[part], sums[part], reach, least, other[part]) for part in parts)


def _update_part(gamma: Array, sums: Array, reach: Array, least: float, other: Array) -> Array:
    s = np.maximum(sums.real, 0)
    share = np.minimum(gamma * s, 1)
    slope = gamma * np.maximum(sums.imag, 0) - share
    growth = inner(s, gamma) - inner(s, other)
    stride = slope / np.maximum(share, 1 / reach[:, None])
    np.multiply(gamma, np.maximum(1 + stride, least), out=other)
    return np.array([inner(slope, slope), inner(stride, stride), share.sum(axis=1), growth, other.sum(axis=1)])


@update_gamma.on_cpu
@jit
def _update_gamma(gamma: Array, sums: Array, reach: Array, least: float, other: Array) -> Array:
    totals = np.empty((5, len(gamma)))
    for row in range(len(gamma)):
        slopes = strides = shares = growth = total = 0.0
        smallest = 1 / reach[row]
        for m in range(gamma.shape[1]):
            value, s = gamma[row, m], max(sums[row, m].real, 0.0)
            share = min(value * s, 1.0)
            slope = value * max(sums[row, m].imag, 0.0) - share
            growth += s * (value - other[row, m])
            stride = slope / max(share, smallest)
            value *= max(1 + stride, least)
            other[row, m] = value
            slopes += slope * slope
            strides += stride * stride
            shares += share
            total += value
        totals[0, row], totals[1, row], totals[2, row] = slopes, strides, shares
        totals[3, row], totals[4, row] = growth, total
    return totals


@update_gamma.on_gpu
def _update_gamma_on_gpu(gamma: Array, sums: Array, reach: Array, least: float, other: Array) -> Array:
    count, size = gamma.shape
    rows = RowSums(namespace(gamma), 5, count, size)
    launch("update_gamma", rows.blocks, rows.threads, gamma, sums, reach, least, size, rows.slices, other, rows.parts)
    return rows.totals()
