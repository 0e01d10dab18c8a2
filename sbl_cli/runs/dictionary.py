"""The user's own dictionary, from a file or an array."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sbl_cli.errors import InputError
from sbl_cli.readers import read_dictionary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Dictionary:
    """atoms: (N, M), one column for each."""

    name: str
    atoms: np.ndarray


def load_dictionary(source: ArrayLike | str | os.PathLike[str] | None) -> Dictionary | None:
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        return Dictionary(os.fspath(source), read_dictionary(os.fspath(source)))
    try:
        atoms = np.asarray(source)
    except ValueError:
        raise InputError("the dictionary has rows of different lengths; give each one entry per atom") from None
    if atoms.ndim != 2 or not atoms.size or atoms.dtype.kind not in "biufc" or not np.isfinite(atoms).all():
        raise InputError("a dictionary is a matrix of finite numbers, with one row per sample and one column per atom")
    return Dictionary("the dictionary", atoms.astype(np.result_type(atoms, float), copy=False))
