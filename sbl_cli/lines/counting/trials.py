"""Moves that only a fit can judge: split a line, merge two, or pin one to the edge of a real spectrum.

Each is tried on the few lines around it while the rest stay, so a trial's cost does not grow with their number.
"""

from __future__ import annotations

from sbl_cli.devices import Array
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting import budget
from sbl_cli.lines.counting.peaks import Peaks, margin_of_adding
from sbl_cli.lines.evidence.noise import Background, Noise
from sbl_cli.lines.evidence.score import margin, nearness, searched, splits, threshold
from sbl_cli.lines.fitting.descent import refine, steady_gaps
from sbl_cli.lines.fitting.fit import Fit
from sbl_cli.lines.fitting.moments import moments
from sbl_cli.lines.fitting.periodogram import Periodogram, periodogram
from sbl_cli.lines.fitting.sums import MOST_ENTRIES, Atoms
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import CLOSEST, Problem, following, preceding
from sbl_cli.lines.model.shapes import DECAY, FREQUENCY, half_width, value_of

NEIGHBOURS = 1.5
"""Bins within which one line can stand in for another: a line's main lobe, and half of its first sidelobe."""

REFITTED, _MOST_REFITTED = 6, 24
"""Lines that a trial moves: the nearest few, or all of them where they are crowded or may be each other's aliases."""

ALIASING = 0.25
"""The power from which a sidelobe is an alias. Under it, a line at the threshold leads its rival by 9 nats or more."""


@frozen
class Exchange(Columns):
    """T trials that succeeded: each one's row, its (T, W) old lines, the (T, W′, P) to replace them, and its margin."""

    row: Array
    members: Array
    lines: Array
    margin: Array

    def successes(self) -> Exchange:
        return self.take(self.margin > 0)


