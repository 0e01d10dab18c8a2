"""The netCDF conventions for packed and missing values, which HDF5 files follow too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sbl_cli.readers.contents import Index, Variable, as_samples, as_text

_KEYS = ("scale_factor", "add_offset", "_fillvalue", "missing_value", "valid_range", "valid_min", "valid_max")
_UNIT_KEYS = ("units", "unit", "yunits")


def unpacked(variable: Variable, attributes: Mapping[str, Any], fill: Any = None) -> Variable:
    """stored·scale_factor + add_offset, with NaN for fill values and those out of the valid range, and the unit."""
    spelled = {name.lower(): name for name in attributes if isinstance(name, str)}
    unit = next((as_text(attributes[spelled[key]]) for key in _UNIT_KEYS if key in spelled), None)
    variable = replace(variable, unit=unit or None)
    if variable.kind != "number" or (fill is None and spelled.keys().isdisjoint((*_KEYS, "_unsigned"))):
        return variable

    def numbers(key: str) -> list[Any]:
        values = np.ravel(attributes[spelled[key]] if key in spelled else [])
        return list(values.astype(float) if values.dtype.kind in "SUO" else values)

    def load(index: Index) -> np.ndarray:
        stored = variable.load(index)
        missing = np.zeros(stored.shape, bool)
        for value in [*numbers("_fillvalue"), *numbers("missing_value"), *([] if fill is None else [fill])]:
            if value.dtype.names is None:
                missing |= stored == (value.astype(stored.dtype) if stored.dtype.kind == "f" else value)
        if stored.dtype.kind == "i" and "_unsigned" in spelled and as_text(attributes[spelled["_unsigned"]]) == "true":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        elif stored.dtype.kind != "c":
            missing |= _out_of_range(stored, numbers("valid_range"), numbers("valid_min"), numbers("valid_max"))
        scale, offset = numbers("scale_factor"), numbers("add_offset")
        if scale or offset:
            stored = as_samples(stored) * np.float64(scale[0] if scale else 1) + np.float64(offset[0] if offset else 0)
        # Without gaps, integers stay as they are: times in nanoseconds need all of their digits.
        return np.where(missing, np.nan, as_samples(stored)) if missing.any() else stored

    return replace(variable, load=load)


def _out_of_range(stored: np.ndarray, both: list[Any], low: list[Any], high: list[Any]) -> np.ndarray:
    outside = np.zeros(stored.shape, bool)
    for bounds, beyond in ((both[:1] + low, np.less), (both[1:2] + high, np.greater)):
        for bound in bounds:
            if bound.dtype.kind != "f" or stored.dtype.kind == "f":  # else the bound is on the unpacked values
                outside |= beyond(stored, bound)
    return outside
