"""Write the result file, a run of signals at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np

from sbl_cli.results import hdf5, schema
from sbl_cli.results.result import Result
from sbl_cli.results.rows import devices

Placed = list[tuple[int, np.ndarray]]
"""Arrays, each with the offset in the file that it was written at."""


class ResultWriter:
    """A result of `count` signals, whose arrays are shaped like those of `sample`, which is any part of it.

    Arrays with a row per signal have a known size, so each part goes straight to its final place. The lines are
    counted only at the end, and follow them.
    """

    def __init__(self, file: BinaryIO, count: int, sample: Result) -> None:
        self._file, self._sample = file, sample
        self._layout = hdf5.Layout()
        self._types: dict[str, np.dtype] = {}
        self._add_whole(schema.shared_arrays(sample))
        self._reserve(count, self._signal_arrays(0, sample))
        self.offsets = list(self._layout.offsets.values())

    def write(self, first: int, part: Result) -> Placed:
        return self._write(first, self._signal_arrays(first, part))

    def finish(self, parts: Callable[[], Iterable[Result]], fingerprint: str) -> None:
        """`parts()` goes through every part again, in order; their spectra are not needed."""
        first = lines = 0
        failures: dict[int, str] = {}
        used = set()
        for part in parts():
            failures |= {first + row: reason for row, reason in part.failures.items()}
            used.add(part.device)
            first, lines = first + part.count, lines + len(part.lines["index"])
        self._add_whole(schema.failure_arrays(failures))
        self._reserve(lines, schema.line_arrays(self._sample))

        first = lines = 0
        for part in parts():
            self._write(lines, schema.line_arrays(part) | {"lines/index": part.lines["index"] + first})
            first, lines = first + part.count, lines + len(part.lines["index"])

        header = self._sample.header
        self._layout.label("/", schema.attributes(self._sample) | {"device": devices(used), "fingerprint": fingerprint})
        units = dict.fromkeys(("spectrum", "lines/amplitude"), header.amplitude_unit)
        if header.dictionary is None:
            units |= dict.fromkeys(("frequency", "lines/frequency"), header.frequency_unit)
        for name in units.keys() & self._types.keys():
            self._layout.label(name, {"units": units[name]})
        self._layout.finish(self._file)

    def close(self) -> None:
        self._layout.close()

    @staticmethod
    def _signal_arrays(first: int, part: Result) -> dict[str, np.ndarray]:
        return {"signal": np.arange(first, first + part.count)} | schema.signal_arrays(part)

    def _add_whole(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self._reserve(len(array), {name: array})
        self._write(0, arrays)

    def _reserve(self, rows: int, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self._layout.add(name, (rows, *array.shape[1:]), array.dtype, schema.dimensions(name))
            self._types[name] = array.dtype

    def _write(self, first: int, arrays: dict[str, np.ndarray]) -> Placed:
        placed = []
        for name, array in arrays.items():
            if array.size:
                values = np.ascontiguousarray(array, self._types[name])
                placed.append((self._layout.offsets[name] + first * values[:1].nbytes, values))
                hdf5.write(self._file, *placed[-1])
        return placed
