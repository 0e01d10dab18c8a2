"""Sums over sinusoids: the only place where the line fit meets the sample times.

An atom is a(u) = exp(2πi·pole·u), and its slope iu·a(u) is its derivative by angular frequency.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt, pi

from sbl_cli.devices import Array, fast_length, fft, namespace, rfft
from sbl_cli.lines.leaves import dirichlet, phasors, project, synthesise
from sbl_cli.lines.problem import Problem
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform
from sbl_cli.spectrum.step import inner

_MOST_ATOM_SAMPLES = 1 << 21


class Atoms:
    """The atoms of (B, K) poles.

    With even sampling, sample p·Q + q of an atom is coarse[p]·fine[q], so that sums over samples are matrix products
    of tables with about √N columns. Uneven times have one row, p = 0.
    """

    def __init__(self, problem: Problem, poles: Array) -> None:
        xp, n = problem.xp, problem.length
        self.problem = problem
        if problem.times is not None:
            self.coarse_u, self.fine_u = xp.zeros(1), problem.u
            self.coarse = xp.ones((len(poles), 1, poles.shape[1]), complex)
            self.fine = xp.exp((2j * pi) * poles[:, None, :] * self.fine_u[:, None])
            return
        width = 1 << (isqrt(n - 1)).bit_length()
        height = -(-n // width)
        self.coarse_u, self.fine_u = problem.first + xp.arange(height) * (width / n), xp.arange(width) / n
        self.coarse, self.fine = phasors(poles, problem.first, width / n, height), phasors(poles, 0.0, 1 / n, width)

    def synthesise(self, amplitudes: Array) -> Array:
        """Σ c·a for (B, L, K) amplitudes: (B, L, N), zero at gaps."""
        problem = self.problem
        total = synthesise(amplitudes, self.coarse, self.fine, problem.length)
        total = total.real if problem.real else total
        return total if problem.present is None else total * problem.present

    def project(self, values: Array) -> tuple[Array, Array]:
        """Σ conj(a)·v and Σ conj(iu·a)·v for (B, L, N) values, each (B, L, K)."""
        return project(values, self.coarse, self.fine, self.coarse_u, self.fine_u)


def moments(problem: Problem, left: Array, right: Array) -> list[Array]:
    """Σ (iu)^p·conj(a_left)·a_right over the samples present, for p = 0, 1, 2.

    The poles are (B, windows, K) and each moment is (B, windows, 1 or L, K, K).
    """
    xp, present = problem.xp, problem.present
    if problem.times is not None:
        return _summed(left, right, problem.u[None, None], problem.held)
    closed_form = _geometric if problem.damped else dirichlet
    whole = [moment[:, :, None] for moment in closed_form(left, right, problem.length)]
    if present is None:
        return whole
    missing = xp.argsort(present, axis=-1)[..., : int((~present).sum(axis=-1).max())]
    lost = _summed(left, right, problem.u[missing], ~xp.take_along_axis(present, missing, axis=-1))
    return [all_samples - part for all_samples, part in zip(whole, lost, strict=True)]


def _geometric(left: Array, right: Array, n: int) -> tuple[Array, Array, Array]:
    """The moments over samples 0 to N − 1: the geometric series g(z) = Σ exp(z·u), and its derivatives."""
    xp = namespace(left)
    bins = right[..., None, :] - left.conj()[..., :, None]
    z = 2j * pi * (bins - n * xp.rint(bins.real / n))
    small = abs(z) < 2e-3
    whole, half = xp.exp(z), xp.exp(z / (2 * n))
    scale = 1 / xp.where(small, 1, 2 * half * xp.sinh(z / (2 * n)))  # 1/(exp(z/N) − 1), without cancelling
    step = half * half / n
    value = (whole - 1) * scale
    slope = (whole - value * step) * scale
    bend = (whole - (value / n + 2 * slope) * step) * scale
    sums = [n, (n - 1) / 2, *(n / (p + 1) - 0.5 + p / (12 * n) for p in (2, 3, 4))]  # Σ u^p
    value, slope, bend = (
        xp.where(small, sums[p] + z * (sums[p + 1] + z / 2 * sums[p + 2]), exact)
        for p, exact in enumerate((value, slope, bend))
    )
    return value, 1j * slope, -bend


def _summed(left: Array, right: Array, u: Array, weights: Array) -> list[Array]:
    """The moments, term by term, over (B or 1, G, T) times and weights."""
    xp = namespace(left)
    total = [xp.zeros((*left.shape[:2], weights.shape[1], left.shape[2], left.shape[2]), complex) for _ in range(3)]
    step = max(_MOST_ATOM_SAMPLES // (left.size * weights.shape[1]), 16)
    for start in range(0, u.shape[-1], step):
        time = 1j * u[:, None, :, None, start : start + step]
        atoms = xp.exp(2 * pi * right[:, :, None, :, None] * time)
        # `left` is either `right` or its mirror image.
        rows = (atoms.conj() if left is right else atoms) * weights[:, None, :, None, start : start + step]
        for moment in total:
            moment += rows @ atoms.swapaxes(-1, -2)
            rows = rows * time
    return total


@dataclass(frozen=True)
class Periodogram:
    """power: (B, J) |Σ conj(a)·v|² / count, averaged over snapshots, at the ascending (J,) `bins`.

    White noise has a mean of σ².
    """

    bins: Array
    power: Array
    step: float

    def take(self, rows: Array) -> Periodogram:
        return Periodogram(self.bins, self.power[rows], self.step)


def periodogram(problem: Problem, values: Array) -> Periodogram:
    """Of (B, L, N) values, with at least two points to a bin."""
    xp, n = problem.xp, problem.length
    if problem.times is not None:
        grid = Grid(problem.grid.start, 1 / (4 * n), int(problem.grid.size * problem.grid.step * 4 * n) + 1)
        sums, first, step = Transform(problem.times, grid).adjoint(values), grid.start * n, 0.25
    else:
        size = 2 * fast_length(2 * n if n <= 256 else n)
        sums = rfft(values, size) if problem.real else fft(values * (1 - 2 * (xp.arange(n) % 2)), size)
        first, step = 0 if problem.real else -n / 2, n / size
    power = sums.real**2 + sums.imag**2
    power = power[:, 0] if power.shape[1] == 1 else power.sum(axis=1)
    power *= (1 / (problem.count * problem.snapshots))[:, None]
    return Periodogram(first + step * xp.arange(power.shape[1], dtype=float), power, step)


def energy(problem: Problem, values: Array) -> Array:
    """The weighted sum of squares of (B, L, N) values."""
    xp = problem.xp
    parts = xp.ascontiguousarray(values).reshape(len(values), -1).view(xp.float64)
    return problem.weight * inner(parts, parts)
