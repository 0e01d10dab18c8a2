"""Classic netCDF, which xarray writes where the netCDF4 package is absent."""

from __future__ import annotations

import mmap
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.io

from sbl_cli.readers.contents import Contents, Index, Variable
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.memory import typed_variables
from sbl_cli.readers.formats.packing import unpacked

_BAND = 2**24  # mapped bytes that are let go of together


def read(file: File) -> Contents:
    dataset = scipy.io.netcdf_file(file.stream, mmap=True)
    file.stack.callback(dataset.close)
    return Contents("netCDF-3", [_variable(dataset, name) for name in dataset.variables])


def _variable(dataset: Any, name: str) -> Variable:
    """No view of the mapped file is kept, since SciPy could then not close it."""

    def load(index: Index) -> np.ndarray:
        view = dataset.variables[name].data[(*index, ...)]
        block, rows = np.empty(view.shape, view.dtype), max(1, _BAND // max(1, *view.strides, 1))
        for band in [slice(k, k + rows) for k in range(0, len(view), rows)] if index else [...]:
            block[band] = view[band]
            if hasattr(mmap, "MADV_DONTNEED"):
                dataset._mm.madvise(mmap.MADV_DONTNEED)
        return block

    stored = dataset.variables[name]
    (variable,) = typed_variables(name, stored.data.shape, stored.data.dtype, load)
    return replace(
        unpacked(variable, stored._attributes, _default_fill(stored.data.dtype)),
        scopes=(stored._attributes, dataset._attributes),
        dimensions=stored.dimensions,
        auxiliary=name in dataset.dimensions,
    )


def _default_fill(dtype: np.dtype) -> np.generic | None:
    """What netCDF leaves in samples that were never written."""
    fill = {"i2": -32767, "i4": -2147483647, "f4": 15 * 2.0**119, "f8": 15 * 2.0**119}.get(dtype.str[1:])
    return None if fill is None else dtype.type(fill)
