"""Moves that only a fit can judge: split a line, merge two, or pin one to the edge of a real spectrum.

Each is tried on the few lines around it while the rest stay, so a trial's cost does not grow with their number.
"""

from __future__ import annotations

from dataclasses import dataclass

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fit import Fit, refine
from sbl_cli.lines.noise import Noise
from sbl_cli.lines.normal import Windows, diagonal, poles_from
from sbl_cli.lines.peaks import BENEFIT, Peaks, significance_of_adding
from sbl_cli.lines.problem import CLOSEST, Problem, last_of, next_of
from sbl_cli.lines.significance import kinship, margin, nearness, searched
from sbl_cli.lines.sums import Atoms, Periodogram

_WINDOW = 6
_WHOLE = 24
_MOST_SAMPLES = 1 << 22


@dataclass(frozen=True)
class Outcome:
    """T trials that succeeded: each one's row, its (T, W) old lines, the (T, W′) poles to replace them, its margin."""

    row: Array
    members: Array
    poles: Array
    margin: Array


@dataclass(frozen=True)
class Trials:
    """The state that moves start from."""

    problem: Problem
    fit: Fit
    residual: Array
    spectrum: Periodogram
    noise: Noise
    lowest: Array

    def take(self, rows: Array) -> Trials:
        problem, fit, noise = self.problem.take(rows), self.fit.take(rows), self.noise.take(rows)
        return Trials(problem, fit, self.residual[rows], self.spectrum.take(rows), noise, self.lowest[rows])

    def additions(self, peaks: Peaks) -> Outcome:
        problem, xp, row = self.problem, self.problem.xp, peaks.row
        members = self._around(row, peaks.pole)
        old = self.fit.poles[row[:, None], members]
        new = peaks.pole
        if old.shape[1] and not problem.damped:
            offset = problem.wrap(new[:, None] - old)
            nearest = xp.take_along_axis(offset, xp.argmin(abs(offset), axis=1)[:, None], axis=1)[:, 0]
            inward = xp.where(abs(nearest) < 0.3, nearest - xp.where(nearest < 0, -0.3, 0.3), 0.4 * nearest)
            moves = (abs(nearest) < 1.5) & ~(problem.pinned(new) & (nearest != 0))
            new = xp.where(moves, new - inward, new)
            if problem.real:
                new = abs(new) if problem.times is not None else problem.length / 2 - abs(problem.length / 2 - abs(new))
        level, dof = self.noise.at(row, new)
        needed = 0.6 * level * dof * -xp.expm1(-(4 + problem.snapshots) / dof)
        poles, near, gain = self._run(row, members, xp.concatenate([old, new[:, None]], axis=1), needed)
        lines = self.fit.poles.shape[1]
        newcomer = xp.argmax(abs(problem.wrap(poles[:, :, None] - old[:, None, :])).min(axis=2), axis=1) if lines else 0
        near = near[xp.arange(len(row)), newcomer]
        span = searched(problem.span[row], lines, near)
        margins = significance_of_adding(problem, self.noise, row, new, gain, span)
        return _successes(row, members, poles, margins + BENEFIT * ((near > 0) & self.noise.coloured[row]))

    def merges(self) -> Outcome | None:
        """Try one line in place of two neighbours, where the fit is unsure of the weaker or of their separation."""
        problem, fit, xp = self.problem, self.fit, self.problem.xp
        lines = fit.poles.shape[1]
        if lines < 2:
            return None
        gaps = problem.gaps(fit.poles)
        following = next_of(fit.poles)
        close = gaps < 1.5 + (abs(fit.poles.imag) + abs(following.imag) if problem.damped else 0)
        rows = xp.flatnonzero(close.any(axis=1))
        if not len(rows):
            return None
        slack = diagonal(xp.linalg.inv(fit.curvature[rows]))
        slack = xp.sqrt(abs(poles_from(problem, Windows.of(problem, lines), slack).real))
        distance = abs(problem.wrap(following - fit.poles))[rows]
        separation = (2 * xp.pi * distance / (slack + next_of(slack) + 1e-150)) ** 2 / 4
        losses = fit.losses[rows]
        guess = xp.minimum(xp.minimum(losses, next_of(losses)), separation)
        level, dof = self.noise.at(rows[:, None], fit.poles[rows])
        near = kinship(problem, fit)
        span = searched(problem.span[rows, None], lines - 1, near[rows])
        pinned = problem.pinned(fit.poles[rows])
        unsure = (margin(problem, guess / 2.5, level, dof, span) < 0) | pinned | next_of(pinned) | (gaps[rows] < 0.2)
        which, left = xp.nonzero(close[rows] & unsure)
        if not len(which):
            return None
        row, right = rows[which], (left + 1) % lines
        one, other = fit.poles[row, left], fit.poles[row, right]
        strength = xp.sqrt((abs(fit.amplitudes) ** 2).sum(axis=1))
        share = strength[row, right] / (strength[row, left] + strength[row, right] + 1e-300)
        merged = one + share * problem.wrap(other - one)
        # The free line takes the place of an offset. If it is one, `pinnings` will find that next.
        merged = xp.where(problem.pinned(one), other, xp.where(problem.pinned(other), one, merged))
        if problem.damped and problem.real:  # a decay at zero and its neighbour may be one mode of low Q
            merged = xp.where(one.real == 0, 0.2 + abs(one.imag) * 0.5 + 1j * one.imag, merged)
        return self._replace(
            row,
            xp.stack([left, right], axis=1),
            merged,
            xp.maximum(near[row, left], problem.pinned(one) | problem.pinned(other)),
        )

    def pinnings(self) -> Outcome | None:
        """Try an offset in place of a line within a bin, or its own width, of 0; likewise at half the sample rate."""
        problem, poles, xp = self.problem, self.fit.poles, self.problem.xp
        if not problem.real or not poles.shape[1]:
            return None
        top = problem.length / 2 if problem.times is None else xp.inf
        distance = xp.stack([poles[:, 0].real, top - poles[:, -1].real], axis=1)
        widths = xp.stack([poles[:, 0].imag, poles[:, -1].imag], axis=1)
        row, end = xp.nonzero((distance > 0) & (distance < xp.maximum(widths, 1)))
        if not len(row):
            return None
        line = end * (poles.shape[1] - 1)
        pole = poles[row, line]
        return self._replace(row, line[:, None], pole - pole.real + xp.where(end == 0, 0, top), xp.ones(len(row)))

    def _replace(self, row: Array, gone: Array, new: Array, near: Array) -> Outcome:
        """Put one line in place of the (T, G) lines `gone`, unless what is lost is significant."""
        problem, xp = self.problem, self.problem.xp
        members = self._around(row, new, gone)
        stays = ~(members[:, :, None] == gone[:, None, :]).any(axis=2)
        old = self.fit.poles[row[:, None], members][stays].reshape(len(row), members.shape[1] - gone.shape[1])
        level, dof = self.noise.at(row, new)
        allowed = level * dof * xp.expm1(xp.minimum((25 + 2 * problem.snapshots) / dof, 30))
        poles, _, gain = self._run(row, members, xp.concatenate([old, new[:, None]], axis=1), -allowed)
        span = searched(problem.span[row], max(self.fit.poles.shape[1] - 1, 1), near)
        return _successes(row, members, poles, -margin(problem, -gain, level, dof, span))

    def _around(self, row: Array, pole: Array, required: Array | None = None) -> Array:
        """(T, W) the lines nearest to each pole; all of them where they are few, or far ones may be aliases."""
        problem, xp = self.problem, self.problem.xp
        lines = self.fit.poles.shape[1]
        crowded = lines <= _WHOLE and (5 * lines > problem.weight * problem.length or problem.damped)
        if lines <= _WINDOW or crowded or (lines <= _WHOLE and not problem.regular):
            return xp.broadcast_to(xp.arange(lines), (len(row), lines))
        distance = abs(problem.wrap(self.fit.poles[row].real - pole.real[:, None]))
        if required is not None:
            distance[xp.arange(len(row))[:, None], required] = -1
        return xp.argsort(distance, axis=1, kind="stable")[:, :_WINDOW]

    def _run(self, row: Array, members: Array, start: Array, needed: Array) -> tuple[Array, ...]:
        """Fit `start` to the residual plus the members: the poles, their nearness, and the fall in rss.

        A trial is given up once that fall is seen not to reach `needed`.
        """
        xp = self.problem.xp
        start = xp.take_along_axis(start, xp.argsort(self.problem.wrap(start).real, axis=1), axis=1)
        step = max(_MOST_SAMPLES // self.residual[0].size, 1)
        results = []
        for first in range(0, len(row), step):
            part = slice(first, first + step)
            rows, local = row[part], self.problem.take(row[part])
            if members.shape[1] < self.fit.poles.shape[1]:
                amplitudes = xp.take_along_axis(self.fit.amplitudes[rows], members[part, None, :], axis=2)
                atoms = Atoms(local, self.fit.poles[rows[:, None], members[part]])
                local = local.with_samples(self.residual[rows] + atoms.synthesise(amplitudes))
            before = self.fit.rss[rows]
            spaced = _spaced(local, local.wrap(start[part]))
            fit = refine(local, spaced, self.lowest[rows], tol=0.05, goal=before - needed[part])
            results.append((fit.poles, nearness(local, fit), before - fit.rss))
        return tuple(xp.concatenate(parts) for parts in zip(*results, strict=True))


def _spaced(problem: Problem, poles: Array) -> Array:
    """Part lines that start on top of each other."""
    clash = (problem.gaps(poles) < CLOSEST / 2) & (poles.imag == next_of(poles.imag))
    return poles + CLOSEST * last_of(clash)


def _successes(row: Array, members: Array, poles: Array, margins: Array) -> Outcome:
    won = namespace(row).flatnonzero(margins > 0)
    return Outcome(row[won], members[won], poles[won], margins[won])
