"""What is reported of a finished search: the table, and what its rows leave of each signal."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.handover import where_quicker
from sbl_cli.frozen import frozen
from sbl_cli.lines.background import error_bars, weights
from sbl_cli.lines.background.bumps import PROMINENCE, Bump
from sbl_cli.lines.background.state import State
from sbl_cli.lines.background.steps import Steps
from sbl_cli.lines.counting.selection import Settled
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.evidence.floor import along_record
from sbl_cli.lines.model.cells import cells_of, means
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.rows import broad_rows
from sbl_cli.lines.rows.processes import Processes
from sbl_cli.lines.rows.table import Table, tabulate
from sbl_cli.spectrum.step import squared

_MENDED = 1e-12
"""The weight that a mended sample is reported with. Zero would mark padding."""


@frozen
class Remainder(Columns):
    """variance: (B,). floor: (B, C) the noise level in each cell. structured: whether it is more than smooth noise.

    band: (B, 2) the strongest stretch that stands out and has no row, and `share` its part of the power; or NaN.
    factors: (B, N) by which samples lost weight as outliers, or in loud stretches. residual: (B, L, N).
    given: (B, N) the weights from error bars. extra: (B, groups) the variance added to those. offsets: (B, L, groups).
    """

    variance: Array
    floor: Array
    structured: Array
    band: Array
    share: Array
    factors: Array
    residual: Array
    given: Array
    extra: Array
    offsets: Array

    @classmethod
    def empty(cls, problem: Problem) -> Remainder:
        n, cells = problem.length, len(cells_of(problem).centres)
        groups = 1 if problem.groups is None else len(problem.groups)
        shapes = (), (cells,), (), (2,), (), (n,), (problem.snapshots, n), (n,), (groups,), (problem.snapshots, groups)
        kinds = float, float, bool, float, float, float, problem.samples.dtype, float, float, problem.samples.dtype
        return cls(*(problem.xp.empty((len(problem), *shape), kind) for shape, kind in zip(shapes, kinds, strict=True)))


@frozen
class Report:
    """Of some `rows` of the batch, whose numbers the table and the processes have too."""

    rows: Array
    table: Table
    remainder: Remainder
    steps: Steps
    processes: list[Processes]


def report(
    state: State,
    done: Array,
    reference: float,
    groups: list[Settled],
    survey: Survey,
    humps: Humps,
    bumps: list[Bump],
    factors: Array,
) -> Report:
    """Of the signals that are `done`. The last five arguments are as they were when their lines were fitted."""
    problem, noise, xp, layout = survey.problem, survey.noise, survey.problem.xp, cells_of(survey.problem)
    table, finished, mix = _lines(done, groups, reference, state.mix), to_host(done), state.mix
    level, variance = noise.floor_in_cells()[0] + xp.zeros(len(layout.centres)), noise.variance
    by_group = _by_group(state.given, survey, humps)
    humps = humps.take(done[humps.row]) if len(humps) else humps
    bumps = [bump for bump in bumps if finished[bump.row] and bump.top > PROMINENCE * bump.foot]
    alone = [bump for bump in bumps if not len(broad_rows.holders(bump, humps, problem.length))]
    processes = []
    if len(humps):
        humps = humps if mix is None else replace(humps, amplitudes=mix[humps.row] @ humps.amplitudes)
        table, is_noise, waveforms = broad_rows.with_humps(problem, state.given, table, humps, bumps, noise, reference)
        processes.append(waveforms)
        spectra = humps.take(is_noise).on_axis(problem).level
        level += means(xp.asarray(layout.of_bin), spectra, len(layout.centres))
        variance = variance + spectra.mean(axis=1)
        alone += broad_rows.as_bumps(problem, humps.take(is_noise))

    narrow, band, share, humped = _sorted_bumps(problem, alone)
    if narrow:
        table = Table.join([table, broad_rows.bump_rows(problem, narrow)])
        processes.append(Processes.of_bumps(problem, narrow))
    full = (survey.counts >= problem.most_lines) & (problem.length >= 16)
    structured = (_uneven_in_time(survey, factors) | humped | full) & weights.measurable(noise)
    residual = survey.residual if mix is None else mix @ survey.residual
    if state.glitches is not None:  # EM then takes the samples as mended
        mended = (state.glitches != 0) & (state.given.all_weights > 0)
        factors, residual = xp.where(mended[:, 0], _MENDED, factors), xp.where(mended, state.glitches, residual)
    left = Remainder(variance, level, structured, band, share, factors, residual, *by_group)
    return Report(
        state.rows[done],
        replace(table, row=state.rows[table.row]),
        left if finished.all() else left.take(done),
        state.steps.take(finished),
        [part.among(state.rows) for part in processes],
    )


def _lines(done: Array, groups: list[Settled], reference: float, mix: Array | None) -> Table:
    problem, tables = groups[0].state.problem, []
    for group in groups:
        wanted = problem.xp.flatnonzero(done[group.rows])
        if len(wanted) and group.state.fit.size:
            group = group if len(wanted) == len(group.rows) else group.take(wanted)
            terms = group.state, group.rows, reference, None if mix is None else mix[group.rows]
            tables.append(where_quicker(done, group.state.problem.effort, tabulate, *terms))
    return Table.join(tables or [Table.empty(problem.xp, problem.snapshots)])


def _by_group(given: Problem, survey: Survey, humps: Humps) -> tuple[Array, Array, Array]:
    """The last three fields of `Remainder`."""
    nothing = given.xp.zeros((len(given), 1))
    offsets = nothing[:, None] if given.groups is None else error_bars.offsets(given, survey, humps)
    if given.extra is None:
        return nothing + 1, nothing, offsets
    return given.all_weights.max(axis=1) + nothing, given.extra, offsets


def _sorted_bumps(problem: Problem, bumps: list[Bump]) -> tuple[list[Bump], Array, Array, Array]:
    """Those that get a row; the others' `band` and `share`; and (B,) whether one is a hump away from the edges."""
    band, share, mass = np.full((len(problem), 2), np.nan), np.full(len(problem), np.nan), to_host(problem.mass)
    narrow, humped = [], np.zeros(len(problem), bool)
    for bump in sorted(bumps, key=lambda bump: bump.power):
        if broad_rows.is_row(problem, bump):
            narrow.append(bump)
        else:
            band[bump.row], humped[bump.row] = (
                _on_axis(problem, bump),
                humped[bump.row] or (bump.prominent and not bump.at_edge),
            )
            power = 0.9 * bump.power + (bump.base - bump.foot) * (bump.band[1] - bump.band[0])
            share[bump.row] = min(power / (mass[bump.row] * problem.per_sample), 0.9)
    return narrow, problem.xp.asarray(band), problem.xp.asarray(share), problem.xp.asarray(humped)


