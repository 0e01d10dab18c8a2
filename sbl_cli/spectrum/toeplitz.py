"""The E-step for even sampling, where C is Toeplitz and its inverse follows from its first column."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, compiled, ifft
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.circulants import Circle, Inverse
from sbl_cli.spectrum.gradients import Product, conjugate_gradients
from sbl_cli.spectrum.interpolation import FineGrid
from sbl_cli.spectrum.levinson import levinson
from sbl_cli.spectrum.step import EStep, Moments, inner, mean_inner, packed

RECURSIVE_UP_TO, RECURSIVE_ON_GPU_UP_TO = 256, 2048
"""Without Numba, the longest signals for which N steps of a recursion are quicker than conjugate gradients."""

_ROUGH, _TIGHT = 3e-3, 1e-8
"""The relative errors that the two rounds of conjugate gradients allow: the first for the fewest steps in all, and
the second so that the spectrum agrees with the recursion's to 10⁻⁷."""

_REFINED_FROM = 1e11
"""The bound on C's condition number from which the compiled recursion's rounding can pass a thousandth of a line."""


class ToeplitzStep(EStep):
    """u = C⁻¹e₀ comes from a recursion, or for long signals without Numba from conjugate gradients."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.real = batch.real
        self.circle = Circle(self.n, self.xp)
        self.grid = FineGrid(self.n, self.size, self.xp)
        self.footprint = max(self.size, 2 * batch.samples[0].size)
        self.compiled = self.xp is np and compiled()
        self.recursive = self.compiled or self.n <= (RECURSIVE_UP_TO if self.xp is np else RECURSIVE_ON_GPU_UP_TO)
        self.last: tuple[Array, Inverse]

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        inverse = Inverse(self.circle, self._first_column(rows, gamma, noise, iteration))
        if not self.recursive:
            self.last = rows, inverse
        return self.moments(rows, inverse, gamma, noise)

    def project(self, x: Array) -> Array:
        return self.grid.evaluate(x)

    def recycle(self, moments: Moments) -> None:
        self.grid.spare = None if self.grid.whole else moments.sums

    def moments(self, rows: Array, inverse: Inverse, gamma: Array, noise: Array) -> Moments:
        return self.assemble(self.samples[rows], inverse, inverse.quadratic())

    def assemble(self, samples: Array, inverse: Inverse, s: Array) -> Moments:
        """The moments of complete `samples`, given s on the circle."""
        x = inverse.times(samples)
        sums = self.on_grid(s, self.circle.power(x) / x.shape[1])
        return Moments(x, sums, s.sum(axis=1) / s.shape[1], mean_inner(samples, x))

    def on_grid(self, real: Array, imag: Array) -> Array:
        """Interpolate two real trigonometric polynomials of degree below N from the circle to the grid."""
        lags = self.circle.lags(packed(real, imag))
        return self.grid.evaluate(lags[:, : self.n], lags[:, lags.shape[1] - self.n + 1 :])

    def _first_column(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Array:
        """C⁻¹e₀."""
        if iteration == 1:  # a flat γ is white noise
            first = self.xp.zeros((len(rows), self.n), complex)
            first[:, 0] = 1 / (noise + self.size * gamma[:, 0])
            return first
        column = self.grid.lags(gamma)
        column[:, 0] += noise
        if self.real:
            column.imag = 0
        if not self.recursive:
            return self._solve(rows, column, iteration)
        first = levinson(column)
        if self.compiled and len(hard := np.flatnonzero(self.n * column[:, 0].real > _REFINED_FROM * noise)):
            first[hard] = self._refined(self.circle.toeplitz(column[hard]), first[hard, None])
        return first

    def _solve(self, rows: Array, column: Array, iteration: int) -> Array:
        """C⁻¹e₀ in two rounds: roughly with the previous inverse as preconditioner, then with the rough new one."""
        xp = self.xp
        matrix = self.circle.toeplitz(column)
        precondition: Product
        if iteration == 2:  # the flat start's inverse knows nothing of the lines
            weight = 1 / self.circle.smoothed(column, 1 - xp.arange(self.n) / self.n)
            precondition = self.circle.circulant(weight)
            x = ifft(weight)[:, None, : self.n].copy()
        else:
            last_rows, last = self.last
            if len(rows) < len(last_rows):
                last = Inverse(self.circle, last.first[xp.searchsorted(last_rows, rows)])
            precondition, x = last.times, last.first[:, None].copy()
        _improve(matrix, precondition, x, _ROUGH)
        return self._refined(matrix, x)

    def _refined(self, matrix: Product, x: Array) -> Array:
        """Newton's method from the rough `x` (B, 1, N), whose own inverse is the preconditioner."""
        _improve(matrix, Inverse(self.circle, x[:, 0]).times, x, _TIGHT)
        return x[:, 0]


def _improve(matrix: Product, precondition: Product, x: Array, accuracy: float) -> None:
    """Bring `x` (B, 1, N) to within about `accuracy` of C⁻¹e₀, relatively and in C's norm, from its best multiple."""
    residual = matrix(x, slice(None))
    scale = (x[..., 0].real / inner(x, residual))[..., None]
    x *= scale
    residual *= -scale
    residual[..., 0] += 1
    conjugate_gradients(matrix, precondition, x, residual, accuracy**2 * x[..., 0].real)
