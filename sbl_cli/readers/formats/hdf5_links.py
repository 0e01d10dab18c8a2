"""The ways in which an HDF5 file can refer to other files, each kept to the input's own folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py

from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.file import File


def follow(file: File, group: h5py.Group, key: str) -> Any:
    """A group's member. The library would search other folders for an external link, so it is opened here."""
    link = group.get(key, getlink=True)
    if isinstance(link, h5py.ExternalLink):
        return _stored_in(_open_beside(file, group, link.filename), link.path)
    return _stored_in(group, key)


def check_storage(file: File, dataset: h5py.Dataset) -> None:
    """Refuse values that lie elsewhere. Missing parts of a virtual dataset would read as zeros, so each is opened."""
    if dataset.external:
        raise Unreadable(f"keeps its samples in the raw file {dataset.external[0][0]}; read that with --format")
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if "%" in source.file_name + source.dset_name:
            raise Unreadable(f"gathers its samples from files named {source.file_name}; name those files themselves")
        holder = dataset.file if source.file_name == "." else _open_beside(file, dataset, source.file_name)
        part = _stored_in(holder, source.dset_name)
        if part.is_virtual or part.external:
            raise Unreadable(f"refers to {source.file_name}, which refers to further files; name that file itself")


def _open_beside(file: File, node: Any, name: str) -> h5py.File:
    if Path(node.file.filename) != file.path:
        raise Unreadable(f"refers to {node.file.filename}, which refers to further files; name that file itself")
    return file.stack.enter_context(h5py.File(file.neighbour(name), "r", locking="best-effort"))


def _stored_in(node: Any, path: str | bytes) -> Any:
    """The object at a path of hard links only."""
    for key in [path] if isinstance(path, bytes) else filter(None, path.split("/")):
        if not isinstance(node.get(key, getlink=True), h5py.HardLink):
            raise Unreadable(f"refers to {path!s} in {node.file.filename}, which is not stored there; repair the link")
        node = node[key]
    return node
