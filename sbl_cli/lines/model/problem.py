"""What the line fit works on. Time u is in record lengths, so that frequencies are in bins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi
from typing import Any

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.shapes import FREQUENCY, Shape
from sbl_cli.spectrum.batch import Grid

CLOSEST = 0.05
"""Bins that the fit keeps between two steady lines, and from a real line to its mirror image.

The normal equations of a pair lose digits as the fourth power of their distance.
"""


_BEYOND = log(20)
"""Twice the default band lies beyond it, so at these odds its false alarms add a tenth to the rate."""

_UNEVEN_EFFORT = 8
"""A step of the fit takes 7 times as long for a sample with a few lines at uneven times, and 50 with hundreds."""

_PER_ROW = "samples", "weights", "count", "mass", "known_noise", "quantum", "variances", "extra", "sidelobe", "tapered"


def following(values: Array) -> Array:
    """What follows each value along the last axis, cyclically. This is quicker than `roll`."""
    return namespace(values).concatenate([values[..., 1:], values[..., :1]], axis=-1)


def preceding(values: Array) -> Array:
    """What comes before each value along the last axis, cyclically."""
    return namespace(values).concatenate([values[..., -1:], values[..., :-1]], axis=-1)


def distinct(values: Array) -> Array:
    """Only the first row, where all are views of it."""
    return values[:1] if len(values) and not values.strides[0] else values


class _Sampling:
    """What follows from a problem's samples.

    cyclic: whether the frequency axis closes on itself. middle: half of the time from the first sample to the last.
    per_sample: its complex degrees of freedom. A sum of squares times this, over σ², is a log likelihood.
    """

    xp: Any
    length: int
    real: bool
    cyclic: bool
    per_sample: float
    middle: float


@dataclass(frozen=True, kw_only=True)
class Problem(_Sampling):
    """B signals of N samples, and the terms on which their lines are judged.

    samples: (B, L, N). weights: (B, 1 or L, N), 0 at a gap and 1 for a usual sample, or None if all are 1.
    times: (N,) from 0 to N − 1, or None for even sampling. grid: the frequencies searched at uneven times.
    shape: that of a new line. snapshots: how many the data had; `samples` may be fewer with the same covariance.
    count: (B,) samples of a snapshot that are left to measure the noise by. mass: (B,) the sum of its weights.
    span: bins over which the false alarms are shared.
    known_noise: (B,) or None. quantum: (B,) the step to which the samples were rounded, or 0.
    variances, groups: as in `Batch`. extra: (B, groups) the variance that is added to the error bars.
    sidelobe: (B,) the spectral window's highest, where it has been measured in advance.
    tapered: (B,) whether the taper is a factor of the weights.
    baseline: whether bin 0 is zero frequency, where offsets and trends are, and not just the middle of a band.
    centred: whether u is 0 in the middle of the record, which makes the equations of steady lines real. Otherwise it
        is 0 at the first sample, where a decay cannot overflow.
    """

    samples: Array
    weights: Array | None
    times: Array | None
    grid: Grid
    shape: Shape
    snapshots: int
    false_alarm: float
    count: Array
    mass: Array
    span: float
    known_noise: Array | None
    quantum: Array
    variances: Array | None = None
    groups: Array | None = None
    extra: Array | None = None
    sidelobe: Array | None = None
    tapered: Array | None = None
    baseline: bool = True
    centred: bool = False

    def __post_init__(self) -> None:
        xp, n, real = namespace(self.samples), self.samples.shape[-1], self.samples.dtype.kind == "f"
        cyclic, per_sample = self.times is None and not real, 0.5 if real else 1.0
        vars(self).update(xp=xp, length=n, real=real, cyclic=cyclic, per_sample=per_sample, middle=(n - 1) / (2 * n))

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def effort(self) -> int:
        """The even samples whose fit takes a CPU as long."""
        return int(self.samples.size) * (1 if self.times is None else _UNEVEN_EFFORT)

    @property
    def first(self) -> float:
        """u at the first sample."""
        return -self.middle if self.centred else 0.0

    @cached_property
    def u(self) -> Array:
        return (self.xp.arange(self.length) if self.times is None else self.times) / self.length + self.first

    @property
    def line_dof(self) -> float:
        """Complex degrees of freedom that a line takes."""
        return self.snapshots + (1 + self.shape.last) / 2

    @cached_property
    def most_lines(self) -> Array:
        """(B,) as many lines as take 55% of the data with one snapshot, and up to 85% with many.

        With less left to measure the noise by, false alarms exceed their rate in records of 8 to 16 samples.
        """
        room = min(0.55 * self.snapshots / self.line_dof + 0.3 * (1 - 1 / self.snapshots), 0.85)
        return self.xp.maximum(self.xp.rint(room * self.per_sample * self.count), 1).astype(int)

    @cached_property
    def least_noise(self) -> Array:
        """(B,) the variance that rounding gives: q²/12 to each part of a sample, or two ulps of phases up to πN."""
        return self.xp.maximum(self.quantum**2 * self.per_sample / 6, (4e-16 * pi * self.length) ** 2)

    @cached_property
    def all_weights(self) -> Array:
        """`weights`, or ones that broadcast as they would."""
        return self.xp.broadcast_to(self.xp.ones(1), (1, 1, self.length)) if self.weights is None else self.weights

    @cached_property
    def reweighted(self) -> tuple[Array, Array]:
        """(B, 1 or L, T) places that include all samples whose weight is not 1, or the taper's; and what they lack."""
        xp, lack = self.xp, self.taper - distinct(self.all_weights)
        places = xp.argsort(lack == 0, axis=-1, kind="stable")[..., : self.touched]
        shape = len(self), *places.shape[1:]
        return xp.broadcast_to(places, shape), xp.broadcast_to(xp.take_along_axis(lack, places, axis=-1), shape)

    @cached_property
    def jumps(self) -> tuple[Array, Array]:
        """(B or 1, 1 or L, J) places that include all where the weight falls from one sample to the next, and by what.

        It is taken to start from its last value.
        """
        xp, weights = self.xp, distinct(self.all_weights)
        falls = preceding(weights) - weights
        places = xp.argsort(falls == 0, axis=-1, kind="stable")[..., : int((falls != 0).sum(axis=-1).max())]
        return places, xp.take_along_axis(falls, places, axis=-1)

    @cached_property
    def touched(self) -> int:
        """How many samples of an even record the closed forms must be corrected for."""
        if self.weights is None or self.times is not None:
            return 0
        differs = distinct(self.weights) != self.taper
        return int(differs.sum(axis=-1).max()) if bool(differs.any()) else 0

    @property
    def taper(self) -> Array:
        """(B or 1, 1, N), or 1."""
        if self.tapered is None:
            return 1.0
        tapered = self.tapered[:1] if bool((self.tapered == self.tapered[:1]).all()) else self.tapered
        return self.xp.where(tapered[:, None, None], self.xp.asarray(taper.weights(self.length)), 1)

    @property
    def may_alias(self) -> Array:
        """(B,) at uneven times, or by gaps: a share g of them gives sidelobes of up to g/(1 − g) in amplitude."""
        return (3 * self.mass < 2 * self.length) | (self.times is not None)

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def to_middle(self, bins: Array) -> Array:
        """Turns amplitudes at the first sample into those in the middle of the record."""
        return self.xp.exp(2j * pi * self.middle * bins)

    def mean(self, values: Array) -> Array:
        """(B, L, 1) the weighted mean of (B, L, N) values."""
        return self.weighted(values).sum(axis=2, keepdims=True) / self.mass[:, None, None]

    @cached_property
    def contrasts(self) -> Array:
        """(B or 1, 1 or L, groups, N) the rows that give each group's weighted mean, less that of all samples."""
        weights = self.all_weights[:, :, None]
        own = weights * self.groups
        whole = weights / self.xp.maximum(weights.sum(axis=3, keepdims=True), 1e-300)
        mass = own.sum(axis=3, keepdims=True)
        return (own / self.xp.maximum(mass, 1e-300) - whole) * (mass > 0)

    def offsets(self, values: Array) -> Array:
        """(B, L, groups) the contrasts of (B, L, N) values."""
        return (self.contrasts @ values[..., None])[..., 0]

    def levelled(self, values: Array) -> Array:
        """Without the groups' offsets. To level both samples and atoms is to fit the offsets with the lines."""
        return values if self.groups is None else values - self.offsets(values) @ self.groups

    def dof(self, lines: Array | int) -> Array:
        """Complex degrees of freedom left in the residual of that many lines."""
        return self.xp.maximum(self.per_sample * self.snapshots * self.count - self.line_dof * lines, 0.5)

    def pinned(self, lines: Array) -> Array:
        """Which lines sit at 0 or half the sample rate of a real signal. They have no phase and do not move."""
        bins = lines[..., FREQUENCY]
        if not self.real:
            return self.xp.zeros(bins.shape, bool)
        return bins == 0 if self.times is not None else (bins == 0) | (bins == self.length / 2)

    def wrap(self, bins: Array) -> Array:
        """Frequencies, or their differences, brought into [−N/2, N/2) where the axis is cyclic."""
        return bins - self.length * self.xp.floor(bins / self.length + 0.5) if self.cyclic else bins

    def fold(self, bins: Array) -> Array:
        """Where frequencies appear on the axis: wrapped, and for a real signal mirrored."""
        if not self.real:
            return self.wrap(bins)
        return abs(bins if self.times is not None else bins - self.length * self.xp.rint(bins / self.length))

    def gaps(self, lines: Array) -> Array:
        """(B, K) bins from each of the ascending lines to the next; infinite where there is none."""
        xp, bins = self.xp, lines[..., FREQUENCY]
        beyond = self.length if self.cyclic and bins.shape[1] > 1 else xp.inf
        return xp.concatenate([bins[:, 1:], bins[:, :1] + beyond], axis=1) - bins

    def widened(self) -> Problem:
        """With a grid over all frequencies that a line may have."""
        grid = self.grid
        return replace(self, grid=Grid(grid.start * grid.reach, grid.step, grid.size * grid.reach))

    def surcharge(self, bins: Array) -> Array:
        """Nats that a line pays for lying beyond the default band."""
        grid = self.grid
        return (abs(bins) > (grid.start + grid.step * grid.size) * self.length) * (grid.reach > 1) * _BEYOND

    def with_samples(self, samples: Array) -> Problem:
        return replace(self, samples=samples)

    def only(self, rows: Array) -> Problem:
        """`take` for ascending rows, which copies nothing if they are all."""
        return self if len(rows) == len(self) else self.take(rows)

    def take(self, rows: Array) -> Problem:
        """The trials and regions of a lone signal share its samples and weights, since it may be long."""
        count = len(self.mass[rows])

        def of(part: Array) -> Array:
            shared = count > 1 and part.ndim > 1 and len(distinct(part)) == 1
            return self.xp.broadcast_to(part[:1], (count, *part.shape[1:])) if shared else part[rows]

        return replace(self, **{name: of(part) for name in _PER_ROW if (part := getattr(self, name)) is not None})
