"""From components to the rows of the line table, still in bins and the batch's scale."""

from __future__ import annotations

from dataclasses import replace
from math import log1p, pi
from typing import Any

from sbl_cli.devices import Array, to_host
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting import aliases
from sbl_cli.lines.counting.trials import NEIGHBOURS, Trials
from sbl_cli.lines.evidence.score import margin, nearness, searched
from sbl_cli.lines.fitting.descent import closest, steady_gaps
from sbl_cli.lines.fitting.sums import energy
from sbl_cli.lines.fitting.uncertainty import shared_noise, spread
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import CLOSEST, following, preceding
from sbl_cli.lines.model.shapes import (
    DECAY,
    FREQUENCY,
    PARAMETERS,
    STEADY,
    atoms,
    half_width,
    mean_envelope,
    value_of,
    widened,
)

_VAGUE = 0.4
"""The relative error of an amplitude from which a line with a neighbour is unresolved: its 95% interval is ±80%."""

_MOST_ENERGY = 1.2
"""The most of the signal's energy that a line can have without cancelling another, but for its mirror image's share."""


@frozen
class Table(Columns):
    """lines, deviations: (K, 3) the parameters and their standard deviations. width: of a broad line, else NaN.

    amplitudes: (K, L) complex, with their phases at the reference time. snr: the line's energy over the noise near it.
    false_alarm: the chance of so strong a line in noise. alias, alias_probability: as in `aliases.Doubts`.
    """

    row: Array
    lines: Array
    deviations: Array
    width: Array
    amplitudes: Array
    amplitude: Array
    amplitude_std: Array
    phase_std: Array
    snr: Array
    unresolved: Array
    false_alarm: Array
    alias: Array
    alias_probability: Array

    def on_host(self) -> Table:
        """Parameters that no line has do not travel."""
        kept = PARAMETERS if self.lines.size and not bool(STEADY.describes(self.lines).all()) else 1
        narrow = replace(self, lines=self.lines[:, :kept], deviations=self.deviations[:, :kept])
        table = Table(**{name: to_host(values) for name, values in vars(narrow).items()})
        return replace(table, lines=widened(table.lines, PARAMETERS), deviations=widened(table.deviations, PARAMETERS))

    @classmethod
    def empty(cls, xp: Any, snapshots: int) -> Table:
        real, lines, amplitudes = xp.zeros(0), xp.zeros((0, PARAMETERS)), xp.zeros((0, snapshots), complex)
        return cls(
            xp.zeros(0, int),
            lines,
            lines,
            real,
            amplitudes,
            real,
            real,
            real,
            real,
            xp.zeros(0, bool),
            real,
            real,
            real,
        )


