"""From samples in the user's units to a batch of unit power, leaving out the rows that cannot be analysed."""

from __future__ import annotations

from typing import Any

import numpy as np

from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.devices.gpu import upload
from sbl_cli.frozen import frozen
from sbl_cli.lines.model.rounding import quantum
from sbl_cli.spectrum.batch import Batch

_FEWEST_PRESENT = 4

_LEAST_MARK, _WILD = 1e9, 1e4
"""A value this large, and so many times the rest, marks an overload or a missing sample; such marks start at 2³¹.

Left in, it would set the scale and leave the other samples no significant digits.
"""


@frozen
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


def scaled(xp: Any, signals: Signals, timebase: Timebase, *, robust: bool) -> Scaled:
    """On `xp`'s device. robust: whether outliers will be set aside, which with a dictionary they never are."""
    fewest, robust = (_FEWEST_PRESENT, robust) if signals.dictionary is None else (2, False)
    samples = upload(xp, signals.samples).astype(float if timebase.real else complex, order="C")
    if timebase.order is not None:
        samples = xp.take(samples, xp.asarray(timebase.order), axis=2)
    count, snapshots, n = samples.shape
    present, used = None, np.full(count, snapshots * n)
    failures: dict[int, str] = {}
    if not bool(xp.isfinite(samples).all()):
        present, failures = _zero_gaps(samples, timebase.order)
        used = to_host(present.sum(axis=(1, 2)))
    peak = abs(samples.view(float)).max(axis=(1, 2))
    if robust and bool(peak.max() >= _LEAST_MARK):
        peak = _clip_marks(samples)
    enough = used >= fewest * snapshots
    (rows,) = ((to_host(peak) > 0) & enough).nonzero()
    if len(rows) < count:
        for row in np.flatnonzero(~enough).tolist():
            held = used[row] // snapshots
            failures.setdefault(row, f"only {held} of its samples are numbers, and {fewest} are needed")
        kept = xp.asarray(rows)
        samples, peak, used = samples[kept], peak[kept], used[rows]
        present = None if present is None else present[kept]
    if not len(rows):  # nothing is left for a GPU to do, and its libraries do not all take empty batches
        xp, samples, peak, present = np, to_host(samples), to_host(peak), None
    step = quantum(samples)
    # In two steps, since the squares of very large or small samples are out of range.
    parts = samples.view(float)
    parts /= peak[:, None, None]
    rms = xp.sqrt((parts * parts).sum(axis=(1, 2)) / xp.asarray(used))
    parts /= rms[:, None, None]
    scale, times = peak * rms, None if timebase.times is None else xp.asarray(timebase.times)
    batch = Batch(samples, timebase.grid, _mask(present), times, *_error_bars(signals, timebase, scale))
    return Scaled(batch, rows, scale, step / peak / rms, failures)


def _zero_gaps(samples: Array, order: np.ndarray | None) -> tuple[Array, dict[int, str]]:
    """Zero the gaps, and the whole of a row with an infinite sample. Returns the samples present, and the failures."""
    xp = namespace(samples)
    present, infinite = ~xp.isnan(samples), xp.isinf(samples).any(axis=1)
    spoilt, places = infinite.any(axis=1), to_host(infinite.argmax(axis=1))
    samples[~present | spoilt[:, None, None]] = 0
    places = places if order is None else order[places]
    rows = np.flatnonzero(to_host(spoilt)).tolist()
    return present, {row: f"sample {places[row]} is infinite; write NaN for a sample that is missing" for row in rows}


def _clip_marks(samples: Array) -> Array:
    """Clip wild marks, in place, to where they are still outliers. Returns each row's new peak."""
    xp, parts = namespace(samples), samples.view(float).reshape(len(samples), -1)
    top = xp.sort(abs(parts), axis=1)[:, parts.shape[1] // 2 - 1 :]
    below, above = top[:, :-1], top[:, 1:]
    limits = xp.where((above >= _LEAST_MARK) & (above / _WILD > below) & (below > 0), below, xp.inf)
    peak = xp.minimum(_WILD * limits.min(axis=1), top[:, -1])
    xp.clip(parts, -peak[:, None], peak[:, None], out=parts)
    return peak


def _error_bars(signals: Signals, timebase: Timebase, scale: Array) -> tuple[Array | None, Array | None]:
    """A batch's `variances` and `groups`, in its own order and scale."""
    xp, order = namespace(scale), slice(None) if timebase.order is None else timebase.order
    variances = groups = None
    if signals.errors is not None:
        errors = signals.errors[order].astype(float)
        usable = np.isfinite(errors) & (errors > 0)  # the others are at gaps
        errors = np.where(usable, errors, np.median(errors[usable]) if usable.any() else 1)
        variances = xp.clip(xp.asarray(errors) / scale[:, None], 1e-50, 1e50) ** 2
    if signals.groups is not None:
        groups = xp.asarray(1.0 * (signals.groups[order] == np.arange(len(signals.group_names))[:, None]))
    return variances, groups


def _mask(present: Array | None) -> Array | None:
    """None without gaps, (B, N) where snapshots share theirs, and (B, L, N) where they do not."""
    if present is None or bool(present.all()):
        return None
    return present[:, 0] if bool((present == present[:, :1]).all()) else present
