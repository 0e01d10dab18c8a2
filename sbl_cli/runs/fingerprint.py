"""Tell whether two runs are the same, for resuming, and whether they are of the same input, for replacing."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sbl_cli.readers.pipe import is_pipe
from sbl_cli.readers.recording import Recording
from sbl_cli.runs.plan import Plan
from sbl_cli.version import __version__

Fingerprint = dict[str, Any]

_BLOCK = 2**20
_SELECTING = ("name", "band", "start", "samples", "frame", "hop", "fundamental")
_WORDING = {"input": "the input", "content": "the input", "name": "the input", "version": "the version of sbl"}


def fingerprint(source: str, plan: Plan, folder: Path, dictionary: str | None, piped: str | None = None) -> Fingerprint:
    """Of a run that writes in `folder`. The input's path is taken from there, so that the two can move together.

    A pipe is known only by what it held. piped: the digest of that, for a stream, which cannot be read again.
    """
    request = plan.request
    if is_pipe(source):
        place, content = f"pipe {piped or digest(_blocks(plan.recording))}", None
    else:
        place = os.path.relpath(os.path.realpath(source), folder)
        content = [(found.st_size, found.st_mtime_ns) for found in map(os.stat, input_files(source))]
    marks = {"input": place, "content": content, "name": plan.header.name, "version": __version__}
    marks |= vars(request.settings) | vars(request.selection) | vars(request.part)
    return json.loads(json.dumps(marks | {"dictionary": dictionary, "no_spectrum": not request.keep_spectrum}))


def input_files(source: str) -> list[Path]:
    """A SigMF recording is two files, whichever of them is named."""
    path = Path(source)
    pair = (".sigmf-meta", ".sigmf-data")
    if path.suffix.lower() not in pair:
        return [path]
    return [member for ending in pair if (member := path.with_suffix(ending)).exists()]


def digest(arrays: Iterable[np.ndarray]) -> str:
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:16]


def _blocks(recording: Recording) -> Iterator[np.ndarray]:
    rows = max(1, _BLOCK // recording.length)
    for row in range(0, recording.count, rows):
        for start in range(0, recording.length, _BLOCK):
            yield recording.read(slice(row, row + rows), slice(start, start + _BLOCK))


def parsed(text: object) -> Fingerprint:
    """Empty, so that it matches no run, where the text is not a fingerprint."""
    with suppress(ValueError):
        if isinstance(marks := json.loads(str(text)), dict):
            return marks
    return {}


def same_selection(old: Fingerprint, new: Fingerprint) -> bool:
    return all(old.get(key) == new[key] for key in _SELECTING)


def changes(old: Fingerprint, new: Fingerprint) -> str:
    """What differs, in the user's terms; empty if nothing does."""
    changed = (_WORDING.get(key, "--" + key.replace("_", "-")) for key in new if old.get(key) != new[key])
    return ", ".join(dict.fromkeys(changed))
