"""A figure as a tagged file, or in a window."""

from __future__ import annotations

import hashlib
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


def save(figure: Figure, file: IO[bytes] | str | os.PathLike[str], format: str, *, source: str | None = None) -> None:
    """Write "png", "svg" or "pdf". The same figure gives the same bytes.

    source: names what was drawn. A PNG keeps its hash, for `is_tagged`.
    """
    import matplotlib

    metadata = {"Creator": _TAG, **_UNDATED.get(format, {})}
    if source is not None and format == "png":
        metadata["Source"] = _hashed(source)
    # Journals refuse Type 3 fonts, which are Matplotlib's default.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": _TAG}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=format, dpi=200, metadata=metadata)


def is_tagged(path: str | os.PathLike[str], source: str | None = None) -> bool:
    """Whether `save` wrote this file; with a `source`, as a PNG of that."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            tag = _STORED_TAGS.get(content[:4]) if source is None else f"tEXtSource\0{_hashed(source)}"
            return tag is not None and content.find(tag.encode()) >= 0
    except (OSError, ValueError):  # unreadable, or empty
        return False


def _hashed(source: str) -> str:
    """So that a figure that is shared gives away no path."""
    return hashlib.sha256(os.fsencode(source)).hexdigest()[:16]


def show(figure: Figure) -> None:
    """Open a window, and return when it is closed."""
    from matplotlib import pyplot
    from matplotlib.backends import BackendFilter, backend_registry

    if pyplot.get_backend().lower() in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):
        raise SblError("--show needs a display and a toolkit such as Tk or Qt; write a file with -o instead")
    pyplot.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
    pyplot.show()
