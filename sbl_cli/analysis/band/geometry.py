"""The geometry of a zoom: which frequencies are kept, at what rate, and over which part of the record."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

BETA = 22.0
"""Kaiser parameter of both filters: they err by about 1e-10 of the strongest content."""
TRANSITION = 300
"""Bins over which the sharp filter falls from one to zero. Its kernel spans 2β/(π·TRANSITION) of the record."""
GUARD = 336
"""Bins added to the band. The half-power point is 0.058·TRANSITION short of the middle of the transition."""
PHASES = 18
"""Length of a coarse filter, in its output samples."""
_UNFILTERED = 1024
"""A record of up to this length is cheap to analyse whole, which costs none of its samples."""

_USABLE = 1 - 2 * BETA / (math.pi * TRANSITION)
_MARGIN = 8  # a coarse filter's output rate over the width that it must pass
_LEAST_FACTOR, _MOST_FACTOR = 4, 256


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Frequencies are in cycles per original sample, and times in original samples.

    centre: the frequency that is mixed to zero.
    real: the output is real, which it is for real input and a centre of 0 or 1/2.
    factors: decimation by each coarse filter in turn, which leaves `coarse_length` samples.
    bins: points at which that record is resampled. The middle `length` of them are kept.
    """

    centre: float
    real: bool
    factors: tuple[int, ...]
    coarse_length: int
    bins: int
    length: int

    @property
    def span(self) -> int:
        return self.coarse_length * math.prod(self.factors)

    @property
    def rate(self) -> float:
        return self.bins / self.span

    @property
    def reach(self) -> float:
        """Distance from the centre beyond which nothing passes."""
        return (self.bins + GUARD) / 2 / self.span

    @property
    def skipped(self) -> int:
        """Outputs dropped at each end."""
        return (self.bins - self.length) // 2

    @property
    def delay(self) -> float:
        """Time of the first output."""
        coarse = sum((PHASES * f - 1) / 2 * math.prod(self.factors[:k]) for k, f in enumerate(self.factors))
        return coarse + self.skipped / self.rate

    @property
    def origin(self) -> float:
        """The original frequency that the output has at zero. A real band at 1/2 ends at the output's own Nyquist."""
        return self.centre - self.rate / 2 if self.real and self.centre else self.centre


def zoom_geometry(length: int, low: float, high: float, *, real: bool) -> Geometry | None:
    """How to narrow `length` samples to [low, high], or None where filtering would remove nothing worth it."""
    if length <= _UNFILTERED:
        return None
    geometry = _geometry(length, (low + high) / 2, high - low, real=False)
    # A real line near 0 or 1/2 overlaps its mirror image, which only the cosine model accounts for.
    if real and geometry.centre < geometry.reach:
        geometry = _geometry(length, 0.0, 2 * high, real=True)
    elif real and geometry.centre + geometry.reach > 0.5:
        geometry = _geometry(length, 0.5, 1 - 2 * low, real=True)
    return geometry if geometry.reach < 0.5 else None


def _geometry(length: int, centre: float, width: float, *, real: bool) -> Geometry:
    factors = []
    passed = width * length + 2 * GUARD
    while (factor := min(int(length / (_MARGIN * passed)), _MOST_FACTOR)) >= _LEAST_FACTOR:
        factors.append(factor)
        length = length // factor - PHASES + 1
    kept = _quick_length(math.ceil((passed - GUARD) * _USABLE))
    skipped = math.ceil(kept * (1 / _USABLE - 1) / 2)
    return Geometry(
        centre=centre, real=real, factors=tuple(factors), coarse_length=length, bins=kept + 2 * skipped, length=kept
    )


def _quick_length(least: int) -> int:
    """The first length from `least` with no prime factor above 7, so that the estimate's FFTs are quick."""
    odd = (3**a * 5**b * 7**c for a, b, c in itertools.product(range(7), range(5), range(4)))
    return min(part << (math.ceil(least / part) - 1).bit_length() for part in odd)
