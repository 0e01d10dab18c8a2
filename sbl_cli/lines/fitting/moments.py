"""Weighted inner products of atoms with each other: in closed form, term by term, or by a transform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fitting.closed_forms import closed_forms, staircase
from sbl_cli.lines.fitting.sums import MOST_ENTRIES, Atoms, Drifting, drifting_atoms, transformed
from sbl_cli.lines.fitting.sweeps import block_for, with_sweeps
from sbl_cli.lines.fitting.transforms import is_even_on_cpu, transforms
from sbl_cli.lines.model import shapes
from sbl_cli.lines.model.problem import Problem, distinct

_CALL = 10_000
"""What a transform costs whatever its size, with its share of loading the library, in the units of `_dear`."""

_LONG_RUNS = 1000
"""Weighted samples from which it pays to sum only where the weight changes, as at the ends of a gap."""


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


def each_column(problem: Problem, values: Array) -> Array:
    """A value for each line, as one for each of its columns."""
    return problem.xp.concatenate([values, values], axis=-1) if problem.real else values


def amplitudes_of(problem: Problem, values: Array) -> Array:
    """The inverse of `coefficients`."""
    half = values.shape[-1] // 2
    return values[..., :half] + 1j * values[..., half:] if problem.real else values


def moments(problem: Problem, left: Array, right: Array, highest: int, *, mirrored: bool = False) -> list[Array]:
    """Σ w·(iu)^p·conj(a_left)·a_right for p up to `highest`, each (B, windows, G, K, K′).

    With `mirrored`, as many windows follow in which a_left is not conjugated. Past p = 2, only products with an atom
    that drifts are needed, and the others may be wrong.
    """
    xp = problem.xp
    if problem.centred and right.shape[-1] > 1:
        return _recentred(problem, left, right, highest, mirrored)
    if left is right and (block := block_for(problem, left)):
        still = left[..., : shapes.DRIFT]
        return with_sweeps(problem, left, moments(problem, still, still, 2, mirrored=mirrored), block)
    uneven = problem.times is not None and not (right.size and transformed(problem, left[0, ..., 0].size // 2))
    if uneven or (left is right and _mostly_drift(left)):
        return _summed(
            problem, left, right, highest, mirrored, xp.arange(problem.length)[None, None], problem.all_weights
        )
    lefts, rights = left, right
    if mirrored:
        lefts = xp.concatenate([left, left * xp.asarray([-1.0, 1.0, -1.0][: left.shape[-1]])], axis=1)
        rights = xp.concatenate([right, right], axis=1)
    touched = problem.touched if right.size else 0
    jumps = problem.jumps[0].shape[-1] if touched > _LONG_RUNS else touched
    stepped = 2 * jumps < touched
    if problem.times is not None or _dear(problem, lefts, right, highest, jumps if stepped else touched):
        total = _window(problem, lefts, rights, highest, 1 + mirrored)
        return _patched(problem, lefts, rights, total, left.shape[1], shapes.DECAY)
    poles, needed = (shapes.poles(lefts), shapes.poles(rights)), min(highest, 2)
    if stepped:
        places, falls = (xp.broadcast_to(part, (len(problem), *part.shape[1:])) for part in problem.jumps)
        total = staircase(problem, *poles, _summed(problem, left, right, needed, mirrored, places, falls))
    else:
        total = [moment[:, :, None] for moment in closed_forms(problem, *poles, needed)]
        if touched:
            parts = _summed(problem, left, right, needed, mirrored, *problem.reweighted)
            total = [whole - part for whole, part in zip(total, parts, strict=True)]
    return _patched(problem, lefts, rights, (total + total[-1:] * 2)[: highest + 1], left.shape[1], shapes.DRIFT)


def _recentred(problem: Problem, left: Array, right: Array, highest: int, mirrored: bool) -> list[Array]:
    """Up to p = 1, with only the phases referred to the middle: a decay that was would overflow."""
    xp, middle = problem.xp, problem.middle
    whole = [moment + 0j for moment in moments(problem, left, right[..., :1], highest, mirrored=mirrored)]
    shaped = xp.flatnonzero(~xp.isnan(right[..., 1:]).all(axis=(0, 1, 3)))
    right = right[:, :, shaped]
    total = moments(replace(problem, centred=False), left, right, highest, mirrored=mirrored)
    ahead, behind = (problem.to_middle(lines[:, :, None, :, shapes.FREQUENCY]) for lines in (left, right))
    turn = ahead[..., None] / behind[..., None, :]
    turn = xp.concatenate([turn, 1 / (ahead[..., None] * behind[..., None, :])], axis=1) if mirrored else turn
    for power, moment in enumerate(whole):
        moment[..., shaped] = turn * (total[power] - 1j * middle * total[0] * power)
    return whole


def _mostly_drift(lines: Array) -> bool:
    """Whether so many do that it is quicker to write all of their atoms out."""
    return (
        lines.shape[-1] > shapes.DRIFT
        and 2 * int((~namespace(lines).isnan(lines[..., shapes.DRIFT])).sum()) > lines[..., 0].size
    )


def _dear(problem: Problem, lefts: Array, right: Array, highest: int, terms: int) -> bool:
    """Whether to sum over so many samples takes longer than a transform of the weights for each power.

    The times are measured ones, in units of what one atom takes at one sample. A line that decays is written out.
    """
    summing = terms * (right.shape[1] * (lefts.shape[2] + right.shape[2]) + 6)
    if summing <= _CALL:
        return False
    grids = len(distinct(problem.all_weights)) / len(right)
    transforming = (highest + 1) * (2.5 * problem.length * grids + 6 * lefts[0, ..., 0].size * right.shape[2] + _CALL)
    decaying = right.shape[-1] > 1 and int((~problem.xp.isnan(right[..., shapes.DECAY])).sum()) / len(right)
    passes = lefts.shape[1] / right.shape[1] * (highest // 2 + 1)
    return summing > transforming + decaying * passes * problem.length * (2 + lefts.shape[2] / 25)


def _window(problem: Problem, left: Array, right: Array, highest: int, runs: int) -> list[Array]:
    """The moments of steady lines at any times and weights, which depend only on the difference of their frequencies.

    The windows are taken in that many equal `runs` where a transform's cost grows with the range of its frequencies.
    """
    xp, u, differences = problem.xp, problem.u, right[..., None, :, 0] - left[..., :, None, 0]
    count, _, *size = differences.shape
    runs = 1 if is_even_on_cpu(problem) else runs
    weights = distinct(problem.all_weights)
    values = xp.concatenate([weights * (1j**power * u**power) for power in range(highest + 1)], axis=1)
    parts = []
    for run in differences.reshape(count, runs, -1).swapaxes(0, 1):  # signals with the same weights share a transform
        sums = transforms(problem, -run.reshape(len(weights), -1)).adjoint(values).swapaxes(0, 1)
        parts.append(sums.reshape(highest + 1, weights.shape[1], count, -1, *size))
    return list(xp.concatenate(parts, axis=3).transpose(0, 2, 3, 1, 4, 5))


def _patched(
    problem: Problem, lefts: Array, rights: Array, total: list[Array], windows: int, first: int
) -> list[Array]:
    """The moments, with explicit sums in the columns of the atoms that are written out.

    The left atoms are steady, or else they are the right ones, whose rows then follow by symmetry.
    windows: how many come before the mirrored ones. first: the first parameter that `total` knows nothing of.
    """
    xp, total = problem.xp, _written_out(problem, lefts, rights, total, first)
    if lefts.shape[-1] <= first:
        return total
    written = ~xp.isnan(lefts[..., first:]).all(axis=-1)[:, :, None, :, None]
    direct = (xp.arange(lefts.shape[1]) < windows)[:, None, None, None]
    rows = (xp.where(direct, (-1) ** power * moment.conj(), moment) for power, moment in enumerate(total))
    return [xp.where(written, row.swapaxes(-1, -2), moment) for row, moment in zip(rows, total, strict=True)]


def _written_out(problem: Problem, left: Array, right: Array, total: list[Array], first: int) -> list[Array]:
    """The moments, with explicit sums in the columns of the lines of `right` that have such a parameter."""
    xp, (count, windows, lines, parameters) = problem.xp, right.shape
    if parameters <= first or not right.size:
        return total
    row, window = xp.nonzero(~xp.isnan(right[..., first:]).all(axis=(2, 3)))
    if not len(row):
        return total
    some = problem.take(row)
    drifting, others = Drifting.among(some, right[row, window], first), Atoms(some, left[row, window])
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
        if problem.times is None and _mostly_drift(lines) and left is right:
            whole = drifting_atoms(problem, flat).swapaxes(1, 2)[:, None]
            return lambda some: whole[:, :, some[0, 0]]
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
