"""Sums over atoms: the only place where the line fit meets the sample times and weights."""

from __future__ import annotations

from collections.abc import Callable
from math import isqrt, pi

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.lines import shapes
from sbl_cli.lines.leaves import dirichlet, phasors, project, synthesise
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.transforms import Transforms, transforms
from sbl_cli.spectrum.fourier import Scattered
from sbl_cli.spectrum.step import inner

MOST_ENTRIES = 1 << 21
"""Of a temporary array. Longer work is done in parts."""

_TRANSFORMED_FROM, _FEWEST_TRANSFORMED = 1 << 16, 8
"""Entries of a signal's atoms, and lines, from which a non-uniform FFT is quicker than writing the atoms out."""


_FEWEST_EVEN = 129
"""The same number of lines with even sampling, where the other way is a matrix product."""


def _transformed(problem: Problem, lines: int) -> bool:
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
        if transform and _transformed(problem, lines.shape[1]):
            self.drifting = _Drifting.among(problem, lines, shapes.DECAY)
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
        self.drifting = _Drifting.among(problem, lines)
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


def _first_written_out(problem: Problem) -> int:
    """The first parameter that takes an atom out of the closed forms and the transforms."""
    return shapes.DRIFT if problem.times is None else shapes.DECAY


def _block(n: int) -> int:
    return 1 << isqrt(n - 1).bit_length()


class _Drifting:
    """marked: (B, K) the lines that drift. atoms: (B, D, N) theirs. choice: (B, D, K) 1 where an atom is a line's.

    At uneven times, lines that decay are among them.
    """

    def __init__(self, problem: Problem, lines: Array, marked: Array, most: int) -> None:
        xp = problem.xp
        places = xp.argsort(~marked, axis=1, kind="stable")[:, :most, None]
        self.marked, self.choice = marked, ((places == xp.arange(lines.shape[1])) & marked[:, None]) + 0j
        # In each block of samples an atom is a steady one, times a sweep that all blocks share.
        lines, n, width = xp.take_along_axis(lines, places, axis=1), problem.length, _block(problem.length)
        if problem.times is not None:
            self.atoms = shapes.atoms(lines, problem.u, problem.middle)
            return
        starts, drift = xp.arange(0, n, width) / n, shapes.value_of(lines, shapes.DRIFT)[..., None]
        poles = shapes.poles(lines)[..., None] + drift * (starts - problem.middle)
        blocks = phasors(poles.reshape(len(lines), -1), 0.0, 1 / n, width).swapaxes(1, 2).reshape(*poles.shape, width)
        blocks = blocks * shapes.atoms(lines, starts, problem.middle)[..., None]
        blocks *= xp.exp(1j * pi * drift * (xp.arange(width) / n) ** 2)[:, :, None]
        self.atoms = blocks.reshape(len(lines), most, -1)[..., :n]

    @classmethod
    def among(cls, problem: Problem, lines: Array, first: int | None = None) -> _Drifting | None:
        """first: the first parameter that makes a line one of them."""
        first = first or _first_written_out(problem)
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


class Products:
    """Weighted inner products of the columns (iu)^o·a of two sets of lines, each (B, windows, K, P).

    A complex signal has one complex column for each line. A real one has two real columns, Re(a) for all lines and
    then Re(i·a), whose coefficients are the parts of the amplitude; their products are halved, as `energy` is.
    """

    def __init__(self, problem: Problem, left: Array, right: Array, highest: int) -> None:
        """highest: the largest sum of two orders that will be asked for."""
        self.real, self.windows = problem.real, left.shape[1]
        self.moments = moments(problem, left, right, highest, mirrored=problem.real)

    def __call__(self, left_order: int, right_order: int) -> Array:
        """(B, windows, G, left columns, right columns), where G is 1 unless each snapshot has its own weights."""
        moment = self.moments[left_order + right_order]
        direct = -moment[:, : self.windows] if left_order % 2 else moment[:, : self.windows]
        if not self.real:
            return direct
        xp, mirror = namespace(moment), moment[:, self.windows :]
        plus, minus = (direct + mirror) / 4, (direct - mirror) / 4
        top = xp.concatenate([plus.real, -plus.imag], axis=-1)
        return xp.concatenate([top, xp.concatenate([minus.imag, minus.real], axis=-1)], axis=-2)


