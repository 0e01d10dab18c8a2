"""How many cores a run may use, and keeping the numerical libraries within that number."""

from __future__ import annotations

import math
import os
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def allowed_cores() -> int:
    """The cores that taskset or Slurm allows, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


@cache
def _quota() -> int | None:
    with suppress(OSError, ValueError):  # no control group, or "max" for no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return math.ceil(quota / period)
    return None


def cap_unloaded_libraries(threads: int) -> None:
    """A library reads its variable as it loads. This is for the program's own processes, never a caller's."""
    for name in _THREAD_VARIABLES:
        value = os.environ.get(name, "")
        if not (value.isdecimal() and 0 < int(value) <= threads):
            os.environ[name] = str(threads)


def capped_loaded_libraries(threads: int) -> AbstractContextManager[Any]:
    try:
        pools = _thread_pools()
    except ModuleNotFoundError:  # `make gpu-check` runs from a checkout, with whatever is installed
        return nullcontext()
    over = {pool.prefix: threads for pool in pools.lib_controllers if pool.num_threads > threads}
    return pools.limit(limits=over) if over else nullcontext()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
