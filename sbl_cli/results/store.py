"""Write the result file, a run of signals at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np

from sbl_cli.analysis.rows import devices
from sbl_cli.results import schema
from sbl_cli.results.hdf5 import Attribute, FileLayout, Slot, lay_out
from sbl_cli.results.result import Result

Placed = list[tuple[int, np.ndarray]]
"""Arrays, each with the offset in the file that it was written at."""

_OWN_ATTRIBUTES = ("source", "fingerprint")


def write_result(file: BinaryIO, result: Result, fingerprint: str) -> None:
    arrays = schema.shared_arrays(result) | _signal_arrays(0, result)
    arrays |= schema.failure_arrays(result.failures) | schema.line_arrays(result) | schema.process_arrays(result)
    layout, own = _final_layout(_slots(arrays), result, {"fingerprint": fingerprint})
    _write(file, layout, arrays)
    layout.finish(file, own)


class ResultWriter:
    """A result of `count` signals, whose arrays are shaped like those of `sample`, which is any part of it.

    Arrays with a row per signal have a known size, so each part goes straight to its final place. The lines are
    counted only at the end, and follow them.
    """

    def __init__(self, file: BinaryIO, count: int, sample: Result) -> None:
        self._file = file
        shared = schema.shared_arrays(sample)
        self._slots = _slots(shared) + _slots(_signal_arrays(0, sample), count)
        self._layout = lay_out(self._slots)
        self.offsets = list(self._layout.offsets.values())
        _write(file, self._layout, shared)

    def write(self, first: int, part: Result) -> Placed:
        return _write(self._file, self._layout, _signal_arrays(first, part), first)

    def finish(self, parts: Callable[[], Iterable[Result]], fingerprint: str) -> None:
        """`parts()` goes through every part again, in order; their spectra are not needed."""
        first = lines = 0
        failures: dict[int, str] = {}
        used, processes = set(), 0
        columns: dict[str, np.ndarray] = {}
        for part in parts():
            if part.processes:
                columns, processes = schema.process_arrays(part), processes + len(part.processes["index"])
            failures |= {first + row: reason for row, reason in part.failures.items()}
            used.add(part.device)
            first, lines = first + part.count, lines + len(part.lines["index"])
        failed = schema.failure_arrays(failures)
        slots = self._slots + _slots(failed) + _slots(schema.line_arrays(part), lines) + _slots(columns, processes)
        layout, own = _final_layout(slots, part, {"device": devices(used), "fingerprint": fingerprint})
        assert self._layout.offsets.items() <= layout.offsets.items()

        _write(self._file, layout, failed)
        first = lines = processes = 0
        for part in parts():
            if part.processes:
                _write(self._file, layout, schema.process_arrays(part, first), processes)
                processes += len(part.processes["index"])
            _write(self._file, layout, schema.line_arrays(part) | {"lines/index": part.lines["index"] + first}, lines)
            first, lines = first + part.count, lines + len(part.lines["index"])
        layout.finish(self._file, own)


def _signal_arrays(first: int, part: Result) -> dict[str, np.ndarray]:
    return {"signal": np.arange(first, first + part.count)} | schema.signal_arrays(part)


def _slots(arrays: dict[str, np.ndarray], rows: int | None = None) -> tuple[Slot, ...]:
    return tuple(
        Slot(name, (len(array) if rows is None else rows, *array.shape[1:]), array.dtype, schema.dimensions(name))
        for name, array in arrays.items()
    )


def _final_layout(slots: tuple[Slot, ...], sample: Result, more: dict[str, str]) -> tuple[FileLayout, list[Attribute]]:
    """The layout, which other results may share, and the attributes that are left for this one alone."""
    header, flat = sample.header, schema.attributes(sample) | more
    own = [Attribute("/", name, flat.pop(name)) for name in _OWN_ATTRIBUTES]
    units = dict.fromkeys(("spectrum", "lines/amplitude"), header.amplitude_unit)
    if header.dictionary is None:
        units |= dict.fromkeys(("frequency", "lines/frequency"), header.frequency_unit)
    shared = [Attribute("/", *item) for item in flat.items()]
    shared += [Attribute(slot.name, "units", units[slot.name]) for slot in slots if slot.name in units]
    return lay_out(slots, tuple(shared)), own


def _write(file: BinaryIO, layout: FileLayout, arrays: dict[str, np.ndarray], first: int = 0) -> Placed:
    return [layout.write(file, name, array, first) for name, array in arrays.items() if array.size]
