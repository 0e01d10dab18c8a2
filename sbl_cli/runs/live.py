"""Analyse a stream's frames as they arrive, and leave a whole result however the run ends."""

from __future__ import annotations

import hashlib
import json
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from sbl_cli.errors import InputError, SblError
from sbl_cli.readers.stream import Stream
from sbl_cli.results.files import Occupied, explained
from sbl_cli.results.text import counted
from sbl_cli.runs.destination import Destination
from sbl_cli.runs.engine import Engine, Piece
from sbl_cli.runs.fingerprint import Fingerprint, fingerprint
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Request
from sbl_cli.runs.spool import Spool

if TYPE_CHECKING:
    from sbl_cli.runs.run import Observer

_FIRST_LAG = 3.0
"""Seconds behind the source at which the user is first told. Loading the compiled kernels takes about one."""

_STOPS = (signal.SIGINT, signal.SIGTERM)
_LIGHTEN = "lengthen --hop, narrow --band or lower --oversample"


class LiveRun:
    """Each chunk is the frames that are waiting, so chunks are single frames when idle and batches under load."""

    def __init__(
        self, stream: Stream, request: Request, destination: Destination, observer: Observer, dictionary: str | None
    ) -> None:
        self._stream, self._destination, self._observer, self._dictionary = stream, destination, observer, dictionary
        self._plan, self._source = Plan(stream.recording, request), str(stream.pipe.path)
        self._digest = hashlib.sha256()
        self._sent = self._received = 0
        self._level_since, self._level_at, self._told_lag = time.monotonic(), 0, 0.0

    def run(self, engine: Engine) -> None:
        observer, destination = self._observer, self._destination
        target = destination.targets(self._source, self._fingerprint(), must_succeed=True)[-1]
        target.check()
        observer.opened(self._plan, live=True)
        with explained(target.path):
            spool = Spool(target.real_path.parent, named=destination.named, note=observer.warn)
        with closing(spool):
            try:
                for piece, outcome in engine.run(self._pieces(engine.chunk_weight), live=True):
                    if isinstance(outcome, SblError):
                        raise outcome
                    if outcome:
                        with _uninterrupted():
                            spool.add(outcome)
                        self._received += outcome.count
                        observer.part(outcome, piece.first, None, fresh=True)
                        self._watch_lag()
            finally:
                with _uninterrupted():
                    self._publish(spool)

    def _start(self, frame: int) -> int:
        return self._plan.request.part.start + frame * self._plan.hop

    def _waiting(self) -> int:
        """The frames that have arrived and are not yet sent."""
        plan = self._plan
        return min((self._stream.arrived - self._start(0) - plan.length) // plan.hop + 1, plan.count) - self._sent

    def _pieces(self, chunk_weight: int) -> Iterator[Piece[None]]:
        plan, stream = self._plan, self._stream
        while self._sent < plan.count:
            stream.release(self._start(self._sent))
            if self._waiting() <= 0:
                if self._received < self._sent:  # the answers must not wait for the next frame
                    yield Piece(None)
                    continue
                if not stream.wait_for(self._start(self._sent) + plan.length):
                    return self._ended()
                self._level_since, self._level_at = time.monotonic(), self._sent
            # The first frames go alone, so that a backlog at the start does not hold up the first record.
            stop = self._sent + min(self._waiting(), 4 * self._sent + 1)
            for first, signals in plan.chunks(chunk_weight, self._sent, stop):
                self._digest.update(np.ascontiguousarray(signals.samples).data)
                self._sent = first + len(signals.samples)
                stream.release(self._start(self._sent))
                yield Piece(None, plan, first, signals)

    def _ended(self) -> None:
        source, arrived = self._plan.header.source, self._stream.arrived
        if not self._sent:
            raise InputError(
                f"{source} ended after {counted(arrived, 'sample')}, before a whole frame; lower --frame or --start"
            )
        if flaw := self._stream.flaw():
            raise InputError(f"{source} {flaw}")
        if self._plan.request.part.samples:
            raise InputError(f"{source} ended after {counted(arrived, 'sample')}; lower --samples")

    def _watch_lag(self) -> None:
        """The lag is the time since the run last had to wait, less the signal that it has analysed since."""
        header, pipe = self._plan.header, self._stream.pipe
        if pipe.is_file or pipe.ended:
            return
        lag = time.monotonic() - self._level_since
        if header.sample_rate and header.frequency_unit == "Hz":
            lag -= (self._received - self._level_at) * self._plan.hop / header.sample_rate
        elif not pipe.full:
            return
        if lag > max(_FIRST_LAG, 2 * self._told_lag) and self._waiting() > 0:
            self._told_lag = lag
            held_up = ", and the source is being held up, so a live one may lose samples" if pipe.full else ""
            self._observer.warn(f"{header.source}: the analysis is {lag:.0f} s behind{held_up}; {_LIGHTEN}")

    def _fingerprint(self) -> Fingerprint:
        folder, content = self._destination.real_folder, self._digest.hexdigest()[:16]
        return fingerprint(self._source, self._plan, folder, self._dictionary, piped=content)

    def _publish(self, spool: Spool) -> None:
        if not spool.flush():
            return
        marks = self._fingerprint()
        targets = self._destination.targets(self._source, marks, must_succeed=True)
        with suppress(Occupied):
            targets[0].check()
            del targets[1:]
        target = targets[-1]
        verb = target.verb()
        with target.writing() as file:
            spool.write(file, json.dumps(marks))
        self._observer.finished(self._source, target.path, verb)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and `kill` take effect when the block ends."""
    caught: list[int] = []
    handlers = {stop: signal.signal(stop, lambda stop, _: caught.append(stop)) for stop in _STOPS}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if caught:
        signal.raise_signal(caught[0])
