"""The normal equations of the fit at one set of poles.

A complex signal has one complex column for each line. A real one has two real columns, Re(a) and Re(i·a), whose
coefficients are the real and imaginary parts of the amplitude. Either way, with columns A and their slopes S:

    amplitudes    c = (AᴴA)⁻¹Aᴴy
    gradient      g = Re(vᴴ·Sᴴ(y − Ac))
    curvature     H = Re(vᴴ·(SᴴS − SᴴA(AᴴA)⁻¹AᴴS)·v)

where v is c for a frequency and i·c for a decay (variable projection, in Kaufman's form). Past `DENSE` lines, each
line's part of these comes from a window of its neighbours, so that the cost grows as K and not K³.
"""

from __future__ import annotations

from dataclasses import dataclass

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.sums import moments

DENSE = 128
FIXED = 1e200
"""The curvature of a parameter that cannot move."""

_CORE, _MARGIN = 40, 12
_RIDGE = 1e-10


@dataclass(frozen=True)
class Windows:
    """Overlapping runs of K ascending lines. Each line is at the core of one."""

    lines: int
    index: Array | None

    @classmethod
    def of(cls, problem: Problem, lines: int) -> Windows:
        if lines <= DENSE or problem.times is not None or problem.damped:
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


def diagonal(matrices: Array) -> Array:
    """A writable view of the diagonals of contiguous square matrices."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]


class Normal:
    """The equations for (B, K) poles.

    Matrices are (B, windows, G, columns, columns), where G is 1 unless each snapshot has gaps of its own. Vectors
    are rows, (B, windows, G, snapshots / G, columns).
    """

    def __init__(self, problem: Problem, poles: Array) -> None:
        xp = problem.xp
        self.problem = problem
        self.windows = Windows.of(problem, poles.shape[1])
        self.poles = poles = self.windows.gather(poles)
        plain, sloped, bent = moments(problem, poles, poles)
        if problem.real:
            mirror = moments(problem, -poles.conj(), poles)
            plain, sloped, bent = map(_real_columns, (plain, sloped, -bent), mirror)
        else:
            bent = -bent
        self.gram = plain = xp.ascontiguousarray(plain)
        norms = diagonal(plain)
        # A pinned line's second column is zero, and its coefficient must stay so.
        norms += xp.where(norms.real < 1e-9, 1e30, _RIDGE * norms.real)
        self.inverse = xp.linalg.inv(plain)
        self.coupling = self.inverse @ sloped
        self.schur = bent - _adjoint(sloped) @ self.coupling

    def rows(self, values: Array) -> Array:
        """(B, L, K) complex values, one for each line, as vectors."""
        values = self.windows.gather(values)
        if self.problem.real:
            values = self.problem.xp.concatenate([values.real, values.imag], axis=-1)
        return values.reshape(*values.shape[:2], self.inverse.shape[2], -1, values.shape[-1])

    def lines(self, rows: Array) -> Array:
        """The inverse of `rows`."""
        rows = rows.reshape(*rows.shape[:2], -1, rows.shape[-1])
        if self.problem.real:
            half = rows.shape[-1] // 2
            rows = rows[..., :half] + 1j * rows[..., half:]
        return self.windows.scatter(rows)

    def solve(self, projections: Array) -> Array:
        """(AᴴA)⁻¹b, for (B, L, K) sums b = Σ conj(a)·r."""
        return self.lines(self.rows(projections) @ self.inverse.swapaxes(-1, -2)) * self.problem.weight

    def directions(self, amplitudes: Array) -> Array:
        """The vectors v, (B, windows, G, L / G, parameters of a line, columns of a line, W)."""
        xp = self.problem.xp
        moving = self.rows(amplitudes)
        if self.problem.real:
            moving = moving * xp.tile(~self.problem.pinned(self.poles), 2)[:, :, None, None]
        stacked = xp.stack([moving, self.rows(1j * amplitudes)], axis=4) if self.problem.damped else moving
        return stacked.reshape(*moving.shape[:4], 1 + self.problem.damped, -1, self.poles.shape[-1])

    def gradient(self, directions: Array, plain: Array, sloped: Array) -> Array:
        """g, (B, windows, parameters), from the sums of a residual whose amplitudes are not yet corrected."""
        pull = (self.rows(sloped) - self.rows(plain) @ self.coupling.conj()) * self.problem.weight
        pull = pull.reshape(*directions.shape[:4], 1, *directions.shape[5:])
        total = (directions.conj() * pull).real.sum(axis=(2, 3, 5))
        return total.reshape(*total.shape[:2], -1)

    def curvature(self, directions: Array) -> Array:
        """H, (B, windows, parameters, parameters). A parameter that cannot move is cut loose from the rest."""
        xp = self.problem.xp
        head, (kinds, parts, width) = directions.shape[:3], directions.shape[4:]
        flat = directions.reshape(*directions.shape[:4], -1)
        outer = _adjoint(flat) * flat if flat.shape[3] == 1 else _adjoint(flat) @ flat
        outer = outer.reshape(*head, kinds, parts, width, kinds, parts, width)
        terms = (outer * self.schur.reshape(*head, 1, parts, width, 1, parts, width)).real
        total = terms if parts == head[2] == 1 else terms.sum(axis=(2, 4, 7))
        total = xp.ascontiguousarray(total.reshape(*head[:2], kinds * width, kinds * width))
        own = diagonal(total)
        own[...] = xp.where(own > 1e-200, own * (1 + _RIDGE), FIXED)
        return total

    def own_inverse(self) -> tuple[Array, Array, Array]:
        """Each line's 2×2 block of (AᴴA)⁻¹ over the real and imaginary parts of c: xx, xy, yy, each (B, G, K)."""
        scatter, own = self.windows.scatter, diagonal(self.inverse).real
        if not self.problem.real:
            return scatter(own), scatter(0 * own), scatter(own)
        width = self.poles.shape[-1]
        mixed = self.inverse.diagonal(width, -2, -1)
        return scatter(own[..., :width]), scatter(mixed), scatter(own[..., width:])

    def losses(self, amplitudes: Array) -> Array:
        """(B, K) the rise in the residual's energy if a line is dropped and the other poles stay."""
        xx, xy, yy = self.own_inverse()
        x, y = amplitudes.real, amplitudes.imag
        share = xy / xx
        return (x**2 / xx + (y - share * x) ** 2 / self.problem.xp.maximum(yy - share * xy, 1e-16 * yy)).sum(axis=1)


def poles_from(problem: Problem, windows: Windows, parameters: Array) -> Array:
    """(B, windows, parameters) as (B, K) values, a decay's in the imaginary part."""
    if problem.damped:
        half = parameters.shape[-1] // 2
        parameters = parameters[..., :half] + 1j * parameters[..., half:]
    return windows.scatter(parameters)


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def _real_columns(direct: Array, mirror: Array) -> Array:
    """Weighted products of the columns Re(a) and Re(i·a), from the sums of conj(a)·b and of a·b."""
    xp = namespace(direct)
    plus, minus = (direct + mirror) / 4, (direct - mirror) / 4
    top = xp.concatenate([plus.real, -plus.imag], axis=-1)
    return xp.concatenate([top, xp.concatenate([minus.imag, minus.real], axis=-1)], axis=-2)
