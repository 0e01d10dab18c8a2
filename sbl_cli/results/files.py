"""Write a file whole or not at all, and never over something that the user would miss."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sbl_cli.errors import SblError, UsageError


class OutputError(SblError):
    """An output cannot be written."""


class Occupied(OutputError):
    """The path holds a file that may not be replaced."""


@dataclass(frozen=True)
class Target:
    """A path to write, and the rule for what it may replace.

    objection: given a file that is already there, why it must stay, or None. A read-only file stays too.
    inputs: the `file_ids` of files that are never replaced, even by force.
    option: the one that names this file, for advice.
    """

    path: Path
    objection: Callable[[Path], str | None]
    force: bool = False
    inputs: frozenset[tuple[int, int]] = frozenset()
    option: str = "-o"

    @property
    def real_path(self) -> Path:
        """A symbolic link is written through, not replaced."""
        return Path(os.path.realpath(self.path))

    def verb(self) -> str:
        """What to say of a write that is about to happen, once it has."""
        return "replaced" if os.path.exists(self.path) else "wrote"

    def check(self) -> None:
        """Raise now what writing would raise later, before any work is spent."""
        with explained(self.path, self.option):
            folder = self.real_path.parent
            if not folder.is_dir():
                raise OutputError(f"cannot write {self.path}: its folder does not exist; create it first")
            if not os.access(folder, os.W_OK | os.X_OK):
                raise OutputError(
                    f"cannot write {self.path}: its folder is read-only; choose another place with {self.option}"
                )
            try:
                found = self.path.stat()
            except FileNotFoundError:
                return
        if (found.st_dev, found.st_ino) in self.inputs:
            raise UsageError(f"{self.path} is an input, and is never replaced; choose another name with {self.option}")
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"{self.path} is not a regular file; choose another name with {self.option}")
        writable = found.st_mode & 0o222 and os.access(self.path, os.W_OK)
        if (reason := self.objection(self.path) or (not writable and "is read-only")) and not self.force:
            raise Occupied(f"{self.path} {reason}; choose another name with {self.option}, or replace it with --force")

    def publish(self, finished: Path) -> None:
        """Give a finished file the target's name, in one step."""
        path = self.real_path
        try:
            # Unlike a rename, this fails if a run beside this one has taken the name since the check.
            os.link(finished, path)
        except OSError:
            self.check()
            with suppress(FileNotFoundError):
                finished.chmod(stat.S_IMODE(path.stat().st_mode))
            with finished.open("rb") as file:
                os.fsync(file.fileno())  # or a power cut could leave neither the old file nor the new
            finished.replace(path)
        else:
            finished.unlink()

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """A new file that takes the target's name if the block ends well, and is removed if not."""
        draft = self.real_path.with_name(f".sbl-{os.urandom(6).hex()}.tmp")
        with explained(self.path, self.option):
            try:
                with draft.open("x+b") as file:
                    yield file
                self.publish(draft)
            finally:
                with suppress(OSError):
                    draft.unlink()


def file_ids(paths: Iterable[str | Path]) -> frozenset[tuple[int, int]]:
    """Identify the files that exist, so that no link or other spelling of a path hides one."""
    ids = set()
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            ids.add((found.st_dev, found.st_ino))
    return frozenset(ids)


@contextmanager
def explained(path: Path, option: str = "-o") -> Iterator[None]:
    """Turn the system's refusals, such as a full disk, into one message."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise OutputError(f"cannot write {path}: {cause}; fix that, or choose another place with {option}") from error
