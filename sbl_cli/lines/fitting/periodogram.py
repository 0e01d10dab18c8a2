"""Fourier sums of weighted samples, on a grid with at least two points to a bin."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from sbl_cli.devices import Array, fast_length, fft, namespace, rfft
from sbl_cli.devices.segments import segment_sums
from sbl_cli.frozen import frozen
from sbl_cli.limits import FEW_TIMES
from sbl_cli.lines.model.cells import Cells
from sbl_cli.lines.model.problem import Problem
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform
from sbl_cli.spectrum.step import squared

_RIDGE = 0.01
"""Of a sinusoid's energy. Without it, noise would make huge lines where the samples hardly see a cosine or a sine."""


@frozen
class Periodogram:
    """power: (B, J) |Σ w·conj(a)·v|² / Σ w, averaged over snapshots, from the frequency `first` on, `step` apart.

    White noise has a mean of σ².
    """

    power: Array
    first: float
    step: float

    @property
    def size(self) -> int:
        return int(self.power.shape[1])

    @cached_property
    def bins(self) -> Array:
        return self.at(namespace(self.power).arange(self.size))

    def at(self, places: Array) -> Array:
        """Their frequencies."""
        return self.first + self.step * places

    def in_bins(self, layout: Cells) -> Array:
        """(B, bins) means over whole bins. Leakage from the record's ends can vanish at their middles."""
        xp, count = namespace(self.power), len(self.power)
        starts = xp.arange(len(layout.of_bin) + 1.0) + (layout.first - 0.5 - self.first)
        starts = xp.ceil(starts / self.step - 1e-9).astype(int)
        starts[0], starts[-1] = 0, self.size
        sums = segment_sums(self.power.ravel(), (starts[:-1] + self.size * xp.arange(count)[:, None]).ravel())
        return sums.reshape(count, -1) / (starts[1:] - starts[:-1])

    def take(self, rows: Array) -> Periodogram:
        return replace(self, power=self.power[rows])


def fourier_sums(problem: Problem, values: Array) -> tuple[Array, float, float]:
    """Σ w·v·exp(−2πi·f·u) with u = 0 at the first sample, (B, L, J); the first frequency; and the step."""
    xp, n, values = problem.xp, problem.length, problem.weighted(values)
    if problem.times is not None:
        return Transform(problem.times, _grid(problem)).adjoint(values), problem.grid.start * n, 0.25
    size = 2 * fast_length(2 * n if n <= 256 else n)  # a short record's transform costs less than the call
    if problem.real:
        return rfft(values, size), 0.0, n / size
    shifted = xp.zeros((*values.shape[:2], size), complex)  # by half the sample rate, so that frequencies ascend
    shifted[..., :n:2], shifted[..., 1:n:2] = values[..., ::2], -values[..., 1::2]
    return fft(shifted, overwrite=True), -n / 2, n / size


def fitted_periodogram(problem: Problem, values: Array) -> Periodogram:
    """The same for a real signal at a few uneven times, where cosine, sine and offset are far from orthogonal.

    It gives the gain of fitting all three, from the window's sums at f and 2f (Zechmeister and Kürster).
    """
    if not problem.real or problem.times is None or problem.length > FEW_TIMES:
        return periodogram(problem, values)
    xp, ones, grid = problem.xp, problem.xp.ones((1, 1, problem.length)), _grid(problem)
    weights = problem.all_weights
    mass = xp.maximum(weights.sum(axis=2, keepdims=True), 1e-300)
    transform = Transform(problem.times, grid)
    sums = transform.adjoint(weights * (values - (weights * values).sum(axis=2, keepdims=True) / mass))
    single, double = (
        transform.adjoint(weights * ones) / mass,
        Transform(2 * problem.times, grid).adjoint(weights) / mass,
    )
    norm, skew = 1 - squared(single) + _RIDGE, double - single**2
    power = (norm * squared(sums) - (skew.conj() * sums**2).real) / (norm**2 - squared(skew)) / mass
    return Periodogram(xp.maximum(power, 0).sum(axis=1) / problem.snapshots, grid.start * problem.length, 0.25)


def highest_sidelobe(problem: Problem) -> Array:
    """(B,) the most power, over its own, that a line puts anywhere in the band outside its main lobe."""
    xp, grid = problem.xp, problem.grid
    if problem.sidelobe is not None:
        return problem.sidelobe
    if problem.times is not None and problem.length <= FEW_TIMES:
        return xp.ones(len(problem))
    top = 2 * (grid.start + grid.step * grid.size) if problem.real else grid.step * grid.size  # a mirror image's too
    top *= 0.99  # a lobe at the very end joins only lines that are at the band's edges
    weights = problem.all_weights.mean(axis=1, keepdims=True)
    lags = replace(problem, weights=weights, grid=Grid(0.0, grid.step, int(top / grid.step)))
    sums, first, step = fourier_sums(lags, xp.ones((1, 1, problem.length)))
    outside = abs(first + step * xp.arange(sums.shape[2])) >= 1
    return (squared(sums[:, 0]) * outside).max(axis=1) / problem.mass**2


def _grid(problem: Problem) -> Grid:
    n, grid = problem.length, problem.grid
    return Grid(grid.start, 1 / (4 * n), int(grid.size * grid.step * 4 * n) + 1)


def periodogram(problem: Problem, values: Array) -> Periodogram:
    """Of (B, L, N) values."""
    sums, first, step = fourier_sums(problem, values)
    parts = problem.xp.ascontiguousarray(sums).view(float)
    parts *= parts
    power = parts[..., ::2] + parts[..., 1::2]
    power = power[:, 0] if power.shape[1] == 1 else power.sum(axis=1)
    power *= (1 / (problem.mass * problem.snapshots))[:, None]
    return Periodogram(power, first, step)
