"""Tones that drift or decay.

The fit follows such a tone with a cluster of close lines, often with large amplitudes that cancel. That keeps the
tone out of the residual, but the cluster's members mean nothing one by one. Here each cluster becomes one row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import totals
from sbl_cli.lines.problem import Problem, last_of, next_of
from sbl_cli.lines.table import Table

_LINK, _LONG_LINK = 1.5, 3.0
_POINTS = 48
_CANCELLING = 3.0


@dataclass(frozen=True)
class Runs:
    """Runs of consecutive lines in a flat table. label: each line's run. first, size: of each run."""

    label: Array
    first: Array
    size: Array

    @classmethod
    def of(cls, linked: Array) -> Runs:
        """`linked` marks the lines that continue the run of the line before."""
        xp = namespace(linked)
        label = xp.cumsum(~linked) - 1
        return cls(label, xp.flatnonzero(~linked), xp.bincount(label))

    def sum(self, values: Array) -> Array:
        """Over the lines of each run, along the first axis."""
        xp = namespace(values)
        if values.dtype.kind == "c":
            return self.sum(values.real) + 1j * self.sum(values.imag)
        flat = xp.ascontiguousarray(values.reshape(len(values), -1).T) * 1.0
        return totals(self.label, flat, len(self.first)).T.reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class Waves:
    """The summed waveform of each run, (runs, L, T), over the record, with the frequency `centre` taken out.

    trend: runs that are a real signal's offset and drift, of which the waveform is the real part.
    """

    values: Array
    centre: Array
    trend: Array

    @property
    def power(self) -> Array:
        return (abs(self.values) ** 2).mean(axis=1)


def merge_impure(problem: Problem, lines: Table, gaps: Array, reference: float) -> Table:
    """`lines` is flat and ascending within each signal; `gaps` are the bins from the line before each.

    `reference` is the time u of the table's amplitudes.
    """
    xp = problem.xp
    vague = ~(lines.amplitude_std < 0.4 * lines.amplitude) | lines.unresolved
    edge = _edge(problem, lines.pole.real)
    low = (abs(lines.pole.real - edge) < _LINK) & problem.real
    lines = replace(lines, unresolved=vague & ((gaps < _LINK) | (next_of(gaps) < _LINK) | low))
    involved = (gaps < _LONG_LINK) | (next_of(gaps) < _LONG_LINK) | (low & (lines.pole.real != edge))
    if problem.damped or not bool(involved.any()):
        return lines
    rest, lines, gaps = lines.take(~involved), lines.take(involved), gaps[involved]
    time = problem.first + (xp.arange(_POINTS) + 0.5) / _POINTS - reference

    chains = Runs.of(gaps < _LINK)
    tallest = _waves(problem, lines, chains, time).power.max(axis=1)[chains.label]
    towering = lines.amplitude**2 > _CANCELLING * tallest
    # Two lines may cancel by chance, and still be measured well. A longer chain that does is no chance.
    degenerate = towering & (lines.unresolved | (chains.size[chains.label] > 2)) | _cancel(
        problem, lines, gaps, reference
    )
    degenerate |= lines.unresolved & (abs(lines.pole.real - _edge(problem, lines.pole.real)) < 0.5)
    reached = (gaps < _LINK) | (gaps < _LONG_LINK) & (degenerate | last_of(degenerate))
    chains = Runs.of(reached)
    waves = _waves(problem, lines, chains, time)
    suspect = chains.sum(degenerate) > 0
    whole = _one_tone(lines, chains, waves, suspect) | suspect & waves.trend & (chains.size < 3)
    fading = (chains.size == 2) & (chains.sum(lines.unresolved) > 0) & _decays(waves, 4 * _noise(lines, chains))
    lines = replace(lines, decaying=fading[chains.label])
    either = degenerate | last_of(degenerate)
    linked = reached & (whole[chains.label] | degenerate & last_of(degenerate) | either & (gaps < 0.6))
    runs = Runs.of(linked)
    waves = _waves(problem, lines, runs, time)
    merged = (runs.size > 1) | waves.trend & (runs.sum(degenerate) > 0)
    single = lines.take(~merged[runs.label])
    return Table.join([rest, single, _as_lines(problem, lines, runs, waves, time).take(merged)])


def _edge(problem: Problem, bins: Array) -> Array:
    """Zero frequency, or half the sample rate of a real signal if that is nearer: where a drift can hide."""
    return problem.xp.where(
        (bins > problem.length / 4) & (problem.real and problem.times is None), problem.length / 2, 0.0
    )


def _cancel(problem: Problem, lines: Table, gaps: Array, reference: float) -> Array:
    """Unresolved lines that mostly cancel a neighbour, whatever else is in their chain."""
    xp, middle = problem.xp, problem.first + 0.5 - 0.5 / problem.length
    own = lines.amplitudes * xp.exp(2j * pi * (middle - reference) * lines.pole)[:, None]
    before = xp.roll(own, 1, axis=0)
    cross = 2 * (own * before.conj()).real.mean(axis=1) * xp.sinc(xp.minimum(gaps, 1))
    both = lines.unresolved & last_of(lines.unresolved)
    pair = both & (cross < -0.93 * (lines.amplitude**2 + last_of(lines.amplitude) ** 2))
    return pair | next_of(pair)


