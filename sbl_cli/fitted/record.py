"""Times: those at which a waveform is wanted, and those that a result was fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.results.result import Result

EARLY = 1 - 1e-13
"""Moves the time of a step or an onset to just before its sample, however the two were rounded."""


@dataclass(frozen=True)
class Clock:
    """times: (n,) in the result's unit, from the time to which its phases refer. step: between them, if even."""

    times: np.ndarray
    step: float | None = None

    @classmethod
    def even(cls, first: float, count: int, rate: float) -> Clock:
        return cls((first + np.arange(count)) / rate, 1 / rate)


@dataclass(frozen=True)
class Record:
    """Each (signals,). origin: the time to which phases refer, on the axis of uneven times; else 0.

    first, last: the times, from there, of the first and last samples analysed. duration: one over a bin.
    """

    origin: np.ndarray
    first: np.ndarray
    last: np.ndarray
    duration: np.ndarray

    @classmethod
    def of(cls, result: Result) -> Record:
        header = result.header
        if header.dictionary is not None:
            raise UsageError("a result made with --dictionary has no waveform; multiply the dictionary by its weights")
        if result.extent is not None:
            return cls(*np.asarray(result.extent).T)
        # Release 0.1.0 stored no extent, and has no row whose waveform depends on it.
        origin, last = 0.0, (header.length - 1) / (header.sample_rate or 1.0)
        if result.times is not None:
            origin, last = float(result.times.min()), float(np.ptp(result.times))
        elif header.searched_band:
            raise UsageError("this result does not hold its uneven times; run sbl estimate again")
        duration = last * header.length / (header.length - 1)
        return cls(*(np.full(result.count, value) for value in (origin, 0.0, last, duration)))


def origins(result: Result) -> np.ndarray:
    """(signals,) the time to which each signal's phases refer, from the recording's first sample."""
    header = result.header
    if header.searched_band:
        return Record.of(result).origin
    first = np.full(result.count, header.part.start) if result.start is None else result.start
    return first / (header.sample_rate or 1.0)


def wants_baseline(result: Result, frequency: np.ndarray | float) -> np.ndarray:
    """Whether one at that frequency belongs to the fit. It needs no row, unless the user chose among the lines."""
    settings = result.header.settings
    low, high = settings.band or (-np.inf, np.inf)
    return np.asarray((low <= frequency) & (frequency <= high) & (settings.fundamental is None))


def sample_clock(result: Result) -> Clock:
    """Of the `samples` of a result of one signal."""
    assert result.samples is not None
    record = Record.of(result)
    if result.times is not None:
        return Clock(result.times - record.origin[0])
    return Clock.even(record.first[0] * result.samples_rate, result.samples.shape[-1], result.samples_rate)


def present_times(result: Result) -> np.ndarray:
    """Those at which a result of one signal had samples. Where it does not hold them, they are taken to be even."""
    record = Record.of(result)
    if result.samples is not None and (present := np.isfinite(result.samples[0]).any(axis=0)).any():
        return np.sort(sample_clock(result).times[present])
    return np.linspace(record.first[0], record.last[0], min(result.header.length, 1 << 16))
