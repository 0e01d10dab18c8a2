"""The EM loop, written once for every model and device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sbl_cli.devices import Array, namespace
from sbl_cli.spectrum.step import EStep, Moments, inner
from sbl_cli.spectrum.update import update_gamma

_LEAST_FACTOR = 0.05
"""The most that one over-relaxed step may shrink a variance."""

_HOPELESS = 0.4
"""Where a step prunes, a shrinking atom goes once its γs is below this part of the average atom's."""

_RETURNING = 0.2
"""The most γs that a dropped atom comes back with: well below 1, since alike atoms return together."""


@dataclass(frozen=True)
class Spectrum:
    """The last E-step of B signals on M atoms, in the batch's scale and the grid's order.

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


@dataclass
class _State:
    """The signals that are still running, one to a row of every field."""

    rows: Array  # in the E-step's batch
    slots: Array  # in the result
    used: Array  # samples present
    gamma: Array
    noise: Array
    other_gamma: Array  # the previous values before `_advance`, and the next ones after it
    other_noise: Array
    misfit: Array
    total: Array  # Σγ
    slopes: Array  # Σd²
    shares: Array  # Σγs
    travelled: Array  # how far γ has moved from its flat start
    boldness: Array  # the share of the full over-relaxation that is in use

    def take(self, rows: Array) -> _State:
        return _State(**{name: values[rows] for name, values in vars(self).items()})


def iterate(step: EStep, rows: Array, start: Spectrum, slots: Array, schedule: Schedule) -> None:
    """Run EM on some `rows` of the step's batch, whose place in `start` is `slots`.

    `start` holds their first γ and σ², and each signal's result replaces them as it finishes.
    """
    xp = step.xp
    state = _begin(step, rows, slots, start.gamma[slots], start.noise[slots])
    for iteration in range(1, schedule.max_iter + 1):
        moments = step.measure(state.rows, state.gamma, state.noise, iteration)
        converged = _advance(step, state, moments, schedule)
        if schedule.on_iteration is not None:
            schedule.on_iteration(iteration)
        start.iterations[state.slots], start.converged[state.slots] = iteration, converged
        ending = xp.flatnonzero(converged)
        if iteration == schedule.max_iter or len(ending) == len(converged):
            state.other_gamma = None
            _store(step, state, moments, slice(None), start)
            return
        if len(ending):
            _store(step, state, moments, ending, start)
            state = state.take(xp.flatnonzero(~converged))
        del moments
        state.gamma, state.other_gamma = state.other_gamma, state.gamma
        state.noise, state.other_noise = state.other_noise, state.noise


def _begin(step: EStep, rows: Array, slots: Array, gamma: Array, noise: Array) -> _State:
    xp, total = step.xp, gamma.sum(axis=1)
    zeros = xp.zeros(len(rows))
    used = zeros + (step.n if step.present is None else step.present[rows].sum(axis=1))
    noise = xp.maximum(noise, step.floor * xp.maximum(total, 1))
    return _State(
        rows=rows,
        slots=slots,
        used=used,
        gamma=gamma,
        noise=noise,
        other_gamma=gamma.copy(),
        other_noise=noise,
        misfit=zeros + xp.inf,
        total=total,
        slopes=zeros,
        shares=used * total / (total + noise / step.copies),
        travelled=zeros,
        boldness=zeros + 1,
    )


def _advance(step: EStep, state: _State, moments: Moments, schedule: Schedule) -> Array:
    """The M-step: put the next γ and σ² in the state's `other` fields, and say which signals have converged."""
    xp, used, noise = step.xp, state.used, state.noise
    atoms = step.size * step.copies
    prune = step.prunes and schedule.tol > 0 and not schedule.plain
    if schedule.plain:
        reach, least = xp.ones_like(used), 0.0
    else:  # 1/(γs) for an average atom, so that a small γ moves as fast as the default start does
        average = xp.clip(2 * state.shares, 1e-200, used) / atoms
        boldness = 2 * state.boldness if prune else state.boldness  # so that weak atoms go sooner
        reach, least = xp.maximum(boldness / average, 1), _LEAST_FACTOR
    slopes, strides, shares, growth, total = update_gamma(state.gamma, moments.sums, reach, least, state.other_gamma)
    if prune:
        _prune(state, moments, shares / step.size)

    # log det C is concave, so its tangent here bounds the last step's change of log evidence from above.
    rise = state.misfit - moments.misfit - step.copies * growth - moments.trace * (noise - state.other_noise)
    state.boldness = xp.where(rise < -schedule.tol, state.boldness / 2, state.boldness)

    floor = step.floor * xp.maximum(total, 1)
    share = noise * moments.trace / used
    slope = noise * inner(moments.x, moments.x).mean(axis=1) / used - share  # e = σ²′/σ² − 1
    if schedule.fixed_noise:
        slope = xp.zeros_like(slope)
    stride = slope / xp.clip(share, 1 / reach, 1)
    state.other_noise = xp.maximum(noise * xp.maximum(1 + stride, least), floor)
    slope = xp.maximum(slope, xp.minimum(floor / noise - 1, 0))

    gain = (step.copies * slopes / used + slope**2) * (max(step.oversample, 1) / 16 * schedule.snapshots)
    # The gain is small at the flat start too, and while a tiny γ grows towards the data.
    emerging = (shares < 1) & (total > 1.01 * state.total)
    past_peak = (state.travelled >= 1) & (slopes <= state.slopes) & ~emerging
    stationary = slopes * (step.size * schedule.snapshots) <= 1e-3 * shares**2  # |q|² = s at every atom
    state.travelled = state.travelled + xp.sqrt(strides * (schedule.snapshots / step.size))
    state.misfit, state.total, state.slopes, state.shares = moments.misfit, total, slopes, step.copies * shares
    return (gain < schedule.tol) & (past_peak | stationary)


def _prune(state: _State, moments: Moments, average: Array) -> None:
    """Zero the next γ of hopeless atoms, and bring back any dropped one that would raise the evidence."""
    xp, s, power = namespace(average), moments.sums.real, moments.sums.imag
    following = state.other_gamma
    following *= (following * s >= _HOPELESS * average[:, None]) | (following > state.gamma)
    returning = (state.gamma == 0) & (s > 0) & (power > s)
    following += returning * _RETURNING * (power - s) / xp.where(returning, s * power, 1)


def _store(step: EStep, state: _State, moments: Moments, part: Array, out: Spectrum) -> None:
    """μ = γq and diag Σ = γ − γ²s, for the rows `part` of the state."""
    xp, gamma, slots = step.xp, state.gamma[part], state.slots[part]
    out.noise[slots] = state.noise[part]
    step.place(out.gamma, slots, gamma)
    if out.variance is not None:
        step.place(out.variance, slots, gamma * xp.maximum(1 - gamma * moments.sums[part].real, 0))
    joint = moments.x.shape[1] > 1
    mean = xp.sqrt(xp.maximum(moments.sums[part].imag, 0)) if joint else step.project(moments.x[part, 0])
    mean *= gamma
    step.place(out.mean, slots, mean)