@frozen
class Trials:
    """The state that moves start from."""

    problem: Problem
    fit: Fit
    residual: Array
    spectrum: Periodogram
    noise: Noise

    @classmethod
    def of(cls, problem: Problem, fit: Fit, background: Background) -> Trials:
        residual, noise = fit.residual(problem), Noise.of(problem, fit.rss, fit.size, background)
        return cls(problem, fit, residual, periodogram(problem, residual), noise)

    def take(self, rows: Array) -> Trials:
        problem, fit, noise = self.problem.take(rows), self.fit.take(rows), self.noise.take(rows)
        return Trials(problem, fit, self.residual[rows], self.spectrum.take(rows), noise)

    def additions(self, peaks: Peaks) -> Exchange:
        problem, xp, row = self.problem, self.problem.xp, peaks.row
        members = self._around(row, peaks.lines)
        old, new = self.fit.lines[row[:, None], members], peaks.lines
        level, dof = self.noise.under(row, new)
        needed = 0.6 * level * dof * -xp.expm1(-(4 + problem.snapshots) / dof)  # well under any threshold
        lines, near, gain = self._run(row, members, xp.concatenate([old, new[:, None]], axis=1), needed)
        moved = abs(problem.wrap(lines[..., :1] - old[:, None, :, FREQUENCY]))
        newcomer = xp.argmax(moved.min(axis=2), axis=1) if self.fit.size else 0 * row
        span = searched(problem, self.fit.size, near[xp.arange(len(row)), newcomer])
        new = lines[xp.arange(len(row)), newcomer] if problem.shape.last else new
        return Exchange(row, members, lines, margin_of_adding(problem, self.noise, row, new, gain, span)).successes()

    def merges(self) -> Exchange | None:
        """Try one line in place of two neighbours, where the fit is unsure of the weaker or of their separation."""
        problem, fit, xp = self.problem, self.fit, self.problem.xp
        if fit.size < 2:
            return None
        gaps, width = problem.gaps(fit.lines), half_width(fit.lines)
        close = gaps < NEIGHBOURS + width + following(width)
        rows = xp.flatnonzero(close.any(axis=1))
        if not len(rows):
            return None
        some, gaps, decay = fit.take(rows), gaps[rows], value_of(fit.lines[rows], DECAY)
        deviation = xp.sqrt(some.variances(problem)[..., FREQUENCY])
        # A pair that closes changes as the square of its distance, so the fall is a quarter of what its slope says.
        closing = (gaps**2 + (following(decay) - decay) ** 2) / (8 * (deviation + following(deviation)) ** 2 + 1e-300)
        guess = xp.minimum(xp.minimum(some.losses, following(some.losses)), closing)
        level, dof = self.noise.under(rows[:, None], some.lines, as_left=True)
        near, pinned = splits(problem, some), problem.pinned(some.lines)
        near = xp.maximum(near, pinned | following(pinned))
        unsure = margin(problem, guess, level, dof, searched(problem, fit.size - 1, near)) < 0
        which, left = xp.nonzero(close[rows] & (unsure | pinned | following(pinned) | (gaps < 4 * CLOSEST)))
        if not len(which):
            return None
        chosen = budget.affordable(problem, which, -(guess / level)[which, left])
        which, left = which[chosen], left[chosen]
        row, right = rows[which], (left + 1) % fit.size
        one, other = fit.lines[row, left], fit.lines[row, right]
        strength = xp.sqrt(fit.powers)
        share = (strength[row, right] / (strength[row, left] + strength[row, right] + 1e-300))[:, None]
        # The free line takes the place of an offset. If it is one, `pinnings` will find that next.
        share = xp.where(problem.pinned(one)[:, None], 1, xp.where(problem.pinned(other)[:, None], 0, share))
        between = other - one
        between[:, FREQUENCY] = problem.wrap(between[:, FREQUENCY])
        merged = xp.where(xp.isnan(between), xp.where(share > 0.5, other, one), one + share * between)
        return self._replace(row, xp.stack([left, right], axis=1), merged, near[which, left])

    def pinnings(self) -> Exchange | None:
        """Try an offset in place of a line within a bin, or its own width, of 0; likewise at half the sample rate."""
        problem, xp = self.problem, self.problem.xp
        if not problem.real or not self.fit.size:
            return None
        top = problem.length / 2 if problem.times is None else xp.inf
        ends = xp.stack([self.fit.lines[:, 0], self.fit.lines[:, -1]], axis=1)
        distance = xp.stack([ends[:, 0, FREQUENCY], top - ends[:, 1, FREQUENCY]], axis=1)
        row, end = xp.nonzero((distance > 0) & (distance < xp.maximum(value_of(ends, DECAY), 1)))
        if not len(row):
            return None
        new = ends[row, end]
        new[:, FREQUENCY] = xp.where(end == 0, 0, top)
        return self._replace(row, (end * (self.fit.size - 1))[:, None], new, xp.ones(len(row)))

    def _replace(self, row: Array, gone: Array, new: Array, near: Array) -> Exchange:
        """Put one line in place of the (T, G) lines `gone`, unless what is lost is significant."""
        problem, xp = self.problem, self.problem.xp
        level, dof = self.noise.under(row, new, as_left=True)
        span = searched(problem, max(self.fit.size - 1, 1), near)
        nats = threshold(problem.snapshots + 1, 2 * problem.span, problem.false_alarm) + xp.log(span / problem.span)
        allowed = level * dof * xp.expm1(xp.minimum(nats / dof, 30))  # a little over where `margin` is 0
        members, lines, _, gain = self.exchanged(row, gone, new, allowed)
        return Exchange(row, members, lines, -margin(problem, -gain, level, dof, span)).successes()

    def exchanged(self, row: Array, gone: Array, new: Array, allowed: Array) -> tuple[Array, ...]:
        """The members, and what `_run` gives, with one line in place of those `gone`. `allowed` is the most to lose."""
        members = self._around(row, new, gone)
        stays = ~(members[:, :, None] == gone[:, None, :]).any(axis=2)
        old = self.fit.lines[row[:, None], members[stays].reshape(len(row), members.shape[1] - gone.shape[1])]
        return members, *self._run(row, members, self.problem.xp.concatenate([old, new[:, None]], axis=1), -allowed)

    def _around(self, row: Array, new: Array, required: Array | None = None) -> Array:
        """(T, W) the lines to refit beside each new one."""
        problem, xp, size = self.problem, self.problem.xp, self.fit.size
        crowded = 5 * size > problem.per_sample * problem.length or problem.shape.last
        aliased = problem.times is not None or problem.touched > 0
        nearest = REFITTED - 2 if budget.is_long(problem) else REFITTED
        if size <= (_MOST_REFITTED if (crowded or aliased) and nearest == REFITTED else nearest):
            return xp.broadcast_to(xp.arange(size), (len(row), size))
        distance = abs(problem.wrap(self.fit.lines[row, :, FREQUENCY] - new[:, :1]))
        if problem.times is not None and (problem.sidelobe is None or bool((problem.sidelobe > ALIASING).any())):
            some, lines = problem.take(row), self.fit.lines[row, None, :, :1]
            window = abs(moments(some, lines, new[:, None, None, :1], 0, mirrored=problem.real)[0]).max(axis=(1, 2, 4))
            overlap = (window / some.mass[:, None]) ** 2  # a line at an alias is as near as one in the main lobe
            distance = xp.where(overlap > ALIASING, xp.minimum(distance, 1 - overlap), distance).clip(0)
        if required is not None:
            distance[xp.arange(len(row))[:, None], required] = -1
        return xp.argsort(distance, axis=1, kind="stable")[:, :nearest]

    def _run(self, row: Array, members: Array, start: Array, needed: Array) -> tuple[Array, ...]:
        """Fit `start` to the residual plus the members: the lines, their nearness, and the fall in rss.

        A trial is given up once that fall is seen not to reach `needed`.
        """
        xp, start = self.problem.xp, in_order(self.problem, start)
        step = max(2 * MOST_ENTRIES // self.residual[0].size, 1)
        results = []
        for first in range(0, len(row), step):
            part = slice(first, first + step)
            rows, local = row[part], self.problem.take(row[part])
            if members.shape[1] < self.fit.size:
                amplitudes = xp.take_along_axis(self.fit.amplitudes[rows], members[part, None, :], axis=2)
                atoms = Atoms(local, self.fit.lines[rows[:, None], members[part]])
                local = local.with_samples(self.residual[rows] + atoms.synthesise(amplitudes))
            before, level = self.fit.rss[rows], self.noise.background.floor_under(local, start[part], rows)
            fit = refine(local, start[part], level, tol=0.05, goal=before - needed[part])
            results.append((fit.lines, nearness(local, fit), before - fit.rss))
        return tuple(xp.concatenate(parts) for parts in zip(*results, strict=True))


def in_order(problem: Problem, lines: Array) -> Array:
    """(B, K, P) lines as a fit starts from them: ascending, and parted where steady ones coincide."""
    xp, bins = problem.xp, problem.wrap(lines[..., FREQUENCY])
    order = xp.argsort(bins, axis=1, kind="stable")
    lines = lines[xp.arange(len(lines))[:, None], order]
    lines[..., FREQUENCY] = xp.take_along_axis(bins, order, axis=1)
    lines[..., FREQUENCY] += CLOSEST * preceding(steady_gaps(problem, lines) < CLOSEST / 2)
    return lines
