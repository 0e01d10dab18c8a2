"""Check the element tags of a MATLAB v5 file, since SciPy's reader crashes the process on a wrong one.

An element is a type, a size and data, padded to 8 bytes. A matrix holds its flags, shape and name, then its values.
Compressed elements are left to their checksum.
"""

from __future__ import annotations

import struct
from typing import IO

from sbl_cli.readers.faults import Unreadable, parsing

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CONTAINERS, _SPARSE, _COMPLEX = {1, 2, 3, 16, 17}, 5, 0x800


def check_tags(stream: IO[bytes], size: int) -> None:
    stream.seek(_HEADER - 2)
    order = "<" if stream.read(2) == b"IM" else ">"

    def words(position: int) -> tuple[int, ...]:
        stream.seek(position)
        with parsing():
            return struct.unpack(f"{order}II", stream.read(8))

    def elements(position: int, end: int) -> list[int]:
        types = []
        while position < end:
            kind, length = words(position)
            kind, length = (kind & 0xFFFF, 0) if kind >> 16 else (kind, length)  # up to 4 bytes fit in the tag
            position += 8
            if position + length > end:
                raise Unreadable.cut_short()
            if kind == _MATRIX and length:
                matrix(position, position + length)
            types.append(kind)
            position += length + (0 if kind == _COMPRESSED else -length % 8)
        return types

    def matrix(position: int, end: int) -> None:
        flags, types = words(position + 8)[0], elements(position, end)
        if flags & 0xFF in _CONTAINERS:
            sound = set(types) <= _PLAIN | {_MATRIX}
        else:
            sound = set(types) <= _PLAIN and len(types) == 4 + bool(flags & _COMPLEX) + 2 * (flags & 0xFF == _SPARSE)
        if not sound:
            raise Unreadable(f"is damaged in the array at byte {position - 8:,}; copy or export it again")

    elements(_HEADER, size)
