"""The noise near each line: white, unless a smooth coloured floor explains the data better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import pi

from sbl_cli.devices import Array, fft, namespace
from sbl_cli.lines.cells import Cells, cells_of, means
from sbl_cli.lines.fit import Fit
from sbl_cli.lines.floor import fit_floor, may_be_coloured, under_line
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.sums import Atoms, Periodogram, periodogram

KNOWN = 1e8
"""Degrees of freedom that stand for a noise level known exactly."""

TREND = 2.0
"""Bins from zero within which lines are fitted even if the floor explains them, so that a trend cannot leak."""

_FEWEST_BINS = 12
_STRETCHES = 8


@dataclass(frozen=True)
class Noise:
    """The noise of B signals.

    variance, dof: (B,) the white level, and the complex degrees of freedom that measure it.
    coloured: (B,) where the floor takes their place.
    floor, floor_dof: (B, C) the same for each of `layout`'s cells, or None if all signals are white.
    profile: (B, P) the level in equal stretches of the record, over its mean, or None if it is steady in all.
    """

    variance: Array
    dof: Array
    coloured: Array
    layout: Cells | None = None
    floor: Array = None
    floor_dof: Array = None
    profile: Array = None

    def at(self, rows: Array, poles: Array) -> tuple[Array, Array]:
        """The level and its degrees of freedom, for rows and poles that broadcast together."""
        if self.layout is None:
            level, dof = self.variance[rows], self.dof[rows]
        else:
            cell = self.layout.cell_at(poles.real)
            level, dof = self.floor[rows, cell], self.floor_dof[rows, cell]
        if poles.dtype.kind != "c":
            return level, dof
        xp = namespace(poles)
        if self.layout is not None:
            level = xp.maximum(level, under_line(self.layout, self.floor, rows, poles))
        if self.profile is None:
            return level, dof
        weights = xp.exp(-4 * pi * poles.imag[..., None] * xp.arange(_STRETCHES) / _STRETCHES)
        return level * (self.profile[rows] * weights).sum(axis=-1) / weights.sum(axis=-1), dof

    def at_lines(self, poles: Array) -> tuple[Array, Array]:
        return self.at(namespace(poles).arange(len(poles))[:, None], poles)

    def for_selection(self, problem: Problem) -> Noise:
        """With no more than the white level near zero frequency.

        No spectrum proposes decaying lines, so the narrow cells a little further out would hide them too. There, one
        that holds half of the residual gets its chance.
        """
        if self.layout is None:
            return self
        xp = namespace(self.floor)
        distance, variance = xp.asarray(abs(self.layout.centres)), self.variance[:, None]
        beyond = xp.where((distance <= 4 * TREND) & problem.damped, variance * self.dof[:, None] / 25, xp.inf)
        most = xp.where(distance <= TREND, variance, beyond)
        dof = xp.where(most < self.floor, self.dof[:, None], self.floor_dof)
        return replace(self, floor=xp.minimum(self.floor, most), floor_dof=dof)

    def take(self, rows: Array) -> Noise:
        per_row = ("variance", "dof", "coloured", "floor", "floor_dof", "profile")
        return replace(self, **{name: part[rows] for name in per_row if (part := getattr(self, name)) is not None})


def white(problem: Problem, rss: Array, lines: Array | int) -> Noise:
    xp = problem.xp
    coloured = xp.zeros(len(problem), bool)
    if problem.known_noise is not None:
        return Noise(xp.maximum(problem.known_noise, problem.least_noise), xp.full(len(problem), KNOWN), coloured)
    dof = problem.dof(lines)
    return Noise(xp.maximum(rss / dof, problem.least_noise), dof, coloured)


def measure(problem: Problem, fit: Fit, residual: Array, spectrum: Periodogram) -> Noise:
    """The noise that is left beside the fitted lines. `spectrum` is the residual's."""
    xp = problem.xp
    noise = white(problem, fit.rss, fit.poles.shape[1])
    if problem.known_noise is not None or problem.opening:
        return noise
    if not problem.damped:
        bins = problem.wrap(fit.poles)
        return colour(problem, noise, spectrum, bins, lambda rows: _heights(problem.take(rows), fit.take(rows)))
    # A decaying line that is not yet fitted is a hump too, but it is gone from the end of the record.
    late = xp.sin(pi * xp.maximum(problem.u - 0.25, 0) / 0.75) ** 2
    tapered, typical = periodogram(problem, residual * late), xp.median(spectrum.power, axis=1)[:, None]
    # With no noise under them, the skirts of a slow mode would pass for a power law, and the mode for its top.
    found = colour(problem, noise, replace(tapered, power=tapered.power + 0.01 * typical), share=0.38)
    found = replace(found, profile=_profile(problem, residual, noise.variance))
    if found.layout is None:
        return found
    weights = problem.held.mean(axis=1) * late**2
    if found.profile is not None:
        weights = weights * found.profile[:, problem.piece(_STRETCHES)]
    floor = found.floor * (problem.count / xp.maximum(weights.sum(axis=1), 1))[:, None]
    # The taper also hides what leaks from the record's ends, which a line would meet.
    floor = xp.maximum(floor, typical / 2)
    return replace(found, floor=xp.where(found.coloured[:, None], floor, found.floor))


