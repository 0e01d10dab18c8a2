"""Worker processes on this machine. The analysis holds the GIL for too much of its time for threads to scale."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager

from sbl_cli.errors import SblError
from sbl_cli.runs.cores import cap_unloaded_libraries, capped_loaded_libraries
from sbl_cli.runs.task import Outcome, Task


class Pool:
    def __init__(self, workers: int, threads: int) -> None:
        # A fork starts in milliseconds with NumPy loaded, and does not run the caller's script again.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._executor = ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=(threads,))
        self._in_flight = workers + max(2, workers // 2)

    def in_flight(self) -> int:
        return self._in_flight

    def submit(self, task: Task) -> Callable[[], list[Outcome]]:
        with _explained():
            future = self._executor.submit(task.run)
        return _explained()(future.result)

    def close(self, *, finished: bool) -> None:
        self._executor.shutdown(wait=finished, cancel_futures=True)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise SblError("a worker was killed, perhaps for lack of memory; lower --jobs and add --resume") from None


def _start_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent deals with it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    cap_unloaded_libraries(threads)
    capped_loaded_libraries(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
