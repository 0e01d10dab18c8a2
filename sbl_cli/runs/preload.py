"""Read small files in the workers. Opening one costs more than analysing it, so it must not be left to one core."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sbl_cli.errors import SblError
from sbl_cli.readers import Recording, Selection, open_recording
from sbl_cli.readers.pipe import STDIN

_MOST_BYTES, _MOST_SAMPLES = 2**18, 2**15


def preload(selection: Selection, sources: Sequence[str]) -> list[Recording | None]:
    """Each recording, held in memory; None for one that is large or at fault, which the run then opens itself."""
    return [_in_memory(source, selection) for source in sources]


def _in_memory(source: str, selection: Selection) -> Recording | None:
    try:
        if source == STDIN or not os.path.isfile(source) or os.path.getsize(source) > _MOST_BYTES:
            return None
        with open_recording(source, selection) as recording:
            if recording.count * recording.length > _MOST_SAMPLES:
                return None
            readers = {name: read for name in ("read", "errors", "groups") if (read := getattr(recording, name))}
            whole = {
                name: read(slice(0, recording.count), slice(0, recording.length)) for name, read in readers.items()
            }
    except (SblError, OSError):
        return None
    loaded: dict[str, Any] = {name: partial(_block, values) for name, values in whole.items()}
    return replace(recording, **loaded)


def _block(whole: np.ndarray, rows: slice, samples: slice) -> np.ndarray:
    return whole[rows if len(whole) > 1 else slice(None), samples]
