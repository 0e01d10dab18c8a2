"""Between the user's times and frequencies, and the samples and bins that the numerical code counts in."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from sbl_cli.analysis.signals import Signals
from sbl_cli.errors import InputError, UsageError
from sbl_cli.limits import FEW_TIMES, memory_shortage
from sbl_cli.settings import Settings
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform

MOST_DEFAULT_BINS = 1 << 17
"""Bins in the default band of uneven times."""

_BEYOND_NYQUIST, _ALIAS = 20, 0.94
_BYTES_PER_UNEVEN_POINT = 160

_CADENCE = 0.99
"""Steps of which most agree so well are a cadence, though their phase may wander, as barycentric times' does."""

_REACH, _EXACT = 3, 0.99
"""Aliases are tried out to so many times the default band, unless the window repeats so well that none can differ."""


@dataclass(frozen=True, kw_only=True)
class Timebase:
    """The sampling of a chunk.

    rate: samples, on average, per unit of the user's time. centre: the frequency at bin 0.
    order: sorts the samples by time. times: after that, from 0 to N − 1. Both are None for even sampling.
    span: the bins searched. reference: the time to which phases refer, in samples.
    band: where lines are reported at uneven times, in the user's terms.
    """

    length: int
    real: bool
    rate: float
    centre: float
    grid: Grid
    span: float
    reference: float = 0.0
    order: np.ndarray | None = None
    times: np.ndarray | None = None
    band: tuple[float, float] | None = None

    @classmethod
    def of(cls, signals: Signals, settings: Settings) -> Timebase:
        n, real, rate = signals.samples.shape[-1], signals.samples.dtype.kind == "f", signals.sample_rate
        if signals.times is not None:
            return cls._uneven(signals, settings, signals.times, real)
        size, span = n * settings.oversample, n / 2 if real else n
        if settings.band is not None:
            span = min(span, max((settings.band[1] - settings.band[0]) / rate * n, 1))
        return cls(
            length=n,
            real=real,
            rate=rate,
            centre=signals.centre_frequency,
            grid=Grid(0.0, 1 / size, size),
            span=span,
            reference=-signals.zoom.delay * rate if signals.zoom else 0.0,
        )

    @classmethod
    def _uneven(cls, signals: Signals, settings: Settings, times: np.ndarray, real: bool) -> Timebase:
        order = np.argsort(times, kind="stable")
        elapsed = (times[order] - times[order[0]]).astype(float)
        if not np.isfinite(elapsed[-1]) or len(np.unique(elapsed)) < 3:
            raise InputError("the times must be finite, and at least 3 of them must differ")
        n, centre = len(elapsed), signals.centre_frequency
        rate = (n - 1) / elapsed[-1]
        shared, reach = signals.frame_grid, 1
        if shared:
            low, high, reach = shared.start, shared.start + shared.step * shared.size, shared.reach
        elif settings.band is None:
            high, reach = default_top(elapsed)
            high = min(high, MOST_DEFAULT_BINS * rate / n / (1 if real else 2))
            low = 0.0 if real else -high
        else:
            low, high = (edge - centre for edge in settings.band)
            if real and high <= 0:
                raise UsageError("a real signal has no negative frequencies; choose a --band above 0")
            low = max(low, 0.0) if real else low
        bins = (high - low) / rate * n
        size = max(ceil(bins * settings.oversample), 2 * settings.oversample + 2)
        step, size = (shared.step / rate, shared.size) if shared else (1 / (n * settings.oversample), size)
        if shortage := memory_shortage(size * _BYTES_PER_UNEVEN_POINT):
            raise InputError(
                f"this band has {size:,} grid points, which {shortage}; narrow --band or lower --oversample"
            )
        return cls(
            length=n,
            real=real,
            rate=rate,
            centre=centre,
            grid=Grid(low / rate, step, size, reach),
            # False alarms go by the spread of the times, which is more than their range says if they hug its ends.
            span=max(bins * sqrt(12) * float(elapsed.std()) * rate / n, 1),
            order=order,
            times=elapsed * rate,
            band=(centre + low, centre + high) if settings.band else None,
        )

    @property
    def bin_width(self) -> float:
        return self.rate / self.length

    def elapsed(self, places: np.ndarray) -> np.ndarray:
        """The time from the first sample analysed to the samples at those places in time's order; NaN for −1."""
        samples = places if self.times is None else self.times[places]
        return np.where(places < 0, np.nan, (samples - self.reference) / self.rate)

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        """(..., N) values in time's order, in that of the user's samples."""
        return values if self.order is None else values[..., np.argsort(self.order)]

    def ascending(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """The user's grid of frequencies, and where its points are in the solver's."""
        size = self.grid.size
        if self.times is not None:
            return self.centre + (self.grid.start + self.grid.step * np.arange(size)) * self.rate, slice(None)
        if self.real:
            return self.centre + np.arange(size // 2 + 1) / size * self.rate, slice(size // 2 + 1)
        index = np.arange(size) - size // 2
        return self.centre + index / size * self.rate, index % size


def default_top(elapsed: np.ndarray) -> tuple[float, int]:
    """The highest frequency to search at these ascending times, in cycles per their unit, and the grid's `reach`.

    Times on or near a grid have its Nyquist frequency: half of the first at which they all have nearly one phase.
    Others have no such limit, and get `_BEYOND_NYQUIST` times that of their mean rate, or that of their shorter steps.
    """
    steps = np.diff(elapsed)
    short = 0.5 / float(np.quantile(steps[steps > 0], 0.1, method="lower"))
    n, length = len(elapsed), float(elapsed[-1])
    for rates in (2, _BEYOND_NYQUIST):  # most records that have a grid fill half of it
        grid = Grid(0.5, 1 / (8 * n), 8 * min(n * rates, max(2 * MOST_DEFAULT_BINS, 2 * n)))
        window = abs(Transform(elapsed * (n / length), grid).adjoint(np.ones(n, complex))) / n
        if len(aliases := np.flatnonzero(window > _ALIAS)):
            break
        if _CADENCE * np.quantile(steps, 0.8) * 2 * short < 1:
            return short, _REACH if n <= FEW_TIMES else 1
    else:
        return max(short, _BEYOND_NYQUIST * n / (2 * length)), _REACH
    nyquist = (grid.start + grid.step * aliases[0]) * n / (2 * length)
    return short if abs(nyquist / short - 1) < 1 / n else float(nyquist), 1 if window.max() > _EXACT else _REACH
