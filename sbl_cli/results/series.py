"""Files of samples: a fit, a residual or a prediction, as .npy, HDF5, CSV or WAV."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.results.files import OutputError, Target
from sbl_cli.results.hdf5 import Attribute, Slot, lay_out
from sbl_cli.results.result import Header
from sbl_cli.version import __version__

_TAG = "sbl fit"

_BLOCK = 1 << 19
_MOST_CHANNELS = 1024  # libsndfile's limit
_LARGEST_WAV = 2**32 - 2**16  # bytes; beyond them the file is RF64


@dataclass(frozen=True, kw_only=True)
class Form:
    """shape, axis: of the array, and its time axis. times: of the samples, unless they are even from sample `start`."""

    header: Header
    shape: tuple[int, ...]
    axis: int
    start: int = 0
    times: np.ndarray | None = None

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.length

    def times_of(self, part: slice) -> np.ndarray:
        if self.times is not None:
            return self.times[part]
        return (self.start + np.arange(*part.indices(self.length))) / (self.header.sample_rate or 1.0)

    def blocks(self, rows: int) -> Iterator[slice]:
        """Runs of samples that are small enough to hold for that many rows."""
        size = max(_BLOCK // rows, 1)
        return (slice(low, low + size) for low in range(0, self.length, size))


class Scratch:
    """A (rows, length) array in a file with no name, which is filled in any order and then read in blocks."""

    def __init__(self, folder: Path, form: Form) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.shape, self.dtype = (form.rows, form.length), np.dtype(float if form.header.real else complex)

    def put(self, row: int, first: int, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        for k, run in enumerate([values] if values.shape[1] == self.shape[1] else values):
            self._file.seek(((row + k) * self.shape[1] + first) * self.dtype.itemsize)
            self._file.write(run.data)

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        """Through a mapping of its own, which takes the pages that were read with it when it goes."""
        self._file.flush()
        return np.array(np.memmap(self._file, self.dtype, "r", shape=self.shape)[index])

    def close(self) -> None:
        with suppress(OSError):  # what a full disk did not take is no longer wanted
            self._file.close()


Series = Mapping[str, np.ndarray | Scratch]
"""Named (rows, length) arrays. The first is the signal, and only HDF5 and CSV hold the others."""


def series_target(path: Path, *, force: bool, inputs: frozenset[tuple[int, int]], option: str = "-o") -> Target:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"{path}: samples are written as .npy, .h5, .csv or .wav; use one of these endings")
    target = Target(path, _objection, force, inputs, option)
    target.check()
    return target


def check_form(path: Path, form: Form) -> None:
    """Refuse what the path's format cannot hold."""
    if path.suffix.lower() != ".wav":
        return
    header, rate = form.header, form.header.sample_rate or 0
    if (
        form.times is not None
        or header.frequency_unit != "Hz"
        or not 1 <= rate < 2**31
        or abs(rate - round(rate)) > 1e-6
    ):
        raise UsageError(
            f"{path}: WAV needs even samples at a whole number of Hz; give --fs, or write .npy, .h5 or .csv"
        )
    if form.rows * (1 if header.real else 2) > _MOST_CHANNELS:
        raise UsageError(f"{path}: WAV holds at most {_MOST_CHANNELS:,} channels; write .npy or .h5")


def write_series(target: Target, form: Form, series: Series) -> list[str]:
    """Returns what the user should know of the file."""
    with target.writing() as file:
        notes = _WRITERS[target.path.suffix.lower()](file, form, series)
    return [f"{target.path} {note}" for note in notes]


