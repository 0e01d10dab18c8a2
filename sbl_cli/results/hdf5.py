"""Lay out an HDF5 file in memory, so that its arrays can be written with plain file calls.

The HDF5 library does not survive a kill or a full disk while it holds a file open. Here it never touches the disk:
it only decides where each contiguous array lies and produces the few kilobytes of metadata around them. The same
datasets added in the same order lie at the same places, which is what lets an interrupted file be continued.

The low-level h5py calls are five times as fast as the high-level ones, which counts when there are many small files.
"""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, BinaryIO

import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5g, h5p, h5s, h5t

# netCDF's name for a dimension scale that has no values of its own.
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable."


class Layout:
    """Add arrays and attributes, `write` each array's values, and end with `finish`."""

    def __init__(self) -> None:
        self.offsets: dict[str, int] = {}
        self._metadata = _Patches()
        self._file = h5py.File(self._metadata, "w")
        self._datasets: dict[str, h5d.DatasetID] = {}
        self._groups = {""}
        self._scales: dict[str, h5d.DatasetID] = {}
        self._dimensions: dict[str, tuple[str, ...]] = {}

    def add(self, name: str, shape: tuple[int, ...], dtype: np.dtype, dimensions: tuple[str, ...] = ()) -> None:
        """Reserve an array. One that is named after its only dimension is that dimension's scale."""
        dataset = self._datasets[name] = self._create(name, shape, dtype, _reserving())
        self.offsets[name] = dataset.get_offset() or 0
        if dimensions == (name,):
            h5ds.set_scale(dataset, name.encode())
            self._scales[name] = dataset
        else:
            self._dimensions[name] = dimensions

    def label(self, name: str, attributes: Mapping[str, Any]) -> None:
        """Set the attributes, other than None, of an array or a group ("/" for the file)."""
        owner = self._datasets.get(name) or h5g.open(self._file.id, name.encode())
        for key, value in attributes.items():
            if value is None:
                continue
            if isinstance(value, str):
                array = np.array(value.encode(errors="backslashreplace"), dtype=h5py.string_dtype())
            else:
                array = np.asarray(value)
            h5a.create(owner, key.encode(), _type(array.dtype), _space(array.shape)).write(array)

    def finish(self, file: BinaryIO) -> None:
        """Write the metadata. Until then the file is not HDF5 at all, so that a part never passes for the whole."""
        for name, dimensions in self._dimensions.items():
            dataset = self._datasets[name]
            for axis, dimension in enumerate(dimensions):
                if dimension not in self._scales:
                    self._scales[dimension] = self._create(dimension, (dataset.shape[axis],), np.dtype("f4"), None)
                    h5ds.set_scale(self._scales[dimension], _BARE_DIMENSION)
                h5ds.attach_scale(dataset, self._scales[dimension], axis)
        self.close()
        for offset, data in self._metadata.patches:
            file.seek(offset)
            file.write(data)
        file.truncate(self._metadata.size)
        file.flush()

    def close(self) -> None:
        self._file.close()

    def _create(self, name: str, shape: tuple[int, ...], dtype: np.dtype, plist: Any) -> h5d.DatasetID:
        group = name.rpartition("/")[0]
        if group not in self._groups:
            h5g.create(self._file.id, group.encode())
            self._groups.add(group)
        return h5d.create(self._file.id, name.encode(), _type(dtype), _space(shape), dcpl=plist)


def write(file: BinaryIO, offset: int, values: np.ndarray) -> None:
    file.seek(offset)
    file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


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


def _space(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape)


class _Patches(io.RawIOBase):
    """A file of any size that keeps only the bytes written to it, and reads as zeros elsewhere."""

    def __init__(self) -> None:
        self.patches: list[tuple[int, bytes]] = []
        self.size = self._position = 0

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
            low, high = max(start, offset), min(stop, offset + len(data))
            if low < high:
                content[low - start : high - start] = data[low - offset : high - offset]
        memoryview(buffer).cast("B")[:] = content
        self._position = stop
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size
