"""What a region holds, and the new components that might describe it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import log, pi
from typing import NamedTuple

import numpy as np

from sbl_cli.devices import Array, fft, ifft, namespace
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.counting.trials import in_order
from sbl_cli.lines.evidence import broad, score
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.periodogram import fourier_sums
from sbl_cli.lines.fitting.strides import FASTEST_GROWTH
from sbl_cli.lines.fitting.sums import energy
from sbl_cli.lines.model.lineset import marked, padded
from sbl_cli.lines.model.problem import CLOSEST
from sbl_cli.lines.model.shapes import (
    DECAY,
    DECAYING,
    DRIFT,
    DRIFTING,
    FREQUENCY,
    PARAMETERS,
    STEADY,
    WAVEFORMS,
    Shape,
    atoms,
    half_width,
    value_of,
    widened,
)
from sbl_cli.lines.reshaping.baseband import Baseband
from sbl_cli.lines.reshaping.regions import Region
from sbl_cli.spectrum.step import squared

_MOST_NEW = 3
"""Lines of one shape that may replace a region at once. Each must match a third of what the others leave."""

_DEAREST = 30.0
"""Nats: more than a line's price and the cost of its parameters, so more than dropping one can gain."""

_BEHIND = 3.0
"""Nats by which a rival may trail one with as many lines and no more parameters. Their other terms differ by less."""


class Rival(NamedTuple):
    """New (T, K, 3) lines for the regions `which`, with their amplitudes.

    lean: the same without their idle parameters, as they would join the others. Each drift is a pass over the record.
    """

    which: Array
    lines: Array
    amplitudes: Array
    lean: Array


