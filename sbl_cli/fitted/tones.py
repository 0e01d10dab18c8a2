"""The rows that the table describes in full: steady, decaying and drifting lines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbl_cli.fitted.record import EARLY, Clock, Record
from sbl_cli.fitted.sums import add_rows, exponentials
from sbl_cli.lines.fitting.sums import MOST_ENTRIES
from sbl_cli.lines.model.lineset import Columns, padded
from sbl_cli.lines.model.shapes import mean_envelope
from sbl_cli.results.result import Result

_COUPLED = 4.0
"""Bins within which lines' errors are found together. Further apart, two atoms correlate by under 1/(4π)."""
_LEVEL = 0.1 * np.pi
"""Nepers over the record, or 0.05 bins, below which a line at 0 is the level that was there before the onset."""

_MOST_COUPLED, _MOST_TIMES = 64, 4096


@dataclass(frozen=True)
class Tones(Columns):
    """Each is c·exp(2πi·f·t + iπ·drift·t·(t − 2·middle) − decay·(t − begins)), with c from (K, L) `amplitudes`.

    Before it `begins`, a decaying line keeps its first size, or is `silent`. decay, drift: NaN where a line has none.
    pinned: a real line at 0 or fs/2. snr: its energy over the noise near it.
    """

    index: np.ndarray
    frequency: np.ndarray
    amplitudes: np.ndarray
    decay: np.ndarray
    drift: np.ndarray
    middle: np.ndarray
    begins: np.ndarray
    silent: np.ndarray
    pinned: np.ndarray
    snr: np.ndarray

    @classmethod
    def of(cls, result: Result, centre: float) -> Tones:
        """With frequencies counted from `centre`."""
        lines, record, index = result.lines, Record.of(result), result.lines["index"]
        decay, drift = (lines.get(name, np.full(len(index), np.nan)) for name in ("decay", "drift"))
        amplitudes = result.snapshot_amplitudes
        if amplitudes is None:
            amplitudes = (lines["amplitude"] * np.exp(1j * lines["phase"]))[:, None]
        frequency, pinned = lines["frequency"] - centre, (lines["frequency_std"] == 0) & result.header.real
        if result.header.settings.damped:
            begins = np.zeros(len(index)) if result.onset is None else result.onset[index]
            amplitudes = amplitudes * np.exp(-2j * np.pi * frequency * begins)[:, None]
        else:  # the amplitude is the RMS over the record
            in_bins = np.stack([0 * decay, decay * record.duration[index] / (2 * np.pi)], axis=1)
            size = np.where(np.isnan(decay), 1, np.sqrt(mean_envelope(in_bins)))
            # A band's filter drops the record's start. The line is followed back over it for up to one time constant.
            back = np.fmin(record.first[index], 1 / np.maximum(decay, 1e-300))
            amplitudes = amplitudes * (np.exp(np.nan_to_num(decay) * back) / size)[:, None]
            begins = record.first[index] - back
        tones = cls(
            index=index,
            frequency=frequency,
            amplitudes=amplitudes,
            decay=decay,
            drift=drift,
            middle=(record.first + record.last)[index] / 2,
            begins=begins,
            silent=(begins > 0) & result.header.settings.damped & ~(pinned & (decay * record.duration[index] < _LEVEL)),
            pinned=pinned,
            snr=10 ** (lines["snr_db"] / 10),
        )
        return tones.take(lines["shape"] != "broad") if "shape" in lines else tones

    def atoms(self, times: np.ndarray) -> np.ndarray:
        """(K, n) the lines with c = 1."""
        decay, drift = (np.nan_to_num(values)[:, None] for values in (self.decay, self.drift))
        turns = times * (self.frequency[:, None] + drift * (times / 2 - self.middle[:, None]))
        atoms = np.exp(2j * np.pi * turns - decay * np.maximum(times - self.begins[:, None], 0))
        return atoms * ~(self.silent[:, None] & (times < self.begins[:, None] * EARLY)) if self.silent.any() else atoms

    def waveform(self, count: int, clock: Clock) -> np.ndarray:
        """(count, L, n) the sum of each signal's lines."""
        is_steady = np.isnan(self.decay) & np.isnan(self.drift)
        steady, others = self.take(is_steady), self.take(~is_steady)
        places, used = padded(steady.index, count)
        amplitudes = (steady.amplitudes[places] * used[..., None]).swapaxes(1, 2)
        total = exponentials(steady.frequency[places], amplitudes, clock)
        size = max(MOST_ENTRIES // max(total[0].size, 1), 1)
        for low in range(0, len(others.index), size):
            some = others.take(slice(low, low + size))
            add_rows(total, some.index, some.amplitudes[..., None] * some.atoms(clock.times)[:, None])
        return total

    def variance(self, times: np.ndarray, present: np.ndarray, duration: float, *, real: bool) -> np.ndarray:
        """(n,) of the sum of one signal's lines, which were fitted at the `present` times."""
        present = present[np.linspace(0, len(present) - 1, min(len(present), _MOST_TIMES)).astype(int)]
        reach = _COUPLED / duration + abs(np.nan_to_num(self.decay)) / np.pi + abs(np.nan_to_num(self.drift)) * duration
        breaks = np.flatnonzero(np.diff(self.frequency) > (reach[1:] + reach[:-1]) / 2) + 1
        total = np.zeros(len(times))
        for chain in np.split(np.arange(len(self.index)), breaks):
            for low in range(0, len(chain), _MOST_COUPLED):
                total += self.take(chain[low : low + _MOST_COUPLED])._coupled(times, present, duration, real)
        return total

    def _coupled(self, times: np.ndarray, present: np.ndarray, duration: float, real: bool) -> np.ndarray:
        """g·F⁻¹·gᵀ, with F the Fisher information and g the waveform's derivatives by the parameters.

        Snapshots share all parameters but c, so the error that those bring falls as 1/L.
        """
        power, (count, snapshots) = (abs(self.amplitudes) ** 2).mean(axis=1), self.amplitudes.shape
        slopes = self._slopes(present, duration)
        # The variance that the noise gives to the amplitude of a lone steady line.
        noise = np.mean((1 + real) * power * (abs(slopes[:count]) ** 2).mean(axis=1) / self.snr)
        information = (slopes.conj() @ slopes.T).real * 2 / len(present)
        information += np.diag(1e-12 * information.diagonal() + 1e-300)
        whitening, linear = np.linalg.inv(np.linalg.cholesky(information)), count + int((~self.pinned).sum())
        variance, size = np.empty(len(times)), max(MOST_ENTRIES // len(slopes), 1)
        for low in range(0, len(times), size):
            slopes = self._slopes(times[low : low + size], duration)
            parts = noise * abs(whitening @ (slopes.real if real else slopes)) ** 2
            # Once a line's phase is lost, its error is the difference of two independent lines.
            most = (2 - real) * np.maximum(power, noise) @ abs(slopes[:count]) ** 2
            variance[low : low + size] = parts[:linear].sum(axis=0) + np.minimum(
                parts[linear:].sum(axis=0) / snapshots, most
            )
        return variance

    def _slopes(self, times: np.ndarray, duration: float) -> np.ndarray:
        """(parameters, n) derivatives, up to a factor each: by the parts of c, and then by f, decay and drift."""
        atoms = self.atoms(times) * np.exp(1j * np.angle(self.amplitudes[:, :1]))
        u, free = (times - self.middle[0]) / duration, ~self.pinned
        decaying, drifting = np.isfinite(self.decay), np.isfinite(self.drift)
        turned = 1j * atoms[free]
        return np.concatenate([atoms, turned, u * turned, u * atoms[decaying], 1j * u**2 * atoms[drifting]])
