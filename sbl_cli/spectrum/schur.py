"""The first column of a Toeplitz inverse in N log² N operations, by Ammar and Gragg's doubling of Schur's recursion.

Importing this module loads Numba.

The recursion starts from f[i] = column[i + 1] and g[i] = column[i]. A step takes κ = −f[0]/g[0] to

    f[i] ← f[i + 1] + κ·g[i + 1],    g[i] ← g[i] + conj(κ)·f[i],

and g[0] is the prediction error. So h steps need only h terms of f and g, and amount to a matrix of polynomials,

    [[P, Q], [zʰ·conj(Q), zʰ·conj(P)]]    on |z| = 1.

A span of 2h steps finds that matrix for its first half, applies it to f and g, finds that of its second half, and
multiplies the two. Over all steps, the predictor is P + z·Q.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sbl_cli.devices import jit
from sbl_cli.devices.stockham import plan, transform_rows

_LEAF = 128
"""The most steps that are taken one by one. Halving them would save what another level of FFTs costs."""


def first_columns(column: np.ndarray) -> np.ndarray:
    """C⁻¹e₀ for first columns (B, N)."""
    out = np.empty_like(column)
    _solve(column, *_layout(column.shape[1]), out)
    return out


@lru_cache(maxsize=2)
def _layout(n: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The steps in a leaf, and the FFT plans of the spans above it, joined: radices, twiddles and where each starts."""
    levels = (max(n - 2, 0) // _LEAF).bit_length()
    leaf = next(leaf for leaf in range(8, _LEAF + 1, 8) if leaf << levels >= n - 1 and plan(4 * leaf))
    plans = [(np.empty(0, int), np.empty(0, complex))]
    plans += filter(None, (plan.__wrapped__(leaf << level) for level in range(1, levels + 1)))
    radices, tables = (np.concatenate(parts) for parts in zip(*plans, strict=True))
    return leaf, radices, tables, np.cumsum([[len(part) for part in each] for each in plans], axis=0)


@jit
def _solve(
    column: np.ndarray, leaf: int, radices: np.ndarray, tables: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """Visits the leaves in order. The open span of each size keeps its (f, g), and then its first half's (P, Q)."""
    n, levels = column.shape[1], len(ends) - 1
    total = leaf << levels
    kept = np.empty(4 * total, np.complex128)  # the span of h steps has its pair from 2h on
    found = np.empty(2 * total, np.complex128)  # the (P, Q) of the span that has just ended
    room = np.empty(total + 4, np.complex128)
    parts = np.empty((4, 2 * leaf + 8))
    for row in range(len(column)):
        series = _pair(kept, 2 * total, total)
        for i in range(total):
            series[0, i], series[1, i] = (column[row, i + 1], column[row, i]) if i < n - 1 else (0j, 0j)
        error, level = column[row, 0].real, levels
        for index in range(1 << levels):
            for below in range(level):  # the spans that begin here
                size = leaf << (level - 1 - below)
                _fit(_pair(kept, 4 * size, 2 * size), _pair(kept, 2 * size, size))
            matrix = _pair(found, 0, leaf)
            error = _steps(_pair(kept, 2 * leaf, leaf), min(leaf, n - 1 - index * leaf), error, parts, matrix)
            for level in range(levels):
                half = leaf << level
                passes = radices[ends[level, 0] : ends[level + 1, 0]], tables[ends[level, 1] :], room
                span, padded = _pair(kept, 4 * half, 2 * half), _pair(found, 0, 2 * half)
                _fit(matrix, padded)
                matrix = padded
                transform_rows(matrix, matrix, *passes, -1.0, 1.0)
                if index >> level & 1:  # a second half ends its span, and a first half starts the second
                    _multiply(matrix, span)
                    transform_rows(matrix, matrix, *passes, 1.0, 0.5 / half)
                    continue
                transform_rows(span, span, *passes, -1.0, 1.0)
                _apply(matrix, span)
                transform_rows(matrix, matrix, *passes, 1.0, 0.5 / half)
                _fit(matrix, _pair(kept, 2 * half, half))
                break
        out[row, 0] = 1 / error
        for i in range(1, n):
            out[row, i] = ((matrix[0, i] if i < total else 0) + matrix[1, i - 1]) * (1 / error)


@jit
def _pair(store: np.ndarray, start: int, size: int) -> np.ndarray:
    return store[start : start + 2 * size].reshape(2, size)


@jit
def _fit(source: np.ndarray, target: np.ndarray) -> None:
    """Copy a pair of series, cut or padded with zeros. A longer target may start where the source does."""
    common = min(source.shape[1], target.shape[1])
    for row in (1, 0):
        old, new, rest = source[row], target[row], target[row, common:]
        for i in range(common):
            new[i] = old[i]
        rest[:] = 0


@jit
def _apply(matrix: np.ndarray, span: np.ndarray) -> None:
    """On the circle: move (P, Q) into `span`, and leave in its place the next (f, g). There zʰ is ±1."""
    for k in range(span.shape[1]):
        p, q, f, g, turn = matrix[0, k], matrix[1, k], span[0, k], span[1, k], 1.0 - 2 * (k & 1)
        matrix[0, k], matrix[1, k] = turn * (p * f + q * g), q.conjugate() * f + p.conjugate() * g
        span[0, k], span[1, k] = p, q


@jit
def _multiply(second: np.ndarray, first: np.ndarray) -> None:
    """On the circle: replace the second half's (P, Q) with the whole span's."""
    for k in range(first.shape[1]):
        p, q = second[0, k], second[1, k] * (1.0 - 2 * (k & 1))
        second[0, k] = p * first[0, k] + q * first[1, k].conjugate()
        second[1, k] = p * first[1, k] + q * first[0, k].conjugate()


@jit
def _steps(series: np.ndarray, steps: int, error: float, parts: np.ndarray, matrix: np.ndarray) -> float:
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
