"""The result of an estimate: what `estimate` and `load_result` return."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.rows import array
from sbl_cli.errors import UsageError
from sbl_cli.relations.summary import summarise
from sbl_cli.settings import Part, Selection, Settings
from sbl_cli.simulation import Truth

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from sbl_cli.fitted.prediction import Prediction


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Estimates):
    """The `Estimates` of a recording's signals, with all that a figure of them needs.

    In a loaded result the large arrays are mapped from the file, so only the rows that are used get read.

    samples: (signals, snapshots, n) as they were analysed, NaN at gaps; None without the spectrum.
    samples_rate, samples_centre: the sample rate and centre frequency of `samples`. They differ from the header's
        where a band was cut out.
    times: (n,) uneven times of `samples`; None for even sampling, and without the spectrum.
    start, row: (signals,) with frames only: each frame's first sample in the recording, and the row that it is from.
    start_time: (signals,) with frames at uneven times only, which keep no samples: the time of that first sample.
    truth: the lines of a simulated recording, one row per signal, with phases at the first sample analysed.
    """

    header: Header
    samples: np.ndarray | None = array("signal", "snapshot", "sample", large=True, default=None)
    samples_rate: float = 1.0
    samples_centre: float = 0.0
    times: np.ndarray | None = array("sample", large=True, default=None)
    start: np.ndarray | None = array("signal", default=None)
    row: np.ndarray | None = array("signal", default=None)
    start_time: np.ndarray | None = array("signal", default=None)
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
        return summarise(
            self.lines, self.start / (self.header.sample_rate or 1.0) if self.start_time is None else self.start_time
        )

    @property
    def bin_width(self) -> float:
        """The Fourier resolution: one over the record's length, or at uneven times over the longest frame's."""
        header = self.header
        if header.searched_band is None:
            return (header.sample_rate or 1.0) / header.length
        if self.extent is not None:
            return float(1 / self.extent[:, 3].max())
        if self.times is not None:  # release 0.1.0 stored no extent
            return float((header.length - 1) / header.length / np.ptp(self.times))
        # Nor did it store times without the spectrum, but a lone line's error is √6/2π bins over the root of its SNR.
        widths = self.lines["frequency_std"] * 10 ** (self.lines["snr_db"] / 20) * 2 * np.pi / 6**0.5
        return float(np.median(widths[widths > 0])) if (widths > 0).any() else 1 / header.length

    def lines_of(self, index: int) -> dict[str, np.ndarray]:
        """The columns of `lines` for one signal."""
        index = range(self.count)[index]
        low, high = np.searchsorted(self.lines["index"], [index, index + 1])
        return {name: column[low:high] for name, column in self.lines.items()}

    @property
    def fit(self) -> np.ndarray:
        """The reported lines plus the baseline, gaps filled: (N,), or a row for each signal, frame or snapshot."""
        from sbl_cli.fitted.waveform import fit_of

        return fit_of(self).squeeze()

    @property
    def residual(self) -> np.ndarray:
        """The samples less `fit`."""
        from sbl_cli.fitted.waveform import is_narrowed

        if self.samples is None or is_narrowed(self):
            raise UsageError("with --band or --no-spectrum a result lacks the input; subtract result.fit from it")
        return self.samples.squeeze() - self.fit

    def predict(
        self, times: ArrayLike | None = None, *, start: int | None = None, samples: int | None = None
    ) -> Prediction:
        """The fitted signal and its standard deviation, at times since the recording's first sample, or at samples."""
        from sbl_cli.fitted.prediction import predict

        return predict(self, times, start, samples)

    def plot(self, **options: Any) -> Figure:
        """The figure of `sbl plot`, whose options are the keywords of `plots.draw`."""
        from sbl_cli.plots import draw

        return draw(self, **options)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the result file. It replaces only another result, unless by `force`."""
        from sbl_cli.results.notebook import save

        save(self, path, force)

    def __repr__(self) -> str:
        from sbl_cli.results.notebook import text

        return text(self)

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(repr(self))}</pre>"
