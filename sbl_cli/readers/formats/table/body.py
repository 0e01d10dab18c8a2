"""A table's data lines as columns, each parsed when it is first needed."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np

from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.table.cells import MISSING, BadCell, decimal_mark, parse_numbers
from sbl_cli.readers.formats.table.outline import Outline, is_comment

_EMPTY = " \t,;|"


class Body:
    """With `blanks_are_gaps`, a row of empty cells stands for a missing sample and is kept."""

    def __init__(self, lines: list[str], outline: Outline, blanks_are_gaps: bool) -> None:
        self.outline, self.width = outline, len(outline.kinds)
        self.lines = lines[outline.start : outline.stop]
        self.numbers = np.arange(outline.start, outline.stop) + 1  # of the lines in the file
        self.gaps = 0
        self.matrix = self._plain_matrix()
        if self.matrix is None or len(self.matrix) < len(self.lines):
            dropped = self._drop_other_lines(blanks_are_gaps)
            self.matrix = self._plain_matrix() if dropped and not self.gaps else None

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, column: int) -> list[str]:
        return list(map(str.strip, self._cells[column :: self.width]))

    def dates(self, column: int) -> list[str]:
        return ["" if cell.lower() in MISSING else cell for cell in self.cells(column)]

    def values(self, column: int, label: str) -> np.ndarray:
        if self.matrix is not None:
            return self.matrix[:, column]
        cells = self.cells(column)
        try:
            return parse_numbers(cells, self._decimal_mark)
        except BadCell as bad:
            raise Unreadable(
                f"has {cells[bad.row][:40]!r} on line {self.numbers[bad.row]}, in {label}, which is not a number; "
                "correct it, or leave the cell blank for a gap"
            ) from None

    def _plain_matrix(self) -> np.ndarray | None:
        """Most tables are nothing but numbers, which NumPy parses several times as fast."""
        delimiter = self.outline.dialect.delimiter
        spare = range(self.width) if delimiter and self.lines[0].rstrip(" ").endswith(delimiter) else None
        if set(self.outline.kinds) == {"number"}:
            with suppress(ValueError):
                matrix = np.loadtxt(self.lines, delimiter=delimiter, comments=None, usecols=spare, ndmin=2)
                return matrix if matrix.shape[1] == self.width else None
        return None

    def _drop_other_lines(self, blanks_are_gaps: bool) -> bool:
        """Drop comments and the blank rows that are not gaps. Say whether there were any."""
        odd = [k for k, line in enumerate(self.lines) if line.lstrip(_EMPTY)[:1] in "#%/"]
        blank = [k for k in odd if not self.lines[k].strip(_EMPTY)]
        gaps = [k for k in blank if self.width == 1 or self.lines[k].strip(" ")] if blanks_are_gaps else []
        if len(gaps) >= (len(self) - 1) / 2 and (np.diff(gaps) > 1).all():  # double spacing
            gaps = []
        self.gaps = len(gaps)
        dropped = set(blank).difference(gaps).union(k for k in odd if is_comment(self.lines[k]))
        if dropped:
            self.lines = [line for k, line in enumerate(self.lines) if k not in dropped]
            self.numbers = np.delete(self.numbers, list(dropped))
        return bool(dropped)

    @cached_property
    def _cells(self) -> list[str]:
        """Row after row, `width` cells to each."""
        dialect, width, cells = self.outline.dialect, self.width, []
        delimiter = dialect.delimiter
        if delimiter and {line.count(delimiter) for line in self.lines} == {width - 1}:
            joined = delimiter.join(self.lines)
            if '"' not in joined:
                return joined.split(delimiter)
        for k, row in enumerate(dialect.rows(self.lines)):
            if len(row) != width:
                # Without a delimiter, there is no telling which cell a short row lacks.
                if "".join(row[width:]).strip() or (row and len(row) < width and dialect.delimiter is None):
                    row = self._irregular(k, row)
                row = [*row, *[""] * width][:width]
            cells += row
        return cells

    def _irregular(self, k: int, row: list[str]) -> list[str]:
        """A remark may follow the numbers; anything else would shift the columns."""
        if len(row) > self.width and (is_comment(row[self.width]) or len(row) <= len(self.outline.names or [])):
            return row
        raise Unreadable(
            f"has {len(row)} cells on line {self.numbers[k]}, where other lines have {self.width}; "
            "correct that line, and write NaN for a missing value"
        )

    @cached_property
    def _decimal_mark(self) -> str:
        likely = {";": ",", ",": None}.get(self.outline.dialect.delimiter or "")
        if not any("," in cell for cell in islice(self._cells, 100_000)):
            return "."
        return decimal_mark(list(map(str.strip, self._cells[:100_000])), likely)
