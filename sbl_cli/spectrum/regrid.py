"""The spectrum of a long record at uneven times, from an even record that stands in for it.

That record holds the fitted lines, and has the residual's Fourier sums at every bin of the band. So each line is where
the fit put it, with no sidelobes or aliases, and all else has the height that it has in a periodogram.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil

from sbl_cli.devices import Array, fast_length, ifft, namespace
from sbl_cli.frozen import frozen
from sbl_cli.spectrum.batch import Batch, Grid
from sbl_cli.spectrum.em import Spectrum
from sbl_cli.spectrum.fourier import Transform

_GUARD = 16
"""Bins beyond each end of the band, which keep its two ends apart on the even record's cyclic axis."""


@frozen
class EvenGrid:
    """`length` even samples, whose DFT grid holds the uneven record's `grid` from its point `first` on.

    oversample: grid points to a bin. low: the frequency at point 0.
    """

    grid: Grid
    length: int
    oversample: int
    first: int

    @classmethod
    def of(cls, grid: Grid, n: int) -> EvenGrid:
        oversample = max(int(1 / (grid.step * n) + 1e-6), 1)
        return cls(grid, fast_length(ceil(grid.size / oversample) + 2 * _GUARD), oversample, _GUARD * oversample)

    @property
    def low(self) -> float:
        return self.grid.start - self.first * self.grid.step

    @property
    def bin_width(self) -> float:
        return self.grid.step * self.oversample

    def batch(self, lines: Array, residual: Array, weights: Array, times: Array) -> tuple[Batch, Array]:
        """The even records at unit power, and their (B,) RMS. lines: (B, L, length) theirs, shifted down by `low`."""
        sums = Transform(times, Grid(self.low, self.bin_width, self.length)).adjoint(residual * weights)
        samples = lines + ifft(sums / weights.sum(axis=2, keepdims=True).clip(1e-9), norm="forward")
        rms = namespace(samples).sqrt((abs(samples) ** 2).mean(axis=(1, 2))) + 1e-100
        size = self.length * self.oversample
        return Batch(samples / rms[:, None, None], Grid(0.0, 1 / size, size)), rms

    def restored(self, spectrum: Spectrum, rms: Array) -> Spectrum:
        band, rms = slice(self.first, self.first + self.grid.size), rms[:, None]
        return replace(spectrum, mean=spectrum.mean[:, band] * rms, gamma=spectrum.gamma[:, band] * rms**2)
