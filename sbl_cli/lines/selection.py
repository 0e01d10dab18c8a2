"""How many lines there are: fit, drop what is not significant, add what is, until nothing changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sbl_cli.devices import Array
from sbl_cli.lines import noise as noises
from sbl_cli.lines import peaks
from sbl_cli.lines.fit import Fit, doubtful, refine
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.noise import Noise
from sbl_cli.lines.problem import Problem, last_of, next_of
from sbl_cli.lines.rounding import least_loss
from sbl_cli.lines.significance import margin, nearness, searched
from sbl_cli.lines.sums import periodogram
from sbl_cli.lines.trials import Outcome, Trials

_MOST_ROUNDS = 200
_PATIENCE = 3


@dataclass(frozen=True)
class Settled:
    """Signals, `rows` of the batch, whose K lines are final."""

    rows: Array
    problem: Problem
    fit: Fit
    residual: Array
    noise: Noise


def select(problem: Problem, lines: LineSet) -> Iterator[Settled]:
    """Work on signals with equal numbers of lines together, and yield them as they settle."""
    xp, count = problem.xp, len(problem)
    running = xp.ones(count, bool)
    lowest = xp.full(count, xp.inf)
    record, stalled = xp.zeros(count, int), xp.zeros(count, int)
    for round_ in range(_MOST_ROUNDS + 1):
        rows_next, poles_next = [], []
        for rows, poles in lines.groups(running):
            group = problem.take(rows)
            fit = refine(group, poles, lowest[rows], tol=0.01, hasty=not round_)
            residual = fit.residual(group)
            spectrum = periodogram(group, residual)
            noise = noises.measure(group, fit, residual, spectrum)
            if poles.shape[1]:
                lowest[rows] = xp.where(noise.coloured, noise.at_lines(group.wrap(fit.poles))[0].min(axis=1), xp.inf)
            # Lines can go in and out for ever on a floor that moves with them; then only removals are allowed.
            may_grow = (stalled[rows] < _PATIENCE) & (poles.shape[1] < group.most_lines)
            moves = _Moves(Trials(group, fit, residual, spectrum, noise.for_selection(group), lowest[rows]))
            if round_ < _MOST_ROUNDS:
                moves.shrink(hasty=not round_)
                moves.grow(may_grow)
            stalled[rows] += moves.grown & (poles.shape[1] < record[rows])
            record[rows] = xp.where(moves.grown, xp.maximum(record[rows], poles.shape[1] + 1), record[rows])
            running[rows] = moves.changed
            row, new = moves.lines()
            rows_next.append(rows[row])
            poles_next.append(new)
            done = xp.flatnonzero(~moves.changed)
            if len(done):
                yield Settled(rows[done], group.take(done), fit.take(done), residual[done], noise.take(done))
        if not bool(running.any()):
            return
        lines = LineSet.of(problem, xp.concatenate(rows_next), xp.concatenate(poles_next))


class _Moves:
    """One round's changes to a group. A signal takes only the first kind of move that applies to it."""

    def __init__(self, state: Trials) -> None:
        xp = state.problem.xp
        self.state = state
        self.kept = xp.ones(state.fit.poles.shape, bool)
        self.changed = xp.zeros(len(state.problem), bool)
        self.grown = self.changed.copy()
        self.added: list[tuple[Array, Array]] = []

    def lines(self) -> tuple[Array, Array]:
        """The rows and poles of the signals that changed."""
        xp = self.state.problem.xp
        row, place = xp.nonzero(self.kept & self.changed[:, None])
        parts = [(row, self.state.fit.poles[row, place]), *self.added]
        return xp.concatenate([part[0] for part in parts]), xp.concatenate([part[1] for part in parts])

    def shrink(self, hasty: bool) -> None:
        if not self.kept.shape[1]:
            return
        self.kept = ~_insignificant(self.state.problem, self.state.fit, self.state.noise)
        self.changed = ~self.kept.all(axis=1)
        if hasty:
            self.changed |= doubtful(self.state.problem, self.state.fit)
        for move in (Trials.merges, Trials.pinnings):
            rows, state = self._unchanged(~self.changed)
            if state is not None:
                self._apply(rows, move(state))

    def grow(self, allowed: Array) -> None:
        rows, state = self._unchanged(allowed & ~self.changed)
        if state is None:
            return
        problem, xp = state.problem, state.problem.xp
        before = self.changed.copy()
        found = peaks.find(problem, state.fit, state.residual, state.spectrum, state.noise)
        room = (problem.most_lines - self.kept.shape[1])[found.row]
        place = xp.arange(len(found.row)) - xp.searchsorted(found.row, found.row)
        clear = found.take(xp.flatnonzero((found.margin > 1) & ~found.beside & (place < room)))
        self.added.append((rows[clear.row], clear.pole))
        self.changed[rows[clear.row]] = True
        doubtful = found.take(xp.flatnonzero(~self.changed[rows[found.row]]))
        if len(doubtful.row):
            self._apply(rows, state.additions(doubtful))
        self.grown = self.changed & ~before

    def _unchanged(self, wanted: Array) -> tuple[Array, Trials | None]:
        rows = self.state.problem.xp.flatnonzero(wanted)
        if len(rows) == len(wanted):
            return rows, self.state
        return rows, self.state.take(rows) if len(rows) else None

    def _apply(self, rows: Array, outcome: Outcome | None) -> None:
        """Take each successful trial that is the best of those that share any of its lines."""
        if outcome is None or not len(outcome.row):
            return
        xp, lines = self.state.problem.xp, self.kept.shape[1]
        row = rows[outcome.row]
        rank = xp.argsort(xp.argsort(outcome.margin, kind="stable")) + 1.0
        claims = row[:, None] * (lines + 1) + (outcome.members if lines else xp.zeros((len(row), 1), int))
        best = xp.zeros(len(self.changed) * (lines + 1))
        xp.maximum.at(best, claims.ravel(), xp.repeat(rank, claims.shape[1]))
        won = xp.flatnonzero((best[claims] == rank[:, None]).all(axis=1))
        self.kept[row[won, None], outcome.members[won]] = False
        self.added.append((xp.repeat(row[won], outcome.poles.shape[1]), outcome.poles[won].ravel()))
        self.changed[row[won]] = True


