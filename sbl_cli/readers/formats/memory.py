"""NumPy's types as variables: plain arrays, complex numbers stored as records, and tables of records."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sbl_cli.readers import names
from sbl_cli.readers.contents import Contents, Index, Load, Variable, as_complex, as_samples, kind_of
from sbl_cli.readers.faults import Unreadable
from sbl_cli.settings import Selection


def array_contents(data: Any, beside: dict[str, ArrayLike | None], selection: Selection) -> tuple[Contents, Selection]:
    """What an array or a labelled object holds, and the selection that reads it as its user means it.

    beside: the arrays of `times`, `errors` and `groups`, or None.
    """
    if type(data).__name__ in ("DataFrame", "Series") or any(hasattr(data, name) for name in ("coords", "iloc")):
        from sbl_cli.readers.formats.frames import labelled_contents

        contents, selection = labelled_contents(data, selection)
    else:
        contents = Contents("array", array_variables("", _as_array(data)))
    chosen: dict[str, Any] = {}
    for name, given in beside.items():
        if given is not None:
            values = values.astype(str) if (values := _as_array(given)).dtype == object else values
            contents.variables = [v for v in contents.variables if v.name != name] + array_variables(name, values)
            chosen["time" if name == "times" else name] = name
    return contents, replace(selection, **chosen) if chosen else selection


def array_variables(name: str, array: np.ndarray) -> list[Variable]:
    """They load views, which are read-only since the array may be a caller's."""
    array = array.view()
    array.flags.writeable = False
    return typed_variables(name, array.shape, array.dtype, lambda index: np.asarray(array[index]))


def range_variable(name: str, base: float, limit: float, step: float) -> Variable:
    """Octave's base:step:limit, which it saves as those three numbers."""

    def load(index: Index) -> np.ndarray:
        return base + step * np.arange(index[1].start, index[1].stop)[None]

    return Variable(
        dataset=name, shape=(1, max(0, int((limit - base) / step * (1 + 1e-14)) + 1)), stored="range", load=load
    )


def typed_variables(name: str, shape: tuple[int, ...], dtype: np.dtype, load: Load) -> list[Variable]:
    """One variable, or one for each field of a record that is not a complex number."""
    whole = Variable(dataset=name, shape=shape, stored=_type_name(dtype), kind=kind_of(dtype), load=load)
    fields = dtype.names or ()
    if len(fields) == 2 and all(dtype[field].kind in "iuf" for field in fields):
        for real, imag in permutations(fields):
            if names.are_parts(real, imag):
                return [_complex(whole, real, imag, dtype[real])]
    return [_field(whole, field, dtype[field]) for field in fields] or [whole]


def _as_array(values: ArrayLike) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray) and kind_of(values.dtype) == "number":
        return np.where(np.ma.getmaskarray(values), np.nan, as_samples(values.data))
    if isinstance(values, list | tuple) and {np.ma.MaskedArray, list, tuple}.intersection(map(type, values)):
        values = [_as_array(row) for row in values]
    try:
        return np.asarray(values)
    except ValueError:
        raise Unreadable("has rows of different lengths; pad the short ones with NaN") from None


@cache
def _type_name(dtype: np.dtype) -> str:
    return "text" if kind_of(dtype) == "text" else dtype.name


def _complex(whole: Variable, real: str, imag: str, part: np.dtype) -> Variable:
    def load(index: Index) -> np.ndarray:
        records = whole.load(index)
        return as_complex(records[real], records[imag])

    return replace(whole, kind="number", stored=f"complex {part.name}", load=load)


def _field(whole: Variable, field: str, dtype: np.dtype) -> Variable:
    rank = len(whole.shape)
    return replace(
        whole,
        column=field,
        shape=whole.shape + dtype.shape,
        stored=_type_name(dtype.base),
        kind=kind_of(dtype.base),
        load=lambda index: whole.load(index[:rank])[field][(slice(None),) * rank + index[rank:]],
    )
