"""Stream chunks through the workers, in order, with a bounded number in flight."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, Protocol, TypeVar

from sbl_cli.devices.select import resolve
from sbl_cli.errors import SblError
from sbl_cli.limits import BYTES_PER_GRID_POINT, available_memory
from sbl_cli.results.result import Result
from sbl_cli.runs.cores import allowed_cores, capped_loaded_libraries
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Placement, Request
from sbl_cli.runs.task import Outcome, Task
from sbl_cli.signals import Signals

Label = TypeVar("Label")

# Chunk sizes, in samples. They do not depend on the number of jobs, so that neither does any rounding.
_CPU_CHUNK = 2**17
_GPU_CHUNK = 2**23
_GPU_CHUNK_WITH_SPECTRUM = 2**20  # a spectrum is 24 times the size of its signal

_MOST_PIECES = 256


@dataclass(frozen=True)
class Piece(Generic[Label]):
    """A chunk of a plan, with the caller's label. Without a chunk, it only keeps a place in the order."""

    label: Label
    plan: Plan | None = None
    first: int = 0
    signals: Signals | None = None
    error: SblError | None = None

    @property
    def weight(self) -> int:
        return len(self.signals.samples) * self.plan.weight if self.plan and self.signals else 0


Answers = Generator[tuple[Piece[Label], Result | SblError | None], None, None]


class Workers(Protocol):
    def in_flight(self) -> int:
        """How many tasks keep them busy."""

    def submit(self, task: Task) -> Callable[[], list[Outcome]]:
        """Start a task, and return what waits for its outcomes."""

    def close(self) -> None: ...


class Engine:
    """Runs one request where the placement says. `recordings` is how many there will be, to judge the workload."""

    def __init__(
        self,
        request: Request,
        placement: Placement,
        *,
        note: Callable[[str], None],
        recordings: int = 1,
        on_iteration: Callable[[int], None] | None = None,
    ) -> None:
        self._request, self._placement, self._recordings = request, placement, recordings
        self._note, self._on_iteration = note, on_iteration
        self._device = placement.device
        if placement.scheduler is None:  # on a cluster, each worker finds its own
            self._device, why = resolve(placement.device, fallback=placement.fallback)
            if why:
                note(why)
        if self._device == "cpu":
            self.chunk_weight = _CPU_CHUNK
        elif request.keep_spectrum or placement.scheduler:
            self.chunk_weight = _GPU_CHUNK_WITH_SPECTRUM
        else:
            self.chunk_weight = _GPU_CHUNK

    def run(self, pieces: Iterable[Piece[Label]]) -> Answers[Label]:
        """Each piece with its result or error. Close the iterator to stop early."""
        bundles = self._bundles(pieces)
        if (address := self._placement.scheduler) is not None:
            from sbl_cli.runs.cluster import Cluster

            yield from self._spread(bundles, Cluster(address, fallback=self._placement.fallback, note=self._note), 1)
            return

        jobs = min(self._placement.jobs or allowed_cores(), allowed_cores())
        ahead = deque(islice(bundles, 1))
        if self._device == "cpu" and ahead:
            ahead.extend(islice(bundles, min(jobs, _fitting_in_memory(ahead[0])) - 1))
        workers = len(ahead)
        bundles = chain((ahead.popleft() for _ in range(workers)), bundles)
        if workers > 1:
            from sbl_cli.runs.pool import Pool

            yield from self._spread(bundles, Pool(workers, jobs // workers), jobs // workers)
            return
        for bundle in bundles:
            with capped_loaded_libraries(jobs):
                outcomes = self._task(bundle, jobs).run(self._on_iteration)
            yield from _paired(bundle, outcomes)

    def _spread(self, bundles: Iterator[list[Piece[Label]]], workers: Workers, threads: int) -> Answers[Label]:
        pending: deque[tuple[list[Piece[Label]], Callable[[], list[Outcome]]]] = deque()
        try:
            while True:
                for bundle in islice(bundles, max(0, workers.in_flight() - len(pending))):
                    pending.append((bundle, workers.submit(self._task(bundle, threads))))
                if not pending:
                    break
                bundle, wait = pending.popleft()
                yield from _paired(bundle, wait())
                del wait  # it holds the spectra
        finally:
            workers.close()

    def _bundles(self, pieces: Iterable[Piece[Label]]) -> Iterator[list[Piece[Label]]]:
        """Small pieces are gathered until they make a chunk's worth of work."""
        bundle: list[Piece[Label]] = []
        weight = 0
        for piece in pieces:
            bundle.append(piece)
            weight += piece.weight
            if 2 * weight > self.chunk_weight or len(bundle) == _MOST_PIECES:
                yield bundle
                bundle, weight = [], 0
        if bundle:
            yield bundle

    def _task(self, bundle: list[Piece[Label]], threads: int) -> Task:
        sizes = [plan.count * plan.analysed_length * plan.snapshots for piece in bundle if (plan := piece.plan)]
        return Task(
            chunks=[piece.signals for piece in bundle if piece.signals],
            settings=self._request.settings,
            keep_spectrum=self._request.keep_spectrum,
            device=self._device,
            workload=self._recordings * sum(sizes) // max(1, len(sizes)),
            threads=threads,
        )


def _paired(bundle: list[Piece[Label]], outcomes: list[Outcome]) -> Answers[Label]:
    outcomes.reverse()
    for piece in bundle:
        if not (piece.plan and piece.signals):
            yield piece, piece.error
        elif isinstance(outcome := outcomes.pop(), SblError):
            yield piece, piece.plan.named(outcome)
        else:
            yield piece, piece.plan.result(piece.first, piece.signals, outcome)


def _fitting_in_memory(bundle: list[Piece[Label]]) -> int:
    """How many workers there is room for. Long signals get fewer, and each of those more threads."""
    longest = max((piece.plan.weight for piece in bundle if piece.plan), default=1)
    return max(1, int(min(available_memory() / (16 * BYTES_PER_GRID_POINT * max(longest, _CPU_CHUNK)), 2**20)))
