"""Weights from error bars and instruments: sample n of group g has the variance σₙ² + s_g², with s_g fitted."""

from __future__ import annotations

from dataclasses import replace

from sbl_cli.devices import Array
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.fitting.sums import Atoms
from sbl_cli.lines.model.lineset import padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.spectrum.step import squared

_SCORING_STEPS = 12
"""Fisher scoring is exact in one step for equal error bars, and converges linearly for unequal ones."""


_BORROWED = 2.0
"""Samples' worth of the pooled variance in each group's, so that a group of two or three cannot outweigh the rest."""

_QUIETEST = 1e-6
"""The least variance of a sample, over the mean."""

_NOTICEABLE = 0.03
"""The RMS change of the log weights that is worth another fit. A smaller one adds under 0.1% to any variance."""


def weighted(problem: Problem, extra: Array) -> Problem:
    """With the weights of the (B, groups) extra variances. Their mean is 1, so the search still measures the noise."""
    xp, held = problem.xp, problem.all_weights > 0
    variance = _given(problem) + extra @ _members(problem)
    variance = xp.maximum(variance, _QUIETEST * variance.mean(axis=1, keepdims=True)) + 1e-300
    weights = held * (variance.min(axis=1, keepdims=True) / variance)[:, None]
    weights /= (weights.sum(axis=(1, 2)) / held.sum(axis=(1, 2)))[:, None, None]
    return replace(problem, weights=weights, extra=extra)


def first(problem: Problem) -> Problem:
    """Before any line is fitted, the extra noise is taken to equal the median error bar."""
    xp, given = problem.xp, _given(problem)
    typical = xp.sort(given, axis=1)[:, problem.length // 2, None] if problem.variances is not None else 1.0
    return weighted(problem, typical + xp.zeros((len(problem), len(_members(problem)))))


def refitted(problem: Problem, residual: Array, factors: Array, dof: Array) -> tuple[Problem, Array]:
    """With the extra noise that is likeliest for that residual; and (B,) whose weights changed enough to matter.

    factors: (B, N) by which outliers are scaled down. dof: (B,) left in the residual.
    """
    xp, held, members = problem.xp, problem.all_weights > 0, _members(problem)
    present, given = held.mean(axis=1), _given(problem)
    power = (squared(residual) * held).sum(axis=1) / (problem.snapshots * xp.maximum(present, 1e-9))
    power *= xp.minimum(factors, 1) * (problem.dof(0) / dof)[:, None]
    extra = _likeliest(power, given, present, xp.ones((1, problem.length)))
    if len(members) > 1:
        counts = present @ members.T
        own, typical = _likeliest(power, given, present, members), (given * present) @ members.T / (counts + 1e-9)
        share = xp.maximum(counts - 1, 0) / (xp.maximum(counts - 1, 0) + _BORROWED / problem.snapshots)
        pooled = extra + typical + 1e-300
        extra = xp.maximum(pooled * xp.maximum((own + typical) / pooled, _QUIETEST) ** share - typical, 0)
    new = weighted(problem, extra)
    change = xp.log(xp.where(held, new.all_weights, 1) / xp.where(held, problem.all_weights, 1))
    changed = (change**2).mean(axis=(1, 2)) > _NOTICEABLE**2
    return replace(new, weights=xp.where(changed[:, None, None], new.all_weights, problem.all_weights)), changed


def offsets(given: Problem, survey: Survey, humps: Humps) -> Array:
    """(B, L, groups) the level of each group in the `given` samples, less the fitted components and their mean."""
    bare, left = replace(survey.problem, groups=None), given.samples
    if len(survey.fitted.row):
        lines, amplitudes = survey.lines_at(*padded(survey.fitted.row, len(bare)))
        left = left - Atoms(bare, lines).synthesise(amplitudes)
    if len(humps):
        left = left - humps.waveform(bare, *padded(humps.row, len(bare)))
    return survey.problem.offsets(left)


def _likeliest(power: Array, given: Array, present: Array, members: Array) -> Array:
    """(B, groups) s², by Fisher scoring: s² ← Σ w²·(r² − σ²) / Σ w², with w = 1/(σ² + s²)."""
    mean = (power * present) @ members.T / (present @ members.T + 1e-9) + 1e-100
    extra = mean
    for _ in range(_SCORING_STEPS):
        weights = present / (1 + given / ((extra + _QUIETEST * mean) @ members)) ** 2
        extra = ((weights * (power - given)) @ members.T / (weights @ members.T + 1e-300)).clip(0)
    return extra


def _given(problem: Problem) -> Array:
    return problem.xp.zeros((1, problem.length)) if problem.variances is None else problem.variances


def _members(problem: Problem) -> Array:
    return problem.xp.ones((1, problem.length)) if problem.groups is None else problem.groups
