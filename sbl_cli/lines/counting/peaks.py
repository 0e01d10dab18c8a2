"""The peaks of the residual, where a line may be missing."""

from __future__ import annotations

from dataclasses import replace
from math import pi, sqrt

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.frozen import frozen
from sbl_cli.limits import FEW_TIMES
from sbl_cli.lines.counting import budget
from sbl_cli.lines.evidence.noise import Noise
from sbl_cli.lines.evidence.score import margin, searched
from sbl_cli.lines.fitting.descent import APART
from sbl_cli.lines.fitting.fit import Fit
from sbl_cli.lines.fitting.moments import moments
from sbl_cli.lines.fitting.periodogram import Periodogram, fitted_periodogram, periodogram
from sbl_cli.lines.model.cells import totals
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import CLOSEST, Problem
from sbl_cli.lines.model.shapes import FREQUENCY, decay_ladder, half_width, widened
from sbl_cli.spectrum.step import squared

_REACH = 1.75
"""Bins within which a fitted line absorbs a good part of a missing one: out to the end of its first sidelobe."""

_SIDELOBE = 0.1
"""Twice the power of a line's first sidelobe, over the line's."""

_LEAKS, _MOST_COMPARED = 3.0, 256
"""Leaks of random phase add up to three times their power once in 20, and the fit drops the line that they make."""

_BLENDS = 0.3
"""Of the highest peak's power. Under it, an alias that coincides with another's too often outgrows its own line."""

_OFF_GRID, _ABSORBED = 1.15, 1.1
"""A peak may understate a line's gain by the first factor, and by the second more for each line within reach."""


@frozen
class Peaks(Columns):
    """A flat list, ascending in row.

    lines: (T, P). margin: the significance that the peak is sure of. beside: whether a fitted line is within reach.
    """

    row: Array
    lines: Array
    margin: Array
    beside: Array


def find(problem: Problem, fit: Fit, residual: Array, spectrum: Periodogram, noise: Noise) -> Peaks:
    """Peaks that may be significant, less those that could be sidelobes or aliases of the highest."""
    if problem.times is not None and problem.length <= FEW_TIMES and not problem.shape.last:
        spectrum = fitted_periodogram(problem.widened(), residual)
    xp, size = problem.xp, spectrum.size
    power, decay = _over_decays(problem, residual, spectrum.power)
    crowding = _crowding(problem, fit.lines, spectrum)
    hoped = crowding * _ABSORBED
    hoped += _OFF_GRID
    hoped *= power
    level, dof = noise.at(xp.arange(len(problem))[:, None], xp.zeros(1) if noise.white else spectrum.bins)
    cut = 1 + 3 / sqrt(problem.snapshots)  # three standard deviations, which is under any threshold
    row, place = xp.nonzero(hoped > level * (cut / (1 + cut / dof)))
    last = size - 1
    if problem.cyclic:
        below, above = (place - 1) % size, (place + 1) % size
    else:
        below, above = abs(place - 1), last - abs(last - place - 1)
    height, left, right = power[row, place], power[row, below], power[row, above]
    top = xp.flatnonzero((height > left) & (height >= right))
    row, place, height, left, right = (part[top] for part in (row, place, height, left, right))

    left, middle, right = xp.sqrt(left), xp.sqrt(height), xp.sqrt(right)
    centre = spectrum.at(place + (right - left) / (2 * xp.maximum(2 * middle - left - right, 1e-300)))
    if problem.real:
        centre = xp.where(centre < CLOSEST, 0, centre)
        if problem.times is None:
            centre = xp.where(place == last, problem.length / 2, centre)
    lines = widened(problem.shape.lines(centre, 0.0 if decay is None else decay[row, place]), fit.lines.shape[-1])
    pinned, beside = problem.pinned(lines), crowding[row, place] > 0
    share = xp.where(pinned, 0.5, 1.0) * problem.snapshots
    span = searched(problem, fit.size, beside | pinned) * xp.exp(problem.surcharge(centre))
    hopeful = margin_of_adding(problem, noise, row, lines, hoped[row, place] * share, span) > 0
    if not bool(hopeful.any()):
        return Peaks(row[:0], lines[:0], height[:0], beside[:0])
    hopeful &= height * share > noise.rounding_peaks(problem, fit.rss)[row]
    sure = margin_of_adding(problem, noise, row, lines, height * share, span)
    # CuPy takes this maximum in single precision, so the values must be ones that it leaves unchanged.
    contrast = xp.minimum(hopeful * height / noise.under(row, lines)[0], 1e38).astype(xp.float32).astype(float)
    highest = xp.zeros(len(problem))
    xp.maximum.at(highest, row, contrast)
    prominent = xp.flatnonzero(hopeful & (contrast >= highest[row] * _highest_sidelobe(problem)[row]))
    if budget.is_long(problem) and decay is None:
        prominent = prominent[_unleaked(problem, row[prominent], centre[prominent], height[prominent])]
        if fit.size:  # where a line has room, the fit of all lines is cheaper than a trial
            nearest = abs(fit.lines[row[prominent], :, FREQUENCY] - centre[prominent, None]).min(axis=1)
            beside[prominent] = (nearest < APART) | (crowding[row, place][prominent] > 1)
    found = Peaks(row, lines, sure, beside).take(prominent)
    return _free_and_pinned(found) if problem.real and decay is not None else found


