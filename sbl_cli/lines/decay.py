"""A second search, with decaying lines, for signals that seem to decay."""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.problem import Problem, mean_envelope
from sbl_cli.lines.search import Lines, search

_SURE, _STRONG = 4.0, 0.03
_MOST_RETRIED = 100


def retry_decaying(problem: Problem, lines: Lines, reference: float) -> None:
    """Where a signal seems to decay and decaying lines fit it as well, report those, as lines that are not pure.

    Pure lines follow a slow decay with a cluster, but a fast one is lost in the noise floor.
    """
    xp = problem.xp
    # Only a strong line's decay says anything of the signal as a whole.
    power = lines.table.amplitude**2 * (lines.table.pole.real != 0)
    lines.table.decaying &= power > _STRONG * scatter_sums(power, lines.table.row, len(problem))[lines.table.row]
    lines.decaying[lines.table.row[lines.table.decaying & lines.table.impure]] = True
    paired = xp.zeros(len(problem), bool)
    paired[lines.table.row[lines.table.decaying]] = True
    few = scatter_sums(xp.ones(len(power)), lines.table.row, len(problem)) <= _MOST_RETRIED
    rows = xp.flatnonzero((lines.decaying | paired) & few)
    if not len(rows):
        return
    again = search(replace(problem.take(rows), damped=True), None, reference)
    table = again.table
    decays = table.pole.imag > _SURE * table.decay_std
    better = xp.zeros(len(rows), bool)
    better[table.row[decays]] = True
    # A cluster has many parameters to fit the noise with. A close pair may be real, and stands unless it is beaten.
    better &= again.rss < lines.rss[rows] + xp.where(lines.decaying[rows], 20, -1) * again.noise
    better[table.row[table.unresolved & (table.amplitude**2 * mean_envelope(table.pole) > 1)]] = False
    shrink = xp.sqrt(mean_envelope(table.pole)) * xp.exp(2 * pi * table.pole.imag * reference / problem.length)
    table = replace(
        table,
        pole=table.pole.real + 0j,
        amplitudes=table.amplitudes * shrink[:, None],
        amplitude=table.amplitude * shrink,
        amplitude_std=table.amplitude_std * shrink,
        impure=table.impure | decays,
    ).take(better[table.row])
    lines.exchange(rows[better], replace(table, row=rows[table.row]))
    for name in ("noise", "floor", "structured"):
        getattr(lines, name)[rows[better]] = getattr(again, name)[better]
    lines.decaying[rows] = better
    lines.decaying[lines.table.row[lines.table.decaying & lines.table.impure]] = True
