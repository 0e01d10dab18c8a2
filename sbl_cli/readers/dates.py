"""Dates and times of day, from text and from numbers such as 202403050100."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np

from sbl_cli.readers.clocks import past_midnight, usual_step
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
CLOCK = re.compile(_CLOCK)
ZONED = re.compile(rf"(?::|T\d\d)[\d.,]+(?: ?[AaPp][Mm])?{_ZONE}$")

ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y", "ymd": "%Y %m %d"}
_OTHER_FORMATS = ("%d %b %Y", "%b %d %Y", "%b %Y", "%m %Y", "%Y %b %d", "%Y %b")
_STAMPS = {6: "M", 7: "D", 8: "D", 10: "h", 12: "m", 14: "s"}  # the unit of the last field, by the number of digits


def parse_dates(text: np.ndarray, label: str, order: str | None) -> np.ndarray:
    """datetime64, in UTC where the text gives a zone. Times of day alone are timedelta64 from the first midnight."""
    import pandas as pd

    cells, clock_only = pd.Series(text, dtype=object), CLOCK.fullmatch(text[0])
    if clock_only:
        cells = "1970-01-01 " + cells
    elif re.match(_LOCAL_DAY, text[0]):
        parts = cells.str.extract(rf"^({_LOCAL_DAY}|),?(.*)")
        cells = parts[0].map(_iso_days(parts[0].unique(), label, order)) + parts[1]
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if dates.hasnans:  # such as 1:00 PM, which is parsed cell by cell
        cells = cells.where(cells.str.fullmatch(DATE, na=False))
        dates = pd.to_datetime(cells, format="mixed", utc=True, errors="coerce")
    if dates.hasnans:
        raise Unreadable(f"has {text[dates.isna()][0]!r} in {label}, which is not a date; correct it, or give --fs")
    moments = dates.dt.tz_localize(None).to_numpy()
    return past_midnight(moments - np.datetime64(0, "s"), label) if clock_only else moments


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


def stamped_dates(numbers: np.ndarray, label: str) -> np.ndarray:
    """Numbers such as 19580329 or 235959 as dates or times of day, if they can only be that; else as they are."""
    if numbers.min() < 0 or numbers.max() >= 1e14 or (numbers % 1).any():
        return numbers
    stamps = numbers.astype(np.int64)
    digits, regular = len(str(stamps.max())), usual_step(stamps)[1]
    # The other lengths could be counts or Unix times. They are stamps if reading them so closes jumps.
    if digits in _STAMPS and (regular < 1 or digits in (8, 12, 14)) and 1500 <= stamps[0] // 10 ** (digits - 4) <= 2200:
        import pandas as pd

        with suppress(ValueError):
            form = "%Y%j" if digits == 7 else "%Y%m%d%H%M%S"[: digits - 2]
            pd.to_datetime(stamps[:64].astype(str), format=form)  # to fail early
            dates = pd.to_datetime(stamps.astype(str), format=form).to_numpy().astype(f"M8[{_STAMPS[digits]}]")
            if digits in (8, 12, 14) or usual_step(dates.astype(np.int64))[1] > regular:
                return dates
    hours, minutes, seconds = (stamps * (100 if digits < 5 else 1) // scale % 100 for scale in (10_000, 100, 1))
    if digits <= 6 and hours.max() <= 24 and max(minutes.max(), seconds.max()) < 60:
        clock = 3600 * hours + 60 * minutes + seconds
        if usual_step(clock, period=86400)[1] > max(regular, 0.8) and digits > 2:
            return past_midnight(clock.astype("m8[s]"), label)
    return numbers
