"""One signal in time: its samples, fit and residual; or its samples folded on a line's period."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbl_cli.analysis.rows import take
from sbl_cli.errors import UsageError
from sbl_cli.fitted.record import Clock, origins, sample_clock
from sbl_cli.fitted.waveform import is_narrowed, of_samples, waveform
from sbl_cli.lines.background.weights import SET_ASIDE
from sbl_cli.plots import canvas, views
from sbl_cli.plots.canvas import BLACK, BLUE, GREEN, GREY, RED, Limits
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted, printable

_MOST_DOTS = 4000
_FINE = 8000
"""Points of the fit, where it is drawn between the samples."""
_PHASES, _MOST_ORDER = 24, 32


def in_time(result: Result, index: int, xlim: Limits | None, ylim: Limits | None) -> Figure:
    one, header = _signal(result, index), result.header
    times, samples, fit = _sorted(one)
    origin = origins(one)[0]
    summary = f"{counted(len(one.lines['index']), 'line')} in {counted(header.length, 'sample')}{_remarks(one)}"
    page, (upper, lower) = canvas.page(canvas.title(result, summary, index), [2.9, 1.6], shared_x=True)
    view = xlim or (origin + times[0], origin + times[-1])
    if view[1] < origin + times[0] or view[0] > origin + times[-1]:
        span = f"{origin + times[0]:.9g} to {origin + times[-1]:.9g} ({header.time_unit})"
        raise UsageError(f"--xlim lies outside the samples' times, {span}; move it inside")
    upper.set_xlim(view)
    shown = (origin + times >= view[0]) & (origin + times <= view[1])
    curve_times, curve = times, fit.real
    if shown.sum() < _FINE / 8 and not is_narrowed(one):
        found = one.predict(np.linspace(view[0], view[1], _FINE))
        curve_times, curve = found.times - origin, np.atleast_2d(found.fit)[0].real
    aside = _set_aside(one)
    for axes, values in ((upper, samples.real), (lower, (samples - fit).real)):
        _samples(axes, origin + times, values, dots=shown.sum() <= _MOST_DOTS)
        if aside.any():
            axes.plot(origin + times[aside], values[aside], "x", color=RED, markersize=4, label="outliers", zorder=4)
        for step in () if one.steps is None else one.steps[0][np.isfinite(one.steps[0])]:
            axes.axvline(origin + step, color=GREEN, linewidth=0.9, linestyle="--", label="steps")
        axes.set_ylim(_range(values[shown], curve if axes is upper and not xlim else np.zeros(0)))
    canvas.trace(upper, origin + curve_times, curve, color=BLUE, linewidth=0.7, label="fit")
    upper.set_ylim(ylim or upper.get_ylim())
    canvas.label(upper, y=_quantity(result, "signal"))
    canvas.label(lower, f"time ({header.time_unit})", _quantity(result, "residual"))
    canvas.legend(page)
    return page


def folded(result: Result, index: int, line: float | None, xlim: Limits | None, ylim: Limits | None) -> Figure:
    """On the line nearest to that frequency, or the strongest. Its harmonics stay, since they are its waveform."""
    one = _signal(result, index)
    if is_narrowed(one):
        raise UsageError("this result holds a band at a lower rate, which cannot be folded; estimate without --band")
    lines = one.lines
    tones = np.flatnonzero((lines["frequency_std"] > 0) & views.oscillating(one, lines["frequency"]))
    if not len(tones):
        raise UsageError("this signal has no line to fold on; --view time shows its samples")
    k = tones[np.argmax(lines["amplitude"][tones] if line is None else -abs(lines["frequency"][tones] - line))]
    frequency, std = lines["frequency"] - one.header.centre_frequency, lines["frequency_std"]
    order = np.rint(frequency / frequency[k])
    slack = np.minimum(4 * np.hypot(std, order * std[k]), one.bin_width / 2)
    own = (order > 1) & (order <= _MOST_ORDER) & (abs(frequency - order * frequency[k]) <= slack)
    own[k] = True
    times, samples, fit = _sorted(one)
    wave = _sorted(_only(one, own))[2]
    phase, values, kept = times * abs(frequency[k]) % 1, (samples - fit + wave).real, ~_set_aside(one)

    summary = f"folded on a period of {1 / abs(frequency[k]):.7g} {printable(one.header.time_unit)}{_remarks(one)}"
    page, (axes,) = canvas.page(canvas.title(result, summary, index), [3.6])
    some = slice(None, None, len(phase) // (8 * _MOST_DOTS) + 1)
    dots: dict[str, Any] = {"markersize": 3 if len(phase) < _MOST_DOTS else 1, "markeredgewidth": 0, "rasterized": True}
    axes.plot(*_twice(phase[some], values[some]), "o", color=GREY, label="samples, other lines taken out", **dots)
    used = kept & np.isfinite(values)
    cell = (phase[used] * _PHASES).astype(int)
    counts = np.bincount(cell)
    x, y = (np.bincount(cell, part[used])[counts > 0] / counts[counts > 0] for part in (phase, values))
    axes.plot(*_twice(x, y), "o", color=BLACK, markersize=3.5, zorder=3, label="their mean")
    if lines["impure"][own].any() or one.header.settings.damped:  # it has no one waveform
        axes.plot(*_twice(phase[some], wave.real[some]), "o", color=BLUE, label="fit", **dots)
    else:
        turns = np.linspace(0, 2, 801)
        shape = waveform(_only(one, own), Clock(turns / abs(frequency[k])))[0, 0].real
        axes.plot(turns, shape, color=BLUE, linewidth=1.2, label="fit")
    axes.set_xlim(xlim or (0, 2))
    axes.set_ylim(ylim or _range(values[kept], wave.real))
    canvas.label(axes, "phase (cycles)", _quantity(result, "signal"))
    canvas.legend(page)
    return page


def _signal(result: Result, index: int) -> Result:
    one = take(result, index, index + 1)
    if one.samples is None:
        raise UsageError("this view needs the samples, which the result lacks; estimate without --no-spectrum")
    if one.failures or not np.isfinite(one.samples[0, 0]).any():
        raise UsageError(f"signal {index} has no samples to draw; choose another with --index")
    return one


def _only(one: Result, rows: np.ndarray) -> Result:
    """Those rows, without the baseline."""
    processes, amplitudes = one.processes, one.snapshot_amplitudes
    return replace(
        one,
        lines={name: column[rows] for name, column in one.lines.items()},
        snapshot_amplitudes=None if amplitudes is None else amplitudes[rows],
        processes=processes and processes | {"baseline": np.zeros_like(processes["baseline"])},
        steps=None,
    )


def _sorted(one: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, samples and fit of the first snapshot, in time's order."""
    assert one.samples is not None
    times = sample_clock(one).times
    order = np.argsort(times, kind="stable")
    return times[order], one.samples[0, 0][order], of_samples(one)[0][order]


