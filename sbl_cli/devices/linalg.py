"""Inverses of stacked Hermitian positive definite matrices, of which only the lower triangle is read."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices.arrays import Array, namespace

_LAPACK_FROM = 200
"""The order from which routines for triangles save more than loading SciPy costs."""


def whitener(matrices: Array) -> Array:
    """L⁻¹, where L is the lower Cholesky factor of each matrix in (B, N, N). The input may be overwritten."""
    xp = namespace(matrices)
    if xp is np and matrices.shape[-1] >= _LAPACK_FROM:
        return _from_cholesky("trtri", matrices)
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
        finish(factor, overwrite_c=True)
    return matrices
