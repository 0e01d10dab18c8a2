"""From a settled fit to the rows of the line table, still in bins and the batch's scale."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi
from typing import Any

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.fit import closest
from sbl_cli.lines.noise import TREND
from sbl_cli.lines.problem import CLOSEST, last_of, mean_envelope, next_of
from sbl_cli.lines.selection import Settled
from sbl_cli.lines.significance import margin
from sbl_cli.lines.sums import Atoms, energy
from sbl_cli.lines.uncertainty import spread


@dataclass
class Table:
    """Lines, in arrays of one shape, but for `amplitudes`, which has a last axis of snapshots.

    pole: frequency and decay in bins, with `frequency_std` and `decay_std`. amplitudes: complex, at the reference
    time. snr: the line's energy over the noise near it. decaying: an impure line whose envelope falls.
    """

    row: Array
    pole: Array
    frequency_std: Array
    decay_std: Array
    amplitudes: Array
    amplitude: Array
    amplitude_std: Array
    phase_std: Array
    snr: Array
    unresolved: Array
    impure: Array
    decaying: Array

    def take(self, which: Array) -> Table:
        return Table(**{name: values[which] for name, values in vars(self).items()})

    @classmethod
    def empty(cls, xp: Any, snapshots: int) -> Table:
        real, flag, amplitudes = xp.zeros(0), xp.zeros(0, bool), xp.zeros((0, snapshots), complex)
        return cls(xp.zeros(0, int), real + 0j, real, real, amplitudes, real, real, real, real, flag, flag, flag)

    @classmethod
    def join(cls, tables: list[Table]) -> Table:
        xp = namespace(tables[0].row)
        return cls(**{name: xp.concatenate([vars(table)[name] for table in tables]) for name in vars(tables[0])})


def tabulate(settled: Settled, reference: float) -> tuple[Table, Array]:
    """The lines of a fit with K > 0, with amplitudes at time u = `reference`, and the bins from the line before each.

    Each signal's lines ascend from its widest gap, so that no cluster is cut where a cyclic axis closes.
    """
    problem, fit, xp = settled.problem, settled.fit, settled.problem.xp
    poles, (count, lines) = fit.poles, fit.poles.shape
    level, dof = settled.noise.at_lines(problem.wrap(poles))
    # Student's t: a level that few samples measure widens the 95% interval by this much.
    deviation = xp.sqrt(level) * (1 + 0.65 / dof)
    unit = spread(problem, fit, reference)
    pinned = problem.pinned(poles)
    # Over many snapshots, the noise in each amplitude adds to their mean square, and to the curvature with it.
    seen, excess = (abs(fit.amplitudes) ** 2).mean(axis=1) + 1e-300, level * unit.power * (1 - 1 / problem.snapshots)
    power = xp.maximum(seen - excess, seen / problem.snapshots)
    frequency_std = xp.where(pinned, 0, deviation * xp.sqrt(unit.frequency) * seen / power)
    # A pair's errors grow steeply as it closes, and its true separation may be less than the fitted one.
    doubt = (frequency_std + next_of(frequency_std)) / xp.maximum(problem.gaps(poles), CLOSEST)
    doubt = xp.where((problem.gaps(poles) < 1) & (not problem.damped), xp.minimum(doubt, 0.5), 0)
    doubt = xp.maximum(doubt, last_of(doubt))
    relative = deviation * xp.sqrt(unit.amplitude * seen / power * (1 + excess / (2 * power)))
    scale = xp.sqrt(power) * xp.exp(-2 * pi * reference * poles.imag)
    rows, never = xp.arange(count)[:, None], xp.zeros(poles.shape, bool)
    pressed = never if problem.damped else problem.gaps(poles) < 1.1 * closest(problem, fit, level)
    lost = (unit.frequency < 1e-190) & ~pinned  # rounding left the fit no hold on the frequency
    table = Table(
        row=rows + xp.zeros(lines, int),
        pole=problem.wrap(poles) + 0j,
        frequency_std=frequency_std * (1 + doubt / 3),
        decay_std=deviation * xp.sqrt(unit.decay) * seen / power,
        amplitudes=(fit.amplitudes * xp.exp(2j * pi * reference * poles)[:, None, :]).swapaxes(1, 2),
        amplitude=scale,
        amplitude_std=relative * scale * (1 + doubt),
        phase_std=xp.where(pinned, 0, deviation * xp.sqrt(unit.phase) * (1 + doubt / 3)),
        snr=power * problem.count[:, None] * mean_envelope(poles) * xp.where(pinned, 1, problem.weight) / level,
        unresolved=pressed | last_of(pressed) | lost,
        impure=never,
        decaying=never,
    )
    order = xp.argsort(problem.wrap(poles).real, axis=1)
    gaps = xp.roll(problem.gaps(xp.take_along_axis(problem.wrap(poles), order, axis=1)), 1, axis=1)
    turn = (xp.argmax(gaps, axis=1)[:, None] + xp.arange(lines)) % lines
    order, gaps = xp.take_along_axis(order, turn, axis=1), xp.take_along_axis(gaps, turn, axis=1)
    gaps[:, 0] = xp.inf
    table, gaps = table.take((table.row.ravel(), order.ravel())), gaps.ravel()
    return table, gaps


def without_trend_noise(settled: Settled, table: Table) -> tuple[Table, Array]:
    """The table less the lines near zero that only keep coloured noise from leaking, and their (B,) power."""
    problem, xp, bins = settled.problem, settled.problem.xp, table.pole.real
    doubtful = (abs(bins) < 2 * TREND) & (settled.noise.coloured[table.row] | table.impure)
    if not bool(doubtful.any()):
        return table, xp.zeros(len(problem))
    level, dof = settled.noise.at(table.row, bins)
    gain = table.snr * problem.snapshots * xp.where(problem.pinned(bins), problem.weight, 1)
    if problem.damped:  # lines that cancel each other, or their mirror images, explain less than their size says
        fit = settled.fit
        slow = fit.amplitudes * (abs(problem.wrap(fit.poles).real) < 2 * TREND)[:, None]
        gain = xp.minimum(gain, energy(problem, Atoms(problem, fit.poles).synthesise(slow))[table.row] / level)
    # The floor here is extrapolated, and may be too low by more than its degrees of freedom allow for.
    needed = xp.where(abs(bins) < 0.5, 0, 3)
    noise = doubtful & (margin(problem, gain, 1.0, dof, problem.span[table.row]) < needed)
    power = table.amplitude**2 * xp.where(problem.pinned(bins), 1, problem.weight) * noise
    return table.take(~noise), scatter_sums(power, table.row, len(problem))
