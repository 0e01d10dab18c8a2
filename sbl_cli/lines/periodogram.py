"""Fourier sums of weighted samples, on a grid with at least two points to a bin."""

from __future__ import annotations

from dataclasses import dataclass

from sbl_cli.devices import Array, fast_length, fft, rfft
from sbl_cli.lines.problem import Problem
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform
from sbl_cli.spectrum.step import squared


@dataclass(frozen=True)
class Periodogram:
    """power: (B, J) |Σ w·conj(a)·v|² / Σ w, averaged over snapshots, at the ascending (J,) `bins`, `step` apart.

    White noise has a mean of σ².
    """

    bins: Array
    power: Array
    step: float

    def take(self, rows: Array) -> Periodogram:
        return Periodogram(self.bins, self.power[rows], self.step)


def fourier_sums(problem: Problem, values: Array) -> tuple[Array, float, float]:
    """Σ w·v·exp(−2πi·f·u) with u = 0 at the first sample, (B, L, J); the first frequency; and the step."""
    xp, n, values = problem.xp, problem.length, problem.weighted(values)
    if problem.times is not None:
        grid = Grid(problem.grid.start, 1 / (4 * n), int(problem.grid.size * problem.grid.step * 4 * n) + 1)
        return Transform(problem.times, grid).adjoint(values), grid.start * n, 0.25
    size = 2 * fast_length(2 * n if n <= 256 else n)  # a short record's transform costs less than the call
    if problem.real:
        return rfft(values, size), 0.0, n / size
    return fft(values * (1 - 2 * (xp.arange(n) % 2)), size), -n / 2, n / size


def periodogram(problem: Problem, values: Array) -> Periodogram:
    """Of (B, L, N) values."""
    sums, first, step = fourier_sums(problem, values)
    power = squared(sums)
    power = power[:, 0] if power.shape[1] == 1 else power.sum(axis=1)
    power *= (1 / (problem.mass * problem.snapshots))[:, None]
    return Periodogram(first + step * problem.xp.arange(power.shape[1], dtype=float), power, step)
