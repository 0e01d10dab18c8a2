"""From a file's contents and the user's selection to a Recording."""

from __future__ import annotations

import math

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.readers import names, units
from sbl_cli.readers.choice import choose
from sbl_cli.readers.contents import Contents
from sbl_cli.readers.faults import reading
from sbl_cli.readers.layout import lay_out
from sbl_cli.readers.metadata import stated_centre
from sbl_cli.readers.recording import Recording, Selection
from sbl_cli.readers.timing import timing_of


def interpret(contents: Contents, selection: Selection) -> Recording:
    _validate(selection)
    with reading(contents.source), np.errstate(all="ignore"):
        choice = choose(contents.variables, selection)
        signal = choice.signal
        times = [choice.time] if choice.time else [v for v in choice.others if names.says_time(v.leaf) or v.leaf == "t"]
        layout = lay_out(signal, choice.axis, selection.iq, {v.size for v in times if v.is_vector})
        timing = timing_of(choice, layout, selection)
        centre = stated_centre(signal, choice.others)
        notes = [f"read {signal.label} as {layout.describe()}", timing.note]
        if centre and timing.unit in units.SECONDS:
            notes.append(f"centre frequency {centre:.12g} Hz, added to every frequency")
        elif centre:
            notes.append(f"the centre frequency, {centre:.12g} Hz, is left out for want of a rate in Hz")

    def read(rows: slice, samples: slice) -> np.ndarray:
        with reading(contents.source):
            if not timing.backwards:
                return layout.read(rows, samples)
            start, stop, _ = samples.indices(layout.length)
            return layout.read(rows, slice(layout.length - stop, layout.length - start))[:, ::-1].copy()

    truth = contents.truth
    return Recording(
        source=contents.source,
        count=layout.count,
        length=layout.length,
        real=layout.real,
        read=read,
        name=signal.name or None,
        sample_rate=timing.rate,
        centre_frequency=centre * units.SECONDS.get(timing.unit, 0.0),
        frequency_unit=units.frequency_unit(timing.unit),
        amplitude_unit=signal.unit,
        times=timing.times,
        truth=truth if truth and len(truth.frequency) == layout.count else None,
        notes=tuple(filter(None, (*notes, *contents.notes))),
    )


def _validate(selection: Selection) -> None:
    if selection.fs is not None and not 0 < selection.fs < math.inf:
        raise UsageError(f"--fs must be a positive number, not {selection.fs}")
    if selection.time_unit is not None and not units.time_unit(selection.time_unit):
        raise UsageError(f"--time-unit must be one of {', '.join(units.SECONDS)}, not {selection.time_unit!r}")