def _in_order(form: Form, values: np.ndarray | Scratch) -> Iterator[np.ndarray]:
    """Blocks that follow one another in the row-major order of the form's shape."""
    inner = math.prod(form.shape[form.axis + 1 :])
    size = inner * max(_BLOCK // (inner * form.length), 1)
    for row in range(0, form.rows, size):
        for part in form.blocks(inner):
            block = values[slice(row, row + size), part]
            yield np.ascontiguousarray(block.reshape(-1, inner, block.shape[1]).swapaxes(1, 2))


def _npy(file: BinaryIO, form: Form, series: Series) -> list[str]:
    signal = next(iter(series.values()))
    np.lib.format.write_array_header_1_0(file, {"descr": signal.dtype.str, "fortran_order": False, "shape": form.shape})
    file.writelines(block.data for block in _in_order(form, signal))
    return []


def _hdf5(file: BinaryIO, form: Form, series: Series) -> list[str]:
    header, slots = form.header, [Slot(name, form.shape, values.dtype) for name, values in series.items()]
    layout = lay_out((*slots, *[Slot("time", (form.length,), np.dtype(float))] * (form.times is not None)))
    attributes = [Attribute("/", "program", _TAG), Attribute("/", "version", __version__)]
    for name, values in series.items():
        file.seek(layout.offsets[name])
        file.writelines(block.data for block in _in_order(form, values))
        attributes.append(Attribute(name, "units", header.amplitude_unit))
    if form.times is not None:
        layout.write(file, "time", form.times)
        attributes.append(Attribute("time", "units", header.time_unit))
    elif header.sample_rate and header.frequency_unit == "Hz":
        attributes.append(Attribute(slots[0].name, "sample_rate", header.sample_rate))
    elif header.sample_rate:
        attributes.append(Attribute(slots[0].name, "dt", f"{1 / header.sample_rate!r} {header.time_unit}"))
    if header.centre_frequency and header.frequency_unit == "Hz":
        attributes.append(Attribute(slots[0].name, "centre_frequency", header.centre_frequency))
    layout.finish(file, attributes)
    return []


def _csv(file: BinaryIO, form: Form, series: Series) -> list[str]:
    """A column for each row, or two for its real and imaginary parts. A gap is an empty cell."""
    from sbl_cli.results.text import csv_cell

    header = form.header
    names = ["sample" if header.time_unit == "sample" else f"time ({header.time_unit})"]
    unit = f" ({header.amplitude_unit})" if header.amplitude_unit else ""
    for name, values in series.items():
        parts = ("_real", "_imag") if values.dtype.kind == "c" else ("",)
        names += [name + f"_{row}" * (form.rows > 1) + part + unit for row in range(form.rows) for part in parts]
    file.write((",".join(map(csv_cell, names)) + "\n").encode())
    for part in form.blocks(8 * len(names)):  # text takes that much more room
        table = np.column_stack([form.times_of(part), *(_channels(values, part) for values in series.values())])
        rows = zip(*(map(repr, column) for column in table.T.tolist()), strict=True)
        file.write("".join(",".join(row) + "\n" for row in rows).replace("nan", "").encode())
    return []


def _wav(file: BinaryIO, form: Form, series: Series) -> list[str]:
    """In floating point, which holds any level, so that nothing is clipped or rounded to a coarser step."""
    import soundfile

    signal, peak, gaps = next(iter(series.values())), 0.0, 0
    channels, rate = form.rows * (1 if form.header.real else 2), round(form.header.sample_rate or 1)
    kind = "WAV" if 4 * channels * form.length < _LARGEST_WAV else "RF64"
    try:
        with soundfile.SoundFile(file.fileno(), "w", rate, channels, "FLOAT", format=kind, closefd=False) as sound:
            sound.software = _TAG
            for part in form.blocks(channels):
                block = _channels(signal, part)
                missing = ~np.isfinite(block)
                block = np.where(missing, 0, block)
                peak, gaps = max(peak, float(abs(block).max())), gaps + int(missing.any(axis=1).sum())
                sound.write(block)
    except soundfile.SoundFileError as error:
        raise OSError(str(error)) from error
    if peak > np.finfo(np.float32).max.item():
        raise OutputError(f"samples of {peak:.3g} are too large for WAV; write .npy, .h5 or .csv")
    notes = [f"peaks at {peak:.3g} times full scale; it is not clipped, but a player would clip it"] * (peak > 1)
    return notes + [f"has zeros at its {gaps:,} missing samples, since WAV cannot mark them"] * (gaps > 0)


def _channels(values: np.ndarray | Scratch, part: slice) -> np.ndarray:
    """(samples, rows) real numbers, with a complex row as two."""
    return np.ascontiguousarray(values[slice(None), part].T).view(float)


_WRITERS: dict[str, Callable[[BinaryIO, Form, Series], list[str]]] = {
    ".npy": _npy,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".csv": _csv,
    ".wav": _wav,
}


def _objection(path: Path) -> str | None:
    """HDF5 and WAV carry a tag. The other formats have no place for one, so they are always kept."""
    import h5py

    with suppress(OSError, RuntimeError):
        if path.suffix.lower() == ".wav":
            import soundfile

            with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
                tag = sound.software
        else:
            with h5py.File(path) as file:
                tag = str(file.attrs.get("program"))
        if tag.startswith(_TAG):
            return None
    return "exists, and does not carry the tag of a fit that sbl wrote"
