"""Measure a classic netCDF header, since the library allocates gigabytes for a wrong count in one.

It lists dimensions, attributes and variables. A list starts with a tag and a count, and an entry with its name.
"""

from __future__ import annotations

from typing import IO

from sbl_cli.readers.faults import Unreadable

_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def header_size(stream: IO[bytes], size: int) -> int:
    version = stream.read(4)[3]
    word = 8 if version == 5 else 4

    def skip(count: int) -> None:
        if stream.tell() + count > size:
            raise Unreadable("is damaged or cut short in its header; copy or export it again")
        stream.seek(count + -count % 4, 1)

    def number(width: int = word) -> int:
        return int.from_bytes(stream.read(width))

    def entries() -> range:
        skip(4)
        return range(number())

    def attributes() -> None:
        for _ in entries():
            skip(number() or size)
            skip(_TYPE_SIZES.get(number(4), size) * number())

    skip(word)
    for _ in entries():
        skip(number() + word)
    attributes()
    for _ in entries():
        skip(number())
        skip(number() * word)
        attributes()
        skip(4 + word + (4 if version == 1 else 8))  # its type, size and offset
    return stream.tell()
