"""Broad lines and the baseline: Gaussian processes, whose posterior means the result holds as sums of atoms."""

from __future__ import annotations

from dataclasses import dataclass
from math import gamma, pi, sqrt

import numpy as np

from sbl_cli.fitted.record import Clock, Record, wants_baseline
from sbl_cli.fitted.sums import add_rows, exponentials
from sbl_cli.lines.fitting.sums import MOST_ENTRIES
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.results.result import Result

_SAME_ROW = 1e-3
"""Bins between a process and its row, which differ only by rounding."""

_LEAST_POINTS = 32
_JITTER = 0.01
"""The noise, as a part of the samples' own, that is allowed for in continuing a posterior mean, which has none."""


@dataclass(frozen=True)
class Broad(Columns):
    """The columns of `Result.processes`, for the rows that the table reports."""

    index: np.ndarray
    frequency: np.ndarray
    baseline: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    tail: np.ndarray
    height: np.ndarray
    noise: np.ndarray
    window: np.ndarray
    atom_frequency: np.ndarray
    atom_amplitude: np.ndarray

    @classmethod
    def of(cls, result: Result, centre: float) -> Broad | None:
        """With frequencies counted from `centre`."""
        if result.processes is None:
            return None
        columns, lines = dict(result.processes), result.lines
        index, frequency, rows = columns["index"], columns["frequency"], lines["shape"] == "broad"
        # Complex numbers sort by their real part first: here by signal, and then by frequency.
        keys, slack = (
            np.sort(lines["index"][rows] + 1j * lines["frequency"][rows]),
            _SAME_ROW / Record.of(result).duration,
        )
        low, high = (np.searchsorted(keys, index + 1j * (frequency + side * slack[index])) for side in (-1, 1))
        wanted = columns["baseline"] & wants_baseline(result, frequency)
        columns |= {name: columns[name] - centre for name in ("frequency", "centre", "atom_frequency")}
        return cls(**columns).take(wanted | (high > low))

    def __len__(self) -> int:
        return len(self.index)

    def add_to(self, total: np.ndarray, clock: Clock) -> None:
        """Add the posterior means to (signals, L, n) waveforms. They hold within the record, and a little beyond."""
        size = max(MOST_ENTRIES // max(total[0].size, 1), 1)
        for low in range(0, len(self), size):
            some = self.take(slice(low, low + size))
            add_rows(total, some.index, exponentials(some.atom_frequency, some.atom_amplitude, clock))

    def over_noise(self, k: int, distance: np.ndarray) -> np.ndarray:
        """The spectrum of process k over the noise's, at those distances from its centre."""
        tail = self.tail[k]
        return self.height[k] * (1 + (2 ** (1 / tail) - 1) * (2 * distance / self.width[k]) ** 2) ** -tail

    def covariance(self, k: int, lags: np.ndarray, duration: float) -> np.ndarray:
        """Of its complex envelope, over `noise`²: the transform of that spectrum, which is Matérn's of order ν − ½."""
        from scipy.special import kv

        order, scale = self.tail[k] - 0.5, self.width[k] / 2 / sqrt(2 ** (1 / self.tail[k]) - 1)
        x = np.clip(2 * pi * scale * abs(lags), 1e-12, 700)
        size = self.height[k] * scale * duration * sqrt(pi) / gamma(order + 0.5)
        return size * 2 * (x / 2) ** order * kv(order, x)

    def forecast(
        self, k: int, times: np.ndarray, present: np.ndarray, record: Record, *, real: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (L, n) mean and (n,) variance of process k, the one signal of `record`, at any times.

        The envelope at as many points as its window has bins stands for the samples, each for those nearest to it.
        Past the record's ends it is continued from them by kriging, so it fades as its coherence does. A carrier stays.
        """
        first, last, duration = record.first[0], record.last[0], record.duration[0]
        atoms, amplitudes, centre = self.atom_frequency[k, None], self.atom_amplitude[k, None], self.centre[k]
        points = np.linspace(first, last, max(round(self.window[k] * duration), _LEAST_POINTS) + 1)
        share = np.bincount(np.searchsorted((points[1:] + points[:-1]) / 2, present), minlength=len(points)) / len(
            present
        )
        # A real baseline is its own mirror image, so the samples measure it twice as well.
        noise = (0.5 if real and self.baseline[k] else 1) / np.maximum(share if self.window[k] else 0 * share, 1e-30)
        among, prior = self.covariance(k, points[:, None] - points, duration), self.covariance(k, np.zeros(1), duration)
        rounding = 1e-12 * prior * np.eye(len(points))
        envelope = exponentials(atoms[:, :-1] - centre, amplitudes[..., :-1], Clock(points))[0]
        weights = np.linalg.solve(among + np.diag(_JITTER * np.minimum(noise, len(points))) + rounding, envelope.T).T
        carrier = np.mean(abs(amplitudes[0, :, -1] / self.noise[k]) ** 2)  # as a prior variance, it is all but flat
        whitening = np.linalg.inv(np.linalg.cholesky(among + carrier + np.diag(noise + 1e-12 * carrier) + rounding))

        mean, variance = exponentials(atoms[:, -1:], amplitudes[..., -1:], Clock(times))[0], np.empty(len(times))
        inside, size = (times >= first) & (times <= last), MOST_ENTRIES // len(points)
        mean[:, inside] += exponentials(atoms[:, :-1], amplitudes[..., :-1], Clock(times[inside]))[0]
        for low in range(0, len(times), size):
            some = slice(low, low + size)
            between = self.covariance(k, points[:, None] - times[some], duration)
            mean[:, some] += weights @ between * np.exp(2j * pi * centre * times[some]) * ~inside[some]
            variance[some] = prior + carrier - ((whitening @ (between + carrier)) ** 2).sum(axis=0)
        return mean, np.maximum(variance, 0) * self.noise[k] ** 2 / (1 + real)