def _insignificant(problem: Problem, fit: Fit, noise: Noise) -> Array:
    """(B, K) the lines to drop at once. Of two neighbours, each of which may stand in for the other, only one."""
    xp, losses = problem.xp, fit.losses
    lines = losses.shape[1]
    after = problem.gaps(fit.poles)
    before = last_of(after)
    pinned = problem.pinned(fit.poles)
    near = nearness(problem, fit)
    reach = 1.5 + (2 * abs(fit.poles.imag) if problem.damped else 0)
    standing = xp.where(pinned, xp.inf, losses)
    yields = ((after > reach) | (standing <= next_of(standing))) & ((before > reach) | (standing < last_of(standing)))
    level, dof = noise.at_lines(problem.wrap(fit.poles))
    span = problem.span[:, None]
    weak = margin(problem, losses, level, dof, searched(span, lines - 1, near)) < 0
    rounding = losses < least_loss(problem, fit)[:, None]
    # A line that outlasts a weak neighbour is judged again without it; beside a sound one it goes now.
    yields |= ~((after <= reach) & next_of(weak | rounding) | (before <= reach) & last_of(weak | rounding))
    if problem.known_noise is None and lines > 1:
        weak |= _propped_up(problem, fit, yields, near) & ~noise.coloured[:, None]
    dropped = (weak | rounding) & yields
    # An offset goes last: at uneven times, lines at its aliases can stand in for it.
    return dropped & ~(pinned & (dropped & ~pinned).any(axis=1, keepdims=True))


def _propped_up(problem: Problem, fit: Fit, yields: Array, near: Array) -> Array:
    """Lines that pass only because each lowers the noise for the others: the weakest few that fail together."""
    xp = problem.xp
    losses = xp.where(yields, fit.losses, xp.inf)
    order = xp.argsort(losses, axis=1, kind="stable")
    losses = xp.take_along_axis(losses, order, axis=1)
    droppable = xp.isfinite(losses)
    losses = xp.where(droppable, losses, 0)
    lines = losses.shape[1] - xp.arange(losses.shape[1])
    dof = problem.dof(lines[:, None]).T
    rss = xp.maximum(fit.rss, problem.least_noise * dof[:, 0])
    level = xp.cumsum(xp.concatenate([rss[:, None], losses[:, :-1]], axis=1), axis=1)
    span = searched(problem.span[:, None], len(lines) - 1, xp.take_along_axis(near, order, axis=1))
    span[:, -1] = problem.span
    path = xp.cumsum(xp.where(droppable, margin(problem, losses, level / dof, dof, span), xp.inf), axis=1)
    count = xp.where(path.min(axis=1) < 0, xp.argmin(path, axis=1) + 1, 0)
    return xp.argsort(order, axis=1) < count[:, None]
