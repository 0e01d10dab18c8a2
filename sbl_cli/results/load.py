"""Read a result file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sbl_cli.errors import InputError
from sbl_cli.results import schema
from sbl_cli.results.result import Result

NOT_A_RESULT = "exists, and is not a result of sbl estimate"

_MAP_FROM = 2**20  # bytes; a smaller array is not worth the file descriptor that a mapping holds


def load_result(path: str | os.PathLike[str]) -> Result:
    """The result that `sbl estimate` wrote. Large arrays are mapped, not read, so that any size opens at once."""
    path = Path(path)
    flat = result_attributes(path)
    if flat is None:
        cause = "is not a whole result file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}; {_alternatives(path)}")
    try:
        if (version := flat["format_version"]) > schema.FORMAT_VERSION:
            raise InputError(
                f"{path} is a format-{version} result, and this version reads up to format {schema.FORMAT_VERSION};"
                " upgrade sbl"
            )
        with _opened(path) as file:
            result = schema.assemble(_arrays(file, path), flat)
        _check_shapes(result)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is a damaged result ({error}); run sbl estimate again") from error
    return result


def result_attributes(path: str | Path, names: Iterable[str] | None = None) -> dict[str, Any] | None:
    """Those attributes, or all, of a file that carries the tag of `sbl estimate`, or None."""
    try:
        if not os.path.isfile(path) or not h5py.is_hdf5(path):
            return None
        with _opened(path) as file:
            attributes = file.attrs
            if "format_version" not in attributes or str(attributes.get("program")) != schema.PROGRAM:
                return None
            return {name: attributes.get(name) for name in names or attributes}
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, OverflowError):
        return None


def is_result(path: str | Path) -> bool:
    return result_attributes(path, ["program"]) is not None


@contextmanager
def _opened(path: str | Path) -> Iterator[h5py.File]:
    """Through a stream, so that it takes no lock and does not mind how the caller may have it open."""
    with open(path, "rb") as stream, h5py.File(stream) as file:
        yield file


def _alternatives(path: Path) -> str:
    """What the user may have meant: the results in the same folder."""
    likeliest = sorted(path.parent.glob("*.h5"), key=lambda other: (".sbl" not in other.suffixes, other))[:200]
    names = list(islice(filter(is_result, likeliest), 6))
    found = ", ".join(map(str, names[:5])) + " and others" * (len(names) > 5)
    if path.exists():
        return f"give a result of sbl estimate{f', such as {found}' * bool(names)}"
    return f"{f'give a result that does ({found}), or ' * bool(names)}make it with sbl estimate INPUT -o {path}"


def _arrays(group: h5py.Group, path: Path) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for key in group:
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            raise ValueError(f"{key} is a link")
        item = group[key]
        name = item.name.lstrip("/")
        if isinstance(item, h5py.Group):
            if name in ("lines", "processes", "truth", "failures", "distortion"):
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
        schema.shared_arrays(result)
        | schema.signal_arrays(result)
        | schema.line_arrays(result)
        | schema.process_arrays(result)
    ).items():
        for dimension, size in zip(schema.dimensions(name), array.shape, strict=True):
            if sizes.setdefault(dimension, size) != size:
                raise ValueError(f"{name} has the wrong size")
