"""The search, from the first lines to table rows.

Each round settles the lines over a fixed background, and then revises that background: the weights, the floor, the
steps and the shapes. A signal leaves when a round has changed nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.handover import is_small, where_quicker
from sbl_cli.devices.tuning import weighed
from sbl_cli.lines.background import bumps, error_bars, glitches, steps, weights
from sbl_cli.lines.background.state import State
from sbl_cli.lines.counting import budget
from sbl_cli.lines.counting.selection import select
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence import floor
from sbl_cli.lines.evidence.score import LINK
from sbl_cli.lines.fitting.normal import DENSE
from sbl_cli.lines.model.lineset import LineSet, counts
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import DECAYING, FREQUENCY, STEADY
from sbl_cli.lines.reshaping import regions
from sbl_cli.lines.reshaping.reshape import reshape
from sbl_cli.lines.rows.report import Report, report
from sbl_cli.lines.starts import candidates, combs, pencil

_MOST_ROUNDS = 14
"""A cap, which only signals with dozens of broad and crowded lines reach. Steps and bulk growth get the first half."""

_MOST_REWEIGHTINGS = 5
"""So that rounds are left to settle the rest. A hump and its weights can chase each other for ever, as at a dip."""

_FIRST_LINES = 12
"""A round may double a few lines, or quadruple many, and add so many, before the floor can explain them instead."""

_SHORT = 128
"""Past so many samples, kernels save next to nothing on lines in white noise, and are not compiled for them."""


def search(state: State, reference: float, robust: bool, if_plain: bool) -> list[Report]:
    """What each round finishes.

    reference: as `tabulate` takes it. robust: whether samples may lose weight.
    if_plain: leave out a signal as soon as its lines may depend on where the search started.
    """
    reports: list[Report] = []
    while True:
        if is_small(state.rows, effort := state.given.effort):
            return reports + where_quicker(state.rows, effort, search, state, reference, robust, if_plain)
        simple = if_plain or not (state.history.size or state.floor)
        with weighed(0 if simple and state.given.length > _SHORT else 1):
            round_ = _Round(state, robust)
            wanted = candidates.are_plain(round_.survey) if if_plain else state.given.xp.ones(len(state.rows), bool)
            again = round_.revise(wanted)
            reports += round_.report(wanted & ~again, reference)
        if not bool((again := wanted & again).any()):
            return reports
        del round_  # before the next takes as much memory again
        state.keep(again)


class _Round:
    """On creation, the lines are settled, and the weights and the floor are measured from what they leave.

    Each of these is (B,):
    reweighted: the weights are no longer those that the lines were fitted to.
    capped: it has as many lines as this round allows. unfinished: the lines themselves call for another round.
    growing: lines are still being found in bulk, and those that are missing would pass for humps or steps.
    """

    def __init__(self, state: State, robust: bool) -> None:
        self.state, self.number = state, state.history.shape[1]
        self.humps, self.factors = state.humps, state.factors
        problem, background = state.for_lines()
        xp, before = problem.xp, counts(state.lines.row, len(problem))
        growth = xp.where(budget.is_long(problem) | (before > DENSE) & (self.number > 0), 4, 2)
        most = xp.minimum(growth * before + _FIRST_LINES, state.given.most_lines)
        self.groups = list(select(problem, _with_offsets(problem, state.lines), background, most, not self.number))
        survey, self.mass = Survey.of(problem, self.groups, background), problem.mass
        state.lines = LineSet(survey.fitted.row, survey.fitted.lines)

        survey, mended = _mend(state, survey) if robust else (survey, most < 0)
        self.reweighted = _reweigh(state, survey, robust) | mended
        if bool(self.reweighted.any()):
            survey = survey.reweighted(state.weighted())
        self.growing = budget.is_growing(problem, before, survey.counts) & self.early
        measured = floor.measure(problem, survey.powers())
        state.floor = measured and budget.under_clusters(
            measured.after(state.floor if self.number else None), survey, self.growing
        )
        self.survey = survey.over(state.floor)
        self.bumps = bumps.find(self.survey)

        self.crowded = budget.is_crowded(problem, survey.counts)
        moved = budget.has_moved(problem, before, survey.counts)
        self.capped = (survey.counts >= most) & (most < state.given.most_lines)
        filling = self.capped | budget.are_many(problem, survey.counts) & moved & (survey.counts > before) & self.early
        if bool(filling.any()):  # the teeth of a comb stand apart, and lines that are fitted to a hump do not
            apart = counts(survey.fitted.row[self.survey.neighbours[1] > LINK], len(problem))
            self.growing = self.growing | filling & (4 * apart > 3 * survey.counts)
        if bool((many := (survey.counts > DENSE) & ~self.growing).any()):  # those on a hump are slow to fit again
            spent = many & _mostly_noise(self.survey)
            state.lines = state.lines.take(~(spent[state.lines.row] & self.survey.weak))
        self.unfinished = self.capped | survey.cut_short & (moved | ~self.crowded)
        self.unfinished |= self.survey.noise.floor_differs(background, xp.where(moved | (self.number < 2), 4 / 3, 10))

    @property
    def early(self) -> bool:
        return self.number < _MOST_ROUNDS // 2

    def revise(self, wanted: Array) -> Array:
        """Change the steps, the shapes or the taper, or start again. Returns which of the `wanted` signals go on."""
        state, survey = self.state, self.survey
        self.growing |= ~wanted
        waiting = self.growing | self._move_steps() if self.early else self.growing
        leaking = self._taper()
        waiting = waiting | leaking
        again = self.unfinished | self.reweighted | waiting
        if state.given.shape is STEADY:
            if not self.number:  # the first floor and weights have yet to take their share of the lines
                waiting |= self.reweighted | survey.cut_short & ~survey.noise.coloured | _mostly_noise(survey)
                for row, comb in combs.refits(survey, wanted & survey.noise.coloured):
                    state.adopt(row, comb.fitted.lines[~comb.weak], comb.noise.background.floor)
                    waiting[row] = True
            again |= waiting | self._reshape(~(waiting | self.crowded))
        again = again & ~self._circling(waiting) | leaking | self.capped
        again |= self._restart(~again | (not self.early))
        return again & (self.number < _MOST_ROUNDS - 1)

    def report(self, done: Array, reference: float) -> list[Report]:
        if not bool(done.any()):
            return []
        return [report(self.state, done, reference, self.groups, self.survey, self.humps, self.bumps, self.factors)]

    def _move_steps(self) -> Array:
        state, xp = self.state, self.state.given.xp
        places, sizes = state.steps.places.copy(), state.steps.sizes.copy()
        moved = steps.update(state.steps, self.survey, self.humps, ~self.growing & ~self.crowded)
        new = ((state.steps.places != places) | (abs(state.steps.sizes - sizes) > abs(sizes) / 10)).any(axis=1)
        if new.any() and not budget.is_long(state.given):
            state.forget(xp.asarray(new))  # what stood in for a step, or for part of one, would hide lines
        return xp.asarray(moved)

    def _taper(self) -> Array:
        """(B,) which signals get the taper now."""
        state, survey = self.state, self.survey
        among = ~state.tapered & ~self.growing & weights.measurable(survey.noise)
        new = weights.leaks(survey.problem, state.floor, among, lambda rows: survey.residual_with(rows, survey.weak))
        state.tapered = state.tapered | new
        return new

    def _reshape(self, ready: Array) -> Array:
        """(B,) which of the signals that are `ready` have a better description."""
        state, survey, xp, wanted = self.state, self.survey, self.state.given.xp, to_host(ready)
        found = [region for region in regions.find(survey, state.humps, self.bumps) if wanted[region.row]]
        if not (found := regions.untried(found, survey, state)):
            return xp.zeros(len(ready), bool)
        concerned = np.zeros(len(wanted), bool)  # a few of a batch, and only they need leave a GPU
        concerned[[region.row for region in found]] = concerned[to_host(state.humps.row)] = True
        number, concerned = concerned.cumsum() - 1, xp.asarray(concerned)
        found = [region._replace(row=int(number[region.row])) for region in found]
        terms = survey.among(concerned), state.humps.among(concerned), found
        lines, humps, better = where_quicker(ready, len(found) * survey.residual[0].size, reshape, *terms)
        rows, changed, ready = xp.flatnonzero(concerned), xp.zeros(len(ready), bool), ready & concerned
        lines, state.humps = replace(lines, row=rows[lines.row]), replace(humps, row=rows[humps.row])
        changed[rows] = better
        state.lines = LineSet.join([state.lines.take(~ready[state.lines.row]), lines.take(ready[lines.row])])
        if state.floor and bool((stale := changed & state.floor.coloured).any()):
            state.floor = _measured_again(replace(state), state.floor, stale)
        return changed

    def _circling(self, waiting: Array) -> Array:
        """(B,) whether this is the third round with the same weights and about as many components, and no `waiting`."""
        state, xp = self.state, self.state.given.xp
        humps = xp.where(waiting, xp.nan, counts(self.humps.row, len(state.rows)))
        now = xp.stack([self.survey.counts, humps, self.mass], axis=1)[:, None]
        past = state.history = xp.concatenate([state.history, now], axis=1)
        same = ~budget.has_moved(state.given, past[..., 0], now[..., 0]) & (past[..., 1:] == now[..., 1:]).all(axis=2)
        return same.sum(axis=1) >= 3

    def _restart(self, due: Array) -> Array:
        """(B,) which of the signals that are `due`, by settling or by failing to, start from the pencil's lines."""
        state, survey = self.state, self.survey
        humped = counts(self.humps.row, len(due)) > 0
        strained = humped | survey.noise.bumpy | (survey.counts > 3) & (state.given.shape is DECAYING)
        wanted = due & strained & ~state.restarted & weights.measurable(survey.noise)
        if not bool(wanted.any()):
            return wanted
        state.restarted, lines = state.restarted | wanted, pencil.restarts(survey, state.given, wanted)
        state.forget(fresh := counts(lines.row, len(wanted)) > 0)
        state.lines = LineSet.join([state.lines, lines])
        return fresh


