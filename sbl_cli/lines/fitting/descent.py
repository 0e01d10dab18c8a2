"""Levenberg-Marquardt on the lines' frequencies, decays and drifts, with the gaps that close lines must keep."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from math import inf, log, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.handover import is_small, where_quicker
from sbl_cli.devices.tuning import progress
from sbl_cli.lines.fitting.fit import Fit, evaluate
from sbl_cli.lines.fitting.normal import FIXED, Windows, diagonal
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import CLOSEST, Problem, following, preceding
from sbl_cli.lines.model.shapes import DECAY, FREQUENCY, STEADY, mean_envelope, value_of
from sbl_cli.spectrum.step import squared

_LONGEST_STEP = 0.4
"""Bins. A line's likelihood is concave out to 0.41 bins from its peak."""

MOST_STEPS, _HASTY_STEPS = 40, 6
"""Caps on a fit, and on one that will be done again. Lines that stand apart take two or three steps."""

_UNKNOWN = 1e100
"""The gain of a step that was not taken."""

_MOST_CANCELLING = 6.0
"""The most power that a step may give one line, over the signal's: beyond it lines grow without end and cancel."""

_RESOLUTION, _ALWAYS_ALLOWED = 1.8, 0.35
"""See `closest`. Both gave the most exact results on simulated pairs from a quarter to half a bin apart."""

APART = 0.8
"""Bins that windows at uneven times let no lines close beyond: there, pairs that cancel would never be merged."""

FASTEST_GROWTH = -0.5
"""Of a line with a negative decay: 27 dB over the record."""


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
    most_steps: Array | int = MOST_STEPS,
) -> Fit:
    """Move the (B, K, P) ascending lines until a step would gain none of them `tol` of log likelihood.

    noise: (B, K or 1) the level under each line, where that is below the mean of the residual.
    goal: (B,) give up on a signal as soon as its `rss` is seen not to get below this.
    hasty: stop early where a line is `doubtful`, since the fit will be done again without it.
    """
    zeros = problem.xp.zeros(len(problem))
    course = _Course(noise, zeros + goal, zeros + most_steps, zeros + 1e-4, zeros + _UNKNOWN)
    return where_quicker(lines, problem.effort, _descend, problem, lines.copy(), None, course, 0, tol, hasty)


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
        going = (nats > tol) & (course.gain * nats > 0.2 * tol * promised) & (promised > 0)
        going &= (course.damping < 1e3) & (taken < course.most_steps)
        if hasty:
            going &= (nats > 1) & (taken < _HASTY_STEPS) | ~doubtful(problem, fit, course.noise)
        going &= fit.rss - (5 if taken else 10) * promised < course.goal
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
            better &= new < xp.maximum(old, _MOST_CANCELLING)
        course.gain = xp.where(better, fit.rss - tried.rss, _UNKNOWN)
        course.damping = xp.where(better, course.damping / 10, xp.maximum(course.damping * 30, 0.03))
        if len(worse := xp.flatnonzero(~better)):
            tried.put(worse, fit.take(worse))
        fit, best = tried, tried if len(rows) == len(best.rss) else best
    return best


def _powers(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's, over the signal's."""
    return squared(fit.amplitudes).sum(axis=1) * mean_envelope(fit.lines) * (problem.per_sample / problem.snapshots)


def doubtful(problem: Problem, fit: Fit, noise: Array) -> Array:
    """(B,) whether a line is no more than a peak that noise has in one record of three. noise: as `refine` takes it."""
    peak = problem.snapshots + (log(problem.span) + 2) * problem.snapshots**0.3
    return (fit.losses < peak * problem.xp.minimum((fit.rss / problem.dof(fit.size))[:, None], noise)).any(axis=1)


def closest(problem: Problem, fit: Fit, level: Array) -> Array:
    """(B, K) the bins to keep between each steady line and the next, in noise of that (B, K or 1) level.

    Closer than (720·σ²/E)^¼/π, a pair of energy E changes by less than the noise, so that nothing but chance would
    stop it from closing up with ever larger amplitudes that cancel.
    """
    xp, amplitudes = problem.xp, fit.amplitudes
    middle = amplitudes * xp.exp(2j * pi * (problem.middle + problem.first) * fit.lines[:, None, :, FREQUENCY])
    overlap = xp.sinc(xp.minimum(problem.gaps(fit.lines), 1))[:, None]
    if problem.cyclic and problem.length % 2 == 0:
        # In the middle of the record, an atom changes sign from one turn of the axis to the next.
        overlap[..., -1] *= -1
    power = abs(middle) ** 2 + abs(following(middle)) ** 2 + 2 * overlap * (middle * following(middle).conj()).real
    pair = power.sum(axis=1) * (problem.mass * problem.per_sample**2)[:, None]
    return xp.clip(_RESOLUTION * (level / xp.maximum(pair, 1e-100)) ** 0.25, CLOSEST, _ALWAYS_ALLOWED)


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
        least = xp.clip(0.3 * gaps, CLOSEST, 1)  # a step may close no more than 70% of a gap
        if crowded := problem.times is not None and windows.index is not None:
            least = xp.maximum(least, xp.minimum(gaps, APART))
        reach = abs(step[..., FREQUENCY]) / (2 * pi)
        close = xp.flatnonzero((gaps - reach - following(reach) < 1.02 * _ALWAYS_ALLOWED).any(axis=1) | crowded)
        if len(close):
            limit = xp.minimum(closest(problem.take(close), fit.take(close), level[close]), gaps[close])
            least[close] = xp.maximum(least[close], limit)
            # Two lines that are pressed together move as one, or else their fit crawls.
            pressed = (gaps < 1.02 * least) & (following(step[..., FREQUENCY]) < step[..., FREQUENCY])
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
    stiffness = 1e4 * pressed * (own + following(own))
    difference = xp.roll(xp.eye(own.shape[-1]), 1, axis=1) - xp.eye(own.shape[-1])
    return difference.T @ (stiffness[..., None] * difference)


def _moved(problem: Problem, lines: Array, step: Array, least: Array | None) -> Array:
    """The lines after a step that is cut short where it is too long, or would leave gaps under `least`."""
    xp, n, parameters = problem.xp, problem.length, lines.shape[-1]
    if parameters == 1:
        moved = lines + xp.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    else:  # a decay widens the likelihood's peak, and a drift of four bins turns the phase as one of frequency does
        longest = _LONGEST_STEP * (1 + xp.maximum(value_of(lines, DECAY), 0))
        length = xp.sqrt((step**2 * xp.asarray([1, 1, 1 / 16][:parameters])).sum(axis=-1))
        moved = lines + step * (longest / xp.maximum(length, longest))[..., None]
        moved[..., DECAY] = xp.where(
            xp.isnan(lines[..., DECAY]), xp.nan, xp.clip(moved[..., DECAY], FASTEST_GROWTH, n / 4)
        )
    for _ in range(0 if least is None else 3 if problem.times is None else 30):
        overlap = xp.maximum(least - steady_gaps(problem, moved), 0)
        if not bool((overlap > 1e-4).any()):
            break
        overlap *= overlap > 1e-4
        moved[..., FREQUENCY] += (preceding(overlap) - overlap) / 2
    if problem.real:
        inside = xp.clip(moved[..., FREQUENCY], CLOSEST, n / 2 - CLOSEST if problem.times is None else xp.inf)
        moved[..., FREQUENCY] = xp.where(problem.pinned(lines), lines[..., FREQUENCY], inside)
    return moved
