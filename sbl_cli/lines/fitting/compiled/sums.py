"""One pass over a record for its residual, the projections on the atoms, and the atoms' moments.

Time u is 0 at the first sample. Lines are (K, 3). Moments are (2, powers, K, K): Σ w·u^p·conj(a_j)·a_k at [0, p, j, k],
and for a real signal the same without the conjugate at [1, p, j, k].
"""

from __future__ import annotations

from cmath import exp
from math import isnan, pi
from typing import NamedTuple

import numpy as np

from sbl_cli.devices import jit
from sbl_cli.devices.loops import scaled, times

_BLOCK = 128
"""Samples of the atoms that are written out at a time. Those of a dozen lines then stay in the first cache."""

_SERIES_UNDER = 0.1
"""The |z| at which the closed form's rounding and the series' error are both about 10⁻⁸ of the second moment."""


class Record(NamedTuple):
    """samples: (N,) or, of a complex signal, (2N,) parts. short: the taper's short box, or 1.

    uneven: whether the weights are more than the taper, so that no moment has a closed form.
    """

    samples: np.ndarray
    weights: np.ndarray
    short: int
    uneven: bool


@jit
def number(value: float) -> float:
    return 0.0 if isnan(value) else value


@jit
def sweep(
    record: Record, lines: np.ndarray, amplitudes: np.ndarray, sums: np.ndarray, moments: np.ndarray, with_moments: bool
) -> float:
    """Returns Σ w·|r|² for the residual r of those amplitudes, and adds Σ w·u^p·conj(a)·r to the (3, K) `sums`.

    `with_moments`, it also adds those that have no closed form, for j ≤ k.
    """
    n, count = len(record.weights), len(lines)
    parts, total = len(record.samples) // n, 0.0
    atoms, rest, jumps = np.empty((count, 2, _BLOCK)), np.zeros((3, _BLOCK)), np.empty(count, np.complex128)
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        for q in range(size):
            place = np.uint64(parts * (first + q))
            rest[0, q], rest[1, q] = record.samples[place], record.samples[place + np.uint64(parts - 1)]
            rest[2, q] = (first + q) / n
        for k in range(count):
            if not first or not isnan(lines[k, 2]):
                jumps[k] = _write(atoms[k], size, lines[k], first, n)
            x, y = amplitudes[k].real, amplitudes[k].imag
            jx, jy = (jumps[k].real, jumps[k].imag) if first and isnan(lines[k, 2]) else (1.0, 0.0)
            for q in range(size):
                a, b = atoms[k, 0, q] * jx - atoms[k, 1, q] * jy, atoms[k, 0, q] * jy + atoms[k, 1, q] * jx
                atoms[k, 0, q], atoms[k, 1, q] = a, b
                rest[0, q] -= x * a - y * b
                if parts > 1:
                    rest[1, q] -= x * b + y * a
        for q in range(size):
            weight, x, y = record.weights[np.uint64(first + q)], rest[0, q], rest[1, q] * (parts - 1)
            rest[0, q], rest[1, q] = weight * x, weight * y
            total += weight * (x * x + y * y)
        for k in range(count):
            x0 = y0 = x1 = y1 = x2 = y2 = 0.0
            drifts = not isnan(lines[k, 2])
            for q in range(size):
                a, b, u = atoms[k, 0, q], atoms[k, 1, q], rest[2, q]
                x, y = a * rest[0, q], -b * rest[0, q]
                if parts > 1:
                    x, y = x + b * rest[1, q], y + a * rest[1, q]
                x0, y0, x1, y1 = x0 + x, y0 + y, x1 + u * x, y1 + u * y
                if drifts:
                    x2, y2 = x2 + u * u * x, y2 + u * u * y
            sums[0, k] += complex(x0, y0)
            sums[1, k] += complex(x1, y1)
            sums[2, k] += complex(x2, y2)
        for k in range(count if with_moments else 0):
            if record.uneven or not isnan(lines[k, 2]):
                _add_moments(record, lines, atoms, rest, first, k, moments)
    return total


@jit
def _write(atom: np.ndarray, size: int, line: np.ndarray, first: int, n: int) -> complex:
    """An atom's (2, size) parts from that sample on. Returns the factor that takes a steady one to the next block."""
    pole, drift, u, middle = complex(line[0], number(line[1])), number(line[2]), first / n, (n - 1) / (2 * n)
    value = exp(2j * pi * u * (pole + drift * (u / 2 - middle)))
    ratio, turn = exp(2j * pi / n * (pole + drift * (u + 0.5 / n - middle))), 2 * pi * drift / n**2
    bend = complex(-2 * np.sin(turn / 2) ** 2, np.sin(turn))  # less 1, or its rounding would build up
    for q in range(size):
        atom[0, q], atom[1, q] = value.real, value.imag
        value, ratio = times(value, ratio), ratio + times(ratio, bend)
    return exp(2j * pi * _BLOCK / n * pole)


