"""Products with a Hermitian Toeplitz matrix and with its inverse, by FFTs of a fast length P >= N.

A sequence is known by its transform on the 2P roots of unity. The even ones diagonalise circulant matrices of order P,
and the odd ones skew-circulant matrices. No FFT is scaled, since that is a further pass on a GPU.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from sbl_cli.devices import Array, fast_length, fft, ifft
from sbl_cli.spectrum.gradients import Product
from sbl_cli.spectrum.step import squared

_unscaled_ifft = partial(ifft, norm="forward", overwrite=True)


class Circle:
    """Transforms of sequences of length N: (..., N) to (..., 2P) and back."""

    def __init__(self, n: int, xp: Any) -> None:
        self.n, self.xp, self.length = n, xp, fast_length(n)
        index = np.arange(2 * self.length)
        roots = np.exp(-1j * np.pi / self.length * index)
        self.twist, self.untwist = xp.asarray(roots[: self.length]), xp.asarray(roots[: self.length].conj())
        self.delay = xp.asarray(roots[index * n % (2 * self.length)])  # zᴺ
        self.ramp = xp.asarray((2.0 * n - 4.0 * index[:n]) * self.length**2)

    def evaluate(self, values: Array) -> Array:
        return fft(values, 2 * self.length)

    def lags(self, transform: Array) -> Array:
        """A sequence on −N < n < N, in FFT order, from its complex transform, which is overwritten."""
        return ifft(transform, overwrite=True)

    def power(self, values: Array) -> Array:
        """Σ|transform|² over the K sequences of `values` (B, K, N)."""
        power = squared(self.evaluate(values))
        return power[:, 0] if values.shape[1] == 1 else power.sum(axis=1)

    def smoothed(self, column: Array, window: Array) -> Array:
        """The spectrum (B, P), on the even roots, of the Hermitian lags `column` under a lag window from 1."""
        return 2 * fft(column * window, self.length, overwrite=True).real - column[:, :1].real

    def circulant(self, spectrum: Array) -> Product:
        """The product with the leading N×N block of the circulants whose eigenvalues are `spectrum` (B, P or 2P)."""
        length = spectrum.shape[1]
        spectrum = spectrum / length

        def times(values: Array, rows: Array = slice(None)) -> Array:
            transform = fft(values, length)
            transform *= spectrum[rows, None]
            return _unscaled_ifft(transform)[..., : self.n]

        return times

    def toeplitz(self, column: Array) -> Product:
        """The product with the Hermitian Toeplitz matrices whose first columns are `column` (B, N)."""
        return self.circulant(2 * self.evaluate(column).real - column[:, :1].real)


class Inverse:
    """The matrices C⁻¹ with first columns u (B, N), in Ammar and Gader's form of the Gohberg-Semencul formula:

        C⁻¹ = (circ(u)·skew(u)ᴴ − circ(w)·skew(w)ᴴ) / (2u₀),    w(z) = zᴺ·conj(u(z)).

    It holds for any P >= N, with C⁻¹ padded by zeros.
    """

    def __init__(self, circle: Circle, first: Array) -> None:
        self.circle, self.first = circle, first
        self.scaled = first * (2 * circle.length**2 * first[:, :1].real) ** -0.5
        symbol = circle.evaluate(self.scaled)
        self.conjugate = symbol.conj()
        mirrored = self.conjugate * circle.delay
        self.left, self.right = circle.xp.empty((2, len(first), 2, circle.length), complex)
        self.left[:, 0], self.left[:, 1] = symbol[:, ::2], mirrored[:, ::2]
        self.right[:, 0], self.right[:, 1] = self.conjugate[:, 1::2], mirrored[:, 1::2].conj()

    def times(self, values: Array, rows: Array = slice(None)) -> Array:
        """C⁻¹·v for v (rows, K, N)."""
        circle = self.circle
        skew = fft(values * circle.twist[: circle.n], circle.length, overwrite=True)
        terms = _unscaled_ifft(skew[..., None, :] * self.right[rows, None])
        terms *= circle.untwist
        terms = fft(terms, overwrite=True)
        terms *= self.left[rows, None]
        return _unscaled_ifft(terms[..., 0, :] - terms[..., 1, :])[..., : circle.n]

    def quadratic(self) -> Array:
        """s = φᴴC⁻¹φ on the circle (B, 2P): Re(conj(transform of u)·transform of (N − 2n)·u) / u₀."""
        ramp = self.circle.evaluate(self.scaled * self.circle.ramp)
        ramp *= self.conjugate
        return ramp.real
