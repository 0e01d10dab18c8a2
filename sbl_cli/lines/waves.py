"""The summed waveform of each cluster of lines, and the measures by which it is judged to be one tone or several."""

from __future__ import annotations

from functools import cached_property
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import totals
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.table import Table

_POINTS = 48


def edge_near(problem: Problem, bins: Array) -> Array:
    """Zero frequency, or half the sample rate of a real signal if that is nearer: where a drift can hide."""
    upper = (bins > problem.length / 4) & (problem.real and problem.times is None)
    return upper * (problem.length / 2)


class Waves:
    """Runs of consecutive lines of a flat table, each summed over the record with its `centre` frequency taken out.

    label: each line's run. first, size: each run's lines. values: (runs, L, T) at T times across the record.
    trend: runs that are a real signal's offset and drift, whose waveform is real.
    middle: the time from the table's reference to the middle of the record.
    """

    def __init__(self, problem: Problem, lines: Table, linked: Array, reference: float) -> None:
        """`linked` marks the lines that continue the run of the line before."""
        self.xp = xp = problem.xp
        self.label, self.first = xp.cumsum(~linked) - 1, xp.flatnonzero(~linked)
        self.size = self.sum(xp.ones(len(linked)))
        self.time = (xp.arange(_POINTS) + 0.5) / _POINTS - 0.5
        self.middle = problem.first + 0.5 - 0.5 / problem.length - reference
        bins = lines.pole.real
        lowest, highest = bins[self.first], bins[self.first + self.size.astype(int) - 1]
        offset = problem.wrap(bins - lowest[self.label])
        centre = lowest + self.sum(offset) / self.size
        edge = edge_near(problem, centre)
        self.trend = (xp.minimum(abs(lowest - edge), abs(highest - edge)) < 0.5) & problem.real
        self.centre = xp.where(self.trend, edge, centre)
        turns = xp.exp(2j * pi * (offset + (lowest - self.centre)[self.label])[:, None] * (self.time + self.middle))
        values = self.sum(lines.amplitudes[:, :, None] * turns[:, None, :])
        self.values = xp.where(self.trend[:, None, None], values.real, values) if problem.real else values
        self.modulus = xp.sqrt((abs(self.values) ** 2).mean(axis=1) + 1e-300)
        self.power = (self.modulus**2).mean(axis=1)
        share = xp.where(problem.pinned(lines.pole), 1 / problem.weight, 1)
        self.noise = self.sum(share * lines.amplitude**2 / xp.maximum(lines.snr, 1e-300)) / self.size
        """What noise adds to the square of an amplitude."""

    def sum(self, values: Array) -> Array:
        """Over the lines of each run, along the first axis."""
        if values.dtype.kind == "c":
            return self.sum(values.real) + 1j * self.sum(values.imag)
        flat = self.xp.ascontiguousarray(values.reshape(len(values), -1).T, float)
        return totals(self.label, flat, len(self.first)).T.reshape(-1, *values.shape[1:])

    @cached_property
    def shift(self) -> Array:
        """The mean frequency, in bins from the centre."""
        step = (self.values[..., 1:] * self.values[..., :-1].conj()).sum(axis=(1, 2))
        return self.xp.where(self.trend, 0, self.xp.angle(step) * _POINTS / (2 * pi))

    @cached_property
    def steady(self) -> Array:
        """(runs, L) the amplitude of a pure line at the mean frequency, in the middle of the record."""
        return (self.values * self.xp.exp(-2j * pi * self.shift[:, None, None] * self.time)).mean(axis=2)

    @cached_property
    def wobble(self) -> Array:
        """The power that such a line leaves."""
        return self.xp.maximum(self.power - (abs(self.steady) ** 2).mean(axis=1), 0)

    @cached_property
    def envelope(self) -> tuple[Array, Array]:
        """The e-foldings by which the modulus falls over the record, and its mean square misfit to that."""
        xp, modulus = namespace(self.modulus), self.modulus
        weight = modulus**2 / (_POINTS * self.power[:, None])
        time = self.time - (weight * self.time).sum(axis=1, keepdims=True)
        slope = (weight * time * xp.log(modulus)).sum(axis=1) / xp.maximum((weight * time**2).sum(axis=1), 1e-4)
        shape = xp.exp(xp.clip(slope, -100, 100)[:, None] * time)
        # Snapshot by snapshot, since the beats of separate lines average out over them.
        shape, each = shape[:, None], abs(self.values)
        shape = shape * (shape * each).sum(axis=2, keepdims=True) / (shape**2).sum(axis=2, keepdims=True)
        return -slope, ((each - shape) ** 2).mean(axis=(1, 2))

    @cached_property
    def decays(self) -> Array:
        """Whether a tone's modulus changes mostly by falling."""
        fall, misfit = self.envelope
        return (abs(self.centre) > 1) & (fall > 0.02) & ((fall > 2) | (misfit < 0.15 * self.modulus.var(axis=1)))

    @cached_property
    def swells(self) -> Array:
        """Whether only the modulus changes, and the phase keeps to the mean frequency."""
        turning = self.wobble - abs(self.values).var(axis=2).mean(axis=1)
        return turning < self.xp.minimum(self.size * self.noise, 0.05 * self.wobble) + 0.002 * self.wobble
