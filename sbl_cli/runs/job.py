"""One input on its way to its result file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from sbl_cli.analysis.rows import join, take
from sbl_cli.errors import SblError
from sbl_cli.results.files import OutputError, Target, explained
from sbl_cli.results.load import load_result
from sbl_cli.results.result import Result
from sbl_cli.results.store import ResultWriter, write_result
from sbl_cli.runs.destination import Destination, NameTaken, stored_fingerprint
from sbl_cli.runs.fingerprint import Fingerprint, changes
from sbl_cli.runs.journal import Busy, Journal, partial_folder
from sbl_cli.runs.plan import Plan, no_signal_error

_REPLAY_ROWS = 4096


class Job:
    """Takes the parts of a result in order, and publishes the file with the last.

    A result of one chunk is written in one go. A longer one goes through a journal, so that it can be resumed.

    done: how many signals were saved by an earlier run.
    verb: "wrote" or "replaced", once this run has published the file.
    """

    def __init__(
        self,
        source: str,
        plan: Plan,
        fingerprint: Fingerprint,
        destination: Destination,
        *,
        chunked: bool,
        resume: bool,
        note: Callable[[str], None],
    ) -> None:
        self.plan, self._fingerprint, self._destination, self._note = plan, fingerprint, destination, note
        self.done = self._failed = 0
        self.verb: str | None = None
        self._journal: Journal | None = None
        self._writer: ResultWriter | None = None
        self._held: list[Result] = []
        self._targets = destination.targets(source, fingerprint)
        try:
            self._at_first_free_name(lambda: self._begin(chunked, resume))
        except BaseException:
            self.close()
            raise
        destination.claim(self.target)

    @property
    def target(self) -> Target:
        return self._targets[0]

    @property
    def saved_in(self) -> Path | None:
        """The folder that holds the finished chunks, while there are some and the result is unfinished."""
        return partial_folder(self.target.path) if self._journal and self._journal.done else None

    def saved_parts(self) -> Iterator[Result]:
        """What the earlier run finished."""
        if self._journal:
            for part in self._journal.parts():
                self._failed += len(part.failures)
                yield part
        elif self.done:
            whole = load_result(self.target.path)
            yield from (take(whole, first, first + _REPLAY_ROWS) for first in range(0, whole.count, _REPLAY_ROWS))

    def add(self, first: int, part: Result) -> None:
        self._failed += len(part.failures)
        if self._failed == self.plan.count:
            self._remove_journal()
            raise no_signal_error(part.header.source, self.plan.count, next(iter(part.failures.values())))
        if self._journal:
            with explained(self.target.path):
                self._add_to(self._journal, first, part)
            return
        self._held.append(part)
        if first + part.count == self.plan.count:
            whole, self._held = join(self._held), []
            self._at_first_free_name(lambda: self._write_whole(whole))

    def close(self) -> None:
        if self._journal and not self._journal.done and self._journal.fingerprint in ({}, self._fingerprint):
            self._remove_journal()
        elif self._journal:
            self._journal.close()

    def _at_first_free_name(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (NameTaken, Busy):
            if len(self._targets) == 1:
                raise
            del self._targets[0]
            action()

    def _begin(self, chunked: bool, resume: bool) -> None:
        target = self.target
        finished = stored_fingerprint(target.path) if resume else None
        if finished != self._fingerprint:
            target.check()
        with explained(target.path):
            begun = partial_folder(target.real_path).is_dir()
            if finished == self._fingerprint:
                self.done = self.plan.count
                if begun:
                    self._drop_repeat()
                return
            journal = self._open_journal() if chunked or begun else None
            unfinished = journal.fingerprint if journal else {}
            earlier = unfinished or finished
            if resume and earlier and (changed := changes(earlier, self._fingerprint)) and not self._destination.force:
                raise SblError(
                    f"cannot resume {target.path}: {changed} changed since it was begun;"
                    " go back to what it was begun with, or drop --resume to start again"
                )
            if journal and resume and unfinished == self._fingerprint:
                journal.recover()
                self.done = journal.done
            kept = os.fstat(journal.arrays.fileno()).st_blocks * 512 if journal else 0
            self._check_room(self.plan.spectrum_bytes - kept)
            if journal and not self.done:
                if unfinished and not resume:
                    self._note(f"starting {target.path} afresh; --resume would have continued the interrupted run")
                journal.restart(self._fingerprint)

    def _drop_repeat(self) -> None:
        """An interrupted repeat of a finished run has nothing to add to it."""
        with suppress(Busy), closing(Journal(self.target.real_path)) as journal:
            if journal.fingerprint in ({}, self._fingerprint):
                journal.remove()

    def _open_journal(self) -> Journal:
        journal = Journal(self.target.real_path)
        place = self._fingerprint["input"]
        if self._destination.collects and journal.fingerprint.get("input", place) != place:
            journal.close()
            raise NameTaken(f"{journal.folder} holds the unfinished result of another input; move it away")
        self._journal = journal
        return journal

    def _check_room(self, needed: int) -> None:
        disk = os.statvfs(self.target.real_path.parent)
        free = disk.f_bavail * disk.f_frsize
        if disk.f_blocks and needed > free:
            raise OutputError(
                f"cannot write {self.target.path}: its spectra need about {_size(needed)}, and the disk has"
                f" {_size(free)} free; keep only the lines with --no-spectrum, or choose another disk with -o"
            )

    def _write_whole(self, result: Result) -> None:
        self.verb = self.target.verb()
        with self.target.writing() as file:
            write_result(file, result, json.dumps(self._fingerprint))

    def _add_to(self, journal: Journal, first: int, part: Result) -> None:
        writer = self._writer = self._writer or ResultWriter(journal.arrays, self.plan.count, part)
        if journal.offsets not in (None, writer.offsets):
            raise SblError(f"cannot resume {self.target.path}: its layout has changed; drop --resume to start again")
        placed = writer.write(first, part)
        if first + part.count < self.plan.count:
            journal.add(part, placed, writer.offsets)
            return
        # The last chunk is never journaled, so a resumed run always has one to lay the file out from.
        writer.finish(lambda: chain(journal.parts(), [part]), json.dumps(self._fingerprint))
        os.fsync(journal.arrays.fileno())
        self._at_first_free_name(lambda: self._publish(journal.arrays_path))
        self._remove_journal()

    def _publish(self, finished: Path) -> None:
        self.verb = self.target.verb()
        self.target.publish(finished)

    def _remove_journal(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.remove()


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.3g} MB"
