"""What a file holds and how it would be read, as plain data."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbl_cli.errors import InputError
from sbl_cli.readers.contents import Contents, Variable
from sbl_cli.readers.faults import reading
from sbl_cli.readers.formats import open_contents
from sbl_cli.readers.interpret import interpret
from sbl_cli.readers.recording import Recording
from sbl_cli.readers.roles import role_of
from sbl_cli.readers.units import time_unit_of
from sbl_cli.settings import SHORTEST, Selection

_MOST_TIMED = 200  # variables; finding the rate of each looks at all the others
_ROLES = {"time": "times", "ramp": "axis", "counter": "axis", "companion": "auxiliary", "other": "other"}


def survey(path: str | Path, selection: Selection) -> dict[str, Any]:
    """`reading` is what `selection` gives; where it gives nothing, `problem` says why."""
    with open_contents(path, selection) as contents:
        taken = problem = None
        try:
            taken = _summary(interpret(contents, selection))
        except InputError as error:
            problem = str(error)
        with reading(contents.source):
            arrays = [_entry(contents, v, selection, k < _MOST_TIMED) for k, v in enumerate(contents.variables)]
        return {
            "source": contents.source,
            "format": contents.format,
            "arrays": arrays,
            "reading": taken,
            "problem": problem,
        }


def _entry(contents: Contents, variable: Variable, selection: Selection, timed: bool) -> dict[str, Any]:
    role = _ROLES.get(role_of(variable, alone=len(contents.variables) == 1), "signal")
    timing: dict[str, Any] = dict.fromkeys(("sample_rate", "duration", "time_unit"))
    if timed and role in ("signal", "auxiliary") and (longest := max(variable.shape)) >= SHORTEST:
        alone = replace(selection, dataset=variable.dataset or None, column=variable.column or None, iq=False)
        for axis in (selection.axis, variable.shape.index(longest)):
            with suppress(InputError):
                timing = _timing(interpret(replace(contents, notes=[]), replace(alone, axis=axis)))
                break
    described = {"name": variable.name or None, "shape": variable.shape, "type": variable.stored, "unit": variable.unit}
    return described | {"role": role} | timing


def _summary(recording: Recording) -> dict[str, Any]:
    return {
        "name": recording.name,
        "signals": recording.count,
        "samples": recording.length,
        "real": recording.real,
        **_timing(recording),
        "centre_frequency": recording.centre_frequency,
        "frequency_unit": recording.frequency_unit,
        "notes": recording.notes,
    }


def _timing(recording: Recording) -> dict[str, Any]:
    rate, times = recording.sample_rate, recording.times
    duration = recording.length / rate if rate else None if times is None else float(times.max())
    unit = time_unit_of(recording.frequency_unit)
    return {"sample_rate": rate, "duration": duration, "time_unit": unit if duration else None}
