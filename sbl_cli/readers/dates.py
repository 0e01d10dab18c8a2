"""Dates and times of day, from text and from numbers such as 202403050100."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sbl_cli.readers.clocks import past_midnight, usual_step
from sbl_cli.readers.contents import Variable
from sbl_cli.readers.faults import Unreadable

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r" ?(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_LOCAL_DAY = (
    rf"(?:\d\d?[-/.]\d\d?[-/.]|{_MONTH}[-/ ]\d\d?,?[-/ ]|(?:\d\d?[-/ ]?)?{_MONTH}[-/ ]?)\d\d(?:\d\d)?(?![\d:])"
    rf"|\d\d?/\d{{4}}|\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?(?![\d:]))?"
)
_ISO_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}[-/]\d\d|\d{8}(?=[T ]\d)"
DATE = re.compile(rf"(?:{_LOCAL_DAY}|{_ISO_DAY})(?:,?[T ]+(?:{_CLOCK}|\d{{4}}(?:\d\d(?:\.\d+)?)?)(?:{_ZONE})?)?")
CLOCK = re.compile(r"(\d{1,4}(?::\d\d){1,2}(?:[.,]\d+)?)(?: ?([AaPp])[Mm])?")
ZONED = re.compile(rf"(?::|T\d\d)[\d.,]+(?: ?[AaPp][Mm])?{_ZONE}$")

ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y", "ymd": "%Y %m %d"}
_OTHER_FORMATS = ("%d %b %Y", "%b %d %Y", "%b %Y", "%m %Y", "%Y %b %d", "%Y %b")
_FIELDS = {"Y": 1970, "M": 1, "D": 1, "h": 0, "m": 0, "s": 0}  # their units, and what they count from


def parse_dates(text: np.ndarray, axis: Variable, order: str | None) -> np.ndarray:
    """datetime64, in UTC where the text gives a zone. Times of day alone are timedelta64 from the first midnight."""
    if CLOCK.fullmatch(text[0]):
        return _clock_times(text, axis)
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns as it converts an offset to UTC
        if re.match(r"\d{4}-\d\d", text[0]) and len(set(map(len, text))) == 1:
            return text.astype("datetime64")  # which is quicker than importing pandas
    import pandas as pd

    cells, label = pd.Series(text, dtype=object), axis.label
    if re.match(_LOCAL_DAY, text[0]):
        parts = cells.str.extract(rf"^({_LOCAL_DAY}|),?(.*)")
        cells = parts[0].map(_iso_days(parts[0].unique(), label, order)) + parts[1]
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if dates.hasnans:  # such as 1:00 PM, which is parsed cell by cell
        cells = cells.where(cells.str.fullmatch(DATE, na=False))
        dates = pd.to_datetime(cells, format="mixed", utc=True, errors="coerce")
    if dates.hasnans:
        raise _not_a_date(text[dates.isna()][0], label)
    return np.asarray(dates.dt.tz_localize(None))


def _not_a_date(cell: str, label: str) -> Unreadable:
    return Unreadable(f"has {cell!r} in {label}, which is not a date or time; correct it, or give --fs")


def _clock_times(text: np.ndarray, axis: Variable) -> np.ndarray:
    """Two fields are hours and minutes, unless the second has a fraction or the header says mm:ss."""
    stopwatch = re.fullmatch(r"\d+:\d+[.,]\d+", text[0]) or re.search(
        r"(?i)(?<![:\w])m(m|in)?:s", f"{axis.leaf} {axis.unit}"
    )
    seconds = np.empty(len(text))
    for k, cell in enumerate(text):
        if not (match := CLOCK.fullmatch(cell)):
            raise _not_a_date(cell, axis.label)
        fields = [float(field.replace(",", ".")) for field in match[1].split(":")]
        hours, minutes, rest = fields if len(fields) == 3 else [0, *fields] if stopwatch else [*fields, 0]
        seconds[k] = 3600 * (hours % 12 + 12 * (match[2] in "Pp") if match[2] else hours) + 60 * minutes + rest
    clock = np.rint(seconds * 1e9).astype("m8[ns]")
    return past_midnight(clock, axis.label, np.timedelta64(3600 if stopwatch else 86400, "s"))


def _iso_days(days: np.ndarray, label: str, order: str | None) -> dict[str, str]:
    """Each day as YYYY-MM-DD. Without `order`, the days themselves have to show which field is which."""
    import pandas as pd

    days = days[days != ""]
    fields = pd.Series([" ".join(re.findall(r"\d+|(?<![A-Za-z])[A-Za-z]{3}", day)) for day in days])
    short_year = not re.search(r"\d{4}", days[0])
    orders = [order] if order else ["dmy", "ymd"] if "." in days[0] else ORDERS
    readings: list[Any] = []
    for form in [*map(ORDERS.__getitem__, orders), *_OTHER_FORMATS]:
        with suppress(ValueError):
            dates = pd.to_datetime(fields, format=form.replace("Y", "y") if short_year else form)
            if short_year and np.ptp(dates.dt.year) > 90:  # 68 is read as 2068, and 69 as 1969
                dates = dates.mask(dates > pd.Timestamp.now(), dates - pd.DateOffset(years=100))
            # Most dates with two-digit years can be read year first, but are then scattered over decades.
            if order or not readings or (form[1] != "Y" or np.ptp(dates) < np.ptp(readings[0])):
                readings.append(dates)
    if not readings:
        raise Unreadable(f"has dates from {days[0]!r} on in {label} that fit no one order; correct them, or give --fs")
    if not order and any((dates - readings[0]).nunique() > 1 for dates in readings):
        raise Unreadable(
            f"has dates such as {days[-1]!r} in {label}, where day and month and year cannot be told apart; "
            "give their order with --date-order dmy, mdy or ymd"
        )
    return dict(zip(days, readings[0].dt.strftime("%Y-%m-%d"), strict=True))


def calendar_dates(fields: Sequence[np.ndarray]) -> np.ndarray:
    """From whole years, months, days and so on, as many as there are. A field that is too large is carried."""
    dates = np.datetime64("1970", "Y")
    for counts, (unit, origin) in zip(fields, _FIELDS.items(), strict=False):
        dates = dates + (counts - origin).astype(int).astype(f"m8[{unit}]")
    return np.asarray(dates)


def stamped_dates(numbers: np.ndarray, label: str) -> np.ndarray:
    """Numbers such as 19580329 or 235959 as dates or times of day, if they can only be that; else as they are."""
    if numbers.min() < 0 or numbers.max() >= 1e14 or (numbers != np.trunc(numbers)).any():
        return numbers
    stamps = numbers.astype(np.int64)
    digits = len(str(stamps.max()))
    if digits in (6, 7, 8, 10, 12, 14):
        year, rest = divmod(stamps, 10 ** (digits - 4))
        fields = [np.ones_like(rest), rest] if digits == 7 else [rest // 10**k % 100 for k in range(digits - 6, -1, -2)]
        if _within([year, *fields], (1500, 1, 1, 0, 0, 0), (2200, 12, 366 if digits == 7 else 31, 24, 59, 60)):
            dates = calendar_dates([year, *fields])
            if digits in (8, 12, 14) or _are_no_count(stamps, fields[-1], usual_step(dates.astype(np.int64))[1]):
                return dates
    if 2 < digits <= 6:
        fields = [stamps // 10**k % 100 for k in ((4, 2, 0) if digits > 4 else (2, 0))]
        clock = np.dot((3600, 60, 1)[: len(fields)], fields)
        if _within(fields, (0, 0, 0), (24, 59, 59)) and _are_no_count(stamps, fields[-1], usual_step(clock, 86400)[1]):
            return past_midnight(clock.astype("m8[s]"), label)
    return numbers


def _within(fields: list[np.ndarray], least: tuple[int, ...], most: tuple[int, ...]) -> bool:
    return all(
        low <= field.min() and field.max() <= high for field, low, high in zip(fields, least, most, strict=False)
    )


def _are_no_count(stamps: np.ndarray, last_field: np.ndarray, regular: float) -> bool:
    """As dates they are more `regular` than as numbers, or their last field starts again too often to be chance."""
    as_numbers = usual_step(stamps)[1]
    starts_again = len(np.unique(stamps - last_field)) > 2 and len(np.unique(last_field)) > 10 and len(stamps) >= 30
    return regular > max(as_numbers, 0.5) or (as_numbers < 1 and starts_again)
