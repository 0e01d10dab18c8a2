"""Other frequencies at which the sampling lets a line fit nearly as well.

A line's rivals are the peaks of the residual with that line put back. Each is fitted in its place, and its odds are

    (rss / rss′)^d · prior(f′) / prior(f)

for d complex degrees of freedom. A real signal's prior gives every octave the same chance; a complex one's is flat.
"""

from __future__ import annotations

from math import pi

from sbl_cli.devices import Array
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting import budget
from sbl_cli.lines.counting.trials import ALIASING, Exchange, Trials
from sbl_cli.lines.fitting.periodogram import fitted_periodogram, highest_sidelobe
from sbl_cli.lines.fitting.sums import MOST_ENTRIES, Atoms
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY, STEADY

REPORTED = 0.01
"""The chance from which a rival is named."""

_NEGLIGIBLE = 9.0
"""Nats behind which a rival cannot reach a hundredth of `REPORTED`."""

_MOST_RIVALS = 24
"""A cap on the trials for one line. The yearly side peaks of two daily aliases are about half as many."""

_REPORT_BUDGET = 32 * budget.TRIALS
"""The report comes once, so it may take as long as that many rounds of moves."""


_PEAK_SHARE = 0.7
"""The least part of its gain that a rival's peak shows: it is off the grid, and the other lines have not moved."""

_SAME = 0.3
"""Bins within which a rival has slid back onto a line."""


@frozen
class Rivals(Columns):
    """T trials, each with line `place` of signal `row` at `bins`. odds: their logarithm. Else as in `Exchange`."""

    row: Array
    place: Array
    bins: Array
    odds: Array
    members: Array
    lines: Array


@frozen
class Doubts:
    """(B, K) each line's best rival and its chance, or NaN; and what unsure cycle counts add to its variances."""

    alias: Array
    probability: Array
    frequency_variance: Array
    phase_variance: Array


def swaps(state: Trials) -> Exchange | None:
    """The rivals that are likelier than their lines."""
    if (found := _rivals(state, budget.TRIALS)) is None:
        return None
    return Exchange(found.row, found.members, found.lines, found.odds - 0.05).successes()


