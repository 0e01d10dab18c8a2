"""Signs that lines and smooth noise are not all that a signal holds."""

from __future__ import annotations

from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import means, totals
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.selection import Settled
from sbl_cli.lines.sums import periodogram
from sbl_cli.spectrum.step import squared

_PIECES = 8
_SHORTEST_LEAKY = 256
_UNEVEN, _HUMP = 16.0, 8.0


def inspect(settled: Settled) -> tuple[Array, Array]:
    """(B,) whether the residual has structure, and whether its power dies away along the record."""
    problem, noise, xp = settled.problem, settled.noise, settled.problem.xp
    sums, held = along_record(problem, settled.residual, _PIECES)
    share = held / held.sum(axis=1, keepdims=True)
    ratio = xp.where(held > 0, (sums + 1e-300) / (sums.sum(axis=1, keepdims=True) * share + 1e-300), 1)
    dof, humped = problem.dof(settled.fit.poles.shape[1]), xp.zeros(len(problem), bool)
    if noise.layout is not None:
        width = xp.asarray(noise.layout.widths)
        dof = xp.where(noise.coloured, dof / 4, dof)  # power from a few bins is far from Gaussian
        dof = dof * (noise.floor @ (width * 1.0)) ** 2 / (noise.floor**2 @ (width * 1.0) * width.sum())
        humped = _humped(noise.floor, xp.asarray(abs(noise.layout.centres) < 8))
    # Bartlett's test of equal variances; a slight unevenness is not worth a remark, however sure.
    deviance = -(share * xp.log(ratio)).sum(axis=1)
    measurable = settled.fit.rss > xp.maximum(4 * problem.least_noise, 1e-19) * problem.dof(0)
    full = (settled.fit.poles.shape[1] >= problem.most_lines) & (problem.length >= 16)
    uneven = (deviance * dof > _UNEVEN) & (deviance > 0.03) & measurable
    fading = (ratio[:, 0] > 2) & (ratio[:, 0] > 4 * ratio[:, _PIECES // 2 :].max(axis=1)) & (uneven | noise.coloured)
    # A click at the start of a record of steady lines is no reason to think that they decay.
    fading &= settled.fit.rss > 0.01 * problem.dof(0) * problem.samples.var(axis=2).mean(axis=1)
    return uneven | (humped | full) & measurable, fading & measurable


def along_record(problem: Problem, values: Array, pieces: int) -> tuple[Array, Array]:
    """In each of that many stretches of time, the energy of (B, L, N) values, and the samples that a snapshot has."""
    piece = problem.piece(pieces)
    return totals(piece, squared(values).sum(axis=1), pieces), totals(piece, problem.held.mean(axis=1), pieces)


def leaks(settled: Settled) -> Array:
    """(B,) whether strong coloured noise leaks over a quiet part of the band, which a taper would uncover."""
    problem, noise, xp = settled.problem, settled.noise, settled.problem.xp
    found = xp.zeros(len(problem), bool)
    if noise.layout is None or not problem.regular or problem.damped or problem.length < _SHORTEST_LEAKY:
        return found
    variance = problem.samples.var(axis=2).mean(axis=1)
    steep = (noise.floor.min(axis=1) < 0.03 * noise.variance) & (noise.variance > 1e-4 * variance)
    rows = xp.flatnonzero(noise.coloured & steep)
    if len(rows):
        spectrum = periodogram(problem.take(rows), settled.residual[rows] * taper(problem))
        parts = min(problem.length // 32, 64)
        part = xp.arange(len(spectrum.bins)) * parts // len(spectrum.bins)
        tapered = means(part, spectrum.power, parts)
        floor = means(part, noise.floor[rows][:, noise.layout.cell_at(spectrum.bins)], parts)
        hidden = (tapered < floor / 8) & (tapered > 4 * problem.least_noise[rows, None] + 1e-13 * variance[rows, None])
        found[rows] = hidden.mean(axis=1) > 0.1
    return found


def taper(problem: Problem) -> Array:
    """A Hann window squared, of unit mean square. Its sidelobes fall by 30 dB an octave."""
    return problem.xp.cos(pi * problem.u) ** 4 * (128 / 35) ** 0.5


def _humped(floor: Array, near_zero: Array) -> Array:
    """Whether the floor has a top, away from zero frequency, that stands well over the floor on both sides."""
    xp = namespace(floor)
    top = xp.zeros(floor.shape, bool)
    for reach in (4, 16):
        middle = floor[:, reach:-reach]
        top[:, reach:-reach] |= middle > _HUMP * xp.maximum(floor[:, : -2 * reach], floor[:, 2 * reach :])
    top[:, 3:-3] &= floor[:, 3:-3] >= xp.maximum(floor[:, :-6], floor[:, 6:])
    return (top & ~near_zero).any(axis=1)
