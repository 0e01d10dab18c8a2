"""The equations of `normal`, over the real and imaginary parts of the amplitudes."""

from __future__ import annotations

from math import isnan
from typing import NamedTuple

import numpy as np

from sbl_cli.devices import jit
from sbl_cli.devices.loops import products, scaled, times, whitener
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
def is_pinned(record: Record, bins: float) -> bool:
    return len(record.samples) == len(record.weights) and (bins == 0 or 2 * bins == len(record.weights))


@jit
def _seen(moments: np.ndarray, power: int, j: int, k: int, factor: complex) -> complex:
    """The projection of factor·u^power·a_k, or of twice its real part, on the atom j."""
    return times(factor, moments[0, power, j, k]) + times(factor, moments[1, power, j, k]).conjugate()


@jit
def evaluate(record: Record, point: Point) -> float:
    """Correct the point's amplitudes and fill in the rest, for its lines. Returns the `rss`."""
    lines, amplitudes, n = point.lines, point.amplitudes, len(record.weights)
    count, size, free = len(lines), 2 * len(lines), len(point.gradient)
    share = len(record.samples) / (2 * n)
    moments = np.zeros((2, 5 if free > size else 3, count, count), np.complex128)
    root, held = np.empty((size, size)), np.empty(size)
    for again in range(2):
        sums = np.zeros((3, count), np.complex128)
        before = share * sweep(record, lines, amplitudes, sums, moments, again == 0)
        if not again:
            complete(record, lines, moments)
            _whiten(moments, share, root)
        rss = before - _correct(root, sums, share, held, amplitudes)
        if rss > CANCELLED * before:
            break
    for k in range(count):
        xx = xy = yy = 0.0
        for i in range(2 * k, size):
            x, y = root[i, 2 * k], root[i, 2 * k + 1]
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        x, y = amplitudes[k].real, amplitudes[k].imag
        point.losses[k] = x * x / xx + (y - xy / xx * x) ** 2 / max(yy - xy * xy / xx, 1e-16 * yy)
    _slopes(record, point, moments, sums, root, held)
    return max(rss, 0.0)


@jit
def _whiten(moments: np.ndarray, share: float, root: np.ndarray) -> None:
    """The `whitener` of AᴴA."""
    rows = np.empty((len(root), 2 * len(root)))
    for j in range(len(root) // 2):
        for k in range(j, len(root) // 2):
            real, imaginary = _seen(moments, 0, j, k, share**2 + 0j), _seen(moments, 0, j, k, complex(0, share**2))
            rows[2 * j, 2 * k], rows[2 * j, 2 * k + 1] = real.real, imaginary.real
            rows[2 * j + 1, 2 * k], rows[2 * j + 1, 2 * k + 1] = real.imag, imaginary.imag
    for i in range(len(root)):
        rows[i, i] += EMPTY if rows[i, i] < 1e-9 else RIDGE * rows[i, i]
    whitener(rows, root)


@jit
def _correct(root: np.ndarray, sums: np.ndarray, share: float, held: np.ndarray, amplitudes: np.ndarray) -> float:
    """Add to the amplitudes what a residual with those sums holds, and return its energy. `held` gets it whitened."""
    energy = 0.0
    for i in range(len(root)):
        total = 0.0
        for k in range(i // 2 + 1):
            total += share * (root[i, 2 * k] * sums[0, k].real + root[i, 2 * k + 1] * sums[0, k].imag)
        for k in range(i // 2 + 1):
            amplitudes[k] += complex(root[i, 2 * k] * total, root[i, 2 * k + 1] * total)
        held[i], energy = total, energy + total**2
    return energy


@jit
def _slopes(
    record: Record, point: Point, moments: np.ndarray, sums: np.ndarray, root: np.ndarray, held: np.ndarray
) -> None:
    """The gradient and the curvature. The column of a parameter that is free is (factors[0]·u + factors[1]·u²)·a."""
    lines, n, count, size = point.lines, len(record.weights), len(point.lines), len(point.gradient)
    share, places, free = len(record.samples) / (2 * n), np.empty(size, np.int64), 0
    for f in range(size):
        for g in range(size):
            point.curvature[f, g] = 0
        point.gradient[f], point.curvature[f, f] = 0, FIXED
        if not (isnan(lines[f % count, f // count]) or (f < count and is_pinned(record, lines[f, 0]))):
            places[free], free = f, free + 1
    factors, seen = np.zeros((free, 2), np.complex128), np.zeros((free, 2 * count))
    white, explained = np.empty((free, 2 * count)), np.empty((free, free))
    for i in range(free):
        kind, k = divmod(places[i], count)
        factors[i, 0] = point.amplitudes[k] * (1j, -1 + 0j, -0.5j * (n - 1) / n)[kind]
        factors[i, 1] = point.amplitudes[k] * 0.5j * (kind // 2)
        for order in range(1 + kind // 2):
            for j in range(count):
                value = _seen(moments, 1 + order, j, k, scaled(factors[i, order], share**2))
                seen[i, 2 * j] += value.real
                seen[i, 2 * j + 1] += value.imag
    products(seen, root, white)
    products(white, white, explained)
    for i in range(free):
        f, (kind, k) = places[i], divmod(places[i], count)
        total = share * (factors[i, 0].conjugate() * sums[1, k] + factors[i, 1].conjugate() * sums[2, k]).real
        for j in range(2 * count):
            total -= white[i, j] * held[j]
        point.gradient[f] = total
        for j in range(i + 1):
            total, (other, line) = -explained[j, i], divmod(places[j], count)
            for left in range(1 + other // 2):
                for right in range(1 + kind // 2):
                    value = _seen(moments, 2 + left + right, line, k, scaled(factors[i, right], share**2))
                    total += times(factors[j, left].conjugate(), value).real
            point.curvature[f, places[j]] = point.curvature[places[j], f] = total
        point.curvature[f, f] = total * (1 + RIDGE) if total > 1 / FIXED else FIXED
