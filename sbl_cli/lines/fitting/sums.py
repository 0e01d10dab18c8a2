"""Sums over atoms: a waveform from amplitudes, and a record's projections on the atoms."""

from __future__ import annotations

from math import isqrt, pi

import numpy as np

from sbl_cli.devices import Array
from sbl_cli.lines.fitting.leaves import phasors, project, synthesise
from sbl_cli.lines.fitting.transforms import Transforms, transforms
from sbl_cli.lines.model import shapes
from sbl_cli.lines.model.problem import Problem
from sbl_cli.spectrum.step import inner

MOST_ENTRIES = 1 << 21
"""Of a temporary array. Longer work is done in parts."""

_TRANSFORMED_FROM, _FEWEST_TRANSFORMED = 1 << 16, 8
"""Entries of a signal's atoms, and lines, from which a non-uniform FFT is quicker than writing the atoms out."""


_FEWEST_EVEN = 129
"""The same number of lines with even sampling, where the other way is a matrix product."""


def transformed(problem: Problem, lines: int) -> bool:
    if problem.times is None:
        return lines >= _FEWEST_EVEN and problem.xp is np and not problem.shape.last
    return lines >= _FEWEST_TRANSFORMED and lines * problem.length >= _TRANSFORMED_FROM and not problem.shape.last


class Atoms:
    """The atoms of (B, K, P) lines.

    With even sampling, sample p·Q + q of an atom is coarse[p]·fine[q], so that sums over samples are matrix products
    of tables with about √N columns. Atoms that drift are written out. At uneven times all are. Where there are enough
    lines, a non-uniform FFT takes the steady ones.
    """

    def __init__(self, problem: Problem, lines: Array, *, transform: bool = True) -> None:
        xp, n = problem.xp, problem.length
        self.problem, self.drifting = problem, None
        self.transforms: Transforms | None = None
        if transform and transformed(problem, lines.shape[1]):
            self.drifting = Drifting.among(problem, lines, shapes.DECAY)
            self.steady = 1.0 if self.drifting is None else ~self.drifting.marked[:, None]
            self.transforms = transforms(problem, lines[..., shapes.FREQUENCY])
            return
        if problem.times is not None:
            self.coarse_u, self.fine_u = xp.zeros(1), problem.u
            self.coarse = xp.ones((len(lines), 1, lines.shape[1]), complex)
            self.fine = shapes.atoms(lines, problem.u, problem.middle).swapaxes(1, 2)
            return
        width, poles = _block(n), shapes.poles(lines)
        height = -(-n // width)
        self.coarse_u, self.fine_u = problem.first + xp.arange(height) * (width / n), xp.arange(width) / n
        self.coarse, self.fine = phasors(poles, problem.first, width / n, height), phasors(poles, 0.0, 1 / n, width)
        self.drifting = Drifting.among(problem, lines, shapes.DRIFT)
        if self.drifting:
            self.coarse = self.coarse * ~self.drifting.marked[:, None]

    def synthesise(self, amplitudes: Array) -> Array:
        """Σ c·a for (B, L, K) amplitudes: (B, L, N). Of a real signal, its real part."""
        if self.transforms:
            total = self.transforms.synthesise(amplitudes * self.steady)
        else:
            total = synthesise(amplitudes, self.coarse, self.fine, self.problem.length, self.problem.real)
        if self.drifting:
            total = total + amplitudes @ self.drifting.choice.swapaxes(1, 2) @ self.drifting.atoms
        return self.problem.levelled(total.real if self.problem.real else total)

    def at(self, places: Array) -> Array:
        """(B, G, T, K) the atoms at (B, G, T) samples of an even record, which must not drift."""
        rows, width = self.problem.xp.arange(len(places))[:, None, None], self.fine.shape[1]
        return self.coarse[rows, places // width] * self.fine[rows, places % width]

    def project(self, values: Array) -> tuple[Array, Array]:
        """Σ conj(a)·v and Σ conj(iu·a)·v for (B, L, N) values, each (B, L, K). The weights are not applied."""
        if self.transforms:
            plain, sloped = (sums * self.steady for sums in self.transforms.project(values))
        else:
            plain, sloped = project(values, self.coarse, self.fine, self.coarse_u, self.fine_u)
        if self.drifting:
            rows, choice = self.drifting.atoms.conj().swapaxes(1, 2), self.drifting.choice
            plain, sloped = plain + values @ rows @ choice, sloped - 1j * (values * self.problem.u) @ rows @ choice
        return plain, sloped


def _block(n: int) -> int:
    return 1 << isqrt(n - 1).bit_length()


def drifting_atoms(problem: Problem, lines: Array) -> Array:
    """(B, K, N). In each block of even samples an atom is a steady one, times a sweep that all blocks share."""
    xp, n, width = problem.xp, problem.length, _block(problem.length)
    if problem.times is not None:
        return shapes.atoms(lines, problem.u, problem.middle)
    starts, drift = xp.arange(0, n, width) / n, shapes.value_of(lines, shapes.DRIFT)[..., None]
    poles = shapes.poles(lines)[..., None] + drift * (starts - problem.middle)
    blocks = phasors(poles.reshape(len(lines), -1), 0.0, 1 / n, width).swapaxes(1, 2).reshape(*poles.shape, width)
    blocks = blocks * shapes.atoms(lines, starts, problem.middle)[..., None]
    blocks *= xp.exp(1j * pi * drift * (xp.arange(width) / n) ** 2)[:, :, None]
    return blocks.reshape(*lines.shape[:2], -1)[..., :n]


class Drifting:
    """marked: (B, K) the lines that drift. atoms: (B, D, N) theirs. choice: (B, D, K) 1 where an atom is a line's.

    Beside a transform, lines that decay are among them.
    """

    def __init__(self, problem: Problem, lines: Array, marked: Array, most: int) -> None:
        xp = problem.xp
        places = xp.argsort(~marked, axis=1, kind="stable")[:, :most, None]
        self.marked, self.choice = marked, ((places == xp.arange(lines.shape[1])) & marked[:, None]) + 0j
        self.atoms = drifting_atoms(problem, xp.take_along_axis(lines, places, axis=1))

    @classmethod
    def among(cls, problem: Problem, lines: Array, first: int) -> Drifting | None:
        """first: the first parameter that makes a line one of them."""
        if lines.shape[-1] <= first or not lines.size:
            return None
        marked = ~problem.xp.isnan(lines[..., first:]).all(axis=-1)
        most = int(marked.sum(axis=1).max())
        return cls(problem, lines, marked, most) if most else None


def energy(problem: Problem, values: Array) -> Array:
    """(B,) the weighted sum of squares of (B, L, N) values, times `per_sample`."""
    return problem.per_sample * inner(
        values.reshape(len(values), -1), problem.weighted(values).reshape(len(values), -1)
    )
