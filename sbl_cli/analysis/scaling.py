"""From samples in the user's units to a batch of unit power, leaving out the rows that cannot be analysed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.lines.rounding import quantum
from sbl_cli.spectrum.batch import Batch

FEWEST_PRESENT = 4

_LEAST_MARK, _WILD = 1e9, 1e4
"""Overload and fill marks start at 2³¹, and so far above the other samples they would leave those no digits."""


@dataclass(frozen=True)
class Scaled:
    """The `rows` of a chunk that have something to analyse; the others failed, or are all zero.

    scale: the RMS that each was divided by. quantum: the step that its samples were rounded to, after that.
    """

    batch: Batch
    rows: np.ndarray
    scale: Array
    quantum: Array
    failures: dict[int, str]

    def variance(self, value: float | None) -> Array | None:
        """A variance in the user's units, in each row's scale."""
        return None if value is None else value / self.scale / self.scale


def scaled(samples: Array, timebase: Timebase, fewest: int = FEWEST_PRESENT, robust: bool = False) -> Scaled:
    xp = namespace(samples)
    samples = samples.astype(float if timebase.real else complex, order="C")
    if timebase.order is not None:
        samples = xp.take(samples, xp.asarray(timebase.order), axis=2)
    failures: dict[int, str] = {}
    present = None
    used = xp.full(len(samples), samples[0].size)
    if not bool(xp.isfinite(samples).all()):
        infinite = xp.isinf(samples)
        present = ~xp.isnan(samples)
        samples[~present | infinite.any(axis=(1, 2), keepdims=True)] = 0
        used = present.sum(axis=(1, 2))
        spoilt = infinite.any(axis=1)
        places = to_host(spoilt.argmax(axis=1))
        for row in np.flatnonzero(to_host(spoilt.any(axis=1))).tolist():
            place = places[row] if timebase.order is None else timebase.order[places[row]]
            failures[row] = f"sample {place} is infinite; write NaN for a sample that is missing"
    counts = to_host(used) // samples.shape[1]
    for row in np.flatnonzero(counts < fewest).tolist():
        failures.setdefault(row, f"only {counts[row]} of its samples are numbers, and {fewest} are needed")
    peak = abs(samples.view(xp.float64)).max(axis=(1, 2))
    if robust and bool((peak >= _LEAST_MARK).any()):
        peak = _tame(samples)
    rows = np.flatnonzero((to_host(peak) > 0) & (counts >= fewest))
    if len(rows) < len(samples):
        kept = xp.asarray(rows)
        samples, peak, used = samples[kept], peak[kept], used[kept]
        present = None if present is None else present[kept]
    if not len(rows):  # nothing is left for a GPU to do, and its libraries do not all take empty batches
        xp, samples, peak, used, present = np, to_host(samples), to_host(peak), to_host(used), None
    step = quantum(samples)
    # In two steps, since the squares of very large or small samples are out of range.
    parts = samples.view(xp.float64)
    parts /= peak[:, None, None]
    rms = xp.sqrt((parts * parts).sum(axis=(1, 2)) / used)
    parts /= rms[:, None, None]
    times = None if timebase.times is None else xp.asarray(timebase.times)
    batch = Batch(samples, timebase.grid, _mask(present), times)
    return Scaled(batch, rows, peak * rms, step / peak / rms, failures)


def _tame(samples: Array) -> Array:
    """Clip wild marks, in place, to where they are still outliers. Returns each row's new peak."""
    xp, parts = namespace(samples), samples.view(float).reshape(len(samples), -1)
    top = xp.sort(abs(parts), axis=1)[:, parts.shape[1] // 2 - 1 :]
    below, above = top[:, :-1], top[:, 1:]
    limits = xp.where((above >= _LEAST_MARK) & (above / _WILD > below) & (below > 0), below, xp.inf)
    peak = xp.minimum(_WILD * limits.min(axis=1), top[:, -1])
    xp.clip(parts, -peak[:, None], peak[:, None], out=parts)
    return peak


def with_error_bars(data: Scaled, signals: Signals, timebase: Timebase) -> Batch:
    """The batch with the signals' errors and groups, in its own order and scale."""
    xp, order, batch = namespace(data.scale), slice(None) if timebase.order is None else timebase.order, data.batch
    if signals.errors is not None:
        errors = signals.errors[order].astype(float)
        usable = np.isfinite(errors) & (errors > 0)  # the others are at gaps
        errors = np.where(usable, errors, np.median(errors[usable]) if usable.any() else 1)
        batch = replace(batch, variances=xp.clip(xp.asarray(errors) / data.scale[:, None], 1e-50, 1e50) ** 2)
    if signals.groups is not None:
        members = signals.groups[order] == np.arange(len(signals.group_names))[:, None]
        batch = replace(batch, groups=xp.asarray(1.0 * members))
    return batch


def _mask(present: Array | None) -> Array | None:
    """None without gaps, (B, N) where snapshots share theirs, and (B, L, N) where they do not."""
    if present is None or bool(present.all()):
        return None
    return present[:, 0] if bool((present == present[:, :1]).all()) else present
