"""MATLAB's formats before v7.3, which is HDF5. A variable is read whole, and only when it is needed."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy.io

from sbl_cli.readers.contents import MATLAB_NUMBERS, Contents, Variable
from sbl_cli.readers.faults import Unreadable, parsing, require_memory
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.matlab_tags import check_tags
from sbl_cli.readers.formats.memory import array_variables


def read(file: File) -> Contents:
    version, _ = scipy.io.matlab.matfile_version(file.stream)
    if version == 2:  # v7.3, which gets here only if its HDF5 part is missing
        raise Unreadable.cut_short()
    if version == 1:
        check_tags(file.stream, file.size)
    lock = threading.Lock()

    @cache
    def value(name: str, size: int) -> Any:
        require_memory(32 * size, f"{size:,} values in {name}", "save it with -v7.3, which can be read in parts")
        with (
            lock,
            parsing(),
            warnings.catch_warnings(action="error"),
        ):  # SciPy only warns of a variable that it cannot read
            return scipy.io.loadmat(file.stream, variable_names=[name])[name]

    def listed(name: str, shape: tuple[int, ...], matlab_class: str) -> Iterator[Variable]:
        size = math.prod(shape)
        if matlab_class in ("struct", "cell"):
            yield from _members(name, value(name, size))
        elif not name.startswith("__"):
            yield Variable(
                dataset=name,
                shape=tuple(map(int, shape)),
                stored=matlab_class,
                kind="number" if matlab_class.startswith(MATLAB_NUMBERS) else "other",
                load=lambda index: np.array(value(name, size)[index]),
                axis=0,
            )

    entries = scipy.io.whosmat(file.stream, chars_as_strings=False)
    return Contents("MATLAB", [variable for entry in entries for variable in listed(*entry)])


def _members(name: str, value: Any) -> Iterator[Variable]:
    """A struct's fields as name/field, and the elements of a cell or struct array as name/1, name/2 and so on."""
    if type(value) is not np.ndarray:  # sparse, or an object of some class
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _members(f"{name}/{field}", value[field].item())
    elif value.dtype.hasobject:
        for k, element in enumerate(value.ravel(order="F")):
            yield from _members(f"{name}/{k + 1}", np.array(element) if value.dtype.names else element)
    else:
        yield from (replace(variable, axis=0) for variable in array_variables(name, value))
