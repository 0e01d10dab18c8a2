"""The figure file that `sbl plot` and `sbl estimate --plot` write."""

from __future__ import annotations

import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sbl_cli import plots
from sbl_cli.errors import UsageError
from sbl_cli.results.files import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With no home folder Matplotlib makes do with a temporary one, and would say so at length even under -q.
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def figure_target(
    path: Path, *, force: bool, inputs: frozenset[tuple[int, int]], result: Path | None = None, option: str = "-o"
) -> Target:
    """It may replace any figure that sbl drew or, if a `result` is given, only one that was drawn from that."""
    if _format(path) not in ("png", "svg", "pdf"):
        raise UsageError(f"{path}: a figure is written as .png, .svg or .pdf; use one of these endings")
    target = Target(path, partial(_objection, result), force, inputs, option)
    target.check()
    return target


def save_figure(figure: Figure, target: Target, result: Path) -> str:
    """Returns what was done, for the user."""
    done = f"{target.verb()} {target.path}"
    with target.writing() as file:
        plots.save(figure, file, _format(target.path), source=_source(target.path, result))
    return done


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _source(figure: Path, result: Path) -> str:
    """The result's path from the figure."""
    return os.path.relpath(os.path.realpath(result), Path(os.path.realpath(figure)).parent)


def _objection(result: Path | None, path: Path) -> str | None:
    if not plots.is_tagged(path):
        return "exists, and is not a figure that sbl drew"
    return "was drawn from another result" if result and not plots.is_tagged(path, _source(path, result)) else None
