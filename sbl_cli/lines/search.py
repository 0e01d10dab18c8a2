"""The search, from the spectrum's proposals to table rows.

Each round settles the lines over a fixed background, measures the floor anew, and then changes what is most in need
of it: a region's shape, the weights, or all lines at once. A signal leaves when a round has changed nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines import budget, bumps, candidates, error_bars, floor, pencil, regions, weights
from sbl_cli.lines import steps as jumps
from sbl_cli.lines.broad import Humps
from sbl_cli.lines.floor import Floor
from sbl_cli.lines.lineset import LineSet, padded
from sbl_cli.lines.noise import Background
from sbl_cli.lines.normal import DENSE
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.processes import Processes
from sbl_cli.lines.report import Remainder, Reporter
from sbl_cli.lines.reshape import reshape
from sbl_cli.lines.score import margin
from sbl_cli.lines.selection import select
from sbl_cli.lines.shapes import DECAYING, FREQUENCY, STEADY
from sbl_cli.lines.steps import Steps
from sbl_cli.lines.survey import Survey
from sbl_cli.lines.table import Table

Flat = TypeVar("Flat", LineSet, Humps)

_MOST_ROUNDS = 14
_FIRST_MOVES, _MOST_MOVES = 3, 200
_FIRST_LINES = 12
"""A round may double a signal's lines and add so many, before the floor gets its chance to explain them."""


@dataclass
class _State:
    """The signals that are still running, which are `rows` of the batch.

    given: their problem, with the weights that they came with. factors: (B, N) robust weights. tapered: (B,).
    restarted: (B,) whether the pencil has had its turn. history: (B, rounds) their numbers of components.
    """

    rows: Array
    given: Problem
    mix: Array | None
    lines: LineSet
    humps: Humps
    floor: Floor | None
    steps: Steps
    factors: Array
    tapered: Array
    restarted: Array
    history: Array
    tried: set[Hashable] = field(default_factory=set)

    @classmethod
    def first(cls, problem: Problem, lines: LineSet, level: Floor | None, mix: Array | None) -> _State:
        xp, count = problem.xp, len(problem)
        humps, factors = Humps.none(xp, problem.samples.shape[1]), xp.ones((count, problem.length))
        never, history = xp.zeros(count, bool), xp.zeros((count, 0), complex)
        return cls(
            xp.arange(count), problem, mix, lines, humps, level, Steps.none(count), factors, never, never, history
        )

    def weighted(self) -> Problem:
        """The problem under its present weights, and without its steps."""
        given, xp, factors = self.given, self.given.xp, self.factors
        if self.steps.sizes.any():
            given = given.with_samples(given.samples - self.steps.waveform(given))
        if bool(self.tapered.any()):
            factors = xp.where(self.tapered[:, None], factors * weights.taper(given), factors)
        if not bool((factors == 1).all()):
            whole = given.all_weights * factors[:, None]
            given = replace(given, weights=whole, mass=whole.sum(axis=2).mean(axis=1))
        return given if given.groups is None else given.with_samples(given.levelled(given.samples))

    def keep(self, wanted: Array) -> None:
        rows = self.given.xp.flatnonzero(wanted)
        self.lines, self.humps = _of_signals(self.lines, wanted), _of_signals(self.humps, wanted)
        self.given, self.floor = self.given.take(rows), self.floor and self.floor.take(rows)
        self.steps = self.steps.take(to_host(rows))
        for name in ("rows", "mix", "factors", "tapered", "restarted", "history"):
            setattr(self, name, None if (values := getattr(self, name)) is None else values[rows])


