"""Many signals at once: a recording's lines against time, and a batch's against the signal's number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from sbl_cli.plots import canvas, tracks, views
from sbl_cli.plots.canvas import BLACK, BLUE, GREEN, RED, Limits
from sbl_cli.plots.curves import decibels
from sbl_cli.plots.spectrogram import spectrogram
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted
from sbl_cli.results.track_table import speeds

_MANY_DOTS = 5000


@dataclass(frozen=True)
class _Sequence:
    """The axis along which the signals lie: signal k is at first + k·step."""

    first: float
    step: float
    label: str
    vertical: bool = False

    def at(self, index: Any) -> Any:
        return self.first + self.step * index

    def span(self, start: int, stop: int) -> Limits:
        return self.at(start - 0.5), self.at(stop - 0.5)

    def xy(self, along: Any, across: Any) -> tuple[Any, Any]:
        """The horizontal and the vertical one of something along the sequence and something across it."""
        return (across, along) if self.vertical else (along, across)


def frames(result: Result, xlim: Limits | None, ylim: Limits | None, window: str | None) -> Figure:
    """Tracks over a spectrogram, and their levels. A strongest line that barely moves gets its own scale."""
    sequence = _time_axis(result)
    span = xlim or sequence.span(0, result.count)
    view = ylim or views.main_view(result, _positions(result))
    curves, speed = tracks.chosen(result, view), speeds(result)
    track = None if ylim or speed is not None else _track(result, view)
    title = canvas.title(result, f"{counted(result.count, 'frame')} of {counted(result.header.length, 'sample')}")
    below = [1.8] * ((track is not None) + bool(curves) + (speed is not None))
    page, panels = canvas.page(title, [2.7 if below else 3.6, *below])
    if speed is not None:
        tracks.against_speed(panels.pop(), result, speed, curves)
    for axes in panels[1:]:
        axes.sharex(panels[0])
    _map(panels[0], result, sequence, span, view, window, [curve.rows for curve in curves])
    if curves:
        tracks.draw(panels[0], panels[-1], result, curves, sequence.at(result.lines["index"]))
        canvas.label(panels[-1], sequence.label, canvas.level_label(result))
    if track is not None:
        time = sequence.at(result.lines["index"][track])
        frequency, std = result.lines["frequency"][track], result.lines["frequency_std"][track]
        if len(track) < _MANY_DOTS:
            panels[1].errorbar(
                time, frequency, std, fmt=".", color=BLUE, markersize=3, elinewidth=0.7, label="strongest line, ±1σ"
            )
        else:
            canvas.trace(panels[1], time, frequency, color=BLUE, linewidth=0.7, label="strongest line")
        panels[1].set_ylim(views.around(result, frequency, max(3 * np.nanmedian(std), 1e-6 * result.bin_width)))
        canvas.label(panels[1], sequence.label, canvas.position_axis(panels[1], result, "y"))
    for axes in panels[:-1]:
        axes.set_xlabel("")
        axes.tick_params(labelbottom=False)
    canvas.legend(page)
    return page


def batch(result: Result, xlim: Limits | None, ylim: Limits | None, window: str | None) -> Figure:
    """How often a line was found at each frequency, over every signal's own lines."""
    positions = _positions(result)
    view = xlim or views.main_view(result, positions)
    summary = (
        f"{counted(len(positions), 'atom' if 'atom' in result.lines else 'line')} in {counted(result.count, 'signal')}"
    )
    if result.failures:
        summary += f", {len(result.failures):,} not analysed"
    page, (counts, axes) = canvas.page(canvas.title(result, summary), [1.4, 3.4], shared_x=True)
    cells = int(np.clip(view[1] - view[0], 1, 300)) if "atom" in result.lines else 300
    counts.stairs(*np.histogram(positions, cells, view), fill=True, color=RED)
    counts.set_ylim(0, max(1, counts.get_ylim()[1]))
    canvas.label(counts, y="lines found")
    if result.truth is not None and (result.truth.frequency == result.truth.frequency[0]).all():
        for frequency in result.truth.frequency[0]:
            counts.axvline(frequency, color=GREEN, linewidth=0.8, linestyle=":", label="truth")
    sequence = _Sequence(0, 1, "signal", vertical=True)
    _map(axes, result, sequence, ylim or sequence.span(0, result.count), view, window)
    axes.locator_params(axis="y", integer=True)
    counts.locator_params(axis="y", integer=True)
    canvas.legend(page)
    return page


def _positions(result: Result) -> np.ndarray:
    return np.asarray(result.lines["atom" if "atom" in result.lines else "frequency"])


