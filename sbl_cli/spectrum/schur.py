"""The first column of a Toeplitz inverse in N log² N operations, by Ammar and Gragg's doubling of Schur's recursion.

The recursion starts from f[i] = column[i + 1] and g[i] = column[i]. A step takes κ = −f[0]/g[0] to

    f[i] ← f[i + 1] + κ·g[i + 1],    g[i] ← g[i] + conj(κ)·f[i],

and g[0] is the prediction error. So h steps need only h terms of f and g, and amount to a matrix of polynomials,

    [[P, Q], [zʰ·conj(Q), zʰ·conj(P)]]    on |z| = 1.

A span of 2h steps finds that matrix for its first half, applies it to f and g, finds that of its second half, and
multiplies the two. Over all steps, the predictor is P + z·Q.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from sbl_cli.devices import fast_length, fft, ifft, irfft, jit, rfft
from sbl_cli.devices.loops import scaled, times

_LEAF = 256
"""The most steps that are taken one by one. Halving them would save what another level of FFTs costs."""


def first_columns(column: np.ndarray) -> np.ndarray:
    """C⁻¹e₀ for first columns (B, N)."""
    count, n = column.shape
    levels = (max(n - 1, 0) // _LEAF).bit_length()
    column = column if column.imag.any() else column.real  # which halves the work
    series = np.zeros((count, 2, fast_length(-(-n >> levels)) << levels), column.dtype)
    series[:, 0, : n - 1], series[:, 1, : n - 1] = column[:, 1:], column[:, :-1]
    error = column[:, 0].real.copy()
    matrix = _span(series, n - 1, error)
    matrix[:, 0, 1:n] += matrix[:, 1, : n - 1]
    return matrix[:, 0, :n] * (1 / error[:, None] + 0j)


def _span(series: np.ndarray, steps: int, error: np.ndarray) -> np.ndarray:
    """The (P, Q) of so many steps, from as many terms of (f, g); both are (B, 2, h). The (B,) `error` is updated."""
    size, real = series.shape[2], series.dtype.kind == "f"
    if size <= _LEAF:
        matrix = _leaves(np.ascontiguousarray(series, complex), steps, error, real)
        return matrix.real if real else matrix
    half, there = size // 2, rfft if real else fft
    back = partial(irfft, n=size) if real else partial(ifft, norm="forward", overwrite=True)
    first = there(_span(series[..., :half], min(steps, half), error), size)
    rest = back(_applied(first, there(series), 1 / size))
    second = there(_span(rest[..., :half], steps - half, error), size)
    return back(_multiplied(second, first, 1 / size))


@jit
def _applied(matrix: np.ndarray, series: np.ndarray, scale: float) -> np.ndarray:
    """On the circle, where zʰ is ±1: `series`, overwritten with the next (f, g) times `scale`."""
    for row in range(len(series)):
        for k in range(series.shape[2]):
            p, q, f, g = matrix[row, 0, k], matrix[row, 1, k], series[row, 0, k], series[row, 1, k]
            series[row, 0, k] = scaled(times(p, f) + times(q, g), -scale if k & 1 else scale)
            series[row, 1, k] = scaled(times(q.conjugate(), f) + times(p.conjugate(), g), scale)
    return series


@jit
def _multiplied(second: np.ndarray, first: np.ndarray, scale: float) -> np.ndarray:
    """On the circle: the second half's (P, Q), overwritten with the whole span's times `scale`."""
    for row in range(len(first)):
        for k in range(first.shape[2]):
            p, q = scaled(second[row, 0, k], scale), scaled(second[row, 1, k], -scale if k & 1 else scale)
            f, g = first[row, 0, k], first[row, 1, k]
            second[row, 0, k] = times(p, f) + times(q, g.conjugate())
            second[row, 1, k] = times(p, g) + times(q, f.conjugate())
    return second


@jit
def _leaves(series: np.ndarray, steps: int, error: np.ndarray, real: bool) -> np.ndarray:
    matrix, parts = np.empty_like(series), np.empty((4, 2 * series.shape[2] + 8))
    for row in range(len(series)):
        error[row] = _steps(series[row], steps, error[row], parts, matrix[row], real)
    return matrix


@jit
def _steps(series: np.ndarray, steps: int, error: float, parts: np.ndarray, matrix: np.ndarray, real: bool) -> float:
    """Take so many steps one by one, put their (P, Q) in `matrix`, and return the error after them.

    Before step k, a holds P from z¹ to zᵏ and then f, and b holds zᵏ·conj(Q) and then g. So a step is one loop of
    fixed length, after which b gains a term. The loop vectorises only because both are held backwards, so that b's
    start moves forwards, and because its indices are unsigned.
    """
    last = series.shape[1] - 1
    ar, ai, br, bi = parts[0], parts[1], parts[2], parts[3]
    for j in range(last + 1):
        ar[last - j], ai[last - j] = series[0, j].real, series[0, j].imag
        br[last - j], bi[last - j] = series[1, j].real, series[1, j].imag
    for k in range(steps):
        kr, ki = -ar[last - k] / br[last], -ai[last - k] / br[last]
        error = br[last] * (1 - kr * kr - ki * ki)
        for u in range(np.uint64(last + 1)):
            v = u + np.uint64(k)
            if real:
                ar[u], br[v] = ar[u] + kr * br[v], br[v] + kr * ar[u]
                continue
            xr, xi, yr, yi = ar[u], ai[u], br[v], bi[v]
            ar[u], ai[u] = xr + kr * yr - ki * yi, xi + kr * yi + ki * yr
            br[v], bi[v] = yr + kr * xr + ki * xi, yi + kr * xi - ki * xr
        ar[last - k], ai[last - k], br[last + k + 1], bi[last + k + 1] = 0.0, 0.0, kr, -ki
    matrix[:] = 0
    for j in range(steps):
        matrix[0, j] = complex(ar[last + 1 - j], ai[last + 1 - j])
        matrix[1, j] = complex(br[last + 1 + j], -bi[last + 1 + j])
    matrix[0, 0] = 1
    return error
