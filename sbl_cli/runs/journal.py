"""The finished chunks of an unfinished result, kept in the folder `<result>.partial`.

`arrays` is the result file in the making. `journal` is only ever appended to: the run's fingerprint, then for each
chunk its lines and a checksum of what it put in `arrays`. A chunk counts only if both are whole, so a kill, a full
disk or a power cut at any moment costs the chunks in flight and nothing else.
"""

from __future__ import annotations

import fcntl
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sbl_cli.analysis.rows import without_spectrum
from sbl_cli.results import schema
from sbl_cli.results.files import Occupied
from sbl_cli.results.result import Result
from sbl_cli.results.store import Placed
from sbl_cli.runs.fingerprint import Fingerprint, parsed

_BLOCK = 2**22


class Busy(Occupied):
    """Another run is writing the same result."""


def partial_folder(result: Path) -> Path:
    return result.with_name(result.name + ".partial")


class Journal:
    """Held by one run at a time. Call `restart` or `recover` before anything else.

    fingerprint: of the run that was interrupted here; empty if there was none.
    done: how many signals are saved.
    offsets: where the saved chunks took each array to begin.
    """

    def __init__(self, result: Path) -> None:
        self.folder = partial_folder(result)
        self.arrays_path = self.folder / "arrays"
        self.folder.mkdir(exist_ok=True)
        self._log = _open(self.folder / "journal")
        try:
            # Unlike flock, this lock is not inherited by forked workers, so it ends with the run.
            fcntl.lockf(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            self._log.close()
            raise Busy(f"another run is writing {result.name}; wait for it, or choose another name with -o") from None
        self.arrays = _open(self.arrays_path)
        self.fingerprint = parsed(self._log.readline().decode(errors="replace"))
        self._first_entry = self._end = self._log.tell()
        self.done = 0
        self.offsets: list[int] | None = None

    def restart(self, fingerprint: Fingerprint) -> None:
        self._cut(0)
        # A kill just as the last run published it can leave this file linked to the finished result.
        self.arrays.close()
        self.arrays_path.unlink()
        self.arrays = _open(self.arrays_path)
        self._append(json.dumps(fingerprint).encode() + b"\n")
        self.fingerprint, self._first_entry = fingerprint, self._end

    def recover(self) -> None:
        """Keep the chunks up to the first that is not whole."""
        good = self._first_entry
        with suppress(zipfile.BadZipFile, EOFError, KeyError, ValueError):
            for arrays, facts in self._entries(self._log.seek(0, os.SEEK_END)):
                if self._checksum(facts["extents"]) != facts["checksum"]:
                    break
                good, self.offsets = self._log.tell(), facts["offsets"]
                self.done += len(arrays["noise_variance"])
        self._cut(good)

    def add(self, part: Result, placed: Placed, offsets: list[int]) -> None:
        self.arrays.flush()
        checksum = 0
        for _, values in placed:
            checksum = zlib.crc32(values.data, checksum)
        facts = {
            "extents": [(offset, values.nbytes) for offset, values in placed],
            "checksum": checksum,
            "offsets": offsets,
            "attributes": schema.attributes(part),
        }
        arrays: dict[str, Any] = schema.signal_arrays(without_spectrum(part)) | schema.line_arrays(part)
        arrays |= schema.failure_arrays(part.failures) | schema.process_arrays(part)
        entry = io.BytesIO()
        np.savez(entry, facts=json.dumps(facts).encode(), **arrays)
        self._append(entry.tell().to_bytes(8, "little") + entry.getvalue())
        self.done += part.count

    def parts(self) -> Iterator[Result]:
        """The saved chunks, without their spectra."""
        for arrays, facts in self._entries(self._end):
            yield schema.assemble(arrays, facts["attributes"])

    def close(self) -> None:
        for file in (self.arrays, self._log):
            with suppress(OSError):  # what a full disk did not take is not counted as saved
                file.close()

    def remove(self) -> None:
        for name in ("arrays", "journal"):
            (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()
        self.close()

    def _entries(self, end: int) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
        self._log.seek(self._first_entry)
        while self._log.tell() < end:
            size = int.from_bytes(self._log.read(8), "little")
            if self._log.tell() + size > end:
                return
            with np.load(io.BytesIO(self._log.read(size))) as entry:
                arrays = dict(entry)
            yield arrays, json.loads(arrays.pop("facts").item())

    def _checksum(self, extents: list[list[int]]) -> int:
        checksum = 0
        for offset, size in extents:
            self.arrays.seek(offset)
            for done in range(0, size, _BLOCK):
                checksum = zlib.crc32(self.arrays.read(min(_BLOCK, size - done)), checksum)
        return checksum

    def _append(self, data: bytes) -> None:
        self._log.seek(self._end)
        self._log.write(data)
        self._log.flush()
        self._end += len(data)

    def _cut(self, size: int) -> None:
        self._log.truncate(size)
        self._end = size


def _open(path: Path) -> BinaryIO:
    return open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")
