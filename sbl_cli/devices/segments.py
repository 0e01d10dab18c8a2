"""Sums over parts of an array, where CuPy's own functions lose digits, wait for the device, or leave it idle."""

from __future__ import annotations

from math import prod

import numpy as np

from sbl_cli.devices.arrays import Array, namespace
from sbl_cli.devices.launch import RowSums, launch, launch_each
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


@leaf
def row_products(left: Array, right: Array) -> Array:
    """Σ left·right along the last axis, for real arrays."""
    return (left[..., None, :] @ right[..., None])[..., 0, 0]


@row_products.on_gpu
def _row_products(left: Array, right: Array) -> Array:
    """As a batch of matrix products, each sum would be one entry of a whole tile."""
    if left.shape != right.shape:
        return row_products.portable(left, right)
    *batch, size = left.shape
    rows = RowSums(namespace(left), 1, prod(batch), size)
    launch("row_products", rows.blocks, rows.threads, left, right, size, rows.slices, rows.parts)
    return rows.totals().reshape(batch)
