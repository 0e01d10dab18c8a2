"""Limits that show the lines."""

from __future__ import annotations

import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.plots.canvas import Limits
from sbl_cli.plots.curves import Curve, decibels
from sbl_cli.results.result import Result

_STRONG = 0.25  # of the strongest line's amplitude
_TOWERING = 3.0  # times the strongest line: 10 dB, more than the room that is left above it
_CROWDED = 0.03  # of the view: captions any closer overlap


def extent(result: Result) -> Limits:
    """All that was analysed."""
    header = result.header
    if "atom" in result.lines:
        return -0.5, max(len(result.frequency), result.lines["atom"].max(initial=0) + 1) - 0.5
    if header.settings.band:
        return header.settings.band
    if header.searched_band:
        return header.searched_band
    half = (header.sample_rate or 1.0) / 2
    return header.centre_frequency - (0 if header.real else half), header.centre_frequency + half


def require_overlap(result: Result, option: str, view: Limits | None) -> None:
    """A view with nothing in it is most often given in another unit, such as MHz."""
    low, high = extent(result)
    known = len(result.frequency) or "atom" not in result.lines  # without the spectrum, the last atom is not
    if view and known and (view[1] < low or view[0] > high):
        unit = "" if "atom" in result.lines else f" {result.header.frequency_unit}"
        raise UsageError(f"{option} lies outside what was analysed, {low:.12g} to {high:.12g}{unit}; move it inside")


def around(result: Result, positions: np.ndarray, least_margin: float | None = None) -> Limits:
    """A view of `positions` with a margin, or the whole extent if that is not much more."""
    low, high = extent(result)
    if not len(positions) or "atom" in result.lines:
        return low, high
    least = 12 * result.bin_width if least_margin is None else least_margin
    margin = max(0.2 * float(np.ptp(positions)), least)
    view = max(low, float(positions.min()) - margin), min(high, float(positions.max()) + margin)
    return view if 0 < view[1] - view[0] < 0.5 * (high - low) else (low, high)


def half_extent(result: Result, lines: dict[str, np.ndarray]) -> np.ndarray:
    """Half of each broad line's width, or of the band that a drifting one sweeps; else 0."""
    if "width" not in lines:
        return np.zeros(len(lines["frequency"]))
    return (np.nan_to_num(lines["width"]) + abs(np.nan_to_num(lines["drift"])) / result.bin_width) / 2


def of_interest(result: Result, index: int) -> np.ndarray:
    """Frequencies that the first view must show: all that the lines cover, and what stands out and has no line."""
    lines = result.lines_of(index)
    half = half_extent(result, lines)
    band = np.empty(0) if result.noise_band is None else result.noise_band[index]
    return np.concatenate([lines["frequency"] - half, lines["frequency"] + half, band[np.isfinite(band)]])


def main_view(result: Result, positions: np.ndarray) -> Limits:
    """A band is the user's own choice of view."""
    return extent(result) if result.header.settings.band else around(result, positions)


def oscillating(result: Result, frequency: np.ndarray) -> np.ndarray:
    """Which lines are more than an offset or a trend."""
    return abs(frequency - result.header.centre_frequency) > 1.5 * result.bin_width


def close_up(result: Result, lines: dict[str, np.ndarray], view: Limits) -> Limits | None:
    """A second view, where the first shows strong lines on top of one another."""
    tones = oscillating(result, lines["frequency"])
    frequency, amplitude = lines["frequency"][tones], lines["amplitude"][tones]
    if len(frequency) < 2:
        return None
    strong = amplitude >= _STRONG * amplitude.max()
    frequency, amplitude = frequency[strong], amplitude[strong]
    width = view[1] - view[0]
    crowded = np.flatnonzero(np.diff(frequency) < _CROWDED * width)
    if not len(crowded):
        return None
    centre = frequency[crowded[np.argmax(amplitude[crowded] + amplitude[crowded + 1])]]
    closer = around(result, frequency[abs(frequency - centre) < 0.05 * width])
    return closer if closer[1] - closer[0] < width / 4 else None


def without_offset(result: Result, lines: dict[str, np.ndarray], curve: Curve) -> Curve:
    """For setting the limits: where an offset towers over every other line, the curve is cut off at the strongest."""
    tones = oscillating(result, lines["frequency"])
    if not tones.any() or lines["amplitude"].max() < _TOWERING * (strongest := lines["amplitude"][tones].max()):
        return curve
    return Curve(curve.frequency, np.minimum(curve.amplitude, strongest), curve.label)


def levels(view: Limits, marks: Curve, curves: list[Curve], noise: Curve | None) -> Limits:
    """From above the highest peak in view to below the noise, in dB."""

    def in_view(curve: Curve) -> np.ndarray:
        shown = (curve.frequency >= view[0]) & (curve.frequency <= view[1]) & (curve.amplitude > 0)
        return decibels(curve.amplitude[shown])

    lines = in_view(marks)
    floor = np.empty(0)
    if noise:
        floor = decibels(np.interp(np.linspace(*view, 200), noise.frequency, noise.amplitude))
    peaks = [level.max() for level in (lines, floor, *map(in_view, curves)) if len(level)]
    if not peaks:
        return -60, 10
    top = max(peaks)
    weakest = lines.min(initial=top)
    bottom = min(weakest - 10, max(floor.min() - 20, weakest - 100) if len(floor) else top - 60)
    return bottom, top + max(6, 0.14 * (top - bottom))
