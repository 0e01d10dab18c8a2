"""The noise floor: white, unless a smooth coloured one explains the data better.

To a fit in white noise, a hump looks like a crowd of lines; to a smoother, a comb of lines looks like a hump. So the
floor is found twice, from above with the lines in it and from below without them, and in each stretch of the axis the
one with the higher evidence decides which lines count as noise.
"""

from __future__ import annotations

from math import log

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.handover import where_quicker
from sbl_cli.devices.segments import segment_sums
from sbl_cli.frozen import frozen
from sbl_cli.lines.evidence import score
from sbl_cli.lines.evidence.smoothing import NARROWEST, smooth
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.cells import CELL, cells_of, scattered, totals
from sbl_cli.lines.model.lineset import Columns, counts
from sbl_cli.lines.model.problem import Problem, following, preceding

_COLOUR_PRICE, _PARAMETER_PRICE = 1.35, 0.2
"""Nats, per ln of the number of bins, that a floor pays at all and for each parameter.

Simulated white noise of 64 to 1,024 samples then gets a floor in under one record of 200.
"""

_OVERFIT = 0.007
"""Nats for each bin, past those prices, that the smoother gains on simulated white noise of 4,096 samples and more."""

_SUSPECT, _EVIDENT = 2.7, 8.0
"""The unevenness that white noise passes about once in 50 at each scale, and once in 10,000.

A floor that pays its price has about half of that as unevenness in any one run of cells.
"""

_FEWEST_BINS = 12
"""Three cells: with fewer, a sloping line leaves nothing to test it by."""

_SHORT_STRETCHES = 512
"""Of the record. A stretch is then two or three days of a survey that takes years."""

_FEWEST_DOF = 5.0
"""That a floor is taken to have: those of one cell and a half, since its window always holds more."""

_RUNGS = (1 / 4, 1 / 20, 0.0)
"""Lower floors count as lines all that reach these parts of the threshold over the highest."""

_CLIP = 4.0
"""Standard deviations above the floor at which a cell is cut off, so that a line not yet fitted hardly raises it."""

_LEAK_REACH = 16
"""Cells. Further out, leakage is smooth enough for the floor to measure it."""


@frozen
class Floor(Columns):
    """coloured: (B,) where it applies. level, dof: (B, C) for each cell, and the degrees of freedom that measure it.

    combed: (B, C) where it lies under lines that a smoother would take for noise, and that leave half of the
    data free, as a comb does and a crowd fitted to noise does not.
    """

    coloured: Array
    level: Array
    dof: Array
    combed: Array

    def after(self, earlier: Floor | None) -> Floor:
        """Under a comb, no higher than before: each tooth that it swallowed would raise it over the next."""
        if earlier is None:
            return self
        xp, kept = namespace(self.level), earlier.combed & earlier.coloured[:, None]
        level = xp.where(kept, xp.minimum(self.level, earlier.level), self.level)
        return Floor(self.coloured, level, self.dof, self.combed | kept)


@frozen
class Powers:
    """What a floor is measured from.

    sums, bins: (B, C) the residual's periodogram summed over each cell, and how many bins that stands for.
    row: (K,) of each fitted line. cells: (K, Q) those of its footprint. heights: (K,) its power, summed over bins.
    """

    sums: Array
    bins: Array
    row: Array
    cells: Array
    heights: Array

    def spread(self, values: Array) -> Array:
        """(B, C) sums of a value for each line, shared over its footprint."""
        shares = values[:, None] + 0 * self.cells
        return scattered(self.row[:, None], self.cells, shares / shares.shape[1], self.sums.shape)

    def at_lines(self, levels: Array) -> Array:
        return levels[self.row[:, None], self.cells].mean(axis=1)

    def take(self, wanted: Array) -> Powers:
        """Of the signals that are marked."""
        kept = wanted[self.row]
        row = (wanted.cumsum() - 1)[self.row[kept]]
        return Powers(self.sums[wanted], self.bins[wanted], row, self.cells[kept], self.heights[kept])


def measure(problem: Problem, powers: Powers) -> Floor | None:
    """None if all signals are white."""
    xp, layout = problem.xp, cells_of(problem)
    if len(layout.of_bin) < _FEWEST_BINS or problem.known_noise is not None:
        return None
    independent = _independence(problem)
    unevenness = _unevenness(problem, powers, independent)
    rows = xp.flatnonzero(suspect := unevenness > max(_SUSPECT, 0.4 * _COLOUR_PRICE * log(len(layout.of_bin))))
    if not len(rows):
        return None
    terms = problem.take(rows), powers.take(suspect), independent[rows], unevenness[rows] > _EVIDENT
    found = where_quicker(rows, terms[0].samples.size, _fitted, *terms)
    if not bool(found.coloured.any()):
        return None
    floor = Floor(xp.zeros(len(problem), bool), *(xp.ones(powers.sums.shape, kind) for kind in (float, float, bool)))
    floor.put(rows, found)
    return floor


