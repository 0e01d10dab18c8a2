"""The normal equations of the fit at one set of lines.

With the lines' columns A, and their slopes S = (iu)^o·A:

    amplitudes    c = (AᴴA)⁻¹Aᴴy
    gradient      g = Re(vᴴ·Sᴴ(y − Ac))
    curvature     H = Re(vᴴ·(SᴴS − SᴴA(AᴴA)⁻¹AᴴS)·v)

where v is c times a parameter's slope factors (variable projection, in Kaufman's form). Past `DENSE` lines, each
line's part of these comes from a window of its neighbours, so that the cost grows as K and not K³.
"""

from __future__ import annotations

from functools import reduce
from operator import add

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen
from sbl_cli.lines.fitting.moments import Products, amplitudes_of, coefficients
from sbl_cli.lines.fitting.sums import Atoms
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import slope_factors

DENSE = 128
"""Lines up to which one matrix for all costs less than the corrections that windows need."""

FIXED = 1e200
"""The curvature of a parameter that cannot move."""

_CORE, _MARGIN = 20, 10
"""Lines that a window solves for, and beside them on each side. Lines 10 bins apart overlap by at most 3%."""

RIDGE = 1e-10
"""Added to diagonals, in proportion, so that lines which coincide leave the equations solvable."""

EMPTY = 1e30
"""Added to the diagonal for a pinned line's second column, which is zero, so that its coefficient is too."""


@frozen
class Windows:
    """Overlapping runs of K ascending lines. Each line is at the core of one."""

    lines: int
    index: Array | None

    @classmethod
    def of(cls, problem: Problem, lines: int) -> Windows:
        if lines <= DENSE or problem.shape.last:  # skirts reach far
            return cls(lines, None)
        xp = problem.xp
        return cls(lines, (xp.arange(0, lines, _CORE)[:, None] + xp.arange(-_MARGIN, _CORE + _MARGIN)) % lines)

    def gather(self, values: Array) -> Array:
        """(B, ..., K) to (B, windows, ..., W)."""
        if self.index is None:
            return values[:, None]
        return namespace(values).moveaxis(values[..., self.index], -2, 1)

    def scatter(self, values: Array) -> Array:
        """(B, windows, ..., W) to (B, ..., K)."""
        if self.index is None:
            return values[:, 0]
        cores = namespace(values).moveaxis(values[..., _MARGIN : _MARGIN + _CORE], 1, -2)
        return cores.reshape(*cores.shape[:-2], -1)[..., : self.lines]

    def by_line(self, values: Array) -> Array:
        """(B, windows, P·W), one for each parameter, to (B, K, P)."""
        width = self.lines if self.index is None else self.index.shape[1]
        return self.scatter(values.reshape(*values.shape[:2], -1, width)).swapaxes(1, 2)


