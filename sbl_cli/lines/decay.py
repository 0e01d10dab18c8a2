"""A second search, with decaying lines, for signals that seem to decay."""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices import Array
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.fit import refine
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import Problem, last_of, mean_envelope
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
    paired = _beaten_pairs(problem, lines)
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


def _beaten_pairs(problem: Problem, lines: Lines) -> Array:
    """(B,) where a close pair fades, and one decaying line in its place fits better. Most such pairs are real."""
    xp, table = problem.xp, lines.table
    doubted = xp.zeros(len(problem), bool)
    doubted[table.row[table.decaying & ~table.impure]] = True
    if not bool(doubted.any()):
        return doubted
    second = table.decaying & ~table.impure & last_of(table.decaying) & (table.row == last_of(table.row))
    table = table.take(doubted[table.row] & ~second)
    problem = replace(problem, damped=True)
    for rows, poles in LineSet.of(problem, table.row, table.pole + 0.2j * table.decaying).groups(doubted.copy()):
        goal = lines.rss[rows] - lines.noise[rows]
        doubted[rows] = refine(problem.take(rows), poles, lines.noise[rows], tol=0.1, goal=goal).rss < goal
    return doubted
