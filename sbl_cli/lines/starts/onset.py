"""The onset of a ringing, where the record is quiet before it."""

from __future__ import annotations

from dataclasses import replace
from math import log

from sbl_cli.devices import Array
from sbl_cli.lines.model.lineset import padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import DECAY, FREQUENCY, atoms
from sbl_cli.lines.rows.table import Table
from sbl_cli.spectrum.step import squared


def loud_from(problem: Problem) -> Array:
    """(B,) the first sample that has a quarter of the most power, if all before it are quiet; else 0."""
    xp, power = problem.xp, _power(problem)
    first = (power >= power.max(axis=1, keepdims=True) / 4).argmax(axis=1)
    after = xp.arange(problem.length) - first[:, None]
    before, since = (power * (after < 0)).sum(axis=1), (power * ((after >= 0) & (after < first[:, None]))).sum(axis=1)
    return first * ((4 * before < since) & (first > 1) & (4 * first < 3 * problem.length))


def moved_up(problem: Problem, first: Array) -> Problem:
    """With each signal's sample `first` at the start, and gaps after its end."""
    xp, n = problem.xp, problem.length
    index = xp.arange(n) + first[:, None, None]
    weights = problem.all_weights + xp.zeros((len(problem), 1, 1))
    weights = xp.take_along_axis(weights, index % n, axis=2) * (index < n)
    count = (weights > 0).sum(axis=2).mean(axis=1)
    samples = xp.take_along_axis(problem.samples, index % n, axis=2) * (weights > 0)
    return replace(problem, samples=samples, weights=weights, count=count, mass=weights.sum(axis=2).mean(axis=1))


def onsets(problem: Problem, first: Array, table: Table, noise: Array) -> Array:
    """(B,) the sample from which the modes, fitted from `first` on, explain the signal better than silence does."""
    xp = problem.xp
    places, used = padded(table.row, len(problem))
    back = xp.arange(int(first.max()), 0, -1)
    lines = table.lines[places][..., : DECAY + 1]
    offset = (lines[..., FREQUENCY] == 0) & (abs(lines[..., DECAY]) < 0.05) & problem.real
    lines[..., DECAY] = xp.minimum(lines[..., DECAY], 30 * problem.length / len(back))  # far past where they fail
    waves = atoms(lines, -back / problem.length, problem.middle)
    amplitudes = (table.amplitudes[places] * used[..., None]).swapaxes(1, 2)
    ringing, level = ((amplitudes * chosen[:, None]) @ waves for chosen in (~offset, offset))
    index = first[:, None, None] - back
    samples = xp.take_along_axis(problem.samples, xp.maximum(index, 0), axis=2)
    ringing, samples = (ringing.real, samples - level.real) if problem.real else (ringing, samples)
    held = xp.take_along_axis(problem.all_weights + xp.zeros((len(problem), 1, 1)), xp.maximum(index, 0), axis=2)
    gain = xp.where(index >= 0, held * (squared(samples) - squared(samples - ringing)), 0).sum(axis=1)
    totals = xp.concatenate([xp.zeros((len(problem), 1)), gain[:, ::-1].cumsum(axis=1)], axis=1)
    # What a late start saves must be more than noise, and than the error of following the modes back.
    least = noise / problem.per_sample * log(problem.length / problem.false_alarm) + _power(problem).max(axis=1) / 4
    late = totals.max(axis=1) - totals[:, -1] > least
    return (first - totals.argmax(axis=1)) * late


def _power(problem: Problem) -> Array:
    """(B, N) about the mean level."""
    return problem.weighted(squared(problem.samples - problem.mean(problem.samples))).sum(axis=1)
