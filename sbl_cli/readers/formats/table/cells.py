"""What a table's cells say: numbers, dates, or that a value is missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from sbl_cli.readers.dates import CLOCK, DATE
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.text import GROUPING, respelt

CellKind = Literal["number", "date", "missing", "text"]

MISSING = frozenset(["", "nan", "-nan", "na", "n/a", "#n/a", "#na", "<na>", "null", "none", "nat", "-", "--", "?", "."])
_REAL = rf"(?:(?:\d[\d.,{GROUPING}]*|[.,]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(rf"\(?[-+−]?{_REAL}(?:[ij]|\s*[-+−]\s*-?{_REAL}?\s*\*?[ij]m?)?\)?", re.IGNORECASE)
_GROUPED = re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:([.,{GROUPING}])\d{{3}})(?:\1\d{{3}})*(?!\1)([.,]\d+)?")
_IMAGINARY = r"(?m)(?<=[\d. ])\*?[ij]m?(?=\)?$)"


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


def parse_numbers(cells: Sequence[str], decimal: str, exact: bool = False) -> np.ndarray:
    """Real or complex, with NaN for an empty cell. `exact` keeps more digits than a double has."""
    text = respelt("\n".join(cell or "nan" for cell in cells).lower(), decimal).replace("d", "e")
    if imaginary := re.search(_IMAGINARY, text):
        text = re.sub(_IMAGINARY, "j", text).replace(" ", "").replace("+-", "-")
    spellings = text.split("\n")
    dtype = (
        complex if imaginary else float if not exact else np.int64 if "".join(spellings).isdigit() else np.longdouble
    )
    with suppress(ValueError, OverflowError):
        return np.array(spellings, dtype)
    for row, spelling in enumerate(spellings):
        try:
            (complex if imaginary else float)(spelling)
        except ValueError:
            raise BadCell(row) from None
    return np.array(spellings, float)
