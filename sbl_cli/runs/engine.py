"""Stream chunks through the workers, in order, with a bounded number in flight."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, chain, islice, repeat
from typing import TYPE_CHECKING

from sbl_cli.analysis.signals import Signals
from sbl_cli.devices.gpu import has_compiled_kernels
from sbl_cli.devices.select import resolve
from sbl_cli.errors import SblError
from sbl_cli.frozen import frozen
from sbl_cli.limits import BYTES_PER_GRID_POINT, available_memory
from sbl_cli.results.result import Result
from sbl_cli.runs.cores import capped_loaded_libraries
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Placement, Request
from sbl_cli.runs.task import CPU_CHUNK, Outcome, Task

if TYPE_CHECKING:
    from sbl_cli.runs.pool import Pool


# Chunk sizes, in samples. They do not depend on the number of jobs, so that neither does any rounding.
_GPU_CHUNK = 2**21  # its spectra take 0.8 GB on the host
_GPU_CHUNK_OF_LINES = 2**24  # which shares out the launches, and the host's work on the last few signals

_MOST_PIECES = 256
_FILES_PER_TASK = 32


@frozen
class Piece[Label]:
    """A chunk of a plan, with the caller's label. Without a chunk, it only keeps a place in the order."""

    label: Label
    plan: Plan | None = None
    first: int = 0
    signals: Signals | None = None
    error: SblError | None = None

    @property
    def weight(self) -> int:
        return len(self.signals.samples) * self.plan.weight if self.plan and self.signals else 0


type Answers[Label] = Iterator[tuple[Piece[Label], Result | SblError | None]]


