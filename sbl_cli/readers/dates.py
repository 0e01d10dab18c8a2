"""Dates and clock times written as text."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sbl_cli.readers.faults import Unreadable

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d\d?[- ][A-Za-z]{3}[- ]\d\d(?:\d\d)?"
DATE = re.compile(rf"(?:{_DAY}|[A-Za-z]{{3,9}} \d\d?, \d{{4}})(?:[T ]+{_CLOCK} ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?")
CLOCK = re.compile(_CLOCK)


def parse_dates(cells: Sequence[str], label: str) -> np.ndarray:
    """datetime64 in UTC, with NaT for an empty cell. Times of day alone fall on one day."""
    first = next(filter(None, cells), "")
    if CLOCK.fullmatch(first):
        cells = [cell and f"1970-01-01 {cell}" for cell in cells]
    elif not re.match(r"\d{4}", first):
        return _local_dates(cells, label)
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns as it converts an offset to UTC
            return np.array([cell.removesuffix("Z") for cell in cells], dtype="datetime64")
    except ValueError:
        return _local_dates(cells, label)


def compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 19580329 as dates, if every one of them is a date."""
    if not ((numbers >= 1500_01_01) & (numbers <= 2200_12_31)).all() or (numbers % 1).any():
        return None
    with suppress(ValueError):
        return np.array([f"{n // 10000}-{n // 100 % 100:02}-{n % 100:02}" for n in map(int, numbers)], "datetime64[D]")
    return None


def _local_dates(cells: Sequence[str], label: str) -> np.ndarray:
    """Dates as spreadsheets rewrite them. The order of day and month has to follow from the dates themselves."""
    from dateutil import parser, tz

    def moment(cell: str, dayfirst: bool) -> np.datetime64:
        try:
            if not DATE.fullmatch(cell):
                raise ValueError
            when = parser.parse(cell, dayfirst=dayfirst)
        except (ValueError, OverflowError):
            raise Unreadable(f"has {cell!r} in {label}, which is not a date; correct it, or give --fs") from None
        return np.datetime64(when.astimezone(tz.UTC).replace(tzinfo=None) if when.tzinfo else when, "us")

    fields = [match for cell in cells if (match := re.match(r"(\d\d?)([-/.])(\d\d?)\2", cell))]
    dayfirst = any(int(match[1]) > 12 or match[2] == "." for match in fields)
    monthfirst = any(int(match[3]) > 12 for match in fields)
    if dayfirst == monthfirst and len({match[0] for match in fields}) > 1:
        raise Unreadable(
            f"has dates such as {fields[-1].string!r} in {label}, where day and month cannot be told apart; "
            "write them as YYYY-MM-DD, or give --fs"
        )
    return np.array([moment(cell, dayfirst) if cell else np.datetime64("NaT", "us") for cell in cells])
