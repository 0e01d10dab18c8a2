"""A table's data lines as columns.

pandas splits them, unless they are plain enough for NumPy: importing it would double the time of a small job.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from sbl_cli.readers.faults import Unreadable, require_memory
from sbl_cli.readers.formats.table.cells import MISSING, BadCell, parse_numbers
from sbl_cli.readers.formats.table.dialect import joined_complex
from sbl_cli.readers.formats.table.outline import EMPTY, Outline, is_comment

_WORTH_PANDAS = 200_000  # cells
_LONG = re.compile(r"\d{10}[\d.]{6,}")  # Unix times with more digits than a double holds


class Body:
    """If `blanks_are_gaps()`, a row of empty cells stands for a missing sample and is kept."""

    def __init__(self, lines: list[str], outline: Outline, blanks_are_gaps: Callable[[], bool]) -> None:
        self.outline, self.width, self.gaps = outline, len(outline.kinds), 0
        self.lines = lines[outline.start : outline.stop]
        self.numbers = np.arange(outline.start, outline.stop) + 1  # of the lines in the file
        ends = (outline.dialect.split(line) for line in (self.lines[0], self.lines[-1]))
        self._long = {k for cells in ends for k, cell in enumerate(cells) if _LONG.fullmatch(cell)}
        columns = self._plain_columns()
        if not columns and self._drop_other_lines(blanks_are_gaps):
            columns = self._plain_columns()
        self._columns = columns or self._split_columns()

    def values(self, k: int, name: str) -> np.ndarray:
        """Numbers with NaN for what is missing, or text with nothing for it."""
        parsed = self._columns[k]
        if parsed.dtype.kind in "iuf":
            return parsed
        cells = [cell if len(cell) > 4 or cell.lower() not in MISSING else "" for cell in map(str.strip, parsed)]
        if self.outline.kinds[k] != "number":
            return np.array(cells, dtype=object)
        try:
            return parse_numbers(cells, self.outline.decimal, exact=k in self._long)
        except BadCell as bad:
            raise Unreadable(
                f"has {cells[bad.row][:40]!r} on line {self.numbers[bad.row]}, in column {name}, "
                "which is not a number; correct it, or leave the cell blank for a gap"
            ) from None

    def _plain_columns(self) -> list[np.ndarray]:
        delimiter = self.outline.dialect.delimiter
        spare = range(self.width) if delimiter and self.lines[0].rstrip(" ").endswith(delimiter) else None
        if set(self.outline.kinds) == {"number"} and self.outline.decimal == "." and not self._long:
            with suppress(ValueError):
                matrix = np.loadtxt(self.lines, delimiter=delimiter, comments=None, usecols=spare, ndmin=2)
                return list(matrix.T) if matrix.shape == (len(self.lines), self.width) else []
        return []

    def _drop_other_lines(self, blanks_are_gaps: Callable[[], bool]) -> bool:
        """Drop comments and the blank rows that are not gaps. Say whether there were any."""
        odd = [k for k, line in enumerate(self.lines) if line.lstrip(EMPTY)[:1] in "#%/"]
        blank = [k for k in odd if not self.lines[k].strip(EMPTY)]
        gaps = [k for k in blank if self.width == 1 or self.lines[k].strip(" ")]
        double_spaced = len(gaps) >= (len(self.lines) - 1) / 2 and (np.diff(gaps) > 1).all()
        gaps = gaps if gaps and not double_spaced and blanks_are_gaps() else []
        self.gaps = len(gaps)
        if dropped := set(blank).difference(gaps).union(k for k in odd if is_comment(self.lines[k])):
            self.lines = [line for k, line in enumerate(self.lines) if k not in dropped]
            self.numbers = np.delete(self.numbers, list(dropped))
        return bool(dropped)

    def _split_columns(self) -> list[np.ndarray]:
        """Each as numbers or as text."""
        if len(self.lines) * self.width < _WORTH_PANDAS and not any('"' in line for line in self.lines):
            with suppress(ValueError):
                cells = np.loadtxt(self.lines, object, delimiter=self.outline.dialect.delimiter, comments=None, ndmin=2)
                if cells.shape == (len(self.lines), self.width):
                    return list(cells.T)
        return [
            np.asarray(cells if cells.dtype.kind in "iuf" else cells.fillna("")) for _, cells in self._frame().items()
        ]

    def _frame(self) -> Any:
        import pandas as pd

        outline, width, delimiter = self.outline, self.width, self.outline.dialect.delimiter
        text = "\n".join(self.lines) if delimiter else joined_complex("\n".join(self.lines))
        counts = np.array(
            [line.count(delimiter) + 1 for line in self.lines]
            if delimiter
            else [len(line.split()) for line in text.split("\n")]
        )
        most = max(width, counts.max())
        require_memory(16 * most * len(counts), f"{most:,} cells on line {self.numbers[counts.argmax()]}", "correct it")
        as_text = {k: object for k in range(most) if k >= width or outline.kinds[k] != "number" or k in self._long}
        options = {"sep": delimiter or r"\s+", "skipinitialspace": True, "skip_blank_lines": False, "low_memory": False}
        frame = pd.DataFrame()
        with suppress(pd.errors.ParserError):
            source = io.BytesIO(f"{text}\n".encode())
            frame = pd.read_csv(source, names=range(most), dtype=as_text, decimal=outline.decimal, **options)
        if len(frame) != len(counts):
            row = next((k for k, line in enumerate(self.lines) if line.count('"') % 2), 0)
            raise Unreadable(f"has a quote that is not closed on line {self.numbers[row]}; correct that line")
        # Without a delimiter there is no telling which cell a short row lacks. A remark may follow the numbers.
        short = (counts > 0) & (counts < width) & (not delimiter)
        long = frame.iloc[:, max(width, len(outline.names or [])) :].notna().any(axis=1)
        for row in np.flatnonzero(short | long).tolist():
            cells = outline.dialect.split(self.lines[row])
            if short[row] or ("".join(cells[width:]) and not is_comment(cells[width])):
                raise Unreadable(
                    f"has {len(cells)} cells on line {self.numbers[row]}, where other lines have {width}; "
                    "correct that line, and write NaN for a missing value"
                )
        return frame
