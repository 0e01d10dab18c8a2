"""Preconditioned conjugate gradients for a batch of Hermitian positive definite systems."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.spectrum.step import inner

Product = Callable[[Array, Array], Array]
"""The product of some rows' matrices with their vectors: (vectors (rows, K, N), rows) to (rows, K, N)."""

MAX_STEPS = 500


def conjugate_gradients(times: Product, precondition: Product, x: Array, residual: Array, enough: Array) -> Array:
    """Improve `x` (B, K, N) in place, given its residual, which is overwritten.

    A step lowers the squared error, in the matrix's own norm, by a known amount. A system stops after a step that
    lowered it by less than `enough` (B, K), so its answer does not depend on the others. The preconditioner may
    be indefinite, as the inverse made from a rough first column sometimes is.
    """
    xp = namespace(x)
    rows: Array = slice(None)
    direction = precondition(residual, rows)
    size = inner(residual, direction)
    active = size != 0
    for _ in range(MAX_STEPS):
        image = times(direction, rows)
        curvature = inner(direction, image)
        active &= curvature > 0
        length = active * size / xp.where(active, curvature, 1)
        x[rows] += length[..., None] * direction
        active &= length * size > enough
        going = xp.flatnonzero(active.any(axis=1))
        if not len(going):
            break
        image *= length[..., None]
        residual -= image
        if len(going) < len(active) and xp is np:  # a GPU would need FFT plans for each shape
            rows = xp.arange(len(x))[rows][going]
            residual, direction, size, active, enough = (a[going] for a in (residual, direction, size, active, enough))
        search = precondition(residual, rows)
        last, size = size, inner(residual, search)
        direction *= (active * size / xp.where(active, last, 1))[..., None]
        direction += search
        active &= size != 0
    return x
