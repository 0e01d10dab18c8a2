"""The two filters of a zoom: a short one that streams over the record, and a sharp one on what that leaves."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from sbl_cli.analysis.band.geometry import BETA, PHASES, TRANSITION, Geometry

Read = Callable[[slice], np.ndarray]
"""The (signals, snapshots, part) block of a record."""

_BLOCK = 1 << 19
"""Samples in memory at a time, over all rows."""


def filtered(read: Read, rows: tuple[int, ...], geometry: Geometry) -> np.ndarray:
    """y[m] = Σ h(t − n)·x[n]·exp(−2πi·centre·n) at t = delay + m/rate; NaN where h reaches a gap."""
    centre = geometry.centre
    for factor in geometry.factors:
        read = partial(_decimated, read, rows, _coarse_taps(factor, centre))
        centre = centre * factor % 1
    coarse = read(slice(0, geometry.coarse_length))
    gaps = ~np.isfinite(coarse)
    samples = _resampled(np.where(gaps, 0, coarse) * _mixer(centre, geometry.coarse_length), geometry)
    if geometry.real:
        samples = samples.real.copy()
        if geometry.centre:  # mixing by 1/2 reversed the frequencies; this reverses them again
            samples[..., 1::2] *= -1
    if gaps.any():
        samples[_reached(gaps, geometry)] = np.nan
    return samples


def _mixer(frequency: float, length: int) -> np.ndarray:
    return np.exp(-2j * np.pi * (frequency * np.arange(length) % 1))


def _coarse_taps(factor: int, centre: float) -> np.ndarray:
    """A band-pass filter about `centre`, as (factor, PHASES). Mixing can then wait until the rate is low."""
    size = PHASES * factor
    taps = np.sinc((np.arange(size) - (size - 1) / 2) / factor) * np.kaiser(size, BETA)
    return np.ascontiguousarray((taps / taps.sum() * _mixer(centre, size)).reshape(PHASES, factor).T)


def _decimated(read: Read, rows: tuple[int, ...], taps: np.ndarray, part: slice) -> np.ndarray:
    """y[m] = Σ h[k]·x[m·factor + k] for m in `part`, as one matrix product per block of input."""
    factor = len(taps)
    count = part.stop - part.start + PHASES - 1
    step = max(1, _BLOCK // (math.prod(rows) * max(factor, PHASES)))
    sums = np.zeros((*rows, count + PHASES - 1), complex)
    for first in range(0, count, step):
        size = min(step, count - first)
        start = (part.start + first) * factor
        block = read(slice(start, start + size * factor)).reshape(*rows, size, factor)
        products = block @ taps if np.iscomplexobj(block) else (block @ taps.view(float)).view(complex)
        for phase in range(PHASES):
            offset = first + PHASES - 1 - phase
            sums[..., offset : offset + size] += products[..., phase]
    return sums[..., PHASES - 1 : count]


def _resampled(baseband: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Taper the spectrum, fold it onto `bins` points, and drop the ends, where the kernel wraps around.

    The taper is a box smoothed by a Kaiser window, so the kernel is as short as that window's main lobe. It is at half
    power where it folds, which keeps white noise white to about 1%.
    """
    window = np.kaiser(TRANSITION + 1, BETA)
    rise = np.cumsum(window) / window.sum()
    steps = np.arange(TRANSITION + 1)
    half_power = float(np.interp(0.5**0.5, rise, steps))
    reach = math.ceil(geometry.bins / 2 + half_power)
    bins = np.arange(-reach, reach + 1)
    taper = np.interp(round(geometry.bins / 2 + half_power) - abs(bins), steps, rise)
    tapered = np.fft.fft(baseband, norm="forward")[..., bins] * taper
    folded = np.zeros((*baseband.shape[:-1], geometry.bins), complex)
    folded[..., : reach + 1] = tapered[..., reach:]
    folded[..., -reach:] += tapered[..., :reach]
    return np.fft.ifft(folded, norm="forward")[..., geometry.skipped : geometry.skipped + geometry.length]


def _reached(gaps: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Which outputs have a gap under the sharp filter's kernel."""
    edges = np.arange(geometry.bins + 1) * geometry.coarse_length // geometry.bins
    before = np.cumulative_sum(gaps, axis=-1, dtype=int, include_initial=True)
    return before[..., edges[2 * geometry.skipped + 1 :]] > before[..., edges[: geometry.length]]
