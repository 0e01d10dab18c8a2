"""Tracks as curves: frequency and level against time, and each order's level against speed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from sbl_cli.plots import canvas
from sbl_cli.plots.canvas import BLUE, GREEN, RED, Limits
from sbl_cli.plots.curves import decibels
from sbl_cli.relations.summary import strongest
from sbl_cli.results.result import Result
from sbl_cli.results.track_table import main_orders

_COLOURS = (RED, BLUE, GREEN, "#e69f00", "#cc79a7", "#56b4e9", "#882255", "#999933", "#332288")
_SHORTEST = 3  # frames
_MOST_POINTS = 4000


@dataclass(frozen=True)
class Track:
    """rows: its own in the line table. order: NaN if it has none."""

    label: str
    colour: str
    rows: np.ndarray
    order: float


def chosen(result: Result, view: Limits) -> list[Track]:
    """The strongest tracks that come into view, one for each colour."""
    if (tracks := result.tracks) is None:
        return []
    shown = (tracks["frames"] >= _SHORTEST) & (tracks["high"] >= view[0]) & (tracks["low"] <= view[1])
    tracks = {name: column[shown] for name, column in tracks.items()}
    curves = []
    for k, colour in zip(strongest(tracks, len(_COLOURS)), _COLOURS, strict=False):
        number, order = tracks["track"][k], tracks["order"][k] if "order" in tracks else np.nan
        label = f"track {number}" + ("" if np.isnan(order) else f", order {order:.0f}")
        curves.append(Track(label, colour, np.flatnonzero(result.lines["track"] == number), order))
    return curves


def draw(frequencies: Axes, levels: Axes, result: Result, curves: list[Track], time: np.ndarray) -> None:
    """time: of each line."""
    heights = []
    for curve in curves:
        heights.append(decibels(result.lines["amplitude"][curve.rows]))
        for axes, values in ((frequencies, result.lines["frequency"][curve.rows]), (levels, heights[-1])):
            canvas.trace(axes, time[curve.rows], values, color=curve.colour, linewidth=1, label=curve.label)
    levels.set_ylim(min(map(np.min, heights)) - 3, max(map(np.max, heights)) + 3)


def against_speed(axes: Axes, result: Result, speed: np.ndarray, curves: list[Track]) -> None:
    """An order has the colour of its track."""
    own = {curve.order: curve.colour for curve in curves}
    spare = cycle([colour for colour in _COLOURS if colour not in own.values()] or [canvas.BLACK])
    for order, rows in main_orders(result, speed).items():
        rows = rows[:: len(rows) // _MOST_POINTS + 1]
        label, colour = (None, own[order]) if order in own else (f"order {order}", next(spare))
        level = decibels(result.lines["amplitude"][rows])
        axes.plot(
            result.lines["fundamental"][rows], level, ".-", color=colour, markersize=2, linewidth=0.7, label=label
        )
    canvas.label(axes, f"speed: the fundamental's {canvas.position_axis(axes, result)}", canvas.level_label(result))
