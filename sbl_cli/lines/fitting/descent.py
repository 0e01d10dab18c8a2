"""Levenberg-Marquardt on the lines' frequencies, decays and drifts, with the gaps that close lines must keep."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from math import inf, pi

import numpy as np

from sbl_cli.devices import Array, compiled, namespace
from sbl_cli.devices.handover import is_small, where_quicker
from sbl_cli.devices.tuning import progress
from sbl_cli.lines.fitting import strides
from sbl_cli.lines.fitting.fit import Fit, evaluate
from sbl_cli.lines.fitting.normal import FIXED, Windows, diagonal
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import CLOSEST, Problem, following, preceding
from sbl_cli.lines.model.shapes import DECAY, FREQUENCY, PARAMETERS, STEADY, mean_envelope, value_of

APART = 0.8
"""Bins that windows at uneven times let no lines close beyond: there, pairs that cancel would never be merged."""

_MOST_COMPILED, _MOST_TERMS = 64, 1 << 20
"""Lines, and terms of the sums over samples, past which matrix products and transforms outrun the compiled loops."""


@dataclass
class _Course(Columns):
    """How each signal's fit is going. noise, goal, most_steps: as `refine` takes them. gain: its last fall in `rss`."""

    noise: Array
    goal: Array
    most_steps: Array
    damping: Array
    gain: Array


def refine(
    problem: Problem,
    lines: Array,
    noise: Array,
    *,
    tol: float,
    goal: Array | float = inf,
    hasty: bool = False,
    most_steps: Array | int = strides.MOST_STEPS,
) -> Fit:
    """Move the (B, K, P) ascending lines until a step would gain none of them `tol` of log likelihood.

    noise: (B, K or 1) the level under each line, where that is below the mean of the residual.
    goal: (B,) give up on a signal as soon as its `rss` is seen not to get below this.
    hasty: stop early where a line is `doubtful`, since the fit will be done again without it.
    """
    if compiles(problem, lines):
        from sbl_cli.lines.fitting.compiled import descent

        progress()
        return descent.refine(problem, lines, noise, tol, goal, hasty, most_steps)
    zeros = problem.xp.zeros(len(problem))
    course = _Course(noise, zeros + goal, zeros + most_steps, zeros + strides.FIRST_DAMPING, zeros + strides.UNKNOWN)
    return where_quicker(lines, problem.effort, _descend, problem, lines.copy(), None, course, 0, tol, hasty)


