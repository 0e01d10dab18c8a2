"""The E-step for even sampling, where C is Toeplitz and its inverse follows from its first column."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array, compiled
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.circulants import Circle, Inverse, Toeplitz
from sbl_cli.spectrum.gradients import Product, conjugate_gradients
from sbl_cli.spectrum.levinson import levinson
from sbl_cli.spectrum.polyphase import Polyphase
from sbl_cli.spectrum.step import EStep, Moments, inner, packed

EXACT_UP_TO = 2048
"""The longest signal whose systems are solved to rounding at any `tol`: there Levinson's recursion is as quick."""

UNCOMPILED_LEVINSON_UP_TO = 256
"""Beyond this, conjugate gradients run to rounding are quicker than the recursion in plain NumPy."""

_TIGHT, _LOOSE = 1e-7, 1e-2
"""The range of relative errors allowed in the first round of conjugate gradients."""

_QUIET = 1e-3
"""Below this σ², lines stand so far above the noise that the error allowed falls with σ."""


class ToeplitzStep(EStep):
    """Long signals are solved by conjugate gradients, about as accurately as `tol` asks."""

    def __init__(self, batch: Batch, tol: float) -> None:
        super().__init__(batch)
        self.real = batch.real
        self.circle = Circle(self.n, self.xp)
        self.grid = Polyphase(self.n, self.size, self.xp)
        self.footprint = max(self.size, 2 * batch.samples[0].size)
        self.recursive = self.n <= (EXACT_UP_TO if compiled() or self.xp is not np else UNCOMPILED_LEVINSON_UP_TO)
        self.loose = self.n > EXACT_UP_TO and tol > _TIGHT
        accuracy = min(tol, _LOOSE, 2 / self.n**0.5)  # the longer the signal, the more a line magnifies an error
        self.accuracy = self.xp.full(len(batch.samples), accuracy if self.loose else _TIGHT)
        self.last: tuple[Array, Inverse]

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        inverse = self.invert(rows, gamma, noise, iteration)
        moments = self.moments(rows, inverse, gamma, noise)
        if self.loose and iteration > 1:
            # A loose solve errs most at the strongest lines. Where it breaks 0 < γs < 1, it is not good enough.
            s = moments.sums.real
            failed = (self.accuracy[rows] > _TIGHT) & ~((s.min(axis=1) > 0) & ((s * gamma).max(axis=1) < 1.1))
            if bool(failed.any()):
                del moments, s
                self.accuracy[rows] = self.xp.where(failed, _TIGHT, self.accuracy[rows])
                return self.measure(rows, gamma, noise, iteration)
        self.last = rows, inverse
        return moments

    def project(self, x: Array) -> Array:
        return self.grid.evaluate(self.xp.ascontiguousarray(x), self.xp.zeros(x.shape, complex))

    def place(self, out: Array, rows: Array, values: Array) -> None:
        self.grid.place(out, rows, values)

    def moments(self, rows: Array, inverse: Inverse, gamma: Array, noise: Array) -> Moments:
        return self.assemble(self.samples[rows], inverse, inverse.quadratic())

    def assemble(self, samples: Array, inverse: Inverse, s: Array) -> Moments:
        """The moments of complete `samples`, given s on the circle."""
        x = inverse.times(samples)
        sums = self.on_grid(s, self.circle.power(x) / x.shape[1])
        return Moments(x, sums, s.mean(axis=(1, 2)), inner(samples, x).mean(axis=1))

    def on_grid(self, real: Array, imag: Array) -> Array:
        """Interpolate two real trigonometric polynomials of degree below N from the circle to the grid."""
        return self.grid.evaluate(*self.circle.lags(packed(real, imag)))

    def invert(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Inverse:
        if iteration == 1:  # a flat γ is white noise
            first = self.xp.zeros((len(rows), self.n), complex)
            first[:, 0] = 1 / (noise + self.size * gamma[:, 0])
            return Inverse(self.circle, first)
        column = self.grid.lags(gamma)
        column[:, 0] += noise
        if self.real:
            column.imag = 0
        if self.recursive:
            return Inverse(self.circle, levinson(column))
        accuracy = self.accuracy[rows] * self.xp.minimum(self.xp.sqrt(noise / _QUIET), 1)
        return Inverse(self.circle, self._solve(rows, column, self.xp.maximum(accuracy, _TIGHT)[:, None], iteration))

    def _solve(self, rows: Array, column: Array, accuracy: Array, iteration: int) -> Array:
        """C⁻¹e₀ in two rounds: roughly with the previous inverse as preconditioner, then with the rough new one.

        The second round is Newton's method, and about squares the error in a step or two.
        """
        xp = self.xp
        matrix = Toeplitz(self.circle, column)
        precondition: Product
        if iteration == 2:  # the flat start's inverse knows nothing of the lines
            weight = 1 / self.circle.smoothed(column, 1 - xp.arange(self.n) / self.n)
            precondition = self.circle.circulant(weight)
            x = xp.fft.ifft(weight)[:, None, : self.n].copy()
        else:
            last_rows, last = self.last
            if len(rows) < len(last_rows):
                last = Inverse(self.circle, last.first[xp.searchsorted(last_rows, rows)])
            precondition, x = last.times, last.first[:, None].copy()
        _improve(matrix, precondition, x, accuracy)
        _improve(matrix, Inverse(self.circle, x[:, 0]).times, x, xp.minimum(accuracy / 10, 1e3 * accuracy**2))
        return x[:, 0]


def _improve(matrix: Toeplitz, precondition: Product, x: Array, accuracy: Array) -> None:
    """Bring `x` (B, 1, N) to within about `accuracy` of C⁻¹e₀, relatively and in C's norm, from its best multiple."""
    residual = matrix.times(x)
    scale = (x[..., 0].real / inner(x, residual))[..., None]
    x *= scale
    residual *= -scale
    residual[..., 0] += 1
    conjugate_gradients(matrix.times, precondition, x, residual, accuracy**2 * x[..., 0].real)
