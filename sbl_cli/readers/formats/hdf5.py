"""HDF5, and the formats built on it: netCDF-4, MATLAB v7.3, and the layouts of Octave, pandas and `sbl simulate`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import h5py
import numpy as np

from sbl_cli.readers.contents import MATLAB_NUMBERS, Contents, Index, Variable, transposed
from sbl_cli.readers.faults import Unreadable, parsing
from sbl_cli.readers.formats.conventions import unpacked
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.hdf5_heaps import SEARCHED, check_heaps
from sbl_cli.readers.formats.hdf5_links import check_storage, follow
from sbl_cli.readers.formats.hdf5_pandas import pandas_variables
from sbl_cli.readers.formats.memory import array_variables, range_variable, typed_variables
from sbl_cli.readers.text import as_text
from sbl_cli.simulation import Truth

type Scopes = tuple[Mapping[str, Any], ...]


def read(file: File) -> Contents:
    head = file.stream.read(min(file.size, SEARCHED))
    check_heaps(head)
    root = file.stack.enter_context(h5py.File(file.path, "r", locking="best-effort"))
    program = as_text(root.attrs.get("program", ""))
    if program == "sbl" and "format_version" in root.attrs:
        raise Unreadable("is a result of sbl estimate, not a recording; see it with sbl info or sbl plot")
    variables = _Walk(file).variables(root)
    netcdf = "_NCProperties" in root.attrs or any("_Netcdf4Dimid" in v.scopes[0] for v in variables if v.scopes)
    linked = file.neighbours or any(v.kind == "refused" for v in variables)
    if netcdf and not linked:  # the netCDF library would follow links out of the folder
        from sbl_cli.readers.formats.netcdf import read

        return read(file, classic=False)
    truth = None
    if program == "sbl simulate":
        lines = {v.leaf: v for v in variables if v.group == "truth"}
        variables = [v for v in variables if v.group != "truth"]
        with parsing():
            truth = _truth(lines) if lines else None
    return Contents("MATLAB v7.3" if head.startswith(b"MATLAB") else "HDF5", variables, truth=truth)


def _truth(lines: dict[str, Variable]) -> Truth:
    frequency, amplitude, phase = (np.atleast_2d(lines[name].whole()) for name in ("frequency", "amplitude", "phase"))
    return Truth(frequency, amplitude, phase, float(lines["frequency"].scopes[1]["noise_variance"]))


class _Walk:
    """Every dataset once, under the first name that reaches it. Its other names become aliases."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.seen: dict[Any, str] = {}
        self.aliases: dict[str, list[str]] = {}

    def variables(self, root: h5py.Group) -> list[Variable]:
        self.seen[root["/"].id] = ""
        found = list(self._group(root, "", (root.attrs,)))
        return [replace(v, aliases=(*v.aliases, *self.aliases[v.name])) if v.name in self.aliases else v for v in found]

    def _group(self, group: h5py.Group, prefix: str, scopes: Scopes) -> Iterator[Variable]:
        for key in group:
            name, link = prefix + as_text(key), group.get(key, getlink=True)
            if isinstance(link, h5py.SoftLink):  # its target is listed anyway, and its path may lead out of the file
                target = link.path[1:] if link.path.startswith("/") else prefix + link.path
                self.aliases.setdefault(target, []).append(name)
            elif not as_text(key).startswith(("#refs#", "#subsystem#", "_i_")):  # MATLAB's and PyTables' own
                try:
                    yield from self._node(follow(self.file, group, key), name, scopes)
                except Unreadable as fault:
                    yield _refused(name, fault)

    def _node(self, node: Any, name: str, scopes: Scopes) -> Iterator[Variable]:
        if node.id in self.seen:
            self.aliases.setdefault(self.seen[node.id], []).append(name)
            return
        self.seen[node.id] = name
        scopes = (node.attrs, *scopes)
        if isinstance(node, h5py.Dataset):
            check_storage(self.file, node)
            if h5py.check_ref_dtype(node.dtype) and any("MATLAB_class" in scope for scope in scopes):
                yield from self._cells(node, name, scopes[1:])
            else:
                yield from _dataset(node, name, scopes)
        elif not isinstance(node, h5py.Group) or "MATLAB_sparse" in node.attrs:
            return
        elif "OCTAVE_NEW_FORMAT" in node.attrs:
            yield from self._octave(node, name, scopes)
        elif as_text(node.attrs.get("pandas_type")) in ("frame", "series"):
            yield from pandas_variables(name, list(self._group(node, f"{name}/", scopes)))
        else:
            yield from self._group(node, f"{name}/", scopes)

    def _cells(self, references: h5py.Dataset, name: str, scopes: Scopes) -> Iterator[Variable]:
        """The elements of a MATLAB cell as name/1, name/2, and a field of a struct array as name/1/field."""
        owner, _, field = (name, "", "") if "MATLAB_class" in references.attrs else name.rpartition("/")
        for k, reference in enumerate(references[()].ravel()):
            yield from self._node(references.file[reference], f"{owner}/{k + 1}/{field}".rstrip("/"), scopes)

    def _octave(self, group: h5py.Group, name: str, scopes: Scopes) -> Iterator[Variable]:
        """Octave stores a variable as a group of its `type` and its transposed `value`."""
        (label,) = self._node(follow(self.file, group, "type"), name, scopes)
        octave_type, value = as_text(label.whole()), follow(self.file, group, "value")
        variables = list(self._node(value, name, scopes))
        self.aliases.setdefault(name, []).append(f"{name}/value")
        if isinstance(value, h5py.Group):
            yield from (v for v in variables if octave_type != "cell" or v.leaf != "dims")
        elif octave_type.endswith("range"):
            yield range_variable(name, *(float(v.whole()) for v in variables[:3]))
        elif "OCTAVE_EMPTY_MATRIX" in value.attrs:
            yield from array_variables(name, np.empty((0, 0)))
        else:
            for variable in map(_column_major, variables):
                yield replace(variable, kind="other", stored="text") if "string" in octave_type else variable


