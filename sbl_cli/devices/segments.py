"""Sums over groups of a flat array, where CuPy's own functions lose digits or wait for the device."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices.arrays import Array, namespace
from sbl_cli.devices.launch import launch_each
from sbl_cli.devices.leaves import leaf


@leaf
def segment_sums(values: Array, first: Array) -> Array:
    """The sum of real `values` from each of the strictly ascending indices `first` up to the next, or to the end."""
    return np.add.reduceat(values, first)


@segment_sums.on_gpu
def _segment_sums(values: Array, first: Array) -> Array:
    """CuPy's `reduceat` takes differences of one running sum, whose rounding would swamp a small segment."""
    out = namespace(values).empty(len(first))
    launch_each("segment_sums", len(first), values, first, len(values), out)
    return out


@leaf
def scatter_sums(values: Array, index: Array, size: int) -> Array:
    """(size,) sums, in double precision, of the real `values` that share an index."""
    return np.bincount(index, values, size).astype(float, copy=False)


@scatter_sums.on_gpu
def _scatter_sums(values: Array, index: Array, size: int) -> Array:
    """CuPy's `bincount` waits twice, to check the indices."""
    xp = namespace(values)
    out = xp.zeros(size)
    xp.add.at(out, index, values)
    return out