def _with_offsets(problem: Problem, lines: LineSet) -> LineSet:
    """At uneven times, where no peak proposes a real signal's offset, and its aliases would fill the band."""
    if not problem.real or problem.times is None:
        return lines
    xp = problem.xp
    rows = xp.flatnonzero(counts(lines.row[lines.lines[:, FREQUENCY] == 0], len(problem)) == 0)
    return LineSet.join([lines, LineSet.of(rows, problem.shape.lines(xp.zeros(len(rows))))])


def _mostly_noise(survey: Survey) -> Array:
    """(B,) whether the floor leaves most of the lines insignificant."""
    noise = survey.noise
    if noise.background.floor is None:
        return noise.coloured
    return (2 * counts(survey.fitted.row[survey.weak], len(survey.problem)) > survey.counts) & noise.coloured


def _measured_again(state: State, old: floor.Floor, stale: Array) -> floor.Floor:
    """The `stale` floors still hold what new components now explain, and would make those look weak."""
    state.keep(stale)
    problem, background = state.for_lines()
    measured = floor.measure(problem, Survey.of_lines(problem, state.lines, background, 0).powers())
    new = old.take(problem.xp.arange(len(stale)))
    new.coloured[stale] = False
    if measured:
        new.put(stale, measured.after(state.floor))
    return new