def _on_axis(problem: Problem, bump: Bump) -> tuple[float, float]:
    """Its ends. Of one that runs over the end of a cyclic axis, the first is the higher."""
    bins, n = cells_of(problem).bins, problem.length
    low, high = bump.band
    if problem.cyclic and high - low < n:
        return (low + n / 2) % n - n / 2, (high + n / 2) % n - n / 2
    return max(low, bins[0]), min(high, bins[-1])


def _uneven_in_time(survey: Survey, factors: Array) -> Array:
    """(B,) Bartlett's test that the residual has one variance in eight stretches, which noise fails once in 30,000.

    A deviance under 0.03 a sample, or a quarter either way, is not worth a remark however sure it is.
    """
    problem, xp = survey.problem, survey.problem.xp
    sums = along_record(problem, problem.weighted(squared(survey.residual)) / factors[:, None], 8)
    held = along_record(problem, 1.0 * (problem.all_weights > 0), 8)
    share = held / held.sum(axis=1, keepdims=True)
    ratio = xp.where(held > 0, (sums + 1e-300) / (sums.sum(axis=1, keepdims=True) * share + 1e-300), 1)
    deviance = -(share * xp.log(ratio)).sum(axis=1)
    dof = survey.noise.dof
    if (floor := survey.noise.background.floor) is not None:  # the power of coloured noise comes from fewer bins
        width = xp.asarray(survey.noise.layout.widths * 1.0)
        dof = dof * xp.where(floor.coloured, (floor.level @ width) ** 2 / (floor.level**2 @ width * width.sum()) / 4, 1)
    return (deviance * dof > 16) & (deviance > 0.03)