@jit
def _add_moments(
    record: Record, lines: np.ndarray, atoms: np.ndarray, work: np.ndarray, first: int, k: int, moments: np.ndarray
) -> None:
    """One block's part, for line k with the others. `work` has the block's times in its last row."""
    size, drifts = min(_BLOCK, len(record.weights) - first), not isnan(lines[k, 2])
    for power in range(5 if drifts else 3):
        for q in range(size):
            weight = record.weights[np.uint64(first + q)]
            work[0, q] = work[0, q] * work[2, q] if power else atoms[k, 0, q] * weight
            work[1, q] = work[1, q] * work[2, q] if power else atoms[k, 1, q] * weight
        for j in range(len(lines)):
            if isnan(lines[j, 2]) == drifts:  # a pair is summed by its drifting line, or else by its later one
                if not drifts or power == 4:
                    continue
            elif j > k:
                continue
            xx = xy = yx = yy = 0.0
            for q in range(size):
                a, b = atoms[j, 0, q], atoms[j, 1, q]
                xx, xy, yx, yy = xx + a * work[0, q], xy + a * work[1, q], yx + b * work[0, q], yy + b * work[1, q]
            moments[0, power, min(j, k), max(j, k)] += complex(xx + yy, xy - yx if j <= k else yx - xy)
            if len(record.samples) == len(record.weights):
                moments[1, power, min(j, k), max(j, k)] += complex(xx - yy, xy + yx)


@jit
def complete(record: Record, lines: np.ndarray, moments: np.ndarray) -> None:
    """Give the moments that `sweep` left their closed forms, and fill in those with j > k."""
    n, short, count = len(record.weights), record.short, len(lines)
    long, ends = n - 3 * (short - 1), np.empty((count, 4), np.complex128)
    for k in range(count):
        z = 2j * pi * complex(lines[k, 0], number(lines[k, 1]))
        ends[k, 0], ends[k, 1], ends[k, 2], ends[k, 3] = z, exp(z / n), exp(z * (long / n)), exp(z * (short / n))
    for mirrored in range(2 * n // len(record.samples)):
        for j in range(count):
            z, ratio, whole, part = ends[j, 0], ends[j, 1], ends[j, 2], ends[j, 3]
            if not mirrored:
                z, ratio, whole, part = z.conjugate(), ratio.conjugate(), whole.conjugate(), part.conjugate()
            for k in range(j, count):
                if not record.uneven and isnan(lines[j, 2]) and isnan(lines[k, 2]):
                    terms = z + ends[k, 0], times(ratio, ends[k, 1]), times(whole, ends[k, 2]), times(part, ends[k, 3])
                    plain, once, twice = _tapered(terms, n, long, short)
                    moments[mirrored, 0, j, k], moments[mirrored, 1, j, k] = plain, once
                    moments[mirrored, 2, j, k] = twice
        for power in range(moments.shape[1]):
            for k in range(count):
                for j in range(k):
                    moment = moments[mirrored, power, j, k]
                    moments[mirrored, power, k, j] = moment if mirrored else moment.conjugate()


@jit
def _tapered(terms: tuple[complex, complex, complex, complex], n: int, long: int, short: int) -> tuple[complex, ...]:
    """Σ w·u^p·exp(z·u) for p up to 2, given z and that exponential at the samples 1, `long` and `short`."""
    z, ratio, whole, part = terms
    z -= complex(0, 2 * pi * n * np.rint(z.imag / (2 * pi * n)))
    if z.real**2 + z.imag**2 < _SERIES_UNDER**2:  # the cumulants of the four boxes add up
        spread = (long**2 + 3 * short**2 - 4) / (12 * n**2)
        flatness = ((long / n) ** 4 + 3 * (short / n) ** 4 - 4 * (1 / n) ** 4) / -120
        middle, square = (n - 1) / (2 * n), z * z
        total = long * exp(z * middle + square * (spread / 2 + square * (flatness / 24)))
        mean = middle + z * (spread + square * (flatness / 6))
        return total, total * mean, total * (mean * mean + spread + square * (flatness / 2))
    scale, step = scaled((ratio - 1).conjugate(), 1 / ((ratio.real - 1) ** 2 + ratio.imag**2)), scaled(ratio, 1 / n)
    f0, f1, f2 = _box(whole, long / n, scale, step, n)
    if short == 1:
        return f0, f1, f2
    g0, g1, g2 = _box(part, short / n, scale, step, n)
    g0, g1, g2 = scaled(g0, 1 / short), scaled(g1, 3 / short), scaled(g2, 3 / short)
    square = times(g0, g0)
    h0, h1, h2 = times(square, g0), times(square, g1), times(square, g2) + scaled(times(g0, times(g1, g1)), 2 / 3)
    return times(f0, h0), times(f1, h0) + times(f0, h1), times(f2, h0) + times(f1 + f1, h1) + times(f0, h2)


@jit
def _box(end: complex, share: float, scale: complex, step: complex, n: int) -> tuple[complex, ...]:
    """The geometric series over that share of the record, and its two derivatives."""
    plain = times(end - 1, scale)
    once = times(scaled(end, share) - times(plain, step), scale)
    return plain, once, times(scaled(end, share**2) - times(scaled(plain, 1 / n) + once + once, step), scale)