def search(
    problem: Problem,
    lines: LineSet,
    level: Floor | None,
    mix: Array | None,
    reference: float,
    robust: bool,
    if_plain: bool,
) -> Iterator[tuple[Array, Table, Remainder, Steps, list[Processes]]]:
    """From those first lines and floor: the rows that each round finishes, and what is reported of them.

    mix, reference: as `tabulate` takes them. robust: whether samples may lose weight.
    if_plain: leave the signals whose lines may depend on where the search starts.
    """
    state, xp = _State.first(problem, lines, level, mix), problem.xp
    long = budget.is_long(problem)
    for round_ in range(_MOST_ROUNDS):
        whole, humps, factors, count = state.weighted(), state.humps, state.factors, len(state.rows)
        problem, background = _without_humps(whole, humps, state.floor)
        before = _counts(state.lines.row, count)
        most = xp.minimum((4 if long else 2) * before + _FIRST_LINES, whole.most_lines)
        start = _with_offsets(problem, state.lines)
        groups = list(select(problem, start, background, most, _MOST_MOVES if round_ else _FIRST_MOVES))
        survey = Survey.of(problem, groups, background)
        waiting = xp.zeros(count, bool)
        crowded = budget.is_crowded(problem, survey.counts)
        growing = budget.is_growing(problem, before, survey.counts) & (round_ < _MOST_ROUNDS / 2 - 1)
        if state.given.extra is not None:
            state.given, waiting = error_bars.refitted(state.given, survey.residual, factors, survey.noise.dof)
        waiting = waiting | _reweigh(state, survey) if robust else waiting
        if bool(waiting.any()):
            survey = survey.reweighted(state.weighted())
        state.floor = (level := floor.measure(problem, survey.powers())) and level.after(
            state.floor if round_ else None
        )
        state.floor = state.floor and budget.under_clusters(state.floor, survey, growing)
        survey = replace(survey, noise=replace(survey.noise, background=replace(background, floor=state.floor)))
        state.lines, found = LineSet(survey.fitted.row, survey.fitted.lines), bumps.find(survey)

        moved = budget.has_moved(problem, before, survey.counts)
        unsettled = survey.cut_short & (moved | ~crowded)
        unsettled |= (survey.counts >= most) & (most < whole.most_lines)
        unsettled |= _floor_moved(survey, background, xp.where(moved | (round_ < 2), 4 / 3, 10))
        unsettled |= moved & (_counts(humps.row, count) > 0)  # a hump's waveform allows for the lines beside it
        unsettled |= waiting
        if if_plain:
            done = ~unsettled & candidates.are_plain(survey)
            yield from _reported(
                state, done, Reporter(reference, mix, state.given)(done, groups, survey, humps, found, factors)
            )
            return
        steps = state.steps.take(np.arange(count))
        if (
            round_ < _MOST_ROUNDS / 2
            and (stepped := jumps.update(state.steps, survey, humps, ~growing & ~crowded)).any()
        ):
            waiting = waiting | (moved_level := xp.asarray(stepped))
            _forget(state, moved_level & (not long) & xp.asarray((state.steps.places != steps.places).any(axis=1)))
            unsettled |= waiting
        growing = growing | (survey.counts >= most) & (most < whole.most_lines) & (before > DENSE)
        waiting = waiting | growing  # lines that are still missing would pass for humps
        if not round_:
            waiting = waiting | _mostly_noise(survey) | survey.cut_short & ~survey.noise.coloured
        if whole.shape is STEADY:
            unsettled |= waiting | _reshape(state, survey, found, waiting | crowded) & ~crowded
        unsettled |= (leaking := weights.leaks(survey) & ~state.tapered & (~unsettled | (round_ > 1)))
        state.tapered = state.tapered | leaking
        # A signal that keeps coming back to the same numbers of components and weights is going round in circles.
        numbers = survey.counts + 1 / (1 + _counts(humps.row, count)) + 1j * problem.mass
        state.history = xp.concatenate([state.history, numbers[:, None]], axis=1)
        unsettled &= ((state.history == numbers[:, None]).sum(axis=1) < 3) | leaking
        unsettled |= _restart(state, survey, whole, ~unsettled & (_counts(humps.row, count) > 0), ~unsettled)
        done = ~unsettled | (round_ == _MOST_ROUNDS - 1)
        if bool(done.any()):
            yield from _reported(
                state, done, Reporter(reference, state.mix, state.given)(done, groups, survey, humps, found, factors)
            )
        if bool(done.all()):
            return
        state.keep(~done)


def _reported(
    state: _State, done: Array, report: tuple[Table, Remainder, list[Processes]]
) -> Iterator[tuple[Array, Table, Remainder, Steps, list[Processes]]]:
    table, remainder, processes = report
    steps = state.steps.take(to_host(done)) if state.steps.sizes.any() else Steps.none(0)
    processes = [part.among(state.rows) for part in processes]
    yield state.rows[done], replace(table, row=state.rows[table.row]), remainder.take(done), steps, processes


def _forget(state: _State, fresh: Array) -> None:
    """Drop the components, floor and weights of the signals that are marked."""
    state.lines, state.humps = state.lines.take(~fresh[state.lines.row]), state.humps.take(~fresh[state.humps.row])
    state.factors, state.tapered = state.given.xp.where(fresh[:, None], 1, state.factors), state.tapered & ~fresh
    state.floor = state.floor and replace(state.floor, coloured=state.floor.coloured & ~fresh)


def _with_offsets(problem: Problem, lines: LineSet) -> LineSet:
    """At uneven times, where no peak proposes a real signal's offset, and its aliases would fill the band."""
    if not problem.real or problem.times is None:
        return lines
    xp = problem.xp
    rows = xp.flatnonzero(_counts(lines.row[lines.lines[:, FREQUENCY] == 0], len(problem)) == 0)
    return LineSet.join([lines, LineSet.of(rows, problem.shape.lines(xp.zeros(len(rows))))])


