"""What the lines leave of each signal, gathered from the groups in which they settled."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from math import pi

from sbl_cli.devices import Array, fft
from sbl_cli.frozen import frozen
from sbl_cli.lines.counting.selection import Settled
from sbl_cli.lines.counting.trials import Trials
from sbl_cli.lines.evidence.floor import Floor, Powers
from sbl_cli.lines.evidence.noise import Background, Noise
from sbl_cli.lines.evidence.score import margin
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.fit import TOLERANCE, heights
from sbl_cli.lines.fitting.periodogram import periodogram
from sbl_cli.lines.fitting.sums import Atoms, energy
from sbl_cli.lines.model.cells import cells_of, totals
from sbl_cli.lines.model.lineset import LineSet, Listed, marked, padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS, footprint, widened


@frozen
class Fitted(Listed):
    """A flat list, ascending in row and frequency. lines: (K, 3). amplitudes: (K, L), at the first sample.

    heights: each line's power in a periodogram, summed over bins.
    """

    row: Array
    lines: Array
    amplitudes: Array
    heights: Array


@frozen
class Survey:
    """residual: (B, L, N). power: (B, bins) its periodogram in whole bins. counts: (B,) of the lines.

    cut_short: (B,) as in `Settled`.
    """

    problem: Problem
    fitted: Fitted
    counts: Array
    cut_short: Array
    residual: Array
    power: Array
    noise: Noise

    @classmethod
    def of(cls, problem: Problem, groups: list[Settled], background: Background) -> Survey:
        xp, layout, count = problem.xp, cells_of(problem), len(problem)
        residual = groups[0].state.residual if len(groups) == 1 else xp.empty_like(problem.samples)
        power = xp.empty((count, len(layout.of_bin)))
        rss, counts, parts = xp.empty(count), xp.empty(count, int), []
        cut_short = xp.empty(count, bool)
        for group in groups:
            state, rows = group.state, group.rows
            fit, spectrum = state.fit, state.spectrum
            rss[rows], counts[rows], cut_short[rows] = fit.rss, fit.size, group.cut_short
            if len(groups) > 1:
                residual[rows] = state.residual
            power[rows] = spectrum.in_bins(layout)
            turn = xp.exp(2j * pi * state.problem.first * fit.lines[:, None, :, FREQUENCY])
            amplitudes = (fit.amplitudes * turn).swapaxes(1, 2).reshape(-1, residual.shape[1])
            lines = widened(fit.lines, PARAMETERS).reshape(-1, PARAMETERS)
            parts.append(Fitted(xp.repeat(rows, fit.size), lines, amplitudes, heights(state.problem, fit).ravel()))
        fitted = Fitted.join(parts)
        fitted.lines[:, FREQUENCY] = problem.wrap(fitted.lines[:, FREQUENCY])
        fitted = fitted.take(xp.lexsort(xp.stack([fitted.lines[:, FREQUENCY], 1.0 * fitted.row])))
        return cls(problem, fitted, counts, cut_short, residual, power, Noise.of(problem, rss, counts, background))

    @classmethod
    def of_lines(cls, problem: Problem, lines: LineSet, background: Background, steps: int) -> Survey:
        """Of just those lines, after so many steps of their fit."""
        groups = []
        for rows, start in lines.groups(problem, problem.xp.ones(len(problem), bool)):
            some, levels = replace(problem.only(rows), centred=start.shape[-1] == 1), background.take(rows)
            fit = refine(some, start, levels.floor_under(some, start), tol=TOLERANCE / 3, most_steps=steps)
            groups.append(Settled(rows, Trials.of(some, fit, levels), rows < 0))
        return cls.of(problem, groups, background)

    def among(self, wanted: Array) -> Survey:
        """Of the (B,) `wanted` signals."""
        if len(rows := self.problem.xp.flatnonzero(wanted)) == len(wanted):
            return self
        problem = self.problem.take(rows)
        each = {name: getattr(self, name)[rows] for name in ("counts", "cut_short", "residual", "power")}
        return Survey(problem, self.fitted.among(wanted), noise=replace(self.noise.take(rows), problem=problem), **each)

    def over(self, floor: Floor | None) -> Survey:
        """The same, judged against that floor."""
        return replace(self, noise=replace(self.noise, background=replace(self.noise.background, floor=floor)))

    def without(self, values: Array) -> Survey:
        """With those (B, L, N) values taken out of the samples. Follow it by `reweighted`."""
        problem = self.problem.with_samples(self.problem.samples - values)
        return replace(self, problem=problem, residual=self.residual - values)

    def reweighted(self, weighted: Problem) -> Survey:
        """The same residual, under the weights of that problem."""
        problem = replace(self.problem, weights=weighted.weights, mass=weighted.mass, tapered=weighted.tapered)
        power = periodogram(problem, self.residual).in_bins(cells_of(problem))
        noise = Noise.of(problem, energy(problem, self.residual), self.counts, self.noise.background)
        return replace(self, problem=problem, power=power, noise=noise)

    @cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """(K,) the place of each line's next in its signal, and the bins to it; infinite where there is none."""
        problem, row, xp = self.problem, self.fitted.row, self.problem.xp
        place, bins = xp.arange(len(row)), self.fitted.lines[:, FREQUENCY]
        after = xp.where(place + 1 < xp.searchsorted(row, row, side="right"), place + 1, xp.searchsorted(row, row))
        gap = (bins[after] - bins) % problem.length if problem.cyclic else bins[after] - bins
        return after, xp.where((after == place) | (gap < 0), xp.inf, gap)

    def beats(self, places: Array) -> Array:
        """(T, L, 8) the sum of each of those lines and the next, along the record, less the first one's frequency."""
        amplitudes, (after, gap), xp = self.fitted.amplitudes, self.neighbours, self.problem.xp
        beat = xp.exp(2j * pi * gap[places, None, None] * (xp.arange(8) + 0.5) / 8)
        return amplitudes[places, :, None] + amplitudes[after[places], :, None] * beat

    def sums_at(self, rows: Array, bins: Array) -> Array:
        """(T, L, K) Σ w·conj(a)·residual of those signals, at (T, K) whole bins."""
        problem, xp = self.problem, self.problem.xp
        if problem.times is not None:
            some = problem.with_samples(self.residual).take(rows)
            return Atoms(some, bins[..., None]).project(some.weighted(some.samples))[0]
        return self._transform[rows[:, None], :, xp.rint(bins).astype(int) % problem.length].swapaxes(1, 2)

    @cached_property
    def _transform(self) -> Array:
        return fft(self.problem.weighted(self.residual))

    def lines_at(self, places: Array, used: Array) -> tuple[Array, Array]:
        """(T, K, 3) the lines at those places, and (T, L, K) their amplitudes, which are zero where not `used`."""
        xp, fitted = self.problem.xp, self.fitted
        lines = xp.where(used[..., None], fitted.lines[places], widened(xp.zeros(1), PARAMETERS))
        return lines, (fitted.amplitudes[places] * used[..., None]).swapaxes(1, 2)

    @cached_property
    def weak(self) -> Array:
        """(K,) the lines that are insignificant against the present floor."""
        problem, fitted = self.problem, self.fitted
        level, dof = self.noise.under(fitted.row, fitted.lines)
        return margin(problem, fitted.heights * problem.snapshots, level, dof, problem.span) < 0

    def residual_with(self, rows: Array, wanted: Array) -> Array:
        """(T, L, N) the residuals of those signals, with the (K,) `wanted` lines put back."""
        places, used = (part[rows] for part in padded(self.fitted.row, len(self.problem)))
        lines, amplitudes = self.lines_at(*marked(places, used & wanted[places]))
        return self.residual[rows] + (Atoms(self.problem.take(rows), lines).synthesise(amplitudes) if lines.size else 0)

    def powers(self) -> Powers:
        """What the floor is measured from: the residual, as it would be without the humps."""
        problem, xp, layout, fitted = self.problem, self.problem.xp, cells_of(self.problem), self.fitted
        cell, power, tall, spectra = xp.asarray(layout.of_bin), self.power, fitted.heights, self.noise.background.humps
        places = layout.bin_at(problem.fold(footprint(fitted.lines)))
        if spectra is not None:
            power = xp.where(spectra.subtracted, power + spectra.absorbed, power / spectra.ratio)
            tall = tall / spectra.ratio[fitted.row[:, None], places].mean(axis=1)
        bins = xp.asarray(layout.widths) + xp.zeros((len(problem), 1))
        return Powers(totals(cell, power, len(layout.centres)), bins, fitted.row, cell[places], tall)