def _mend(state: State, survey: Survey) -> tuple[Survey, Array]:
    """The survey with its glitches revised; and (B,) whose have changed. Their weights start again."""
    old = state.glitches
    state.glitches, mended = glitches.revised(survey, state.given, old)
    if bool(mended.any()):
        survey = survey.without(state.glitches if old is None else state.glitches - old)
        state.factors = state.given.xp.where(mended[:, None], 1, state.factors)
    return survey, mended


def _reweigh(state: State, survey: Survey, robust: bool) -> Array:
    """(B,) whose weights have changed enough to matter: by a tenth in all, or by a factor of e^1.5 in any sample."""
    xp, refitted = state.given.xp, state.given.xp.zeros(len(state.rows), bool)
    if state.given.extra is not None:
        state.given, refitted = error_bars.refitted(state.given, survey.residual, state.factors, survey.noise.dof)
    factors = weights.robust(survey, state.given, state.factors, state.history.size > 0) if robust else None
    if factors is None and bool((state.factors == 1).all()):
        return refitted
    factors = xp.ones((1, 1)) if factors is None else factors
    change = abs(xp.log(factors / state.factors))
    changed = (change.max(axis=1) > 1.5) | (change.mean(axis=1) > 0.1)
    if state.given.times is None:  # lines that are solved among their neighbours need weights that leak little
        changed &= (survey.counts <= DENSE) | ((factors < weights.SET_ASIDE).mean(axis=1) < 0.01)
    masses = state.history[..., -1]
    changed &= ((masses[:, 1:] != masses[:, :-1]).sum(axis=1) < _MOST_REWEIGHTINGS) | (state.factors == 1).all(axis=1)
    state.factors = xp.where(changed[:, None], factors, state.factors)
    return changed | refitted