def _time_axis(result: Result) -> _Sequence:
    assert result.start is not None
    if result.row is not None and result.row.any():
        return _Sequence(0, 1, "frame, one row of the recording after another")
    if result.start_time is not None:  # the frames are not evenly spaced in time, as the shading must be
        return _Sequence(0, 1, "frame")
    rate, start = result.header.sample_rate or 1.0, result.start
    middle = start[0] + (result.header.length - 1) / 2
    return _Sequence(middle / rate, (start[1] - start[0]) / rate, f"time ({result.header.time_unit})")


def _track(result: Result, view: Limits) -> np.ndarray | None:
    """Each frame's strongest line, if most stay so close together that `view` hides their motion."""
    if "atom" in result.lines:
        return None
    frequency, index = result.lines["frequency"], result.lines["index"]
    tones = np.flatnonzero(views.oscillating(result, frequency))
    tones = tones[np.lexsort((-result.lines["amplitude"][tones], index[tones]))]
    strongest = tones[np.unique(index[tones], return_index=True)[1]]
    if len(strongest) < 2:
        return None
    distance = abs(frequency[strongest] - np.quantile(frequency[strongest], 0.5, method="nearest"))
    typical = np.median(distance)
    if typical > (view[1] - view[0]) / 40:
        return None
    return strongest[distance <= max(10 * typical, result.bin_width / 2)]


def _map(
    axes: Axes,
    result: Result,
    sequence: _Sequence,
    span: Limits,
    view: Limits,
    window: str | None,
    drawn: Sequence[np.ndarray] = (),
) -> None:
    """The lines not `drawn` otherwise as dots: over the signals' FFTs if there are any, else coloured by amplitude."""
    xlim, ylim = sequence.xy(span, view)
    axes.set(xlim=xlim, ylim=ylim)
    position = canvas.position_axis(axes, result, "x" if sequence.vertical else "y")
    canvas.label(axes, *sequence.xy(sequence.label, position))
    start, stop = np.clip(np.ceil((np.array(span) - sequence.first) / sequence.step + [-0.5, 0.5]), 0, result.count)
    image = spectrogram(result, int(start), int(stop), view, window or "hann")

    along, across = sequence.at(result.lines["index"]), _positions(result)
    level = decibels(result.lines["amplitude"])
    dots = _distinct((along - span[0]) / (span[1] - span[0]), (across - view[0]) / (view[1] - view[0]), level)
    dots = dots[~np.isin(dots, np.concatenate([dots[:0], *drawn]))]
    x, y = sequence.xy(along[dots], across[dots])
    size = np.clip(600 / max(stop - start, 1), 1.5, 16)
    style: dict[str, Any] = {"s": size, "linewidths": 0, "rasterized": len(dots) > _MANY_DOTS, "label": "lines"}
    if drawn:
        style |= {"s": min(size, 4), "label": "other lines" if len(dots) else None}
    if image:
        axes.grid(visible=False)
        horizontal, vertical = sequence.xy(sequence.span(int(start), int(stop)), image.extent)
        shading = axes.imshow(
            image.level if sequence.vertical else image.level.T,
            extent=(*horizontal, *vertical),
            origin="lower",
            aspect="auto",
            cmap="Greys",
            vmin=image.low,
            vmax=image.high + 0.5 * (image.high - image.low),  # dots stay visible on the peaks
            interpolation="nearest",
        )
        axes.scatter(x, y, color=BLACK if drawn else RED, **style)
        _colour_bar(axes, shading, canvas.level_label(result, f"FFT / N, {window or 'hann'} window"), image.high)
    elif drawn:
        axes.scatter(x, y, color=BLACK, **style)
    elif len(dots):
        least = min(level[dots].min(), level[dots].max() - 10)  # so that equal lines look equal
        coloured = axes.scatter(x, y, c=level[dots], cmap="viridis_r", vmin=least, **style)
        _colour_bar(axes, coloured, canvas.level_label(result))


def _distinct(x: np.ndarray, y: np.ndarray, level: np.ndarray, cells: int = 400) -> np.ndarray:
    """Of the dots in the unit square, all or, where they are very many, the strongest in each small cell."""
    dots = np.flatnonzero((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1))
    if len(dots) > 4 * _MANY_DOTS:
        dots = dots[np.argsort(-level[dots])]
        cell = np.rint(x[dots] * cells) * (cells + 1) + np.rint(y[dots] * cells)
        dots = dots[np.unique(cell, return_index=True)[1]]
    return dots[np.argsort(level[dots])]


def _colour_bar(axes: Axes, shading: ScalarMappable, name: str, top: float | None = None) -> None:
    bar = axes.figure.colorbar(shading, ax=axes, pad=0.015, aspect=30)
    if top is not None:
        bar.ax.set_ylim(top=top)
    bar.ax.tick_params(labelsize=8)
    canvas.label(bar.ax, y=name)
