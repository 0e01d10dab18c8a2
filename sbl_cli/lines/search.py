"""One search for the lines of a batch, from first guesses to table rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import cells_of
from sbl_cli.lines.fit import evaluate
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.purity import merge_impure
from sbl_cli.lines.selection import Settled, select
from sbl_cli.lines.structure import inspect, leaks
from sbl_cli.lines.table import Table, tabulate, without_trend_noise


@dataclass
class Lines:
    """What was found in B signals, in bins and the batch's scale.

    table: flat, sorted by row and frequency. noise: (B,) the residual's variance.
    floor: (B, F) the noise level at `floor_bins`. structured, decaying: (B,), as in `Estimates`.
    rss: (B,) the weighted energy that the fit left.
    leaky: groups of rows where leakage hides the floor, each with its residuals.
    """

    table: Table
    noise: Array
    floor_bins: Array
    floor: Array
    structured: Array
    decaying: Array
    rss: Array
    leaky: list[tuple[Array, Array]]

    @property
    def coloured(self) -> Array:
        """(B,) whether much of the residual stands above the floor's typical level."""
        return self.noise > 1.5 * namespace(self.floor).median(self.floor, axis=1)

    def exchange(self, rows: Array, table: Table, spared: Array = False) -> None:
        """Put `table` in place of the lines of those signals, but for the `spared` ones."""
        gone = namespace(rows).zeros(len(self.noise), bool)
        gone[rows] = True
        self.table = Table.join([self.table.take(~gone[self.table.row] | spared), table])

    def adopt(self, rows: Array, other: Lines, better: Array) -> None:
        """`other` is a second search of those signals. Take its result where it is `better`."""
        table = other.table.take(better[other.table.row])
        self.exchange(rows[better], replace(table, row=rows[table.row]))
        for name in ("noise", "floor", "structured", "rss"):
            getattr(self, name)[rows[better]] = getattr(other, name)[better]


def search(problem: Problem, start: LineSet | None, reference: float) -> Lines:
    """reference: the time of the phases, in samples."""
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
        leaky=[],
    )
    time = problem.first + reference / problem.length
    for settled in settle(problem, start) if count else ():
        rows, noise = settled.rows, settled.noise
        lines.noise[rows], lines.rss[rows] = noise.variance, settled.fit.rss
        lines.floor[rows] = noise.variance[:, None] if noise.layout is None else noise.floor
        lines.structured[rows], lines.decaying[rows] = inspect(settled)
        leaky = xp.flatnonzero(leaks(settled))
        if len(leaky):
            lines.leaky.append((rows[leaky], settled.residual[leaky]))
        if settled.fit.poles.shape[1]:
            table = merge_impure(settled.problem, *tabulate(settled, time), time)
            table, returned = without_trend_noise(settled, table)
            lines.noise[rows] += returned
            tables.append(replace(table, row=rows[table.row]))
    lines.table = Table.join(tables)
    return lines


def settle(problem: Problem, start: LineSet | None) -> Iterator[Settled]:
    """Select on at most N snapshots with the same covariance, which is all that the search sees of them."""
    start = start or LineSet.of(problem, problem.xp.zeros(0, int), problem.xp.zeros(0))
    if problem.snapshots <= problem.length or problem.held.shape[1] > 1:
        yield from select(problem, start)
        return
    for settled in select(problem.with_samples(problem.xp.linalg.qr(problem.samples, mode="r")), start):
        whole = problem.take(settled.rows)
        yield replace(settled, problem=whole, fit=evaluate(whole, settled.fit.poles))
