"""An open input, as the format readers get it."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from sbl_cli.readers.faults import Unreadable, require_memory
from sbl_cli.readers.text import decoded
from sbl_cli.settings import Selection

_MEMORY_PER_TEXT_BYTE = 16
_BLOCK, _SAMPLED = 2**24, 4096


class File:
    """Whatever a reader opens goes on `stack`, which closes it when the recording is done with."""

    def __init__(self, path: Path, selection: Selection, stack: ExitStack) -> None:
        self.path, self.selection, self.stack = path, selection, stack
        self.neighbours: dict[Path, IO[bytes]] = {}
        self._watched: list[Callable[[], bool]] = []
        self.stream = self._open(path)
        self.size = os.fstat(self.stream.fileno()).st_size

    def text(self) -> str:
        """The text of the file, or of what it unpacks to, with \\n for its line ends."""
        size, data = self.size, bytearray()
        while True:
            require_memory(_MEMORY_PER_TEXT_BYTE * size, f"{size:,} bytes of text", "save it as .npy or HDF5")
            if not (block := self.stream.read(_BLOCK)):
                break
            data += block
            size = max(size, len(data))
        self.release()
        return io.IncrementalNewlineDecoder(None, translate=True).decode(decoded(bytes(data)), final=True)

    def neighbour(self, name: str) -> Path:
        """A file that this one refers to. It has to lie in this one's folder, after following symbolic links."""
        folders = (self.path.parent.resolve(), self.path.resolve().parent)
        target = (self.path.parent / name).resolve()
        if not any(target.is_relative_to(folder) for folder in folders):
            raise Unreadable(f"refers to {name}, outside its own folder; name that file itself if you mean to read it")
        if not target.is_file():
            raise Unreadable(f"needs {name}, which is missing; put it in the same folder")
        if target not in self.neighbours:
            self.neighbours[target] = self._open(target)
        return target

    def check_unchanged(self) -> None:
        if not all(unchanged() for unchanged in self._watched):
            raise Unreadable("changed while it was being read; run again when the program that writes it has finished")

    def release(self) -> None:
        """All of it is in memory now, so it is free to change."""
        self.check_unchanged()
        self._watched.clear()

    def _open(self, path: Path) -> IO[bytes]:
        """A file may grow, as a recording does, while what it held stays the same at both ends."""
        stream = self.stack.enter_context(path.open("rb"))
        number = stream.fileno()
        before = os.fstat(number)

        def ends() -> list[bytes]:
            size = min(_SAMPLED, before.st_size)
            return [os.pread(number, size, start) for start in (0, before.st_size - size)]

        def unchanged() -> bool:
            now = os.fstat(number)
            untouched = (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns)
            return (untouched or now.st_size > before.st_size) and ends() == held

        held = ends()
        self._watched.append(unchanged)
        return stream
