"""How many lines there are over a fixed background: fit, drop what is not significant, add what is, and repeat."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from sbl_cli.devices import Array
from sbl_cli.devices.handover import where_quicker
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting import aliases, budget, peaks
from sbl_cli.lines.counting.trials import NEIGHBOURS, REFITTED, Exchange, Trials
from sbl_cli.lines.evidence.noise import Background, Noise
from sbl_cli.lines.evidence.score import idle_parameters, margin, nearness, searched
from sbl_cli.lines.fitting.descent import doubtful, refine
from sbl_cli.lines.fitting.fit import TOLERANCE, Fit
from sbl_cli.lines.fitting.normal import DENSE
from sbl_cli.lines.fitting.strides import MOST_STEPS
from sbl_cli.lines.model.lineset import LineSet
from sbl_cli.lines.model.problem import Problem, following, preceding
from sbl_cli.lines.model.rounding import may_be_rounding
from sbl_cli.lines.model.shapes import FREQUENCY, half_width

_PATIENCE = 3
"""Times that a signal may grow back to a number of lines that it has had. Then only removals are allowed.

It gets one where its lines are many or slow to fit, or on a floor, which the next round will measure anew.
"""

_HEADWAY = 200
"""Among thousands of lines, about one in so many comes and goes at the threshold, which is not growth."""

_FIRST_MOVES, _MOST_MOVES = 3, 200
"""Rounds of moves before the floor has been measured, which is enough for a few clean lines; and after."""

_SWAMPED = 30.0
"""The rise in the residual's energy, as a hump's lines are left to the floor, from which they leak over it.

