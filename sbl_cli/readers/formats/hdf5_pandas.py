"""A DataFrame or Series from `to_hdf`, in its default layout: an index, and blocks of columns with their names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from sbl_cli.readers.contents import Variable
from sbl_cli.readers.text import as_text


def pandas_variables(name: str, stored: list[Variable]) -> Iterator[Variable]:
    parts = {v.leaf: v for v in stored}
    for leaf, variable in parts.items():
        if leaf in ("index", "axis1"):
            yield _column(name, as_text(variable.scopes[0].get("name", "N.")), _dated(variable, "kind"))
        elif leaf == "values":
            yield replace(variable, dataset=name, column="values")
        elif leaf.endswith("_values") and len(variable.shape) == 2:
            block = _dated(variable, "value_type")
            for k, label in enumerate(parts[leaf.replace("_values", "_items")].whole()):
                yield _column(name, as_text(label), block.column_at(k))


def _column(name: str, label: str, variable: Variable) -> Variable:
    return replace(variable, dataset=name, column="index" if label == "N." else label)  # "N." is a pickled None


def _dated(variable: Variable, attribute: str) -> Variable:
    """Dates and durations are stored as integers, with their type in an attribute."""
    match = re.match(r"(datetime64|timedelta64)(?:\[(\w+))?", as_text(variable.scopes[0].get(attribute)))
    if not match:
        return variable
    dtype = f"{match[1]}[{match[2] or 'ns'}]"
    return replace(variable, kind="date", stored=dtype, load=lambda index: variable.load(index).astype(dtype))
