"""A neighbourhood's likelihood as a function of the noise level and a hump's parameters, and its maximum."""

from __future__ import annotations

from dataclasses import replace

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen
from sbl_cli.lines.evidence import broad
from sbl_cli.lines.fitting.moments import each_column
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.reshaping import gaussian

_MOST_STEPS, SETTLED = 20, 0.1
"""Fisher scoring stops when a step promises under so many nats."""

_LONGEST_STEP = 3.0
"""In the sum of a hump's parameters, which are logarithms: a factor of 20, past which the information is no guide."""


@frozen
class Point(Columns):
    """The likelihood at (T, 1 or 5) parameters: ln σ², then a hump's. inverse: of C. whitened: C⁻¹z, as rows."""

    parameters: Array
    value: Array
    gradient: Array
    fisher: Array
    inverse: Array
    whitened: Array


class Likelihood:
    """Of each row of a model, whose atoms, if it has any, are a hump's in that window."""

    def __init__(self, problem: Problem, window: int, model: gaussian.Model) -> None:
        self.problem, self.groups, self.model = problem, model.base.shape[1], model.parted()
        self.offsets, self.widths = (problem.xp.asarray(part) for part in broad.offsets(window))

    def variances(self, rows: Array, parameters: Array) -> Array:
        """(T, M) of the amplitudes of the hump's atoms."""
        problem = self.problem
        scale = self.widths / (problem.mass[rows] * problem.per_sample**2)[:, None]
        return problem.xp.exp(broad.log_spectrum(parameters[:, 1:], self.offsets)) * scale

    def at(self, rows: Array, parameters: Array) -> Point:
        """Without the gradient and the information of the hump's parameters."""
        return self._whole(self._point(rows, parameters, slopes=False))

    def highest(self, which: Array, start: Array, loudest: Array, needed: Array | None) -> Point:
        """By Fisher scoring, for the rows `which`. loudest: the bound on ln σ². needed: give up if far short of it."""
        xp, size = self.problem.xp, start.shape[1]
        lowest, bounds = xp.asarray([-60.0, *broad.LOWEST][:size]), xp.asarray([0.0, *broad.HIGHEST][:size])
        bounds = bounds + xp.minimum(loudest, 60)[:, None] * (xp.arange(size) == 0)
        rows, stride, best = xp.arange(len(start)), xp.ones(len(start)), self._point(which, start)
        for taken in range(_MOST_STEPS):
            at, highest = best.parameters[rows], bounds[rows]
            step, promised = _scoring_step(best.gradient[rows], best.fisher[rows], lowest - at, highest - at)
            going = (promised > SETTLED) & (stride > 0.05)
            if needed is not None and taken > 1:
                going &= best.value[rows] + 6 * promised > needed[rows]
            rows, at, step, promised, stride = (part[going] for part in (rows, at, step, promised, stride))
            if not len(rows):
                break
            moved = xp.minimum(xp.maximum(at + step * stride[:, None], lowest), bounds[rows])
            tried = self._point(which[rows], moved)
            gain = tried.value - best.value[rows]
            best.put(rows[gain > 0], tried if bool((gain > 0).all()) else tried.take(gain > 0))
            # Where a variance is far too high, each full step lowers it by a factor of e only.
            stride = xp.where(
                gain > 0, xp.where(gain > 1.4 * promised * stride, 2.0, xp.minimum(2 * stride, 1)), stride / 3
            )
        return self._whole(best)

    def _point(self, rows: Array, parameters: Array, slopes: bool = True) -> Point:
        problem, xp, size = self.problem, self.problem.xp, parameters.shape[1]
        variances, rises = xp.zeros((len(rows), 0)), xp.zeros((len(rows), 0, 0))
        if size > 1:
            variances = self.variances(rows, parameters) * problem.per_sample
            rises = broad.log_slopes(parameters[:, 1:], self.offsets) if slopes else variances[:, None][:, :0]
            if self.model.atoms.shape[-1] > len(self.offsets):
                variances, rises = each_column(problem, variances), each_column(problem, rises)
        sums = gaussian.sums(rows, self.model, xp.exp(parameters[:, 0]), variances, rises)
        snapshots, known = problem.snapshots / self.groups, sums.seen.shape[1]
        value = -snapshots * sums.logs - sums.misfit
        gradient, fisher = xp.zeros(parameters.shape), xp.zeros((len(rows), size, size))
        gradient[:, :known] = sums.seen - snapshots * sums.expected
        fisher[:, 1:known, 1:known] = snapshots * sums.information
        # The information that makes the step of ln σ² the logarithm of this ratio, as it is for noise alone.
        seen, expected = xp.maximum(sums.seen[:, 0], 1e-9), xp.maximum(snapshots * sums.expected[:, 0], 1e-9)
        fisher[:, 0, 0] = (seen - expected + 1e-9 * expected) / xp.log(seen / expected + 1e-9)
        value, gradient, fisher = (problem.per_sample * part for part in (value, gradient, fisher))
        if size > 1:
            tail, pull = parameters[:, 1 + broad.TAIL], broad.tail_precision(parameters[:, 1:])
            value -= pull * tail**2 / 2
            gradient[:, -1] -= pull * tail
            fisher[:, -1, -1] += pull
            gradient[:, 1 + broad.HALF_WIDTH] -= 2 * pull * (1 - pull / broad.TAIL_PRECISION) * tail**2
        return Point(parameters, value, gradient, fisher, sums.inverse, sums.whitened)

    def _whole(self, point: Point) -> Point:
        if point.inverse.shape[1] == self.groups:
            return point
        inverse, whitened = gaussian.joined(point.inverse, point.whitened)
        return replace(point, inverse=inverse, whitened=whitened)


def _scoring_step(gradient: Array, fisher: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """The (T, P) step, and the nats that it would gain at full length. down, up: how far each parameter may move.

    A parameter that meets its bound stops there, and the others are solved again: they may have counted on it.
    """
    xp, step = namespace(gradient), 0 * gradient
    held = (down >= 0) & (gradient < 0) | (up <= 0) & (gradient > 0)
    for _ in range(2):
        free = fisher * ~(held[:, None] | held[..., None]) + xp.eye(gradient.shape[1]) * 0.25
        step = step * held
        step = step + xp.linalg.solve(free, (gradient[..., None] - fisher @ step[..., None]) * ~held[..., None])[..., 0]
        promised = (step * gradient).sum(axis=1) / 2
        step[:, 1:] *= (_LONGEST_STEP / xp.maximum(abs(step[:, 1:]).sum(axis=1), _LONGEST_STEP))[:, None]
        beyond = (step < down) | (step > up)
        if not bool(beyond.any()):
            break
        held, step = held | beyond, xp.minimum(xp.maximum(step, down), up)
    return step, promised
