"""The fitted signal and its standard deviation at any times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sbl_cli.analysis.rows import take
from sbl_cli.errors import UsageError
from sbl_cli.fitted.processes import Broad
from sbl_cli.fitted.record import Clock, Record, origins, present_times
from sbl_cli.fitted.tones import Tones
from sbl_cli.fitted.waveform import add_steps
from sbl_cli.results.result import Result
from sbl_cli.settings import require_whole

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Prediction:
    """times: (n,) from the recording's first sample. The others are (n,), or (rows, n) for several rows.

    std: of `fit`, as an estimate of the signal without its noise. sample_std: of a new sample, noise included.
    """

    times: np.ndarray
    fit: np.ndarray
    std: np.ndarray
    sample_std: np.ndarray


def predict(result: Result, times: ArrayLike | None, start: int | None, samples: int | None) -> Prediction:
    """With frames, each time is predicted from the frame whose middle is nearest."""
    header, record = result.header, Record.of(result)
    wanted, origin = _wanted(result, times, start, samples), origins(result)
    row = np.arange(result.count) if result.row is None else result.row
    snapshots = 1 if result.snapshot_amplitudes is None else result.snapshot_amplitudes.shape[1]
    fit = np.empty((row[-1] + 1, snapshots, len(wanted)), float if header.real else complex)
    variance, noise = np.empty(fit.shape), np.empty(fit.shape)
    for number, signals in enumerate(np.split(np.arange(result.count), np.flatnonzero(np.diff(row)) + 1)):
        middles = origin[signals] + record.duration[signals] / 2
        nearest = signals[np.searchsorted((middles[1:] + middles[:-1]) / 2, wanted)]
        order = np.argsort(nearest, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(nearest[order])) + 1):
            k = int(nearest[places[0]])
            mean, spread, own = _forecast(take(result, k, k + 1), wanted[places] - origin[k])
            fit[number][:, places], variance[number][:, places] = mean, spread
            noise[number][:, places] = own
    shape = (-1, len(wanted)) if fit.size > len(wanted) else (-1,)
    return Prediction(wanted, *(part.reshape(shape) for part in (fit, np.sqrt(variance), np.sqrt(variance + noise))))


def _forecast(result: Result, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The (snapshots, n) mean and (n,) variance of one signal, whose components err independently; and its noise."""
    if result.failures:
        return np.full((1, len(times)), np.nan), np.full(len(times), np.nan), np.nan
    header, record, present = result.header, Record.of(result), present_times(result)
    tones, broad = Tones.of(result, header.centre_frequency), Broad.of(result, header.centre_frequency)
    mean = tones.waveform(1, Clock(times))[0]
    add_steps(mean[None], result, times)
    variance = tones.variance(times, present, record.duration[0], real=header.real)
    noise = least = float(result.noise_variance[0])
    for k in range(len(broad)) if broad else ():
        assert broad
        own, spread = broad.forecast(k, times, present, record, real=header.real)
        mean, variance = mean + own, variance + spread
        if not broad.window[k]:  # the power of a bump of the floor is in `noise_variance` too; count it once
            noise, least = noise - spread[0], min(least, (broad.noise[k] / (1 + header.real)) ** 2 * header.length)
    return mean.real if header.real else mean, variance, max(noise, least)


def _wanted(result: Result, times: ArrayLike | None, start: int | None, samples: int | None) -> np.ndarray:
    header = result.header
    if times is not None:
        if start is not None or samples is not None:
            raise UsageError("--times takes the place of --start and --samples; drop one or the other")
        given = np.atleast_1d(np.squeeze(times))
        if given.ndim != 1 or not len(given) or given.dtype.kind not in "iuf" or not np.isfinite(given).all():
            raise UsageError(
                f"--times must be one list of finite numbers: the time ({header.time_unit}) since the first sample"
            )
        return given.astype(float)
    if header.searched_band:
        raise UsageError("this result's times are uneven, so it has no further samples; give the times with --times")
    require_whole("--start", start, least=-(2**53))
    require_whole("--samples", samples, least=1)
    if start is None:
        start = header.length + (header.part.start if result.start is None else int(result.start[-1]))
    if (samples := samples or header.length) > 2**40:
        raise UsageError(f"--samples {samples} is more than memory holds; predict fewer at a time")
    return (start + np.arange(samples, dtype=float)) / (header.sample_rate or 1.0)
