"""The Levinson-Durbin recursion: the first column of a Toeplitz inverse in N² operations."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, jit, leaf, namespace
from sbl_cli.devices.launch import launch, threads_for


@leaf
def levinson(column: Array) -> Array:
    """C⁻¹e₀ (B, N) for the Hermitian positive definite Toeplitz matrices with first columns `column` (B, N)."""
    xp = namespace(column)
    predictor = xp.zeros_like(column)
    predictor[:, 0] = 1
    error = column[:, :1].real.copy()
    for k in range(1, column.shape[1]):
        reflection = (predictor[:, :k] * column[:, k:0:-1]).sum(axis=1, keepdims=True) / error
        predictor[:, 1 : k + 1] -= reflection * predictor[:, k - 1 :: -1].conj()
        error *= 1 - abs(reflection) ** 2
    return predictor / error


@levinson.on_cpu
@jit
def _levinson(column: Array) -> Array:
    """Holds the predictor a of order k as two halves, f[j] = a[j] and g[j] = conj(a[k − j]).

    Then one loop, which only walks forwards over real arrays and so vectorises, both updates a and takes the next
    inner product. g starts one place earlier at each order. Indices are unsigned to spare Numba's wrap-around test.
    """
    count, n = column.shape
    out = np.empty_like(column)
    fr, fi, gr, gi = np.empty(n + 1), np.empty(n + 1), np.empty(n + 1), np.empty(n + 1)
    cr, ci, br, bi = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1)
    for row in range(count):
        for j in range(1, n):  # c[j] = column[j + 1], and b is the column backwards
            cr[j - 1] = br[n - j] = column[row, j].real
            ci[j - 1] = bi[n - j] = column[row, j].imag
        fr[0], fi[0], gr[n - 1], gi[n - 1] = 1.0, 0.0, 1.0, 0.0
        error, dr, di = column[row, 0].real, cr[0], ci[0]
        for k in range(1, n):
            kr, ki = -dr / error, -di / error
            error *= 1 - kr * kr - ki * ki
            start, half = np.uint64(n - 1 - k), np.uint64(k // 2 + 1)
            gr[start] = gi[start] = dr = di = 0.0
            middle = k // 2
            if k % 2 == 0:
                fr[middle], fi[middle] = gr[n - 1 - k + middle], -gi[n - 1 - k + middle]
            for u in range(half):
                v = start + u
                ar = fr[u] + kr * gr[v] - ki * gi[v]
                ai = fi[u] + kr * gi[v] + ki * gr[v]
                zr = gr[v] + kr * fr[u] + ki * fi[u]
                zi = gi[v] + kr * fi[u] - ki * fr[u]
                fr[u], fi[u], gr[v], gi[v] = ar, ai, zr, zi
                dr += ar * br[v] - ai * bi[v] + zr * cr[u] + zi * ci[u]
                di += ar * bi[v] + ai * br[v] + zr * ci[u] - zi * cr[u]
            if k % 2 == 0:  # the middle entry is in both halves
                dr -= fr[middle] * cr[middle] - fi[middle] * ci[middle]
                di -= fr[middle] * ci[middle] + fi[middle] * cr[middle]
        for j in range((n + 1) // 2):
            out[row, j] = complex(fr[j] / error, fi[j] / error)
            out[row, n - 1 - j] = complex(gr[j] / error, -gi[j] / error)
    return out


@levinson.on_gpu
def _levinson_on_gpu(column: Array) -> Array:
    xp, (count, n) = namespace(column), column.shape
    work, out = xp.empty((count, n), complex), xp.empty((count, n), complex)
    launch("levinson", count, threads_for(n), column, n, work, out)
    return out
