"""What Octave's plain `save` writes: for each variable, '# key: value' lines and then its numbers."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from sbl_cli.readers.contents import Contents, Variable
from sbl_cli.readers.faults import Unreadable, parsing
from sbl_cli.readers.formats.file import File
from sbl_cli.readers.formats.memory import array_variables, range_variable

_NUMERIC = re.compile(r"(global )?(float |u?int\d+ )?(complex )?(scalar|matrix)")


def read(file: File) -> Contents:
    blocks = re.split(r"^# name: ", file.text(), flags=re.MULTILINE)[1:]
    with parsing():
        return Contents("Octave text", [_variable(block) for block in blocks])


def _variable(block: str) -> Variable:
    name, _, rest = re.sub(r" +$", "", block, flags=re.MULTILINE).partition("\n")
    header = dict(re.findall(r"^# (\w+): (.*)", rest, flags=re.MULTILINE))
    kind = header["type"]
    if "struct" in kind or "cell" in kind:
        raise Unreadable(f"is Octave text with the {kind} {name}, which is not read; save it with -v7")
    if not kind.endswith("range") and not _NUMERIC.fullmatch(kind):
        return replace(array_variables(name, np.empty(1))[0], kind="other", stored=kind)
    words = re.sub(r"^#.*|[(,)]", " ", rest, flags=re.MULTILINE).replace("NA", "NaN").split()
    numbers = np.array(words, dtype=float)
    if kind.endswith("range"):
        return range_variable(name, *numbers[:3])
    rank = int(header.get("ndims", 0))  # the shape then comes first, and the values run down the columns
    shape = numbers[:rank].astype(int) if rank else [int(header.get(key, 1)) for key in ("rows", "columns")]
    values = numbers[rank:].view(complex) if "complex" in kind else numbers[rank:]
    (variable,) = array_variables(name, values.reshape(shape, order="F" if rank else "C"))
    return replace(variable, axis=0, stored=kind)
