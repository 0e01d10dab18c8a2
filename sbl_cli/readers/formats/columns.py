"""The columns of a table, wherever it comes from: marks for missing values, and dates spread over several columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import Load, Variable
from sbl_cli.readers.dates import CLOCK, DATE, calendar_dates
from sbl_cli.readers.faults import Unreadable, listing

_NINES = np.array([99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 1e30, 9.9e37])
_MARKS = np.array([*_NINES[2:], *-_NINES, -99, -999.25, -32768, -32767, 32767, 9.91e37, 9.96921e36, 15 * 2.0**119])
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")


def column(
    name: str, number: int, length: int, kind: Any, values: Callable[[], np.ndarray], notes: list[str]
) -> Variable:
    """`values` is called when the column is first needed, so a bad cell matters only in one that is used."""
    load = loader(lambda: _without_marks(values(), name, notes))
    aliases, unit = (str(number),), names.split_unit(name)[1] or None
    return Variable(column=name, aliases=aliases, shape=(length,), stored=kind, kind=kind, load=load, unit=unit, axis=0)


def loader(values: Callable[[], np.ndarray]) -> Load:
    parsed = cache(values)
    return lambda index: parsed()[index].copy()


def tidied(columns: list[Variable]) -> list[Variable]:
    """With year, month and day as one column of dates, and so a date and a time of day."""
    by_name = {names.key(v.column): v for v in columns if v.kind == "number"}
    fields = [by_name[name] for name in takewhile(by_name.__contains__, _CALENDAR)]
    if len(fields) > 1:
        columns = [_calendar(fields), *(v for v in columns if v not in fields)]
    clock = next((v for v in columns if v.kind == "date" and v.size and CLOCK.fullmatch(_text(v.part(0, 1))[0])), None)
    days = (v for v in columns if clock and (v.kind == "date" or names.says_time(v.column)))
    day = next((v for v in days if DATE.fullmatch(f"{_text(v.part(0, 1))[0]} 0:00")), None)
    return [_joined(v, clock) if v is day else v for v in columns if v is not clock] if day and clock else columns


def _without_marks(values: np.ndarray, name: str, notes: list[str]) -> np.ndarray:
    """A customary mark such as -999 is a gap where it lies far outside the other values, or well outside and recurs."""
    if values.dtype.kind not in "if":
        return values
    marked = abs(values.astype(float, copy=False)) >= 99
    marked[marked] = np.isin(values[marked], _MARKS.astype(np.float32) if values.dtype == np.float32 else _MARKS)
    rest = values[~marked & np.isfinite(values)].astype(float) if marked.any() else values[:0]
    if not len(rest) or not (span := np.ptp(rest)):
        return values
    for mark, count in zip(*np.unique(values[marked], return_counts=True), strict=True):
        distance = max(rest.min() - mark, mark - rest.max()) / span
        if distance > 2 or (distance > 0.25 and count > 2 and len(np.unique(rest)) > 16):
            notes.append(f"took the value {mark:g} in column {name} as missing")
            values = np.where(values == mark, np.nan, values)
    return values


def _calendar(fields: list[Variable]) -> Variable:
    def values() -> np.ndarray:
        numbers = np.stack([v.whole() for v in fields])
        if (numbers % 1 != 0).any():
            raise Unreadable(f"has a blank or a fraction in {listing(v.column for v in fields)}; give --fs")
        return calendar_dates(list(numbers))

    aliases = ("date", *(v.column for v in fields))
    return replace(fields[0], aliases=aliases, kind="date", stored="date", load=loader(values))


def _text(values: np.ndarray) -> list[str]:
    return [day.removesuffix(".0") for day in map(str, values)]


def _joined(day: Variable, clock: Variable) -> Variable:
    def values() -> np.ndarray:
        pairs = zip(_text(day.whole()), clock.whole(), strict=True)
        return np.array([date and time and f"{date} {time}" for date, time in pairs], dtype=object)

    aliases = (*day.aliases, clock.column, *clock.aliases)
    return replace(day, aliases=aliases, kind="date", stored="date", unit=clock.unit, load=loader(values))
