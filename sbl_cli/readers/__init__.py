"""Files and arrays as Recordings. A format's reader lists what a file holds; `interpret` picks the signal from it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sbl_cli.readers.dictionary import dictionary_of
from sbl_cli.readers.faults import reading
from sbl_cli.readers.formats import open_contents
from sbl_cli.readers.formats.memory import array_contents
from sbl_cli.readers.interpret import interpret
from sbl_cli.readers.pipe import Pipe
from sbl_cli.readers.recording import Recording
from sbl_cli.settings import Part, Selection
from sbl_cli.simulation import Truth

__all__ = ["Recording", "Selection", "Truth", "from_array", "open_recording", "read_dictionary"]


@contextmanager
def open_recording(path: str | Path | Pipe, selection: Selection, part: Part | None = None) -> Iterator[Recording]:
    """The signal that `selection` picks from a file ("-" is stdin), readable until the context ends.

    Raw samples or WAV in a pipe are read only to the end of `part`.
    """
    needed = part.start + part.samples if part and part.samples else None
    with open_contents(path, selection, needed) as contents:
        yield interpret(contents, selection)


def from_array(
    array: ArrayLike, selection: Selection, times: ArrayLike | None = None, **beside: ArrayLike
) -> Recording:
    """An array under the layout rules of a .npy file, or a pandas or xarray object. `times` are numbers or dates.

    beside: arrays of `errors` and `groups`.
    """
    with reading("the array"):
        contents, selection = array_contents(array, {"times": times, **beside}, selection)
    contents.source = "the array"
    return interpret(contents, selection, source="array")


def read_dictionary(path: str | Path) -> np.ndarray:
    """The file's one matrix, N rows by M columns as its writer shows it, in double precision."""
    with open_contents(path, Selection()) as contents, reading(contents.source):
        return dictionary_of(contents)
