"""Signals as the numerical code sees them: scaled to unit power, on one device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen

_SHORTEST_PADDING = 8
"""Zeros in a row. A signal of which a tenth is zeros has so many at an end once in 10⁸."""

_MOST_DROPOUTS = 3
"""More runs of zeros may be a waveform, such as a train of wide pulses."""


@dataclass(frozen=True)
class Grid:
    """The frequencies start + step·m for m < size, in cycles per unit of `Batch.times`.

    Even sampling has the DFT grid, Grid(0, 1/M, M), in FFT order. For real signals at uneven times the grid holds
    frequencies >= 0 only, and each point stands for the pair ±f.

    reach: how many times as far as the grid a line's aliases are tried.
    """

    start: float
    step: float
    size: int
    reach: int = 1


@frozen
class Batch:
    """B signals of L snapshots and N samples.

    samples: (B, L, N) float64 or complex128, of unit mean power over the samples present, and zero at gaps.
    present: (B, N) bool, or (B, L, N) where some signal's snapshots have different gaps, or None without gaps.
    times: (N,) ascending from 0 to N − 1, or None for 0, 1, ... N − 1.
    variances: (B, N) the squares of the error bars. groups: (G, N) 1 where a sample is an instrument's, else 0.
    """

    samples: Array
    grid: Grid
    present: Array | None = None
    times: Array | None = None
    variances: Array | None = None
    groups: Array | None = None

    @property
    def real(self) -> bool:
        return bool(self.samples.dtype.kind == "f")

    @property
    def has_error_bars(self) -> bool:
        """Whether samples differ in their noise, by their errors or their groups."""
        return self.variances is not None or self.groups is not None

    @property
    def gaps_differ(self) -> bool:
        return self.present is not None and self.present.ndim == 3

    @cached_property
    def padding(self) -> Array | None:
        """(B, N) runs of exact zeros at the ends and in a few dropouts, or None. Zeros that are common are samples."""
        xp, samples, n = namespace(self.samples), self.samples, self.samples.shape[2]
        probes = samples[..., ::_SHORTEST_PADDING]
        if self.times is not None or n < 4 * _SHORTEST_PADDING or not bool((probes == 0).any()):
            return None
        held = (samples != 0).any(axis=1)
        ends = [held.cumsum(axis=1) == 0, (held[:, ::-1].cumsum(axis=1) == 0)[:, ::-1]]
        before, after = (end & (end.sum(axis=1, keepdims=True) >= _SHORTEST_PADDING) for end in ends)
        inside = n - (before | after).sum(axis=1)
        dropouts = _few_runs(~(held | before | after) & self._sampled)
        rare = (held.sum(axis=1) > 0.9 * inside) & (inside >= _SHORTEST_PADDING)
        padded = (before | after | dropouts) & rare[:, None]
        return xp.ascontiguousarray(padded) if bool(padded.any()) else None

    @property
    def _sampled(self) -> Array:
        present = self.present
        return True if present is None else present.any(axis=1) if self.gaps_differ else present

    def take(self, rows: Array) -> Batch:
        per_row = ("samples", "present", "variances")
        return replace(self, **{name: part[rows] for name in per_row if (part := getattr(self, name)) is not None})


def _few_runs(marks: Array) -> Array:
    """The (B, N) marks that are in runs of `_SHORTEST_PADDING` or more, unless a row has over `_MOST_DROPOUTS`."""
    xp, size, n = namespace(marks), _SHORTEST_PADDING, marks.shape[1]
    starts = reduce(and_, (marks[:, k : n - size + 1 + k] for k in range(size)))
    starts &= ((starts[:, 1:] & ~starts[:, :-1]).sum(axis=1) <= _MOST_DROPOUTS)[:, None]
    runs = xp.zeros(marks.shape, bool)
    for k in range(size):
        runs[:, k : n - size + 1 + k] |= starts
    return runs
