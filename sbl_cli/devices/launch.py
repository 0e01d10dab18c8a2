"""Compile and launch the CUDA sources in `kernels/`, each of which holds one kernel named as its file is."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sbl_cli.devices.arrays import Array, namespace

FOLDER = Path(__file__).with_name("kernels")

_WARP, _MOST_THREADS = 32, 256  # the second is MOST_THREADS in common.cuh
_TERMS_PER_THREAD = 16
_TYPES: dict[str, Any] = {"Index": np.int64, "double": np.float64, "double2": np.complex128}


def source(name: str) -> str:
    return "".join((FOLDER / file).read_text() for file in ("common.cuh", f"{name}.cu"))


def launch(name: str, blocks: int, threads: int, *arguments: Any) -> None:
    """Queue the kernel. CuPy passes bare pointers and bytes, so arguments are first made what the source declares."""
    if blocks:
        xp = next(namespace(argument) for argument in arguments if getattr(argument, "ndim", 0))
        kernel, parameters = _compiled(xp, name)
        values = (parameter.convert(xp, value) for parameter, value in zip(parameters, arguments, strict=True))
        kernel((blocks,), (threads,), tuple(values))


def launch_each(name: str, count: int, *arguments: Any) -> None:
    """With one thread for each of `count` items. The count is the kernel's first parameter."""
    launch(name, -(-count // _MOST_THREADS), _MOST_THREADS, count, *arguments)


def threads_for(items: int) -> int:
    """The size of a block that shares so many items: a power of two."""
    return min(max(1 << (items - 1).bit_length(), _WARP), _MOST_THREADS)


class RowSums:
    """The layout of a kernel that takes `sums` sums along each of `rows` rows.

    A long row is cut into slices, one to a block. They depend on its size alone, so its rounding does too.
    """

    def __init__(self, xp: Any, sums: int, rows: int, size: int, dtype: type = float) -> None:
        self.threads = threads_for(size // 4)
        self.slices = max(size // (self.threads * _TERMS_PER_THREAD), 1)
        self.blocks = rows * self.slices
        self.parts = xp.empty((sums, rows, self.slices), dtype)

    def totals(self) -> Array:
        """(sums, rows), once the kernel has filled `parts`."""
        return self.parts[..., 0] if self.slices == 1 else self.parts.sum(axis=2)


class _Parameter:
    """From the four parts of a declaration such as `const double2* column`."""

    def __init__(self, const: str, kind: str, star: str, name: str) -> None:
        self.written, self.dtype, self.pointer, self.name = not const, _TYPES[kind], bool(star), name

    def convert(self, xp: Any, value: Any) -> Any:
        if not self.pointer:
            return self.dtype(value)
        if not self.written:
            return xp.ascontiguousarray(value, self.dtype)
        if value.dtype != self.dtype or not value.flags.c_contiguous:
            raise TypeError(f"a kernel writes to `{self.name}`, which must be a contiguous {self.dtype.__name__} array")
        return value


@cache
def _compiled(xp: Any, name: str) -> tuple[Any, list[_Parameter]]:
    code = source(name)
    declared = code.split(f"void {name}(")[1].split(")")[0]
    parameters = [_Parameter(*parts) for parts in re.findall(r"(const )?(\w+)(\*?) (\w+)", declared)]
    return xp.RawKernel(code, name), parameters