def tabulate(state: Trials, rows: Array, reference: float, mix: Array | None) -> Table:
    """The lines of a fit with K > 0. reference: the time of the phases, in record lengths from the first sample.

    mix: (B, snapshots, L) gives the snapshots from the rows of samples that stood for them.

    An amplitude is that at the reference where all lines decay, and else the RMS over the record.
    """
    problem, fit, xp = state.problem, state.fit, state.problem.xp
    fit = fit if mix is None else replace(fit, amplitudes=mix @ fit.amplitudes)
    lines, time, pinned = fit.lines, problem.first + reference, problem.pinned(fit.lines)
    level, dof = state.noise.under_all(lines)
    whitening, sharing = shared_noise(problem, fit, state.residual, ~state.noise.coloured)
    deviation = xp.sqrt(level * sharing) * (1 + 0.65 / dof)  # Student's t widens the 95% interval by this much
    envelope, rate = mean_envelope(lines), 4 * pi * value_of(lines, DECAY) + 1e-4
    if problem.shape.last:
        size, moment = xp.exp(-2 * pi * time * value_of(lines, DECAY)), time + 0 * rate
    else:
        size, moment = xp.sqrt(envelope), 1 / rate - 1 / xp.expm1(xp.minimum(rate, 700))
    unit = spread(problem, fit, moment, time)
    # Over many snapshots, the noise in each amplitude adds to their mean square, and to the curvature with it.
    seen, excess = fit.powers / fit.amplitudes.shape[1] + 1e-300, level * unit.power * (1 - 1 / problem.snapshots)
    power = xp.maximum(seen - excess, seen / problem.snapshots)
    variances = fit.variances(problem)
    deviations = (deviation * seen / power)[..., None] * xp.sqrt(variances) + 0 * lines
    deviations[..., FREQUENCY] *= ~pinned
    # A pair's errors grow steeply as it closes, and its true separation may be less than the fitted one.
    gaps, frequency_std = steady_gaps(problem, lines), deviations[..., FREQUENCY]
    doubt = xp.minimum((frequency_std + following(frequency_std)) / xp.maximum(gaps, CLOSEST), 0.5) * (gaps < 1)
    doubt = xp.maximum(doubt, preceding(doubt))
    deviations[..., FREQUENCY] *= 1 + doubt / 3
    relative = deviation * xp.sqrt(unit.amplitude * seen / power * (1 + excess / (2 * power))) * (1 + doubt)
    own = power * envelope * problem.mass[:, None] * xp.where(pinned, 1, problem.per_sample)

    reach = NEIGHBOURS + half_width(lines)
    close = problem.gaps(lines) < reach + following(half_width(lines))
    to_edge = (
        lines[..., FREQUENCY]
        if problem.times is not None
        else problem.length / 4 - abs(lines[..., FREQUENCY] - problem.length / 4)
    )
    mirrored = (to_edge < reach) & ~pinned & problem.real
    pressed = gaps < 1.1 * closest(problem, fit, level)
    unresolved = pressed | preceding(pressed) | (variances[..., FREQUENCY] < 1e-190) & ~pinned
    unresolved |= (close | preceding(close) | mirrored) & ~(relative < _VAGUE)
    unresolved |= mirrored & (to_edge < xp.maximum(4 * frequency_std, 1.1 * CLOSEST))
    whole = energy(problem, problem.samples)[:, None] / (problem.per_sample * problem.snapshots)
    unresolved |= (close | preceding(close) | mirrored) & (own > _MOST_ENERGY * whole)

    rivals = aliases.doubts(state, time)
    deviations[..., FREQUENCY] = xp.sqrt(deviations[..., FREQUENCY] ** 2 + rivals.frequency_variance)
    sure = margin(problem, fit.losses * whitening, level, dof, searched(problem, fit.size - 1, nearness(problem, fit)))

    turn = atoms(lines, xp.full(1, time), problem.middle)[..., 0]
    columns = {
        "row": rows[:, None] + xp.zeros(fit.size, int),
        "lines": widened(lines, PARAMETERS),
        "deviations": widened(deviations, PARAMETERS),
        "width": xp.nan * power,
        "amplitudes": (fit.amplitudes * (size * xp.exp(1j * xp.angle(turn)))[:, None]).swapaxes(1, 2),
        "amplitude": xp.sqrt(power) * size,
        "amplitude_std": relative * xp.sqrt(power) * size,
        "phase_std": xp.sqrt((deviation * (1 + doubt / 3)) ** 2 * unit.phase + rivals.phase_variance) * ~pinned,
        "snr": own / level,
        "unresolved": unresolved,
        "false_alarm": -xp.expm1(log1p(-problem.false_alarm) * xp.exp(xp.minimum(-sure, 700))),
        "alias": problem.wrap(rivals.alias),
        "alias_probability": rivals.probability,
    }
    columns["lines"][..., FREQUENCY] = problem.wrap(lines[..., FREQUENCY])
    table = Table(**{name: values.reshape(-1, *values.shape[2:]) for name, values in columns.items()})
    return table if problem.snapshots == 1 else table.take(((sure > 0) | (whitening == 1)).ravel())
