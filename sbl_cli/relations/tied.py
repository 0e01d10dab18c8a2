"""Least squares with a family's frequencies tied to its fundamental.

The line fit gives the gradient g and curvature H for free frequencies. Order h is at ±h·f, so with T the matrix of
those factors the step of the fundamental, and of its drift, is (TᵀHT)⁻¹Tᵀg.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi

import numpy as np

from sbl_cli.lines.fitting.fit import Fit, evaluate
from sbl_cli.lines.fitting.normal import Windows
from sbl_cli.lines.fitting.periodogram import Periodogram, periodogram
from sbl_cli.lines.fitting.sums import Atoms
from sbl_cli.lines.model.problem import CLOSEST, Problem
from sbl_cli.lines.model.shapes import DRIFT, FREQUENCY, PARAMETERS, STEADY, widened
from sbl_cli.relations.families import Axis

_MOST_STEPS = 12
_SETTLED = 0.01  # nats
_NEIGHBOURHOOD = 32
"""Bins to each side over which the noise under a line is measured, where it is not white."""


@dataclass(frozen=True)
class Tied:
    """One signal as the `orders` of a fundamental, beside the (K, 3) lines `others`, which stay where they are.

    tone: the fundamental in bins, and its drift if it has one. Arrays by line have the orders first.
    """

    problem: Problem
    axis: Axis
    tone: np.ndarray
    orders: np.ndarray
    others: np.ndarray

    def places(self, orders: np.ndarray) -> np.ndarray:
        """The lines of those orders. One that is all but at an end of a real signal's band is pinned there."""
        bins, sign = self.axis.folded(orders * self.tone[0])
        lines = widened(bins[:, None], PARAMETERS)
        if len(self.tone) > 1:
            lines[:, DRIFT] = sign * orders * self.tone[1]
        elif self.axis.real and self.axis.period:
            lines[self.axis.period / 2 - bins < CLOSEST, FREQUENCY] = self.axis.period / 2
        return lines

    @cached_property
    def lines(self) -> np.ndarray:
        lines = np.concatenate([self.places(self.orders), self.others])
        return lines[:, : np.flatnonzero(~np.isnan(lines).all(axis=0)).max(initial=0) + 1]

    @cached_property
    def _ascending(self) -> np.ndarray:
        return np.argsort(self.lines[:, FREQUENCY])

    @cached_property
    def _fit(self) -> Fit:
        return evaluate(self.problem, self.lines[None, self._ascending])

    @property
    def rss(self) -> float:
        return float(self._fit.rss[0])

    @property
    def amplitudes(self) -> np.ndarray:
        """(snapshots, K), at the first sample."""
        return self._fit.amplitudes[0][:, np.argsort(self._ascending)]

    @property
    def losses(self) -> np.ndarray:
        return self._fit.losses[0][np.argsort(self._ascending)]

    @property
    def dof(self) -> float:
        return float(self.problem.dof(len(self.others))[0]) - self.problem.snapshots * len(self.orders) - 0.5

    @property
    def variance(self) -> float:
        return max(self.rss / max(self.dof, 0.5), (4e-16 * pi * self.problem.length) ** 2)

    @cached_property
    def residual(self) -> np.ndarray:
        return self._fit.residual(self.problem)

    @cached_property
    def spectrum(self) -> Periodogram:
        return periodogram(self.problem, self.residual)

    def gains(self, lines: np.ndarray) -> np.ndarray:
        """The fall in `rss` that each of these lines would bring alone, if it is clear of the others."""
        sums = Atoms(self.problem, lines[None]).project(self.problem.weighted(self.residual))[0][0]
        return (abs(sums) ** 2).sum(axis=0) / self.problem.mass[0]

    def noise(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level at those frequencies, and its degrees of freedom. It is white unless 3σ say otherwise."""
        if self.problem.span <= 2 * _NEIGHBOURHOOD:
            return np.full(len(bins), self.variance), np.full(len(bins), max(self.dof, 0.5))
        spectrum, size = self.spectrum, len(self.spectrum.bins)
        width = min(round(2 * _NEIGHBOURHOOD / spectrum.step), size)
        low = np.clip(np.searchsorted(spectrum.bins, bins) - width // 2, 0, size - width)
        sums = np.append(0, spectrum.power[0].cumsum())
        # Each fitted line has taken one bin's noise out of the residual.
        taken = np.searchsorted(np.sort(self.lines[:, FREQUENCY]), spectrum.bins[[low, low + width - 1]])
        dof = np.maximum(width * spectrum.step - (taken[1] - taken[0]), 2)
        overall = sums[-1] / max(size * spectrum.step - len(self.lines), 2) + 1e-300
        ratio = np.maximum((sums[low + width] - sums[low]) / dof / overall, 1e-12)
        coloured = abs(np.log(ratio)) > 3 / dof**0.5
        return self.variance * np.where(coloured, ratio, 1), np.where(coloured, dof, max(self.dof, 0.5))

    def excess(self, centre: float, reach: float) -> float:
        """The residual's power within `reach` of `centre`, over its median's, as a squared peak amplitude."""
        power, problem = self.spectrum.power[0], self.problem
        above = power[abs(problem.wrap(self.spectrum.bins - centre)) <= reach] - np.median(power) / log(2)
        return float(above.sum() * self.spectrum.step / (problem.mass[0] * problem.per_sample**2))

    def highest_peak(self) -> float:
        """The gain of the residual's strongest line."""
        near = self.spectrum.bins[np.argsort(self.spectrum.power[0])[-4:], None]
        return float(self.gains(STEADY.lines((near + self.spectrum.step * np.linspace(-0.5, 0.5, 9)).ravel())).max())

    def equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Tᵀg and TᵀHT, for 2π times `tone`."""
        windows, fit = Windows.of(self.problem, len(self.lines)), self._fit
        slopes = np.zeros((len(self.tone), *self.lines.shape))
        for k, parameter in enumerate((FREQUENCY, DRIFT)[: len(self.tone)]):
            slopes[k, : len(self.orders), parameter] = self.axis.folded(self.orders * self.tone[0])[1] * self.orders
        slopes = (slopes * ~self.problem.pinned(self.lines)[:, None])[:, self._ascending]
        spread = windows.gather(slopes.swapaxes(1, 2))
        bent = windows.by_line((fit.curvature @ spread.reshape(*spread.shape[:2], -1, 1))[..., 0])
        return (slopes * windows.by_line(fit.gradient)).sum(axis=(1, 2)), np.einsum("akp,bkp->ab", slopes, bent)

    def errors(self, level: float) -> np.ndarray:
        """Of `tone`, in noise of that level."""
        return np.sqrt(level * abs(np.linalg.pinv(self.equations()[1]).diagonal()) / (8 * pi**2))

    def refined(self) -> Tied:
        """By Gauss-Newton steps, each halved until it helps."""
        best, share = self, 1.0
        for _ in range(_MOST_STEPS):
            gradient, curvature = best.equations()
            step = share * np.linalg.pinv(curvature) @ gradient
            if not step @ gradient > _SETTLED * best.variance:
                break
            longest = 0.4 / abs(best.orders).max() ** 0.5
            tried = replace(best, tone=best.tone + step / max(2 * pi, abs(step[0]) / longest))
            best, share = (tried, 1.0) if tried.rss < best.rss else (best, share / 2)
        return best