def _set_aside(one: Result) -> np.ndarray:
    """In time's order. Padding has no weight at all, and is no outlier."""
    times = sample_clock(one).times
    weights = np.ones(len(times)) if one.weights is None else one.weights[0][np.argsort(times, kind="stable")]
    return (weights > 0) & (weights < SET_ASIDE)


def _samples(axes: Axes, times: np.ndarray, values: np.ndarray, *, dots: bool) -> None:
    style: dict[str, Any] = {"marker": "o", "markersize": 2.5, "markeredgewidth": 0, "linestyle": "none"}
    present = np.isfinite(values)
    style = style if dots or not present.all() else {"linewidth": 0.6}
    canvas.trace(axes, times[present], values[present], color="#808080", label="samples", **style)


def _range(*parts: np.ndarray) -> Limits:
    values = np.concatenate(parts)
    low, high = (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else (0, 0)
    margin = 0.06 * (high - low) or abs(high) or 1
    return low - margin, high + margin


def _twice(phase: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.append(phase, phase + 1), np.tile(values, 2)


def _remarks(one: Result) -> str:
    assert one.samples is not None
    remarks = {", band only": is_narrowed(one), ", real part": np.iscomplexobj(one.samples)}
    return "".join(text for text, true in (remarks | {", first snapshot": one.samples.shape[1] > 1}).items() if true)


def _quantity(result: Result, name: str) -> str:
    return f"{name} ({unit})" if (unit := result.header.amplitude_unit) else name
