"""Work on one GPU: its memory, transfers to it, and its errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sbl_cli.devices.arrays import Array
from sbl_cli.errors import DeviceError

_NO_MEMORY = re.compile("ALLOC_FAILED|OUT_OF_MEMORY|cudaErrorMemoryAllocation")
_PROBES = 50  # more kernels than finding a GPU compiles, and a fifth of what a run does


def index_of(device: str) -> int:
    """K of "cuda:K", and 0 for "cuda"."""
    return int(device.partition(":")[2] or 0)


@contextmanager
def selected(device: str) -> Iterator[Any]:
    """CuPy, with "cuda:K" as this thread's device. A fault of the device becomes a DeviceError."""
    import cupy
    import cupyx

    try:
        # By default CuPy goes on from a failed factorisation with whatever numbers it left.
        with cupy.cuda.Device(index_of(device)), cupyx.errstate(linalg="raise"):
            yield cupy
    except Exception as error:
        if not type(error).__module__.startswith(("cupy", "nvmath", "cuda.")):
            raise
        raise DeviceError(f"{device} failed ({error}); check it with sbl doctor, or use --device cpu") from error


def has_compiled_kernels() -> bool:
    folder = Path(os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache")))
    return len(list(islice(folder.glob("*"), _PROBES + 1))) > _PROBES


def upload(xp: Any, values: np.ndarray) -> Array:
    """`values` as an array of `xp`. Narrow types travel as they are, and those that CuPy lacks as doubles."""
    if xp is not np and (values.dtype.char in "gG" or not values.dtype.isnative):
        values = values.astype(complex if values.dtype.kind == "c" else float)
    return xp.asarray(values)


def free_bytes(xp: Any) -> int:
    """What can still be allocated: the device's free memory and CuPy's idle blocks, within CUPY_GPU_MEMORY_LIMIT."""
    pool = xp.get_default_memory_pool()
    free = xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def release(xp: Any) -> None:
    """Give back the FFT plans' work areas and the idle blocks, which libraries outside CuPy's pool cannot reuse."""
    xp.fft.config.get_plan_cache().clear()
    xp.get_default_memory_pool().free_all_blocks()


def out_of_memory(error: BaseException) -> bool:
    """CuPy's pool raises MemoryError, but the driver, cuFFT, cuBLAS and cuSOLVER each have an error of their own."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))
