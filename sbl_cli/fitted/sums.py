"""Sums of steady exponentials."""

from __future__ import annotations

from math import isqrt

import numpy as np

from sbl_cli.fitted.record import Clock
from sbl_cli.lines.fitting.leaves import phasors, synthesise
from sbl_cli.lines.fitting.sums import MOST_ENTRIES


def exponentials(frequency: np.ndarray, amplitudes: np.ndarray, clock: Clock) -> np.ndarray:
    """Σ c·exp(2πi·f·t), from (B, K) frequencies and (B, L, K) amplitudes to (B, L, n)."""
    times, n = clock.times, len(clock.times)
    total = np.zeros((*amplitudes.shape[:2], n), complex)
    if not frequency.size or not n:
        return total
    if clock.step is None:
        size = max(MOST_ENTRIES // frequency.size, 1)
        for low in range(0, n, size):
            total[..., low : low + size] = amplitudes @ np.exp(
                2j * np.pi * frequency[..., None] * times[low : low + size]
            )
        return total
    width = isqrt(n - 1) + 1
    size = max(MOST_ENTRIES // (amplitudes[0].size * width), 1)
    for low in range(0, len(frequency), size):
        some = slice(low, low + size)
        coarse = phasors.portable(frequency[some], times[0], clock.step * width, -(-n // width))
        fine = phasors.portable(frequency[some], 0.0, clock.step, width)
        total[some] = synthesise.portable(amplitudes[some], coarse, fine, n)
    return total


def add_rows(total: np.ndarray, index: np.ndarray, waves: np.ndarray) -> None:
    """total[index] += waves, for an ascending `index` that may repeat."""
    signals, starts = np.unique(index, return_index=True)
    total[signals] += waves if len(signals) == len(index) else np.add.reduceat(waves, starts)
