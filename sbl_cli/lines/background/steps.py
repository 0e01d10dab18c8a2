"""Jumps in the level of a real signal, which belong to its baseline. They are found and sized on the host."""

from __future__ import annotations

from math import log, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.handover import OnHost
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.model.lineset import Columns, marked, padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY

MOST_STEPS = 8
"""A level that jumps more often is a random process."""

_SIDE = 7
"""Samples whose median is the level on each side of a jump. Three of them may be outliers."""

_SLOW = 8.0
"""Bins within which a fitted line may be standing in for a step."""


@frozen
class Steps(Columns, OnHost):
    """On the host. places: (B, MOST_STEPS) the first sample after each jump, ascending, then −1. sizes: then 0."""

    places: np.ndarray
    sizes: np.ndarray

    @classmethod
    def none(cls, count: int) -> Steps:
        return cls(np.full((count, MOST_STEPS), -1), np.zeros((count, MOST_STEPS)))

    def waveform(self, problem: Problem) -> Array:
        """(B, 1, N) of zero mean, so that the offset stays the mean level."""
        xp, jumps = problem.xp, np.zeros((len(problem), problem.length))
        np.add.at(jumps, (np.arange(len(problem))[:, None], self.places), self.sizes)
        levels = xp.asarray(jumps.cumsum(axis=1))[:, None]
        return levels - problem.mean(levels)


def update(steps: Steps, survey: Survey, humps: Humps, among: Array) -> np.ndarray:
    """Look for steps where much is slow, and size all anew. Returns (B,) which signals' have changed noticeably."""
    problem, fitted, noise, xp = survey.problem, survey.fitted, survey.noise, survey.problem.xp
    changed = np.zeros(len(problem), bool)
    if not problem.real or problem.snapshots > 1 or problem.shape.last or problem.length < 8 * _SIDE:
        return changed
    slow = fitted.lines[:, FREQUENCY] < _SLOW
    wanted = to_host(noise.coloured) | (np.bincount(to_host(fitted.row[slow]), minlength=len(problem)) > 2)
    wanted[to_host(humps.row[humps.middle == 0])] = True
    rows = np.flatnonzero((wanted | (steps.places[:, 0] >= 0)) & to_host(among))
    if not len(rows):
        return changed
    which = xp.asarray(rows)
    some, values = problem.take(which), survey.residual_with(which, slow)
    places, used = (part[which] for part in padded(humps.row, len(problem)))
    values = values + humps.waveform(some, *marked(places, used & (humps.middle[places] == 0)))
    values, samples = (to_host(part + steps.take(rows).waveform(some))[:, 0] for part in (values, some.samples))
    followed = (some.all_weights > 0) & (some.taper > 0.1)  # the fit strays at the very ends of a taper
    present, u = np.broadcast_to(to_host(followed)[:, 0], values.shape), to_host(problem.u)
    for row, level, whole, kept in zip(rows, values, samples, present, strict=True):
        index = np.flatnonzero(kept)
        found, deviation = _jumps(level[index], problem.false_alarm), 1.05 * np.median(abs(np.diff(level[index])))
        # A waveform's harmonics, once fitted, hide some of its jumps.
        if len(found) and (_repeat(found) or _repeat(_jumps(whole[index], problem.false_alarm))):
            found = found[:0]
        sizes = np.array([_size(level[index], u[index], found, k, deviation) for k in range(len(found))])
        fresh, real = Steps.none(1), abs(sizes) > 2 * deviation  # a slope across a gap only looks like a jump
        real &= _holds(level[index], found[real], sizes[real])
        fresh.places[0, : real.sum()], fresh.sizes[0, : real.sum()] = index[found[real]], sizes[real]
        moved = abs(fresh.sizes - steps.sizes[row]).max() > 4 * deviation / sqrt(len(index))
        if moved or (fresh.places != steps.places[row]).any():
            steps.put([row], fresh)
            changed[row] = True
    return changed


def _jumps(level: np.ndarray, false_alarm: float) -> np.ndarray:
    """The first sample after each."""
    if len(level) < 8 * _SIDE:
        return np.zeros(0, int)
    medians = np.sort(sliding_window_view(level, _SIDE))[:, _SIDE // 2]
    change = medians[_SIDE:] - medians[:-_SIDE]
    change -= np.median(change)
    # Twice the usual level of log likelihood, since a median's tails are heavier than its spread says.
    deviations = sqrt(4 * log(len(level) / false_alarm))
    least = 1.48 * np.median(abs(change)) * deviations
    size = abs(change)
    if not len(middles := np.flatnonzero((size > least) & (least > 0))):
        return middles
    around = sliding_window_view(np.pad(size, _SIDE), 2 * _SIDE + 1)
    middles = middles[around[middles].argmax(axis=1) == _SIDE]
    before, after = medians[middles, None], medians[middles + _SIDE, None]
    around = sliding_window_view(level, 2 * _SIDE)[middles]
    places = middles + 1 + np.cumsum(abs(around - before) - abs(around - after), axis=1)[:, :-1].argmin(axis=1)
    jump = (after - before)[:, 0]
    sharp = abs(level[places] - level[places - 1]) > abs(jump) / 2
    # The new level must last, and stand out of the noise as it is here.
    sides = sliding_window_view(np.pad(level, 3 * _SIDE, "reflect"), 6 * _SIDE)[places].reshape(-1, 2, 3 * _SIDE)
    lasting = np.diff(np.median(sides, axis=2))[:, 0] / (jump + 1e-300) > 0.5
    scatter = np.median(abs(np.diff(sides)), axis=2).max(axis=1)
    return np.unique(places[sharp & lasting & (abs(jump) > deviations * scatter / 2)])


def _repeat(places: np.ndarray) -> bool:
    """Whether the jumps are too many for a baseline, or come evenly, as a sawtooth's or a square wave's do."""
    periods = np.diff(places) if len(places) == 3 else places[2:] - places[:-2]
    return len(places) > MOST_STEPS or (len(places) > 2 and np.ptp(periods) < 2 + 0.02 * periods.mean())


def _holds(level: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the three slowest cycles have the power that those steps put there. The edge of a tone's dip has none.

    A trend against the steps can hide half of it.
    """
    if not len(places):
        return True
    without = level - np.bincount(places, sizes, len(level)).cumsum()
    before, after = (abs(np.fft.rfft([level, without])[:, 1:4]) ** 2).sum(axis=1)
    return bool(after < 3 * before)


def _size(level: np.ndarray, u: np.ndarray, places: np.ndarray, k: int, deviation: float) -> float:
    """From a sloping level with a jump, over the widest stretch whose answer agrees with that of the one before."""
    first, last = np.concatenate([[0], places, [len(level)]])[[k, k + 2]]
    size, error, reach = 0.0, np.inf, _SIDE
    while True:
        part = np.arange(max(places[k] - reach, first), min(places[k] + reach, last))
        columns = np.stack([part >= places[k], 0 * part + 1, (u[part] - u[places[k]]) / np.ptp(u[part])], axis=1)
        weights = np.ones(len(part))
        for _ in range(6):  # outliers count as if at three deviations
            inverse = np.linalg.pinv((columns.T * weights) @ columns)
            fit = inverse @ (columns.T * weights) @ level[part]
            weights = 1 / np.maximum(abs(level[part] - columns @ fit) / (3 * deviation + 1e-300), 1) ** 2
        if abs(fit[0] - size) > 3 * error:
            return size
        size, error, reach = float(fit[0]), deviation * sqrt(inverse[0, 0]), 3 * reach
        if len(part) == last - first:
            return size
