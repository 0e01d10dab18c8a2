"""Numba, loaded at the first call of a compiled function."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property, update_wrapper
from pickle import UnpicklingError
from typing import Any
from zlib import crc32

from sbl_cli.devices import scalars
from sbl_cli.devices.arrays import namespace

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class jit[**P, R]:
    """Compile a function at its first call, so that importing its module loads nothing.

    The code releases the GIL, and is cached where a folder can be written. It may call other `jit` functions.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        update_wrapper(self, function)

    def _reached(self) -> Iterator[Any]:
        """Itself, and the global values that it and its callees use."""
        yield self
        for value in map(self.function.__globals__.get, self.function.__code__.co_names):
            yield from value._reached() if isinstance(value, jit) else [value]

    @cached_property
    def _dispatcher(self) -> Any:
        # Numba's cache would miss a change to a callee or a constant in another file, so those go into its name.
        sources = [os.stat(each.function.__code__.co_filename) for each in self._reached() if isinstance(each, jit)]
        numbers = [each for each in self._reached() if isinstance(each, int | float)]
        digest = crc32(repr([[each.st_mtime for each in sources], numbers]).encode())
        self.function.__qualname__ = f"{self.function.__name__}_{digest:x}"
        try:
            return _numba().njit(cache=True, **_OPTIONS)(self.function)
        except RuntimeError:  # no writable cache folder
            return _numba().njit(**_OPTIONS)(self.function)

    @cached_property
    def _inlined(self) -> Any:
        """A callee that stayed apart would round differently in the run that compiles it and in those that follow."""
        return _numba().njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(self.function)

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when one compiled function calls another."""
        return self._inlined._numba_type_

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self._dispatcher(*args, **kwargs)
        except (EOFError, UnpicklingError):  # a cache file is cut short
            self._dispatcher.recompile()  # which empties its cache
            return self._dispatcher(*args, **kwargs)


class formula[**P, R](jit[P, R]):
    """Elementwise array code for any device, which compiled code calls with single numbers.

    It may use operators, other formulas, and what `scalars` has of its `namespace`.
    """

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


@cache
def _numba() -> Any:
    import numba.extending

    numba.extending.register_jitable(scalars.where)
    numba.extending.overload(namespace)(lambda array: lambda array: scalars)
    return numba
