"""An open input, as the format readers get it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from sbl_cli.readers.faults import Unreadable, require_memory
from sbl_cli.settings import Selection

_MEMORY_PER_TEXT_BYTE = 16


class File:
    """Whatever a reader opens goes on `stack`, which closes it when the recording is done with."""

    def __init__(self, path: Path, selection: Selection, stack: ExitStack) -> None:
        self.path, self.selection, self.stack = path, selection, stack
        self.stream: IO[bytes] = stack.enter_context(path.open("rb"))
        self.size = os.fstat(self.stream.fileno()).st_size

    def text(self) -> str:
        require_memory(_MEMORY_PER_TEXT_BYTE * self.size, f"{self.size:,} bytes of text", "save it as .npy or HDF5")
        return self.path.read_text(encoding="utf-8-sig", errors="replace")

    def neighbour(self, name: str) -> Path:
        """A file that this one refers to. It has to lie in this one's folder, after following symbolic links."""
        folders = (self.path.parent.resolve(), self.path.resolve().parent)
        target = (self.path.parent / name).resolve()
        if not any(target.is_relative_to(folder) for folder in folders):
            raise Unreadable(f"refers to {name}, outside its own folder; name that file itself if you mean to read it")
        if not target.is_file():
            raise Unreadable(f"needs {name}, which is missing; put it in the same folder")
        return target
