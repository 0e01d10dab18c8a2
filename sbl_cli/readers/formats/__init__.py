"""One reader per format. Each has `read(file) -> Contents`, and is imported only when its format is met."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sbl_cli.readers.contents import Contents
from sbl_cli.readers.faults import Unreadable, reading
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.raw import EXTENSIONS, sample_type
from sbl_cli.readers.pipe import STDIN, Pipe, is_pipe
from sbl_cli.settings import SHORTEST, Selection

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEAD = 4096 + len(_HDF5)
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"MATLAB [57]": "matlab",
    rb"CDF[\x01\x02\x05]": "netcdf",
    rb"PAR1": "frames",
    rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff\x2e\x91|fLaC|OggS|FORM....AIF[FC]": "audio",
    rb"# Created by Octave|# name: ": "octave_text",
    rb"PK\x03\x04.{26,300}?\.npy": "npz",
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(\[Content_Types\]|xl/|docProps/|opendocument)": "spreadsheet",
    rb"\xff\xfe|\xfe\xff|([\t\n\r -\xff]\0|.[\x03\x20]){32}": "table",  # UTF-16
}
_COMPRESSIONS = {rb"\x1f\x8b\x08": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma", rb"\x28\xb5\x2f\xfd": "zstd"}
_SUFFIXES = {
    **dict.fromkeys([".sigmf", ".sigmf-meta", ".sigmf-data"], "sigmf"),
    **dict.fromkeys(EXTENSIONS, "raw"),
}
_BINARY_SUFFIXES = {".npy": "NumPy", ".npz": "NumPy", ".h5": "HDF5", ".hdf5": "HDF5", ".nc": "netCDF", ".wav": "WAV"}
_UNSUPPORTED = {
    rb"PK\x03\x04": "is compressed; unpack it to a file, or into `sbl estimate -`",
    rb"ARROW1": "is an Arrow file; save it as Parquet, CSV, .npy or HDF5",
    rb"\x80[\x02-\x05]": "is a Python pickle, which is never loaded; save the array with numpy.save",
    rb"Octave-1-": "is in Octave's own binary format; save it with -v7",
    rb"version https://git-lfs": "is a Git LFS pointer; fetch the data with `git lfs pull`",
}


def source_name(path: str | Path) -> str:
    return "stdin" if str(path) == STDIN else str(path)


@contextmanager
def open_contents(path: str | Path | Pipe, selection: Selection, needed: int | None = None) -> Iterator[Contents]:
    """What a file holds, readable until the context ends. Only the samples `needed` of a pipe are waited for."""
    if selection.format is not None:
        sample_type(selection.format)
    source = source_name(path.path if isinstance(path, Pipe) else path)
    with ExitStack() as stack:
        with reading(source):
            if isinstance(path, Pipe) or is_pipe(path):
                pipe = path if isinstance(path, Pipe) else stack.enter_context(Pipe(path))
                contents = _of_pipe(pipe, selection, needed, stack)
            else:
                contents = _of_file(File(Path(path), selection, stack))
        contents.source = source
        yield contents


def _of_file(file: File) -> Contents:
    contents: Contents = importlib.import_module(f"{__name__}.{_format_of(file)}").read(file)
    contents.check = file.check_unchanged
    return contents


def _of_pipe(pipe: Pipe, selection: Selection, needed: int | None, stack: ExitStack) -> Contents:
    """From a temporary copy."""
    import tempfile

    from sbl_cli.readers.formats.piped import encoding_of

    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sbl-"))) / "piped"
    copy = stack.enter_context(path.open("w+b"))
    if needed and (encoding := encoding_of(pipe, selection)):
        return encoding.contents(copy, encoding.samples_in(pipe.copy(copy, encoding.bytes_for(max(needed, SHORTEST)))))
    pipe.copy(copy)
    return _of_file(File(path, selection, stack))


def _format_of(file: File, unpacked: bool = False) -> str:
    """The reader's name. Content counts for more than the extension, except where a format has no signature."""
    head, suffix = file.stream.read(_HEAD), file.path.suffix.lower()
    file.stream.seek(0)
    if not head:
        raise Unreadable("is empty; check the program that wrote it")
    if file.selection.format is not None:
        return "raw"
    if suffix in _SUFFIXES or file.path.stem.endswith(".sigmf"):
        return _SUFFIXES.get(suffix, "sigmf")
    if any(head.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048, 4096)):
        return "hdf5"
    for signature, name in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, module in _COMPRESSIONS.items():
        if re.match(signature, head) and not unpacked:
            file.stream = file.stack.enter_context(importlib.import_module(f"compression.{module}").open(file.stream))
            if (name := _format_of(file, unpacked=True)) in ("table", "octave_text"):
                return name
            raise Unreadable("is compressed, and is not text; unpack it to a file, or into `sbl estimate -`")
    if suffix == ".npz":
        return "npz"
    for signature, cause in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            raise Unreadable(cause)
    if suffix in _BINARY_SUFFIXES:
        raise Unreadable(f"does not start as {_BINARY_SUFFIXES[suffix]} files do; it is damaged or misnamed")
    if b"\0" not in head:
        return "table"
    if suffix == ".mat":
        return "matlab"
    raise Unreadable("is in no known format; if it holds raw samples, give their type, such as --format cf32_le")
