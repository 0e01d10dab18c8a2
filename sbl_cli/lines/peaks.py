"""The peaks of the residual, where a line may be missing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import pi, sqrt

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import totals
from sbl_cli.lines.fit import Fit
from sbl_cli.lines.noise import Noise
from sbl_cli.lines.problem import CLOSEST, Problem
from sbl_cli.lines.rounding import least_loss
from sbl_cli.lines.significance import margin, searched
from sbl_cli.lines.sums import Periodogram, periodogram

_REACH = 1.75
_SIDELOBE = 0.1
_MOST_RIPPLES = 12

BENEFIT = 2.5
"""Of the doubt, for a split on a coloured floor, which a missing line raises. The next round judges it afresh."""


@dataclass(frozen=True)
class Peaks:
    """A flat list, ascending in row.

    margin: the significance that the peak is sure of. hope: what it may reach once its neighbours adjust.
    beside: whether a fitted line is within reach.
    """

    row: Array
    pole: Array
    margin: Array
    hope: Array
    beside: Array

    def take(self, which: Array) -> Peaks:
        return Peaks(**{name: values[which] for name, values in vars(self).items()})


def find(problem: Problem, fit: Fit, residual: Array, spectrum: Periodogram, noise: Noise) -> Peaks:
    """Peaks that may be significant, less those that could be sidelobes or aliases of the highest."""
    xp = problem.xp
    bins = spectrum.bins
    power, decay = _over_decays(problem, residual, spectrum.power) if problem.damped else (spectrum.power, None)
    crowding = _crowding(problem, fit.poles, spectrum)
    # Fitted lines absorb part of a missing neighbour, and hide that much of it from the residual.
    hidden = power * (1.15 + 1.1 * crowding)
    level, dof = noise.at(xp.arange(len(problem))[:, None], bins)
    cut = 1 + 3 / sqrt(problem.snapshots)
    row, place = xp.nonzero(hidden > level * (cut / (1 + cut / dof)))
    last = len(bins) - 1
    if problem.cyclic:
        below, above = (place - 1) % len(bins), (place + 1) % len(bins)
    else:
        below, above = abs(place - 1), last - abs(last - place - 1)
    height, left, right = power[row, place], power[row, below], power[row, above]
    top = xp.flatnonzero((height > left) & (height >= right))
    row, place, height, left, right = (part[top] for part in (row, place, height, left, right))

    left, middle, right = xp.sqrt(left), xp.sqrt(height), xp.sqrt(right)
    shift = (right - left) / (2 * xp.maximum(2 * middle - left - right, 1e-300))
    pole = bins[place] + shift * spectrum.step
    if problem.real:
        pole = xp.where(pole < CLOSEST, 0, pole)
        if problem.times is None:
            pole = xp.where(place == last, problem.length / 2, pole)
    if decay is not None:
        pole = pole + 1j * decay[row, place]
    share = xp.where(problem.pinned(pole), 0.5, 1.0) * problem.snapshots
    beside = crowding[row, place] > 0
    span = searched(problem.span[row], fit.poles.shape[1], beside | problem.pinned(pole))
    sure, hope = (
        significance_of_adding(problem, noise, row, pole, p * share, span) for p in (height, hidden[row, place])
    )
    hope += BENEFIT * (beside & noise.coloured[row])
    hope = xp.where(height * share > least_loss(problem, fit)[row], hope, -1)
    highest = xp.zeros(len(problem))
    # CuPy takes this maximum in single precision, so the values must be ones that it leaves unchanged.
    contrast = (height / noise.at(row, pole)[0]).astype(xp.float32).astype(float)
    xp.maximum.at(highest, row, xp.where(hope > 0, contrast, 0))
    prominent = xp.flatnonzero((hope > 0) & (contrast >= highest[row] * (_SIDELOBE if problem.regular else 1)))
    found = Peaks(row, pole, sure, hope, beside).take(prominent)
    if not problem.damped:
        return found
    found = _summits(found, contrast[prominent])
    return _free_and_pinned(found) if problem.real else found


def _free_and_pinned(found: Peaks) -> Peaks:
    """A peak that covers zero frequency may be a mode of low Q or a decay that does not swing, so both are tried."""
    xp = namespace(found.pole)
    low = found.pole.real < 1.5 + 1.5 * found.pole.imag
    which = xp.sort(xp.concatenate([xp.arange(len(low)), xp.flatnonzero(low)]))
    both, low = found.take(which), low[which]
    second = low & (which == xp.concatenate([which[:1] - 1, which[:-1]]))
    bins = xp.where(second, 0, xp.maximum(both.pole.real, 0.3 * both.pole.imag * low))
    return replace(both, pole=bins + 1j * both.pole.imag, beside=both.beside | low)


def _summits(found: Peaks, contrast: Array) -> Peaks:
    """Less the ripples on a decaying line's flanks: peaks within a few widths of a higher one."""
    xp = namespace(contrast)
    keep = xp.ones(len(contrast), bool)
    for apart in range(1, min(len(contrast), _MOST_RIPPLES)):
        low, high = found.pole[:-apart], found.pole[apart:]
        near = (found.row[:-apart] == found.row[apart:]) & (high.real - low.real < 3 + 4 * (low.imag + high.imag))
        rising = contrast[apart:] > contrast[:-apart]
        keep[:-apart] &= ~(near & rising)
        keep[apart:] &= ~(near & ~rising)
    return found.take(xp.flatnonzero(keep))


