"""The taper that stops steep noise leaking from a record's ends: a long box convolved with three short ones.

Each short box makes leakage fall by another 6 dB an octave. The taper's transform is the product of theirs, so tapered
lines keep their closed forms.
"""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np

LONGEST_RAMP = 256
"""Samples at each end. The first null of its transform is at about 1% of the sample rate."""


def boxes(n: int) -> tuple[int, int]:
    """The lengths of the long box and of each short one."""
    short = min(n // 8, LONGEST_RAMP) // 3 + 1
    return n - 3 * (short - 1), short


@lru_cache(maxsize=2)
def weights(n: int) -> np.ndarray:
    """(N,) ones, with ends that rise as the cube of time."""
    short = boxes(n)[1]
    ramp = reduce(np.convolve, [np.ones(short)] * 3).cumsum() / short**3
    return np.concatenate([ramp, np.ones(n - 2 * len(ramp)), ramp[::-1]])


def skirts(n: int, bins: np.ndarray) -> np.ndarray:
    """The share of a line's power in a bin that far away, on average. Only long records can have the taper."""
    return np.sinc(bins * boxes(n)[1] / n * (n >= LONGEST_RAMP)) ** 6 / (2 * (np.pi * bins) ** 2)
