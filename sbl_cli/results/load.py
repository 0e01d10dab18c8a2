"""Read a result file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sbl_cli.errors import InputError
from sbl_cli.results import schema
from sbl_cli.results.result import Result

_MAP_FROM = 2**20  # bytes; a smaller array is not worth the file descriptor that a mapping holds


def load_result(path: str | os.PathLike[str]) -> Result:
    """The result that `sbl estimate` wrote. Large arrays are mapped, not read, so that any size opens at once."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}; give a result of sbl estimate")
    flat = result_attributes(path)
    if flat is None:
        raise InputError(f"{path} is not a whole result file; make one with sbl estimate")
    try:
        if (version := flat["format_version"]) > schema.FORMAT_VERSION:
            raise InputError(
                f"{path} is a format-{version} result, and this version reads up to format {schema.FORMAT_VERSION};"
                " upgrade sbl"
            )
        with h5py.File(path, locking=False) as file:
            result = schema.assemble(_arrays(file, path), flat)
        _check_shapes(result)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is a damaged result ({error}); run sbl estimate again") from error
    return result


def result_attributes(path: Path, names: Iterable[str] | None = None) -> dict[str, Any] | None:
    """Those attributes, or all, of a file that carries the tag of `sbl estimate`, or None."""
    try:
        with h5py.File(path, locking=False) as file:
            attributes = file.attrs
            if str(attributes.get("program")) != schema.PROGRAM or "format_version" not in attributes:
                return None
            return {name: attributes.get(name) for name in names or attributes}
    except (OSError, KeyError, TypeError, ValueError, RuntimeError):
        return None


def _arrays(group: h5py.Group, path: Path) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for key in group:
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            raise ValueError(f"{key} is a link")
        item = group[key]
        name = item.name.lstrip("/")
        if isinstance(item, h5py.Group):
            if name in ("lines", "truth", "failures"):
                arrays |= _arrays(item, path)
        elif "/" in name or name in (*schema.SHARED, *schema.PER_SIGNAL, *schema.PER_LINE):
            arrays[name] = _array(item, path)
    return arrays


def _array(dataset: h5py.Dataset, path: Path) -> np.ndarray:
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"{dataset.name} is stored in another file")
    if dataset.size and not dataset.id.get_storage_size():
        raise ValueError(f"{dataset.name} holds no values")
    offset = dataset.id.get_offset()
    if offset is None or dataset.nbytes < _MAP_FROM or dataset.dtype.hasobject:
        return dataset[()]
    return np.memmap(path, dataset.dtype, "r", offset, dataset.shape)


def _check_shapes(result: Result) -> None:
    place = "frequency" if result.header.dictionary is None else "atom"
    if missing := {"index", place, "amplitude", "amplitude_std", "phase", "snr_db"} - result.lines.keys():
        raise ValueError(f"lines/{min(missing)} is missing")
    sizes = {"line": len(result.lines["index"])}
    for name, array in (
        schema.shared_arrays(result) | schema.signal_arrays(result) | schema.line_arrays(result)
    ).items():
        for dimension, size in zip(schema.dimensions(name), array.shape, strict=True):
            if sizes.setdefault(dimension, size) != size:
                raise ValueError(f"{name} has the wrong size")
