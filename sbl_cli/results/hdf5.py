"""Lay out an HDF5 file in memory, so that its arrays can be written with plain file calls.

The HDF5 library does not survive a kill or a full disk while it holds a file open. Here it never touches the disk:
it only decides where each contiguous array lies and produces the few kilobytes of metadata around them. The same
slots in the same order lie at the same places, whatever follows them, so an interrupted file can be continued.

The low-level h5py calls are several times as fast as the high-level ones, which counts when there are many small files.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5g, h5o, h5p, h5s, h5t

# netCDF's name for a dimension scale that has no values of its own.
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable."


class Slot(NamedTuple):
    """Room for an array. One that is named after its only dimension is that dimension's scale."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    dimensions: tuple[str, ...] = ()


class Attribute(NamedTuple):
    """Of an array or a group ("/" for the file). One whose value is None is left out."""

    owner: str
    name: str
    value: Any


@dataclass(frozen=True)
class FileLayout:
    slots: Mapping[str, Slot]
    offsets: Mapping[str, int]
    _metadata: _Patches

    def write(self, file: BinaryIO, name: str, rows: np.ndarray, first: int = 0) -> tuple[int, np.ndarray]:
        """Write an array's rows from `first` on. Returns where, and what as."""
        values = np.ascontiguousarray(rows, self.slots[name].dtype)
        offset = self.offsets[name] + first * values[:1].nbytes
        file.seek(offset)
        file.write(values.reshape(-1).view(np.uint8).data)
        return offset, values

    def finish(self, file: BinaryIO, attributes: Iterable[Attribute]) -> None:
        """Write the metadata. Until then the file is not HDF5 at all, so that a part never passes for the whole."""
        metadata = _Patches(self._metadata)
        with h5py.File(metadata, "r+") as root:
            _label(root, attributes)
        for offset, data in metadata.patches:
            file.seek(offset)
            file.write(data)
        file.truncate(metadata.size)
        file.flush()


@lru_cache(maxsize=256)
def lay_out(slots: tuple[Slot, ...], attributes: tuple[Attribute, ...] = ()) -> FileLayout:
    """Many small results differ only in their numbers, so give the attributes that they do not share to `finish`."""
    metadata = _Patches()
    with h5py.File(metadata, "w") as root:
        groups = {""}
        datasets = {}
        for slot in slots:
            if (group := slot.name.rpartition("/")[0]) not in groups:
                h5g.create(root.id, group.encode())
                groups.add(group)
            datasets[slot.name] = _create(root, slot, _reserving())
        offsets = {name: dataset.get_offset() or 0 for name, dataset in datasets.items()}
        _attach_scales(root, slots, datasets)
        _label(root, attributes)
    return FileLayout({slot.name: slot for slot in slots}, offsets, metadata)


def _create(root: h5py.File, slot: Slot, plist: h5p.PropDCID | None = None) -> h5d.DatasetID:
    return h5d.create(root.id, slot.name.encode(), _type(slot.dtype), h5s.create_simple(slot.shape), dcpl=plist)


def _attach_scales(root: h5py.File, slots: Iterable[Slot], datasets: Mapping[str, h5d.DatasetID]) -> None:
    scales = {}
    for slot in slots:
        for axis, name in enumerate(slot.dimensions):
            if name not in scales:
                scales[name] = datasets.get(name) or _create(root, Slot(name, (slot.shape[axis],), np.dtype("f4")))
                h5ds.set_scale(scales[name], name.encode() if name in datasets else _BARE_DIMENSION)
            if name != slot.name:
                h5ds.attach_scale(datasets[slot.name], scales[name], axis)


def _label(root: h5py.File, attributes: Iterable[Attribute]) -> None:
    for owner, name, value in attributes:
        if value is None:
            continue
        if isinstance(value, str):
            array = np.array(value.encode(errors="backslashreplace"), dtype=h5py.string_dtype())
        else:
            array = np.asarray(value)
        place = h5o.open(root.id, owner.encode())
        h5a.create(place, name.encode(), _type(array.dtype), h5s.create_simple(array.shape)).write(array)


@cache
def _reserving() -> h5p.PropDCID:
    plist = h5p.create(h5p.DATASET_CREATE)
    plist.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    plist.set_fill_time(h5d.FILL_TIME_NEVER)
    plist.set_obj_track_times(False)
    return plist


@cache
def _type(dtype: np.dtype) -> h5t.TypeID:
    return h5t.py_create(dtype, logical=True)


class _Patches(io.RawIOBase):
    """A file of any size that keeps only the bytes written to it, and reads as zeros elsewhere."""

    def __init__(self, original: _Patches | None = None) -> None:
        self.patches: list[tuple[int, bytes]] = original.patches.copy() if original else []
        self.size: int = original.size if original else 0
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def write(self, data: Any) -> int:
        self.patches.append((self._position, bytes(data)))
        self._position += len(data)
        self.size = max(self.size, self._position)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, self._position + len(buffer)
        content = bytearray(len(buffer))
        for offset, data in self.patches:
            if offset < stop and start < offset + len(data):
                low, high = max(start, offset), min(stop, offset + len(data))
                content[low - start : high - start] = data[low - offset : high - offset]
        memoryview(buffer).cast("B")[:] = content
        self._position = stop
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size
