"""The search for decaying lines, which is also the second one for signals that seem to decay."""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices import Array
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.fit import refine
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import Problem, last_of, mean_envelope
from sbl_cli.lines.search import Lines, search, settle
from sbl_cli.lines.structure import along_record

_SURE, _STRONG = 4.0, 0.03
_MOST_RETRIED = 100
_DECISIVE = 30


def search_decaying(problem: Problem, reference: float) -> Lines:
    """A decaying line is many peaks of the spectrum, so this starts from none; the residual's peaks find it whole.

    A few modes side by side can pass for coloured or fading noise. Unlike it, they leave a tiny, white residual.
    """
    xp = problem.xp
    lines = search(problem, None, reference)
    rows = xp.flatnonzero(lines.coloured | lines.decaying)
    if not len(rows):
        return lines
    for settled in settle(replace(problem.take(rows), opening=True), None):
        hopeful = _DECISIVE * settled.fit.rss < lines.rss[rows[settled.rows]]
        if not bool(hopeful.any()):
            continue
        retried, poles = rows[settled.rows[hopeful]], settled.fit.poles[hopeful]
        start = LineSet(poles, xp.full(len(poles), poles.shape[1]))
        again = search(problem.take(retried), start, reference)
        lines.adopt(retried, again, (_DECISIVE * again.rss < lines.rss[retried]) & ~again.coloured)
    return lines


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
    slow = _fading_drift(problem, lines) & ~lines.decaying & ~paired
    few = scatter_sums(xp.ones(len(power)), lines.table.row, len(problem)) <= _MOST_RETRIED
    rows = xp.flatnonzero((lines.decaying | paired | slow) & few)
    if not len(rows):
        return
    again = search_decaying(replace(problem.take(rows), damped=True), reference)
    table = again.table
    decays = table.pole.imag > _SURE * table.decay_std
    better = xp.zeros(len(rows), bool)
    swings = abs(table.pole.real) > xp.maximum(table.pole.imag, 0.75)
    better[table.row[decays & (swings | ~slow[rows][table.row])]] = True
    # Modes that cancel can follow any pulse, so a drift gives way only to ones that add up to the signal's unit power.
    own = scatter_sums(problem.weight * table.amplitude**2 * mean_envelope(table.pole), table.row, len(rows))
    better &= ~(slow[rows] & (again.coloured | (own > 1.5)))
    # A cluster has many parameters to fit the noise with. A close pair may be real, and stands unless it is beaten.
    better &= again.rss < lines.rss[rows] + xp.where((lines.decaying | slow)[rows], 20, -1) * again.noise
    better[table.row[table.unresolved & (table.amplitude**2 * mean_envelope(table.pole) > 1)]] = False
    shrink = xp.sqrt(mean_envelope(table.pole)) * xp.exp(2 * pi * table.pole.imag * reference / problem.length)
    again.table = replace(
        table,
        pole=table.pole.real + 0j,
        amplitudes=table.amplitudes * shrink[:, None],
        amplitude=table.amplitude * shrink,
        amplitude_std=table.amplitude_std * shrink,
        impure=table.impure | decays,
    )
    lines.adopt(rows, again, better)
    lines.decaying[rows] = better
    lines.decaying[lines.table.row[lines.table.decaying & lines.table.impure]] = True


def _fading_drift(problem: Problem, lines: Lines) -> Array:
    """(B,) where the signal fades, and the lines leave much of it to a trend or a floor: a slow mode may be either."""
    xp, table = problem.xp, lines.table
    steady = table.amplitude * xp.where(problem.pinned(table.pole), 1, problem.weight**0.5) * ~table.impure
    sums, held = along_record(problem, problem.samples, 2)
    total = sums.sum(axis=1) / (problem.count * problem.snapshots)
    # Steady lines may hold as much as the square of their sum, as a close pair does while it is in phase.
    left = xp.maximum(total - scatter_sums(steady, table.row, len(problem)) ** 2, lines.noise)
    fades = sums[:, 0] * held[:, 1] > 1.5 * sums[:, 1] * held[:, 0]
    return fades & (left > 0.1 * total) & (lines.floor.min(axis=1) < 0.03 * left)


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
