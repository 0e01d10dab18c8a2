"""Excel and OpenDocument workbooks. Each sheet is a table, with the same titles, headers and units as one of text."""

from __future__ import annotations

import csv
import io
from dataclasses import replace

from python_calamine import CalamineWorkbook

from sbl_cli.readers.contents import Contents
from sbl_cli.readers.faults import Unreadable, parsing, require_memory
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.table import table_variables

_MEMORY_PER_BYTE = 64


def read(file: File) -> Contents:
    require_memory(_MEMORY_PER_BYTE * file.size, f"{file.size:,} bytes of sheets", "save it as .npy or HDF5")
    with parsing(), CalamineWorkbook.from_filelike(file.stream) as book:
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    file.release()
    contents, tables, faults = Contents("spreadsheet", []), {}, []
    for sheet in sheets:
        rows = sheet.to_python(skip_empty_area=False)  # so that lines and columns have the numbers that Excel shows
        csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
        try:
            tables[sheet.name] = table_variables(text.getvalue(), file.selection, contents.notes, "\t")
        except Unreadable as fault:  # a sheet of remarks
            faults.append(fault)
    if not tables:
        raise faults[0] if faults else Unreadable("has no sheets; check the program that wrote it")
    contents.variables = [replace(v, dataset=name * (len(tables) > 1)) for name in tables for v in tables[name]]
    return contents
