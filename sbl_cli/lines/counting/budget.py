"""Limits on the search in a long record, where a trial passes over all samples.

It tries the moves that promise most; with few lines that is all of them. With uneven times or error bars it also finds
its lines in bulk.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sbl_cli.devices import Array, namespace
from sbl_cli.limits import FEW_TIMES
from sbl_cli.lines.evidence.floor import Floor, stretches
from sbl_cli.lines.fitting.normal import DENSE
from sbl_cli.lines.model.cells import CELL, scattered
from sbl_cli.lines.model.problem import Problem

if TYPE_CHECKING:
    from sbl_cli.lines.counting.survey import Survey

TRIALS = 1 << 18
"""Samples that one signal's trials of a kind may pass over in a round: about a quarter of a second's work."""

_EVEN = 16
"""Times as many where sampling is even, and closed forms make a trial that much cheaper."""

STRONG = 0.5
"""The power from which an alias and a blend with any other can outgrow the line itself."""

MOVES, STEPS = 2, 3
"""Of a rough search: one move to add lines and one to drop them, and the steps that a line which stands apart needs."""

_CROWD = 48
"""Lines from which the trials for all of them would take minutes in a long record."""

_DEAR, DEAR_STEPS = 1 << 16, 6
"""The length from which a step of a crowd's fit takes 10 ms or more; and the steps that it then gets in a move."""

_STEADY = 0.05
"""The change in their number that is only lines near the threshold coming and going."""

_CLUSTER = 64
"""Cells to each side within which a bump of the floor may be lines that are not yet fitted, and their sidelobes."""


def is_long(problem: Problem) -> bool:
    return (problem.times is not None or problem.extra is not None) and problem.length > FEW_TIMES


def is_crowded(problem: Problem, lines: Array | int) -> Array:
    """Whether there are so many lines that a round makes only `MOVES` moves, of `STEPS` steps of the fit each."""
    return is_long(problem) & are_many(problem, lines)


def are_many(problem: Problem, lines: Array | int) -> Array:
    return lines > (_CROWD if is_long(problem) else DENSE)


def is_dear(problem: Problem, lines: int) -> bool:
    """Whether a fit that crawls would take seconds. Among so many lines, one on a hump or a slope always does."""
    return lines > _CROWD and problem.length >= _DEAR


def is_growing(problem: Problem, before: Array, after: Array) -> Array:
    """Whether lines are still missing. Where aliases are strong, even one would pass for another's modulation."""
    if problem.sidelobe is None:
        return after < 0
    return (2 * after > 3 * before + 4) | (problem.sidelobe > STRONG) & (after > before)


def has_moved(problem: Problem, before: Array, after: Array) -> Array:
    """Whether the number of lines has. Among hundreds, a few are always at the threshold."""
    return abs(after - before) > are_many(problem, after) * _STEADY * after


def under_clusters(floor: Floor, survey: Survey, growing: Array) -> Floor:
    """The floor without its bumps (its morphological opening) for the `growing` signals.

    So too for the crowded ones, unless most of their lines are packed as they are when they are fitted to a hump.
    """
    problem, fitted, layout = survey.problem, survey.fitted, survey.noise.layout
    crowded = is_crowded(problem, survey.counts)
    if not bool((growing | crowded).any()):
        return floor
    xp, count = namespace(floor.level), floor.level.shape[1]
    cells = xp.arange(count + 2 * _CLUSTER)
    level = floor.level[:, xp.clip(cells - _CLUSTER, 0, count - 1)]  # so that a rise towards an end is no bump
    for choose in (xp.minimum, xp.maximum):
        for reach in (2**k for k in range(_CLUSTER.bit_length() - 1)):
            level = choose(level, choose(*(level[:, xp.clip(cells + s, 0, len(cells) - 1)] for s in (-reach, reach))))
    level = level[:, _CLUSTER:-_CLUSTER]
    lines = scattered(fitted.row, layout.cell_at(fitted.lines[:, 0]), xp.ones(len(fitted.row)), level.shape)
    apart = 2 * stretches(lines) * problem.line_dof / problem.snapshots < stretches(0 * level + CELL)
    opened = growing | crowded & (2 * (lines * apart).sum(axis=1) > survey.counts)
    return replace(floor, level=xp.where(opened[:, None], level, floor.level))


def affordable(problem: Problem, row: Array, promise: Array, samples: int = TRIALS) -> Array:
    """The ascending places, in a list of trials, of each signal's most promising."""
    xp = problem.xp
    most = max(samples * (1 if is_long(problem) else _EVEN) // problem.length, 2)
    if len(row) <= most or problem.length <= FEW_TIMES:
        return xp.arange(len(row))
    order = xp.lexsort(xp.stack([-promise, 1.0 * row]))
    rank = xp.arange(len(row)) - xp.searchsorted(row[order], row[order])
    return xp.sort(order[rank < most])
