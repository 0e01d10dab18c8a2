"""Broad components: Gaussian processes whose spectrum is a hump,

    S(f) = (p/h)·(1 + (2^(1/ν) − 1)·((f − centre)/h)²)^(−ν)

with h the half width at half power. ν = 1 is a Lorentzian, as of a driven resonance or a noisy oscillator, and ν = 2
is a frequency that wanders. This is SBL with a structured prior: S gives the variances γ of atoms at `offsets` from
the centre, and their posterior means give the waveform.
"""

from __future__ import annotations

from functools import cache
from math import log
from typing import Any

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen
from sbl_cli.lines.fitting.sums import MOST_ENTRIES, Atoms
from sbl_cli.lines.model.cells import cells_of, scattered
from sbl_cli.lines.model.lineset import Columns, Listed
from sbl_cli.lines.model.problem import Problem

WINDOWS = (32, 64)
"""DFT values from which a neighbourhood is judged. Its cost grows as their cube, and the floor follows wider humps."""

POWER, SHIFT, HALF_WIDTH, TAIL = range(4)
"""The parameters: ln p, the centre's distance from the middle atom in half widths, ln h and ln ν."""

LOWEST = (-np.inf, -2.0, log(0.01), 0.0)
HIGHEST = (np.inf, 2.0, log(WINDOWS[-1] / 4), log(3.0))
"""The bounds. A hump narrower than the lowest is a steady line at any usual SNR, and a window holds the widest.

With steeper skirts than ν = 3 it could stand in for a run of steady lines.
"""

_NEAR, _COARSE = 2048, 64
"""Bins. So far out, a straight line between points so far apart follows the steepest skirts to 5%."""

TAIL_PRECISION = 50.0
"""Of the prior that draws ln ν to 0 in a hump of several bins, which is most often a resonance.

Width and ν trade off, and with ν free a simulated resonance's width errs twice as much.
"""


def tail_precision(parameters: Array) -> Array:
    return TAIL_PRECISION / (1 + 81 * namespace(parameters).exp(-4 * parameters[:, HALF_WIDTH]))


@cache
def offsets(window: int) -> tuple[np.ndarray, np.ndarray]:
    """Bins from the middle atom to each, and the bins that each stands for.

    They are 0.7 apart, which keeps sums over them from repeating within the record, and crowd towards the middle,
    where a hump may be far narrower than a bin. They reach three bins past the window.
    """
    steps = np.arange(-(last := round(6 + (window / 2 + 3) / 0.7)), last + 1)
    bend = np.tanh(steps / 6)
    return 0.7 * (steps - 6 * bend) + 0.003 * steps, 0.7 * bend**2 + 0.003


ATOMS = len(offsets(WINDOWS[-1])[0])


def log_spectrum(parameters: Array, distance: Array) -> Array:
    """ln S for (H, 4) parameters, at (H or 1, M) bins from the middle atom."""
    xp = namespace(parameters)
    power, shift, half_width, tail = (parameters[:, k, None] for k in range(4))
    scaled, tail = distance * xp.exp(-half_width) - shift, xp.exp(tail)
    return power - half_width - tail * xp.log1p(xp.expm1(log(2) / tail) * scaled**2)


def log_slopes(parameters: Array, distance: Array) -> Array:
    """(H, 4, M) its derivatives by the parameters."""
    xp = namespace(parameters)
    _, shift, half_width, tail = (parameters[:, k, None] for k in range(4))
    scaled, tail = distance * xp.exp(-half_width) - shift, xp.exp(tail)
    steepness = xp.expm1(log(2) / tail)
    share = scaled / (1 + steepness * scaled**2)
    slopes = xp.ones((len(parameters), 4, distance.shape[-1]))
    slopes[:, SHIFT] = 2 * tail * steepness * share
    slopes[:, HALF_WIDTH] = slopes[:, SHIFT] * (scaled + shift) - 1
    slopes[:, TAIL] = log(2) * (1 + steepness) * share * scaled - tail * xp.log1p(steepness * scaled**2)
    return slopes


@frozen
class Spectra(Columns):
    """(B, bins) the sum of the humps' spectra; the whole level over the noise's; and where they were subtracted."""

    level: Array
    ratio: Array
    subtracted: Array

    @property
    def absorbed(self) -> Array:
        """The noise that a posterior mean takes with it."""
        return self.level / self.ratio


