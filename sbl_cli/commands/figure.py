"""The figure file that `sbl plot` and `sbl estimate --plot` write."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from sbl_cli import plots
from sbl_cli.errors import UsageError
from sbl_cli.results.files import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# With no home folder Matplotlib makes do with a temporary one, and would say so at length even under -q.
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def figure_target(path: Path, *, force: bool, inputs: frozenset[tuple[int, int]]) -> Target:
    if _format(path) not in ("png", "svg", "pdf"):
        raise UsageError(f"{path}: a figure is written as .png, .svg or .pdf; use one of these endings")
    target = Target(path, _objection, force, inputs)
    target.check()
    return target


def save_figure(figure: Figure, target: Target) -> None:
    with target.writing() as file:
        plots.save(figure, file, _format(target.path))


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _objection(path: Path) -> str | None:
    return None if plots.is_tagged(path) else "exists, and is not a figure that sbl drew"
