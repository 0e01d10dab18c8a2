"""The formats that can be read before they have ended: raw samples, and WAV with a fixed size to a sample."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sbl_cli.readers.contents import ENDLESS, Contents
from sbl_cli.readers.formats import raw
from sbl_cli.readers.pipe import Pipe
from sbl_cli.settings import Selection


@dataclass(frozen=True)
class Encoding:
    """Sample k, of all channels, is the `width` bytes from `offset + k·width` on.

    length: the samples that the header promises, or ENDLESS.
    contents(stream, length): so many samples of a pipe, or of a copy of its beginning.
    """

    offset: int
    width: int
    length: int
    contents: Callable[[Any, int], Contents]

    def bytes_for(self, samples: int) -> int:
        return self.offset + self.width * min(samples, self.length)

    def samples_in(self, size: int) -> int:
        return min(max(size - self.offset, 0) // self.width, self.length)


def encoding_of(pipe: Pipe, selection: Selection) -> Encoding | None:
    """None for any other format, and for a pipe that ends before its first sample."""
    encoding, suffix = None, Path(pipe.path).suffix.lower()
    if selection.format or suffix in raw.EXTENSIONS:
        samples = raw.headerless_type(selection.format or suffix[1:])
        width = raw.frame_size(samples, 1)
        encoding = Encoding(0, width, ENDLESS, lambda stream, length: raw.contents(stream, length * width, samples))
    elif re.match(rb"(RIFF|RF64|BW64)....WAVE", pipe.peek(0, 12), re.DOTALL):
        from sbl_cli.readers.formats.audio import wav_encoding

        encoding = wav_encoding(pipe.peek, selection)
    return encoding if encoding and encoding.samples_in(pipe.wait_for(encoding.bytes_for(1))) else None
