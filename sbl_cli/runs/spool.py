"""The parts of a stream's result, kept on disk until their number is known."""

from __future__ import annotations

import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from sbl_cli.analysis.rows import join, without_spectrum
from sbl_cli.results.result import Result
from sbl_cli.results.store import ResultWriter

UNASKED = 10**9
"""The most bytes kept for a result that the user did not name."""

_SHARE = 3
"""Of the free disk, one part in so many may be used: the result file then needs as much again."""

_GATHERED = 64
"""Parts that are joined in memory before they are written. One frame alone would be mostly overhead."""
_GATHERED_BYTES = 2**22


class _Shelf:
    """Results in a file that has no name, so that nobody else can write to it and a kill leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.size = self.count = 0

    def add(self, part: Result, room: int) -> bool:
        """Whether it fitted. An interruption leaves it added whole or not at all."""
        data = pickle.dumps(part, protocol=5)
        try:
            self.file.seek(self.size)
            if self.size + len(data) > room or self.file.write(data) != len(data):
                return False
        except OSError:  # something else has filled the disk
            return False
        self.size, self.count = self.size + len(data), self.count + part.count
        return True

    def parts(self) -> Iterator[Result]:
        self.file.seek(0)
        while self.file.tell() < self.size:
            yield pickle.load(self.file)


class Spool:
    """Takes bounded room. When that is used up the spectra are given up, and after that no more frames are taken.

    named: the user asked for the result file, which may then be larger than `UNASKED`.
    """

    def __init__(self, folder: Path, *, named: bool, note: Callable[[str], None]) -> None:
        self._room = shutil.disk_usage(folder).free // _SHARE
        self._advice = "" if named or self._room < UNASKED else "; name the result with -o to allow it more"
        self._room = self._room if named else min(self._room, UNASKED)
        self._lines, self._whole = _Shelf(folder), _Shelf(folder)
        self._gathered: list[Result] = []
        self._note, self._full = note, False

    def add(self, part: Result) -> None:
        if not self._full:
            self._gathered.append(part)
        spectra = sum(part.spectrum.nbytes for part in self._gathered if part.spectrum is not None)
        if len(self._gathered) >= _GATHERED or spectra > _GATHERED_BYTES or part.count >= _GATHERED:
            self.flush()

    def flush(self) -> int:
        """Returns how many signals are kept."""
        if self._gathered:
            part, limit = join(self._gathered), f"the result has reached its limit of {self._room / 1e6:,.0f} MB"
            lines, self._gathered = without_spectrum(part), []
            with_spectra = part.spectrum is not None and not self._whole.file.closed
            if with_spectra and not self._whole.add(part, self._room - self._lines.size):
                self._whole.file.close()
                self._note(f"{limit}, so it will hold lines and no spectra{self._advice}")
            if not self._lines.add(lines, self._room):
                self._full = True
                self._note(f"{limit}; frames from {self._lines.count:,} on are printed but not stored{self._advice}")
        return self._lines.count

    def write(self, file: BinaryIO, fingerprint: str) -> None:
        kept = self._whole if self._whole.count == self._lines.count and not self._whole.file.closed else self._lines
        writer, first = None, 0
        for part in kept.parts():
            writer = writer or ResultWriter(file, kept.count, part)
            writer.write(first, part)
            first += part.count
        assert writer
        writer.finish(self._lines.parts, fingerprint)

    def close(self) -> None:
        self._lines.file.close()
        self._whole.file.close()
