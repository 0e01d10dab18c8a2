"""Products with a Hermitian Toeplitz matrix and with its inverse, by FFTs of a fast length P >= N.

A sequence is known by its transform on the P roots of unity and on the P points half-way between them. The first
set diagonalises circulant matrices and the second skew-circulant ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sbl_cli.devices import Array, fast_length, fft, ifft
from sbl_cli.spectrum.gradients import Product
from sbl_cli.spectrum.step import squared


class Circle:
    """Transforms of sequences of length N on both sets of points: (..., N) to (..., 2, P) and back."""

    def __init__(self, n: int, xp: Any) -> None:
        self.n, self.xp, self.length = n, xp, fast_length(n)
        index = xp.arange(self.length)
        self.twist = xp.exp(-1j * np.pi / self.length * index)
        self.untwist = self.twist.conj()
        points = xp.stack([2 * index, 2 * index + 1])
        self.delay = xp.exp(-1j * np.pi / self.length * (points * n % (2 * self.length)))  # zᴺ

    def evaluate(self, values: Array) -> Array:
        both = self.xp.empty((*values.shape[:-1], 2, self.length), complex)
        both[..., self.n :] = 0
        both[..., 0, : self.n] = values
        self.xp.multiply(values, self.twist[: self.n], out=both[..., 1, : self.n])
        return fft(both, overwrite=True)

    def folds(self, both: Array) -> tuple[Array, Array]:
        """h[n] + h[n − P] and h[n] − h[n − P] for n < P, from the transform of h, which is overwritten."""
        both = ifft(both, overwrite=True)
        both[..., 1, :] *= self.untwist
        return both[..., 0, :], both[..., 1, :]

    def lags(self, both: Array) -> tuple[Array, Array]:
        """h[n] and h[n − N] for n < N, from the transform of a sequence h on −N < n < N, which is overwritten."""
        plus, minus = self.folds(both)
        tail = self.length - self.n
        return (plus[..., : self.n] + minus[..., : self.n]) * 0.5, (plus[..., tail:] - minus[..., tail:]) * 0.5

    def power(self, values: Array) -> Array:
        """Σ|transform|² over the K sequences of `values` (B, K, N)."""
        return squared(self.evaluate(values)).sum(axis=1)

    def smoothed(self, column: Array, window: Array) -> Array:
        """The spectrum (B, P), on the roots of unity, of the Hermitian lags `column` under a lag window from 1."""
        return 2 * fft(column * window, self.length, overwrite=True).real - column[:, :1].real

    def circulant(self, spectrum: Array) -> Product:
        """The product with the leading N×N block of the circulants whose eigenvalues are `spectrum` (B, P)."""

        def times(values: Array, rows: Array) -> Array:
            transform = fft(values, self.length)
            transform *= spectrum[rows, None]
            return ifft(transform, overwrite=True)[..., : self.n]

        return times


class Toeplitz:
    """The matrices C with first columns `column` (B, N), each the sum of a circulant and a skew-circulant."""

    def __init__(self, circle: Circle, column: Array) -> None:
        self.circle = circle
        self.symbol = circle.evaluate(column).real - 0.5 * column[:, :1, None].real

    def times(self, values: Array, rows: Array = slice(None)) -> Array:
        """C·v for v (rows, K, N)."""
        both = self.circle.evaluate(values)
        both *= self.symbol[rows, None]
        plus, minus = self.circle.folds(both)
        return plus[..., : self.circle.n] + minus[..., : self.circle.n]


class Inverse:
    """The matrices C⁻¹ with first columns u (B, N), in Ammar and Gader's form of the Gohberg-Semencul formula:

        C⁻¹ = (circ(u)·skew(u)ᴴ − circ(w)·skew(w)ᴴ) / (2u₀),    w(z) = zᴺ·conj(u(z)).

    It holds for any P >= N, with C⁻¹ padded by zeros.
    """

    def __init__(self, circle: Circle, first: Array) -> None:
        self.circle, self.first = circle, first
        self.scaled = first * (2 * first[:, :1].real) ** -0.5
        self.symbol = circle.evaluate(self.scaled)
        conjugate = self.symbol.conj()
        self.left = circle.xp.stack([self.symbol[:, 0], -circle.delay[0] * conjugate[:, 0]], axis=1)
        self.right = circle.xp.stack([conjugate[:, 1], circle.delay[1].conj() * self.symbol[:, 1]], axis=1)

    def times(self, values: Array, rows: Array = slice(None)) -> Array:
        """C⁻¹·v for v (rows, K, N)."""
        circle = self.circle
        skew = fft(values * circle.twist[: circle.n], circle.length, overwrite=True)
        terms = ifft(skew[..., None, :] * self.right[rows, None], overwrite=True)
        terms *= circle.untwist
        terms = fft(terms, overwrite=True)
        terms *= self.left[rows, None]
        return ifft(terms[..., 0, :] + terms[..., 1, :], overwrite=True)[..., : circle.n]

    def quadratic(self) -> Array:
        """s = φᴴC⁻¹φ on the circle (B, 2, P): Re(conj(transform of u)·transform of (N − 2n)·u) / u₀."""
        n = self.circle.n
        ramp = self.circle.evaluate(self.scaled * (2.0 * n - 4.0 * self.circle.xp.arange(n)))
        return ramp.real * self.symbol.real + ramp.imag * self.symbol.imag
