"""The figure file that `sbl plot` and `sbl estimate --plot` write."""

from __future__ import annotations

import hashlib
import logging
import os
import zlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sbl_cli import plots
from sbl_cli.errors import UsageError
from sbl_cli.results.files import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"

# With no home folder Matplotlib makes do with a temporary one, and would say so at length even under -q.
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def figure_target(path: Path, *, force: bool, inputs: frozenset[tuple[int, int]], result: Path | None = None) -> Target:
    """It may replace any figure that sbl drew or, if a `result` is given, only one that was drawn from that."""
    if _format(path) not in ("png", "svg", "pdf"):
        raise UsageError(f"{path}: a figure is written as .png, .svg or .pdf; use one of these endings")
    target = Target(path, partial(_objection, result), force, inputs)
    target.check()
    return target


def save_figure(figure: Figure, target: Target, result: Path) -> str:
    """Returns what was done, for the user."""
    done = f"{target.verb()} {target.path}"
    with target.writing() as file:
        plots.save(figure, file, _format(target.path))
        if _format(target.path) == "png":  # the format of default names
            file.seek(-len(_PNG_END), os.SEEK_END)
            file.write(_origin(target.path, result) + _PNG_END)
    return done


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _origin(figure: Path, result: Path) -> bytes:
    """A PNG text chunk that tells the result by its path from the figure, without giving the path away."""
    place = os.path.relpath(os.path.realpath(result), Path(os.path.realpath(figure)).parent)
    chunk = b"tEXtSource\0" + hashlib.sha256(os.fsencode(place)).hexdigest()[:16].encode()
    return (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)


def _objection(result: Path | None, path: Path) -> str | None:
    if not plots.is_tagged(path):
        return "exists, and is not a figure that sbl drew"
    return "was drawn from another result" if result and _origin(path, result) not in path.read_bytes() else None