class Contents:
    """T regions that fit in a band of `size` bins.

    problem: with their residuals as its samples.
    places, used, member: (T, K) each signal's lines in the survey, and those that may be replaced.
    hump_places, hump_used, hump_member: the same for its humps.
    values: the residual plus the members, in the `baseband`. band: its Fourier sums around the region.
    """

    def __init__(self, survey: Survey, humps: Humps, regions: list[Region], size: int) -> None:
        fitted, xp, count = survey.fitted, survey.problem.xp, len(survey.problem)
        columns = [xp.asarray(np.array(column)) for column in zip(*regions, strict=True)]
        self.row, low, high, self.may_be_broad, self.refitted, cap, self.teeth, self.goal, self.centre = columns[:9]
        self.surcharge = columns[-1]
        self.problem = problem = survey.problem.with_samples(survey.residual).take(self.row)
        self.middle, self.half, self.size, self.humps = (low + high) / 2, (high - low) / 2, size, humps
        self.places, self.used = (part[self.row] for part in padded(fitted.row, count))
        self.hump_places, self.hump_used = (part[self.row] for part in padded(humps.row, count))
        lines, whole = fitted.lines[self.places], (self.refitted < 0)[:, None]
        inside = self.used & self._inside(lines[..., FREQUENCY]) & whole
        self.standing = self.used & (problem.pinned(lines) | (fitted.heights[self.places] >= cap[:, None]))
        self.member = inside & ~self.standing
        self.hump_member = self.hump_used & xp.where(
            whole, self._inside(humps.centre[self.hump_places]), self.hump_places == self.refitted[:, None]
        )
        self.all_steady = ~(self.member & ~STEADY.describes(lines)).any(axis=1) & ~self.hump_member.any(axis=1)

        self.baseband = Baseband.of(problem, self.middle, size, partial(survey.sums_at, self.row))
        self.values = self.baseband.problem.samples + self.baseband.waveform(
            *humps.atoms_of(*marked(self.hump_places, self.hump_member))[:2]
        )
        self.values += self.baseband.waveform(*survey.lines_at(*marked(self.places, self.member)))
        self.band, self.lowest, self.step = self._band(self.values, xp.arange(len(regions)))
        self.level = survey.noise.stiff_at(self.row, self.middle)
        ends = survey.noise.stiff_at(self.row[:, None], xp.stack([low, high], axis=1)).min(axis=1)
        self.surroundings = xp.minimum(ends, self.level) * problem.snapshots * (high - low + 6)

    def hump(self) -> tuple[Array, Array]:
        """A hump's middle and first parameters: its own, or from the periodogram squared, which leaks little."""
        problem, xp = self.problem, self.problem.xp
        power = squared(self.band).sum(axis=1) / problem.snapshots + 1e-300
        bins = (self.lowest + self.baseband.shift)[:, None] + self.step * xp.arange(power.shape[1])
        weights = (power / power.max(axis=1, keepdims=True)) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        middle = xp.where(
            self.teeth == 0, (weights * bins).sum(axis=1), self.middle + problem.wrap(self.centre - self.middle)
        )
        slow = abs(problem.wrap(middle)) < score.slowest(problem) / problem.per_sample  # with its mirror image
        middle = xp.where(slow, 0, middle)
        variance = (weights * (bins - middle[:, None]) ** 2).sum(axis=1) - 3 / (4 * pi**2)  # less a steady line's
        width = xp.minimum(xp.log(2 * xp.maximum(variance, 0.0025)) / 2, broad.HIGHEST[broad.HALF_WIDTH])
        start = xp.stack([xp.log(power.sum(axis=1) * self.step / 2.5), 0 * width, width, 0 * width + log(1.5)], axis=1)
        own = xp.flatnonzero(self.refitted >= 0)
        if len(own):
            humps = self.humps.take(self.refitted[own])
            middle[own] = xp.where(humps.middle == 0, 0, humps.centre)
            start[own] = humps.parameters * xp.asarray([1.0, 0.0, 1.0, 1.0])
        return problem.wrap(middle), start

    def waveforms(self) -> Iterator[Rival]:
        """Lines of one shape that fit nearly as well as what they would replace."""
        xp, narrow, level = self.problem.xp, self.baseband.problem, self.level * self.baseband.share
        dropped = self.member.sum(axis=1) + (self.hump_member * self.humps.dof[self.hump_places]).sum(axis=1)
        allowed = energy(narrow, narrow.samples) + level * _DEAREST * (dropped + 1)
        pair = ~self.may_be_broad & (self.half < 0.5)  # which is doubted only because it is like one decay
        least = xp.full((_MOST_NEW + 1, len(level)), xp.inf)  # for so many lines, the best rival's cost so far
        for shape in WAVEFORMS:
            roomy = (self.half > score.LINK) & (shape is DRIFTING)  # a carrier and its sidebands sweep together
            wanted = (~self.all_steady & self.may_be_broad | (shape is not STEADY)) & (self.teeth == 0)
            which = xp.flatnonzero(wanted & (~pair | (shape is DECAYING)))
            band, lines = self.band[which], xp.zeros((len(which), 0, shape.last + 1))
            share = 1 / _MOST_NEW if shape.distinct < 1 else 1 / 2 if shape.distinct < np.inf else 3 / 4
            while len(which):
                new, matched = self._matched(shape, band, self.lowest[which])
                noise = self.level[which] * self.problem.snapshots
                excess = squared(band).sum(axis=(1, 2)) * self.step - self.surroundings[which]
                hopeful = xp.flatnonzero(matched > xp.maximum(excess * share, noise * score.SURCHARGE))
                if not len(hopeful):
                    break
                which = which[hopeful]
                problem = replace(narrow.take(which), samples=self.values[which], shape=shape)
                start = in_order(problem, xp.concatenate([lines[hopeful], new[hopeful, None]], axis=1))
                fit = refine(problem, start, level[which, None], tol=0.05, most_steps=12)
                found, amplitudes = self.baseband.restored(which, fit.lines, fit.amplitudes)
                decay = value_of(found, DECAY)
                cycles = abs(self.problem.wrap(found[..., FREQUENCY])) + abs(value_of(found, DRIFT)) / 4
                trend = (cycles <= xp.maximum(abs(decay), score.SLOWEST)) & problem.baseline
                sound = (~trend & (decay > FASTEST_GROWTH)).all(axis=1)
                cost = xp.where(
                    sound, fit.rss / level[which] + score.SURCHARGE * fit.size * len(shape.parameters), xp.inf
                )
                least[fit.size, which] = xp.minimum(least[fit.size, which], cost)
                if len(good := xp.flatnonzero((cost < least[fit.size, which] + _BEHIND) & (fit.rss < allowed[which]))):
                    own, dof = replace(problem, shape=STEADY), problem.dof(fit.size)[:, None]
                    idle = score.idle_parameters(own, fit, xp.minimum(level[which, None], fit.rss[:, None] / dof), dof)
                    tried, lean = (widened(each[good], PARAMETERS) for each in (found, xp.where(idle, xp.nan, found)))
                    yield Rival(which[good], tried, amplitudes[good], lean)
                more = xp.flatnonzero(sound & ((half_width(fit.lines) > shape.distinct).all(axis=1) | roomy[which]))
                if not len(more) or fit.size == _MOST_NEW:
                    break
                which, lines, share = which[more], fit.lines[more], 1 / _MOST_NEW  # two sidebands hold half each
                band = self._band(fit.take(more).residual(problem.take(more)), which)[0]

    def _inside(self, bins: Array) -> Array:
        return abs(self.problem.wrap(bins - self.middle[:, None])) <= self.half[:, None]

    def _band(self, values: Array, which: Array) -> tuple[Array, Array, float]:
        """(T, L, points) the sums within 3 bins of the region, over √mass; their first baseband frequency and step."""
        problem, xp = self.baseband.problem.take(which), self.problem.xp
        sums, first, step = fourier_sums(problem, values)
        offsets = xp.arange(round(self.size / step)) - round(self.size / step) // 2
        index = xp.rint(((self.middle - self.baseband.shift)[which, None] - first) / step).astype(int) + offsets
        inside = abs(offsets) * step < self.half[which, None] + 3
        inside &= abs(offsets) * step < problem.length / 2 if problem.cyclic else (index >= 0) & (index < sums.shape[2])
        band = xp.take_along_axis(sums, index[:, None] % sums.shape[2], axis=2)
        return (
            band * (inside / xp.sqrt(problem.mass * self.baseband.share)[:, None])[:, None],
            first + step * index[:, 0],
            step,
        )

    def _matched(self, shape: Shape, band: Array, lowest: Array) -> tuple[Array, Array]:
        """The line of that shape, among its trial values, that matches the most energy of the band; and that energy."""
        problem, xp, points = self.baseband.problem, namespace(band), band.shape[-1]
        samples = round(points * self.step)
        series = ifft(band)[..., :samples]
        trials = shape.trials(series)
        u, middle = xp.arange(samples) / samples, self.problem.middle
        envelopes = atoms(trials[:1, :, :DRIFT], u, middle)  # all bands try the same decays, and each its own drift
        if DRIFT in shape.parameters:
            envelopes = envelopes * atoms(DRIFTING.lines(0 * lowest[:, None], trials[:, :1, DRIFT]), u, middle)
        power = abs(fft(series[:, None] * envelopes.conj()[:, :, None], 4 * samples))
        power = power[:, :, 0] if power.shape[2] == 1 else xp.sqrt((power**2).sum(axis=2))
        matched, rows = power.max(axis=2) ** 2 * (samples / squared(envelopes).sum(axis=2)), xp.arange(len(band))
        best = matched.argmax(axis=1)
        bins = lowest + power[rows, best].argmax(axis=1) / 4
        lines = trials[rows, best]
        lines[:, FREQUENCY] = xp.maximum(problem.fold(bins), 4 * CLOSEST) if problem.real else bins
        return lines, matched[rows, best]
