"""The unit of work: chunks in, estimates out. It runs alike in this process, in a worker process and on Dask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sbl_cli.analysis.chunk import analyse
from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.rows import join, take, without_spectrum
from sbl_cli.analysis.signals import Signals
from sbl_cli.errors import InputError, SblError
from sbl_cli.settings import Settings

Outcome = Estimates | SblError

CPU_CHUNK = 2**17
"""Samples in a batch on the CPU."""

_SINGULAR = "its fit met a singular matrix; try another part of it, or give --noise-variance"


@dataclass(frozen=True, kw_only=True)
class Task:
    chunks: list[Signals]
    settings: Settings
    keep_spectrum: bool
    device: str
    workload: int
    threads: int = 1
    most_samples: int | None = None  # in one batch, where the chunks were cut for a larger device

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
        if isinstance(whole, SblError):  # again one by one, so that only the file at fault fails
            return [self._analyse(chunk, on_iteration) for chunk in chunks]
        ends = np.cumsum([len(chunk.samples) for chunk in chunks]).tolist()
        return [take(whole, end - len(chunk.samples), end) for chunk, end in zip(chunks, ends, strict=True)]

    def _analyse(self, signals: Signals, on_iteration: Callable[[int], None] | None) -> Outcome:
        estimate = partial(
            analyse,
            settings=self.settings,
            device=self.device,
            keep_spectrum=self.keep_spectrum,
            workload=self.workload,
            threads=self.threads,
            on_iteration=on_iteration,
        )
        try:
            parts = [signals] if self.most_samples is None else _split(signals, self.most_samples)
            estimates = join([_isolating_singular(estimate, part) for part in parts])
        except SblError as error:
            return error
        except MemoryError:
            return InputError("out of memory; take less at a time with --band or --frame, or lower --jobs")
        return estimates if self.keep_spectrum else without_spectrum(estimates)


def _split(signals: Signals, most_samples: int) -> list[Signals]:
    samples, rows = signals.samples, max(most_samples // signals.samples[0].size, 1)
    return [replace(signals, samples=samples[first : first + rows]) for first in range(0, len(samples), rows)]


def _isolating_singular(estimate: Callable[[Signals], Estimates], signals: Signals) -> Estimates:
    """One singular matrix fails a whole batched solve. Find the rows at fault, and let those alone fail."""
    with suppress(np.linalg.LinAlgError):
        return estimate(signals)
    faulty = _rows_at_fault(estimate, signals, range(len(signals.samples)))
    samples = signals.samples.copy()
    samples[faulty] = np.inf  # which the analysis sets aside
    try:
        estimates = estimate(replace(signals, samples=samples))
    except np.linalg.LinAlgError:
        raise InputError(_SINGULAR) from None
    return replace(estimates, failures=estimates.failures | dict.fromkeys(faulty, _SINGULAR))


def _rows_at_fault(estimate: Callable[[Signals], Estimates], signals: Signals, failing: range) -> list[int]:
    if len(failing) == 1:
        return list(failing)
    faulty = []
    for half in (failing[: len(failing) // 2], failing[len(failing) // 2 :]):
        try:
            estimate(replace(signals, samples=signals.samples[half.start : half.stop]))
        except np.linalg.LinAlgError:
            faulty += _rows_at_fault(estimate, signals, half)
    return faulty


def _kind(chunk: Signals, number: int) -> Hashable:
    if any(own is not None for own in (chunk.times, chunk.errors, chunk.groups, chunk.zoom)):
        return number
    return chunk.samples.shape[1:], chunk.samples.dtype, chunk.sample_rate, chunk.centre_frequency
