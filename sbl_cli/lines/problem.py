"""What the line fit works on.

A line is c·exp(2πi·pole·u), or the real part of that for real signals. Time u is in record lengths, so that the real
part of a pole is a frequency in bins and its imaginary part a decay, 2π·Im(pole) e-foldings over the record.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import pi
from typing import Any

from sbl_cli.devices import Array, namespace
from sbl_cli.spectrum.batch import Grid

CLOSEST = 0.05
"""Bins that the fit keeps between two lines."""

_OPENING_LINES = 12


def next_of(values: Array) -> Array:
    """What follows each value along the last axis, cyclically. This is quicker than `roll`."""
    return namespace(values).concatenate([values[..., 1:], values[..., :1]], axis=-1)


def last_of(values: Array) -> Array:
    """What comes before each value along the last axis, cyclically."""
    return namespace(values).concatenate([values[..., -1:], values[..., :-1]], axis=-1)


def mean_envelope(poles: Array) -> Array:
    """The mean of |a(u)|² over the record."""
    xp = namespace(poles)
    rate = 4 * pi * poles.imag
    rate = xp.where(abs(rate) < 1e-9, 1e-9, rate)
    return -xp.expm1(-rate) / rate


@dataclass(frozen=True, kw_only=True)
class Problem:
    """B signals of N samples, and the terms on which their lines are judged.

    samples: (B, L, N), zero at gaps.
    present: (B, 1 or L, N) bool, or None without gaps.
    times: (N,) from 0 to N − 1, or None for even sampling.
    grid: the frequencies that are searched at uneven times.
    snapshots: how many the data had; `samples` may hold fewer rows with the same covariance.
    count: (B,) samples present in a snapshot.
    span: (B,) bins over which the false alarms are shared.
    known_noise: (B,) or None.
    quantum: (B,) the step to which the samples were rounded, or 0.
    opening: whether to fit only the strongest few lines, as if the noise were white.
    """

    samples: Array
    present: Array | None
    times: Array | None
    grid: Grid
    damped: bool
    snapshots: int
    false_alarm: float
    count: Array
    span: Array
    known_noise: Array | None
    quantum: Array
    opening: bool = False

    def __len__(self) -> int:
        return int(self.samples.shape[0])

    @cached_property
    def xp(self) -> Any:
        return namespace(self.samples)

    @cached_property
    def length(self) -> int:
        return int(self.samples.shape[-1])

    @cached_property
    def real(self) -> bool:
        return bool(self.samples.dtype.kind == "f")

    @cached_property
    def regular(self) -> bool:
        """Whether lines far apart are nearly orthogonal, with no aliases."""
        return self.present is None and self.times is None

    @cached_property
    def cyclic(self) -> bool:
        """Whether the frequency axis closes on itself."""
        return self.times is None and not self.real

    @cached_property
    def weight(self) -> float:
        """Scales sums over samples so that energy / σ² is a log likelihood, for real and complex noise alike."""
        return 0.5 if self.real else 1.0

    @cached_property
    def first(self) -> float:
        """u at the first sample. Centring it makes the normal equations real, but a decay would overflow."""
        return 0.0 if self.damped else -(self.length - 1) / (2 * self.length)

    @cached_property
    def u(self) -> Array:
        return (self.xp.arange(self.length) if self.times is None else self.times) / self.length + self.first

    @cached_property
    def line_dof(self) -> float:
        return self.snapshots + (1.0 if self.damped else 0.5)

    @cached_property
    def most_lines(self) -> Array:
        """(B,) the most lines that leave enough of the data to measure the noise by."""
        room = min(0.55 * self.snapshots / self.line_dof + 0.3 * (1 - 1 / self.snapshots), 0.85)
        most = _OPENING_LINES if self.opening else self.length
        return self.xp.clip(self.xp.rint(room * self.weight * self.count), 1, most).astype(int)

    @cached_property
    def least_noise(self) -> Array:
        """(B,) the variance that rounding gives: of the samples, or of phases of up to πN radians."""
        return self.xp.maximum(self.quantum**2 * self.weight / 6, (4e-16 * pi * self.length) ** 2)

    @cached_property
    def held(self) -> Array:
        """`present`, or something that broadcasts as it would."""
        return self.xp.ones((1, 1, self.length), bool) if self.present is None else self.present

    def piece(self, pieces: int) -> Array:
        """(N,) which of that many equal stretches of time each sample is in."""
        return self.xp.clip(((self.u - self.first) * pieces + 1e-9).astype(int), 0, pieces - 1)

    def dof(self, lines: Array | int) -> Array:
        """Complex degrees of freedom left in the residual of that many lines."""
        return self.xp.maximum(self.weight * self.count * self.snapshots - self.line_dof * lines, 0.5)

    def pinned(self, poles: Array) -> Array:
        """Which lines sit at 0 or half the sample rate of a real signal. They have no phase and do not move."""
        if not self.real:
            return self.xp.zeros(poles.shape, bool)
        at_zero = poles.real == 0
        return at_zero if self.times is not None else at_zero | (poles.real == self.length / 2)

    def wrap(self, bins: Array) -> Array:
        """Frequencies, or their differences, brought into [−N/2, N/2) where the axis is cyclic."""
        if not self.cyclic:
            return bins
        return bins - self.length * self.xp.floor(bins.real / self.length + 0.5)

    def gaps(self, poles: Array) -> Array:
        """(B, K) bins from each of the ascending lines to the next; infinite where there is none."""
        xp, bins = self.xp, poles.real
        beyond = self.length if self.cyclic and bins.shape[1] > 1 else xp.inf
        return xp.concatenate([bins[:, 1:], bins[:, :1] + beyond], axis=1) - bins

    def with_samples(self, samples: Array) -> Problem:
        return replace(self, samples=samples)

    def take(self, rows: Array) -> Problem:
        per_row = ("samples", "present", "count", "span", "known_noise", "quantum")
        return replace(self, **{name: part[rows] for name in per_row if (part := getattr(self, name)) is not None})
