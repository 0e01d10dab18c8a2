"""The noise near each line: white, unless a smooth coloured floor explains the data better."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fit import Fit, rounding_noise
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.smoothing import CELL, Cells, cells, smooth
from sbl_cli.lines.sums import periodogram

KNOWN = 1e8
"""Degrees of freedom that stand for a noise level known exactly."""

_FEWEST_BINS = 12
_COLOUR_COST, _PARAMETER_COST = 7.0, 1.5
_FEWEST_DOF = 5.0


@dataclass(frozen=True)
class Noise:
    """The noise of B signals.

    variance, dof: (B,) the white level, and the complex degrees of freedom that measure it.
    coloured: (B,) where the floor takes their place.
    floor, floor_dof: (B, C) the same for each of `layout`'s cells, or None if all signals are white.
    """

    variance: Array
    dof: Array
    coloured: Array
    layout: Cells | None = None
    floor: Array | None = None
    floor_dof: Array | None = None

    def at(self, rows: Array, bins: Array) -> tuple[Array, Array]:
        """The level and its degrees of freedom, for rows and frequencies that broadcast together."""
        if self.layout is None or self.floor is None or self.floor_dof is None:
            return self.variance[rows], self.dof[rows]
        cell = cell_of(self.layout, bins)
        return self.floor[rows, cell], self.floor_dof[rows, cell]

    def at_lines(self, poles: Array) -> tuple[Array, Array]:
        return self.at(namespace(poles).arange(len(poles))[:, None], poles.real)

    def take(self, rows: Array) -> Noise:
        per_row = ("variance", "dof", "coloured", "floor", "floor_dof")
        return replace(self, **{name: part[rows] for name in per_row if (part := getattr(self, name)) is not None})


def layout_of(problem: Problem) -> Cells:
    """The cells over the whole bins that `periodogram` gives."""
    n, grid = problem.length, problem.grid
    if problem.times is not None:
        return cells(grid.start * n, int(grid.size * grid.step / (1 / n)) + 1)
    return cells(0, n // 2 + 1) if problem.real else cells(-(n // 2), n)


def cell_of(layout: Cells, bins: Array) -> Array:
    xp = namespace(bins)
    return xp.searchsorted(xp.asarray(layout.edges[1:-1] + (layout.first - 0.5)), xp.ascontiguousarray(bins))


def white(problem: Problem, rss: Array, lines: Array | int) -> Noise:
    xp = problem.xp
    coloured = xp.zeros(len(problem), bool)
    if problem.known_noise is not None:
        return Noise(problem.known_noise, xp.full(len(problem), KNOWN), coloured)
    dof = problem.dof(lines)
    return Noise(xp.maximum(rss / dof, rounding_noise(problem)), dof, coloured)


def measure(problem: Problem, fit: Fit, residual: Array) -> Noise:
    """The noise that is left beside the fitted lines."""
    xp = problem.xp
    noise = white(problem, fit.rss, fit.poles.shape[1])
    if problem.known_noise is not None:
        return noise
    if problem.damped:
        # A decaying line that is not yet fitted is a hump too, but it is gone from the end of the record.
        late = problem.u > 0.5
        power = periodogram(problem, residual * late, 1)[1]
        lines = xp.zeros((len(problem), 0))
        found = colour(problem, noise, power, lines, lines, share=0.5)
        if found.layout is None or found.floor is None:
            return found
        whole = periodogram(problem, residual, 1)[1]
        cell = xp.asarray(found.layout.of_bin)
        scale = xp.median(whole / found.floor[:, cell], axis=1) / _median_of_mean(problem.snapshots)
        return replace(found, floor=found.floor * xp.where(found.coloured, scale, 1)[:, None])
    heights = (abs(fit.amplitudes) ** 2).sum(axis=1) * (problem.count * problem.weight**2 / problem.snapshots)[:, None]
    return colour(problem, noise, periodogram(problem, residual, 1)[1], problem.wrap(fit.poles), heights)


def colour(problem: Problem, noise: Noise, power: Array, poles: Array, heights: Array, share: float = 1.0) -> Noise:
    """`noise`, with a floor for the signals that insist on one.

    power: (B, J) the residual's periodogram at whole bins. heights: (B, K) what each line would add to it.
    share: the part of the record that the periodogram covers.
    """
    xp, layout = problem.xp, layout_of(problem)
    if power.shape[1] < _FEWEST_BINS:
        return noise
    power = power + rounding_noise(problem)
    cell = cell_of(layout, poles.real)
    lines_in = totals(cell, xp.ones(poles.shape), len(layout.centres))
    rows = xp.flatnonzero(_suspect(problem, layout, power, lines_in, poles))
    if not len(rows):
        return noise
    floor, dof, evidence = _floor(problem.take(rows), layout, power[rows], poles[rows], heights[rows], share)
    chosen = xp.flatnonzero(evidence > 0)
    if not len(chosen):
        return noise
    rows, ones = rows[chosen], xp.ones(len(layout.centres))
    found = Noise(
        noise.variance,
        noise.dof,
        noise.coloured.copy(),
        layout,
        noise.variance[:, None] * ones,
        noise.dof[:, None] * ones,
    )
    assert found.floor is not None and found.floor_dof is not None
    found.coloured[rows], found.floor[rows] = True, floor[chosen]
    found.floor_dof[rows] = xp.minimum(dof[chosen], noise.dof[rows, None])
    return found


def _suspect(problem: Problem, layout: Cells, power: Array, lines_in: Array, poles: Array) -> Array:
    """(B,) a quick test that passes most white noise: no uneven residual, and no lines that may hide a hump."""
    xp, snapshots = problem.xp, problem.snapshots
    sums = _cell_sums(layout, power)
    dof = xp.maximum(xp.asarray(layout.edges[1:] - layout.edges[:-1]) - 1.5 * lines_in, 0.5)
    sums = sums * (dof.sum(axis=1) / sums.sum(axis=1))[:, None]
    suspect = ((abs(poles.real) < CELL) & ~problem.pinned(poles)).any(axis=1)
    for level in range(1, len(layout.centres).bit_length()):
        even = sums.shape[1] // 2 * 2
        sums, dof, lines_in = (part[:, :even:2] + part[:, 1:even:2] for part in (sums, dof, lines_in))
        ratio = sums / dof
        deviance = snapshots * dof * (ratio - 1 - xp.log(ratio))
        suspect |= deviance.max(axis=1) > 3 + xp.log(sums.shape[1] * 1.0)
        if level == 2:
            suspect |= lines_in.max(axis=1) >= 4
    return suspect


def _floor(
    problem: Problem, layout: Cells, power: Array, poles: Array, heights: Array, share: float
) -> tuple[Array, Array, Array]:
    """The (B, C) floor, its degrees of freedom, and the (B,) penalised log likelihood that it gains over white noise.

    Lines that do not stand clear of a rough first floor are returned to the noise: white noise with a crowd of
    lines is how a hump looks to a fit that knows no better.
    """
    xp, snapshots = problem.xp, problem.snapshots
    count, size = power.shape
    cells_count = len(layout.centres)
    width = xp.asarray(layout.edges[1:] - layout.edges[:-1])
    cell, cell_of_bin = cell_of(layout, poles.real), xp.asarray(layout.of_bin)
    price = xp.log(6 * problem.span / problem.false_alarm)[:, None]
    clear = 1 + (price - 1) / snapshots + xp.sqrt(2 * price / snapshots) * (1 - 1 / snapshots)
    worth = snapshots * share * _independence(problem)

    with_lines = power + totals(xp.clip(xp.rint(poles.real - layout.first), 0, size - 1).astype(int), heights, size)
    members = xp.asarray(layout.edges[:-1, None]) + xp.arange(CELL) * width[:, None] // CELL
    second_least = xp.sort(with_lines[:, members], axis=-1)[..., 1]
    bias = 0.7 / snapshots**0.7
    rough = xp.exp(smooth(layout, xp.log(second_least) + bias, 0.45 * width * xp.ones((count, 1)), adaptive=False)[0])

    weak = heights < clear * xp.take_along_axis(rough, cell, axis=1)
    sums = _cell_sums(layout, xp.minimum(power, clear * rough[:, cell_of_bin]))
    sums += totals(cell, heights * weak, cells_count)
    bins_left = width - totals(cell, ~weak * (problem.line_dof / snapshots), cells_count)
    usable = bins_left >= 0.5 * width
    bins_left = xp.maximum(bins_left, 0.5)
    dof = bins_left * snapshots
    logs = xp.log(sums / bins_left) + 1 / (2 * dof) + 1 / (12 * dof**2)
    fitted, variance, parameters = smooth(layout, logs, xp.where(usable, dof - 0.4, 0.02) * (worth / snapshots))
    floor = xp.exp(fitted)

    def cost(at_bins: Array, at_lines: Array) -> Array:
        noise = (xp.log(at_bins) + xp.minimum(power / at_bins, clear)).sum(axis=1)
        return noise + xp.minimum(heights / at_lines, clear).sum(axis=1)

    level = power.mean(axis=1, keepdims=True)
    for _ in range(3):
        level = xp.minimum(power, clear * level).mean(axis=1, keepdims=True)
    gain = cost(level, level) - cost(floor[:, cell_of_bin], xp.take_along_axis(floor, cell, axis=1))
    # At uneven times there can be far more bins than samples.
    gain *= xp.minimum(worth[:, 0], snapshots * share * problem.weight * problem.count / size)
    return floor, xp.maximum(0.5 / variance, _FEWEST_DOF), gain - _COLOUR_COST - _PARAMETER_COST * parameters


def _independence(problem: Problem) -> Array:
    """(B, 1) independent values in each bin of the periodogram: under 1 where the samples come in clumps."""
    xp = problem.xp
    if problem.regular:
        return xp.ones((len(problem), 1))
    pieces = min(32, problem.length // 8)
    piece = xp.clip(((problem.u - problem.first) * pieces).astype(int), 0, pieces - 1)
    held = xp.ones((len(problem), problem.length)) if problem.present is None else problem.present.mean(axis=1)
    held = totals(xp.broadcast_to(piece, held.shape), held, pieces)
    return (held.sum(axis=1) ** 2 / (pieces * (held**2).sum(axis=1)))[:, None]


def _median_of_mean(count: int) -> float:
    """The median of the mean of that many unit exponentials (Wilson and Hilferty)."""
    return (1 - 1 / (9 * count)) ** 3


def _cell_sums(layout: Cells, power: Array) -> Array:
    """Sums over cells. Differences of a running sum would lose the low cells of a steep floor to rounding."""
    xp = namespace(power)
    return totals(xp.broadcast_to(xp.asarray(layout.of_bin), power.shape), power, len(layout.centres))


def totals(index: Array, values: Array, size: int) -> Array:
    """(B, size) sums of the (B, K) values that share an index."""
    xp = namespace(values)
    if not values.size:
        return xp.zeros((len(values), size))
    flat = (index + size * xp.arange(len(values))[:, None]).ravel()
    return xp.bincount(flat, weights=values.ravel(), minlength=size * len(values)).reshape(-1, size)