def _unevenness(problem: Problem, powers: Powers, independent: Array) -> Array:
    """(B,) nats by which the mean power of any run of 2, 4, 8, ... cells differs more than their number explains."""
    xp, bins = problem.xp, powers.bins
    level = powers.sums.sum(axis=1, keepdims=True) / _bins_left(problem, powers) + 1e-300
    clipped = xp.minimum(powers.heights / level[powers.row, 0], (1 + _CLIP) * powers.cells.shape[1])
    sums, most = powers.sums / level + powers.spread(clipped), xp.zeros(len(problem))
    sums *= bins.sum(axis=1, keepdims=True) / (sums.sum(axis=1, keepdims=True) + 1e-300)
    while sums.shape[1] > 2:
        even = sums.shape[1] // 2 * 2
        sums, bins = (part[:, :even:2] + part[:, 1:even:2] for part in (sums, bins))
        ratio = (sums + 1e-9) / (bins + 1e-9)
        deviance = problem.snapshots * (1 + (bins - 1) * independent) * (ratio - 1 - xp.log(ratio))
        most = xp.maximum(most, deviance.max(axis=1) - log(sums.shape[1]))
    return most


def _fitted(problem: Problem, powers: Powers, independent: Array, evident: Array) -> Floor:
    xp, snapshots, heights, layout = problem.xp, problem.snapshots, powers.heights, cells_of(problem)
    clear = score.threshold(snapshots, problem.span, problem.false_alarm) / snapshots
    counted = xp.asarray(abs(layout.centres) > 0.5)  # an offset says nothing of the noise beside it
    narrow = counted & xp.asarray(abs(layout.centres) < CELL)
    cut = 1 + _CLIP / xp.sqrt(snapshots * xp.maximum(powers.bins, 1))

    def smoothed(noise: Array, under: Array | None, adaptive: bool = False) -> tuple[Array, Array, Array]:
        """With the lines marked as `noise` counted in, and with cells cut off near the level `under` them."""
        bins = powers.bins - powers.spread(~noise * (problem.line_dof / snapshots))
        added = powers.spread(heights * noise)
        spilt = added * narrow / 4  # a line is wider than the cells beside zero
        added += following(spilt) + preceding(spilt) - 2 * spilt
        mean = (powers.sums + added) / xp.maximum(bins, 0.3 * powers.bins + 1e-9)
        mean = (mean if under is None else xp.minimum(mean, cut * under)) + problem.least_noise[:, None] / 4
        dof = xp.maximum(bins, 0.5) * snapshots + 0.5
        logs = xp.log(mean) + 1 / (2 * dof) + 1 / (12 * dof**2)  # less the bias of a Gamma variable's logarithm
        weights = xp.where((bins > 0.5) & counted, dof - 0.7, 0.01) * independent
        fitted, variance, parameters = smooth(layout, logs, weights, adaptive=adaptive)
        return xp.exp(fitted), variance, parameters

    def cost(level: Array) -> Array:
        """(B, C) minus the log evidence. Each line counts as noise or as a line, whichever is cheaper."""
        ratio = heights / powers.at_lines(level)
        as_line = score.price(problem, score.SPLIT_SPAN) + snapshots + (snapshots + 0.5) * xp.log1p(ratio)
        noise = powers.bins * xp.log(level) + xp.minimum(powers.sums / level, powers.bins + 2 * clear)
        return snapshots * noise + powers.spread(xp.minimum(snapshots * ratio, as_line + problem.line_dof))

    above = smoothed(heights >= 0, None)[0]
    for _ in range(2):
        above = smoothed(heights < clear * powers.at_lines(above), above)[0]
    rough, dearest, most = above, cost(above), 0 * above
    for lower in _RUNGS:
        rung = smoothed(heights < lower * clear * powers.at_lines(above), above)[0]
        rung = xp.minimum(smoothed(heights < clear / 2 * powers.at_lines(rung), rung)[0], above)
        saved = _saved(problem, dearest - cost(rung))
        rough, most = xp.where(saved > most, rung, rough), xp.maximum(saved, most)
    level, variance, parameters = smoothed(heights < clear * powers.at_lines(rough), rough, adaptive=True)

    left = _bins_left(problem, powers)
    white = powers.sums.sum(axis=1, keepdims=True) / left + problem.least_noise[:, None] / 4
    for _ in range(2):
        white = xp.minimum(powers.sums, (powers.bins + 2 * clear) * white).sum(axis=1, keepdims=True) / left + 1e-300
    evidence = (cost(white + 0 * level) - cost(level)).sum(axis=1) - _OVERFIT * max(
        len(layout.of_bin) - 512, 0
    ) * ~evident
    # At uneven times there can be far more bins than samples.
    evidence *= xp.minimum(independent[:, 0], problem.per_sample * problem.mass / len(layout.of_bin))
    coloured = evidence > log(len(layout.of_bin)) * (_COLOUR_PRICE + _PARAMETER_PRICE * parameters)
    apart = 2 * stretches(powers.spread(0 * heights + problem.line_dof / snapshots)) < stretches(powers.bins)
    level = xp.maximum(level, _leakage(problem, level))
    return Floor(coloured, level, xp.maximum(0.8 / variance, _FEWEST_DOF), (2 * rough < above) & apart)


