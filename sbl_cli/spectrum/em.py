"""The EM loop, written once for every model and device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.frozen import frozen
from sbl_cli.spectrum.steering import Course, Rules, Sums, begin, steer
from sbl_cli.spectrum.step import EStep, Moments, mean_inner
from sbl_cli.spectrum.update import update_gamma

_LEAST_FACTOR = 0.05
"""The most that one over-relaxed step may shrink a variance."""

_PRUNING_RELAXATION = 2.0
"""Where a step prunes, the over-relaxation is this many times the usual, so that weak atoms go sooner."""

_GPU_SHRINKS_BY, _GPU_SHRINKS_FROM = 16, 1 << 22
"""A GPU drops finished rows once one in 16 is left, and only from arrays that take longer than a kernel's launch."""

_HOPELESS = 0.4
"""Where a step prunes, a shrinking atom goes once its γs is below this part of the average atom's."""

_RETURNING = 0.2
"""The most γs that a dropped atom comes back with: well below 1, since alike atoms return together."""


@frozen
class Spectrum:
    """The last E-step of B signals on M atoms, in the batch's scale.

    mean: (B, M) complex posterior mean of the weights; with snapshots, its real RMS over them.
    gamma: (B, M) the prior variances of that step, and `noise` (B,) its σ².
    variance: (B, M) posterior variances, for a dictionary only.
    """

    mean: Array
    gamma: Array
    noise: Array
    iterations: Array
    converged: Array
    variance: Array | None = None

    def take(self, rows: Array) -> Spectrum:
        """Of ascending rows."""
        if len(rows) == len(self.noise):
            return self
        return Spectrum(**{name: values[rows] for name, values in vars(self).items() if values is not None})


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How to step and when to stop. `snapshots` is how many the signals had before any were merged."""

    tol: float
    max_iter: int
    plain: bool
    fixed_noise: bool
    snapshots: int
    on_iteration: Callable[[int], None] | None = None


def iterate(step: EStep, rows: Array, out: Spectrum, slots: Array, schedule: Schedule) -> None:
    """Run EM on some `rows` of the step's batch, whose place in `out` is `slots`.

    `out` holds their first γ and σ², and their results replace them.
    """
    x = _climb(step, rows, out, slots, schedule)
    if schedule.snapshots == 1:  # μ = γq, for all rows at once so that a GPU plans one FFT
        mean = step.project(x)
        mean *= out.gamma[slots]
        out.mean[slots] = mean


def _climb(step: EStep, rows: Array, out: Spectrum, slots: Array, schedule: Schedule) -> Array:
    """Store each signal's last step in `out`, and return its first snapshot's x."""
    xp, rules = step.xp, _rules(step, schedule)
    gamma, x = out.gamma[slots], xp.empty((len(rows), step.n), complex)
    other = gamma.copy()  # the previous γ before an update, and the next one after it
    used = xp.full(len(rows), float(step.n)) if step.present is None else step.present[rows].sum(axis=1, dtype=float)
    course = begin(gamma.sum(axis=1), out.noise[slots], used, rules)
    places, running = np.arange(len(rows)), np.ones(len(rows), bool)
    for iteration in range(1, schedule.max_iter + 1):
        moments = step.measure(rows, gamma, course.noise, iteration)
        step.recycle(moments)
        totals = update_gamma(gamma, moments.sums, course.reach, rules.least, other)
        sums = Sums._make([*totals, moments.misfit, moments.trace, mean_inner(moments.x, moments.x)])
        if rules.relaxation == _PRUNING_RELAXATION:
            _prune(gamma, other, moments, sums.shares / step.size)
        course = steer(course, sums, rules)
        if schedule.on_iteration is not None:
            schedule.on_iteration(iteration)

        ending = running & (to_host(course.converged) | (iteration == schedule.max_iter))
        if ending.any():
            part = slice(None) if ending.all() else xp.asarray(np.flatnonzero(ending))
            x[xp.asarray(places[ending])], ended = moments.x[part, 0], slots[part]
            out.iterations[ended], out.converged[ended] = iteration, course.converged[part]
            out.noise[ended] = course.previous_noise[part]
            _store(gamma, moments, part, out, ended)
            running &= ~ending
            if not running.any():
                break
            if len(kept := _kept(running, gamma)) < len(running):
                places, running, kept = places[kept], running[kept], xp.asarray(kept)
                rows, slots, gamma, other = rows[kept], slots[kept], gamma[kept], other[kept]
                course = Course(*(values[kept] for values in course))
        del moments
        gamma, other = other, gamma
    return x


def _rules(step: EStep, schedule: Schedule) -> Rules:
    return Rules(
        tol=float(schedule.tol),
        relaxation=0.0 if schedule.plain else _PRUNING_RELAXATION if step.prunes and schedule.tol > 0 else 1.0,
        least=0.0 if schedule.plain else _LEAST_FACTOR,
        learns_noise=float(not schedule.fixed_noise),
        snapshots=float(schedule.snapshots),
        size=float(step.size),
        copies=float(step.copies),
        floor=step.floor,
        oversample=max(step.oversample, 1.0),
    )


def _kept(running: np.ndarray, gamma: Array) -> np.ndarray:
    """The ascending rows to go on with. A GPU carries finished ones along, since each shape needs FFT plans."""
    if namespace(gamma) is np:
        return np.flatnonzero(running)
    count = len(running) // _GPU_SHRINKS_BY
    if running.sum() > count or gamma.size < _GPU_SHRINKS_FROM:
        count = len(running)
    return np.sort(np.argsort(~running, kind="stable")[:count])


def _prune(gamma: Array, following: Array, moments: Moments, average: Array) -> None:
    """Zero the next γ of hopeless atoms, and bring back any dropped one that would raise the evidence."""
    xp, s, power = namespace(average), moments.sums.real, moments.sums.imag
    following *= (following * s >= _HOPELESS * average[:, None]) | (following > gamma)
    returning = (gamma == 0) & (s > 0) & (power > s)
    following += returning * _RETURNING * (power - s) / xp.where(returning, s * power, 1)


def _store(gamma: Array, moments: Moments, part: Array, out: Spectrum, slots: Array) -> None:
    """γ, diag Σ = γ − γ²s, and with snapshots the RMS of μ = γq, for the rows `part` of a step."""
    xp, gamma = namespace(gamma), gamma[part]
    out.gamma[slots] = gamma
    if out.variance is not None:
        out.variance[slots] = gamma * xp.maximum(1 - gamma * moments.sums[part].real, 0)
    if out.mean.dtype.kind == "f":
        out.mean[slots] = gamma * xp.sqrt(xp.maximum(moments.sums[part].imag, 0))
