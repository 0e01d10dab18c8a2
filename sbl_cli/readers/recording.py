"""What every reader yields."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sbl_cli.simulation import Truth


@dataclass(frozen=True, kw_only=True)
class Recording:
    """`count` signals of `length` samples, read on demand.

    read(rows, samples): the (rows, samples) block for two unit-step slices, floating or complex, NaN at gaps.
    name: the dataset or column that was taken, if the file names it.
    sample_rate: None where neither the file nor the user gives one.
    frequency_unit: "Hz", "cycles/sample", "cycles/day" and so on.
    times: (length,) uneven sample times, only where the user asked for them.
    other_axes: the sizes of the stored array's axes before and after its time axis.
    errors: reads each sample's standard deviation, as `read` does its value. `own_errors`: whether rows differ in them.
    groups: reads each sample's place in `group_names`, in one row for all signals.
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
    other_axes: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    errors: Callable[[slice, slice], np.ndarray] | None = None
    own_errors: bool = False
    groups: Callable[[slice, slice], np.ndarray] | None = None
    group_names: tuple[str, ...] = ()
    truth: Truth | None = None
    notes: tuple[str, ...] = ()
