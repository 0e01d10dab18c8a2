"""The taper that stops steep noise leaking from a record's ends. It is a convolution of boxes, so its transform is a
product of theirs, and tapered lines keep their closed forms.
"""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np

SHORT_BOXES = 3
"""Each makes leakage fall by another 6 dB an octave."""

LONGEST_RAMP = 256
"""Samples at each end. The first null of its transform is at about 1% of the sample rate."""


def boxes(n: int) -> tuple[int, int]:
    """The lengths of the long box and of each short one."""
    short = min(n // 8, LONGEST_RAMP) // SHORT_BOXES + 1
    return n - SHORT_BOXES * (short - 1), short


@lru_cache(maxsize=2)
def weights(n: int) -> np.ndarray:
    """(N,) ones, with ends that rise as the cube of time."""
    short = boxes(n)[1]
    ramp = reduce(np.convolve, [np.ones(short)] * SHORT_BOXES).cumsum() / short**SHORT_BOXES
    return np.concatenate([ramp, np.ones(n - 2 * len(ramp)), ramp[::-1]])
