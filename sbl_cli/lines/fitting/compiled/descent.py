"""The loop of `descent`, for one signal after another."""

from __future__ import annotations

from cmath import exp
from math import inf, isnan, pi, sin

import numpy as np

from sbl_cli.devices import jit
from sbl_cli.devices.loops import eliminate
from sbl_cli.lines.fitting.compiled.equations import Point, evaluate, is_pinned
from sbl_cli.lines.fitting.compiled.sums import Record, number
from sbl_cli.lines.fitting.fit import Fit
from sbl_cli.lines.fitting.normal import FIXED
from sbl_cli.lines.fitting.strides import (
    FASTEST_GROWTH,
    FIRST_DAMPING,
    MOST_CANCELLING,
    PARTINGS,
    PRESSED,
    STIFFNESS,
    TOUCHING,
    UNKNOWN,
    is_urgent,
    least_left,
    lowest_hoped,
    next_damping,
    noise_peak,
    pays,
    resolved,
    share_taken,
)
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.problem import CLOSEST, Problem, distinct
from sbl_cli.lines.model.shapes import PARAMETERS, STEADY, envelope_of, widened

_DOF, _LEAST_NOISE, _MASS, _GOAL, _STEPS, _SHORT, _UNEVEN, _NOISE = range(8)
"""The columns of a signal's terms. The noise under each line comes last."""


def refine(
    problem: Problem, lines: np.ndarray, noise: np.ndarray, tol: float, goal: object, hasty: bool, most_steps: object
) -> Fit:
    """As `descent.refine`."""
    (count, size, parameters), n = lines.shape, problem.length
    terms = np.empty((count, _NOISE + size))
    short = 1 if problem.tapered is None else np.where(problem.tapered, taper.boxes(n)[1], 1)
    columns = problem.dof(size), problem.least_noise, problem.mass, goal, most_steps, short, problem.touched
    for place, values in enumerate(columns):
        terms[:, place] = values
    terms[:, _NOISE:] = noise
    samples, weights = (np.array(distinct(part)[:, 0]).view(float) for part in (problem.samples, problem.all_weights))
    free, lines = parameters * size, widened(lines, PARAMETERS)
    amplitudes, rss, losses = np.zeros((count, size), complex), np.empty(count), np.empty((count, size))
    gradient, curvature = np.empty((count, free)), np.empty((count, free, free))
    rules = float(tol), hasty * noise_peak(problem), problem.shape is STEADY
    _each(samples, weights, terms, rules, lines, amplitudes, losses, gradient, curvature, rss)
    if problem.centred:
        amplitudes *= problem.to_middle(lines[..., 0])
    return Fit(lines[..., :parameters], amplitudes[:, None], rss, losses, gradient[:, None], curvature[:, None])


@jit
def _each(
    samples: np.ndarray,
    weights: np.ndarray,
    terms: np.ndarray,
    rules: tuple[float, float, bool],
    lines: np.ndarray,
    amplitudes: np.ndarray,
    losses: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    rss: np.ndarray,
) -> None:
    """rules: the tolerance, the `noise_peak` of a hasty fit or else 0, and whether steady lines keep their gaps."""
    (tol, peak, apart), size, free = rules, lines.shape[1], gradient.shape[1]
    spare = np.empty((size, 3)), np.empty(size, np.complex128), np.empty(size), np.empty(free), np.empty((free, free))
    tried, level, least, step = Point(*spare), np.empty(size), np.zeros(size), np.empty(free)
    for row in range(len(lines)):
        own = terms[row]
        record = Record(samples[row % len(samples)], weights[row % len(weights)], int(own[_SHORT]), own[_UNEVEN] > 0)
        point = Point(lines[row], amplitudes[row], losses[row], gradient[row], curvature[row])
        damping, gain = FIRST_DAMPING, UNKNOWN
        for taken in range(int(own[_STEPS]) + 1):  # one call of `evaluate`, since a second would be compiled anew
            left = evaluate(record, tried if taken else point)
            if taken:
                better = left < rss[row] and (free == size or _may_replace(record, tried, point))
                gain, damping = rss[row] - left if better else UNKNOWN, next_damping(damping, better)
                if better:
                    rss[row] = left
                    _copy(tried, point)
            else:
                rss[row] = left
            if taken == own[_STEPS]:
                break
            doubtful, pressed = False, least[:0]
            for k in range(size):
                level[k] = min(rss[row] / own[_DOF], own[_NOISE + k])
                doubtful |= point.losses[k] < peak * level[k]
                level[k] = max(level[k], own[_LEAST_NOISE])
            for again in range(2):
                _solve(point, damping, pressed, step)
                if apart and size > 1 and not again:
                    pressed = _keep_apart(record, point, level, own[_MASS], step, least)
                if not len(pressed):
                    break
            promised, most, total = 0.0, -inf, 0.0
            for k in range(size):
                fall = 0.0
                for f in range(k, free, size):
                    fall += step[f] * point.gradient[f]
                promised, most, total = promised + fall, max(most, fall / level[k]), total + fall / level[k]
            nats = min(most, abs(total))
            if not pays(nats, promised, gain, damping, tol) or lowest_hoped(rss[row], promised, taken) >= own[_GOAL]:
                break
            if doubtful and not is_urgent(nats, taken):
                break
            _move(record, point, step, least, tried)