def _saved(problem: Problem, gains: Array) -> Array:
    """(B, C) a lower floor's gains over the stretch around each cell.

    A floor that is raised over a few harmonics pays mostly for its cliff. In a real signal that may be its only one,
    and the narrow cells beside zero do not reach it, so they may also count the bins that other cells do.
    """
    sums, centres = stretches(gains), cells_of(problem).centres
    if problem.real and problem.times is None:
        reach = int(np.searchsorted(centres, (2 * NARROWEST + 0.5) * CELL))
        near = slice(max(reach - 2 * NARROWEST, 0))
        sums[:, near] = problem.xp.maximum(sums[:, near], gains[:, :reach].sum(axis=1, keepdims=True))
    return sums


def _bins_left(problem: Problem, powers: Powers) -> Array:
    """(B, 1) the bins of the residual, less those that the lines' parameters have taken."""
    taken = counts(powers.row, len(problem)) * (problem.line_dof / problem.snapshots)
    return problem.xp.maximum(powers.bins.sum(axis=1) - taken, 1)[:, None]


def _leakage(problem: Problem, level: Array) -> Array:
    """(B, C) what the record's ends spread into each cell from the others: their level times the spectral window.

    It has few degrees of freedom, so a fit can take it out of the residual with lines that are not there.
    """
    xp, count = problem.xp, level.shape[1]
    reach = min(_LEAK_REACH, count // 2 if problem.cyclic else count - 1)
    cells = xp.arange(-reach, count + reach)
    power = (level * xp.asarray(cells_of(problem).widths))[:, cells % count]
    power = power if problem.cyclic else power * ((cells >= 0) & (cells < count))
    window = taper.skirts(problem.length, CELL * np.arange(1, reach + 1))
    return sum(
        share * (power[:, reach - k : reach - k + count] + power[:, reach + k : reach + k + count])
        for k, share in enumerate(window.tolist(), 1)
    )


def stretches(costs: Array) -> Array:
    """(B, C) sums over twice the narrowest window around each cell."""
    xp, count = namespace(costs), costs.shape[1]
    running = xp.concatenate([xp.zeros((len(costs), 1)), xp.cumsum(costs, axis=1)], axis=1)
    low, high = (xp.clip(xp.arange(count) + shift, 0, count) for shift in (-2 * NARROWEST, 2 * NARROWEST + 1))
    return running[:, high] - running[:, low]


def _independence(problem: Problem) -> Array:
    """(B, 1) independent values in each bin of the periodogram: under 1 where the samples come in clumps."""
    ones = problem.xp.ones((len(problem), 1))
    if problem.weights is None and problem.times is None:
        return ones
    held = along_record(problem, problem.all_weights, max(min(32, problem.length // 8), 1))
    filled = held.sum(axis=1) ** 2 / (held.shape[1] * (held**2).sum(axis=1))
    if problem.times is not None:  # a campaign may fill little of its stretch: count the pairs that share a short one
        held, own = along_record(problem, problem.all_weights, _SHORT_STRETCHES), (problem.all_weights**2).mean(axis=1)
        pairs = problem.xp.maximum((held**2).sum(axis=1) - own.sum(axis=1), 1e-9)
        finer = held.sum(axis=1) ** 2 / (_SHORT_STRETCHES * pairs)
        filled = problem.xp.where(2 * finer < filled, finer, filled)
    return ones * filled[:, None]


def along_record(problem: Problem, values: Array, count: int) -> Array:
    """(B, count) sums of (B, L, N) values over equal stretches of time, averaged over snapshots."""
    xp, n, values = problem.xp, problem.length, values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)
    if problem.times is None and count <= n:
        starts = -(-xp.arange(count) * n // count) + n * xp.arange(len(values))[:, None]
        return segment_sums(values.ravel(), starts.ravel()).reshape(-1, count)
    return totals(xp.clip(((problem.u - problem.first) * count + 1e-9).astype(int), 0, count - 1), values, count)
