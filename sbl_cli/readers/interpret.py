"""From a file's contents and the user's selection to a Recording."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.readers import units
from sbl_cli.readers.choice import Choice, choose
from sbl_cli.readers.contents import Contents
from sbl_cli.readers.dates import ORDERS
from sbl_cli.readers.error_bars import check_errors, errors_of, groups_of
from sbl_cli.readers.faults import reading
from sbl_cli.readers.layout import Layout, lay_out
from sbl_cli.readers.metadata import stated_centre, stated_rate
from sbl_cli.readers.recording import Recording
from sbl_cli.readers.roles import times_among
from sbl_cli.readers.timing import Timing, timing_of
from sbl_cli.settings import Selection
from sbl_cli.simulation import Truth

_SLOW = 600  # seconds between samples, from which few people think in Hz


def interpret(contents: Contents, selection: Selection, source: str | None = None) -> Recording:
    """source: the recording's name, where it is not what errors call the contents."""
    _validate(selection)
    with reading(contents.source), np.errstate(all="ignore"):
        choice = choose(contents.variables, selection)
        signal = choice.signal
        layout = lay_out(
            signal, choice.axis, selection.iq, [choice.time] if choice.time else times_among(choice.others)
        )
        timing = timing_of(choice, layout, selection)
        stated = stated_centre(signal, choice.others) if selection.centre is None else 0.0
        centre = selection.centre or stated * units.SECONDS.get(timing.unit, 0.0)
        notes = [f"read {signal.label} as {layout.describe()}", timing.note]
        if timing.unit == "s" and not selection.time_unit and _mean_step(timing) >= _SLOW:
            notes.append("--time-unit day gives cycles/day in place of Hz")
        errors, said = errors_of(choice, layout, selection)
        groups, group_names = groups_of(choice.groups, layout) if choice.groups else (None, ())
        notes += [said, f"{len(group_names)} groups from {choice.groups.label}" if choice.groups else ""]
        truth = _truth(contents.truth, choice, layout, timing, centre)
        if centre:
            notes.append(
                f"centre frequency {centre:.12g} {units.frequency_unit(timing.unit)}, added to every frequency"
            )
        elif stated:
            notes.append(f"the centre frequency, {stated:.12g} Hz, is left out for want of a rate in Hz")

    length = layout.length if timing.places is None else int(timing.places[-1]) + 1

    def read(rows: slice, samples: slice, of: Layout = layout) -> np.ndarray:
        with reading(contents.source):
            try:
                own = rows if of.count == layout.count else slice(0, 1)
                block = _in_time_order(of, timing, own, *samples.indices(length)[:2])
                if of is errors:
                    values = _in_time_order(layout, timing, rows, *samples.indices(length)[:2])
                    check_errors(block, values, of.variable.label)
                return block
            finally:
                contents.check()

    return Recording(
        source=source or contents.source,
        count=layout.count,
        length=length,
        real=layout.real,
        read=read,
        name=signal.name or None,
        sample_rate=timing.rate,
        centre_frequency=centre,
        frequency_unit=units.frequency_unit(timing.unit),
        amplitude_unit=signal.unit,
        times=timing.times,
        other_axes=None if selection.iq else (signal.shape[: layout.axis], signal.shape[layout.axis + 1 :]),
        errors=partial(read, of=errors) if errors else None,
        own_errors=bool(errors and errors.count > 1),
        groups=partial(read, of=groups) if groups else None,
        group_names=group_names,
        truth=truth,
        notes=tuple(filter(None, (*notes, *contents.notes))),
    )


def _in_time_order(layout: Layout, timing: Timing, rows: slice, start: int, stop: int) -> np.ndarray:
    if timing.backwards:
        return layout.read(rows, slice(layout.length - stop, layout.length - start))[:, ::-1].copy()
    if timing.places is None or timing.order is None:
        return layout.read(rows, slice(start, stop))
    present = slice(*np.searchsorted(timing.places, [start, stop]))
    stored = timing.order[present]
    first, last = (int(stored.min()), int(stored.max())) if len(stored) else (0, 0)
    values = layout.read(rows, slice(first, last + 1))
    block = np.full((len(values), stop - start), np.nan, values.dtype)
    block[:, timing.places[present] - start] = values[:, stored - first]
    return block


def _mean_step(timing: Timing) -> float:
    return 1 / (timing.rate or 1.0) if timing.times is None else timing.times.max() / len(timing.times)


def _truth(truth: Truth | None, choice: Choice, layout: Layout, timing: Timing, centre: float) -> Truth | None:
    """A simulation's lines at the rate that is in use, unless the array was read as other signals than it made."""
    if truth is None or len(truth.frequency) != layout.count or layout.axis != len(choice.signal.shape) - 1:
        return None
    made_at, _ = stated_rate(choice.signal, choice.others) or (1.0, "")
    return replace(truth, frequency=truth.frequency * ((timing.rate or 1.0) / made_at) + centre)


def _validate(selection: Selection) -> None:
    if selection.fs is not None and not 0 < selection.fs < math.inf:
        raise UsageError(f"--fs must be a positive number, not {selection.fs}")
    if selection.time_unit is not None and not units.time_unit(selection.time_unit):
        raise UsageError(f"--time-unit must be one of {', '.join(units.SECONDS)}, not {selection.time_unit!r}")
    if not math.isfinite(selection.centre or 0):
        raise UsageError(f"--centre must be a finite number, not {selection.centre}")
    if selection.date_order not in (None, *ORDERS):
        raise UsageError(f"--date-order must be one of {', '.join(ORDERS)}, not {selection.date_order!r}")
    if selection.time_zone is not None:
        import zoneinfo

        if selection.time_zone not in zoneinfo.available_timezones():
            raise UsageError(f"--time-zone must be a name such as Europe/Berlin or UTC, not {selection.time_zone!r}")
