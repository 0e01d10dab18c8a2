"""Where each input's result goes, and what it may replace there."""

from __future__ import annotations

import hashlib
import os
from functools import lru_cache, partial
from pathlib import Path

from sbl_cli.errors import UsageError
from sbl_cli.readers.pipe import STDIN
from sbl_cli.results.files import Occupied, Target, explained
from sbl_cli.results.load import NOT_A_RESULT, result_attributes
from sbl_cli.runs.fingerprint import Fingerprint, parsed, same_selection
from sbl_cli.runs.journal import partial_folder

ENDING = ".sbl.h5"
_OTHER_OUTPUTS = {".csv": "--csv >", ".json": "--json >", ".jsonl": "--json >"} | dict.fromkeys(
    (".png", ".svg", ".pdf"), "--plot"
)


class NameTaken(Occupied):
    """In a folder of results, the name belongs to another input."""


class Destination:
    """One named file, or default names in a folder.

    A folder that collects results (it was given with -o, or there are several inputs) gives an input whose name
    another has taken a longer one, made from its path.
    """

    def __init__(self, output: str | None, *, several: bool, force: bool, inputs: frozenset[tuple[int, int]]) -> None:
        self.force, self._inputs = force, inputs
        self._claimed: set[Path] = set()
        if output == "" or output == STDIN:
            raise UsageError("-o needs the name of a file or folder; --json and --csv write to stdout")
        is_folder = output is not None and (output.endswith(os.sep) or os.path.isdir(output))
        if several and output and not is_folder and (output.endswith((".h5", ".hdf5")) or os.path.exists(output)):
            raise UsageError(
                f"-o {output} names one file, but there are several inputs; give a folder, such as results/"
            )
        if is_folder and output and os.path.isfile(output.rstrip(os.sep)):
            raise UsageError(f"-o {output} is a file, not a folder; choose another name")
        self.named, self.collects = output is not None, several or is_folder
        self.file = Path(output) if output and not self.collects else None
        if self.file and (option := _OTHER_OUTPUTS.get(self.file.suffix.lower())):
            raise UsageError(f"-o names the result, which is an HDF5 file; for {output}, use {option} {output}")
        self.folder = self.file.parent if self.file else Path(output or ".")

    @property
    def real_folder(self) -> Path:
        return Path(os.path.realpath(self.file)).parent if self.file else Path(os.path.realpath(self.folder))

    def targets(self, source: str, fingerprint: Fingerprint, *, must_succeed: bool = False) -> list[Target]:
        """The places to try, in order. A stream cannot be run again, so it `must_succeed`, if by a longer name."""
        if self.file:
            return [Target(self.file, _unless_result, self.force, self._inputs)]
        if self.collects:
            with explained(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
        usual, longer = self.paths(source, fingerprint["input"])
        if not self.collects:
            paths = [usual, longer] if must_succeed else [usual]
        elif usual in self._claimed or longer.exists() or partial_folder(longer).exists():
            paths = [longer]
        else:
            paths = [usual, longer]
        objection = partial(self._unless_same, fingerprint)
        return [Target(path, objection, self.force, self._inputs) for path in paths]

    def claim(self, target: Target) -> None:
        self._claimed.add(target.path)

    def paths(self, source: str, place: str) -> tuple[Path, Path]:
        """An input's usual name and its longer one."""
        path = Path("stdin" if source == STDIN else source)
        mark = hashlib.sha256(os.fsencode(place)).hexdigest()[:8]
        longer = "-".join(filter(None, (path.stem, Path(place).parent.name.strip(".")[:40], mark)))
        return self.folder / (path.stem + ENDING), self.folder / (longer + ENDING)

    def _unless_same(self, fingerprint: Fingerprint, path: Path) -> str | None:
        old = stored_fingerprint(path)
        other_input = old is not None and old.get("input") != fingerprint["input"]
        if other_input and self.collects:  # even by force, or equal names would replace each other
            raise NameTaken(f"{path} holds the result of another input; move it away, or choose another folder with -o")
        if old is None:
            return NOT_A_RESULT
        if other_input:
            return "holds the result of another input"
        return None if same_selection(old, fingerprint) else "holds the result of another dataset, column, band or part"


def stored_fingerprint(path: Path) -> Fingerprint | None:
    """None unless the path holds a result."""
    if not os.path.isfile(path):
        return None
    found = path.stat()
    return _read_fingerprint(path, (found.st_dev, found.st_ino, found.st_ctime_ns))


@lru_cache(maxsize=4096)
def _read_fingerprint(path: Path, version: tuple[int, int, int]) -> Fingerprint | None:
    """A target is checked before the work and again as it is replaced; an unchanged file is opened only once."""
    attributes = result_attributes(path, ["fingerprint"])
    return None if attributes is None else parsed(attributes["fingerprint"])


def _unless_result(path: Path) -> str | None:
    return NOT_A_RESULT if stored_fingerprint(path) is None else None
