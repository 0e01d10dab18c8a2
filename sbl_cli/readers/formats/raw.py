"""Samples with no header, named as SigMF names them: cf32_le, ci16_le, cu8, rf64_be and so on."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.readers.contents import Contents, Index, Variable, as_samples
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.binary import stream_loader
from sbl_cli.readers.formats.file import File

_SYNONYMS = {
    "cfile": "cf32",
    "fc32": "cf32",
    "fc64": "cf64",
    "cs16": "ci16",
    "sc16": "ci16",
    "cs8": "ci8",
    "sc8": "ci8",
}
EXTENSIONS = [f".{name}" for name in ("cf32", "cf64", "ci32", "ci16", "ci8", "cu8", "cu16", *_SYNONYMS)]


@dataclass(frozen=True)
class SampleType:
    name: str
    part: np.dtype
    complex: bool
    zero: float  # after scaling


def sample_type(name: str) -> SampleType:
    """Little-endian unless the name ends in _be."""
    match = re.fullmatch(r"([cr])(f32|f64|[iu](?:8|16|32))(?:_([lb])e)?", _SYNONYMS.get(name.lower(), name.lower()))
    if not match:
        raise UsageError(f"--format must be a sample type such as cf32_le, ci16_le, ci8, cu8 or rf32_le, not {name!r}")
    part = np.dtype(f"{'>' if match[3] == 'b' else '<'}{match[2][0]}{int(match[2][1:]) // 8}")
    return SampleType(match[0], part, match[1] == "c", zero=part.kind == "u")


def headerless_type(name: str) -> SampleType:
    samples = sample_type(name)
    if samples.name.startswith("cu8"):  # an RTL-SDR's zero lies between 127 and 128
        return replace(samples, zero=127.5 / 128)
    return samples


def read(file: File) -> Contents:
    return contents(file.stream, file.size, headerless_type(file.selection.format or file.path.suffix[1:]))


def contents(stream: IO[bytes], size: int, samples: SampleType) -> Contents:
    return Contents(f"raw {samples.name}", [raw_variable(stream, 0, size, samples)])


def frame_size(samples: SampleType, channels: int) -> int:
    return samples.part.itemsize * (1 + samples.complex) * channels


def raw_variable(stream: IO[bytes], offset: int, size: int, samples: SampleType, channels: int = 1) -> Variable:
    """`size` bytes of interleaved channels. Integers are scaled to ±1, unsigned ones about their middle."""
    length, spare = divmod(size, frame_size(samples, channels))
    if spare or size < 0:
        raise Unreadable(f"does not hold a whole number of {samples.name} samples; it is cut short or of another type")
    parts = 1 + samples.complex
    load_parts = stream_loader(stream, offset, (length, channels, parts), samples.part)

    def load(index: Index) -> np.ndarray:
        values = as_samples(load_parts((index[0], index[1] if channels > 1 else slice(0, 1), slice(0, parts))))
        if samples.part.kind != "f":
            values *= 2.0 ** (1 - 8 * samples.part.itemsize)
            values -= samples.zero
        values = values.view(np.result_type(values, np.complex64)) if samples.complex else values
        return values.reshape(values.shape[: len(index)])

    return Variable.channels(length, channels, stored=samples.name, load=load)
