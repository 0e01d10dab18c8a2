"""What every reader yields, and how the user picks it out of a file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The input options that say which numbers of a file are the signal."""

    dataset: str | None = None
    column: str | None = None
    time: str | None = None
    time_unit: str | None = None
    fs: float | None = None
    axis: int | None = None
    iq: bool = False
    format: str | None = None


@dataclass(frozen=True)
class Truth:
    """The lines that a simulated recording was made from, each (signals, lines), and its noise variance."""

    frequency: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray
    noise_variance: float


@dataclass(frozen=True, kw_only=True)
class Recording:
    """`count` signals of `length` samples, read on demand.

    read(rows, samples): the (rows, samples) block for two unit-step slices, floating or complex, NaN at gaps.
    name: the dataset or column that was taken, if the file names it.
    sample_rate: None where neither the file nor the user gives one.
    frequency_unit: "Hz", "cycles/sample", "cycles/day" and so on.
    times: (length,) uneven sample times, only where the user asked for them.
    notes: how the file was read, for the user.
    """

    source: str
    count: int
    length: int
    real: bool
    read: Callable[[slice, slice], np.ndarray]
    name: str | None = None
    sample_rate: float | None = None
    centre_frequency: float = 0.0
    frequency_unit: str = "cycles/sample"
    amplitude_unit: str | None = None
    times: np.ndarray | None = None
    truth: Truth | None = None
    notes: tuple[str, ...] = ()
