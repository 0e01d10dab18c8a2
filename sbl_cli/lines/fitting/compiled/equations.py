"""The equations of `normal`, over the real and imaginary parts of the amplitudes."""

from __future__ import annotations

from math import isnan
from typing import NamedTuple

import numpy as np

from sbl_cli.devices import jit
from sbl_cli.lines.fitting.compiled.sums import Record, complete, sweep
from sbl_cli.lines.fitting.fit import CANCELLED
from sbl_cli.lines.fitting.normal import EMPTY, FIXED, RIDGE


class Point(NamedTuple):
    """One signal's `Fit`, but for its `rss`. Its lines have all three parameters."""

    lines: np.ndarray
    amplitudes: np.ndarray
    losses: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray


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
def is_pinned(record: Record, bins: float) -> bool:
    return len(record.samples) == len(record.weights) and (bins == 0 or 2 * bins == len(record.weights))


@jit
def _seen(moments: np.ndarray, power: int, j: int, k: int, factor: complex) -> complex:
    """The projection of factor·u^power·a_k, or of twice its real part, on the atom j."""
    return factor * moments[0, power, j, k] + (factor * moments[1, power, j, k]).conjugate()


@jit
def _whiten(rows: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """L⁻¹ times the vector, where the eliminated `rows` have L⁻¹ in their right half."""
    size = np.uint64(len(rows))
    for i in range(size):
        total = 0.0
        for j in range(i + np.uint64(1)):
            total += rows[i, size + j] * vector[j]
        out[i] = total


@jit
def evaluate(record: Record, point: Point) -> float:
    """Correct the point's amplitudes and fill in the rest, for its lines. Returns the `rss`."""
    lines, amplitudes, n = point.lines, point.amplitudes, len(record.weights)
    count, size, free = len(lines), 2 * len(lines), len(point.gradient)
    share = len(record.samples) / (2 * n)
    moments = np.zeros((2, 5 if free > size else 3, count, count), np.complex128)
    sums = np.zeros((3, count), np.complex128)
    before = share * sweep(record, lines, amplitudes, sums, moments)
    complete(record, lines, moments)

    rows = np.zeros((size, 2 * size))
    for j in range(count):
        for k in range(j, count):
            real, imaginary = _seen(moments, 0, j, k, share**2 + 0j), _seen(moments, 0, j, k, 1j * share**2)
            rows[2 * j, 2 * k], rows[2 * j, 2 * k + 1] = real.real, imaginary.real
            rows[2 * j + 1, 2 * k], rows[2 * j + 1, 2 * k + 1] = real.imag, imaginary.imag
    for i in range(size):
        rows[i, i] += EMPTY if rows[i, i] < 1e-9 else RIDGE * rows[i, i]
        rows[i, size + i] = 1
    eliminate(rows)
    for i in range(size):  # so that the inverse is the right half's product with itself
        scale = 1 / np.sqrt(abs(rows[i, i]))
        for j in range(size, size + i + 1):
            rows[i, j] *= scale

    vector, whitened = np.empty(size), np.zeros((free + 1, size))
    rss = _correct(rows, sums, share, before, vector, whitened[free], amplitudes)
    if not rss > CANCELLED * before:
        sums = np.zeros((3, count), np.complex128)
        before = share * sweep(record, lines, amplitudes, sums, np.zeros((0, 0, 0, 0), np.complex128))
        rss = _correct(rows, sums, share, before, vector, whitened[free], amplitudes)

    for k in range(count):
        xx = xy = yy = 0.0
        for i in range(2 * k, size):
            x, y = rows[i, size + 2 * k], rows[i, size + 2 * k + 1]
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        x, y = amplitudes[k].real, amplitudes[k].imag
        point.losses[k] = x * x / xx + (y - xy / xx * x) ** 2 / max(yy - xy * xy / xx, 1e-16 * yy)

    slopes = np.zeros((free, 2), np.complex128)  # a parameter's column is (slopes[0]·u + slopes[1]·u²)·a
    for f in range(free):
        kind, k = divmod(f, count)
        for g in range(f + 1):
            point.curvature[f, g] = point.curvature[g, f] = 0
        point.gradient[f], point.curvature[f, f] = 0, FIXED
        if isnan(lines[k, kind]) or (not kind and is_pinned(record, lines[k, 0])):
            continue
        slopes[f, 0] = amplitudes[k] * (1j, -1 + 0j, -0.5j * (n - 1) / n)[kind]
        slopes[f, 1] = amplitudes[k] * 0.5j * (kind // 2)
        for j in range(count):
            seen = 0j
            for order in range(1 + kind // 2):
                seen += _seen(moments, 1 + order, j, k, slopes[f, order] * share**2)
            vector[2 * j], vector[2 * j + 1] = seen.real, seen.imag
        _whiten(rows, vector, whitened[f])
        total = share * (slopes[f, 0].conjugate() * sums[1, k] + slopes[f, 1].conjugate() * sums[2, k]).real
        for i in range(size):
            total -= whitened[f, i] * whitened[free, i]
        point.gradient[f] = total
        for g in range(f + 1):
            if slopes[g, 0] != 0:
                total = 0.0
                for left in range(1 + (g >= size)):
                    for right in range(1 + kind // 2):
                        seen = _seen(moments, 2 + left + right, g % count, k, slopes[f, right] * share**2)
                        total += (slopes[g, left].conjugate() * seen).real
                for i in range(size):
                    total -= whitened[f, i] * whitened[g, i]
                point.curvature[f, g] = point.curvature[g, f] = total
        own = point.curvature[f, f]
        point.curvature[f, f] = own * (1 + RIDGE) if own > 1 / FIXED else FIXED
    return max(rss, 0.0)


@jit
def _correct(
    rows: np.ndarray,
    sums: np.ndarray,
    share: float,
    energy: float,
    vector: np.ndarray,
    whitened: np.ndarray,
    amplitudes: np.ndarray,
) -> float:
    """Add to the amplitudes what a residual with those sums and that energy holds, and return the energy left."""
    size = len(rows)
    for k in range(size // 2):
        vector[2 * k], vector[2 * k + 1] = share * sums[0, k].real, share * sums[0, k].imag
    _whiten(rows, vector, whitened)
    for i in range(size):
        energy -= whitened[i] ** 2
        for k in range(i // 2 + 1):
            amplitudes[k] += complex(rows[i, size + 2 * k] * whitened[i], rows[i, size + 2 * k + 1] * whitened[i])
    return energy
