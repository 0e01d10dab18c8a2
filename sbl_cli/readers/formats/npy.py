"""NumPy's .npy. Arrays of objects are listed but never unpickled."""

from __future__ import annotations

import math
import warnings
from typing import IO, NoReturn

from numpy.lib import format as npy

from sbl_cli.readers.contents import Contents, Index, Variable, transposed
from sbl_cli.readers.faults import Unreadable, parsing
from sbl_cli.readers.formats.binary import stream_loader
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.memory import typed_variables

_PICKLED = "holds Python objects, which are never unpickled; save a plain numeric array"


def read(file: File) -> Contents:
    variables = stream_variables("", file.stream, file.size)
    if variables[0].stored == "object":
        raise Unreadable(_PICKLED)
    return Contents("NumPy array", variables)


def stream_variables(name: str, stream: IO[bytes], end: int) -> list[Variable]:
    """The array that starts at the stream's position and may reach as far as `end`."""
    with parsing(), warnings.catch_warnings(action="ignore"):  # about headers from Python 2
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        return [Variable(dataset=name, shape=shape, stored="object", kind="other", load=_refuse)]
    offset, size = stream.tell(), math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or size > end - offset:
        raise Unreadable.cut_short(size, end - offset)
    load = stream_loader(stream, offset, shape[::-1] if fortran else shape, dtype)
    return typed_variables(name, shape, dtype, transposed(load) if fortran else load)


def _refuse(index: Index) -> NoReturn:
    raise Unreadable(_PICKLED)
