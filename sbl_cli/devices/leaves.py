"""Leaf kernels: the few functions that have a form for each device, and the one place that picks among them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, update_wrapper
from pickle import UnpicklingError
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from sbl_cli.devices.arrays import namespace
from sbl_cli.devices.tuning import compiled

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


class jit(Generic[P, R]):
    """Compile a function with Numba at its first call, so that importing its module loads nothing.

    The code releases the GIL, and is cached where a folder can be written. It may call other `jit` functions of
    its own file only, since Numba's cache misses edits elsewhere.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        update_wrapper(self, function)

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
        try:
            return numba.njit(cache=True, **options)(self.function)
        except RuntimeError:  # no writable cache folder
            return numba.njit(**options)(self.function)

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when one compiled function calls another."""
        return self._dispatcher._numba_type_

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self._dispatcher(*args, **kwargs)
        except (EOFError, UnpicklingError):  # a cache file is cut short, perhaps that of a function that this one calls
            for other in self.function.__globals__.values():
                if isinstance(other, jit):
                    other._dispatcher.recompile()  # which empties its cache
            self._dispatcher.recompile()
            return self._dispatcher(*args, **kwargs)


class leaf(Generic[P, R]):
    """A kernel whose decorated form is array code for any device; its first argument decides which.

    `@kernel.on_cpu` adds the form for compiled CPU runs and `@kernel.on_gpu` the form for CuPy arrays.
    """

    def __init__(self, portable: Callable[P, R]) -> None:
        self.portable = self.cpu = self.gpu = portable
        update_wrapper(self, portable)

    def on_cpu(self, form: Callable[P, R]) -> Callable[P, R]:
        self.cpu = form
        return form

    def on_gpu(self, form: Callable[P, R]) -> Callable[P, R]:
        self.gpu = form
        return form

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if namespace(args[0]) is not np:
            return self.gpu(*args, **kwargs)
        return (self.cpu if compiled() else self.portable)(*args, **kwargs)
