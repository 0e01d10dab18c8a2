"""From a settled fit to the rows of the line table, still in bins and the batch's scale."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.selection import Settled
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
    def join(cls, tables: list[Table]) -> Table:
        xp = namespace(tables[0].row)
        return cls(**{name: xp.concatenate([vars(table)[name] for table in tables]) for name in vars(tables[0])})


def tabulate(settled: Settled, reference: float) -> Table:
    """The (B, K) lines of a fit with K > 0, with amplitudes at time u = `reference`."""
    problem, fit, xp = settled.problem, settled.fit, settled.problem.xp
    poles = fit.poles
    level, dof = settled.noise.at_lines(problem.wrap(poles))
    # Student's t: a level that few samples measure widens the 95% interval by this much.
    deviation = xp.sqrt(level) * (1 + 0.65 / dof)
    unit = spread(problem, fit, reference)
    amplitudes = (fit.amplitudes * xp.exp(2j * pi * reference * poles)[:, None, :]).swapaxes(1, 2)
    pinned = problem.pinned(poles)
    power = (abs(fit.amplitudes) ** 2).sum(axis=1) / problem.snapshots
    scale = xp.sqrt(power) * xp.exp(-2 * pi * reference * poles.imag)
    duration = problem.count[:, None] * _mean_envelope(poles)
    no = xp.zeros(poles.shape, bool)
    return Table(
        row=settled.rows[:, None] + xp.zeros(poles.shape, int),
        pole=problem.wrap(poles) + 0j,
        frequency_std=xp.where(pinned, 0, deviation * xp.sqrt(unit.frequency)),
        decay_std=deviation * xp.sqrt(unit.decay),
        amplitudes=xp.ascontiguousarray(amplitudes),
        amplitude=scale,
        amplitude_std=deviation * xp.sqrt(unit.amplitude) * scale,
        phase_std=xp.where(pinned, 0, deviation * xp.sqrt(unit.phase)),
        snr=power * duration * xp.where(pinned, 1, problem.weight) / level,
        unresolved=no,
        impure=no.copy(),
        decaying=no.copy(),
    )


def _mean_envelope(poles: Array) -> Array:
    """The mean of |a(u)|² over the record."""
    xp = namespace(poles)
    rate = 4 * pi * poles.imag
    rate = xp.where(abs(rate) < 1e-9, 1e-9, rate)
    return -xp.expm1(-rate) / rate
