"""Check the global heaps that hold an HDF5 file's text, since the library loops for ever on some damaged ones."""

from __future__ import annotations

import re
import struct

from sbl_cli.readers.faults import Unreadable

SEARCHED = 2**22  # bytes at the start of the file, where its metadata usually is

_HEAP = re.compile(rb"GCOL\x01\0\0\0(.{4})\0\0\0\0", re.DOTALL)
_OBJECT = struct.Struct("<H6xQ")  # its number, 0 for free space, and its size


def check_heaps(head: bytes) -> None:
    for heap in _HEAP.finditer(head):
        position, end = heap.end(), heap.start() + int.from_bytes(heap[1], "little")
        while position + _OBJECT.size <= min(end, len(head)):
            number, size = _OBJECT.unpack_from(head, position)
            extent = _OBJECT.size + size + -size % 8 if number else size
            if not 0 < extent <= end - position:
                raise Unreadable(f"is damaged in the heap at byte {heap.start():,}; copy or export it again")
            position += extent
