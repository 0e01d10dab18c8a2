"""Least-squares fit of a given number of lines, off the grid, by Levenberg-Marquardt."""

from __future__ import annotations

from dataclasses import dataclass, fields
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.normal import FIXED, Normal, Windows, diagonal, poles_from
from sbl_cli.lines.problem import CLOSEST, Problem, last_of, mean_envelope, next_of
from sbl_cli.lines.sums import Atoms, energy

_LONGEST_STEP = 0.4
_MOST_STEPS = 40
_HASTY, _HASTY_STEPS = 1.0, 6
_MOST_CANCELLING = 6.0
_RESOLUTION, _ALWAYS_ALLOWED = 1.8, 0.35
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


def refine(
    problem: Problem, poles: Array, noise: Array, *, tol: float, goal: Array | None = None, hasty: bool = False
) -> Fit:
    """Move the (B, K) ascending poles until a step would gain under `tol` of log likelihood.

    noise: (B,) the lowest noise level near any line, where that is below the mean of the residual.
    goal: (B,) give up on a signal as soon as its `rss` is seen not to get below this.
    hasty: stop early where a line is `doubtful`, since the fit will be done again without it.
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
        level = xp.maximum(xp.minimum(fit.rss / problem.dof(lines), noise[rows]), problem.least_noise)
        step, promised, least = _step(problem, fit, damping, level)
        going = (promised > tol * level) & (last_gain > 0.2 * tol * level) & (damping < 1e3)
        if hasty:
            going &= (promised > _HASTY * level) & (taken < _HASTY_STEPS) | ~doubtful(problem, fit)
        if goal is not None and taken:
            going &= fit.rss - 5 * promised < goal[rows]
        if not bool(going.all()):
            keep = xp.flatnonzero(going)
            if not len(keep):
                break
            problem, fit = problem.take(keep), fit.take(keep)
            rows, step, damping = rows[keep], step[keep], damping[keep]
            least = None if least is None else least[keep]
        tried = evaluate(problem, _moved(problem, fit.poles, step, least), fit.amplitudes)
        better = tried.rss < fit.rss
        if problem.damped:
            better &= _largest(tried) < xp.maximum(_largest(fit), _MOST_CANCELLING * problem.snapshots / problem.weight)
        last_gain = xp.where(better, fit.rss - tried.rss, xp.inf)
        damping = xp.where(better, damping / 10, xp.maximum(damping * 30, 0.03))
        worse = xp.flatnonzero(~better)
        if len(worse):
            tried.put(worse, fit.take(worse))
        fit = tried
        best.put(rows, fit)
    return best


def _largest(fit: Fit) -> Array:
    """(B,) the largest line's power over all snapshots. Far above the signal's own, it must be cancelling."""
    return ((abs(fit.amplitudes) ** 2).sum(axis=1) * mean_envelope(fit.poles)).max(axis=1)


def doubtful(problem: Problem, fit: Fit) -> Array:
    """(B,) whether the weakest line is no more than a high peak of white noise."""
    peak = problem.snapshots + (problem.xp.log(problem.span) + 2) * problem.snapshots**0.3
    return fit.losses.min(axis=1) < peak * fit.rss / problem.dof(fit.poles.shape[1])


def closest(problem: Problem, fit: Fit, level: Array) -> Array:
    """(B, K) the bins to keep between each line and the next, in noise of that (B, K or 1) level.

    Closer than (720·σ²/E)^¼/π, a pair of energy E changes by less than the noise, so that nothing but chance would
    stop it from closing up with ever larger amplitudes that cancel.
    """
    xp, amplitudes = problem.xp, fit.amplitudes
    following = next_of(amplitudes)
    overlap = xp.sinc(xp.minimum(problem.gaps(fit.poles), 1))[:, None]
    if problem.cyclic and problem.length % 2 == 0:
        overlap[..., -1] *= -1  # with centred time, an atom changes sign from one turn of the axis to the next
    power = abs(amplitudes) ** 2 + abs(following) ** 2 + 2 * overlap * (amplitudes * following.conj()).real
    pair = power.sum(axis=1) * (problem.count * problem.weight**2)[:, None]
    return xp.clip(_RESOLUTION * (level / xp.maximum(pair, 1e-100)) ** 0.25, CLOSEST, _ALWAYS_ALLOWED)


def _step(problem: Problem, fit: Fit, damping: Array, level: Array) -> tuple[Array, Array, Array | None]:
    """The damped Gauss-Newton step of the poles, the fall in `rss` that it promises, and the gaps it must leave."""
    xp, lines = problem.xp, fit.poles.shape[1]
    windows = Windows.of(problem, lines)
    curvature, gradient = fit.curvature.copy(), fit.gradient[..., None]
    diagonal(curvature)[...] *= (1 + damping)[:, None, None]
    step = poles_from(problem, windows, xp.linalg.solve(curvature, gradient)[..., 0])
    least = None
    if lines > 1 and not problem.damped:
        gaps = problem.gaps(fit.poles)
        least = xp.clip(0.3 * gaps, CLOSEST, 1)
        close = xp.flatnonzero((gaps < 2 * _ALWAYS_ALLOWED).any(axis=1))
        if len(close):
            limit = xp.minimum(closest(problem.take(close), fit.take(close), level[close, None]), gaps[close])
            least[close] = xp.maximum(least[close], limit)
            # Two lines that are pressed together move as one.
            pressed = (gaps < 1.02 * least) & (next_of(step) < step)
            rows = xp.flatnonzero(pressed.any(axis=1))
            if len(rows):
                tied = curvature[rows] + _springs(windows.gather(pressed[rows]), diagonal(curvature[rows]))
                step[rows] = poles_from(problem, windows, xp.linalg.solve(tied, gradient[rows])[..., 0])
    promised = (step.conj() * poles_from(problem, windows, fit.gradient)).real.sum(axis=1)
    return step / (2 * pi), promised, least


def _springs(pressed: Array, own: Array) -> Array:
    """Curvature that ties each pressed line to the next, where `own` is the diagonal that it adds to."""
    xp = namespace(own)
    own = xp.where(own < FIXED, own, 0)
    stiffness = 1e4 * pressed * (own + next_of(own))
    difference = xp.roll(xp.eye(own.shape[-1]), 1, axis=1) - xp.eye(own.shape[-1])
    return difference.T @ (stiffness[..., None] * difference)


def _moved(problem: Problem, poles: Array, step: Array, least: Array | None) -> Array:
    """The poles after a step that is cut short where it is too long, or would leave gaps under `least`."""
    xp, n = problem.xp, problem.length
    longest = _LONGEST_STEP * (1 + xp.maximum(poles.imag, 0)) if problem.damped else _LONGEST_STEP
    step = step * (longest / xp.maximum(abs(step), longest))
    bins = poles.real + step.real
    for _ in range(0 if least is None else 3):
        overlap = xp.maximum(least - problem.gaps(bins), 0)
        if not bool((overlap > 1e-4).any()):
            break
        overlap *= overlap > 1e-4
        bins = bins + (last_of(overlap) - overlap) / 2
    if problem.real:
        top = n / 2 - CLOSEST if problem.times is None else xp.inf
        bins = xp.where(problem.pinned(poles), poles.real, xp.clip(bins, CLOSEST, top))
    if not problem.damped:
        return bins
    return bins + 1j * xp.clip(poles.imag + step.imag, _FASTEST_GROWTH, n / 4)