def coefficients(problem: Problem, amplitudes: Array) -> Array:
    """(..., K) complex values as the coefficients of the lines' columns."""
    return problem.xp.concatenate([amplitudes.real, amplitudes.imag], axis=-1) if problem.real else amplitudes


def amplitudes_of(problem: Problem, values: Array) -> Array:
    """The inverse of `coefficients`."""
    half = values.shape[-1] // 2
    return values[..., :half] + 1j * values[..., half:] if problem.real else values


def moments(problem: Problem, left: Array, right: Array, highest: int, *, mirrored: bool = False) -> list[Array]:
    """Σ w·(iu)^p·conj(a_left)·a_right for p up to `highest`, each (B, windows, G, K, K′).

    With `mirrored`, as many windows follow in which a_left is not conjugated. Past p = 2, only products with an atom
    that drifts are needed, and the others may be wrong.
    """
    xp, weights = problem.xp, problem.weights
    if problem.times is not None and not (right.size and _transformed(problem, left[0, ..., 0].size // 2)):
        return _summed(
            problem, left, right, highest, mirrored, xp.arange(problem.length)[None, None], problem.all_weights
        )
    lefts, rights = left, right
    if mirrored:
        lefts = xp.concatenate([left, left * xp.asarray([-1.0, 1.0, -1.0][: left.shape[-1]])], axis=1)
        rights = xp.concatenate([right, right], axis=1)
    touched = 0 if weights is None or problem.times is not None else problem.reweighted[0].shape[-1]
    steady = left.shape[-1] == right.shape[-1] == 1
    if problem.times is not None or (steady and _dear(problem, touched, right[0].size, left.shape[2])):
        return _patched(problem, lefts, rights, _window(problem, lefts, rights, highest, 1 + mirrored))
    poles = shapes.poles(lefts), shapes.poles(rights)
    whole = dirichlet(*poles, problem.length) if problem.centred else _geometric(*poles, problem.length, highest)
    total = [moment[:, :, None] for moment in whole]
    total = (total + total[-1:] * 2)[: highest + 1]
    if touched:
        parts = _summed(problem, left, right, highest, mirrored, *problem.reweighted)
        total = [whole - part for whole, part in zip(total, parts, strict=True)]
    return _patched(problem, lefts, rights, total)


def _dear(problem: Problem, touched: int, lines: int, width: int) -> bool:
    """Whether to sum over the weighted samples, for `width` partners of each line, takes longer than a transform."""
    pairs = lines * width  # a point of a transform costs about 50 terms, and each sample counts as several
    many = lines >= 64 and problem.xp is np and touched * pairs > 50 * (pairs + 8 * problem.length)
    return many or touched * lines > MOST_ENTRIES


def _window(problem: Problem, left: Array, right: Array, highest: int, runs: int) -> list[Array]:
    """The moments of steady lines at any times and weights, which depend only on the difference of their frequencies.

    The windows are taken in that many equal `runs`, since a transform's cost grows with the range of its frequencies.
    """
    xp, u = problem.xp, problem.u
    angles = 2 * pi * (right[..., None, :, 0] - left[..., :, None, 0])
    count, _, *size = angles.shape
    weights = problem.all_weights + xp.zeros((count, 1, 1))
    values = xp.concatenate([weights * (1j**power * u**power) for power in range(highest + 1)], axis=1)
    parts = [Scattered(u[None], run)(values) for run in angles.reshape(count, runs, -1).swapaxes(0, 1)]
    sums = xp.concatenate(parts, axis=2).reshape(count, highest + 1, weights.shape[1], -1, *size)
    return list(sums.transpose(1, 0, 3, 2, 4, 5))


def _patched(problem: Problem, lefts: Array, rights: Array, total: list[Array]) -> list[Array]:
    """The moments, with explicit sums in the rows and columns of the atoms that are written out."""
    total = _with_drift(problem, lefts, rights, total)
    if lefts.shape[-1] <= _first_written_out(problem):
        return total

    def exchanged(sums: list[Array]) -> list[Array]:
        return [(-1) ** power * moment.conj().swapaxes(-1, -2) for power, moment in enumerate(sums)]

    return exchanged(_with_drift(problem, rights, lefts, exchanged(total)))


def _with_drift(problem: Problem, left: Array, right: Array, total: list[Array]) -> list[Array]:
    """The moments, with explicit sums in the columns of the lines of `right` that drift."""
    xp, (count, windows, lines, parameters) = problem.xp, right.shape
    first = _first_written_out(problem)
    if parameters <= first or not right.size:
        return total
    row, window = xp.nonzero(~xp.isnan(right[..., first:]).all(axis=(2, 3)))
    if not len(row):
        return total
    some = problem.take(row)
    drifting, others = _Drifting.among(some, right[row, window]), Atoms(some, left[row, window])
    if not drifting:
        return total
    values, patched = drifting.atoms[:, None] * some.all_weights[:, :, None], []
    for power, moment in enumerate(total):
        if not power % 2:  # a projection gives two powers
            values = values * -(problem.u**2) if power else values
            both = others.project(values.reshape(len(row), -1, problem.length))
        sums = (-both[1] if power % 2 else both[0]).reshape(*values.shape[:3], -1)
        moment = moment + xp.zeros((count, windows, values.shape[1], 1, lines))
        columns = sums.swapaxes(2, 3) @ drifting.choice[:, None]
        moment[row, window] = xp.where(drifting.marked[:, None, None], columns, moment[row, window])
        patched.append(moment)
    return patched


def _geometric(left: Array, right: Array, n: int, highest: int) -> list[Array]:
    """The moments over samples 0 to N − 1: the geometric series g(z) = Σ exp(z·u), and up to two derivatives."""
    xp = namespace(left)
    bins = right[..., None, :] - left.conj()[..., :, None]
    z = 2j * pi * (bins - n * xp.rint(bins.real / n))
    small = abs(z) < 2e-3  # where Taylor's series errs by no more than rounding makes the closed form do
    ends = [xp.exp(2j * pi * (poles - xp.rint(poles.real))) for poles in (left, right)]
    whole, step = ends[0].conj()[..., :, None] * ends[1][..., None, :], xp.expm1(z / n)
    scale, step = 1 / xp.where(small, 1, step), (1 + step) / n
    exact = [(whole - 1) * scale]
    if highest:
        exact.append((whole - exact[0] * step) * scale)
    if highest > 1:
        exact.append((whole - (exact[0] / n + 2 * exact[1]) * step) * scale)
    sums = [n, (n - 1) / 2, *(n / (p + 1) - 0.5 + p / (12 * n) for p in (2, 3, 4))]  # Σ u^p
    z = z[small]
    for p, derivative in enumerate(exact):
        derivative[small] = sums[p] + z * (sums[p + 1] + z / 2 * sums[p + 2])
    return [1j**p * derivative if p else derivative for p, derivative in enumerate(exact)]


def _summed(
    problem: Problem, left: Array, right: Array, highest: int, mirrored: bool, places: Array, weights: Array
) -> list[Array]:
    """The moments, term by term, over (B or 1, G, T) samples with those weights.

    One real product of the atoms' real and imaginary parts gives every power, with and without the conjugate.
    """
    xp, total, orders = problem.xp, 0, problem.xp.arange(highest + 1).reshape(-1, 1, 1, 1, 1)

    def sampler(lines: Array) -> Callable[[Array], Array]:
        """From places to (B, G, T, windows·K) atoms."""
        flat = lines.reshape(len(lines), -1, lines.shape[-1])
        if problem.times is None:
            return Atoms(problem, flat[..., : shapes.DRIFT], transform=False).at
        return lambda some: shapes.atoms(flat[:, None], problem.u[some[:, :, None]], problem.middle).swapaxes(2, 3)

    samplers = [sampler(left)] + ([] if left is right else [sampler(right)])
    step = max(MOST_ENTRIES // max(4 * (left[..., 0].size + right[..., 0].size) * weights.shape[1], 1), 16)
    for start in range(0, places.shape[-1], step):
        some = places[..., start : start + step]
        parts = [xp.ascontiguousarray(at(some)).view(float) for at in samplers]
        parts = [part.reshape(*part.shape[:3], left.shape[1], -1).transpose(0, 3, 1, 2, 4) for part in parts]
        powers = weights[:, None, :, start : start + step] * problem.u[some[:, None]] ** orders
        total = total + (parts[0] * powers[..., None]).swapaxes(-1, -2) @ parts[-1]
    sums = xp.ascontiguousarray(total).view(complex)  # rows of the left atoms' real and imaginary parts, in turn
    real, imaginary = sums[..., ::2, :], 1j * sums[..., 1::2, :]
    sums = xp.concatenate([real - imaginary, real + imaginary], axis=2) if mirrored else real - imaginary
    return [1j**power * sums[power] for power in range(highest + 1)]
