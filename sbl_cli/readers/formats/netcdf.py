"""netCDF, classic or netCDF-4."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import netCDF4
import numpy as np

from sbl_cli.readers.contents import Contents, Index, Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.conventions import unpacked
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.memory import typed_variables
from sbl_cli.readers.formats.netcdf_header import header_size

_LOCK = threading.Lock()  # the library is not thread-safe


def read(file: File, classic: bool = True) -> Contents:
    header = header_size(file.stream, file.size) if classic else 0
    with _LOCK:
        # An absolute path is never taken for a URL, and Latin-1 passes on its bytes whatever they are.
        root = netCDF4.Dataset(os.fsencode(file.path.absolute()).decode("latin-1"), encoding="latin-1")
        file.stack.callback(root.close)
        root.set_auto_maskandscale(False)  # which fails on complex numbers, and misplaces unpacked ranges
        root.set_auto_chartostring(False)
        if (
            classic
            and (size := header + sum(int(v.size) * v.dtype.itemsize for v in root.variables.values())) > file.size
        ):
            raise Unreadable.cut_short(size, file.size)  # the library would read the rest as zeros
        return Contents("netCDF-3" if classic else "netCDF-4", list(_group(root, ())))


def _group(group: Any, outer: tuple[dict[str, Any], ...]) -> Iterator[Variable]:
    scopes = (vars(group), *outer)
    for stored in group.variables.values():
        yield from _variables(stored, (vars(stored), *scopes))
    for inner in group.groups.values():
        yield from _group(inner, scopes)


def _variables(stored: Any, scopes: tuple[dict[str, Any], ...]) -> Iterator[Variable]:
    def load(index: Index) -> np.ndarray:
        with _LOCK:
            return np.asarray(stored[index])

    name, *dimensions = (f"{part.group().path}/{part.name}".lstrip("/") for part in (stored, *stored.get_dims()))
    dtype = np.dtype(
        object if isinstance(stored.datatype, netCDF4.VLType) and stored.dtype is not str else stored.dtype
    )
    # Unwritten samples hold a default. For bytes, and with _Unsigned, that is a usual value.
    has_default = dtype.itemsize > 1 and scopes[0].keys().isdisjoint(("_FillValue", "_Unsigned"))
    fill = dtype.type(netCDF4.default_fillvals[dtype.str[1:]]) if has_default and dtype.kind in "iuf" else None
    for variable in typed_variables(name, stored.shape, dtype, load):
        labels = tuple(dimensions) if variable.shape == stored.shape else ()
        yield replace(unpacked(variable, scopes[0], fill), scopes=scopes, dimensions=labels, auxiliary=name in labels)