@frozen
class Humps(Listed):
    """A flat list of broad components.

    middle: the frequency of the middle atom. parameters: (H, 4). window: its neighbourhood's size, in bins.
    noise: the level there. dof: the complex degrees of freedom that it takes from a snapshot.
    price: what integrating over its parameters costs the score.
    bins, variances: (H, ATOMS) of the atoms' amplitudes, padded with zero variance. amplitudes: (H, L, ATOMS).
    """

    row: Array
    middle: Array
    parameters: Array
    window: Array
    noise: Array
    dof: Array
    price: Array
    bins: Array
    variances: Array
    amplitudes: Array

    @classmethod
    def none(cls, xp: Any, snapshots: int) -> Humps:
        real, atoms, amplitudes = xp.zeros(0), xp.zeros((0, ATOMS)), xp.zeros((0, snapshots, ATOMS), complex)
        return cls(xp.zeros(0, int), real, xp.zeros((0, 4)), real, real, real, real, atoms, atoms, amplitudes)

    def __len__(self) -> int:
        return len(self.row)

    @property
    def half_width(self) -> Array:
        return namespace(self.row).exp(self.parameters[:, HALF_WIDTH])

    @property
    def centre(self) -> Array:
        return self.middle + self.parameters[:, SHIFT] * self.half_width

    @property
    def skirts(self) -> Array:
        """The level at the edge of the smaller window."""
        xp = namespace(self.row)
        return xp.exp(log_spectrum(self.parameters, xp.full((1, 1), WINDOWS[0] / 2)))[:, 0]

    def atoms_of(self, places: Array, used: Array) -> tuple[Array, Array, Array]:
        """The atoms of the (T, W) humps that are `used`, as lines, with their amplitudes and variances."""
        count, snapshots = len(places), self.amplitudes.shape[1]
        most = len(offsets(int((self.window[places] * used).max()))[0]) if places.size else 0
        amplitudes = (self.amplitudes[places, :, :most] * used[..., None, None]).swapaxes(1, 2)
        variances = (self.variances[places, :most] * used[..., None]).reshape(count, -1)
        return self.bins[places, :most].reshape(count, -1, 1), amplitudes.reshape(count, snapshots, -1), variances

    def waveform(self, problem: Problem, places: Array, used: Array) -> Array:
        """(T, L, N) the sum of those humps' posterior means."""
        lines, amplitudes, _ = self.atoms_of(places, used)
        return Atoms(problem, lines).synthesise(amplitudes) if lines.size else 0 * problem.samples

    def on_axis(self, problem: Problem) -> Spectra:
        """Each is taken bin by bin within `_NEAR` of its centre. Its skirts beyond are summed on a coarse grid."""
        xp, layout = problem.xp, cells_of(problem)
        count = len(layout.of_bin)
        width, shape, coarse = min(count, 2 * _NEAR), (len(problem), count), xp.arange(0, count + _COARSE, _COARSE)
        near, far, subtracted = xp.zeros((2, *shape)), xp.zeros((2, len(problem), len(coarse))), xp.zeros(shape, bool)
        step = max(MOST_ENTRIES // (width + len(coarse)), 1)
        for humps in (self.take(slice(first, first + step)) for first in range(0, len(self), step)):
            row, start = humps.row[:, None], layout.bin_at(problem.fold(humps.centre))[:, None] - width // 2
            places = ((start if problem.cyclic else xp.clip(start, 0, count - width)) + xp.arange(width)) % count
            own, distance = humps._levels(problem, layout.first + places, 0)
            subtracted |= scattered(row, places, 1.0 * (distance <= humps.window[:, None] / 2), shape) > 0
            parts = [(near, places, own)]
            if width < count:
                own -= humps._levels(problem, layout.first + places, _NEAR)[0]
                parts += [(far, xp.arange(len(coarse)), humps._levels(problem, layout.first + coarse, _NEAR)[0])]
            for sums, index, values in parts:
                sums[0] += scattered(row, index, values, sums.shape[1:])
                sums[1] += scattered(row, index, values / humps.noise[:, None], sums.shape[1:])
        if width < count:
            rises = (far[..., 1:] - far[..., :-1])[..., None] * (xp.arange(_COARSE) / _COARSE)
            near += (far[..., :-1, None] + rises).reshape(2, len(problem), -1)[..., :count]
        return Spectra(near[0], 1 + near[1], subtracted)

    def _levels(self, problem: Problem, bins: Array, nearest: float) -> tuple[Array, Array]:
        """(H, M) at those frequencies, as if none were closer than `nearest`; and their distances."""
        xp, centred = problem.xp, self.parameters * problem.xp.asarray([1.0, 0.0, 1.0, 1.0])
        distances = [abs(problem.fold(image - self.centre[:, None])) for image in (bins, -bins)[: 1 + problem.real]]
        # A record resolves no less than a bin, and spreads a narrower hump's power over one.
        levels = (xp.exp(log_spectrum(centred, xp.maximum(each - 0.5, nearest))) for each in distances)
        most = 4 * xp.exp(centred[:, POWER, None])
        return sum(xp.minimum(level, most) for level in levels), xp.minimum(distances[0], distances[-1])