def _highest_sidelobe(problem: Problem) -> Array:
    """(B,) the most that a line's sidelobes or aliases reach of its power. Weights add at most what they take away."""
    if problem.sidelobe is not None and not problem.shape.last:  # `_unleaked` sees to all but blends of strong aliases
        return _BLENDS * (problem.sidelobe > budget.STRONG)
    if problem.times is not None:
        return problem.xp.ones(len(problem))
    uneven = (
        0 * problem.mass if problem.weights is None else abs(problem.weights - 1).sum(axis=2).max(axis=1) / problem.mass
    )
    return problem.xp.minimum((sqrt(_SIDELOBE) + 1.5 * uneven) ** 2, 1)


def _unleaked(problem: Problem, row: Array, bins: Array, height: Array) -> Array:
    """The places of the peaks that stand well above what all higher ones leak to them through the spectral window."""
    xp, kept = problem.xp, [row[:0]]
    for signal in to_host(xp.unique(row)).tolist():
        own = xp.flatnonzero(row == signal)
        own = own[xp.argsort(-height[own], kind="stable")[:_MOST_COMPARED]]
        some, lines = problem.take(xp.full(1, signal)), bins[own][None, None, :, None]
        window = squared(moments(some, lines, lines, 0, mirrored=problem.real)[0][0].mean(axis=1) / some.mass)
        higher = xp.arange(len(own))[:, None] < xp.arange(len(own))
        kept.append(own[height[own] > _LEAKS * (height[own] @ (window.sum(axis=0) * higher))])
    return xp.sort(xp.concatenate(kept))


def _free_and_pinned(found: Peaks) -> Peaks:
    """A peak that covers zero frequency may be a mode of low Q or a decay that does not swing, so both are tried."""
    xp = namespace(found.lines)
    low = found.lines[:, FREQUENCY] < 1.5 + 1.5 * half_width(found.lines)
    which = xp.sort(xp.concatenate([xp.arange(len(low)), xp.flatnonzero(low)]))
    both, low = found.take(which), low[which]
    second = low & (which == xp.concatenate([which[:1] - 1, which[:-1]]))
    free = xp.maximum(both.lines[:, FREQUENCY], 0.3 * half_width(both.lines) * low)
    both.lines[:, FREQUENCY] = xp.where(second, 0, free)
    return replace(both, beside=both.beside | low)


def margin_of_adding(problem: Problem, noise: Noise, row: Array, lines: Array, gain: Array, span: Array) -> Array:
    """The margin of a line that would take `gain` out of the residual, and so out of a white level."""
    xp = problem.xp
    level, dof = noise.under(row, lines)
    if problem.known_noise is None:
        whole, white = noise.dof[row], ~noise.coloured[row]
        left = xp.maximum(whole - problem.line_dof, 0.5)
        fall = noise.variance[row] - xp.maximum(noise.variance[row] * whole - gain, 0) / left
        level, dof = xp.maximum(level - fall * white, 1e-6 * level / left), xp.minimum(dof, left)
    return margin(problem, gain, level, dof, span)


def _over_decays(problem: Problem, residual: Array, power: Array) -> tuple[Array, Array | None]:
    """Where new lines decay: the highest periodogram over a ladder of rates, and the rate that gave it."""
    if not problem.shape.last:
        return power, None
    xp = problem.xp
    decay = xp.zeros(power.shape)
    for rate in decay_ladder(problem.length / 8):
        envelope = xp.exp(-2 * pi * rate * problem.u)
        norm = xp.maximum((problem.all_weights * envelope**2).sum(axis=2).mean(axis=1), 1e-3) / problem.mass
        matched = periodogram(problem, residual * envelope).power / norm[:, None]
        decay, power = xp.where(matched > power, rate, decay), xp.maximum(matched, power)
    return power, decay


def _crowding(problem: Problem, lines: Array, spectrum: Periodogram) -> Array:
    """(B, J) how many lines are within reach of each frequency."""
    xp, size, step = problem.xp, spectrum.size, spectrum.step
    if problem.shape.last:
        reach = _REACH + 2 * half_width(lines)
        return xp.minimum((abs(problem.wrap(spectrum.bins - lines[..., :1])) < reach[..., None]).sum(axis=1), 2)
    offsets = xp.arange(-int(_REACH / step), int(_REACH / step) + 1)
    place = xp.rint((lines[..., :1] - spectrum.first) / step).astype(int) + offsets
    inside = (place >= 0) & (place < size) | problem.cyclic
    shape = (len(lines), lines.shape[1] * len(offsets))
    return totals((place % size).reshape(shape), inside.reshape(shape) * 1.0, size)
