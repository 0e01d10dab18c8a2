"""When the samples were taken: a sample rate, or uneven times."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from sbl_cli.readers import names, units
from sbl_cli.readers.choice import Choice
from sbl_cli.readers.clocks import check_shared_stamps, in_utc, unwrapped
from sbl_cli.readers.contents import Variable
from sbl_cli.readers.dates import ZONED, parse_dates, stamped_dates
from sbl_cli.readers.faults import Unreadable, require_memory
from sbl_cli.readers.layout import Layout
from sbl_cli.readers.metadata import stated_rate
from sbl_cli.readers.roles import role_of
from sbl_cli.readers.spacing import elapsed, even_step, grid_places, monthly_step
from sbl_cli.readers.text import as_text
from sbl_cli.settings import Selection

NO_RATE = "no sample rate in the file, so frequencies are in cycles/sample; --fs gives one"
_NO_UNITS = ("", "1", "au", "arb", "none", "sequence")

# How far times may stray from an even grid, in steps, besides their rounding.
_JITTER_WITH_TIME = 1e-4  # --time can use them as they are
_JITTER = 0.01
_JITTER_WITH_RATE = 0.25  # the stated rate is trusted unless samples were dropped

_MOST_KEPT_UNEVEN = 1024  # beyond this, only a grid with gaps still gets the exact spectrum
_CHECKED_WHOLE = 2**20
_RUNS, _RUN = 64, 256  # a longer time axis is checked in runs spread over it


@dataclass(frozen=True, kw_only=True)
class Timing:
    """`rate` is per `unit` of time and `times` are in it. `backwards` means that the newest sample comes first.

    Where samples were dropped from an even grid, the file's sample `order[k]` belongs at `places[k]`, which ascend.
    """

    note: str
    unit: str = "sample"
    rate: float | None = None
    times: np.ndarray | None = None
    backwards: bool = False
    order: np.ndarray | None = None
    places: np.ndarray | None = None


class _Ticks(NamedTuple):
    """The times that are `known`, as numbers which `scale` turns into `unit`, and their `origin` in words."""

    values: np.ndarray
    known: np.ndarray
    scale: float
    unit: str
    origin: str


def timing_of(choice: Choice, layout: Layout, selection: Selection) -> Timing:
    wanted = units.time_unit(selection.time_unit)
    if selection.fs is not None:
        note = f"--fs overrides the times in {choice.time.label}" if choice.time else ""
        return Timing(rate=selection.fs, unit=wanted or "s", note=note)
    if choice.time:
        return _given_times(choice.time, layout, selection)
    stated = stated_rate(choice.signal, choice.others)
    axes = _time_axes(choice, layout)
    if axes and axes[0].is_index and (axes[0].is_time or axes[0].kind == "date" or not stated):
        return _given_times(axes[0], layout, selection)
    spare = (v for v in axes[1:] if v.kind != "number" or not _goes_back(v.part(0, _CHECKED_WHOLE)))  # as hours would
    jitter = _JITTER_WITH_RATE if stated else _JITTER
    found = next(filter(None, (_even(v, selection, jitter) for v in chain(axes[:1], spare))), None)
    if axes and not found:
        raise Unreadable(_why_uneven(axes[0], layout, selection))
    if stated:
        timing = _at_rate(stated[0] * units.SECONDS[wanted or "s"], wanted or "s", f"the file's {stated[1]}")
        return replace(timing, backwards=bool(found and found.backwards))
    return found or Timing(note=NO_RATE)


def _goes_back(times: np.ndarray) -> bool:
    return bool((times[1:] < times[:-1]).any() and (times[1:] > times[:-1]).any())


def _why_uneven(axis: Variable, layout: Layout, selection: Selection) -> str:
    """--time is tried before it is advised, so that what stands in its way is reported at once."""
    option = f"--time {shlex.quote(axis.name)}"
    times = _given_times(axis, layout, selection).times if axis.size <= _CHECKED_WHOLE else None
    if times is not None and _goes_back(times):
        return (
            f"has times in {axis.label} that go back; if its rows are only out of order, use {option}, "
            "and if the clock was reset, give the rate with --fs"
        )
    return f"has uneven times in {axis.label}; use them with {option}, or take the samples as evenly spaced with --fs"


def _at_rate(rate: float, unit: str, origin: str) -> Timing:
    rate = float(f"{rate:.15g}")
    per = "Hz" if unit == "s" else f"per {unit}"
    return Timing(rate=rate, unit=unit, note=f"sample rate {rate:.10g} {per}, from {origin}")


def _time_axes(choice: Choice, layout: Layout) -> list[Variable]:
    """The variables that could be the signal's times, likeliest first."""
    signal = layout.variable
    fitting = [v for v in choice.others if v.is_vector and v.size == layout.length]
    if signal.dimensions and (scale := [v for v in fitting if v.name == signal.dimensions[layout.axis]]):
        fitting = [v for v in fitting if v in scale or v.dimensions == (scale[0].name,)]
    # The times of another group are those of another signal.
    near = [v for v in fitting if not v.group or f"{signal.group}/".startswith(f"{v.group}/")]
    if len({v.group for v in fitting}) == 1 and len(fitting) == 1:
        near = fitting
    labelling = signal.dimensions[layout.axis] if signal.dimensions else None
    if indexes := [v for v in near if v.is_index and labelling in (None, v.name)]:
        return indexes
    roles = {v: role_of(v) for v in near}
    times = sorted((v for v in near if roles[v] == "time"), key=lambda v: (v.group != signal.group, v.kind != "date"))
    return times or [v for v in near if roles[v] == "ramp"][:1]


