"""Worker processes on this machine. The analysis holds the GIL for too much of its time for threads to scale.

Each worker has a socket of its own. The standard library's pools share one pipe, on which they wait for ever if a
worker is killed while it replies, and they copy each reply, which here is tens of megabytes, several times.
loky also takes a tenth of a second to start, and three times as long over such a reply.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from sbl_cli.errors import SblError
from sbl_cli.runs.cores import cap_unloaded_libraries, capped_loaded_libraries

_STOPS = {signal.SIGINT, signal.SIGTERM}
_GONE = (OSError, EOFError, pickle.UnpicklingError)


class Pool:
    def __init__(self, workers: int, threads: int) -> None:
        # A fork starts in milliseconds with NumPy loaded, and does not run the caller's script again.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.size = workers
        self._workers = []
        self._idle: SimpleQueue[socket.socket] = SimpleQueue()
        self._waiters = ThreadPoolExecutor(workers)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # until each worker has set its own handling
        try:
            for _ in range(workers):
                ours, theirs = socket.socketpair()
                with theirs:
                    process = context.Process(target=_serve, args=(theirs, threads), daemon=True)
                    process.start()
                self._workers.append((process, ours))
                self._idle.put(ours)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def in_flight(self) -> int:
        """More than the workers, so that none waits while the oldest chunk is finished and written."""
        return self.size + max(2, self.size // 2)

    def submit[Reply](self, work: Callable[[], Reply]) -> Callable[[], Reply]:
        return self._waiters.submit(self._run, work).result

    def close(self) -> None:
        for process, _ in self._workers:
            process.kill()
        self._waiters.shutdown(cancel_futures=True)
        for process, channel in self._workers:
            process.join()
            channel.close()

    def _run[Reply](self, work: Callable[[], Reply]) -> Reply:
        channel = self._idle.get()
        try:
            _send(channel, work)
            reply, fault = _receive(channel)
        except _GONE:
            raise SblError("a worker was killed, perhaps for lack of memory; lower --jobs and add --resume") from None
        finally:
            self._idle.put(channel)
        if fault:
            raise RuntimeError(f"a worker failed:\n{fault}")
        return reply


def _serve(channel: socket.socket, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent deals with it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    cap_unloaded_libraries(threads)
    capped_loaded_libraries(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(*_GONE):
        while True:
            _send(channel, _reply(_receive(channel)))


def _reply[Reply](work: Callable[[], Reply]) -> tuple[Reply | None, str | None]:
    try:
        return work(), None
    except Exception:
        return None, traceback.format_exc()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _send(channel: socket.socket, message: object) -> None:
    with channel.makefile("wb") as stream:
        pickle.dump(message, stream, protocol=5)  # which writes arrays straight from their memory


def _receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as stream:
        return pickle.load(stream)
