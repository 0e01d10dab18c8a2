"""A result as named arrays and attributes: format 1 of the result file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sbl_cli.analysis.rows import along
from sbl_cli.relations.distortion import FIELDS
from sbl_cli.results.result import Header, Result
from sbl_cli.settings import Part, Selection, Settings, picked
from sbl_cli.simulation import Truth
from sbl_cli.version import __version__

FORMAT_VERSION = 1
PROGRAM = "sbl"

SHARED, PER_SIGNAL, PER_LINE = (along(Result, first) for first in (None, "signal", "line"))
TRUTH = tuple(along(Truth, "signal"))

_PROCESS_AXES = {"atom_frequency": ("process_atom",), "atom_amplitude": ("snapshot", "process_atom")}
_OPTIONS = {"settings": Settings, "selection": Selection, "part": Part}


def shared_arrays(result: Result) -> dict[str, np.ndarray]:
    return {name: array for name in SHARED if (array := getattr(result, name)) is not None and len(array)}


def signal_arrays(result: Result) -> dict[str, np.ndarray]:
    arrays = {name: array for name in PER_SIGNAL if (array := getattr(result, name)) is not None}
    if (figures := arrays.pop("distortion", None)) is not None:
        arrays |= {f"distortion/{name}": figures[name] for name in figures.dtype.names}
    return arrays | {f"truth/{name}": getattr(result.truth, name) for name in TRUTH if result.truth}


def line_arrays(result: Result) -> dict[str, np.ndarray]:
    arrays = {f"lines/{name}": _stored(column) for name, column in result.lines.items()}
    if result.snapshot_amplitudes is not None:
        arrays["snapshot_amplitudes"] = result.snapshot_amplitudes
    return arrays


def process_arrays(result: Result, first: int = 0) -> dict[str, np.ndarray]:
    """first: the number that the result's first signal has in its file."""
    columns = (result.processes or {}).items()
    return {f"processes/{name}": column + first if name == "index" else column for name, column in columns}


def failure_arrays(failures: Mapping[int, str]) -> dict[str, np.ndarray]:
    if not failures:
        return {}
    rows = sorted(failures)
    return {"failures/index": np.array(rows), "failures/reason": np.array([failures[row].encode() for row in rows])}


def dimensions(name: str) -> tuple[str, ...]:
    if name.startswith("processes/"):
        return ("process", *_PROCESS_AXES.get(name.removeprefix("processes/"), ()))
    groups = {"lines": ("line",), "truth": ("signal", "true_line"), "failures": ("failure",)}
    return (SHARED | PER_SIGNAL | PER_LINE | groups | {"signal": ("signal",)})[name.partition("/")[0]]


def attributes(result: Result) -> dict[str, Any]:
    """The file's attributes, flat, with None for those that do not apply."""
    flat = {"format_version": FORMAT_VERSION, "program": PROGRAM, "version": __version__, **vars(result.header)}
    for name in _OPTIONS:
        flat |= vars(flat.pop(name))
    return flat | {
        "sample_rate": result.header.sample_rate or 1.0,
        "sample_rate_known": result.header.sample_rate is not None,
        "device": result.device,
        "samples_rate": result.samples_rate,
        "samples_centre": result.samples_centre,
        "true_noise_variance": result.truth.noise_variance if result.truth else None,
    }


def assemble(arrays: Mapping[str, np.ndarray], flat: Mapping[str, Any]) -> Result:
    """The result that these arrays and attributes describe."""
    values = {name: _plain(value) for name, value in flat.items()}
    values |= {name: picked(kind, values) for name, kind in _OPTIONS.items()}
    if not values["sample_rate_known"]:
        del values["sample_rate"]
    truth = None
    if "truth/frequency" in arrays:
        truth = Truth(**{name: arrays[f"truth/{name}"] for name in TRUTH}, noise_variance=values["true_noise_variance"])
    failed = zip(arrays.get("failures/index", ()), arrays.get("failures/reason", ()), strict=True)
    content: dict[str, Any] = {"frequency": np.empty(0), "spectrum": None, "gamma": None}
    content |= {name: arrays[name] for name in (*SHARED, *PER_SIGNAL, *PER_LINE) if name in arrays}
    processes = {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith("processes/")}
    if "distortion/fundamental" in arrays:
        content["distortion"] = np.rec.fromarrays([arrays[f"distortion/{name}"] for name in FIELDS.names or ()], FIELDS)
    return Result(
        processes=processes or None,
        header=picked(Header, values),
        lines={
            name.removeprefix("lines/"): _loaded(array) for name, array in arrays.items() if name.startswith("lines/")
        },
        failures={int(index): reason.decode() for index, reason in failed},
        truth=truth,
        **{name: values[name] for name in ("device", "samples_rate", "samples_centre")},
        **content,
    )


def _stored(column: np.ndarray) -> np.ndarray:
    """HDF5 has no type for NumPy's text, and every word that a column holds is ASCII."""
    return column.astype(f"S{column.dtype.itemsize // 4}") if column.dtype.kind == "U" else column


def _loaded(column: np.ndarray) -> np.ndarray:
    return column.astype(f"U{column.dtype.itemsize}") if column.dtype.kind == "S" else column


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(value) if isinstance(value, list) else value
