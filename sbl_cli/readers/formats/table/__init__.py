"""CSV, TSV and plain columns of text, which are read whole."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

import numpy as np

from sbl_cli.readers.contents import Contents, Variable
from sbl_cli.readers.formats.columns import column, loader, tidied
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.table.body import Body
from sbl_cli.readers.formats.table.outline import EMPTY, is_comment, outline_of
from sbl_cli.readers.roles import role_of
from sbl_cli.settings import SHORTEST, Selection

_QUOTED_BREAK = re.compile(r'(?<=[,;\t])"[^",;\t\n][^"\n]*(?:\n[^"\n]*){1,20}"(?=[,;\t\n])')
_AXES = ("time", "ramp", "counter")


def read(file: File) -> Contents:
    contents = Contents("table", [])
    contents.variables = table_variables(file.text(), file.selection, contents.notes)
    return contents


def table_variables(text: str, selection: Selection, notes: list[str], delimiter: str | None = None) -> list[Variable]:
    # One row to a line, also where a quoted remark runs over several.
    lines = (_QUOTED_BREAK.sub(lambda cell: cell[0].replace("\n", " "), text) if '"' in text else text).split("\n")
    outline = outline_of(lines, delimiter, two_columns=bool(selection.iq or selection.time or selection.column))

    def has_axis() -> bool:
        head = Body(lines, replace(outline, stop=min(outline.stop, outline.start + 64)), lambda: False)
        return any(role_of(v, alone=len(outline.kinds) == 1) in _AXES for v in _columns(head, []))

    # Beside an axis, a missing sample would still have its time or number, so an empty row is only spacing.
    body = Body(lines, outline, blanks_are_gaps=lambda: not has_axis())
    columns = _columns(body, notes)
    if body.gaps:
        notes.append(f"took {body.gaps:,} blank row{'s' * (body.gaps > 1)} among the samples as missing")
    if body.width == 1 and not outline.names and body.lines[0] == "0":
        notes.append("took the 0 on its first line as a sample; if pandas wrote it as a header, add --start 1")
    if ignored := [k for k in range(outline.stop, len(lines)) if lines[k].strip(EMPTY) and not is_comment(lines[k])]:
        notes.append(f"left out the text from line {ignored[0] + 1} on: {lines[ignored[0]][:40]!r}")
    wide = not outline.names and len(body.lines) < SHORTEST <= body.width
    return [_by_rows(columns)] if set(outline.kinds) == {"number"} and (selection.axis in (1, -1) or wide) else columns


def _columns(body: Body, notes: list[str]) -> list[Variable]:
    """A column without a name goes by its number."""
    outline, columns = body.outline, []
    header, units = dict(enumerate(outline.names or [])), dict(enumerate(outline.units))
    for k, kind in enumerate(outline.kinds):
        if kind != "missing":
            name = header.get(k) or ("index" if header and k == 0 else str(k + 1))
            variable = column(name, k + 1, len(body.lines), kind, partial(body.values, k, name), notes)
            columns.append(replace(variable, unit=units.get(k) or variable.unit, scopes=(outline.stated,)))
    return tidied(columns)


def _by_rows(columns: list[Variable]) -> Variable:
    """The whole table as one array, with a signal in each row."""
    columns = [v for v in columns if v.column != "index"]
    load = loader(lambda: np.column_stack([v.whole() for v in columns]))
    return Variable(shape=(columns[0].size, len(columns)), stored="number", load=load, scopes=columns[0].scopes)