def compiles(problem: Problem, lines: Array) -> bool:
    """Whether the fit takes its compiled form."""
    count = lines.shape[1]
    if not (problem.xp is np and compiled() and problem.times is None and problem.groups is None):
        return False
    terms = problem.length * count * (1 + count // 2 * bool(problem.touched))
    return problem.snapshots == 1 and 0 < count <= _MOST_COMPILED and terms <= _MOST_TERMS


def _descend(
    problem: Problem, lines: Array, fit: Fit | None, course: _Course, first: int, tol: float, hasty: bool
) -> Fit:
    """From step `first` on. Signals leave as they finish, and the last few of a GPU's go on by themselves."""
    xp, rows = problem.xp, problem.xp.arange(len(problem))
    best = fit = fit or evaluate(problem, lines)
    for taken in itertools.count(first) if best.size else ():
        progress()
        level = xp.minimum((fit.rss / problem.dof(fit.size))[:, None], course.noise)
        level = xp.maximum(level, problem.least_noise[:, None])
        step, falls, least = _step(problem, fit, course.damping, level)
        promised, nats = falls.sum(axis=1), falls / level
        nats = xp.minimum(nats.max(axis=1), abs(nats.sum(axis=1)))  # the parts of a close pair cancel
        going = strides.pays(nats, promised, course.gain, course.damping, tol) & (taken < course.most_steps)
        if hasty:
            going &= strides.is_urgent(nats, taken) | ~doubtful(problem, fit, course.noise)
        going &= strides.lowest_hoped(fit.rss, promised, taken) < course.goal
        if not bool(going.all()):
            if fit is not best:
                best.put(rows, fit)
            keep = xp.flatnonzero(going)
            if not len(keep):
                break
            problem, fit, course = problem.take(keep), fit.take(keep), course.take(keep)
            rows, step, least = rows[keep], step[keep], None if least is None else least[keep]
            if is_small(rows, effort := problem.effort):
                best.put(rows, where_quicker(rows, effort, _descend, problem, None, fit, course, taken, tol, hasty))
                break
        tried = evaluate(problem, _moved(problem, fit.lines, step, least), fit.amplitudes)
        better = tried.rss < fit.rss
        if fit.lines.shape[-1] > 1:
            new, old = (_powers(problem, each).max(axis=1) for each in (tried, fit))
            better &= new < xp.maximum(old, strides.MOST_CANCELLING)
        course.gain = xp.where(better, fit.rss - tried.rss, strides.UNKNOWN)
        course.damping = strides.next_damping(course.damping, better)
        if len(worse := xp.flatnonzero(~better)):
            tried.put(worse, fit.take(worse))
        fit, best = tried, tried if len(rows) == len(best.rss) else best
    return best


def _powers(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's, over the signal's."""
    return fit.powers * mean_envelope(fit.lines) * (problem.per_sample / problem.snapshots)


def doubtful(problem: Problem, fit: Fit, noise: Array) -> Array:
    """(B,) whether a line is no more than a peak of the noise, which is as `refine` takes it."""
    level = problem.xp.minimum((fit.rss / problem.dof(fit.size))[:, None], noise)
    return (fit.losses < strides.noise_peak(problem) * level).any(axis=1)


def closest(problem: Problem, fit: Fit, level: Array) -> Array:
    """(B, K) the bins to keep between each steady line and the next, in noise of that (B, K or 1) level."""
    xp, amplitudes = problem.xp, fit.amplitudes
    middle = amplitudes * xp.exp(2j * pi * (problem.middle + problem.first) * fit.lines[:, None, :, FREQUENCY])
    overlap = xp.sinc(xp.minimum(problem.gaps(fit.lines), 1))[:, None]
    if problem.cyclic and problem.length % 2 == 0:
        # In the middle of the record, an atom changes sign from one turn of the axis to the next.
        overlap[..., -1] *= -1
    power = abs(middle) ** 2 + abs(following(middle)) ** 2 + 2 * overlap * (middle * following(middle).conj()).real
    return strides.resolved(power.sum(axis=1) * (problem.mass * problem.per_sample**2)[:, None], level)


def steady_gaps(problem: Problem, lines: Array) -> Array:
    """(B, K) bins to the next line, or infinity unless both are steady: other shapes may share a frequency."""
    gaps = problem.gaps(lines)
    if lines.shape[-1] == 1:
        return gaps
    steady = STEADY.describes(lines)
    return problem.xp.where(steady & following(steady), gaps, problem.xp.inf)


def _step(problem: Problem, fit: Fit, damping: Array, level: Array) -> tuple[Array, Array, Array | None]:
    """The damped Gauss-Newton step of the lines, each one's part of the fall in `rss`, and the gaps it must leave."""
    xp, windows = problem.xp, Windows.of(problem, fit.size)
    curvature, gradient = fit.curvature.copy(), fit.gradient[..., None]
    diagonal(curvature)[...] *= (1 + damping)[:, None, None]
    step = windows.by_line(xp.linalg.solve(curvature, gradient)[..., 0])
    least = None
    if fit.size > 1 and problem.shape is STEADY:
        gaps = steady_gaps(problem, fit.lines)
        least = strides.least_left(gaps)
        if crowded := problem.times is not None and windows.index is not None:
            least = xp.maximum(least, xp.minimum(gaps, APART))
        reach = abs(step[..., FREQUENCY]) / (2 * pi)
        near = gaps - reach - following(reach) < strides.PRESSED * strides.ALWAYS_ALLOWED
        close = xp.flatnonzero(near.any(axis=1) | crowded)
        if len(close):
            limit = xp.minimum(closest(problem.take(close), fit.take(close), level[close]), gaps[close])
            least[close] = xp.maximum(least[close], limit)
            # Two lines that are pressed together move as one, or else their fit crawls.
            pressed = (gaps < strides.PRESSED * least) & (following(step[..., FREQUENCY]) < step[..., FREQUENCY])
            rows = xp.flatnonzero(pressed.any(axis=1))
            if len(rows):
                tied, pressed = curvature[rows], windows.gather(pressed[rows])
                width = pressed.shape[-1]
                tied[..., :width, :width] += _springs(pressed, diagonal(tied)[..., :width])
                step[rows] = windows.by_line(xp.linalg.solve(tied, gradient[rows])[..., 0])
    return step / (2 * pi), (step * windows.by_line(fit.gradient)).sum(axis=2), least


def _springs(pressed: Array, own: Array) -> Array:
    """Curvature that ties each pressed line to the next, where `own` is the diagonal that it adds to."""
    xp = namespace(own)
    own = xp.where(own < FIXED, own, 0)
    stiffness = strides.STIFFNESS * pressed * (own + following(own))
    difference = xp.roll(xp.eye(own.shape[-1]), 1, axis=1) - xp.eye(own.shape[-1])
    return difference.T @ (stiffness[..., None] * difference)


def _moved(problem: Problem, lines: Array, step: Array, least: Array | None) -> Array:
    """The lines after a step that is cut short where it is too long, or would leave gaps under `least`."""
    xp, n, parameters = problem.xp, problem.length, lines.shape[-1]
    frequency, decay, drift = (step[..., kind] if kind < parameters else 0.0 for kind in range(PARAMETERS))
    moved = lines + step * strides.share_taken(frequency, decay, drift, value_of(lines, DECAY))[..., None]
    if parameters > 1:
        decay = xp.clip(moved[..., DECAY], strides.FASTEST_GROWTH, n / 4)
        moved[..., DECAY] = xp.where(xp.isnan(lines[..., DECAY]), xp.nan, decay)
    for _ in range(0 if least is None else strides.PARTINGS if problem.times is None else 30):
        overlap = xp.maximum(least - steady_gaps(problem, moved), 0)
        if not bool((overlap > strides.TOUCHING).any()):
            break
        overlap *= overlap > strides.TOUCHING
        moved[..., FREQUENCY] += (preceding(overlap) - overlap) / 2
    if problem.real:
        inside = xp.clip(moved[..., FREQUENCY], CLOSEST, n / 2 - CLOSEST if problem.times is None else xp.inf)
        moved[..., FREQUENCY] = xp.where(problem.pinned(lines), lines[..., FREQUENCY], inside)
    return moved
