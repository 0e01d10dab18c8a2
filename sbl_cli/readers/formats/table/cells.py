"""What a table's cells say: numbers, dates, or that a value is missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from sbl_cli.readers.dates import CLOCK, DATE
from sbl_cli.readers.faults import Unreadable

CellKind = Literal["number", "date", "missing", "text"]

MISSING = frozenset(["", "nan", "-nan", "na", "n/a", "#n/a", "#na", "<na>", "null", "none", "nat", "-", "--", "?", "."])
_REAL = r"(?:(?:\d[\d.,'’ \xa0\u202f]*|[.,]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(rf"\(?[-+−]?{_REAL}(?:[ij]|\s*[-+−]\s*-?{_REAL}?\s*\*?[ij]m?)?\)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,'’ \xa0\u202f])\d{3})(?:\1\d{3})*(?!\1)([.,]\d+)?")


def kind_of_cell(cell: str) -> CellKind:
    if cell.lower() in MISSING:
        return "missing"
    if DATE.fullmatch(cell) or CLOCK.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def decimal_mark(cells: Sequence[str], likely: str | None) -> str:
    """'.' or ',', from the first cell that can be read in only one way."""
    doubtful = None
    for cell in cells:
        if ("," not in cell and "." not in cell) or kind_of_cell(cell) != "number":
            continue
        grouped = _GROUPED.fullmatch(cell)
        if not grouped or grouped[2]:
            return grouped[2][0] if grouped else "," if "," in cell else "."
        if cell.count(grouped[1]) > 1:
            return "." if grouped[1] == "," else ","
        doubtful = cell if "," in cell else doubtful
    if doubtful and not likely:
        raise Unreadable(
            f"has numbers such as {doubtful!r}, whose comma may mark decimals or thousands; "
            "save it with decimal points and no thousands separator"
        )
    return likely if doubtful and likely else "."


class BadCell(ValueError):
    """The cell in this row is no number."""

    def __init__(self, row: int) -> None:
        self.row = row


def parse_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """Float64 or complex128, with NaN for what is missing."""
    if decimal == ".":
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells], dtype=float)
        with suppress(ValueError):
            joined = "\n".join(cells).replace("i\n", "j\n").replace("i)", "j)").replace(" + ", "+").replace(" - ", "-")
            if "j" in joined and joined.count("(") <= joined.count("j"):  # to an accountant, (5) is negative
                return np.array(list(map(complex, re.sub(r"i$", "j", joined).split("\n"))))
    elif "." not in (joined := "\n".join(cells)):
        return parse_numbers(joined.replace(",", ".").split("\n"), ".")
    numbers: list[complex] = []
    try:
        for cell in cells:
            numbers.append(_number(cell, decimal))
    except ValueError:
        raise BadCell(len(numbers)) from None
    return np.array(numbers)


def _number(cell: str, decimal: str) -> complex:
    text = cell.lower().replace("−", "-")
    if text in MISSING:
        return np.nan
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != decimal:
        text = text.replace(grouped[1], "")
    text = text.replace(decimal, ".").replace("d", "e")
    if not text.endswith(("i", "j", "im", "j)", "i)")):
        return float(text)
    return complex(text.replace(" ", "").replace("+-", "-").strip("()").rstrip("ijm*") + "j")
