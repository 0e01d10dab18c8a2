"""The weighted least-squares amplitudes of given lines, and the slope and curvature of what they leave."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi

from sbl_cli.devices import Array
from sbl_cli.lines.fitting.normal import Normal, Windows, diagonal
from sbl_cli.lines.fitting.sums import Atoms, energy
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import mean_envelope
from sbl_cli.spectrum.step import squared

TOLERANCE = 0.01
"""Nats of log likelihood that a fit may leave to each line, which is then within a seventh of its error bar."""

CANCELLED = 1e-5
"""The share of an energy under which what a correction leaves of it has lost too many digits, and is found again."""

_MOST_CORRECTIONS = 12
"""Each gains a factor of about 30, the overlap of lines at a window's edge, so these reach the samples' rounding."""


@dataclass
class Fit(Columns):
    """K lines in each of B signals.

    lines: (B, K, P). amplitudes: (B, L, K), at u = 0. rss: (B,) the residual's `energy`.
    losses: (B, K) the rise in `rss` on dropping a line while the others stay.
    gradient, curvature: as in `normal`.
    """

    lines: Array
    amplitudes: Array
    rss: Array
    losses: Array
    gradient: Array
    curvature: Array

    @property
    def size(self) -> int:
        return int(self.lines.shape[1])

    @property
    def powers(self) -> Array:
        """(B, K) Σ|c|² over the snapshots."""
        power = abs(self.amplitudes) ** 2
        return power[:, 0] if power.shape[1] == 1 else power.sum(axis=1)

    def residual(self, problem: Problem) -> Array:
        return (
            problem.samples - Atoms(problem, self.lines).synthesise(self.amplitudes) if self.size else problem.samples
        )

    def variances(self, problem: Problem) -> Array:
        """(B, K, P) of the parameters, in noise of level 1."""
        own = abs(diagonal(problem.xp.linalg.inv(self.curvature)))
        return Windows.of(problem, self.size).by_line(own) / (8 * pi**2)


def evaluate(problem: Problem, lines: Array, guess: Array | None = None) -> Fit:
    """The best amplitudes for these lines, and the way downhill.

    Amplitudes are corrections to `guess`, found from an explicit residual, so that the fit reaches the rounding of
    the samples however strong the lines are.
    """
    xp, count = problem.xp, len(lines)
    if not lines.shape[1]:
        nothing = xp.zeros((count, 1, 0))
        amplitudes = xp.zeros((count, problem.samples.shape[1], 0), complex)
        return Fit(lines, amplitudes, energy(problem, problem.samples), nothing[:, 0], nothing, nothing[..., None])
    atoms, normal = Atoms(problem, lines), Normal(problem, lines)
    solve = _solved if normal.windows.index is None else _descended
    guess, rss, weighted, (plain, *sloped) = solve(problem, atoms, normal, guess)
    if normal.factors.shape[1] > 1:
        sloped.append(-1j * atoms.project(weighted * problem.u)[1])
    directions = normal.directions(guess)
    gradient = normal.gradient(directions, plain, sloped)
    return Fit(lines, guess, xp.maximum(rss, 0), normal.losses(guess), gradient, normal.curvature(directions))


def _solved(problem: Problem, atoms: Atoms, normal: Normal, guess: Array | None) -> tuple[Array, ...]:
    """The amplitudes and their `rss`; and the weighted residual before the last correction, with its projections."""
    for _ in range(2):
        residual = problem.samples if guess is None else problem.samples - atoms.synthesise(guess)
        weighted, before = problem.weighted(residual), energy(problem, residual)
        sums = atoms.project(weighted)
        change = normal.solve(sums[0])
        guess = change if guess is None else guess + change
        rss = before - problem.per_sample * (sums[0].conj() * change).real.sum(axis=(1, 2))
        if bool((rss > CANCELLED * before).all()):
            break
    return guess, rss, weighted, sums


def _descended(problem: Problem, atoms: Atoms, normal: Normal, guess: Array | None) -> tuple[Array, ...]:
    """The same from windows, whose corrections are only nearly right, since sidelobes reach past them.

    They could diverge, so each is made conjugate to those before it, and given its best length.
    """
    residual = problem.samples if guess is None else problem.samples - atoms.synthesise(guess)
    earlier: list[tuple[Array, Array]] = []
    guess = problem.xp.zeros((*residual.shape[:2], normal.windows.lines), complex) if guess is None else guess

    def share(part: Array, whole: Array) -> Array:
        products = (problem.weighted(part).conj() * whole).real.sum(axis=(1, 2)) * problem.per_sample
        return (products / (energy(problem, part) + 1e-300))[:, None, None]

    while True:
        weighted, rss = problem.weighted(residual), energy(problem, residual)
        sums = atoms.project(weighted)
        change = normal.solve(sums[0])
        promised = problem.per_sample * (sums[0].conj() * change).real.sum(axis=(1, 2))
        level = problem.xp.maximum(rss / problem.dof(0), problem.least_noise)
        if bool((abs(promised) < TOLERANCE * change.shape[2] * level).all()):
            return guess + change, rss - promised, weighted, sums
        if len(earlier) == _MOST_CORRECTIONS:
            return guess, rss, weighted, sums
        wave = atoms.synthesise(change)
        for direction, image in earlier:
            overlap = share(image, wave)
            change, wave = change - overlap * direction, wave - overlap * image
        earlier.append((change, wave))
        length = share(wave, residual)
        guess, residual = guess + length * change, residual - length * wave


def heights(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's power in a periodogram, summed over bins.

    Where close lines cancel, it is no more than the data less their mean have there: along its atom, and along the
    atom's slope, since a line may lie in a null between its neighbours.
    """
    xp, mass = problem.xp, problem.mass[:, None]
    own = fit.powers * mass * xp.where(problem.pinned(fit.lines), 1, problem.per_sample**2)
    own = own * mean_envelope(fit.lines) / problem.snapshots
    rows = xp.flatnonzero((own * problem.snapshots > 3 * fit.losses).any(axis=1))
    if len(rows):
        some, lines = problem.take(rows), fit.lines[rows]
        plain, sloped = Atoms(some, lines).project(some.weighted(some.samples - some.mean(some.samples)))
        tilt = sloped + 1j * (problem.middle + problem.first) * plain
        seen = (squared(plain) + 12 * squared(tilt)).sum(axis=1)
        own[rows] = xp.minimum(own[rows], seen / (mass[rows] * mean_envelope(lines) * problem.snapshots))
    return own
