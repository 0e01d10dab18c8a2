"""The unit of work: chunks in, estimates out. It runs alike in this process, in a worker process and on Dask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from sbl_cli.analysis import analyse
from sbl_cli.errors import InputError, SblError
from sbl_cli.estimates import Estimates
from sbl_cli.results.rows import take, without_spectrum
from sbl_cli.settings import Settings
from sbl_cli.signals import Signals

Outcome = Estimates | SblError


@dataclass(frozen=True, kw_only=True)
class Task:
    chunks: list[Signals]
    settings: Settings
    keep_spectrum: bool
    device: str
    workload: int
    threads: int = 1

    def __call__(self, on_iteration: Callable[[int], None] | None = None) -> list[Outcome]:
        """An outcome for each chunk. Chunks that are alike, as from many small files, are analysed as one batch."""
        groups = defaultdict(list)
        for number, chunk in enumerate(self.chunks):
            groups[_kind(chunk, number)].append(number)
        outcomes: dict[int, Outcome] = {}
        for numbers in groups.values():
            alike = [self.chunks[number] for number in numbers]
            outcomes.update(zip(numbers, self._together(alike, on_iteration), strict=True))
        return [outcomes[number] for number in range(len(self.chunks))]

    def _together(self, chunks: list[Signals], on_iteration: Callable[[int], None] | None) -> list[Outcome]:
        if len(chunks) == 1:
            return [self._analyse(chunks[0], on_iteration)]
        batch = replace(chunks[0], samples=np.concatenate([chunk.samples for chunk in chunks]))
        whole = self._analyse(batch, on_iteration)
        if isinstance(whole, SblError):  # so that only the file at fault bears it
            return [self._analyse(chunk, on_iteration) for chunk in chunks]
        ends = np.cumsum([len(chunk.samples) for chunk in chunks]).tolist()
        return [take(whole, end - len(chunk.samples), end) for chunk, end in zip(chunks, ends, strict=True)]

    def _analyse(self, signals: Signals, on_iteration: Callable[[int], None] | None) -> Outcome:
        try:
            estimates = analyse(
                signals,
                self.settings,
                device=self.device,
                keep_spectrum=self.keep_spectrum,
                workload=self.workload,
                threads=self.threads,
                on_iteration=on_iteration,
            )
        except SblError as error:
            return error
        except MemoryError:
            return InputError("out of memory; take less at a time with --band or --frame, or lower --jobs")
        return estimates if self.keep_spectrum else without_spectrum(estimates)


def _kind(chunk: Signals, number: int) -> Hashable:
    if chunk.times is not None or chunk.zoom is not None:
        return number
    return chunk.samples.shape[1:], chunk.samples.dtype, chunk.sample_rate, chunk.centre_frequency