def diagonal(matrices: Array) -> Array:
    """A writable view of the diagonals of contiguous square matrices."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


class Normal:
    """The equations for (B, K, P) lines.

    Matrices are (B, windows, G, columns, columns), as `Products` gives them. Vectors are rows,
    (B, windows, G, snapshots / G, columns).
    """

    def __init__(self, problem: Problem, lines: Array) -> None:
        xp = problem.xp
        self.problem = problem
        self.windows = Windows.of(problem, lines.shape[1])
        whole = lines
        self.lines = lines = self.windows.gather(lines.swapaxes(1, 2)).swapaxes(2, 3)
        self.factors = slope_factors(lines.shape[-1], problem.middle)
        orders = range(1, self.factors.shape[1] + 1)
        products = Products(problem, lines, lines, 2 * orders[-1])
        plain = xp.ascontiguousarray(products(0, 0))
        sloped = _side_by_side([products(0, order) for order in orders], -1)
        bent = _side_by_side([_side_by_side([products(row, order) for order in orders], -1) for row in orders], -2)
        if problem.groups is not None:
            own, *slopes = self._between_groups(whole, len(orders))
            slope = _side_by_side(slopes, -1)
            plain, sloped, bent = (
                plain - adjoint(own) @ own,
                sloped - adjoint(own) @ slope,
                bent - adjoint(slope) @ slope,
            )
        norms = diagonal(plain)
        norms += xp.where(norms.real < 1e-9, EMPTY, RIDGE * norms.real)
        self.inverse = xp.linalg.inv(plain)
        self.coupling = self.inverse @ sloped
        self.schur = bent - adjoint(sloped) @ self.coupling

    def _between_groups(self, lines: Array, orders: int) -> list[Array]:
        """For each order, the (B, windows, G, groups, columns) rows whose products the groups' offsets take away."""
        problem, xp = self.problem, self.problem.xp
        mass = problem.all_weights @ problem.groups.T  # type: ignore[union-attr]
        rows = problem.contrasts * xp.sqrt(mass * problem.per_sample)[..., None] + xp.zeros((len(lines), 1, 1, 1))
        atoms, flat = Atoms(problem, lines), rows.reshape(len(lines), -1, problem.length)
        sums = [*atoms.project(flat)] + ([-1j * atoms.project(flat * problem.u)[1]] if orders > 1 else [])
        windows = (self.windows.gather(part.reshape(*rows.shape[:3], -1)) for part in sums)
        return [coefficients(problem, part).conj() for part in windows]

    def rows(self, values: Array) -> Array:
        """(B, L, K) complex values, one for each line, as vectors."""
        values = coefficients(self.problem, self.windows.gather(values))
        return values.reshape(*values.shape[:2], self.inverse.shape[2], -1, values.shape[-1])

    def solve(self, projections: Array) -> Array:
        """(AᴴA)⁻¹b, for (B, L, K) sums b = Σ w·conj(a)·r."""
        rows = self.rows(projections * self.problem.per_sample) @ self.inverse.swapaxes(-1, -2)
        return self.windows.scatter(amplitudes_of(self.problem, rows.reshape(*rows.shape[:2], -1, rows.shape[-1])))

    def directions(self, amplitudes: Array) -> Array:
        """The vectors v, (B, windows, G, L / G, P, slope columns of a line, W); zero for what cannot move."""
        problem, xp, parameters = self.problem, self.problem.xp, len(self.factors)
        if parameters == 1:
            stacked = self.rows(amplitudes)
        else:
            stacked = xp.stack([self.rows(factor * amplitudes) for factor in self.factors.ravel().tolist()], axis=4)
        stacked = stacked.reshape(*stacked.shape[:4], parameters, -1, self.lines.shape[2])
        if parameters == 1 and not problem.real:
            return stacked
        free = ~xp.isnan(self.lines)
        free[..., 0] = ~problem.pinned(self.lines)
        return stacked * free.swapaxes(2, 3)[:, :, None, None, :, None]

    def gradient(self, directions: Array, plain: Array, sloped: list[Array]) -> Array:
        """g, (B, windows, P·W), from the sums of a residual whose amplitudes are not yet corrected."""
        pull = _side_by_side([self.rows(sums) for sums in sloped], -1) - self.rows(plain) @ self.coupling.conj()
        pull = pull.reshape(*directions.shape[:4], 1, *directions.shape[5:])
        total = (directions.conj() * pull).real.sum(axis=(2, 3, 5))
        return total.reshape(*total.shape[:2], -1) * self.problem.per_sample

    def curvature(self, directions: Array) -> Array:
        """H, (B, windows, P·W, P·W). A parameter that cannot move is cut loose from the rest."""
        xp = self.problem.xp
        head, (kinds, parts, width) = directions.shape[:3], directions.shape[4:]
        schur = self.schur.reshape(*head, 1, parts, width, 1, parts, width)
        if directions.shape[3] == 1:  # one side at a time, which spares the largest array
            right, left = directions[:, :, :, :, None, None], directions[:, :, :, 0, ..., None, None].conj()
            half = reduce(add, (schur[..., part, :] * right[..., part, :] for part in range(parts)))
            total = reduce(add, (left[..., part, :, :, :] * half[..., part, :, :, :] for part in range(parts))).real
        else:
            flat = directions.reshape(*directions.shape[:4], -1)
            outer = (adjoint(flat) @ flat).reshape(*head, kinds, parts, width, kinds, parts, width)
            total = (outer * schur).real.sum(axis=(4, 7))
        total = total if head[2] == 1 else total.sum(axis=2)
        total = xp.ascontiguousarray(total.reshape(*head[:2], kinds * width, kinds * width))
        own = diagonal(total)
        own[...] = xp.where(own > 1 / FIXED, own * (1 + RIDGE), FIXED)
        return total

    def own_inverse(self) -> tuple[Array, Array, Array]:
        """Each line's 2×2 block of (AᴴA)⁻¹ over the real and imaginary parts of c: xx, xy, yy, each (B, G, K)."""
        scatter, own = self.windows.scatter, diagonal(self.inverse).real
        if not self.problem.real:
            return scatter(own), scatter(0 * own), scatter(own)
        width = self.lines.shape[2]
        mixed = self.inverse.diagonal(width, -2, -1)
        return scatter(own[..., :width]), scatter(mixed), scatter(own[..., width:])

    def losses(self, amplitudes: Array) -> Array:
        """(B, K) the rise in the residual's energy if a line is dropped and the others keep their parameters."""
        xx, xy, yy = self.own_inverse()
        x, y = amplitudes.real, amplitudes.imag
        share = xy / xx
        return (x**2 / xx + (y - share * x) ** 2 / self.problem.xp.maximum(yy - share * xy, 1e-16 * yy)).sum(axis=1)


def _side_by_side(blocks: list[Array], axis: int) -> Array:
    return blocks[0] if len(blocks) == 1 else namespace(blocks[0]).concatenate(blocks, axis=axis)
