"""The result of an estimate: what `estimate` and `load_result` return."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.rows import array
from sbl_cli.relations.summary import summarise
from sbl_cli.settings import Part, Selection, Settings
from sbl_cli.simulation import Truth


@dataclass(frozen=True, kw_only=True)
class Header:
    """What was analysed, and how.

    name: the dataset or column that was taken, if the file names it.
    length: samples per signal (per frame, with frames) in the recording, before any band is cut out.
    sample_rate: the recording's; None where neither the file nor the user gives one.
    searched_band: the ends of the grid at uneven times, where no sample rate implies them.
    dictionary: the name of the dictionary that stood in for the DFT grid, if any.
    window: the taper of the figure's FFT curve.
    """

    source: str
    length: int
    real: bool
    name: str | None = None
    sample_rate: float | None = None
    centre_frequency: float = 0.0
    frequency_unit: str = "cycles/sample"
    amplitude_unit: str | None = None
    searched_band: tuple[float, float] | None = None
    dictionary: str | None = None
    window: str | None = None
    settings: Settings = field(default_factory=Settings)
    selection: Selection = field(default_factory=Selection)
    part: Part = field(default_factory=Part)

    @property
    def time_unit(self) -> str:
        return "s" if self.frequency_unit == "Hz" else self.frequency_unit.removeprefix("cycles/")


@dataclass(frozen=True, kw_only=True)
class Result(Estimates):
    """The `Estimates` of a recording's signals, with all that a figure of them needs.

    In a loaded result the large arrays are mapped from the file, so only the rows that are used get read.

    samples: (signals, snapshots, n) as they were analysed, NaN at gaps; None without the spectrum.
    samples_rate, samples_centre: the sample rate and centre frequency of `samples`. They differ from the header's
        where a band was cut out.
    times: (n,) uneven times of `samples`; None for even sampling, and without the spectrum.
    start, row: (signals,) with frames only: each frame's first sample in the recording, and the row that it is from.
    truth: the lines of a simulated recording, one row per signal, with phases at the first sample analysed.
    """

    header: Header
    samples: np.ndarray | None = array("signal", "snapshot", "sample", large=True, default=None)
    samples_rate: float = 1.0
    samples_centre: float = 0.0
    times: np.ndarray | None = array("sample", large=True, default=None)
    start: np.ndarray | None = array("signal", default=None)
    row: np.ndarray | None = array("signal", default=None)
    truth: Truth | None = None

    @property
    def count(self) -> int:
        """The number of signals."""
        return len(self.noise_variance)

    @property
    def tracks(self) -> dict[str, np.ndarray] | None:
        """With frames, columns that have one entry for each track; see `relations.summary`."""
        if self.start is None or "track" not in self.lines:
            return None
        return summarise(self.lines, self.start / (self.header.sample_rate or 1.0))

    def lines_of(self, index: int) -> dict[str, np.ndarray]:
        """The columns of `lines` for one signal."""
        index = range(self.count)[index]
        low, high = np.searchsorted(self.lines["index"], [index, index + 1])
        return {name: column[low:high] for name, column in self.lines.items()}
