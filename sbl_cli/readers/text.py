"""Bytes as text, and numbers as people spell them."""

from __future__ import annotations

import re

import numpy as np

from sbl_cli.readers.faults import Unreadable

GROUPING = "'’ \xa0\u202f"  # between thousands, as well as the point or comma that does not mark decimals


def decoded(data: bytes, encodings: tuple[str, ...] = ("utf_8", "utf_16", "utf_16_le", "cp1252")) -> str:
    from charset_normalizer import from_bytes

    # No text is too odd to accept: by the library's measure, rows of numbers look like gibberish.
    text = from_bytes(data, cp_isolation=list(encodings), threshold=np.inf, preemptive_behaviour=False).best()
    if text is None:
        raise Unreadable("has text that is not UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return str(text)


def as_text(value: object) -> str:
    """An attribute's value, however it was stored."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    data = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")  # as h5py escapes them
    return (data.decode() if data.isascii() else decoded(data, ("utf_8", "cp1252"))).strip()


def respelt(text: str, decimal: str = ".") -> str:
    """With a decimal point and nothing between thousands: '−1.234,5' as '-1234.5'."""
    grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{GROUPING}{'.,'.replace(decimal, '')}]\d{{3}})+(?!\d)"
    return re.sub(grouped, lambda match: re.sub(r"\D", "", match[0]), text).replace(decimal, ".").replace("−", "-")