@jit
def _solve(point: Point, damping: float, pressed: np.ndarray, step: np.ndarray) -> None:
    """The damped step, with the lines that are `pressed` tied to the next."""
    free = len(step)
    rows = np.empty((free, free + 1))
    for f in range(free):
        for g in range(free):
            rows[f, g] = point.curvature[f, g]
        rows[f, f], rows[f, free] = rows[f, f] * (1 + damping), point.gradient[f]
    for k in range(len(pressed)):
        j = (k + 1) % len(pressed)
        one, other = point.curvature[k, k], point.curvature[j, j]
        spring = STIFFNESS * pressed[k] * (1 + damping) * (one * (one < FIXED) + other * (other < FIXED))
        rows[k, k] += spring
        rows[j, j] += spring
        rows[min(j, k), max(j, k)] -= spring
    eliminate(rows)
    for f in range(free - 1, -1, -1):
        total = rows[f, free]
        for g in range(f + 1, free):
            total -= rows[f, g] * step[g]
        step[f] = total / rows[f, f]


@jit
def _steady_gap(record: Record, lines: np.ndarray, k: int) -> float:
    j, n = (k + 1) % len(lines), len(record.weights)
    if not (isnan(lines[k, 1]) and isnan(lines[k, 2]) and isnan(lines[j, 1]) and isnan(lines[j, 2])):
        return inf
    return lines[j, 0] - lines[k, 0] + (0.0 if j else n if len(record.samples) > n else inf)


@jit
def _keep_apart(
    record: Record, point: Point, level: np.ndarray, mass: float, step: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Fill in the `least` gaps. Returns 1 for each line that the step presses against the next, if there is one."""
    size, n = len(least), len(record.weights)
    pressed, count = np.zeros(size), 0
    for k in range(size):
        j, gap = (k + 1) % size, _steady_gap(record, point.lines, k)
        least[k] = least_left(gap)
        if gap < inf:
            one, other = point.amplitudes[k], point.amplitudes[j] * exp(1j * pi * gap * (n - 1) / n)
            overlap = sin(pi * min(gap, 1.0) + 1e-20) / (pi * min(gap, 1.0) + 1e-20)
            power = abs(one) ** 2 + abs(other) ** 2 + 2 * overlap * (one * other.conjugate()).real
            least[k] = max(least[k], min(resolved(power * mass * (len(record.samples) / (2 * n)) ** 2, level[k]), gap))
        if gap < PRESSED * least[k] and step[j] < step[k]:
            pressed[k], count = 1, size
    return pressed[:count]


@jit
def _move(record: Record, point: Point, step: np.ndarray, least: np.ndarray, out: Point) -> None:
    old, new, size, n = point.lines, out.lines, len(least), len(record.weights)
    for k in range(size):
        frequency = step[k] / (2 * pi)
        decay = step[size + k] / (2 * pi) if len(step) > size else 0.0
        drift = step[2 * size + k] / (2 * pi) if len(step) > 2 * size else 0.0
        share = share_taken(frequency, decay, drift, number(old[k, 1]))
        new[k, 0], new[k, 2] = old[k, 0] + share * frequency, old[k, 2] + share * drift
        new[k, 1] = old[k, 1] if isnan(old[k, 1]) else min(max(old[k, 1] + share * decay, FASTEST_GROWTH), n / 4)
        out.amplitudes[k] = point.amplitudes[k]
    overlap = np.empty(size)
    for _ in range(PARTINGS if least[0] else 0):
        for k in range(size):
            overlap[k] = least[k] - _steady_gap(record, new, k)
        for k in range(size):
            if overlap[k] > TOUCHING:
                new[k, 0] -= overlap[k] / 2
                new[(k + 1) % size, 0] += overlap[k] / 2
    for k in range(size if len(record.samples) == n else 0):
        new[k, 0] = old[k, 0] if is_pinned(record, old[k, 0]) else min(max(new[k, 0], CLOSEST), n / 2 - CLOSEST)


@jit
def _may_replace(record: Record, new: Point, old: Point) -> bool:
    """Whether no line has grown to cancel another."""
    highest, allowed = 0.0, MOST_CANCELLING * 2 * len(record.weights) / len(record.samples)
    for k in range(len(new.lines)):
        highest = max(highest, abs(new.amplitudes[k]) ** 2 * envelope_of(number(new.lines[k, 1])))
        allowed = max(allowed, abs(old.amplitudes[k]) ** 2 * envelope_of(number(old.lines[k, 1])))
    return highest < allowed


@jit
def _copy(point: Point, out: Point) -> None:
    for k in range(len(point.lines)):
        out.amplitudes[k], out.losses[k] = point.amplitudes[k], point.losses[k]
        for kind in range(3):
            out.lines[k, kind] = point.lines[k, kind]
    for f in range(len(point.gradient)):
        out.gradient[f] = point.gradient[f]
        for g in range(len(point.gradient)):
            out.curvature[f, g] = point.curvature[f, g]
