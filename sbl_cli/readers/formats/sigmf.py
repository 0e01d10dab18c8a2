"""SigMF: JSON metadata beside raw samples, as a pair of files or in an archive.

The `sigmf` package is not used: it rounds samples to single precision, and mixes up an archive of several recordings.
"""

from __future__ import annotations

import hashlib
import json
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import IO, Any

from sbl_cli.errors import UsageError
from sbl_cli.readers.contents import Contents, Variable
from sbl_cli.readers.faults import Unreadable, parsing, require_memory
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.raw import frame_size, raw_variable, sample_type

_META, _DATA = ".sigmf-meta", ".sigmf-data"
_VERIFIED = 2**24  # bytes; a longer recording is not read through for its checksum


def read(file: File) -> Contents:
    is_pair = file.path.suffix.lower() in (_META, _DATA)
    with parsing():  # the metadata may hold anything
        return Contents("SigMF", list(_pair(file) if is_pair else _archive(file)))


def _pair(file: File) -> Iterator[Variable]:
    if file.path.suffix.lower() == _META:
        meta = _metadata(file.stream, file.size)
        data = file.neighbour(meta["global"].get("core:dataset", file.path.stem + _DATA))
    else:
        described = file.neighbour(file.path.stem + _META)
        meta, data = _metadata(file.stack.enter_context(described.open("rb")), described.stat().st_size), file.path
    return _captures("", meta, file.stack.enter_context(data.open("rb")), data.stat().st_size)


def _archive(file: File) -> Iterator[Variable]:
    """Members are read in place. Nothing is extracted, and links are not followed."""
    members: dict[str, tuple[Callable[[], Any], int]]
    if file.path.suffix.lower() == ".zip":
        zipped = file.stack.enter_context(zipfile.ZipFile(file.stream))
        members = {m.filename: (partial(zipped.open, m), m.file_size) for m in zipped.infolist()}
    else:
        tar = file.stack.enter_context(tarfile.open(fileobj=file.stream))  # noqa: SIM115
        members = {m.name: (partial(tar.extractfile, m), m.size) for m in tar if m.isfile()}
    stems = [name.removesuffix(_META) for name in members if name.endswith(_META)]
    if not stems or any(stem + _DATA not in members for stem in stems):
        raise Unreadable(f"lacks a pair of {_META} and {_DATA} files; copy or export it again")
    for stem in stems:
        (open_meta, meta_size), (open_data, size) = members[stem + _META], members[stem + _DATA]
        meta = _metadata(file.stack.enter_context(open_meta()), meta_size)
        yield from _captures(stem.rpartition("/")[2], meta, file.stack.enter_context(open_data()), size)


def _metadata(stream: IO[bytes], size: int) -> dict[str, Any]:
    require_memory(10 * size, f"{size:,} bytes of metadata", "remove its annotations")
    meta = json.load(stream)
    if "core:datatype" not in meta.get("global", {}):
        raise Unreadable("has no core:datatype in its metadata; add it, or read the samples with --format")
    return dict(meta)


def _captures(name: str, meta: dict[str, Any], stream: IO[bytes], size: int) -> Iterator[Variable]:
    """One variable for each stretch of samples that is unbroken and has one centre frequency."""
    head = meta["global"]
    try:
        samples = sample_type(head["core:datatype"])
    except UsageError:
        raise Unreadable(f"has the unknown core:datatype {head['core:datatype']!r}; correct it") from None
    if size <= _VERIFIED and (expected := head.get("core:sha512")):
        stream.seek(0)
        if hashlib.sha512(stream.read(size)).hexdigest() != expected.lower():
            raise Unreadable("does not match the core:sha512 in its metadata; copy it again, or remove that entry")
    channels = int(head.get("core:num_channels", 1))
    frame = frame_size(samples, channels)
    captures = _stretches(meta.get("captures") or [{}], head.get("core:sample_rate"))
    starts = [int(capture.get("core:sample_start", 0)) for capture in captures]
    origin = min(int(head.get("core:offset", 0)), starts[0])
    position = (starts[0] - origin) * frame
    for k, capture in enumerate(captures):
        position += int(capture.get("core:header_bytes", 0))
        end = size - int(head.get("core:trailing_bytes", 0))
        extent = (starts[k + 1] - starts[k]) * frame if k + 1 < len(captures) else end - position
        if position + extent > end:
            raise Unreadable.cut_short(position + extent, end)
        stated = {"sample_rate": head.get("core:sample_rate"), "center_frequency": capture.get("core:frequency")}
        variable = raw_variable(stream, position, extent, samples, channels).stating(stated)
        yield replace(variable, dataset=f"{name}/capture{k + 1}".lstrip("/") if len(captures) > 1 else name)
        position += extent


def _stretches(captures: list[dict[str, Any]], rate: float | None) -> list[dict[str, Any]]:
    """The captures that start afresh: retuned, after a header, after lost samples or after a pause."""

    def state(capture: dict[str, Any]) -> tuple[Any, int]:
        start = capture.get("core:sample_start", 0)
        return capture.get("core:frequency"), capture.get("core:global_index", start) - start

    def paused(before: dict[str, Any], after: dict[str, Any]) -> bool:
        """By more than half a sample, or than the last digit of the dates can explain."""
        dates = [capture.get("core:datetime", "") for capture in (before, after)]
        if not all(dates):
            return False
        seconds = (datetime.fromisoformat(dates[1]) - datetime.fromisoformat(dates[0])).total_seconds()
        places = min(6, *(len("".join(re.findall(r"\.(\d+)", date))) for date in dates))
        count = after["core:sample_start"] - before.get("core:sample_start", 0)
        return not rate or abs(seconds - count / rate) >= max(0.5 / rate, 0.999 * 10.0**-places)

    kept = captures[:1]
    for capture in captures[1:]:
        if capture.get("core:header_bytes") or state(capture) != state(kept[-1]) or paused(kept[-1], capture):
            kept.append(capture)
    return kept