def _even(axis: Variable, selection: Selection, jitter: float) -> Timing | None:
    if axis.size <= _CHECKED_WHOLE or axis.stored == "date":
        positions, values = np.arange(axis.size), axis.part(0, axis.size)
    else:
        starts = np.linspace(0, axis.size - _RUN, _RUNS).astype(int)
        positions = (starts[:, None] + np.arange(_RUN)).ravel()
        values = np.concatenate([axis.part(start, start + _RUN) for start in starts.tolist()])
    ticks, known, scale, unit, origin = _ticks(axis, values, selection)
    step = even_step(ticks, positions[known], jitter)
    if step is None and unit in units.SECONDS:
        step = monthly_step(
            ticks, positions[known], units.seconds("month", axis.year) / units.seconds(unit, axis.year) / scale
        )
    if step is None:
        return None
    timing = _at_rate(1 / abs(step * scale), unit, origin + ", read from last to first" * (step < 0))
    return replace(timing, backwards=step < 0)


def _given_times(axis: Variable, layout: Layout, selection: Selection) -> Timing:
    length = layout.length
    if not axis.is_vector or axis.size != length:
        raise Unreadable(f"has {axis.size:,} times in {axis.label} for {length:,} samples; check --time and --axis")
    if even := _even(axis, selection, _JITTER_WITH_TIME):
        return even
    require_memory(48 * length, f"{length:,} uneven times", "cut it into shorter files")
    ticks, known, scale, unit, origin = _ticks(axis, axis.part(0, length), selection)
    if not known.all():
        raise Unreadable(
            f"has no time for sample {np.argmin(known)} in {axis.label}; fill it in, remove that row or give --fs"
        )
    times = elapsed(ticks) * scale
    if not times.any():
        raise Unreadable(f"has the same time for every sample in {axis.label}; name another with --time")
    check_shared_stamps(times, lambda: layout.read(slice(0, 1), slice(None))[0], axis.label, unit)
    order = np.argsort(ticks)
    if length > _MOST_KEPT_UNEVEN and (grid := grid_places(ticks[order], _JITTER_WITH_TIME)):
        places, step = grid
        origin += f", with gaps for the {places[-1] + 1 - length:,} times that it skips"
        return replace(_at_rate(1 / (step * scale), unit, origin), order=order, places=places)
    return Timing(times=times, unit=unit, note=f"uneven times from {origin}, spanning {times.max():.6g} ({unit})")


def _ticks(axis: Variable, values: np.ndarray, selection: Selection) -> _Ticks:
    if values.dtype.kind in "SUTO":
        values = values if axis.stored == "date" else np.array([as_text(value) for value in values], object)
    elif values.dtype.kind not in "iufMm":
        raise Unreadable(f"holds {axis.stored} in {axis.label}, and times have to be real numbers or dates")
    known = ~np.isin(values, ("", "NaT")) if values.dtype == object else np.isfinite(values)
    if not known.any():
        raise Unreadable(f"has no times in {axis.label}; name others with --time, or give --fs")
    values, wanted = values[known], units.time_unit(selection.time_unit)
    own = units.time_unit(axis.unit) if axis.unit else _unit_in_name(axis.leaf)
    zoned = bool({"utc", "gmt"}.intersection(names.words(f"{axis.leaf} {axis.unit}")))
    if values.dtype == object:
        values, zoned = parse_dates(values, axis, selection.date_order), zoned or bool(ZONED.search(values[0]))
    elif values.dtype.kind in "iuf" and not (own and axis.unit):
        values = stamped_dates(values, axis.label)
    if values.dtype.kind in "Mm":
        if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
            values = values.astype(f"{values.dtype.kind}8[D]")
        if values.dtype.kind == "M" and not zoned:
            values = in_utc(values, axis.label, selection.time_zone)
        tick = np.timedelta64(np.datetime_data(values.dtype)[1], np.datetime_data(values.dtype)[0])  # type: ignore[call-overload]
        seconds = float(tick / np.timedelta64(1, "s"))
        return _Ticks(values.astype(np.int64), known, seconds / units.SECONDS[wanted or "s"], wanted or "s", axis.label)
    values = unwrapped(values, day=86400 / units.SECONDS[own or "s"])
    if own and not wanted and " since " in (axis.unit or "") and units.SECONDS[own] < 1:
        wanted = "s"  # dates, in whatever small unit their writer picked
    if own and wanted:
        return _Ticks(
            values, known, units.seconds(own, axis.year) / units.seconds(wanted, axis.year), wanted, axis.label
        )
    if wanted and axis.unit and names.key(axis.unit) not in _NO_UNITS:
        raise Unreadable(
            f"gives {axis.label} in {axis.unit!r}, which is no known unit of time; "
            f"correct it, leave out --time-unit, or give the rate per {wanted} with --fs"
        )
    if wanted:
        return _Ticks(values, known, 1.0, wanted, f"{axis.label}, whose unit is taken to be the {wanted}")
    name = "time" if axis.leaf.isdigit() or axis.leaf == "times" else axis.leaf
    return _Ticks(values, known, 1.0, own or axis.unit or f"unit of {name}", axis.label)


def _unit_in_name(name: str) -> str | None:
    """The unit of time_ms, MJD or seconds, but not of 'time x10 ms' or 'time_?s'."""
    if re.search(r"[^\w\s/,.:-]|\d[\W_]*[^\W\d_]+$", name):
        return None
    return next(filter(None, map(units.time_unit, names.words(name)[::-1])), None)
