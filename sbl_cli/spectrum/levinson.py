"""The Levinson-Durbin recursion: the first column of a Toeplitz inverse in N² operations."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, leaf, namespace
from sbl_cli.devices.launch import launch, threads_for
from sbl_cli.spectrum.schur import first_columns

_DENSE_UP_TO = 1 << 16
"""Entries of all the matrices up to which LAPACK's N³ operations take less time than the recursion's array calls."""


@leaf
def levinson(column: Array) -> Array:
    """C⁻¹e₀ (B, N) for the Hermitian positive definite Toeplitz matrices with first columns `column` (B, N)."""
    count, n = column.shape
    if count * n**2 <= _DENSE_UP_TO:
        lags = np.concatenate([column[:, :0:-1].conj(), column], axis=1)
        matrices = np.ndarray((count, n, n), complex, lags, 16 * (n - 1), (lags.strides[0], 16, -16))
        return np.linalg.solve(matrices, np.eye(1, n)[0])
    predictor = np.zeros_like(column)
    predictor[:, 0] = 1
    error = column[:, :1].real.copy()
    for k in range(1, n):
        reflection = (predictor[:, :k] * column[:, k:0:-1]).sum(axis=1, keepdims=True) / error
        predictor[:, 1 : k + 1] -= reflection * predictor[:, k - 1 :: -1].conj()
        error *= 1 - abs(reflection) ** 2
    return predictor / error


levinson.on_cpu(first_columns)


@levinson.on_gpu
def _levinson_on_gpu(column: Array) -> Array:
    xp, (count, n) = namespace(column), column.shape
    work, out = xp.empty((count, n), complex), xp.empty((count, n), complex)
    launch("levinson", count, threads_for(n), column, n, work, out)
    return out
