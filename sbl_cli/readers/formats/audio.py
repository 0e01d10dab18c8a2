"""WAV, and the other audio formats of libsndfile, which scales integers to ±1."""

from __future__ import annotations

import io
import os
import re
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from sbl_cli.readers.contents import ENDLESS, Contents, Index, Load, Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.binary import stream_loader
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.piped import Encoding
from sbl_cli.settings import Selection

Peek = Callable[[int, int], bytes]
"""The bytes at a position, up to a size."""

_WIDTHS = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_LONGEST_HEADER = 2**24
_PIPED_SIZES = range(0x7FFF0000, 0x80000100), range(0xFFFF0000, 0x100000100), range(2**62, 2**64)  # for "unknown"
_PROMISE = re.compile(r"^ *(?:data|SSND|riff|Riff size) : (\d+) \(should be (\d+)\)", re.MULTILINE)


def read(file: File) -> Contents:
    def peek(position: int, size: int) -> bytes:
        return os.pread(file.stream.fileno(), size, position)

    chunks = dict(_chunks(peek))
    start, size = chunks.get(b"data", (0, None))
    unsized = size == 0 and not re.fullmatch(rb"[\w ]{4}|", peek(start, 4))
    source = file.stack.enter_context(_Unsized(file.path, start - 4)) if unsized else os.fsencode(file.path)
    sound = file.stack.enter_context(soundfile.SoundFile(source))
    # libsndfile reads as much as there is of a file that was cut short, and says so only in its log.
    for promised, present in (map(int, sizes) for sizes in _PROMISE.findall(sound.extra_info)):
        if present < promised and not _is_unknown(promised):
            raise Unreadable.cut_short(promised, present)
    lock = threading.Lock()

    def load(index: Index) -> np.ndarray:
        count = index[0].stop - index[0].start
        with lock:
            sound.seek(index[0].start)
            frames = sound.read(count, dtype=_precision(sound.subtype))
        if len(frames) < count:
            raise Unreadable.cut_short()
        return frames[(slice(None), *index[1:])]

    contents = _contents(sound, sound.frames, load, _centre(peek, chunks, file.selection))
    contents.notes += ["its header gives a length of 0, so it is read to the end of the file"] * unsized
    return contents


def wav_encoding(peek: Peek, selection: Selection) -> Encoding | None:
    """Of a WAV file of which only the header need have come, unless its samples are compressed."""
    chunks = {}
    for name, (start, size) in _chunks(peek):
        chunks[name] = start, size
        if name == b"data" or start + size > _LONGEST_HEADER:
            break
    if b"data" not in chunks:
        return None
    with soundfile.SoundFile(io.BytesIO(peek(0, start))) as sound:
        if sound.subtype not in _WIDTHS:
            return None
    if b"ds64" in chunks:
        size = int.from_bytes(peek(chunks[b"ds64"][0] + 8, 8), "little")
    width, centre = _WIDTHS[sound.subtype] * sound.channels, _centre(peek, chunks, selection)
    layout = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype, "endian": "LITTLE"}

    def contents(stream: IO[bytes], length: int) -> Contents:
        load_bytes = stream_loader(stream, start, (length, width), np.dtype(np.uint8))

        def load(index: Index) -> np.ndarray:
            data = io.BytesIO(load_bytes((index[0], slice(0, width))).tobytes())
            frames, _ = soundfile.read(data, dtype=_precision(sound.subtype), format="RAW", **layout)
            return frames[(slice(None), *index[1:])]

        return _contents(sound, length, load, centre)

    return Encoding(start, width, ENDLESS if not size or _is_unknown(size) else size // width, contents)


def _is_unknown(size: int) -> bool:
    return any(size in sizes for sizes in _PIPED_SIZES)


def _precision(subtype: str) -> str:
    return "float32" if subtype == "FLOAT" else "float64"


def _contents(sound: soundfile.SoundFile, length: int, load: Load, centre: int | None) -> Contents:
    signal = Variable.channels(length, sound.channels, stored=sound.subtype, load=load)
    return Contents(sound.format, [signal.stating({"sample rate": sound.samplerate, "centre frequency": centre})])


def _chunks(peek: Peek) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """The name of each chunk of a WAV file, and where its content starts and its size."""
    position = 12
    while peek(0, 4) in (b"RIFF", b"RF64", b"BW64") and len(head := peek(position, 8)) == 8:
        name, size = struct.unpack("<4sI", head)
        yield name, (position + 8, size)
        if not size:
            return
        position += 8 + size + size % 2


def _centre(peek: Peek, chunks: dict[bytes, tuple[int, int]], selection: Selection) -> int | None:
    """SDR programs write their tuning in Hz after two dates of 16 bytes; SDR Console writes XML."""
    if b"auxi" not in chunks or not selection.iq:
        return None
    start, size = chunks[b"auxi"]
    auxi = peek(start, min(size, 2**16))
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