def _without_humps(whole: Problem, humps: Humps, level: Floor | None) -> tuple[Problem, Background]:
    if not len(humps):
        return whole, Background(level)
    samples = whole.samples - humps.waveform(whole, *padded(humps.row, len(whole)))
    count = whole.count - scatter_sums(humps.dof, humps.row, len(whole)) / whole.per_sample
    return replace(whole, samples=samples, count=count), Background(level, humps.on_axis(whole))


def _floor_moved(survey: Survey, before: Background, factor: Array) -> Array:
    """(B,) whether it has, at any frequency, by more than twice its standard error and by that (B,) factor."""
    xp, noise = survey.problem.xp, survey.noise
    if before.floor is None and noise.background.floor is None:
        return xp.zeros(len(noise.variance), bool)
    where = xp.arange(len(noise.variance))[:, None], xp.asarray(noise.layout.centres)
    (new, dof), (old, _) = noise.floor_at(*where), replace(noise, background=before).floor_at(*where)
    return (xp.log(new / old) ** 2 > xp.maximum(4 / dof, xp.log(factor[:, None]) ** 2)).any(axis=1)


def _mostly_noise(survey: Survey) -> Array:
    """(B,) whether the floor leaves most of the lines insignificant. They go before any shape is tried."""
    problem, fitted, noise = survey.problem, survey.fitted, survey.noise
    if noise.background.floor is None:
        return noise.coloured
    weak = margin(problem, fitted.heights * problem.snapshots, *noise.under(fitted.row, fitted.lines), problem.span) < 0
    return (2 * _counts(fitted.row[weak], len(problem)) > survey.counts) & noise.coloured


def _reweigh(state: _State, survey: Survey) -> Array:
    """(B,) whose weights have changed enough to matter: by a tenth in all, or by half in any sample."""
    xp, factors = state.given.xp, weights.robust(survey, state.given, state.factors)
    if factors is None and bool((state.factors == 1).all()):
        return xp.zeros(len(state.rows), bool)
    factors = xp.ones(state.factors.shape) if factors is None else factors
    change = abs(xp.log(factors / state.factors))
    changed = (change.max(axis=1) > 1.5) | (change.mean(axis=1) > 0.1)
    changed &= (change.max(axis=1) > 3) | (state.history.shape[1] < 4)  # later, only a gross change counts
    if state.given.times is None:  # lines that are solved among their neighbours need weights that leak little
        changed &= (survey.counts <= DENSE) | ((factors < weights.SET_ASIDE).mean(axis=1) < 0.01)
    state.factors = xp.where(changed[:, None], factors, state.factors)
    return changed


def _reshape(state: _State, survey: Survey, found: list[bumps.Bump], waiting: Array) -> Array:
    xp, noise, skipped = state.given.xp, survey.noise, to_host(waiting)
    doubtful = [region for region in regions.find(survey, state.humps, found) if not skipped[region.row]]
    doubtful = regions.affordable(doubtful, survey)
    if not (doubtful := doubtful and regions.untried(doubtful, survey, state.humps, state.rows, state.tried)):
        return waiting
    state.lines, humps, changed = reshape(survey, state.humps, doubtful)
    # A hump that fills its window leaves the noise there unmeasured.
    quietest = noise.floor_at(xp.arange(len(waiting))[:, None], xp.asarray(noise.layout.centres))[0].min(axis=1)
    state.humps = replace(humps, noise=xp.maximum(humps.noise, quietest[humps.row]))
    return changed


def _restart(state: _State, survey: Survey, whole: Problem, humped: Array, settled: Array) -> Array:
    """(B,) which of the `settled` signals start again from the pencil's lines."""
    strained = humped | settled & (survey.noise.coloured | (survey.counts > 3) & (whole.shape is DECAYING))
    wanted = strained & ~state.restarted & weights.measurable(survey.noise)
    if not bool(wanted.any()):
        return wanted
    state.restarted, lines = state.restarted | wanted, pencil.restarts(survey, state.given, wanted)
    fresh = _counts(lines.row, len(wanted)) > 0
    _forget(state, fresh)
    state.lines = LineSet.join([state.lines, lines])
    return fresh


def _counts(row: Array, count: int) -> Array:
    xp = namespace(row)
    return scatter_sums(xp.ones(len(row)), row, count).astype(int) if len(row) else xp.zeros(count, int)


def _of_signals(flat: Flat, wanted: Array) -> Flat:
    flat = flat.take(wanted[flat.row])
    return replace(flat, row=(wanted.cumsum() - 1)[flat.row])
