"""How a table's lines split into cells."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass

import numpy as np

from sbl_cli.readers.faults import Unreadable, parsing
from sbl_cli.readers.formats.table.cells import kind_of_cell
from sbl_cli.readers.roles import is_ramp

_QUOTED = re.compile(r'"[^"]*"')
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_SPACED_COMPLEX = re.compile(r"(?<=\d) +([-+]) +(?=[\d.]\S*[ij]\b)")


@dataclass(frozen=True)
class Dialect:
    """`delimiter` is None for runs of white space."""

    delimiter: str | None

    def split(self, line: str) -> list[str]:
        line = line if self.delimiter else joined_complex(line).replace("\t", " ").strip()
        with parsing():
            cells = next(csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True))
        return [cell.strip() for cell in cells]


def joined_complex(text: str) -> str:
    """'1 + 2j' as one word."""
    return _SPACED_COMPLEX.sub(r"\1", text) if " + " in text or " - " in text else text


def dialect_of(sample: list[str], above: str, two_columns: bool) -> Dialect:
    """From a `sample` of data lines and the nearest line of text `above` the data."""
    bare = [_QUOTED.sub("", line) for line in sample]
    for delimiter in ";\t|,":
        if 2 * sum(delimiter in line for line in bare) <= len(bare):
            continue
        if delimiter == "," and _has_decimal_commas(sample, above, two_columns):
            break
        if delimiter == "\t" and _are_padding(bare):
            continue
        return Dialect(delimiter)
    return Dialect(None)


def _are_padding(lines: list[str]) -> bool:
    """Whether tabs only line up columns that commas or spaces separate."""
    cells = [cell.strip() for line in lines for cell in line.split("\t")]
    padded = [cell.endswith(",") or (" " in cell and all(map(_is_plain, cell.split()))) for cell in cells]
    return 2 * sum(padded) > len(lines)


def _is_plain(word: str) -> bool:
    return kind_of_cell(word) == "number" and not word.isdigit()


def _has_decimal_commas(sample: list[str], above: str, two_columns: bool) -> bool:
    """Whether a line such as 1,5 is one number, not two."""
    rows = [words for line in sample if (words := line.split()) and all(map(_COMMA_NUMBER.fullmatch, words))]
    if 2 * len(rows) <= len(sample):
        return False
    words = [word for row in rows for word in row]
    if len(words) > len(rows) or any(re.search(r"^-0,|,0\d|[eE]|^[^,]*$", word) for word in words):
        return True
    if above:
        return "," not in above
    if two_columns or is_ramp(np.array([float(word.partition(",")[0]) for word in words])):
        return False
    raise Unreadable(
        f"has lines such as {words[0]!r}, which may be two columns or a decimal comma; "
        "add a header line that names the column or columns"
    )
