"""pandas and xarray objects, and Parquet files, which pandas reads."""

from __future__ import annotations

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from sbl_cli.readers.contents import Contents, Variable
from sbl_cli.readers.dates import CLOCK, DATE
from sbl_cli.readers.faults import Unreadable, require_memory
from sbl_cli.readers.formats.columns import column, tidied
from sbl_cli.readers.formats.conventions import described
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.memory import typed_variables
from sbl_cli.readers.roles import times_among
from sbl_cli.settings import SHORTEST, Selection


def read(file: File) -> Contents:
    if not find_spec("pyarrow"):
        raise Unreadable("is a Parquet file, which needs PyArrow; install it with: pip install pyarrow")
    from pyarrow import parquet

    stored = parquet.ParquetFile(file.stream)
    size = stored.metadata.num_rows * stored.metadata.num_columns
    require_memory(32 * size, f"{size:,} values", "save it as .npy or HDF5")
    contents = _frame("Parquet", stored.read(use_threads=False).to_pandas(use_threads=False))
    file.release()
    contents.variables = [replace(v, is_index=False) for v in contents.variables]  # in a file, uneven times need --time
    return contents


def labelled_contents(data: Any, selection: Selection) -> tuple[Contents, Selection]:
    """What an object holds, and the selection under which each column of a frame is a signal."""
    if hasattr(data, "coords"):
        return _xarray(data, selection)
    if not hasattr(data, "columns"):
        data = data if isinstance(data, pd.Series) else pd.Series(data.to_numpy())
        name = "values" if data.name is None else str(data.name).strip(" /")
        return _frame("Series", data.to_frame(name)), replace(selection, column=selection.column or name)
    if not isinstance(data, pd.DataFrame):  # that of another library
        data = pd.DataFrame({name: data[name].to_numpy() for name in data.columns})
    if selection.axis in (1, -1):
        rows = _variable("", data.apply(_values).to_numpy(), ("index", "columns"))
        return Contents("DataFrame", [rows, *_index(data.columns, "columns")]), selection
    if selection.axis is None and len(data) < SHORTEST:
        raise Unreadable(
            f"has only {len(data)} rows; take each row as a signal with --axis 1, or each column with --axis 0"
        )
    return _frame("DataFrame", data), replace(selection, axis=selection.axis or 0)


def _frame(kind: str, frame: pd.DataFrame) -> Contents:
    contents = Contents(kind, [])
    frame = frame.reset_index(allow_duplicates=True) if frame.index.nlevels > 1 else frame
    columns = [_column(str(name), k + 1, cells, contents.notes) for k, (name, cells) in enumerate(frame.items())]
    contents.variables = tidied(columns)
    if frame.index.dtype.kind not in "iu" or frame.index.name or not times_among(contents.variables):
        contents.variables += _index(frame.index, str(frame.index.name or "index"))
    return contents


def _column(name: str, number: int, cells: Any, notes: list[str]) -> Variable:
    values = _values(cells)
    first = next(filter(None, values), "") if values.dtype == object else ""
    dated = values.dtype.kind in "Mm" or DATE.fullmatch(first) or CLOCK.fullmatch(first)
    kind = "date" if dated else "text" if values.dtype == object else "number"
    variable = column(name, number, len(values), kind, lambda: values, notes)
    return replace(variable, unit="UTC") if _zoned(cells) else variable


def _zoned(cells: Any) -> bool:
    return bool(getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None))


def _index(index: pd.Index, name: str) -> list[Variable]:
    """The times that an index gives. Labels give none, and nor do row numbers unless some rows were dropped."""
    if index.dtype.kind in "iu" and not index.name:
        steps = np.diff(np.asarray(index, float))
        if (steps == 1).all() or not (steps > 0).all():
            return []
    variable = _column(name, 0, index, [])
    return [] if variable.kind == "text" else [replace(variable, aliases=(), is_time=True, is_index=True)]


def _values(cells: Any) -> np.ndarray:
    """Numbers with NaN at gaps, dates in UTC, or text."""
    array = cells.infer_objects().array
    array = array.to_timestamp() if isinstance(array.dtype, pd.PeriodDtype) else array
    if array.dtype.kind in "Mm":
        return np.asarray(pd.DatetimeIndex(array).tz_convert(None) if _zoned(array) else array)
    if array.dtype.kind in "biuf" and array.isna().any():
        return np.asarray(array.to_numpy(np.float32 if array.dtype == "float32" else float, na_value=np.nan))
    if array.dtype.kind in "biufc":
        return np.asarray(array)
    if pd.api.types.infer_dtype(np.asarray(array)) in ("decimal", "floating", "integer", "mixed-integer-float"):
        return np.asarray(pd.to_numeric(np.asarray(array)), float)
    return np.array(["" if gap else str(cell) for cell, gap in zip(array, array.isna(), strict=True)], object)


def _xarray(data: Any, selection: Selection) -> tuple[Contents, Selection]:
    if hasattr(data, "data_vars"):
        arrays = dict(data.data_vars)
    else:
        arrays = {data.name or "": data}
        for dimension, index in data.indexes.items():
            if data.ndim > 1 and selection.column in (labels := list(map(str, index))):
                return _xarray(
                    data.isel({dimension: labels.index(selection.column)}, drop=True), replace(selection, column=None)
                )
        selection = replace(selection, dataset=selection.dataset or str(data.name or "") or None)
    variables = []
    for name, array in (arrays | dict(data.coords)).items():
        values, attributes = array.variable, dict(array.attrs)
        if values.dtype == object and values.size and (calendar := getattr(values.values.flat[0], "calendar", None)):
            seconds = (values.values - values.values.flat[0]).astype("m8[us]") / np.timedelta64(1, "s")
            values, attributes = seconds, attributes | {"units": "seconds since its start", "calendar": calendar}
        variable = described(_variable(str(name), values, tuple(map(str, array.dims))), attributes)
        labels_axis = name in data.indexes and variable.kind in ("number", "date")
        variable = replace(
            variable, scopes=(attributes, data.attrs), auxiliary=name not in arrays, is_index=labels_axis
        )
        variables.append(replace(variable, unit="UTC") if values.dtype.kind == "M" else variable)
    return Contents("xarray", variables), selection


def _variable(name: str, array: Any, dimensions: tuple[str, ...]) -> Variable:
    """An array that may still be on disk is read in parts."""
    dtype = array.dtype if isinstance(array.dtype, np.dtype) else np.asarray(array).dtype
    return replace(
        typed_variables(name, array.shape, dtype, lambda index: np.array(array[index]))[0], dimensions=dimensions
    )
