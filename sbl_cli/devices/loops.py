"""Algebra in compiled code. On small real matrices it takes half of LAPACK's time."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices.compiling import jit


@jit
def times(a: complex, b: complex) -> complex:
    """For inner loops. From Python 3.14 on, Numba's own product guards infinities, and is six times as slow."""
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@jit
def scaled(a: complex, factor: float) -> complex:
    return complex(a.real * factor, a.imag * factor)


@jit
def eliminate(rows: np.ndarray) -> None:
    """Gaussian elimination in the upper triangle of a symmetric matrix, and in the lower one of any beside it."""
    size = len(rows)
    for j in range(size):
        stop, scale = np.uint64(min(rows.shape[1], size + j + 1)), 1 / rows[j, j]
        for i in range(j + 1, size):
            factor = rows[j, i] * scale
            if factor != 0:
                for column in range(np.uint64(i), stop):
                    rows[i, column] -= factor * rows[j, column]


@jit
def whitener(rows: np.ndarray, out: np.ndarray) -> float:
    """Put in `out` the lower triangular W for which WᵀW inverts a symmetric matrix. Returns the log determinant.

    rows: (N, 2N) work space, with the matrix in its left upper triangle. One that is not definite gives infinity.
    """
    size, logs = len(rows), 0.0
    for i in range(size):
        for j in range(size):
            rows[i, np.uint64(size + j)] = i == j
    eliminate(rows)
    for i in range(size):
        logs += np.log(rows[i, i]) if rows[i, i] > 0 else np.inf
        scale = 1 / np.sqrt(abs(rows[i, i]))
        for j in range(size):
            out[i, j] = rows[i, np.uint64(size + j)] * scale
    return logs


@jit
def products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """left·rightᵀ. Of a matrix with itself, only the upper triangle and some of the two diagonals under it.

    Nine sums at a time fill the vector registers.
    """
    upper = left is right
    for i0 in range(0, len(left), 3):
        i1, i2 = min(i0 + 1, len(left) - 1), min(i0 + 2, len(left) - 1)
        for j0 in range(i0 if upper else 0, len(right), 3):
            j1, j2 = min(j0 + 1, len(right) - 1), min(j0 + 2, len(right) - 1)
            a = b = c = d = e = f = g = h = p = 0.0
            for k in range(left.shape[1]):
                x, y, z, u, v, w = left[i0, k], left[i1, k], left[i2, k], right[j0, k], right[j1, k], right[j2, k]
                a, b, c = a + x * u, b + x * v, c + x * w
                d, e, f = d + y * u, e + y * v, f + y * w
                g, h, p = g + z * u, h + z * v, p + z * w
            out[i0, j0], out[i0, j1], out[i0, j2] = a, b, c
            out[i1, j0], out[i1, j1], out[i1, j2] = d, e, f
            out[i2, j0], out[i2, j1], out[i2, j2] = g, h, p


@jit
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    for j in range(matrix.shape[1]):
        for i in range(len(matrix)):
            out[j, i] = matrix[i, j]
