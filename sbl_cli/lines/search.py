"""The line stage from end to end, for one batch."""

from __future__ import annotations

from dataclasses import dataclass

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace
from sbl_cli.lines.candidates import propose
from sbl_cli.lines.noise import layout_of
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.selection import select
from sbl_cli.lines.table import Table, tabulate
from sbl_cli.spectrum import Spectrum


@dataclass(frozen=True)
class Lines:
    """What was found in B signals, in bins and the batch's scale.

    table: flat, sorted by row and frequency. noise: (B,) the residual's variance.
    floor: (B, F) the noise level at `floor_bins`. structured, decaying: (B,), as in `Estimates`.
    """

    table: Table
    noise: Array
    floor_bins: Array
    floor: Array
    structured: Array
    decaying: Array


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
    present = None if batch.present is None else batch.present.reshape(count, -1, n)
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
    centres = xp.asarray(layout_of(problem).centres)
    tables = [_no_lines(xp, snapshots)]
    noise, floor = xp.zeros(count), xp.zeros((count, len(centres)))
    structured, decaying = xp.zeros(count, bool), xp.zeros(count, bool)
    for settled in select(problem, propose(problem, spectrum)) if count else ():
        rows = settled.rows
        noise[rows] = settled.noise.variance
        floor[rows] = settled.noise.variance[:, None] if settled.noise.floor is None else settled.noise.floor
        if settled.fit.poles.shape[1]:
            table = tabulate(settled, problem.first + reference / n)
            tables.append(table.take(table.row >= 0))
    table = Table.join(tables)
    table = table.take(xp.lexsort(xp.stack([table.pole.real, table.row])))
    return Lines(table, noise, centres, floor, structured, decaying)


def _no_lines(xp: Array, snapshots: int) -> Table:
    real, flag = xp.zeros(0), xp.zeros(0, bool)
    amplitudes = xp.zeros((0, snapshots), complex)
    return Table(xp.zeros(0, int), real + 0j, real, real, amplitudes, real, real, real, real, flag, flag, flag)
