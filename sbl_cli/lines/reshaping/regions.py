"""Where steady lines may not be the best description: crowds of them, humps, and bumps of the floor.

The tests here only save time, since the score decides. Regions are cut out on the host.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import log2, remainder
from typing import NamedTuple

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.lines.background.bumps import Bump
from sbl_cli.lines.background.state import State
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.counting.trials import NEIGHBOURS
from sbl_cli.lines.evidence import score
from sbl_cli.lines.evidence.broad import WINDOWS, Humps
from sbl_cli.lines.model.cells import cells_of
from sbl_cli.lines.model.shapes import FREQUENCY, half_width
from sbl_cli.lines.reshaping import families
from sbl_cli.spectrum.step import squared

MARGIN = 10
"""Bins that a window has on each side of its region, to measure the noise and the skirts by."""

_WIDEST = 0.75 * WINDOWS[-1]
"""Bins in a region that a hump may describe. The rest of the window measures the noise."""


_CLEAR = 300.0
"""The ratio to the noise from which lines that stand apart are no hump: its skirts would hold weaker lines too."""

_STEEP = 1000.0
"""The ratio to its base from which a bump at zero frequency leaks, so that subtracting it pays."""


class Region(NamedTuple):
    """The humps between `low` and `high`, and the lines there whose height is under `cap`, may be replaced.

    broad: whether a hump may replace them. hump: the one hump that is to be solved again instead, or −1.
    teeth: where a hump has won already, the lines to try beside it, and else 0. goal: the gain that would beat it.
    centre: that hump's. wide: whether it needs the larger window. surcharge: what a lone modulated tone pays there.
    """

    row: int
    low: float
    high: float
    broad: bool
    hump: int = -1
    cap: float = np.inf
    teeth: int = 0
    goal: float = 0.0
    centre: float = 0.0
    wide: bool = False
    surcharge: float = score.SURCHARGE

    @property
    def extent(self) -> tuple[float, float]:
        """Its middle and half width."""
        return (self.low + self.high) / 2, (self.high - self.low) / 2


def find(survey: Survey, humps: Humps, bumps: list[Bump]) -> list[Region]:
    problem, fitted = survey.problem, survey.fitted
    surcharges = families.surcharges(survey, humps)
    doubted = (
        to_host(doubts(survey, surcharges < score.SURCHARGE).astype("i1")) if len(fitted.row) else np.zeros(0, int)
    )
    if not (doubted.any() or len(humps) or bumps):
        return []
    row, bins, reach = map(to_host, (fitted.row, fitted.lines[:, FREQUENCY], half_width(fitted.lines)))
    hump_row, centre, width = map(to_host, (humps.row, humps.centre, humps.half_width))
    skirts = to_host(humps.skirts > 2 * humps.noise)  # then the larger window
    reaches = np.clip(np.maximum(3 * width, 8 * skirts), 1, _WIDEST / 2)
    regions = [Region(int(hump_row[k]), centre[k] - half, centre[k] + half, True, k) for k, half in enumerate(reaches)]

    bumps_of: dict[int, list[Bump]] = defaultdict(list)
    for bump in bumps:
        if bump.width <= _WIDEST:
            bumps_of[bump.row].append(bump)
    for r in np.union1d(row[doubted > 0], hump_row).tolist():
        own, mine = slice(*np.searchsorted(row, [r, r + 1])), hump_row == r
        middle, spread = np.append(bins[own], centre[mine]), np.append(reach[own], np.minimum(width[mine], 8) + 1)
        extents = np.array([(bump.low, bump.high, bump.centre) for bump in bumps_of[r]]).reshape(-1, 3).T
        doubt = np.append(doubted[own], np.full(mine.sum(), 3))
        for low, high, members in _chains(middle, spread, problem.length if problem.cyclic else np.inf):
            if doubt[members].max() and not (len(members) == 1 and doubt[members[0]] == 3):
                broad = high - low <= _WIDEST and doubt[members].max() > 1
                wide = _has_skirts(low, extents, problem.length)
                regions.append(Region(r, low - 1e-6, high + 1e-6, broad, wide=wide))
    for bump in bumps:
        broad = bump.width <= _WIDEST and (not bump.at_edge or bump.top > _STEEP * bump.base)
        top = min(max(bump.centre, bump.low), bump.high)
        low, high = max(bump.low, top - _WIDEST / 3), min(bump.high, top + _WIDEST / 3)
        if broad:
            regions.append(Region(bump.row, low, high, True))
        if not broad or bump.high - bump.low > 2 * (high - low):
            regions.append(Region(bump.row, bump.low, bump.high, False))
    surcharges = to_host(surcharges)
    return [region._replace(surcharge=surcharges[region.row]) for region in regions]


def _has_skirts(bins: float, bumps: np.ndarray, n: int) -> bool:
    """Whether that place is on a bump, at zero or outside its region. A small window would take skirts for noise."""
    low, high, centre = bumps
    apart = (abs((bins - centre + n / 2) % n - n / 2) > _WIDEST / 3) | (abs(remainder(bins, n)) < score.SLOWEST)
    return bool((apart & ((bins - low) % n < high - low)).any())


def untried(regions: list[Region], survey: Survey, state: State) -> list[Region]:
    """Those that have not been `tried` with the same weights and as many components near them. They now are."""
    if not regions:
        return regions
    humps, rows, tried = state.humps, state.rows, state.tried
    places = [
        (to_host(survey.fitted.row), to_host(survey.fitted.lines[:, FREQUENCY])),
        (to_host(humps.row), to_host(humps.centre)),
    ]
    names, mass, fresh = to_host(rows), to_host(survey.problem.mass), []
    for region in regions:
        middle = remainder((region.low + region.high) / 2, survey.problem.length if survey.problem.cyclic else np.inf)
        own = (bins[slice(*np.searchsorted(row, [region.row, region.row + 1]))] for row, bins in places)
        reach = min((region.high - region.low) / 2 + MARGIN, WINDOWS[-1] / 2)
        near = tuple(int((abs(bins - middle) < reach).sum()) for bins in own)
        size = round(log2(region.high - region.low + 4))
        key = (
            names[region.row],
            round(middle / 2),
            size,
            region.broad,
            region.hump < 0,
            region.wide,
            near,
            mass[region.row],
            region.hump < 0 and region.surcharge,
        )
        fresh += [] if key in tried else [region]
        tried.add(key)
    return fresh


def _chains(middle: np.ndarray, spread: np.ndarray, period: float) -> Iterator[tuple[float, float, np.ndarray]]:
    """The ends and the members of each chain, and of the parts of one that is too wide for a window."""
    order = np.argsort(middle - spread)
    low, high = (middle - spread)[order], (middle + spread)[order]
    if period < np.inf:  # cut the axis at its widest gap
        turn = int(np.argmax(np.append(low[1:], low[0] + period) - high)) + 1
        order, low, high = (
            np.append(part[turn:], part[:turn] + shift) for part, shift in ((order, 0), (low, period), (high, period))
        )
    gaps = low[1:] - np.maximum.accumulate(high)[:-1]
    cuts = (np.flatnonzero(gaps > score.LINK) + 1).tolist()
    pending = [(start, stop, True) for start, stop in zip([0, *cuts], [*cuts, len(order)], strict=True)]
    while pending:
        start, stop, whole = pending.pop()
        ends = float(low[start]), float(high[start:stop].max())
        wide = ends[1] - ends[0] > _WIDEST and stop - start > 1
        if whole or not wide:
            yield *ends, order[start:stop]
        if wide:
            cut = start + 1 + int(gaps[start : stop - 1].argmax())
            pending += [(start, cut, False), (cut, stop, False)]


def doubts(survey: Survey, family: Array) -> Array:
    """(K,) 2 for a line in a chain of three, or with power left beside it; 1 if it and the next may be one decay.

    family: (B,) where so many components are modulated that any close pair may be one.
    """
    problem, fitted, xp = survey.problem, survey.fitted, survey.problem.xp
    bins, (after, gap) = fitted.lines[:, FREQUENCY], survey.neighbours
    reach = half_width(fitted.lines)
    level = survey.noise.floor_at(fitted.row, bins)[0]
    clear = (xp.minimum(fitted.heights, fitted.heights[after]) > _CLEAR * level) & (gap > NEIGHBOURS)
    linked = gap < score.LINK + reach + reach[after]
    chained = linked & (linked[after] & ~(clear & clear[after]) | (reach + reach[after] > 0))
    slow = (abs(bins) < score.slowest(problem)) & (~problem.pinned(fitted.lines) & problem.real | (gap < score.RAMP))
    chained |= (gap < score.NEAR) & family[fitted.row]
    found = 2 * (chained | _left_beside(survey) | slow)
    pairs = xp.flatnonzero(gap < 1)
    if len(pairs):
        found[pairs] = xp.maximum(found[pairs], 1 * _like_one_decay(survey, pairs))
    return found


def _left_beside(survey: Survey) -> Array:
    """(K,) whether the residual within 3 bins of a line, or within 10, has power enough to pay for another shape."""
    problem, fitted, xp, layout = survey.problem, survey.fitted, survey.problem.xp, cells_of(survey.problem)
    bins, row = problem.fold(fitted.lines[:, :1] + xp.arange(-10.0, 11.0)), fitted.row[:, None]
    noise = survey.noise
    level = noise.at(row, bins)[0] - noise.floor_at(row, bins)[0] + noise.stiff_at(row, bins[:, 10:11])
    ratio = survey.power[row, layout.bin_at(bins)] / level
    found = xp.zeros(len(row), bool)
    for reach in (3, 10):
        dof = 2 * reach + 1 - 1.5 / problem.snapshots
        mean = xp.maximum(ratio[:, 10 - reach : 11 + reach].sum(axis=1) / dof, 1)
        found |= problem.snapshots * dof * (mean - 1 - xp.log(mean)) > score.SURCHARGE
    return found & (survey.noise.variance > 4 * problem.least_noise)[fitted.row]


def _like_one_decay(survey: Survey, one: Array) -> Array:
    """Whether a pair's waveform differs from one exponential's by less than the price that a line more would pay."""
    problem, fitted, xp = survey.problem, survey.fitted, survey.problem.xp
    wave = survey.beats(one)
    ratio = (wave[..., 1:] * wave[..., :-1].conj()).sum(axis=(1, 2)) / squared(wave[..., :-1]).sum(axis=(1, 2))
    single = ratio[:, None, None] ** xp.arange(8)
    left = squared(wave).sum(axis=(1, 2)) - squared((wave * single.conj()).sum(axis=2)).sum(axis=1) / squared(
        single
    ).sum(axis=(1, 2))
    row = fitted.row[one]
    level = survey.noise.at(row, fitted.lines[one, FREQUENCY])[0]
    return left / 8 * problem.mass[row] * problem.per_sample**2 < level * (score.SURCHARGE / 2 + 2 * problem.snapshots)
