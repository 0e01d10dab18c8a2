"""The sum of the rows that a result reports, and of its baseline."""

from __future__ import annotations

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.fitted.processes import Broad
from sbl_cli.fitted.record import EARLY, Clock, Record, sample_clock, wants_baseline
from sbl_cli.fitted.skirts import add_skirts
from sbl_cli.fitted.tones import Tones
from sbl_cli.results.result import Result


def waveform(result: Result, clock: Clock, samples: np.ndarray | None = None) -> np.ndarray:
    """(signals, snapshots, n) at times in or beside the record. With the samples there, broad lines get skirts."""
    header = result.header
    fit, broad = _analytic(result, clock, header.centre_frequency)
    fit = np.ascontiguousarray(fit.real) if header.real else fit
    if broad and samples is not None:
        add_skirts(fit, samples, broad, clock, Record.of(result).duration)
    return fit


def is_narrowed(result: Result) -> bool:
    """Whether its `samples` are a band that was cut out of the recording."""
    return result.times is None and result.samples_rate != (result.header.sample_rate or 1.0)


def of_samples(result: Result) -> np.ndarray:
    """(snapshots, n) the fit to the `samples` of a result of one signal, also where those are a narrowed band."""
    assert result.samples is not None
    clock, header = sample_clock(result), result.header
    if not is_narrowed(result):
        return waveform(result, clock, result.samples)[0]
    fit = _analytic(result, clock, result.samples_centre)[0][0]
    if np.iscomplexobj(result.samples):
        return fit / 2 if header.real else fit
    # A real band that reaches fs/2 is mixed so that it ends at its own Nyquist frequency; see `Zoom.turn`.
    turn = np.pi * result.samples_rate * clock.times[0] * (result.samples_centre != header.centre_frequency)
    return (fit * np.exp(-1j * turn)).real


def fit_of(result: Result) -> np.ndarray:
    """(signals, snapshots, N) at the recording's own samples."""
    header = result.header
    if result.times is not None:
        return waveform(result, sample_clock(result), result.samples)
    if header.searched_band:
        raise UsageError("this result does not hold its uneven times; pass them to predict(times=...)")
    clock = Clock.even(0, header.length, header.sample_rate or 1.0)
    return waveform(result, clock, None if is_narrowed(result) else result.samples)


def add_steps(total: np.ndarray, result: Result, times: np.ndarray) -> None:
    """Add the jumps in level to (signals, snapshots, n) waveforms."""
    steps, sizes, base = result.steps, result.step_sizes, result.step_base
    if steps is None or sizes is None or base is None or not wants_baseline(result, result.samples_centre):
        return
    for row in np.flatnonzero(np.isfinite(steps[:, 0])).tolist():
        total[row] += base[row] + np.append(0, sizes[row].cumsum())[np.searchsorted(steps[row] * EARLY, times)]


def _analytic(result: Result, clock: Clock, centre: float) -> tuple[np.ndarray, Broad | None]:
    total = Tones.of(result, centre).waveform(result.count, clock)
    add_steps(total, result, clock.times)
    if broad := Broad.of(result, centre):
        broad.add_to(total, clock)
    return total, broad
