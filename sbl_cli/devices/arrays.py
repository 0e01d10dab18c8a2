"""NumPy and CuPy arrays, told apart without importing CuPy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from sbl_cli.devices import scalars

type Array = Any
"""A NumPy or CuPy array."""

_ON_HOST = np.ndarray, np.generic


def namespace(array: Array) -> Any:
    """`numpy` or `cupy`, whichever owns the array; or `scalars` for a plain number."""
    return np if isinstance(array, _ON_HOST) else scalars if isinstance(array, float) else sys.modules["cupy"]


def to_host(array: Array) -> np.ndarray:
    return np.asarray(array) if namespace(array) is np else array.get()
