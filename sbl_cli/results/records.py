"""JSON and CSV. Both format whole columns at once, since a batch has millions of numbers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import pairwise
from math import isnan

import numpy as np

from sbl_cli.results.result import Result
from sbl_cli.results.text import csv_cell

_ORDER = (
    *("atom", "frequency", "frequency_std", "amplitude", "amplitude_std", "phase", "phase_std"),
    *("decay", "decay_std", "q", "snr_db", "unresolved", "impure"),
)
_DECAY = ("decay", "decay_std", "q")
_WHOLE = ("order", "sideband")  # floats only so that they can be NaN
_LATER: tuple[str, ...] = ("shape", *_DECAY, "drift", "drift_std", "width")
_LATER += ("track", "fundamental", "order", "dbc", "overlapped", "carrier", "sideband", "spacing")
_LATER += ("false_alarm", "alias", "alias_probability")
"""In CSV these follow `noise_variance`, so that no earlier column moves. With --damped, a decay's are in `_ORDER`."""


def json_lines(result: Result, first: int = 0) -> str:
    """One object per signal, one per line. `first` is the index of the result's first signal in its recording."""
    header = result.header
    lines = _objects(
        {name: _cells(column, "null", '"') for part in _line_columns(result) for name, column in part.items()}
    )
    ends = np.searchsorted(result.lines["index"], np.arange(result.count + 1)).tolist()
    fields = {"source": [json.dumps(header.source)] * result.count}
    fields |= {name: _cells(column, "null") for name, column in _places(result, first).items()}
    constants = {"samples": header.length, "sample_rate": header.sample_rate or 1.0, "device": result.device}
    fields |= {name: [json.dumps(value)] * result.count for name, value in constants.items()}
    for name in ("iterations", "converged", "noise_variance", "structured", "decaying"):
        fields[name] = _cells(getattr(result, name), "null")
    if result.outliers is not None and result.noise_band is not None and result.noise_share is not None:
        fields["outliers"], fields["noise_share"] = _cells(result.outliers, "null"), _cells(result.noise_share, "null")
        fields["noise_band"] = [
            "null" if isnan(low) else f"[{low}, {high}]" for low, high in result.noise_band.tolist()
        ]
    if result.steps is not None and result.step_sizes is not None:
        for name, values in {"steps": result.steps, "step_sizes": result.step_sizes}.items():
            fields[name] = ["[]"] * result.count
            for row in np.flatnonzero(np.isfinite(values[:, 0])).tolist():
                fields[name][row] = json.dumps(values[row][np.isfinite(values[row])].tolist())
        fields["onset"] = ["null"] * result.count if result.onset is None else _cells(result.onset, "null")
    if (figures := result.distortion) is not None:
        objects = _objects({name: _cells(figures[name], "null") for name in figures.dtype.names or ()})
        fields["distortion"] = np.where(np.isnan(figures["fundamental"]), "null", objects).tolist()
    fields |= _by_group(result)
    fields["lines"] = ["[" + ", ".join(lines[low:high]) + "]" for low, high in pairwise(ends)]
    for row, reason in result.failures.items():
        fields["lines"][row] += f', "error": {json.dumps(reason)}'
    return "\n".join(_objects(fields)) + "\n"


def csv_rows(result: Result, first: int = 0, *, with_header: bool = True) -> str:
    """One row per line."""
    rows = result.lines["index"]
    columns = {name: column[rows] for name, column in _places(result, first).items()}
    earlier, later = _line_columns(result)
    columns |= earlier | {"noise_variance": result.noise_variance[rows]} | later
    if (figures := result.distortion) is not None:
        columns |= {f"distortion_{name}": figures[name][rows] for name in figures.dtype.names or ()}
    cells = [[csv_cell(result.header.source)] * len(rows), *(_cells(column, "") for column in columns.values())]
    heading = [("source", *columns)] if with_header else []
    return "".join(",".join(row) + "\n" for row in [*heading, *zip(*cells, strict=True)])


def _places(result: Result, first: int) -> dict[str, np.ndarray]:
    places = {"index": np.arange(first, first + result.count)}
    if result.start is not None and result.row is not None:
        places |= {"row": result.row, "start": result.start, "time": result.start / (result.header.sample_rate or 1.0)}
    return places if result.start_time is None else places | {"time": result.start_time}


def _by_group(result: Result) -> dict[str, list[str]]:
    """`extra_noise`, or with groups an object for each. A complex offset is a pair; snapshots give the first's."""
    if result.extra_noise is None:
        return {}
    if result.group_names is None or result.group_offsets is None:
        return {"extra_noise": _cells(result.extra_noise[:, 0], "null")}
    names, records = [json.dumps(name.decode()) for name in result.group_names.tolist()], []
    for offsets, extra in zip(result.group_offsets[:, 0], result.extra_noise, strict=True):
        levels = _cells(offsets.real, "null")
        if np.iscomplexobj(offsets):
            levels = [f"[{x}, {y}]" for x, y in zip(levels, _cells(offsets.imag, "null"), strict=True)]
        records.append(
            f"[{', '.join(_objects({'name': names, 'offset': levels, 'extra_noise': _cells(extra, 'null')}))}]"
        )
    return {"groups": records}


def _line_columns(result: Result) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    lines, damped = result.lines, result.header.settings.damped
    lines = lines | {name: _whole(lines[name]) for name in _WHOLE if name in lines}
    earlier = {name: lines[name] for name in _ORDER if name in lines and (damped or name not in _DECAY)}
    return earlier, {name: lines[name] for name in _LATER if name in lines and name not in earlier}


def _whole(column: np.ndarray) -> np.ndarray:
    return np.array([None if isnan(value) else int(value) for value in column.tolist()], object)


def _cells(column: np.ndarray, missing: str, quote: str = "") -> list[str]:
    if column.dtype.kind == "O":
        return [missing if value is None else str(value) for value in column.tolist()]
    if column.dtype.kind == "U":
        return [quote + word + quote for word in column.tolist()]
    if column.dtype.kind == "f" and np.isnan(column).all():
        return [missing] * len(column)
    if column.dtype.kind == "b":
        return np.where(column, "true", "false").tolist()
    cells = list(map(repr, column.tolist()))
    for row in np.flatnonzero(~np.isfinite(column)):
        cells[row] = missing
    return cells


def _objects(fields: dict[str, list[str]]) -> Sequence[str]:
    template = "{" + ", ".join(f'"{name}": %s' for name in fields) + "}"
    return [template % values for values in zip(*fields.values(), strict=True)]
