"""What deep code may ask of its run: whether Numba and SciPy repay loading, its cores, and whom to show progress."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

COMPILE_FROM = 140_000
"""Samples in a run of short signals from which the compiled kernels save more than loading them costs."""

_workload = ContextVar("workload", default=0.0)
_threads = ContextVar("threads", default=1)
_listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)


@contextmanager
def tuned(*, workload: int, threads: int, listener: Callable[[int], None] | None = None) -> Iterator[None]:
    """Within this block, in this thread, work as suits a run of `workload` samples on `threads` cores."""
    # Once glibc has freed a block of this size it keeps smaller ones for reuse. Otherwise each FFT's work space is
    # mapped afresh, and the page faults cost as much as the transform.
    np.empty(31 << 20, np.uint8)
    workload_token, threads_token = _workload.set(workload), _threads.set(threads)
    listener_token = _listener.set(listener)
    try:
        yield
    finally:
        _workload.reset(workload_token)
        _threads.reset(threads_token)
        _listener.reset(listener_token)


def progress(iteration: int = 0) -> None:
    """Say that work goes on: in that iteration of EM, or with 0 in the line fit."""
    if listener := _listener.get():
        listener(iteration)


@contextmanager
def weighed(worth: float) -> Iterator[None]:
    """Within this block, compiled kernels save `worth` times as much per sample as they do for short signals."""
    token = _workload.set(_workload.get() * worth)
    try:
        yield
    finally:
        _workload.reset(token)


def compiled() -> bool:
    """Whether CPU work uses Numba's kernels. Results are the same either way, to rounding."""
    return _workload.get() >= COMPILE_FROM


def cores() -> int:
    return _threads.get()
