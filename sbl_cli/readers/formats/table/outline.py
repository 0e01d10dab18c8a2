"""Where a table's data begins and ends, and what the lines above it say."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

import numpy as np

from sbl_cli.readers import names, units
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.table.cells import BadCell, CellKind, decimal_mark, kind_of_cell, parse_numbers
from sbl_cli.readers.formats.table.dialect import Dialect, dialect_of
from sbl_cli.readers.text import respelt

EMPTY = " \t,;|"  # all that a row of empty cells holds
_SAMPLE = 200  # lines
_COMMENT = re.compile(r"\s*(#(?!N/?A|[A-Z/0]+[!?])|%|//)+", re.IGNORECASE)
_STATEMENT = re.compile(r"([^\W\d][\w ()\[\]/]*?)\s*[:=]\s*([-+.\d][^;\t=:]*?)\s*(?=$|[;\t]|,\D|,$|\s\w+\s*[:=])")
_NUMERIC = re.compile(r"\d[.,．]\d|^#[A-Z/0]+[!?]$")
_RATE_UNIT = re.compile(r"\S{0,6}(s|sec|hz|/\w+)", re.IGNORECASE)  # of a rate or a step, even if it is not known
_UNIT = re.compile(r"[(\[].*[)\]]|[mµuk]?(v|a|pa|g|m|hz|w)|volts?|amps?|amperes?|sequence|counts?|ppm|mag|-", re.I)


@dataclass(frozen=True)
class Outline:
    """The data is lines[start:stop]. `names` is None without a header, and `stated` holds 'name, value' pairs."""

    dialect: Dialect
    decimal: str
    kinds: list[CellKind]
    start: int
    stop: int
    names: list[str] | None
    units: list[str]
    stated: dict[str, str]


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def outline_of(lines: list[str], delimiter: str | None, two_columns: bool) -> Outline:
    """Without a `delimiter`, the lines have to show it."""
    # The lines of LabVIEW's header, such as 'Samples 500', would pass for data where it leaves the first column empty.
    first = max((k + 1 for k, line in enumerate(lines[:40]) if line.startswith("***End_of_Header***")), default=0)
    sample = _sample(lines[first:])
    if not sample:
        raise Unreadable("holds no numbers; a table needs one sample on each line")
    titles = [line for line in lines[:_SAMPLE] if re.search(r"[^\W\deE]|^\W*[eE]\W*$", line) and line not in sample]
    dialect = Dialect(delimiter) if delimiter else dialect_of(sample, titles[-1] if titles else "", two_columns)
    rows = [dialect.split(line) for line in sample]
    kinds = _column_kinds(rows)
    if "number" not in kinds:
        raise Unreadable(f"holds no column of numbers, but lines such as {sample[-1][:40]!r}; export it as CSV")

    def fit(k: int) -> int:
        return 0 if is_comment(lines[k]) else _fit(dialect.split(lines[k]), kinds)

    def starts(k: int, after: int) -> bool:
        if fit(k) == 2 and len(kinds) == 1 and after > k + 1:  # a lone number in a title, set apart by a blank line
            return bool(fit(after))
        return fit(k) == 2 or bool(fit(k) and fit(after))

    filled = (k for k, line in enumerate(lines) if k >= first and line.strip(EMPTY))
    start = next((k for k, after in pairwise([*islice(filled, 50 * _SAMPLE), -1]) if starts(k, after)), None)
    if start is None:
        raise Unreadable("has no line that starts its data; remove the text above the numbers")
    start = _with_spoilt_row(lines, start, dialect, kinds)
    start += _numbers_the_columns(dialect.split(lines[start]), lines[start + 1 : start + 2], dialect)
    stop = next((k + 1 for k in range(len(lines) - 1, start, -1) if lines[k].strip(EMPTY) and fit(k)), start + 1)
    above = [line for line in lines[:start] if _uncommented(line).strip(EMPTY + "-=")]
    header, unit_row = _header(above, dialect, kinds, [row for row in rows if _fit(row, kinds) == 2])
    decimal = decimal_mark([cell for row in rows for cell in row], {";": ","}.get(dialect.delimiter or ""))
    beside = lines[start : start + 20] if kinds[0] == "missing" else []  # where Tektronix puts its settings
    stated = _stated([*map(_uncommented, above), *beside], dialect)
    # Rigol's oscilloscopes put Start and Increment to the right of the names, with their values underneath.
    stated |= dict(zip((header or [])[len(kinds) :], unit_row[len(kinds) :], strict=False))
    stated = {name: respelt(value, decimal) for name, value in stated.items()}
    return Outline(dialect, decimal, kinds, start, stop, header, unit_row, stated)


def _uncommented(line: str) -> str:
    return _COMMENT.sub("", line, count=1) if is_comment(line) else line


def _sample(lines: list[str]) -> list[str]:
    """Lines that hold data, in all likelihood: ones with digits, from all over the file."""
    spread = lines[:: 1 + len(lines) // (20 * _SAMPLE) * 2]  # an odd step, for files with every other line blank
    found = [line for line in spread if re.search(r"\d", line) and not is_comment(line)]
    found = [line for line in found if re.match(r"""[\s"(,;]*[-+−.]*\d""", line)] or found
    most = max(2, min(_SAMPLE, 200_000 // len(found[-1]))) if found else 1
    return found[:: -1 - len(found) // most][::-1]


def _column_kinds(rows: list[list[str]]) -> list[CellKind]:
    """What most of each column's cells are. A column that few rows reach or fill is `missing`."""
    kinds: list[CellKind] = []
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for k, cells in enumerate(zip_longest(*rows, fillvalue="")):
        counts = Counter(kind for kind in map(kind_of_cell, cells) if kind != "missing")
        kinds.append(counts.most_common(1)[0][0] if counts and k < width else "missing")
    while kinds and kinds[-1] == "missing" and len(kinds) > 1:
        kinds.pop()
    return kinds


def _fit(cells: list[str], kinds: list[CellKind]) -> int:
    """2 for a row of data, 1 for one that may be data with bad or missing cells, and 0 for any other."""
    pairs = [(kind_of_cell(cell), kind) for cell, kind in zip(cells, kinds, strict=False) if kind in ("number", "date")]
    present = [found == kind for found, kind in pairs if found != "missing"]
    if not pairs or (present and not present[0]):
        return 0
    if not present:  # a row of gaps, unless it is one of units
        return int(not any(kind_of_cell(cell) == "text" or cell in ("-", "--") for cell in cells))
    return 2 if all(present) and len(cells) >= len(kinds) else 1 if len(cells) > 1 else 0


def _with_spoilt_row(lines: list[str], start: int, dialect: Dialect, kinds: list[CellKind]) -> int:
    """A first row with a bad cell is data all the same, and must be reported rather than taken for a header."""
    if start < 2 or is_comment(lines[start - 1]) or _STATEMENT.match(lines[start - 1].strip()):
        return start
    header, row = (dialect.split(line)[: len(kinds)] if kinds[1:] else [line] for line in lines[start - 2 : start])
    if not len(header) == len(row) == len(kinds) or names.key(row[0]) in names.RATE | names.STEP:
        return start
    numeric = any(_NUMERIC.search(cell) for cell, kind in zip(row, kinds, strict=True) if kind == "number")
    return start - 1 if numeric and all(cell and not _NUMERIC.search(cell) for cell in header) else start


def _numbers_the_columns(cells: list[str], following: list[str], dialect: Dialect) -> bool:
    """Whether this is the header that pandas gives unnamed columns: ',0,1' above an index, or '0,1,2' above floats."""
    indexed = cells[0] == ""
    if cells[indexed:] != [str(k) for k in range(len(cells) - indexed)] or not following:
        return False
    below = dialect.split(following[0])
    return len(cells) > 1 if indexed else len(cells) > 1 and all("." in cell for cell in below)


def _header(
    above: list[str], dialect: Dialect, kinds: list[CellKind], data: list[list[str]]
) -> tuple[list[str] | None, list[str]]:
    """The nearest row with a cell for each column, and the row of units under it if there is one."""
    width = len(kinds)
    found = [(line, row) for line in above[-8:] if (row := _header_cells(_uncommented(line), dialect, width))]
    named = any(not is_comment(line) and _names_time(row) for line, row in found[-3:] if width > 1)
    remarks = [row for line, row in found if is_comment(line) and not _is_unit_row(row[:width])]
    remarks = [row for row in remarks if (named and not _names_time(row)) or _is_remark(row, data)]
    rows = [row for _, row in found if row not in remarks]
    if len(rows) > 1 and _is_unit_row(rows[-1][:width]):
        return rows[-2], [cell.strip("()[]") for cell in rows[-1]]
    return (rows[-1] if rows else None), []


def _names_time(row: list[str]) -> bool:
    return names.says_time(row[0]) or names.suggests_time(row[0])


def _is_remark(words: list[str], data: list[list[str]]) -> bool:
    """Such as 'Zone: GMT', or 'Start time' where the second column rises and falls."""
    if any(word.endswith((":", "=")) for word in words):
        return True
    for k, cells in enumerate(zip(*data, strict=False)):
        if k < len(words) and names.says_time(words[k]) and (k or len(words) == 1):
            with suppress(BadCell):
                steps = np.diff(parse_numbers(cells, "," if "," in "".join(cells) else ".").real)
                return bool(min(np.sum(steps > 0), np.sum(steps < 0)) > 1)
    return False


def _header_cells(line: str, dialect: Dialect, width: int) -> list[str] | None:
    if _STATEMENT.match(line.strip()):
        return None
    if dialect.delimiter is not None or '"' in line:
        cells = dialect.split(line)
        if len(cells) == width - 1 and line.startswith('"') and dialect.delimiter is None:
            return ["", *cells]  # R leaves out the cell above its row names
        if len(cells) >= width and (width < 2 or any(cells[1:])):
            return cells
    if width == 1:
        return [line.strip(" \t,;")]
    # A header that was typed by hand need not be separated as the numbers are.
    splits = (re.split(pattern, line.strip()) for pattern in (r"\s*[,;\t]\s*", r"\s{2,}", r"\s+(?![(\[])", r"\s+"))
    return next((cells for cells in splits if len(cells) == width and all(cells)), None)


def _is_unit_row(cells: list[str]) -> bool:
    known = [not cell or bool(_UNIT.fullmatch(cell) or units.time_unit(cell)) for cell in cells]
    return (known[0] and 2 * sum(known) >= len(known)) or 2 * sum(known) > len(known)


def _stated(above: list[str], dialect: Dialect) -> dict[str, str]:
    """'Sample rate: 1 kHz' and 'Sample Interval,4e-9', from the lines above the data."""
    stated: dict[str, str] = {}
    for line in above:
        stated |= dict(_STATEMENT.findall(line))
        cells = dialect.split(line) if dialect.delimiter else re.split(r"\s*[,;\t]\s*|\s+(?=[-+.\d])", line, maxsplit=1)
        if len(cells) > 1 and units.quantity(cells[1]) and kind_of_cell(cells[0]) == "text":
            unit = next((c for c in cells[2:3] if _RATE_UNIT.fullmatch(c) or units.hertz(c) or units.time_unit(c)), "")
            stated[cells[0].rstrip(":= ")] = f"{cells[1]} {unit}"
    return {name: value for name, value in stated.items() if names.key(name)}
