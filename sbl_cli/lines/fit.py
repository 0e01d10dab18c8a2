"""Least-squares fit of a given number of lines, off the grid, by Levenberg-Marquardt."""

from __future__ import annotations

from dataclasses import dataclass, fields
from math import pi

from sbl_cli.devices import Array
from sbl_cli.lines.normal import Normal, Windows, diagonal, poles_from
from sbl_cli.lines.problem import CLOSEST, Problem
from sbl_cli.lines.sums import Atoms, energy

_LONGEST_STEP = 0.4
_MOST_STEPS = 40
_FASTEST_GROWTH = -0.5


@dataclass
class Fit:
    """K lines in each of B signals.

    poles: (B, K). amplitudes: (B, L, K), at u = 0. rss: (B,) the residual's weighted energy.
    losses: (B, K) the rise in `rss` on dropping a line while the others stay.
    gradient, curvature: as in `normal`.
    """

    poles: Array
    amplitudes: Array
    rss: Array
    losses: Array
    gradient: Array
    curvature: Array

    def take(self, rows: Array) -> Fit:
        return Fit(*(getattr(self, field.name)[rows] for field in fields(self)))

    def put(self, rows: Array, other: Fit) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def residual(self, problem: Problem) -> Array:
        if not self.poles.shape[1]:
            return problem.samples
        return problem.samples - Atoms(problem, self.poles).synthesise(self.amplitudes)


def evaluate(problem: Problem, poles: Array, guess: Array | None = None) -> Fit:
    """The best amplitudes for these poles, and the way downhill.

    Amplitudes are corrections to `guess`, found from an explicit residual, so that the fit reaches the rounding of
    the samples however strong the lines are.
    """
    xp = problem.xp
    count, lines = poles.shape
    if not lines:
        nothing = xp.zeros((count, 1, 0))
        amplitudes = xp.zeros((count, problem.samples.shape[1], 0), complex)
        return Fit(poles, amplitudes, energy(problem, problem.samples), nothing[:, 0], nothing, nothing[..., None])
    atoms, normal = Atoms(problem, poles), Normal(problem, poles)
    windowed = normal.windows.index is not None
    for attempt in range(4):
        residual = problem.samples if guess is None else problem.samples - atoms.synthesise(guess)
        plain, sloped = atoms.project(residual)
        change = normal.solve(plain)
        guess = change if guess is None else guess + change
        before = energy(problem, residual)
        # Windows solve for the amplitudes only nearly, so the fall that they predict cannot be trusted.
        rss = before if windowed else before - problem.weight * (plain.conj() * change).real.sum(axis=(1, 2))
        if attempt >= 2 if windowed else attempt >= 1 or bool((rss > 1e-5 * before).all()):
            break
    directions = normal.directions(guess)
    gradient = normal.gradient(directions, plain, sloped)
    return Fit(poles, guess, xp.maximum(rss, 0), normal.losses(guess), gradient, normal.curvature(directions))


def refine(problem: Problem, poles: Array, noise: Array, *, tol: float, goal: Array | None = None) -> Fit:
    """Move the (B, K) ascending poles until a step would gain under `tol` of log likelihood.

    noise: (B,) the lowest noise level near any line, where that is below the mean of the residual.
    goal: (B,) give up on a signal as soon as its `rss` is seen not to get below this.
    """
    xp = problem.xp
    best = evaluate(problem, poles.copy())
    lines = poles.shape[1]
    if not lines:
        return best
    rows, fit = xp.arange(len(problem)), best
    damping = xp.full(len(problem), 1e-4)
    last_gain = xp.full(len(problem), xp.inf)
    for taken in range(_MOST_STEPS):
        step, promised = _step(problem, fit, damping)
        level = xp.maximum(xp.minimum(fit.rss / problem.dof(lines), noise[rows]), problem.least_noise)
        going = (promised > tol * level) & (last_gain > 0.2 * tol * level) & (damping < 1e3)
        if goal is not None and taken:
            going &= fit.rss - 5 * promised < goal[rows]
        if not bool(going.all()):
            keep = xp.flatnonzero(going)
            if not len(keep):
                break
            problem, fit = problem.take(keep), fit.take(keep)
            rows, step, damping = rows[keep], step[keep], damping[keep]
        tried = evaluate(problem, moved(problem, fit.poles, step), fit.amplitudes)
        better = tried.rss < fit.rss
        last_gain = xp.where(better, fit.rss - tried.rss, xp.inf)
        damping = xp.where(better, damping / 10, xp.maximum(damping * 30, 0.03))
        worse = xp.flatnonzero(~better)
        if len(worse):
            tried.put(worse, fit.take(worse))
        fit = tried
        best.put(rows, fit)
    return best


def _step(problem: Problem, fit: Fit, damping: Array) -> tuple[Array, Array]:
    """The damped Gauss-Newton step of the poles, and the fall in `rss` that it promises."""
    curvature = fit.curvature.copy()
    diagonal(curvature)[...] *= (1 + damping)[:, None, None]
    step = problem.xp.linalg.solve(curvature, fit.gradient[..., None])[..., 0]
    windows = Windows.of(problem, fit.poles.shape[1])
    step, gradient = poles_from(problem, windows, step), poles_from(problem, windows, fit.gradient)
    return step / (2 * pi), (step.conj() * gradient).real.sum(axis=1)


def moved(problem: Problem, poles: Array, step: Array) -> Array:
    """The poles after a step that is cut short where it is too long, or would bring two lines together."""
    xp, n = problem.xp, problem.length
    longest = _LONGEST_STEP * (1 + xp.maximum(poles.imag, 0)) if problem.damped else _LONGEST_STEP
    step = step * (longest / xp.maximum(abs(step), longest))
    bins = poles.real + step.real
    if not problem.damped and poles.shape[1] > 1:
        least = xp.clip(0.3 * problem.gaps(poles), CLOSEST, 1)
        for _ in range(3):
            overlap = xp.maximum(least - problem.gaps(bins), 0)
            if not bool(overlap.any()):
                break
            bins = bins + (xp.roll(overlap, 1, axis=1) - overlap) / 2
    if problem.real:
        top = n / 2 - CLOSEST if problem.times is None else xp.inf
        bins = xp.where(problem.pinned(poles), poles.real, xp.clip(bins, CLOSEST, top))
    if not problem.damped:
        return bins
    return bins + 1j * xp.clip(poles.imag + step.imag, _FASTEST_GROWTH, n / 4)
