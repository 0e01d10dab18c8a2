"""Products and inverses of stacked matrices. Of a Hermitian input, only the lower triangle is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sbl_cli.devices.arrays import Array, namespace

_LAPACK_FROM = 200
"""The order from which routines for triangles save more than loading SciPy costs."""

_SINGLY_FROM = 256
"""The order from which a GPU takes one matrix at a time: its batched routines are made for small ones."""

_REAL_PARTS_FROM = 256
"""The number of complex vectors from which the halved work repays putting their parts together again."""


def product(left: Array, right: Array) -> Array:
    """left @ right, without the complex copy that `@` would make of a real `right`."""
    if left.dtype.kind == "c" and right.dtype.kind == "f":
        xp = namespace(left)
        return xp.ascontiguousarray(left.real) @ right + 1j * (xp.ascontiguousarray(left.imag) @ right)
    return left @ right


def outer_sums(vectors: Array) -> Array:
    """Σ v·vᴴ over the K contiguous vectors of (B, K, N). In real arithmetic NumPy sees AᵀA, and does half the work."""
    xp = namespace(vectors)
    if vectors.dtype.kind == "c" and (xp is not np or vectors.shape[1] < _REAL_PARTS_FROM):
        return vectors.transpose(0, 2, 1) @ vectors.conj()
    parts = vectors.view(vectors.real.dtype)
    sums = parts.transpose(0, 2, 1) @ parts
    if vectors.dtype.kind == "f":
        return sums
    return sums[:, ::2, ::2] + sums[:, 1::2, 1::2] + 1j * (sums[:, 1::2, ::2] - sums[:, ::2, 1::2])


def whitener(matrices: Array) -> Array:
    """L⁻¹, where L is the lower Cholesky factor of each matrix in (B, N, N). The input may be overwritten."""
    xp = namespace(matrices)
    if xp is np and matrices.shape[-1] >= _LAPACK_FROM:
        return _from_cholesky("trtri", matrices)
    if matrices.shape[-1] >= _SINGLY_FROM:
        return xp.stack([xp.linalg.inv(xp.linalg.cholesky(matrix)) for matrix in matrices])
    return xp.linalg.inv(xp.linalg.cholesky(matrices))


def lower_inverse(matrices: Array) -> Array:
    """The lower triangle of each inverse, with zeros above it. The input may be overwritten."""
    xp = namespace(matrices)
    if xp is np and matrices.shape[-1] >= _LAPACK_FROM:
        return _from_cholesky("potri", matrices)
    root = whitener(matrices)
    return xp.tril(root.conj().transpose(0, 2, 1) @ root)


def _from_cholesky(routine: str, matrices: np.ndarray) -> np.ndarray:
    from scipy.linalg import get_lapack_funcs

    matrices = np.ascontiguousarray(matrices)
    factorise, finish = get_lapack_funcs(("potrf", routine), (matrices,))
    for matrix in matrices:  # LAPACK sees the transpose, so it works in place on what it calls the upper triangle
        factor, failed = factorise(matrix.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        if routine == "trtri":
            _invert_by_halves(factor, finish)
        else:
            finish(factor, overwrite_c=True)
    return matrices


def _invert_by_halves(upper: np.ndarray, trtri: Callable[..., Any]) -> None:
    """Invert a triangle in place. At these orders plain products are quicker than LAPACK's own blocks."""
    if not 64 < len(upper) <= 512:
        upper[:] = trtri(upper, overwrite_c=True)[0]
        return
    head, tail = slice(len(upper) // 2), slice(len(upper) // 2, None)
    _invert_by_halves(upper[head, head], trtri)
    _invert_by_halves(upper[tail, tail], trtri)
    upper[head, tail] = -(upper[tail, tail].T @ (upper[head, tail].T @ upper[head, head].T)).T
