"""Estimates of a narrowed record, put back in the terms of the original."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbl_cli.analysis.estimates import Estimates, strong_among
from sbl_cli.settings import Settings

_FLOOR_POINTS = 1024


@dataclass(frozen=True, kw_only=True)
class Zoom:
    """How narrowed samples relate to the original record. With the defaults, the record is whole and only cropped.

    band: in the user's terms, centre frequency included.
    bin_width: the sample rate over the number of narrowed samples.
    delay: time of the first narrowed sample after the first original one, in the unit of 1/sample_rate.
    noise_gain: variance of white noise after narrowing, over that before.
    line_gain: amplitude of a line after narrowing, over that before: 1/2 where a cosine became an exponential.
    turn: phase that narrowing took from every line, beside what the delay accounts for.
    stands_for: the zoom that would apply but for gaps. Its grid is still used, since a result has one grid.
    origin: the frequency that the narrowed samples have at zero. centre: the one that the original has there.
    """

    band: tuple[float, float]
    bin_width: float
    origin: float
    centre: float = 0.0
    delay: float = 0.0
    noise_gain: float = 1.0
    line_gain: float = 1.0
    turn: float = 0.0
    stands_for: Zoom | None = None

    def adapt(self, settings: Settings) -> Settings:
        """The settings with their noise variances in the terms of the narrowed samples."""
        return replace(
            settings,
            noise_variance=settings.noise_variance and settings.noise_variance * self.noise_gain,
            init_noise=settings.init_noise and settings.init_noise * self.noise_gain,
        )

    def restore(self, estimates: Estimates) -> Estimates:
        """Crop to the band and undo the gains. The lines' phases must already allow for the delay."""
        estimates = replace(estimates, noise_variance=estimates.noise_variance / self.noise_gain, weights=None)
        if estimates.onset is not None and self.delay:  # amplitudes refer to the first sample of the whole record
            estimates = replace(estimates, onset=0 * estimates.onset)
        return self._noise_band(self._floor(self._spectrum(self._lines(estimates))))

    def _inside(self, frequency: np.ndarray) -> np.ndarray:
        low, high = self.band
        rounding = 1e-6 * self.bin_width + 4 * np.spacing(float(max(abs(low), abs(high))))
        return (frequency >= low - rounding) & (frequency <= high + rounding)

    def _lines(self, estimates: Estimates) -> Estimates:
        inside = self._inside(estimates.lines["frequency"])
        lines = {name: column[inside] for name, column in estimates.lines.items()}
        for name in ("amplitude", "amplitude_std"):
            lines[name] = lines[name] / self.line_gain
        lines["phase"] = np.angle(np.exp(1j * (lines["phase"] + self.turn)))
        # An exponential has half the energy of the cosine that it came from, over noise of the same density.
        lines["snr_db"] = lines["snr_db"] - 10 * np.log10(self.line_gain)
        snapshots = estimates.snapshot_amplitudes
        if snapshots is not None:
            snapshots = snapshots[inside] * np.exp(1j * self.turn) / self.line_gain
        if processes := estimates.processes:
            gains = {"atom_amplitude": np.exp(1j * self.turn) / self.line_gain, "noise": 1 / self.line_gain}
            processes = processes | {name: processes[name] * gain for name, gain in gains.items()}
        return replace(estimates, lines=lines, snapshot_amplitudes=snapshots, processes=processes)

    def _noise_band(self, estimates: Estimates) -> Estimates:
        """What is left as noise outside the band is no concern of this run's, and nor is a decay there."""
        assert estimates.noise_band is not None and estimates.noise_share is not None
        band, lines = np.clip(estimates.noise_band, *self.band), estimates.lines
        inside = np.where(band[:, 0] < band[:, 1], 1, np.nan)
        decaying = strong_among(lines, lines["impure"] & (lines["decay"] > 0), len(band))
        return replace(
            estimates, noise_band=band * inside[:, None], noise_share=estimates.noise_share * inside, decaying=decaying
        )

    def _grid(self, oversample: int) -> np.ndarray:
        """The grid points in the band, or the nearest one if none is."""
        step = self.bin_width / oversample
        low, high = (round((edge - self.origin) / step) for edge in self.band)
        grid = self.origin + step * np.arange(low, high + 1)
        inside = self._inside(grid)
        return grid[inside] if inside.any() else grid[:1]

    def _spectrum(self, estimates: Estimates) -> Estimates:
        """Each weight goes to the nearest point of the grid: its own, unless this zoom stands for another."""
        frequency = estimates.frequency
        oversample = round(self.bin_width * (len(frequency) - 1) / (frequency[-1] - frequency[0]))
        nominal = self.stands_for or self
        grid = nominal._grid(oversample)
        if estimates.spectrum is None or estimates.gamma is None:
            return replace(estimates, frequency=grid)
        cell = np.rint((frequency - grid[0]) * oversample / nominal.bin_width).astype(int)
        kept = (cell >= 0) & (cell < len(grid))

        def gathered(weights: np.ndarray) -> np.ndarray:
            sums = np.zeros((len(weights), len(grid)), weights.dtype)
            np.add.at(sums.T, cell[kept], weights[:, kept].T)
            return sums

        spectrum = gathered(estimates.spectrum)
        if np.iscomplexobj(spectrum) and estimates.snapshot_amplitudes is None:
            spectrum *= np.exp(1j * (self.turn - 2 * np.pi * (grid - self.origin) * self.delay))
        return replace(estimates, frequency=grid, spectrum=spectrum, gamma=gathered(estimates.gamma))

    def _floor(self, estimates: Estimates) -> Estimates:
        if estimates.floor is None or estimates.floor_frequency is None:
            return estimates
        low, high = self.band
        bins = int((high - low) / (self.stands_for or self).bin_width)
        frequency = np.linspace(low, high, min(bins + 2, _FLOOR_POINTS))
        floor = np.array([np.interp(frequency, estimates.floor_frequency, row) for row in estimates.floor])
        return replace(estimates, floor_frequency=frequency, floor=floor / self.noise_gain)
