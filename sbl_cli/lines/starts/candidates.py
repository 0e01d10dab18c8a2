"""The lines that a search starts from: those that the SBL spectrum proposes, or the periodogram's peaks."""

from __future__ import annotations

from dataclasses import replace
from math import log, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import scatter_sums, segment_sums
from sbl_cli.lines.background.weights import measurable
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.counting.trials import NEIGHBOURS
from sbl_cli.lines.evidence import floor as floors
from sbl_cli.lines.evidence.floor import Floor, Powers
from sbl_cli.lines.evidence.score import KNOWN, LINK, margin, threshold
from sbl_cli.lines.fitting.periodogram import periodogram
from sbl_cli.lines.fitting.sums import energy
from sbl_cli.lines.model.cells import cells_of, scattered
from sbl_cli.lines.model.lineset import LineSet, counts
from sbl_cli.lines.model.problem import CLOSEST, Problem, preceding
from sbl_cli.lines.model.shapes import STEADY
from sbl_cli.spectrum import Spectrum
from sbl_cli.spectrum.circulants import Circle
from sbl_cli.spectrum.levinson import levinson

_LENIENCE = 2.0
"""Nats by which a proposal may fall short. EM shrinks a line at the threshold by about this much."""

_TELLING = 256
"""Bins from which a crowd that fills a fifth of them shows in the periodogram's peakedness."""

_MANY = 48
"""Proposals from which measuring a floor first costs less than fitting those that it would rule out."""


