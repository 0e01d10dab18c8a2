"""A figure as a tagged file, or in a window."""

from __future__ import annotations

import mmap
import os
import warnings
from typing import IO, TYPE_CHECKING

from sbl_cli.errors import SblError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TAG = "sbl figure"
_STORED_TAGS = {  # by the file's first bytes: how each format holds the tag
    b"\x89PNG": f"tEXtCreator\0{_TAG}",
    b"%PDF": f"/Creator ({_TAG})",
    b"<?xm": f"<dc:title>{_TAG}</dc:title>",
}
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save(figure: Figure, file: IO[bytes] | str | os.PathLike[str], format: str) -> None:
    """Write "png", "svg" or "pdf". The same figure gives the same bytes."""
    import matplotlib

    # Journals refuse Type 3 fonts, which are Matplotlib's default.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": _TAG}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=format, dpi=200, metadata={"Creator": _TAG, **_UNDATED.get(format, {})})


def is_tagged(path: str | os.PathLike[str]) -> bool:
    """Whether `save` wrote this file."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            tag = _STORED_TAGS.get(content[:4])
            return tag is not None and content.find(tag.encode()) >= 0
    except (OSError, ValueError):  # unreadable, or empty
        return False


def show(figure: Figure) -> None:
    """Open a window, and return when it is closed."""
    from matplotlib import pyplot
    from matplotlib.backends import BackendFilter, backend_registry

    if pyplot.get_backend().lower() in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):
        raise SblError("--show needs a display and a toolkit such as Tk or Qt; write a file with -o instead")
    pyplot.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
    pyplot.show()
