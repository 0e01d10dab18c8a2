"""Bumps of the floor: stretches that stand well above the noise on both sides. This is done on the host."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sbl_cli.devices import to_host
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.noise import FAINT
from sbl_cli.lines.model.cells import CELL, cells_of, totals
from sbl_cli.lines.model.problem import Problem

PROMINENCE = 8.0
"""The ratio to its surroundings from which a bump is reported: nine standard errors of the narrowest window's level."""


@frozen
class Bump:
    """In bins, which run on past the end of a cyclic axis.

    base, foot: the higher and the lower of the valleys beside it.
    low, high: where it is twice its base and within 20 dB of its `top`.
    power: the periodogram's excess over the base, summed over bins. band: what holds the middle 90% of that.
    centre, width: its median and interquartile range, which for a Lorentzian is the width at half power.
    summit: the stretch around its top that is within 7 dB of it. at_edge: whether zero frequency or an end of the axis
    is within three half widths.
    """

    row: int
    low: float
    high: float
    top: float
    base: float
    foot: float
    power: float
    band: tuple[float, float]
    centre: float
    width: float
    summit: tuple[float, float]
    at_edge: bool

    @property
    def prominent(self) -> bool:
        """Whether it stands out on both sides."""
        return self.top > PROMINENCE * self.base


def find(survey: Survey) -> list[Bump]:
    problem, noise, floor = survey.problem, survey.noise, survey.noise.background.floor
    if floor is None:
        return []
    rows = problem.xp.flatnonzero(noise.bumpy)
    layout = cells_of(problem)
    sums = totals(problem.xp.asarray(layout.of_bin), survey.power[rows], len(layout.centres))
    signals = zip(to_host(rows).tolist(), to_host(floor.level[rows]), to_host(sums), strict=True)
    found = (bump for row, level, own in signals for bump in _of(problem, row, level, own))
    rounding = to_host(noise.rounding_peaks(problem, noise.variance * noise.dof))
    # The lines of rounding stay in the residual, where one to a cell can raise the floor so high.
    return [bump for bump in found if bump.top * CELL * problem.snapshots > rounding[bump.row]]


def _of(problem: Problem, row: int, level: np.ndarray, sums: np.ndarray) -> Iterator[Bump]:
    layout, size = cells_of(problem), len(level)
    order = (np.arange(size + 1) + level.argmin()) if problem.cyclic else np.arange(size)
    bins, order = layout.centres[order % size] + problem.length * (order // size), order % size
    edges = np.array([-0.5, 0, 0.5, 1]) * problem.length if problem.cyclic else np.array([0, bins[0], bins[-1]])
    edges = edges if problem.baseline else edges[edges % problem.length != 0]
    level, sums, widths = level[order], sums[order], layout.widths[order]

    def bump(cells: np.ndarray, peak: int, base: float, foot: float) -> Bump:
        top, run = level[peak], np.cumsum(level[cells] < 1.25 * base)
        cells = cells[run == run[peak - cells[0]]]  # its own end where the floor is nearly down to the base
        place, high = bins[cells], level[cells] > top / 5
        body, run = place[level[cells] >= max(2 * base, top / 100)], np.cumsum(~high)
        summit = place[high & (run == run[level[cells].argmax()])]
        running = np.append(0, np.cumsum(np.maximum(sums[cells] - base * widths[cells], 1e-9 * base)))
        ends = np.append(place[0] - widths[cells[0]] / 2, place + widths[cells] / 2)
        lowest, lower, centre, upper, highest = np.interp(
            running[-1] * np.array([0.05, 0.25, 0.5, 0.75, 0.95]), running, ends
        )
        at_edge = bool((abs(edges - centre) < 1.5 * (upper - lower) + CELL).any())
        spread = running[-1], (lowest, highest), centre, upper - lower
        return Bump(row, body[0] - 2, body[-1] + 2, top, base, foot, *spread, (summit[0], summit[-1]), at_edge)

    for left, peak, right in _peaks(level):
        cells, valleys = np.arange(left, right + 1), [v for v in level[[left, right]] if v < level[peak] / FAINT]
        yield (whole := bump(cells, peak, max(valleys), min(valleys)))
        plateau = float(np.median(level[(bins >= whole.band[0] - CELL) & (bins <= whole.band[1] + CELL)]))
        if whole.width > 2 * (whole.summit[1] - whole.summit[0] + CELL) and whole.top > FAINT * plateau:
            own = bump(cells, peak, plateau, plateau)  # a peak on a passband has no valleys of its own
            yield from [] if own.at_edge else [own]


def _peaks(level: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each peak between the valleys beside it, where a rise or a fall under `FAINT` does not count."""
    values, last = level.tolist(), len(level) - 1
    turns = (np.flatnonzero(np.diff(np.sign(np.diff(level)))) + 1).tolist()
    left = peak = right = 0

    def ends(left: int, peak: int, right: int) -> tuple[int, int, int]:
        """The axis may begin or end on a bump."""
        deep = values[peak] / FAINT
        return left if values[left] < deep else 0, peak, right if values[right] < deep else last

    for place in [*turns, last]:
        value = values[place]
        fallen = values[right] < values[peak] / FAINT
        if fallen and value > FAINT * values[right]:
            yield ends(left, peak, right)
            left, peak, right = right, place, place
        elif value > values[peak]:
            left = right if values[right] < values[left] else left
            peak = right = place
        elif value < values[right]:
            right = place
    if min(values[left], values[right]) < values[peak] / FAINT:
        yield ends(left, peak, right)