def basins(gamma: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The basins between minima of the (B, M) γ on a cyclic grid: each one's row, Σ weight and centroid index."""
    xp = namespace(gamma)
    count, size = gamma.shape
    rising = xp.empty(gamma.shape, bool)
    rising[:, :-1], rising[:, -1] = gamma[:, 1:] > gamma[:, :-1], gamma[:, 0] > gamma[:, -1]
    starts = rising & ~preceding(rising)
    wraps = ~starts[:, 0]
    starts[:, 0] = True
    first = xp.flatnonzero(starts)
    total = segment_sums(weight.ravel(), first)
    moment = segment_sums((weight * xp.arange(size, dtype=float)).ravel(), first)
    row = first // size
    head = xp.searchsorted(row, xp.arange(count))
    tail = xp.concatenate([head[1:], xp.full(1, len(row))]) - 1
    wraps &= head != tail
    head, tail = head[wraps], tail[wraps]
    moment[head] += moment[tail] - size * total[tail]
    total[head] += total[tail]
    total[tail] = 0
    return row, total, moment / xp.maximum(total, 1e-300)


def propose(problem: Problem, spectrum: Spectrum) -> tuple[LineSet, Floor | None]:
    """The strongest basins, as many as may prove significant, and a first floor if they are many."""
    xp, grid, n = problem.xp, problem.grid, problem.length
    most = problem.most_lines
    # Basins differ in width, so their weights scatter in noise however many snapshots there are.
    problem = replace(problem, snapshots=min(problem.snapshots, 2))
    row, total, centre = basins(spectrum.gamma, abs(spectrum.mean))
    bins = problem.wrap((grid.start + grid.step * centre) * n)
    gain = total**2 * (problem.mass * problem.snapshots)[row]
    if problem.real and problem.times is None:
        gain *= (bins > -CLOSEST) & (bins < n / 2 + CLOSEST)
        bins = xp.where(bins < CLOSEST, 0, xp.where(bins > n / 2 - CLOSEST, n / 2, bins))
        gain *= xp.where(problem.pinned(bins[:, None]), 0.5, 1)
    rest = spectrum.noise * problem.dof(0) * 0.5
    rss = scatter_sums(gain, row, len(problem)) + rest
    places, gains = _strongest(problem, row, bins, gain, rss, int(most.max()))

    ranks = xp.arange(gains.shape[1])
    dof = problem.dof(ranks[:, None] + 1).T
    level = xp.maximum(rss[:, None] - xp.cumsum(gains, axis=1), rest[:, None]) / dof
    if problem.known_noise is not None:
        level, dof = problem.known_noise[:, None], dof * 0 + KNOWN
    worth = xp.where((gains > 0) & (ranks < most[:, None]), margin(problem, gains, level, dof, problem.span), -xp.inf)
    path = xp.concatenate([xp.zeros((len(problem), 1)), xp.cumsum(worth + _LENIENCE, axis=1)], axis=1)
    chosen = ranks < xp.argmax(path, axis=1)[:, None]

    floor = None
    many = chosen.sum(axis=1) > max(_MANY, n**0.5 / 2)
    if bool(many.any()):
        layout, least = cells_of(problem), xp.where(gains > 0, gains, xp.inf).min(axis=1)
        cell, height, line = layout.cell_at(bins), gain / problem.snapshots, gain >= least[row]
        widths = xp.asarray(layout.widths) + xp.zeros((len(problem), 1))
        sums = scattered(row, cell, height * ~line, widths.shape) + widths * spectrum.noise[:, None] / 2
        floor = floors.measure(problem, Powers(sums, widths, row[line], cell[line, None], height[line]))
    if floor is not None:
        floor = replace(floor, coloured=floor.coloured & many)
        level = xp.take_along_axis(floor.level, layout.cell_at(places), axis=1)
        clear = margin(problem, gains, level, 0 * level + KNOWN, problem.span) > -_LENIENCE
        chosen = xp.where(floor.coloured[:, None], clear & (ranks < most[:, None]), chosen)
    row, rank = xp.nonzero(chosen)
    return LineSet.of(row, places[row, rank, None]), floor


def _strongest(problem: Problem, row: Array, bins: Array, gain: Array, rss: Array, most: int) -> tuple[Array, Array]:
    """(B, C) frequencies and gains, by falling gain, padded with zero gain."""
    xp = problem.xp
    if problem.length > 512:  # sorting every basin of a long record would take longer than the fit
        logs = scatter_sums(xp.log(xp.where(gain > 0, gain, 1)), row, len(problem))
        typical = xp.exp(logs / xp.maximum(scatter_sums(1.0 * (gain > 0), row, len(problem)), 1))
        keep = xp.flatnonzero(gain > xp.minimum(typical, 4 * rss / problem.dof(0))[row])
        row, bins, gain = row[keep], bins[keep], gain[keep]
    place = xp.arange(len(row)) - xp.searchsorted(row, xp.arange(len(problem)))[row]
    padded = xp.zeros((2, len(problem), int(place.max()) + 1 if len(row) else 1))
    padded[0, row, place], padded[1, row, place] = bins, gain
    order = xp.argsort(-padded[1], axis=1, kind="stable")[:, :most]
    return xp.take_along_axis(padded[0], order, axis=1), xp.take_along_axis(padded[1], order, axis=1)


def peaks(problem: Problem) -> LineSet:
    """The peaks of the periodogram under a sine window, down to twice its first sidelobe under the highest."""
    xp = problem.xp
    spectrum = periodogram(problem, problem.samples * xp.sin((xp.arange(problem.length) + 0.5) * (pi / problem.length)))
    power, size = spectrum.power, spectrum.size
    ratio = threshold(1, problem.span, problem.false_alarm) / log(2)  # to the median
    least = xp.maximum(ratio * xp.median(power[:, :: max(size // 256, 1)], axis=1), 0.01 * power.max(axis=1))
    row, place = xp.nonzero(power > least[:, None])
    left, top, right = (xp.sqrt(power[row, (place + shift) % size]) for shift in (-1, 0, 1))
    bins = spectrum.at(place + (right - left) / (2 * xp.maximum(2 * top - left - right, 1e-300)))
    if problem.real:
        bins = xp.where(place == 0, 0, xp.where(place == size - 1, problem.length / 2, bins))
    found = xp.flatnonzero((top > left) & (top >= right) | (place == 0) & (top > right) & problem.real)
    row, place, bins = row[found], place[found], bins[found]
    if len(many := xp.flatnonzero(counts(row, len(problem))[row] > _MANY)):  # they may be those of a louder band
        around = power[row[many, None], abs(place[many, None] + 4 * xp.arange(-_MANY, _MANY)) % size]
        clear = xp.ones(len(row), bool)
        clear[many] = power[row[many], place[many]] > ratio * xp.median(around, axis=1)
        row, bins = row[clear], bins[clear]
    room = xp.arange(len(row)) - xp.searchsorted(row, row) < problem.most_lines[row]
    return LineSet.of(row[room], bins[room, None])


def are_plain(survey: Survey) -> Array:
    """(B,) whether steady lines stand alone or in pairs in nearly white noise. The spectrum would propose no others.

    A crowd of lines, none of them significant alone, makes the periodogram more peaked than noise does. A short record
    cannot show that, but there the crowd makes the residual predictable. Its lines must also hold nine tenths of the
    power: fainter ones depend on the start in 2% of records. A residual that is only rounding hides nothing.
    """
    problem, fitted, noise = survey.problem, survey.fitted, survey.noise
    exact, humps = ~measurable(noise), noise.background.humps
    plain = ~noise.bumpy | exact
    after, gap = survey.neighbours
    plain[fitted.row[(gap + gap[after] < NEIGHBOURS + LINK) | ~STEADY.describes(fitted.lines)]] = False
    plain &= humps is None or ~humps.subtracted.any(axis=1)
    if problem.per_sample * problem.length < _TELLING:
        plain &= 10 * noise.variance * noise.dof < energy(problem, problem.samples)
        return plain & (exact | (_unpredictable(problem, survey.residual) > 0.5))
    peaked = (survey.power**2).mean(axis=1) / (survey.power.mean(axis=1) ** 2 + 1e-300)
    even = peaked < 1.72 + 8 / survey.power.shape[1] ** 0.5  # noise has 1.7 ± 2/√bins, at two points a bin
    return plain & (exact | even)


def _unpredictable(problem: Problem, residual: Array) -> Array:
    """(B,) the share of its power that a Yule-Walker predictor of order N/2 leaves.

    In simulations that is about 0.7 for white noise, and under 0.45 for a crowd that EM can resolve.
    """
    n, circle = problem.length, Circle(problem.length, problem.xp)
    lags = problem.xp.ascontiguousarray(circle.lags(circle.power(problem.weighted(residual)))[:, : n // 2])
    lags[:, 0] += 1e-9 * lags[:, 0] + problem.least_noise * n
    return 1 / (levinson(lags)[:, 0] * lags[:, 0]).real