def doubts(state: Trials, reference: float) -> Doubts:
    """reference: the u of the phases."""
    problem, xp, shape = state.problem, state.problem.xp, state.fit.losses.shape
    alias, probability = xp.full(shape, xp.nan), xp.full(shape, xp.nan)
    if (found := _rivals(state, _REPORT_BUDGET)) is None:
        return Doubts(alias, probability, xp.zeros(shape), xp.zeros(shape))
    found = found.take(xp.lexsort(xp.stack([-found.odds, 1.0 * (found.row * shape[1] + found.place)])))
    line, odds = found.row * shape[1] + found.place, xp.exp(xp.minimum(found.odds, 50))
    chance = odds / (1 + scatter_sums(odds, line, alias.size))[line]
    best = xp.flatnonzero((xp.searchsorted(line, line) == xp.arange(len(line))) & (chance > REPORTED))
    alias.reshape(-1)[line[best]], probability.reshape(-1)[line[best]] = found.bins[best], chance[best]
    # Rivals that the densest quarter of the samples cannot resolve are one line, with other counts of cycles in a gap.
    shift = problem.wrap(found.bins - state.fit.lines[found.row, found.place, FREQUENCY])
    quarter = max(problem.length // 4, 2)
    chance = chance * (abs(shift) * (problem.u[quarter:] - problem.u[:-quarter]).min() < 1)
    centroid = (problem.all_weights.mean(axis=1) @ problem.u) / problem.mass
    turns = shift * (centroid[found.row] - reference)
    errors = shift, 2 * pi * (turns - xp.rint(turns))
    return Doubts(alias, probability, *(scatter_sums(chance * e**2, line, alias.size).reshape(shape) for e in errors))


def _rivals(state: Trials, samples: int) -> Rivals | None:
    """samples: as `budget.affordable` takes them, for the strongest lines."""
    problem, fit, xp = state.problem, state.fit, state.problem.xp
    if not fit.size or (problem.times is None and problem.weights is None) or not bool(problem.may_alias.any()):
        return None
    wide = problem.widened()
    free = ~problem.pinned(fit.lines) & (STEADY.describes(fit.lines) | bool(problem.shape.last))
    aliasing = (highest_sidelobe(wide) > ALIASING) & problem.may_alias
    row, place = xp.nonzero(free & aliasing[:, None])
    chosen = budget.affordable(problem, row, fit.losses[row, place], samples)
    row, place = row[chosen], place[chosen]
    if not len(row):
        return None
    step = max(MOST_ENTRIES // (problem.samples.shape[1] * (problem.length + wide.grid.size)), 1)
    parts = [_peaks(state, wide, row[k : k + step], place[k : k + step]) for k in range(0, len(row), step)]
    row, place, bins = (xp.concatenate(part) for part in zip(*parts, strict=True))
    if not len(row):
        return None
    old = fit.lines[row, place]
    new, (level, dof) = old.copy(), state.noise.under(row, old, as_left=True)
    new[:, FREQUENCY] = bins
    members, lines, _, gain = state.exchanged(row, place[:, None], new, level * dof * xp.expm1(_NEGLIGIBLE / dof))
    distance = abs(problem.wrap(lines[..., FREQUENCY] - bins[:, None]))
    bins = lines[xp.arange(len(row)), distance.argmin(axis=1), FREQUENCY]
    odds = -dof * xp.log(xp.maximum(1 - gain / (level * dof), 1e-30))
    odds += _log_prior(problem, bins) - _log_prior(problem, old[:, FREQUENCY])
    distinct = abs(problem.wrap(fit.lines[row, :, FREQUENCY] - bins[:, None])).min(axis=1) > _SAME
    found = Rivals(row, place, bins, odds, members, lines).take(xp.flatnonzero(distinct))
    return found if len(found.row) else None


def _peaks(state: Trials, wide: Problem, row: Array, place: Array) -> tuple[Array, Array, Array]:
    """The row, place and frequency of each of the highest peaks that may rival those lines."""
    xp, fit, some = wide.xp, state.fit, wide.take(row)
    own = fit.lines[row, place]
    values = state.residual[row] + Atoms(some, own[:, None]).synthesise(fit.amplitudes[row, :, place][..., None])
    spectrum = fitted_periodogram(some, values)
    size = xp.sqrt(spectrum.power)
    left, middle, right = size[:, :-2], size[:, 1:-1], size[:, 2:]
    least = _PEAK_SHARE * spectrum.power.max(axis=1) - _NEGLIGIBLE * state.noise.under(row, own)[0] / wide.snapshots
    least = xp.maximum(least, ALIASING * spectrum.power.max(axis=1))
    line, at = xp.nonzero((middle > left) & (middle >= right) & (middle**2 > least[:, None]))
    left, middle, right = left[line, at], middle[line, at], right[line, at]
    shift = (right - left) / (2 * (2 * middle - left - right))
    bins, height = spectrum.at(at + 1 + shift), middle + shift * (right - left) / 4
    apart = xp.flatnonzero(abs(wide.wrap(fit.lines[row[line], :, FREQUENCY] - bins[:, None])).min(axis=1) > _SAME)
    order = apart[xp.lexsort(xp.stack([-height[apart], 1.0 * line[apart]]))]
    line, bins = line[order], bins[order]
    kept = xp.flatnonzero(xp.arange(len(line)) - xp.searchsorted(line, line) < _MOST_RIVALS)
    return row[line[kept]], place[line[kept]], bins[kept]


def _log_prior(problem: Problem, bins: Array) -> Array:
    return -problem.surcharge(bins) - problem.real * problem.xp.log(abs(bins) + 1)
