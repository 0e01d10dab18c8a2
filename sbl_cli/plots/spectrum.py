"""One signal: the FFT, the SBL spectrum, the noise floor and the lines, in dB."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbl_cli.plots import canvas, curves, harmonics, views
from sbl_cli.plots.canvas import BLACK, BLUE, GREEN, GREY, RED, Limits
from sbl_cli.plots.curves import Curve, decibels
from sbl_cli.plots.windows import is_taper
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted, printable

_MOST_CAPTIONS = 6
_MARKER = 0.02  # of the view: a narrower bar hardly shows beside its line's marker


def figure(result: Result, index: int, xlim: Limits | None, ylim: Limits | None, window: str | None) -> Figure:
    lines = result.lines_of(index)
    truth, damped = _truth(result, index), result.header.settings.damped
    marks = Curve(np.append(lines["frequency"], truth.frequency), np.append(lines["amplitude"], truth.amplitude), "")
    fourier, sbl = curves.fourier_curve(result, index, window), curves.sbl_curve(result, index)
    noise = curves.noise_curve(result, index, views.extent(result))

    view = xlim or views.main_view(result, np.append(views.of_interest(result, index), truth.frequency))
    close_up = None if xlim else views.close_up(result, lines, view)
    title = canvas.title(result, _summary(result, len(lines["index"])), index)
    page, panels = canvas.page(title, [2.7, 2.5] if close_up else [3.6])
    for axes, limits in zip(panels, filter(None, [view, close_up]), strict=True):
        axes.set_xlim(limits)
        heights = [views.without_offset(result, lines, curve) for curve in (marks, fourier, sbl) if curve]
        axes.set_ylim(ylim or views.levels(limits, heights[0], heights[1:], noise))
        _above(axes, result, lines)
        _curve(axes, fourier, color=GREY, linewidth=0.7)
        _curve(axes, sbl, color=BLUE, linewidth=0.8)
        _curve(axes, noise, color=BLACK, linewidth=0.9, linestyle="--")
        if damped and len(lines["index"]) and not is_taper(window):
            frequency, amplitude = curves.line_shapes(result, lines)
            shapes = axes.plot(frequency, decibels(amplitude), color=RED, linewidth=0.7)
            shapes[0].set_label("each line alone in FFT / N")
        _lines(axes, lines, stems=sbl is None or damped, damped=damped)
        _extents(axes, result, index, lines)
        if len(truth.frequency):
            style: dict[str, Any] = {"marker": "o", "markersize": 9, "fillstyle": "none", "linestyle": "none"}
            axes.plot(truth.frequency, decibels(truth.amplitude), color=GREEN, label=truth.label, zorder=4, **style)
        if not harmonics.label_orders(axes, lines):
            _captions(axes, result, lines, close_up if axes is panels[0] else None)
        canvas.label(axes, canvas.position_axis(axes, result), canvas.level_label(result))
    if close_up:
        panels[0].axvspan(*close_up, color="#faf6c0", linewidth=4, zorder=0, label="enlarged below")
    harmonics.add_scale(panels[0], result, index)
    canvas.legend(page)
    return page


def _summary(result: Result, count: int) -> str:
    summary = f"{counted(count, 'line')} in {counted(result.header.length, 'sample')}"
    if result.snapshot_amplitudes is not None:
        summary += f", RMS of {counted(result.snapshot_amplitudes.shape[1], 'snapshot')}"
    return summary


def _truth(result: Result, index: int) -> Curve:
    if result.truth is None:
        return Curve(np.empty(0), np.empty(0), "truth")
    return Curve(result.truth.frequency[index], result.truth.amplitude[index], "truth")


def _curve(axes: Axes, curve: Curve | None, **style: Any) -> None:
    if curve:
        canvas.trace(axes, curve.frequency, decibels(curve.amplitude), label=curve.label, **style)


def _lines(axes: Axes, lines: dict[str, np.ndarray], *, stems: bool, damped: bool) -> None:
    frequency, amplitude, spread = lines["frequency"], lines["amplitude"], lines["amplitude_std"]
    level, bottom = decibels(amplitude), axes.get_ylim()[0]
    bars = np.array(
        [level - decibels(np.maximum(amplitude - spread, 1e-6 * amplitude)), decibels(amplitude + spread) - level]
    )
    unresolved, impure = lines["unresolved"].astype(bool), lines["impure"].astype(bool)
    kinds = {
        ("lines at t = 0" if damped else "lines") + ", ±1σ": (~unresolved & ~impure, "o", RED),
        "unresolved lines": (unresolved, "s", "white"),
        "not pure tones": (impure & ~unresolved, "D", "white"),
    }
    if stems:
        axes.vlines(frequency, bottom, level, color=RED, linewidth=0.5, alpha=0.6)
    for name, (chosen, marker, face) in kinds.items():
        if chosen.any():
            axes.errorbar(
                frequency[chosen],
                level[chosen],
                xerr=lines["frequency_std"][chosen],
                yerr=abs(bars[:, chosen]),
                fmt=marker,
                color=RED,
                markerfacecolor=face,
                markersize=4 if len(level) < 100 else 2.5,
                elinewidth=0.9,
                zorder=5,
                label=name,
            )


def _above(axes: Axes, result: Result, lines: dict[str, np.ndarray]) -> None:
    """An offset that is left above the view is marked at its edge, with its level."""
    (left, right), top, level = axes.get_xlim(), axes.get_ylim()[1], decibels(lines["amplitude"])
    frequency = lines["frequency"]
    above = ~views.oscillating(result, frequency) & (level > top) & (frequency >= left) & (frequency <= right)
    if above.any():
        k = np.flatnonzero(above)[level[above].argmax()]
        name = f"offset, above the view at {level[k]:.1f} dB".replace("-", "−")
        axes.plot(frequency[k], top, "^", color=RED, markersize=6, clip_on=False, zorder=6, label=name)


def _extents(axes: Axes, result: Result, index: int, lines: dict[str, np.ndarray]) -> None:
    """The frequencies that each line covers, and any band that stands out and was left as noise."""
    half, (left, right) = views.half_extent(result, lines), axes.get_xlim()
    if (wide := half > 0).any():
        frequency, level = lines["frequency"][wide], decibels(lines["amplitude"][wide])
        seen = np.minimum(frequency + half[wide], right) - np.maximum(frequency - half[wide], left)
        name = "width or sweep" if seen.max() > _MARKER * (right - left) else ""
        axes.hlines(level, frequency - half[wide], frequency + half[wide], RED, linewidth=3, alpha=0.4, label=name)
    if result.noise_band is not None and result.noise_share is not None and result.noise_share[index] > 0:
        (low, high), (first, last) = result.noise_band[index], views.extent(result)
        label = f"left as noise, {100 * result.noise_share[index]:.3g}% of the power"
        for ends in [(low, high)] if low <= high else [(low, last), (first, high)]:
            axes.axvspan(*ends, color=GREY, alpha=0.15, linewidth=0, zorder=0, label=label)
            label = ""


def _captions(axes: Axes, result: Result, lines: dict[str, np.ndarray], enlarged: Limits | None) -> None:
    """The strongest lines' frequencies, or their periods where time runs in hours or days, wherever there is room."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    frequency, level = lines["frequency"], decibels(lines["amplitude"])
    x, y = (frequency - left) / (right - left), (level - bottom) / (top - bottom)
    wanted = (x > 0) & (x < 1) & (y > 0) & (y < 0.94)
    if not result.header.settings.damped:
        wanted &= views.oscillating(result, frequency)
    if enlarged:
        wanted &= (frequency < enlarged[0]) | (frequency > enlarged[1])
    periods = _in_periods(result, lines)
    taken: list[tuple[float, float, float]] = []
    for k in sorted(np.flatnonzero(wanted), key=lambda k: -level[k])[:_MOST_CAPTIONS]:
        text = _caption(result, frequency[k], lines["frequency_std"][k], as_period=periods)
        width = 0.0105 * len(text)
        for align, nudge, start in (("center", 0, x[k] - width / 2), ("right", -1, x[k] - width), ("left", 1, x[k])):
            stop = start + width
            crosses_a_line = np.any((x > start) & (x < stop) & (y > y[k] - 0.05) & (x != x[k]))
            overlaps = any(start < b and a < stop and abs(c - y[k]) < 0.06 for a, b, c in taken)
            if not crosses_a_line and not overlaps and 0 < start < stop < 1:
                place: dict[str, Any] = {"xytext": (3 * nudge, 7), "textcoords": "offset points", "ha": align}
                backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
                axes.annotate(text, (frequency[k], level[k]), fontsize=7.5, bbox=backing, **place, **canvas.LITERAL)
                taken.append((start, stop, y[k]))
                break


def _in_periods(result: Result, lines: dict[str, np.ndarray]) -> bool:
    """The strongest line decides for all of a figure's captions."""
    tones = views.oscillating(result, lines["frequency"])
    if result.header.time_unit in ("s", "sample") or not tones.any():
        return False
    return bool(abs(lines["frequency"][tones][lines["amplitude"][tones].argmax()]) < 0.5)


def _caption(result: Result, frequency: float, std: float, *, as_period: bool) -> str:
    """To the last digit that is known, and no finer than a close-up can use."""
    unit = result.header.time_unit
    value, step = frequency, np.fmax(std, 0.02 * result.bin_width)
    suffix = ""
    if as_period:
        if step >= abs(frequency):
            return ""
        value, step = 1 / frequency, step / frequency**2
        suffix = f" {unit}s" if unit in ("minute", "hour", "day", "week", "year") else f" {unit}"
    scale = 10.0 ** canvas.frequency_scale(result)[0]
    value, decimals = value / scale, int(np.clip(-np.floor(np.log10(step / scale)), 0, 15))
    value = round(value, decimals)
    text = np.format_float_scientific(value, trim="-") if 0 < abs(value) < 1e-5 else f"{value:z.{decimals}f}"
    return text.replace("-", "−") + printable(suffix)
