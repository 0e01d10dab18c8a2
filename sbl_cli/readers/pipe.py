"""A pipe, read ahead by a thread so that the program that writes to it does not wait for the analysis."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from sbl_cli.readers.faults import Unreadable

STDIN = "-"

READ_AHEAD = 2**26
"""Bytes. When so many wait, the writer is held up; nothing is ever dropped here."""

_BLOCK = 2**20


def is_pipe(path: str | Path) -> bool:
    return str(path) == STDIN or Path(path).is_fifo()


class Pipe(AbstractContextManager["Pipe"]):
    """The bytes from the last `release` on can be read by position, as from a file.

    arrived: how many bytes have come so far. ended: whether they are all.
    is_file: stdin is a file on disk, which loses nothing by waiting.
    """

    def __init__(self, path: str | Path) -> None:
        if str(path) == STDIN and (sys.stdin is None or sys.stdin.isatty()):
            raise Unreadable("has nothing piped into it; name a file, or pipe one in")
        self.path, self.arrived, self.ended = path, 0, False
        self._descriptor = os.dup(sys.stdin.fileno()) if str(path) == STDIN else os.open(path, os.O_RDONLY)
        self.is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._held, self._released, self._wanted, self._position = bytearray(), 0, 0, 0
        self._fault: OSError | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._drain, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    @property
    def full(self) -> bool:
        return len(self._held) >= READ_AHEAD and self.arrived >= self._wanted

    def wait_for(self, size: int) -> int:
        """Until that many bytes have arrived, or all that will. Returns how many have."""
        with self._changed:
            self._wanted = size
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.arrived >= size or self.ended)
        if self._fault and self.arrived < size:
            raise self._fault
        return self.arrived

    def release(self, position: int) -> None:
        """Forget what lies before this position, even if it has yet to come."""
        with self._changed:
            del self._held[: max(position - self._released, 0)]
            self._released = max(position, self._released)
            self._changed.notify_all()

    def peek(self, position: int, size: int) -> bytes:
        self.wait_for(position + size)
        assert position >= self._released
        with self._changed:
            return bytes(self._held[position - self._released : position - self._released + size])

    def seek(self, position: int) -> None:
        self._position = position

    def readinto(self, buffer: Any) -> int:
        data = self.peek(self._position, len(buffer))
        memoryview(buffer)[: len(data)] = data
        return len(data)

    def copy(self, file: IO[bytes], size: int = sys.maxsize) -> int:
        """Write the first `size` bytes, or all there are, to a named file. It may take half of the free disk."""
        room, done = shutil.disk_usage(file.name).free // 2, 0
        while block := self.peek(done, min(_BLOCK, size - done)):
            if (done := done + len(block)) > room:
                raise Unreadable(
                    f"has not ended after {done:,} bytes, and its copy would fill the disk; take a part with --samples,"
                    " analyse raw samples or WAV as they come with --frame, or set TMPDIR to a larger disk"
                )
            file.write(block)
            self.release(done)
        file.flush()
        return done

    def _drain(self) -> None:
        try:
            while not self.ended and (block := os.read(self._descriptor, _BLOCK)):
                with self._changed:
                    self._held += block[max(self._released - self.arrived, 0) :]
                    self.arrived += len(block)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: not self.full or self.ended)
        except OSError as error:
            self._fault = error
        finally:
            os.close(self._descriptor)
            self.__exit__()