A fifteenth of their power reaches 20 bins in a record of 512 samples. No line is added until it has been measured.
"""


@frozen
class Settled:
    """Signals, `rows` of the batch, with K lines each. cut_short: whether moves were left to make."""

    rows: Array
    state: Trials
    cut_short: Array

    def take(self, which: Array) -> Settled:
        return Settled(self.rows[which], self.state.take(which), self.cut_short[which])


def select(problem: Problem, lines: LineSet, background: Background, most: Array, first: bool) -> Iterator[Settled]:
    """Work on signals with equal numbers of lines together, and yield them as they settle.

    most: (B,) the limit on the lines. first: whether the floor is only a guess. Most lines that stand on such a floor
    go once it is measured, so they are fitted roughly.
    """
    xp, count = problem.xp, len(problem)
    running, record, stalled = xp.ones(count, bool), xp.zeros(count, int), xp.zeros(count, int)
    coloured = background.floor.coloured if background.floor else ~running
    guessed = coloured & first
    quietest = xp.full(count, xp.inf)
    for round_ in itertools.count():
        changed = []
        for rows, start in lines.groups(problem, running):
            size, some = start.shape[1], problem.only(rows)
            crowded = budget.is_crowded(problem, size)
            patience = xp.where(coloured[rows] | budget.is_long(problem) | (size > DENSE), 1, _PATIENCE)
            room = (most[rows] - size) * (stalled[rows] < patience)
            dear = budget.is_dear(problem, size)
            rough = guessed[rows] | (dear and first)
            steps = xp.where(
                rough | crowded, budget.STEPS, xp.where(coloured[rows] & dear, budget.DEAR_STEPS, MOST_STEPS)
            )
            loudest = _SWAMPED * quietest[rows]
            terms = some, start, background.take(rows), room, loudest, steps, not round_
            state, moved, grown, new = where_quicker(start, some.effort, _move, *terms)
            quietest[rows] = xp.minimum(quietest[rows], state.fit.rss)
            last = round_ >= (budget.MOVES if crowded else _FIRST_MOVES if first else _MOST_MOVES)
            stalled[rows] += grown & (size < record[rows])
            record[rows] = xp.where(grown, xp.maximum(record[rows], size + 1 + size // _HEADWAY), record[rows])
            running[rows] = going = moved & (not last)
            done = xp.flatnonzero(~going)
            if new is not None and not last:
                changed.append(replace(new, row=rows[new.row]))
            if len(done):
                settled = Settled(rows, state, moved | rough | (state.fit.rss > loudest))
                yield settled if len(done) == len(rows) else settled.take(done)
        if not changed:
            return
        lines = LineSet.join(changed)


def _move(
    problem: Problem, start: Array, background: Background, room: Array, loudest: Array, steps: Array, hasty: bool
) -> tuple[Trials, Array, Array, LineSet | None]:
    """Fit a group's lines and make one round of moves: the fit, which signals changed and grew, and their new lines.

    room: (B,) how many lines each may gain. loudest: (B,) the `rss` past which it gains none.
    """
    problem = replace(problem, centred=start.shape[-1] == 1)
    level = background.floor_under(problem, start)
    fit = refine(problem, start, level, tol=TOLERANCE, hasty=hasty, most_steps=steps)
    moves = _Moves(Trials.of(problem, fit, background))
    moves.shrink(hasty)
    moves.grow(room * (fit.rss <= loudest))
    moves.drop_offsets()
    return moves.state, moves.changed, moves.grown, moves.lines() if bool(moves.changed.any()) else None


class _Moves:
    """One round's changes to a group. A signal takes only the first kind of move that applies to it."""

    def __init__(self, state: Trials) -> None:
        xp = state.problem.xp
        self.state, self.fitted = state, state.fit.lines
        self.kept = xp.ones(state.fit.losses.shape, bool)
        self.changed = xp.zeros(len(state.problem), bool)
        self.grown, self.idle_offsets = self.changed.copy(), ~self.kept
        self.added: list[tuple[Array, Array]] = []

    def lines(self) -> LineSet:
        """Of the signals that changed."""
        xp = self.state.problem.xp
        row, place = xp.nonzero(self.kept & self.changed[:, None])
        parts = [(row, self.fitted[row, place]), *self.added]
        return LineSet.of(*(xp.concatenate(column) for column in zip(*parts, strict=True)))

    def shrink(self, hasty: bool) -> None:
        problem, fit, noise = self.state.problem, self.state.fit, self.state.noise
        if not fit.size:
            return
        self.kept = ~_insignificant(problem, fit, noise)
        if problem.times is not None:  # a missing line can hide the offset, and cannot be found without it
            self.idle_offsets = ~self.kept & problem.pinned(fit.lines)
            self.kept |= self.idle_offsets
        self.changed = ~self.kept.all(axis=1)
        if hasty:
            self.changed |= doubtful(problem, fit, noise.background.floor_under(problem, fit.lines))
        if fit.lines.shape[-1] > 1 + problem.shape.last:
            idle = idle_parameters(problem, fit, *noise.under_all(fit.lines, as_left=True))
            idle &= ~self.changed[:, None, None]
            self.fitted = problem.xp.where(idle, problem.xp.nan, fit.lines)
            self.changed |= idle.any(axis=(1, 2))
        for move in (Trials.merges, Trials.pinnings, aliases.swaps):
            rows, state = self._unchanged(~self.changed)
            if state is not None:
                self._apply(rows, move(state))

    def grow(self, room: Array) -> None:
        """room: (B,) how many lines each signal may gain."""
        many = budget.are_many(self.state.problem, self.state.fit.size)  # then most peaks are far from what changed
        rows, state = self._unchanged((room > 0) & (~self.changed | many))
        if state is None:
            return
        xp = state.problem.xp
        found = peaks.find(state.problem, state.fit, state.residual, state.spectrum, state.noise)
        if not len(found.row):
            return
        found = found.take(xp.lexsort(xp.stack([-found.margin, 1.0 * found.row])))
        place = xp.arange(len(found.row)) - xp.searchsorted(found.row, found.row)
        found = found.take(xp.flatnonzero(place < room[rows[found.row]]))
        clear = found.take(xp.flatnonzero((found.margin > 1) & ~found.beside))
        self.added.append((rows[clear.row], clear.lines))
        self.grown[rows[clear.row]] = True
        self.changed |= self.grown
        # A merged pair leaves a peak on each side, and among few lines both split it alike.
        top = xp.searchsorted(found.row, found.row)
        apart = abs(state.problem.wrap(found.lines[:, FREQUENCY] - found.lines[top, FREQUENCY]))
        twin = (found.margin[top] > 1) & (apart > 0) & (apart < NEIGHBOURS) & (state.fit.size < REFITTED)
        unsure = found.take(xp.flatnonzero(~self.changed[rows[found.row]] & ~twin))
        unsure = unsure.take(budget.affordable(state.problem, unsure.row, unsure.margin))
        if len(unsure.row):
            additions = state.additions(unsure)
            self.grown[rows[additions.row]] = True
            self._apply(rows, additions)

    def drop_offsets(self) -> None:
        if self.state.problem.times is not None:
            dropped = self.idle_offsets & ~self.changed[:, None]
            self.kept &= ~dropped
            self.changed |= dropped.any(axis=1)

    def _unchanged(self, wanted: Array) -> tuple[Array, Trials | None]:
        rows = self.state.problem.xp.flatnonzero(wanted)
        if len(rows) == len(wanted):
            return rows, self.state
        return rows, self.state.take(rows) if len(rows) else None

    def _apply(self, rows: Array, exchange: Exchange | None) -> None:
        """Take each successful trial that is the best of those that share any of its lines."""
        if exchange is None or not len(exchange.row):
            return
        xp, size = self.state.problem.xp, self.kept.shape[1]
        row = rows[exchange.row]
        rank = xp.argsort(xp.argsort(exchange.margin, kind="stable")) + 1
        claims = row[:, None] * (size + 1) + (exchange.members if size else xp.zeros((len(row), 1), int))
        best = xp.zeros(len(self.changed) * (size + 1), xp.int32)
        xp.maximum.at(best, claims.ravel(), xp.repeat(rank, claims.shape[1]).astype(xp.int32))
        won = exchange.take(xp.flatnonzero((best[claims] == rank[:, None]).all(axis=1)))
        self.kept[rows[won.row, None], won.members] = False
        self.added.append((xp.repeat(rows[won.row], won.lines.shape[1]), won.lines.reshape(-1, won.lines.shape[2])))
        self.changed[rows[won.row]] = True


def _insignificant(problem: Problem, fit: Fit, noise: Noise) -> Array:
    """(B, K) the lines to drop at once. Of two neighbours, each of which may stand in for the other, only one."""
    xp, pinned = problem.xp, problem.pinned(fit.lines)
    width = half_width(fit.lines)
    before_next = problem.gaps(fit.lines) <= NEIGHBOURS + width + following(width)
    level, dof = noise.under_all(fit.lines, as_left=True)
    weak = margin(problem, fit.losses, level, dof, searched(problem, fit.size - 1, nearness(problem, fit))) < 0
    weak |= may_be_rounding(problem, fit.losses, fit.rss, noise.rounding_peaks(problem, fit.rss))
    standing = xp.where(pinned, xp.inf, fit.losses)
    both = before_next & weak & following(weak)
    stronger = standing > following(standing)
    return weak & ~(both & stronger) & ~preceding(both & ~stronger)