def _dataset(dataset: h5py.Dataset, name: str, scopes: Scopes) -> list[Variable]:
    attributes = dataset.attrs
    keys = set(attributes)
    if dataset.shape is None or ("NAME" in keys and "not a netCDF variable" in as_text(attributes["NAME"])):
        return []
    if "MATLAB_empty" in keys:
        return array_variables(name, np.empty((0, 0)))
    dtype = np.dtype("S") if h5py.check_string_dtype(dataset.dtype) else dataset.dtype

    def load(index: Index) -> np.ndarray:
        _check_filters(dataset)
        return np.asarray(dataset[index])

    variables = [
        replace(
            unpacked(variable, attributes, _fill_value(dataset)),
            scopes=scopes,
            dimensions=_dimensions(dataset, keys) if variable.shape == dataset.shape else (),
            auxiliary="CLASS" in keys and as_text(attributes["CLASS"]) == "DIMENSION_SCALE",
        )
        for variable in typed_variables(name, dataset.shape, dtype, load)
    ]
    if "MATLAB_class" not in keys:
        return variables
    matlab_class = as_text(attributes["MATLAB_class"])
    if not matlab_class.startswith(MATLAB_NUMBERS):
        variables = [replace(v, kind="other", stored=matlab_class) for v in variables]
    return [_column_major(v) for v in variables]


def _column_major(variable: Variable) -> Variable:
    return replace(variable, shape=variable.shape[::-1], load=transposed(variable.load), axis=0)


def _fill_value(dataset: h5py.Dataset) -> object:
    """The value of unwritten samples, if the writer chose one. netCDF's default for bytes is a valid value."""
    if dataset.dtype.kind not in "iuf" or dataset.dtype.itemsize == 1:
        return None
    chosen = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return dataset.fillvalue if chosen and dataset.fillvalue else None


def _dimensions(dataset: h5py.Dataset, keys: set[str]) -> tuple[str, ...]:
    if "DIMENSION_LIST" in keys:
        scales = dataset.attrs["DIMENSION_LIST"]
        found = [(dataset.file[each[0]].name or "").lstrip("/") if len(each) else "" for each in scales]
    else:
        found = [as_text(label) for label in dataset.attrs["DIMENSION_LABELS"]] if "DIMENSION_LABELS" in keys else []
    return tuple(found) if len(found) == dataset.ndim else ()


def _check_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise Unreadable(
                f"is compressed with the HDF5 plug-in {as_text(name)[:20] or code}, which is not installed; "
                "set HDF5_PLUGIN_PATH, or save it with gzip"
            )


def _refused(name: str, fault: Unreadable) -> Variable:
    """A dataset that may not be read. It is an error only if it is needed."""

    def load(index: Index) -> NoReturn:
        raise fault

    return Variable(dataset=name, shape=(1,), stored="refused link", kind="refused", load=load)
