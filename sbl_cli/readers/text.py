"""Bytes as text, and numbers as people spell them."""

from __future__ import annotations

import re

import numpy as np

GROUPING = "'’ \xa0\u202f"  # between thousands, as well as the point or comma that does not mark decimals
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # Latin-1 fits any bytes, so none is ever lost


def decoded(data: bytes) -> str:
    """In the first encoding that fits. The library's own ranking is for prose, and prefers 'Î¼s' to 'μs' in a table."""
    from charset_normalizer import from_bytes

    encodings = ["utf_16_le", "latin_1"] if data[1:2] == b"\0" else _ENCODINGS  # with no byte-order mark
    fitting = from_bytes(data, cp_isolation=encodings, threshold=np.inf, preemptive_behaviour=False)
    return str(min(fitting, key=lambda text: encodings.index(text.encoding)))


def as_text(value: object) -> str:
    """An attribute's value, however it was stored."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    data = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")  # as h5py escapes them
    return (data.decode() if data.isascii() else decoded(data)).strip()


def respelt(text: str, decimal: str = ".") -> str:
    """With a decimal point and nothing between thousands: '−1.234,5' as '-1234.5'."""
    grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{GROUPING}{'.,'.replace(decimal, '')}]\d{{3}})+(?!\d)"
    return re.sub(grouped, lambda match: re.sub(r"\D", "", match[0]), text).replace(decimal, ".").replace("−", "-")