def significance_of_adding(problem: Problem, noise: Noise, row: Array, pole: Array, gain: Array, span: Array) -> Array:
    """The margin of a line that would take `gain` out of the residual from which `noise` was measured."""
    xp = problem.xp
    level, dof = noise.at(row, pole)
    if problem.known_noise is None:
        left = xp.maximum(dof - problem.line_dof, 0.5)
        lowered = xp.maximum(level * dof - gain, 1e-6 * level) / left
        # A floor is a robust mean over more bins than its degrees of freedom say, so it falls less.
        floor = xp.maximum(level - gain / (2 * dof), level / 2)
        level, dof = xp.where(noise.coloured[row], floor, lowered), xp.where(noise.coloured[row], dof, left)
    return margin(problem, gain, level, dof, span)


def _over_decays(problem: Problem, residual: Array, power: Array) -> tuple[Array, Array]:
    """The highest periodogram over a ladder of decay rates, and the rate that gave it."""
    xp = problem.xp
    decay, rate = xp.zeros(power.shape), 0.4
    while rate < problem.length / 8:
        taper = xp.exp(-2 * pi * rate * problem.u)
        norm = xp.maximum((problem.held * taper**2).sum(axis=2).mean(axis=1), 1e-3) / problem.count
        tapered = periodogram(problem, residual * taper).power / norm[:, None]
        decay, power = xp.where(tapered > power, rate, decay), xp.maximum(tapered, power)
        rate *= 3
    return power, decay


def _crowding(problem: Problem, poles: Array, spectrum: Periodogram) -> Array:
    """(B, J) how many lines are within reach of each frequency."""
    xp, bins, step = problem.xp, spectrum.bins, spectrum.step
    if problem.damped:
        reach = _REACH + 2 * xp.maximum(poles.imag, 0)
        return xp.minimum((abs(problem.wrap(bins - poles.real[..., None])) < reach[..., None]).sum(axis=1), 2)
    offsets = xp.arange(-int(_REACH / step), int(_REACH / step) + 1)
    place = xp.rint((poles[..., None] - bins[0]) / step).astype(int) + offsets
    inside = (place >= 0) & (place < len(bins)) | problem.cyclic
    shape = (len(poles), poles.shape[1] * len(offsets))
    return totals((place % len(bins)).reshape(shape), inside.reshape(shape) * 1.0, len(bins))
