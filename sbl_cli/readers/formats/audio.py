"""WAV, and the other audio formats of libsndfile, which scales integers to ±1."""

from __future__ import annotations

import io
import os
import re
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from sbl_cli.readers.contents import Contents, Index, Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.file import File

_PIPED_SIZES = range(0x7FFF0000, 0x80000100), range(0xFFFF0000, 0x100000100), range(2**62, 2**64)  # for "unknown"
_PROMISE = re.compile(r"^ *(?:data|SSND|riff|Riff size) : (\d+) \(should be (\d+)\)", re.MULTILINE)


def read(file: File) -> Contents:
    chunks = dict(_chunks(file.stream))
    start, size = chunks.get(b"data", (0, None))
    unsized = size == 0 and not re.fullmatch(rb"[\w ]{4}|", os.pread(file.stream.fileno(), 4, start))
    source = file.stack.enter_context(_Unsized(file.path, start - 4)) if unsized else os.fsencode(file.path)
    sound = file.stack.enter_context(soundfile.SoundFile(source))
    # libsndfile reads as much as there is of a file that was cut short, and says so only in its log.
    for promised, present in (map(int, sizes) for sizes in _PROMISE.findall(sound.extra_info)):
        if present < promised and not any(promised in sizes for sizes in _PIPED_SIZES):
            raise Unreadable.cut_short(promised, present)
    dtype = "float32" if sound.subtype == "FLOAT" else "float64"
    lock = threading.Lock()

    def load(index: Index) -> np.ndarray:
        count = index[0].stop - index[0].start
        with lock:
            sound.seek(index[0].start)
            frames = sound.read(count, dtype=dtype)
        if len(frames) < count:
            raise Unreadable.cut_short()
        return frames[(slice(None), *index[1:])]

    signal = Variable.channels(sound.frames, sound.channels, stored=sound.subtype, load=load)
    centre = _centre(file.stream, *chunks[b"auxi"]) if b"auxi" in chunks and file.selection.iq else None
    notes = ["its header gives a length of 0, so it is read to the end of the file"] * unsized
    return Contents(
        sound.format, [signal.stating({"sample rate": sound.samplerate, "centre frequency": centre})], notes=notes
    )


def _chunks(stream: IO[bytes]) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """The name of each chunk of a WAV file, and where its content starts and its size."""
    position = 12 if stream.read(4) in (b"RIFF", b"RF64", b"BW64") else stream.seek(0, os.SEEK_END)
    while len(head := os.pread(stream.fileno(), 8, position)) == 8:
        name, size = struct.unpack("<4sI", head)
        yield name, (position + 8, size)
        if not size:
            return
        position += 8 + size + size % 2


def _centre(stream: IO[bytes], start: int, size: int) -> int | None:
    """SDR programs write their tuning in Hz after two dates of 16 bytes; SDR Console writes XML."""
    auxi = os.pread(stream.fileno(), min(size, 2**16), start)
    if b"<?xml" in (text := auxi.replace(b"\0", b""))[:8]:
        return int(found[1]) if (found := re.search(rb'RadioCenterFreq="(\d+)"', text)) else None
    return int.from_bytes(auxi[32:36], "little")


class _Unsized(io.FileIO):
    """A file whose writer stopped before it filled in the size at `field`, which here reads as "unknown"."""

    def __init__(self, path: Path, field: int) -> None:
        super().__init__(path)
        self._field = field

    def readinto(self, buffer: Any) -> int:
        start, count = self._field - self.tell(), super().readinto(buffer) or 0
        for k in range(max(start, 0), min(start + 4, count)):
            buffer[k] = b"\xff"
        return count
