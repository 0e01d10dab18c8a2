"""The E-step for uneven times. C has no structure, but its entries and s are Fourier sums over pairs of samples."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import Array
from sbl_cli.devices.linalg import lower_inverse
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.fourier import Transform
from sbl_cli.spectrum.step import EStep, Moments, mean_inner, packed, squared


class UnevenStep(EStep):
    """C[i, j] = Σ γ·exp(2πi·f·(tᵢ − tⱼ)) and s = Σ C⁻¹[i, j]·exp(−2πi·f·(tᵢ − tⱼ)), in N³ + M log M operations.

    With `paired`, each grid point stands for ±f, and C is real.
    """

    def __init__(self, batch: Batch, *, paired: bool) -> None:
        super().__init__(batch)
        assert batch.times is not None
        self.copies = 2 if paired else 1
        self.oversample = 1 / (batch.grid.step * (float(batch.times[-1] - batch.times[0]) + 1))
        self.footprint = max(self.size, self.n**2)
        later, earlier = (self.xp.asarray(index) for index in np.tril_indices(self.n))
        self.lower = later * self.n + earlier
        self.single = Transform(batch.times, batch.grid)
        self.pairs = Transform(batch.times[later] - batch.times[earlier], batch.grid)
        self.floor = 4 * self.copies * self.n * self.pairs.accuracy  # so that its errors leave C positive definite

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        entries = self.pairs.forward(gamma)
        if self.copies == 2:
            entries = 2 * entries.real
        signal = self.xp.zeros((len(rows), self.n**2), entries.dtype)
        signal[:, self.lower] = entries
        half = self.masked(rows, lower_inverse(self.covariance(rows, signal.reshape(-1, self.n, self.n), noise)))
        diagonal = self.xp.arange(self.n)
        trace = half[:, diagonal, diagonal].real.sum(axis=1)
        half[:, diagonal, diagonal] *= 0.5  # now C⁻¹ = half + halfᴴ

        samples = self.samples[rows]
        x = samples @ half.transpose(0, 2, 1) + (samples.conj() @ half).conj()
        if x.shape[1] == 1:
            power = squared(self.single.adjoint(x[:, 0]))
        else:
            outer = x.transpose(0, 2, 1) @ x.conj() / x.shape[1]
            outer[:, diagonal, diagonal] *= 0.5
            power = self._quadratic(outer)
        return Moments(x, packed(self._quadratic(half), power), trace, mean_inner(samples, x))

    def project(self, x: Array) -> Array:
        return self.single.adjoint(x)

    def _quadratic(self, half: Array) -> Array:
        """φᴴ(H + Hᴴ)φ for each atom, where H is the lower triangle of `half`."""
        return 2 * self.pairs.adjoint(half.reshape(len(half), -1).take(self.lower, axis=1)).real
