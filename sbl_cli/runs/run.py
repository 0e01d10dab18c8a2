"""Estimate many files in one run. A file that fails is reported, and the rest go on."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from sbl_cli.errors import SblError
from sbl_cli.readers import Recording, open_recording
from sbl_cli.readers.faults import reading
from sbl_cli.readers.formats import source_name
from sbl_cli.readers.pipe import Pipe, is_pipe
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted
from sbl_cli.runs.destination import Destination
from sbl_cli.runs.engine import Engine, Piece
from sbl_cli.runs.fingerprint import digest, fingerprint
from sbl_cli.runs.job import Job
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.preload import preload
from sbl_cli.runs.request import Placement, Request


class Observer(Protocol):
    """Hears what a run does. Parts, ends and errors come in the order of the inputs."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None:
        """Of something that may cost data."""

    def opened(self, plan: Plan, *, live: bool = False) -> None: ...

    def iteration(self, number: int) -> None: ...

    def part(self, result: Result, first: int, total: int | None, *, fresh: bool) -> None:
        """Signals from `first` on, of the `total` of one input; not `fresh` if an earlier run made them.

        A stream has no total.
        """

    def finished(self, source: str, path: Path, verb: str | None) -> None:
        """The `verb` is "wrote" or "replaced", or None if an earlier run had finished the file."""

    def error(self, error: SblError) -> None: ...


@dataclass(eq=False)
class _Input:
    source: str
    job: Job | None = None
    abandoned: bool = False


class Run:
    def __init__(
        self, request: Request, placement: Placement, destination: Destination, observer: Observer, *, resume: bool
    ) -> None:
        self._request, self._placement, self._destination = request, placement, destination
        self._observer, self._resume = observer, resume
        self._dictionary = digest([request.dictionary.atoms]) if request.dictionary else None
        self._open: set[Job] = set()

    def run(self, sources: Sequence[str]) -> None:
        observer = self._observer
        engine = Engine(
            self._request, self._placement, note=observer.note, recordings=len(sources), on_iteration=observer.iteration
        )
        if engine.is_cold:
            observer.note("this first run on the GPU compiles its kernels, which later runs reuse")
        try:
            with engine:
                if len(sources) == 1 and self._request.part.frame and not self._resume and is_pipe(sources[0]):
                    self._run_pipe(sources[0], engine)
                else:
                    self._run_pieces(self._all_pieces(sources, engine), engine)
        finally:
            for job in list(self._open):
                self._close(job)

    def _run_pieces(self, pieces: Generator[Piece[_Input], None, None], engine: Engine) -> None:
        with closing(pieces):
            for piece, outcome in engine.run(pieces):
                self._receive(piece, outcome)

    def _run_pipe(self, source: str, engine: Engine) -> None:
        """Frame by frame if its format allows. Separate rows cannot be, since all frames of one row come first."""
        from sbl_cli.readers.stream import Stream
        from sbl_cli.runs.live import LiveRun

        request = self._request
        with reading(source_name(source)):
            pipe = Pipe(source)
        with pipe:
            stream = Stream.of(pipe, request.selection)
            if stream and (stream.recording.count == 1 or request.settings.joint):
                LiveRun(stream, request, self._destination, self._observer, self._dictionary).run(engine)
                return
            if stream:
                self._observer.note("several channels are read to their end first; --column takes one as it comes")
            self._run_pieces(self._pieces(_Input(source), pipe, engine.chunk_weight), engine)

    def _all_pieces(self, sources: Sequence[str], engine: Engine) -> Generator[Piece[_Input], None, None]:
        preloaded = engine.spread(partial(preload, self._request.selection), sources)
        for source, recording in zip(sources, preloaded, strict=True):
            yield from self._pieces(_Input(source), recording or source, engine.chunk_weight)

    def _pieces(
        self, item: _Input, origin: Recording | Pipe | str, chunk_weight: int
    ) -> Generator[Piece[_Input], None, None]:
        """Runs ahead of `_receive`. A piece with neither a chunk nor an error stands for the work that was saved."""
        selection, part = self._request.selection, self._request.part
        try:
            with (
                nullcontext(origin)
                if isinstance(origin, Recording)
                else open_recording(origin, selection, part) as recording
            ):
                plan = Plan(recording, self._request)
                job = item.job = Job(
                    item.source,
                    plan,
                    fingerprint(item.source, plan, self._destination.real_folder, self._dictionary),
                    self._destination,
                    chunked=not plan.is_one_chunk(chunk_weight),
                    resume=self._resume,
                    note=self._observer.note,
                )
                self._open.add(job)
                self._observer.opened(plan)
                if job.done:
                    yield Piece(item, plan)
                for first, signals in plan.chunks(chunk_weight, job.done):
                    if item.abandoned:
                        return
                    yield Piece(item, plan, first, signals)
        except SblError as error:
            yield Piece(item, error=error)

    def _receive(self, piece: Piece[_Input], outcome: Result | SblError | None) -> None:
        item = piece.label
        if item.abandoned:
            return
        try:
            if isinstance(outcome, SblError):
                raise outcome
            assert item.job
            if outcome is None:
                self._replay(item.source, item.job)
                return
            item.job.add(piece.first, outcome)
            self._observer.part(outcome, piece.first, item.job.plan.count, fresh=True)
            if piece.first + outcome.count == item.job.plan.count:
                self._finish(item.source, item.job)
        except SblError as error:
            item.abandoned = True
            self._observer.error(error)
            if item.job:
                self._close(item.job)

    def _replay(self, source: str, job: Job) -> None:
        """A resumed run prints what an unbroken one would, so that its output can replace the first's."""
        if job.done < job.plan.count:
            self._observer.note(f"resuming {job.target.path} after {job.done:,} of {counted(job.plan.count, 'signal')}")
        first = 0
        for part in job.saved_parts():
            if job.done < job.plan.count:
                job.plan.tracked(first, part)
            self._observer.part(part, first, job.plan.count, fresh=False)
            first += part.count
        if job.done == job.plan.count:
            self._finish(source, job)

    def _finish(self, source: str, job: Job) -> None:
        self._close(job)
        self._observer.finished(source, job.target.path, job.verb)

    def _close(self, job: Job) -> None:
        self._open.discard(job)
        if folder := job.saved_in:
            self._observer.note(f"the finished chunks are kept in {folder}; add --resume to go on from there")
        job.close()
