"""The FFTs of many signals as one image of bounded size."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sbl_cli.plots.curves import decibels, fft_amplitudes
from sbl_cli.results.result import Result

_CELLS = 400
"""At most so many a side: fewer than a panel has pixels, so that drawing drops none."""
_BLOCK = 1 << 19
_PADDED = 1 << 24
"""The padding shrinks to keep all the FFTs within about this many points."""


@dataclass(frozen=True)
class Image:
    """level: (signals, frequencies) in dB across `extent`. Shades run from `low`, in the noise, to `high`."""

    level: np.ndarray
    extent: tuple[float, float]
    low: float
    high: float


def spectrogram(result: Result, start: int, stop: int, view: tuple[float, float], window: str) -> Image | None:
    """Signals `start` to `stop`. A cell holds the highest value that falls in it, so no peak is lost."""
    if result.samples is None or result.times is not None or "atom" in result.lines or start >= stop:
        return None
    count, size = stop - start, result.samples[0].size
    padding = int(np.clip(_PADDED // (count * size), 2, 8))
    frequency, _ = fft_amplitudes(result, result.samples[:1], window, padding)
    low, high = np.searchsorted(frequency, view)
    low, high = max(low - 1, 0), min(high + 1, len(frequency))
    columns = np.linspace(0, high - low, min(high - low, _CELLS), endpoint=False).astype(int)
    image = np.zeros((min(count, _CELLS), len(columns)))
    step = math.ceil(_BLOCK / (size * padding))
    for first in range(0, count, step):
        block = result.samples[start + first : min(start + first + step, stop)]
        amplitude = fft_amplitudes(result, block, window, padding)[1][:, low:high]
        rows, starts = np.unique((first + np.arange(len(block))) * len(image) // count, return_index=True)
        pooled = np.maximum.reduceat(np.maximum.reduceat(amplitude, starts), columns, axis=1)
        image[rows] = np.maximum(image[rows], pooled)
    if not image.any():
        return None
    level, half = decibels(image), (frequency[1] - frequency[0]) / 2
    top = float(level.max())
    bottom = float(np.clip(np.quantile(level[image > 0], 0.3), top - 120, top - 10))
    return Image(level, (frequency[low] - half, frequency[high - 1] + half), bottom, top)
