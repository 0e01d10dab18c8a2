"""Parts of an array that lies row by row in a stream.

The stream is read, not mapped: mapped pages would stay resident, and a file cut short would crash the process.
"""

from __future__ import annotations

import math
import threading
from typing import IO

import numpy as np

from sbl_cli.readers.contents import Index, Load
from sbl_cli.readers.faults import Unreadable

_BAND = 2**22  # bytes read at once, where only part of each row is wanted
_WORTH_A_SEEK = 2**15
_LOCK = threading.Lock()  # variables share a stream, and threads share variables


def stream_loader(stream: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Load:
    def fill(target: np.ndarray, position: int) -> np.ndarray:
        with _LOCK:
            stream.seek(position)
            if stream.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:  # type: ignore[attr-defined]
                raise Unreadable.cut_short()
        return target

    def gather(target: np.ndarray, position: int, shape: tuple[int, ...], index: Index) -> None:
        row = math.prod(shape[1:]) * dtype.itemsize
        position += index[0].start * row if index else 0
        if target.shape[1:] == shape[1:]:
            fill(target, position)
        elif row - target[0].nbytes > _WORTH_A_SEEK:
            for k in range(len(target)):
                gather(target[k], position + k * row, shape[1:], index[1:])
        else:
            rows = max(1, _BAND // row)
            for k in range(0, len(target), rows):
                band = np.empty((min(rows, len(target) - k), *shape[1:]), dtype)
                target[k : k + rows] = fill(band, position + k * row)[(slice(None), *index[1:])]

    def load(index: Index) -> np.ndarray:
        block = np.empty([part.stop - part.start for part in index], dtype)
        if block.size:
            gather(block, offset, shape, index)
        return block

    return load