def colour(
    problem: Problem,
    noise: Noise,
    spectrum: Periodogram,
    bins: Array | None = None,
    heights: Callable[[Array], Array] | None = None,
    share: float = 1.0,
) -> Noise:
    """`noise`, with a floor for the signals that insist on one.

    bins: (B, K) the lines that were taken out of `spectrum`. heights: for some rows, what each line would add to it.
    share: the part of the record that the spectrum covers.
    """
    xp, layout = problem.xp, cells_of(problem)
    if len(layout.of_bin) < _FEWEST_BINS:
        return noise
    bins = xp.zeros((len(problem), 0)) if bins is None else bins
    least = problem.least_noise[:, None] / 4
    # Leakage from the record's ends can vanish at whole bins, so the points between them count too.
    cell_means = means(layout.cell_at(spectrum.bins), spectrum.power, len(layout.centres)) + least
    rows = xp.flatnonzero(may_be_coloured(problem, layout, cell_means, bins))
    if not len(rows):
        return noise
    power = means(layout.bin_at(spectrum.bins), spectrum.power[rows], len(layout.of_bin)) + least[rows]
    tall = heights(rows) if heights is not None and bins.shape[1] else bins[rows]
    found = fit_floor(problem.take(rows), layout, power, bins[rows], tall, share)
    chosen = xp.flatnonzero(found.evidence > 0)
    if not len(chosen):
        return noise
    rows, ones = rows[chosen], xp.ones(len(layout.centres))
    coloured, floor, dof = noise.coloured.copy(), noise.variance[:, None] * ones, noise.dof[:, None] * ones
    coloured[rows], floor[rows], dof[rows] = True, found.level[chosen], xp.minimum(found.dof[chosen], dof[rows])
    return Noise(noise.variance, noise.dof, coloured, layout, floor, dof)


def _profile(problem: Problem, residual: Array, variance: Array) -> Array | None:
    """How the noise fades along the record, as it does once a decay has been multiplied by a window.

    A median over frequency leaves out the lines that are not yet fitted. What it finds far under the residual's
    `variance` may be only their leakage, which fades as they do.
    """
    xp, size = problem.xp, problem.length // _STRETCHES
    if size < 32 or problem.times is not None:
        return None
    window = xp.sin(pi * (xp.arange(size) + 0.5) / size) ** 2
    stretches, held = (
        part[..., : size * _STRETCHES].reshape(*part.shape[:2], _STRETCHES, size) for part in (residual, problem.held)
    )
    power = xp.median((abs(fft(stretches * window)) ** 2).mean(axis=1), axis=-1)
    levels = power / xp.maximum((held * window**2).sum(axis=-1).mean(axis=1), 1) + 1e-300
    levels += 1e-3 * variance[:, None]
    levels /= levels.mean(axis=1, keepdims=True)
    fades = levels[:, :1] > 1 + 7 / (size * problem.weight) ** 0.5
    return xp.where(fades, levels, 1) if bool(fades.any()) else None


def _heights(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's peak in a periodogram: its own, or, where lines cancel, that of the data less their mean."""
    count = problem.count[:, None]
    own = (
        (abs(fit.amplitudes) ** 2).sum(axis=1)
        * count
        * problem.xp.where(problem.pinned(fit.poles), 1, problem.weight**2)
    )
    varying = problem.samples - problem.samples.sum(axis=2, keepdims=True) / count[..., None] * problem.held
    seen = (abs(Atoms(problem, fit.poles).project(varying)[0]) ** 2).sum(axis=1) / count
    return problem.xp.minimum(own, seen) / problem.snapshots
