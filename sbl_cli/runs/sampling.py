"""What goes with a recording's samples into each chunk: their times, error bars and groups."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sbl_cli.errors import InputError, UsageError
from sbl_cli.readers.recording import Recording
from sbl_cli.runs.request import Request


def as_analysed(recording: Recording, request: Request) -> Recording:
    """The recording as the request's model can take it. Options that do not combine are refused by name."""
    settings, selection = request.settings, request.selection
    if request.dictionary is not None:
        others = {"--damped": settings.damped, "--band": settings.band, "--time": recording.times is not None}
        for name, used in (others | {"--harmonics": settings.harmonics}).items():
            if used:
                raise UsageError(f"--dictionary does not combine with {name}: its columns are the whole model")
    if not recording.errors and not recording.groups:
        return recording
    if request.dictionary is not None or settings.noise_variance is not None:
        other = "--noise-variance" if request.dictionary is None else "--dictionary"
        if recording.groups or selection.errors or recording.name is None:
            raise UsageError(
                f"{'--groups' if recording.groups else '--errors'} does not combine with {other}; drop one"
            )
        notes = (note for note in recording.notes if not note.startswith("error bars from"))
        return replace(recording, errors=None, notes=(*notes, f"its error bars are not used with {other}"))
    if settings.joint and recording.own_errors:
        raise UsageError("--joint snapshots share their error bars; give --errors one for each sample")
    if settings.band and recording.times is None:  # a filter would mix samples of unlike weight
        return replace(recording, times=np.arange(recording.length) / (recording.sample_rate or 1.0))
    return recording


def is_shared(recording: Recording, frames: int) -> bool:
    """Whether all signals have the same times, errors and groups, as those of one chunk must."""
    varies = recording.times is not None or recording.errors is not None or recording.groups is not None
    return not recording.own_errors and not (varies and frames > 1)


def of_signal(recording: Recording, places: tuple[np.ndarray, np.ndarray], length: int) -> dict[str, Any]:
    """As fields of `Signals`, for the first of those rows and starts."""
    row, start = (int(part[0]) for part in places)
    rows, samples = slice(row, row + 1), slice(start, start + length)
    return {
        "times": None if recording.times is None else recording.times[samples],
        "errors": recording.errors(rows if recording.own_errors else slice(None), samples)[0]
        if recording.errors
        else None,
        "groups": recording.groups(rows, samples)[0] if recording.groups else None,
        "group_names": recording.group_names,
    }


def longest_frame(times: np.ndarray, length: int, hop: int) -> np.ndarray:
    """The times of the frame that needs the finest grid, which all then share."""
    if (np.diff(times) < 0).any():
        raise InputError("its times go back, and --frame cuts the rows in their order; sort them by time")
    first = hop * int((times[length - 1 :: hop] - times[: len(times) - length + 1 : hop]).argmax())
    return times[first : first + length]
