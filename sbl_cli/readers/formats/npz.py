"""NumPy's .npz, a zip archive of .npy files."""

from __future__ import annotations

import io
import struct
import zipfile

from sbl_cli.readers.contents import Contents
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.npy import stream_variables

_READ_WHOLE = 2**26  # bytes for all members together; reading one to its end verifies its checksum
_LOCAL_HEADER = struct.Struct("<26xHH")


def read(file: File) -> Contents:
    archive = file.stack.enter_context(zipfile.ZipFile(file.path))
    variables, room = [], _READ_WHOLE
    for member in archive.infolist():
        if not member.filename.endswith(".npy"):
            continue
        name, size = member.filename.removesuffix(".npy"), member.file_size
        stream = file.stack.enter_context(archive.open(member))
        if size <= room:
            room -= size
            variables += stream_variables(name, io.BytesIO(stream.read(size + 1)), size)
        elif member.compress_type == zipfile.ZIP_STORED:  # zipfile would seek by reading all that it skips
            file.stream.seek(member.header_offset)
            start = file.stream.seek(sum(_LOCAL_HEADER.unpack(file.stream.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
            variables += stream_variables(name, file.stream, min(start + size, file.size))
        else:
            variables += stream_variables(name, stream, size)
    return Contents("NumPy archive", variables)
