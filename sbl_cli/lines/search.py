"""The line stage from end to end, for one batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import pi

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.candidates import propose
from sbl_cli.lines.cells import cells_of
from sbl_cli.lines.fit import evaluate
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import Problem, mean_envelope
from sbl_cli.lines.purity import merge_impure
from sbl_cli.lines.selection import Settled, select
from sbl_cli.lines.structure import inspect
from sbl_cli.lines.table import Table, tabulate, without_trend_noise
from sbl_cli.spectrum import Spectrum

_SURE, _STRONG = 4.0, 0.03
_MOST_RETRIED = 100


@dataclass
class Lines:
    """What was found in B signals, in bins and the batch's scale.

    table: flat, sorted by row and frequency. noise: (B,) the residual's variance.
    floor: (B, F) the noise level at `floor_bins`. structured, decaying: (B,), as in `Estimates`.
    rss: (B,) the weighted energy that the fit left.
    """

    table: Table
    noise: Array
    floor_bins: Array
    floor: Array
    structured: Array
    decaying: Array
    rss: Array


def find_lines(
    batch: Batch,
    spectrum: Spectrum,
    *,
    false_alarm: float,
    damped: bool,
    span: float,
    reference: float,
    known_noise: Array | None,
    quantum: Array,
) -> Lines:
    """span: the bins that share the false alarms. reference: the time of the phases, in samples."""
    xp, (count, snapshots, n) = namespace(batch.samples), batch.samples.shape
    present = batch.present if batch.present is None or batch.present.ndim == 3 else batch.present[:, None]
    problem = Problem(
        samples=batch.samples,
        present=present,
        times=batch.times,
        grid=batch.grid,
        damped=damped,
        snapshots=snapshots,
        false_alarm=false_alarm,
        count=xp.full(count, float(n)) if present is None else present.sum(axis=2).mean(axis=1),
        span=xp.full(count, span),
        known_noise=known_noise,
        quantum=quantum,
    )
    # A decaying line is many peaks of the spectrum; the residual's own peaks find it whole.
    lines = _search(problem, None if damped or not count else propose(problem, spectrum), reference)
    if damped:
        lines.decaying[:] = False
    else:
        _retry_decaying(problem, lines, reference)
    lines.table = lines.table.take(xp.lexsort(xp.stack([lines.table.pole.real, lines.table.row])))
    return lines


def _search(problem: Problem, start: LineSet | None, reference: float) -> Lines:
    xp, count = problem.xp, len(problem)
    centres = xp.asarray(cells_of(problem).centres)
    tables = [Table.empty(xp, problem.snapshots)]
    lines = Lines(
        table=tables[0],
        noise=xp.zeros(count),
        floor_bins=centres,
        floor=xp.zeros((count, len(centres))),
        structured=xp.zeros(count, bool),
        decaying=xp.zeros(count, bool),
        rss=xp.zeros(count),
    )
    time = problem.first + reference / problem.length
    for settled in _settle(problem, start or LineSet.of(problem, xp.zeros(0, int), xp.zeros(0))) if count else ():
        rows, noise = settled.rows, settled.noise
        lines.noise[rows], lines.rss[rows] = noise.variance, settled.fit.rss
        lines.floor[rows] = noise.variance[:, None] if noise.layout is None else noise.floor
        lines.structured[rows], lines.decaying[rows] = inspect(settled)
        if settled.fit.poles.shape[1]:
            table = merge_impure(settled.problem, *tabulate(settled, time), time)
            table, returned = without_trend_noise(settled, table)
            lines.noise[rows] += returned
            tables.append(replace(table, row=rows[table.row]))
    lines.table = Table.join(tables)
    return lines


def _settle(problem: Problem, start: LineSet) -> Iterator[Settled]:
    """Select on at most N snapshots with the same covariance, which is all that the search sees of them."""
    if problem.snapshots <= problem.length or problem.held.shape[1] > 1:
        yield from select(problem, start)
        return
    for settled in select(problem.with_samples(problem.xp.linalg.qr(problem.samples, mode="r")), start):
        whole = problem.take(settled.rows)
        yield replace(settled, problem=whole, fit=evaluate(whole, settled.fit.poles))


def _retry_decaying(problem: Problem, lines: Lines, reference: float) -> None:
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
    again = _search(replace(problem.take(rows), damped=True), None, reference)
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
    replaced = xp.zeros(len(problem), bool)
    replaced[rows[better]] = True
    lines.table = Table.join([lines.table.take(~replaced[lines.table.row]), replace(table, row=rows[table.row])])
    for name in ("noise", "floor", "structured"):
        getattr(lines, name)[rows[better]] = getattr(again, name)[better]
    lines.decaying[rows] = better
    lines.decaying[lines.table.row[lines.table.decaying & lines.table.impure]] = True
