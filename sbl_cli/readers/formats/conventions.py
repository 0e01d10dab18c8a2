"""The attributes of the netCDF and CF conventions, which HDF5 files and xarray objects use too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sbl_cli.readers.contents import Index, Variable, as_samples
from sbl_cli.readers.faults import parsing
from sbl_cli.readers.text import as_text

_PACKING = {"scale_factor", "add_offset", "_fillvalue", "missing_value", "valid_range", "valid_min", "valid_max"}
_YEARS = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}


def described(variable: Variable, attributes: Mapping[str, Any]) -> Variable:
    """With its unit and calendar, and whether it is declared to be time."""
    wanted = ("units", "unit", "yunits", "axis", "standard_name", "calendar")
    found = {str(name).lower(): as_text(attributes[name]) for name in attributes if str(name).lower() in wanted}
    unit = found.get("units") or found.get("unit") or found.get("yunits") or variable.unit
    is_time = found.get("axis") == "T" or found.get("standard_name") == "time" or " since " in (unit or "")
    return replace(variable, unit=unit, is_time=is_time, year=_YEARS.get(found.get("calendar", "").lower(), 365.25))


def unpacked(variable: Variable, attributes: Mapping[str, Any], fill: Any = None) -> Variable:
    """stored·scale_factor + add_offset, with NaN for fill values and those out of the valid range."""
    spelled = {str(name).lower(): name for name in attributes}
    unsigned = "_unsigned" in spelled and as_text(attributes[spelled["_unsigned"]]).lower() == "true"
    variable = described(variable, attributes)
    if variable.kind != "number" or (fill is None and not unsigned and _PACKING.isdisjoint(spelled)):
        return variable

    def numbers(key: str, like: np.dtype) -> list[Any]:
        with parsing():
            values = np.ravel(attributes[spelled[key]] if key in spelled else [])
            values = values.astype(float) if values.dtype.kind in "SUO" else values
        return list(values.astype(like) if like.kind == "u" and values.dtype.kind == "i" and unsigned else values)

    def load(index: Index) -> np.ndarray:
        stored = variable.load(index)
        if unsigned and stored.dtype.kind == "i":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        given = {key: numbers(key, stored.dtype) for key in _PACKING}
        scale, offset = np.float64([*given["scale_factor"], 1][0]), np.float64([*given["add_offset"], 0][0])
        missing = np.zeros(stored.shape, bool)
        for value in [*given["_fillvalue"], *given["missing_value"], *([] if fill is None else [fill])]:
            if value.dtype.names is None:
                missing |= stored == (value.astype(stored.dtype) if stored.dtype.kind == "f" else value)
        bounds = (
            [*given["valid_range"][:1], *given["valid_min"], -np.inf],
            [*given["valid_range"][1:], *given["valid_max"], np.inf],
        )
        if stored.dtype.kind != "c":
            low, high = _stored_range(bounds[0][0], bounds[1][0], stored.dtype, scale, offset)
            missing |= (stored < low) | (stored > high)
        stored = as_samples(stored) * scale + offset if (scale, offset) != (1, 0) else stored
        # Without gaps, integers stay as they are: times in nanoseconds need all of their digits.
        return np.where(missing, np.nan, as_samples(stored)) if missing.any() else stored

    return replace(variable, load=load)


def _stored_range(low: Any, high: Any, dtype: np.dtype, scale: float, offset: float) -> tuple[Any, Any]:
    """Floating bounds on packed integers are in unpacked units, unless the integers could not reach them then."""
    if dtype.kind == "f":
        return dtype.type(low), dtype.type(high)
    if dtype.kind == "b" or isinstance(low, np.integer) or isinstance(high, np.integer):
        return low, high
    packed = np.sort(np.rint((np.array([low, high]) - offset) / scale))
    reached = [np.iinfo(dtype).min - 1 <= bound <= np.iinfo(dtype).max + 1 for bound in packed if np.isfinite(bound)]
    narrow = high - low < 256  # hardly a range of packed values
    return tuple(packed) if all(reached) or narrow else (low, high)
