"""A result at the Python prompt, or in a notebook."""

from __future__ import annotations

import os
from pathlib import Path

from sbl_cli.analysis.rows import take
from sbl_cli.results.files import Target, file_ids
from sbl_cli.results.load import NOT_A_RESULT, is_result
from sbl_cli.results.result import Result
from sbl_cli.results.store import write_result
from sbl_cli.results.table import table
from sbl_cli.results.text import counted

_MOST_SIGNALS = 20


def text(result: Result) -> str:
    """The command's table, cut to what a screen holds."""
    shown, more = table(take(result, 0, _MOST_SIGNALS), 0, result.count), result.count - _MOST_SIGNALS
    return shown + f"... and {counted(more, 'more signal')}; .lines holds them all" if more > 0 else shown.rstrip("\n")


def save(result: Result, path: str | os.PathLike[str], force: bool) -> None:
    """With an empty fingerprint, so that no run takes the file for its own."""
    target = Target(Path(path), _objection, force, file_ids([result.header.source]))
    target.check()
    with target.writing() as file:
        write_result(file, result, "{}")


def _objection(path: Path) -> str | None:
    return None if is_result(path) else NOT_A_RESULT
