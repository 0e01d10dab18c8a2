"""The line stage from end to end, for one batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.frozen import frozen
from sbl_cli.lines.background import error_bars
from sbl_cli.lines.background.state import State
from sbl_cli.lines.background.steps import Steps
from sbl_cli.lines.counting import budget
from sbl_cli.lines.evidence.floor import Floor
from sbl_cli.lines.fitting.periodogram import highest_sidelobe
from sbl_cli.lines.model.cells import cells_of
from sbl_cli.lines.model.lineset import LineSet
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import DECAYING, FREQUENCY, STEADY
from sbl_cli.lines.rows.processes import Processes
from sbl_cli.lines.rows.report import Remainder
from sbl_cli.lines.rows.table import Table
from sbl_cli.lines.search import search
from sbl_cli.lines.starts import candidates, onset
from sbl_cli.spectrum import Spectrum
from sbl_cli.spectrum.batch import Batch


@frozen
class Lines:
    """What was found in B signals, in bins and the batch's scale. The table is sorted by row and frequency.

    onset: (B,) the sample at which the ringing starts, where all lines decay.
    """

    table: Table
    remainder: Remainder
    steps: Steps
    onset: Array
    floor_bins: Array
    processes: list[Processes]


def problem_of(batch: Batch, *, false_alarm: float, span: float, quantum: Array) -> Problem:
    """That of steady lines in unknown noise."""
    xp, (count, snapshots, n) = namespace(batch.samples), batch.samples.shape
    present = None if batch.present is None else batch.present.reshape(count, -1, n)
    if (padding := batch.padding) is not None:
        present = ~padding[:, None] if present is None else present & ~padding[:, None]
    held = xp.full(count, float(n)) if present is None else present.sum(axis=2).mean(axis=1)
    problem = Problem(
        samples=batch.samples,
        weights=None if present is None else 1.0 * present,
        times=batch.times,
        grid=batch.grid,
        shape=STEADY,
        snapshots=snapshots,
        false_alarm=false_alarm,
        count=held if batch.groups is None else held - (batch.groups.any(axis=1).sum() - 1),
        mass=held,
        span=float(span),
        known_noise=None,
        quantum=quantum,
        variances=batch.variances,
        groups=batch.groups,
    )
    return error_bars.first(problem) if batch.has_error_bars and count else problem


def find_lines(
    batch: Batch,
    spectrum_of: Callable[[Array], Spectrum] | None,
    *,
    sparing: bool,
    false_alarm: float,
    damped: bool,
    robust: bool,
    baseline: bool,
    span: float,
    reference: float,
    known_noise: Array | None,
    quantum: Array,
) -> Lines:
    """spectrum_of: gives the spectra of some rows, if they are to propose lines.

    sparing: whether to ask only for those that may change the lines.
    span: the bins that share the false alarms. reference: the time of the phases, in samples.
    """
    xp, (count, snapshots, n) = namespace(batch.samples), batch.samples.shape
    problem = problem_of(batch, false_alarm=false_alarm, span=span, quantum=quantum)
    problem = replace(problem, shape=DECAYING if damped else STEADY, known_noise=known_noise, baseline=baseline)
    mix, padding = None, batch.padding
    if snapshots > n and not batch.gaps_differ and not batch.has_error_bars:
        mix, samples = xp.linalg.qr(batch.samples)  # the search sees only the snapshots' covariance
        problem = replace(problem, samples=samples)
    if budget.is_long(problem) and count:
        problem = replace(problem, sidelobe=highest_sidelobe(problem.widened()))
    found, rows = _Found(problem, mix, reference / n, robust), xp.arange(count)
    if damped and count:
        found.search_from_onsets()
    elif count and spectrum_of is None:
        found.search(rows, problem, LineSet.of(xp.zeros(0, int), xp.zeros((0, 1))))
    elif count and spectrum_of:
        if padding is not None:  # EM takes the zeros for samples, so its peaks are no guide
            rows, filled = xp.flatnonzero(~padding.any(axis=1)), xp.flatnonzero(padding.any(axis=1))
            found.search(filled, problem.take(filled), candidates.peaks(problem.take(filled)))
        if sparing and batch.times is None and len(rows):
            rows = found.search(rows, problem.only(rows), candidates.peaks(problem.only(rows)), if_plain=True)
        if len(rows):
            some = problem.only(rows)
            found.search(rows, some, *candidates.propose(some, spectrum_of(rows)))
    if padding is not None:
        found.remainder.factors[padding] = 0
    table = found.table()
    order = xp.lexsort(xp.stack([table.lines[:, FREQUENCY], 1.0 * table.row]))
    centres = xp.asarray(cells_of(problem).centres)
    return Lines(table.take(order), found.remainder, found.steps, found.onset, centres, found.processes)


class _Found:
    """Gathers the searches of a batch. A later search of a signal takes the place of an earlier one."""

    def __init__(self, problem: Problem, mix: Array | None, reference: float, robust: bool) -> None:
        xp, count = problem.xp, len(problem)
        self.problem, self.mix, self.reference, self.robust = problem, mix, reference, robust
        self.tables, self.remainder = [Table.empty(xp, problem.snapshots)], Remainder.empty(problem)
        self.steps, self.onset = Steps.none(count), xp.zeros(count, int)
        self.processes: list[Processes] = []

    def table(self) -> Table:
        return Table.join(self.tables)

    def search(
        self, rows: Array, problem: Problem, lines: LineSet, floor: Floor | None = None, *, if_plain: bool = False
    ) -> Array:
        """Of those rows of the batch. Returns the ones that were left, because they were not plain."""
        state = State.first(rows, problem, None if self.mix is None else self.mix[rows], lines, floor)
        left = problem.xp.ones(len(self.problem), bool)
        for report in search(state, self.reference, self.robust, if_plain):
            self.processes += report.processes
            self.tables.append(report.table)
            self.remainder.put(report.rows, report.remainder)
            self.steps.put(to_host(report.rows), report.steps)
            left[report.rows] = False
        return rows[left[rows]]

    def search_from_onsets(self) -> None:
        """Fit from where the signal is loud, follow the modes back to where they began, and fit again from there.

        A decaying line is many peaks of the spectrum, so this starts from none; the residual's peaks find it whole.
        """
        problem, xp = self.problem, self.problem.xp
        rows, nothing = xp.arange(len(problem)), LineSet.of(xp.zeros(0, int), xp.zeros((0, 1)))
        movable = problem.times is None and problem.extra is None and not self.reference
        first = onset.loud_from(problem) if movable else self.onset
        if not bool(first.any()):
            self.search(rows, problem, nothing)
            return
        self.search(rows, onset.moved_up(problem, first), nothing)
        table = self.table()
        table = table.take(xp.argsort(table.row, kind="stable"))
        if self.mix is not None:
            problem = problem.with_samples(self.mix @ problem.samples)
        self.onset = onset.onsets(problem, first, table, self.remainder.variance)
        again = self.onset != first
        if bool(again.any()):
            self.tables, rows, kept = [table.take(~again[table.row])], xp.flatnonzero(again), again[table.row]
            lines = LineSet((again.cumsum() - 1)[table.row[kept]], table.lines[kept])
            self.search(rows, onset.moved_up(self.problem.take(rows), self.onset[rows]), lines)
        index = (xp.arange(problem.length) - self.onset[:, None, None]) % problem.length
        self.remainder.factors[:] = xp.take_along_axis(self.remainder.factors, index[:, 0], axis=1)
        self.remainder.residual[:] = xp.take_along_axis(self.remainder.residual, index, axis=2)