def _waves(problem: Problem, lines: Table, runs: Runs, time: Array) -> Waves:
    xp, bins = problem.xp, lines.pole.real
    lowest = bins[runs.first]
    offset = problem.wrap(bins - lowest[runs.label])
    centre = lowest + runs.sum(offset) / runs.size
    edge = _edge(problem, centre)
    nearest = xp.minimum(abs(lowest - edge), abs(bins[runs.first + runs.size - 1] - edge))
    trend = (nearest < 0.5) & problem.real
    centre = xp.where(trend, edge, centre)
    turns = xp.exp(2j * pi * (offset + (lowest - centre)[runs.label])[:, None] * time)
    values = runs.sum(lines.amplitudes[:, :, None] * turns[:, None, :])
    return Waves(xp.where(trend[:, None, None], values.real, values), centre, trend)


def _noise(lines: Table, runs: Runs) -> Array:
    """The variance that noise gives a complex amplitude near each run."""
    return runs.sum(lines.amplitude**2 / namespace(lines.snr).maximum(lines.snr, 1e-300)) / runs.size


def _envelope(waves: Waves) -> tuple[Array, Array]:
    """The e-foldings by which each waveform's modulus falls over the record, and its mean square misfit to that."""
    xp, power = namespace(waves.values), waves.power + 1e-300
    time, modulus = (xp.arange(_POINTS) + 0.5) / _POINTS, xp.sqrt(power)
    weight = power / power.sum(axis=1, keepdims=True)
    time = time - (weight * time).sum(axis=1, keepdims=True)
    slope = (weight * time * xp.log(modulus)).sum(axis=1) / xp.maximum((weight * time**2).sum(axis=1), 1e-4)
    shape = xp.exp(xp.clip(slope, -100, 100)[:, None] * time)
    shape *= ((shape * modulus).sum(axis=1) / (shape**2).sum(axis=1))[:, None]
    return -slope, ((modulus - shape) ** 2).mean(axis=1)


def _decays(waves: Waves, allowed: Array) -> Array:
    """Waveforms, other than trends, whose modulus changes mostly by falling, with a misfit that is `allowed`."""
    fall, misfit = _envelope(waves)
    return (
        (abs(waves.centre) > 1)
        & (fall > 0.02)
        & (misfit < allowed)
        & (misfit < 0.15 * namespace(fall).sqrt(waves.power).var(axis=1))
    )


def _one_tone(lines: Table, chains: Runs, waves: Waves, suspect: Array) -> Array:
    """Chains without the beats that separate lines make: the modulus is steady, or falls or rises evenly.

    So is a strong line with faint companions that cannot be told from it.
    """
    xp, power = namespace(waves.values), waves.power.mean(axis=1)
    misfit = _envelope(waves)[1]
    wobble = xp.maximum(power - (abs(_steady(waves)[1]) ** 2).mean(axis=1), 0)
    even = (chains.size > 2) & (misfit < xp.minimum(3 * _noise(lines, chains), 0.02 * wobble) + 0.001 * wobble)
    shivering = (chains.size > 2) & (chains.sum(lines.unresolved) > 1) & (wobble < 0.03 * power)
    return ~waves.trend & (even | shivering | suspect & (misfit < 0.03 * power))


def _steady(waves: Waves) -> tuple[Array, Array]:
    """Each waveform's mean frequency in bins from its centre, and its (runs, L) amplitude there at mid-record."""
    xp, values = namespace(waves.values), waves.values
    step = (values[..., 1:] * values[..., :-1].conj()).sum(axis=(1, 2))
    shift = xp.where(waves.trend, 0, xp.angle(step) * _POINTS / (2 * pi))
    time = (xp.arange(_POINTS) + 0.5) / _POINTS - 0.5
    return shift, (values * xp.exp(-2j * pi * shift[:, None, None] * time)).mean(axis=2)


def _as_lines(problem: Problem, lines: Table, runs: Runs, waves: Waves, time: Array) -> Table:
    """One row for each run: its mean frequency and RMS amplitude, or for a trend its mean.

    The error bars add what the tone's own changes leave open to what noise does.
    """
    xp = problem.xp
    shift, steady = _steady(waves)
    mean_square = (abs(waves.values) ** 2).mean(axis=2)
    amplitudes = xp.where(waves.trend[:, None], steady, xp.sqrt(mean_square) * xp.exp(1j * xp.angle(steady)))
    amplitudes = amplitudes * xp.exp(-2j * pi * shift * time.mean())[:, None]
    power = (abs(amplitudes) ** 2).mean(axis=1) + 1e-300
    pinned = problem.pinned(lines.pole)
    noise = lines.amplitude**2 / xp.maximum(lines.snr, 1e-300) * xp.where(pinned, 1, problem.weight)
    noise = runs.sum(noise) / runs.size / xp.where(waves.trend, 1, problem.weight)
    wobble = xp.maximum(mean_square - abs(steady) ** 2, 0).mean(axis=1)
    relative = xp.sqrt((noise / (2 * problem.snapshots) + wobble / (4 * runs.size)) / power)
    moving, never = xp.where(waves.trend, 0, relative), xp.zeros(len(power), bool)
    return Table(
        row=lines.row[runs.first],
        pole=problem.wrap(waves.centre + shift) + 0j,
        frequency_std=moving * 3**0.5 / pi,
        decay_std=0 * power,
        amplitudes=amplitudes,
        amplitude=xp.sqrt(power),
        amplitude_std=xp.sqrt(noise / (2 * problem.snapshots) + xp.sqrt(waves.power).var(axis=1) / runs.size),
        phase_std=2 * moving,
        snr=power / noise,
        unresolved=(runs.size == 2) & ~waves.trend & (wobble < 25 * noise),
        impure=~never,
        decaying=_decays(waves, xp.inf),
    )
