"""Cut a recording into signals, read them a chunk at a time, and make each chunk's estimates into a result."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.errors import InputError, SblError
from sbl_cli.limits import check_size
from sbl_cli.readers.recording import Recording
from sbl_cli.readers.timing import NO_RATE
from sbl_cli.relations.rows import Rows
from sbl_cli.relations.tracks import Tracker
from sbl_cli.results.result import Header, Result
from sbl_cli.results.text import counted
from sbl_cli.runs import sampling
from sbl_cli.runs.request import Request
from sbl_cli.settings import SHORTEST
from sbl_cli.simulation import Truth
from sbl_cli.spectrum.batch import Grid

_BAND_READ = 2**22  # samples of several signals that are read together to cut a band out


class Plan:
    """The `count` signals that a request makes of a recording: its rows, or the frames of one row after another.

    With `joint`, the rows are the snapshots of one signal, or of each frame. Nothing is read until `chunks` runs.
    """

    def __init__(self, recording: Recording, request: Request) -> None:
        settings, part, dictionary = request.settings, request.part, request.dictionary
        recording = sampling.as_analysed(recording, request)
        self.recording, self.request = recording, request
        uneven = recording.times is not None

        span = self._span()
        self.length = part.frame or span
        self.hop = part.hop or self.length
        self.frames = (span - self.length) // self.hop + 1
        self._tracker = Tracker(self.hop / self.length)
        self.snapshots = recording.count if settings.joint else 1
        self.count = self.frames * (1 if settings.joint else recording.count)
        self.times = None if recording.times is None else recording.times[part.start : part.start + span]
        self.frame_grid: Grid | None = None
        if dictionary is not None and len(dictionary.atoms) != self.length:
            raise InputError(
                f"{recording.source} has signals of {counted(self.length, 'sample')}, but {dictionary.name} has"
                f" {counted(len(dictionary.atoms), 'row')}; it needs one row per sample and one column per atom"
            )

        self.band = None if uneven else settings.band
        self.analysed_length = self._narrowed_length(self.band) if self.band else self.length
        self.grid_size = settings.oversample * self.analysed_length if dictionary is None else dictionary.atoms.shape[1]
        self._check_size = partial(
            check_size,
            recording.source + (" within this --band" if self.analysed_length < self.length else ""),
            samples=self.analysed_length,
            snapshots=self.snapshots,
            oversample=settings.oversample,
            atoms=None if dictionary is None else self.grid_size,
            uneven=uneven,
            plain=not (request.keep_spectrum or settings.damped or uneven or dictionary),
        )
        self._check_size()
        searched_band = None
        if uneven:
            grid = self._uneven_grid()
            self.grid_size, searched_band = len(grid), (float(grid[0]), float(grid[-1]))
        self.header = Header(
            source=recording.source,
            name=recording.name,
            length=self.length,
            real=recording.real,
            sample_rate=recording.sample_rate,
            centre_frequency=recording.centre_frequency,
            frequency_unit=recording.frequency_unit,
            amplitude_unit=recording.amplitude_unit,
            searched_band=searched_band,
            dictionary=dictionary.name if dictionary else None,
            window=request.window,
            settings=settings,
            selection=request.selection,
            part=part,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """How the recording was read, and what was chosen for the user."""
        header, notes = self.header, self.recording.notes
        if header.dictionary:  # atoms have no frequency
            notes = tuple(note for note in notes if note != NO_RATE)
        if header.settings.joint:
            notes += (f"taken together as {counted(self.snapshots, 'snapshot')}",)
        if header.searched_band and not header.settings.band:
            low, high = (f"{edge:.{12 if header.centre_frequency else 4}g}" for edge in header.searched_band)
            notes += (f"searching {low} to {high} {header.frequency_unit}, which --band changes",)
        return notes

    @property
    def weight(self) -> int:
        """One signal's share of a chunk: its samples, or as many as would have so large a grid by default."""
        return max(self.analysed_length * self.snapshots, self.grid_size // 16)

    def workload(self, count: int | None = None) -> int:
        """The samples analysed in so many signals, or in all."""
        return (self.count if count is None else count) * self.analysed_length * self.snapshots

    @property
    def spectrum_bytes(self) -> int:
        """About what the result file needs for spectra and samples."""
        if not self.request.keep_spectrum:
            return 0
        halved = self.recording.real and not self.band and self.request.dictionary is None and self.times is None
        return self.count * (24 * self.grid_size + 16 * self.analysed_length * self.snapshots) // (2 if halved else 1)

    def is_one_chunk(self, chunk_weight: int) -> bool:
        return self.count <= self._chunk_rows(chunk_weight)

    def chunks(self, chunk_weight: int, done: int = 0, stop: int | None = None) -> Iterator[tuple[int, Signals]]:
        """Each chunk of the signals from `done` up to `stop`, with the index of its first signal."""
        rows, stop = self._chunk_rows(chunk_weight), stop or self.count
        for first in range(done, stop, rows):
            try:
                yield from self._chunks(first, min(first + rows, stop))
            except MemoryError:
                raise InputError(f"{self.header.source}: out of memory; take less with --band or --frame") from None

    def result(self, first: int, signals: Signals, estimates: Estimates) -> Result:
        """Frames must come in order, since their tracks go on from the last chunk's."""
        estimates = self.tracked(first, estimates)
        row, start = self._places(first, first + len(signals.samples))
        keep, framed = self.request.keep_spectrum, self.request.part.frame is not None
        shown, start_time = self._shown(signals), None
        if self.frame_grid and self.recording.times is not None:
            keep, start_time = False, self.recording.times[start]
        return Result(
            **vars(estimates),
            header=self.header,
            samples=shown.samples.copy() if keep else None,  # a chunk may be a view of the caller's array
            samples_rate=shown.sample_rate,
            samples_centre=shown.centre_frequency,
            times=signals.times if keep else None,
            start=start if framed else None,
            row=row if framed else None,
            start_time=start_time,
            truth=self._truth(row, start),
        )

    def tracked(self, first: int, estimates: Estimates) -> Estimates:
        """With the column `track`, for frames. A resumed run passes its saved chunks through here too."""
        if not self.request.part.frame or self.request.dictionary:
            return estimates
        lines, recording = estimates.lines, self.recording
        grid, oversample = self.frame_grid, self.request.settings.oversample
        width = grid.step * oversample if grid else (recording.sample_rate or 1.0) / self.length
        rows = Rows.of(lines, width, recording.centre_frequency)
        frames = (first + np.arange(len(estimates.iterations))) % self.frames
        return replace(estimates, lines=lines | {"track": self._tracker.link(rows, lines["index"], frames)})

    def named(self, error: SblError) -> SblError:
        """The numerical code knows nothing of files, so its errors get the recording's name here."""
        source = self.recording.source
        return error if str(error).startswith((f"{source} ", f"{source}:")) else type(error)(f"{source}: {error}")

    def _span(self) -> int:
        part, source, length = self.request.part, self.recording.source, self.recording.length
        left = length - part.start
        if left <= 0:
            raise InputError(f"{source} has {counted(length, 'sample')}, so --start {part.start} is past its end")
        span = part.samples or left
        if span > left:
            raise InputError(f"{source} has {counted(left, 'sample')} from sample {part.start} on; lower --samples")
        if part.frame and part.frame > span:
            raise InputError(f"{source} has {counted(span, 'sample')} to cut into frames; lower --frame")
        if span < SHORTEST and self.request.selection.axis is None:
            raise InputError(f"{source}: a signal needs {SHORTEST} samples or more, not {span}; take a longer part")
        return span

    def _narrowed_length(self, band: tuple[float, float]) -> int:
        from sbl_cli.analysis.band import narrowed_length

        recording = self.recording
        try:
            return narrowed_length(
                self.length,
                band=band,
                sample_rate=recording.sample_rate or 1.0,
                centre_frequency=recording.centre_frequency,
                real=recording.real,
            )
        except SblError as error:
            raise self.named(error) from None

    def _uneven_grid(self) -> np.ndarray:
        recording = self.recording
        nothing = np.empty((0, 1, self.length), float if recording.real else complex)
        assert self.times is not None
        try:
            times = sampling.longest_frame(self.times, self.length, self.hop) if self.request.part.frame else self.times
            empty = Signals(samples=nothing, centre_frequency=recording.centre_frequency, times=times)
            timebase = Timebase.of(empty, self.request.settings)
        except SblError as error:
            raise self.named(error) from None
        if self.request.part.frame:
            grid, rate = timebase.grid, timebase.rate
            self.frame_grid = replace(grid, start=grid.start * rate, step=grid.step * rate)
        return timebase.ascending()[0]

    def _places(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Each signal's row of the recording, and its first sample there."""
        row, frame = np.divmod(np.arange(first, stop), self.frames)
        return row, self.request.part.start + frame * self.hop

    def _chunk_rows(self, chunk_weight: int) -> int:
        rows = chunk_weight // self.weight if sampling.is_shared(self.recording, self.frames) else 1
        return max(1, min(rows, _BAND_READ // (self.length * self.snapshots)) if self.band else rows)

    def _chunks(self, first: int, stop: int) -> Iterator[tuple[int, Signals]]:
        """One chunk, unless gaps keep a band from being cut out: that is never to spill onto a signal's neighbours."""
        try:
            signals = self._signals(first, stop)
        except InputError:
            if not self.band or stop - first == 1:
                raise
        else:
            if stop - first == 1 or not (signals.zoom and signals.zoom.stands_for):
                yield first, signals
                return
        middle = (first + stop) // 2
        yield from self._chunks(first, middle)
        yield from self._chunks(middle, stop)

    def _shown(self, signals: Signals) -> Signals:
        """A result's samples share one shape, so a signal that could not be narrowed like the rest is all gaps."""
        zoom = signals.zoom and signals.zoom.stands_for
        if not zoom or self.count == 1:
            return signals
        kind = float if self.recording.real and zoom.line_gain == 1 else complex
        gaps = np.full((*signals.samples.shape[:2], self.analysed_length), np.nan, kind)
        return Signals(samples=gaps, sample_rate=zoom.bin_width * self.analysed_length, centre_frequency=zoom.origin)

    def _signals(self, first: int, stop: int) -> Signals:
        rate, centre = self.recording.sample_rate or 1.0, self.recording.centre_frequency
        read = partial(self._read, first, stop)
        if self.band:
            from sbl_cli.analysis.band import narrow

            try:
                signals = narrow(read, self.length, band=self.band, sample_rate=rate, centre_frequency=centre)
            except InputError as error:
                raise self.named(error) from None
            signals = replace(signals, zoom=signals.zoom and replace(signals.zoom, centre=centre))
        else:
            signals = Signals(
                samples=read(slice(None)),
                sample_rate=rate,
                centre_frequency=centre,
                **sampling.of_signal(self.recording, self._places(first, stop), self.length),
                frame_grid=self.frame_grid,
                dictionary=self.request.dictionary.atoms if self.request.dictionary else None,
            )
        try:
            self._check_size(gaps=True)
        except SblError:  # gaps have a lower limit, and only a signal past it needs to be searched for them
            if np.isnan(signals.samples).any():
                raise
        return signals

    def _read(self, first: int, stop: int, part: slice) -> np.ndarray:
        """That part of each of the signals from `first` to `stop`, as (signals, snapshots, part)."""
        low, high, _ = part.indices(self.length)
        begin, size = self.request.part.start + low, high - low
        if self.request.settings.joint:
            return self._read_frames(slice(0, self.snapshots), range(first, stop), begin, size)
        if self.frames == 1:
            return self.recording.read(slice(first, stop), slice(begin, begin + size))[:, None]
        blocks = []
        for row in range(first // self.frames, math.ceil(stop / self.frames)):
            frames = range(max(0, first - row * self.frames), min(self.frames, stop - row * self.frames))
            blocks.append(self._read_frames(slice(row, row + 1), frames, begin, size))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _read_frames(self, rows: slice, frames: range, begin: int, size: int) -> np.ndarray:
        starts = range(begin + frames.start * self.hop, begin + frames.stop * self.hop, self.hop)
        if self.hop > 4 * size:  # what lies between the frames may be gigabytes
            return np.stack([self.recording.read(rows, slice(start, start + size)) for start in starts])
        stretch = self.recording.read(rows, slice(starts[0], starts[-1] + size))
        windows = np.lib.stride_tricks.sliding_window_view(stretch, size, axis=1)[:, :: self.hop]
        return np.ascontiguousarray(windows.swapaxes(0, 1))

    def _truth(self, row: np.ndarray, start: np.ndarray) -> Truth | None:
        truth = self.recording.truth
        if truth is None or self.request.dictionary is not None:
            return None
        frequency, amplitude, phase = truth.frequency[row], truth.amplitude[row], truth.phase[row]
        if self.request.settings.joint:
            amplitude = np.tile(np.sqrt(np.mean(truth.amplitude**2, axis=0)), (len(row), 1))
        if self.request.part.start or self.frames > 1:
            turns = (frequency - self.recording.centre_frequency) / (self.recording.sample_rate or 1.0) * start[:, None]
            phase = np.angle(np.exp(1j * (phase + 2 * np.pi * turns)))
        return replace(truth, frequency=frequency, amplitude=amplitude, phase=phase)


def no_signal_error(source: str, count: int, reason: str) -> InputError:
    """For a recording of which no signal at all could be analysed."""
    return InputError(
        f"{source}: {reason}" if count == 1 else f"{source}: none of its {count:,} signals works: {reason}"
    )
