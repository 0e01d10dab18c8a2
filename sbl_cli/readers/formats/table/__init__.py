"""CSV, TSV and plain columns of text, which are read whole."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import takewhile

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import MIN_SAMPLES, Contents, Load, Variable
from sbl_cli.readers.dates import CLOCK
from sbl_cli.readers.faults import Unreadable, listing
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.table.body import Body
from sbl_cli.readers.formats.table.outline import Outline, is_comment, outline_of
from sbl_cli.readers.roles import role_of

_FILL_VALUES = (-99.9, -99.99, -999, -999.9, -999.99, -999.25, -9999, -9999.9, -99999, -999999, 9999, 99999, 9.9e37)
_QUOTED_BREAK = re.compile(r'(?<=[,;\t])"[^",;\t\n][^"\n]*(?:\n[^"\n]*){1,20}"(?=[,;\t\n])')
_CALENDAR = {"year": "Y", "month": "M", "day": "D", "hour": "h", "minute": "m", "second": "s"}
_AXES = ("time", "ramp", "counter")


def read(file: File) -> Contents:
    lines, selection = _lines(file.text()), file.selection
    outline = outline_of(lines, two_columns=bool(selection.iq or selection.time or selection.column))
    contents = Contents("table", [])
    # Beside an axis, a missing sample would still have its time or number, so an empty row is only spacing.
    head = replace(outline, stop=min(outline.stop, outline.start + 64))
    has_axis = any(role_of(v, alone=len(outline.kinds) == 1) in _AXES for v in _columns(Body(lines, head, False), []))
    body = Body(lines, outline, blanks_are_gaps=not has_axis)
    contents.variables = _columns(body, contents.notes)
    if body.gaps:
        contents.notes.append(f"took {body.gaps:,} blank row{'s' * (body.gaps > 1)} among the samples as missing")
    if body.width == 1 and not outline.names and body.lines[0] == "0":
        contents.notes.append("took the 0 on its first line as a sample; if pandas wrote it as a header, add --start 1")
    ignored = [k for k in range(outline.stop, len(lines)) if lines[k].strip(" \t,;|") and not is_comment(lines[k])]
    if ignored:
        contents.notes.append(f"left out the text from line {ignored[0] + 1} on: {lines[ignored[0]][:40]!r}")
    if set(outline.kinds) == {"number"} and (
        selection.axis in (1, -1) or (not outline.names and len(body) < MIN_SAMPLES <= body.width)
    ):
        contents.variables = [_by_rows(contents.variables)]
    return contents


def _lines(text: str) -> list[str]:
    """One row to a line, also where a quoted remark runs over several."""
    return (_QUOTED_BREAK.sub(lambda cell: cell[0].replace("\n", " "), text) if '"' in text else text).split("\n")


def _columns(body: Body, notes: list[str]) -> list[Variable]:
    columns = [_column(body, k, notes) for k, kind in enumerate(body.outline.kinds) if kind != "missing"]
    days = [k for k, v in enumerate(columns[:-1]) if v.kind == columns[k + 1].kind == "date"]
    if days and CLOCK.fullmatch(columns[days[0] + 1].part(0, 1)[0]):
        columns[days[0] : days[0] + 2] = [_joined(*columns[days[0] : days[0] + 2])]
    by_name = {names.key(v.column): v for v in columns if v.kind == "number"}
    fields = [by_name[name] for name in takewhile(by_name.__contains__, _CALENDAR)]
    if len(fields) > 1:
        columns = [_calendar(fields), *(v for v in columns if v not in fields)]
    return columns


def _calendar(fields: list[Variable]) -> Variable:
    """Columns of year, month and so on, as one column of dates."""

    def values() -> np.ndarray:
        numbers = np.stack([v.whole() for v in fields])
        if (numbers % 1 != 0).any():
            raise Unreadable(f"has a blank or a fraction in {listing(v.column for v in fields)}; give --fs")
        dates = np.datetime64("1970", "Y")
        for counts, origin, unit in zip(numbers, (1970, 1, 1, 0, 0, 0), _CALENDAR.values(), strict=False):
            dates = dates + (counts - origin).astype(int).astype(f"m8[{unit}]")
        return np.asarray(dates)

    aliases = ("date", *(v.column for v in fields))
    return replace(fields[0], aliases=aliases, kind="date", stored="date", load=_loader(values))


def _column(body: Body, k: int, notes: list[str]) -> Variable:
    outline, kind = body.outline, body.outline.kinds[k]
    name, unit = _heading(outline, k)

    def values() -> np.ndarray:
        if kind != "number":
            return np.array(body.dates(k), dtype=object)
        numbers = body.values(k, f"column {name}")
        if numbers.dtype.kind == "f" and abs(numbers[0]) > 1e9:  # Unix times have more digits than a double
            return _with_all_digits(numbers, body.cells(k))
        return _without_fill(numbers, name, notes) if numbers.dtype.kind == "f" else numbers

    return Variable(
        column=name,
        aliases=(str(k + 1),),
        shape=(len(body),),
        stored=kind,
        kind="number" if kind == "number" else "date" if kind == "date" else "text",
        load=_loader(values),
        unit=unit,
        scopes=(outline.stated,),
        axis=0,
    )


def _loader(values: Callable[[], np.ndarray]) -> Load:
    parsed = cache(values)
    return lambda index: parsed()[index].copy()


def _heading(outline: Outline, k: int) -> tuple[str, str | None]:
    """A column's name and unit. Without a name it goes by its number."""
    header = outline.names or []
    name = header[k] if k < len(header) else ""
    unit = outline.units[k] if k < len(outline.units) else names.split_unit(name)[1]
    return name or ("index" if header and k == 0 else str(k + 1)), unit or None


def _with_all_digits(numbers: np.ndarray, cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, dtype=np.int64 if cells[0].isdigit() else np.longdouble)
    except (ValueError, OverflowError):
        return numbers


def _without_fill(numbers: np.ndarray, name: str, notes: list[str]) -> np.ndarray:
    """A customary mark for a missing value, such as -999, is a gap where it lies far outside all other values."""
    finite = numbers[np.isfinite(numbers)]
    for extreme in {finite.min(), finite.max()}.intersection(_FILL_VALUES) if len(finite) else ():
        rest = finite[finite != extreme]
        if len(rest) > len(finite) - len(rest) and np.abs(rest - extreme).min() > 2 * np.ptp(rest) > 0:
            notes.append(f"took the value {extreme:g} in column {name} as missing")
            numbers = np.where(numbers == extreme, np.nan, numbers)
    return numbers


def _joined(day: Variable, clock: Variable) -> Variable:
    """A column of dates and a column of times of day, as one that goes by either name."""

    def values() -> np.ndarray:
        pairs = zip(day.whole(), clock.whole(), strict=True)
        return np.array([date and time and f"{date} {time}" for date, time in pairs], dtype=object)

    return replace(day, aliases=(*day.aliases, clock.column, *clock.aliases), load=_loader(values))


def _by_rows(columns: list[Variable]) -> Variable:
    """The whole table as one array, with a signal in each row."""
    columns = [v for v in columns if v.column != "index"]
    load = _loader(lambda: np.column_stack([v.whole() for v in columns]))
    return Variable(shape=(columns[0].size, len(columns)), stored="number", load=load, scopes=columns[0].scopes)
