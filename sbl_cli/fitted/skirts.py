"""What broad lines have beyond their atoms: the skirts outside a hump's window, and the whole of a bump of the floor.

It is found by a Wiener filter of what the atoms and the other lines leave, so it needs the samples.
"""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import fast_length
from sbl_cli.fitted.processes import Broad
from sbl_cli.fitted.record import Clock

_SMOOTHING = np.hanning(35)[1:-1] / 17
"""About 20 independent bins, which measure a level to a fifth."""

_LEEWAY = 4.0
"""The factor by which the measured spectrum may exceed a line's model and still be the line's.

Anything stronger, such as a tone that is not reported, is left in the residual.
"""

_FAINT = 0.25
"""Of the noise. A Wiener filter gains under 1 dB on a spectrum below this."""

_MOST_TOGETHER = 1024
"""Samples at uneven times that are solved for at once. The cost is cubic, and a bump is coherent over far fewer."""


def add_skirts(fit: np.ndarray, samples: np.ndarray, broad: Broad, clock: Clock, durations: np.ndarray) -> None:
    """Add them to a (signals, L, n) fit of those samples. durations: of the records that were analysed."""
    wide = [k for k in range(len(broad)) if not broad.baseline[k] and broad.over_noise(k, broad.window[k] / 2) > _FAINT]
    broad = broad.take(np.array(wide, int))
    for signal in np.unique(broad.index).tolist():
        own, left = broad.take(broad.index == signal), samples[signal] - fit[signal]
        if not (present := np.isfinite(left)).any():
            continue
        left = np.where(present, left, 0)
        if clock.step is None:
            bumps, count = own.take(own.window == 0), present.sum(axis=1).mean()
            for run in np.array_split(np.argsort(clock.times), len(clock.times) // _MOST_TOGETHER + 1):
                fit[signal][:, run] += _regressed(bumps, left[:, run], clock.times[run], durations[signal] / count)
        else:
            fit[signal] += _filtered(own, left, present, clock.step, durations[signal])


def _filtered(broad: Broad, left: np.ndarray, present: np.ndarray, step: float, duration: float) -> np.ndarray:
    n, real = left.shape[1], not np.iscomplexobj(left)
    size = fast_length(n + n // 4)  # so that the ends do not meet
    spectrum = np.fft.rfft(left, size) if real else np.fft.fft(left, size)
    frequency, gain = np.arange(spectrum.shape[1]) / (size * step), np.zeros(spectrum.shape[1])
    for k in range(len(broad)):
        distance = abs((frequency - broad.centre[k] + 0.5 / step) % (1 / step) - 0.5 / step)
        model = broad.over_noise(k, distance)
        model *= (distance >= broad.window[k] / 2) & (model > _FAINT)
        noise = broad.noise[k] * np.sqrt(duration / (n * step)) * present.sum(axis=1).mean() / (1 + real)
        power = np.pad((abs(spectrum / noise) ** 2).mean(axis=0), len(_SMOOTHING) // 2, "reflect" if real else "wrap")
        level = np.maximum(np.convolve(power, _SMOOTHING, "valid"), 1)
        gain = np.maximum(gain, np.minimum(level - 1, _LEEWAY * model) / level)
    return (np.fft.irfft if real else np.fft.ifft)(spectrum * gain, size)[:, :n]


def _regressed(broad: Broad, left: np.ndarray, times: np.ndarray, mean_step: float) -> np.ndarray:
    """At uneven times, K·(K + σ²I)⁻¹ of what is left, for the bumps alone. Gaps count as zeros."""
    total, real = np.zeros_like(left), not np.iscomplexobj(left)
    for k in range(len(broad)):
        lags = times[:, None] - times
        turn = 2 * np.pi * broad.centre[k] * lags
        # A bump is a Lorentzian, whose covariance is an exponential. The noise has 1/N of a sample's power in a bin.
        kernel = np.exp(-np.pi * broad.width[k] * abs(lags)) * (2 * np.cos(turn) if real else np.exp(1j * turn))
        kernel *= broad.height[k] * np.pi / 2 * broad.width[k] * mean_step
        total += (kernel @ np.linalg.solve(kernel + np.eye(len(times)), (left - total).T)).T
    return total