class Engine:
    """Runs one request where the placement says, on workers that end with its context.

    recordings: how many there will be, to judge the workload.
    """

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
        self._device, self._jobs = placement.device, placement.cores
        self._most_workers = 1 if _is_daemon() else self._jobs
        self._pool: Pool | None = None
        self._live = False
        self._noted: set[str] = set()
        self._cleanup = ExitStack()
        if placement.scheduler is None:  # on a cluster, each worker finds its own
            self._device, why = resolve(placement.device, fallback=placement.fallback)
            if why:
                note(why)
        if self._device == "cpu":
            self.chunk_weight = CPU_CHUNK if request.keep_spectrum else 2 * CPU_CHUNK
        else:  # on a cluster the chunks travel, and several wait for each worker
            self.chunk_weight = _GPU_CHUNK if request.keep_spectrum or placement.scheduler else _GPU_CHUNK_OF_LINES

    @property
    def is_cold(self) -> bool:
        """Whether a GPU here has yet to compile its kernels."""
        return self._device != "cpu" and not self._placement.scheduler and not has_compiled_kernels()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def spread[Reply](
        self, work: Callable[[Sequence[str]], list[Reply]], sources: Sequence[str]
    ) -> Iterator[Reply | None]:
        """What `work` gives for each source, if they are so many that the workers should share them; else None."""
        here = self._most_workers == 1 or self._device != "cpu" or self._placement.scheduler
        if here or len(sources) < 2 * _FILES_PER_TASK:
            return repeat(None, len(sources))
        pool = self._start_pool(min(self._jobs, len(sources)))
        started = ((None, pool.submit(partial(work, group))) for group in batched(sources, _FILES_PER_TASK))
        return (reply for _, replies in _awaited(started, pool.in_flight) for reply in replies)

    def run[Label](self, pieces: Iterable[Piece[Label]], *, live: bool = False) -> Answers[Label]:
        """Each piece with its result or error.

        live: the pieces come from a stream, so each is started at once, and the workload is what has come so far.
        """
        self._live = live
        bundles = ([piece] for piece in pieces) if live else self._bundles(pieces)
        if (address := self._placement.scheduler) is not None:
            from sbl_cli.runs.cluster import Cluster

            cluster = Cluster(address, fallback=self._placement.fallback, note=self._note)
            self._cleanup.callback(cluster.close)
            return self._through(bundles, cluster.submit, cluster.in_flight, threads=1)

        ahead = deque(islice(bundles, 1))
        room = _fitting_in_memory(ahead[0]) if ahead and self._jobs > 1 else 1
        if self._device == "cpu" and live:
            if (workers := min(self._most_workers, room)) > 1:
                self._start_pool(workers)
        elif self._device == "cpu" and not self._pool:
            ahead.extend(islice(bundles, min(self._most_workers, room) - 1))
            if len(ahead) > 1:
                self._start_pool(len(ahead))
        bundles = chain((ahead.popleft() for _ in range(len(ahead))), bundles)
        if not (pool := self._pool):
            return self._here(bundles)
        in_flight = pool.in_flight() if room >= pool.size else room
        return self._through(bundles, pool.submit, lambda: in_flight, threads=self._jobs // pool.size)

    def _start_pool(self, workers: int) -> Pool:
        from sbl_cli.runs.pool import Pool

        self._pool = Pool(workers, self._jobs // workers)
        self._cleanup.callback(self._pool.close)
        return self._pool

    def _here[Label](self, bundles: Iterator[list[Piece[Label]]]) -> Answers[Label]:
        for bundle in bundles:
            with capped_loaded_libraries(self._jobs):
                outcomes = self._task(bundle, self._jobs)(self._on_iteration)
            yield from _paired(bundle, outcomes)

    def _through[Label](
        self,
        bundles: Iterator[list[Piece[Label]]],
        submit: Callable[[Task], Callable[[], list[Outcome]]],
        in_flight: Callable[[], int],
        *,
        threads: int,
    ) -> Answers[Label]:
        started = ((bundle, submit(self._task(bundle, threads))) for bundle in bundles)
        for bundle, outcomes in _awaited(started, in_flight):
            yield from _paired(bundle, outcomes)

    def _bundles[Label](self, pieces: Iterable[Piece[Label]]) -> Iterator[list[Piece[Label]]]:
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

    def _task[Label](self, bundle: list[Piece[Label]], threads: int) -> Task:
        sizes = [piece.plan.workload(piece.first if self._live else None) for piece in bundle if piece.plan]
        chunks = [piece.signals for piece in bundle if piece.signals]
        if self._device != "cpu":
            self._note_host_work(chunks)
        return Task(
            chunks=chunks,
            settings=self._request.settings,
            keep_spectrum=self._request.keep_spectrum,
            device=self._device,
            workload=self._recordings * sum(sizes) // max(1, len(sizes)),
            threads=threads,
        )

    def _note_host_work(self, chunks: list[Signals]) -> None:
        from sbl_cli.analysis.offload import host_work

        for note in chain.from_iterable(map(host_work, chunks)):
            if note not in self._noted:
                self._noted.add(note)
                self._note(note)


def _is_daemon() -> bool:
    """A worker of a `multiprocessing` pool may not have workers of its own, so it uses threads."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.current_process().daemon)


def _awaited[Label, Reply](
    started: Iterator[tuple[Label, Callable[[], Reply]]], in_flight: Callable[[], int]
) -> Iterator[tuple[Label, Reply]]:
    """Taking an item from `started` starts its work, and calling the item's second half waits for it."""
    pending: deque[tuple[Label, Callable[[], Reply]]] = deque()
    while True:
        pending.extend(islice(started, max(0, in_flight() - len(pending))))
        if not pending:
            return
        label, wait = pending.popleft()
        yield label, wait()


def _paired[Label](bundle: list[Piece[Label]], outcomes: list[Outcome]) -> Answers[Label]:
    outcomes.reverse()
    for piece in bundle:
        if not (piece.plan and piece.signals):
            yield piece, piece.error
        elif isinstance(outcome := outcomes.pop(), SblError):
            yield piece, piece.plan.named(outcome)
        else:
            yield piece, piece.plan.result(piece.first, piece.signals, outcome)


def _fitting_in_memory[Label](bundle: list[Piece[Label]]) -> int:
    """How many workers there is room for. Long signals get fewer, and each of those more threads."""
    longest = max((piece.plan.weight for piece in bundle if piece.plan), default=1)
    return max(1, int(min(available_memory() / (16 * BYTES_PER_GRID_POINT * max(longest, CPU_CHUNK)), 2**20)))
