"""What all figures share: the page, the colours, the wording, and curves that stay quick at any length."""

from __future__ import annotations

import io
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbl_cli.plots.curves import thinned
from sbl_cli.results.result import Result
from sbl_cli.results.text import printable

Limits = tuple[float, float]

# Okabe and Ito's colours, which survive colour blindness and a grey printer.
GREY, BLUE, RED, GREEN, BLACK = "#a8a8a8", "#0072b2", "#d55e00", "#009e73", "#222222"

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's name or unit."""


class _Page(Figure):
    """Shows itself in a notebook, which draws a plain `Figure` only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


def page(title: str, heights: list[float], *, shared_x: bool = False) -> tuple[Figure, list[Axes]]:
    """A figure as wide as a journal's page, with panels of the given heights in inches."""
    figure = _Page(figsize=(7.2, sum(heights) + 0.8), layout="constrained")
    panels = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights, sharex=shared_x)[:, 0])
    panels[0].set_title(title, loc="left", fontsize=10, **LITERAL)
    for axes in panels:
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(useOffset=False, scilimits=(-5, 10))
        axes.grid(color="#ececec", linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, panels


def label(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(printable(x), fontsize=9, **LITERAL)
    axes.set_ylabel(printable(y), fontsize=9, **LITERAL)


def legend(figure: Figure) -> None:
    """Below the panels, where it hides nothing."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    if entries:
        style: dict[str, Any] = {"loc": "outside lower center", "ncols": 3, "frameon": False, "fontsize": 8}
        figure.legend(list(entries.values()), list(entries), **style)


def trace(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """A curve with no more points than the view can show. It is thinned anew when the view changes."""
    (line,) = axes.plot([], [], scalex=False, scaley=False, **style)

    def refresh(axes: Axes) -> None:
        kept = thinned(x, y, axes.get_xlim())
        line.set_data(x[kept], y[kept])

    refresh(axes)
    axes.callbacks.connect("xlim_changed", refresh)


def title(result: Result, summary: str, index: int | None = None) -> str:
    header = result.header
    name = PurePath(header.source).name + (f" ({header.name})" if header.name else "")
    name = printable(name if len(name) <= 48 else f"{name[:22]}…{name[-25:]}")
    if index is not None and result.count > 1:
        name += f", {'signal' if result.start is None else 'frame'} {index}"
    return f"{name}: {'not analysed' if index in result.failures else summary}"


def frequency_scale(result: Result) -> tuple[int, str]:
    """The power of ten in which frequencies are written, and their unit then: radio is read in MHz or GHz."""
    header = result.header
    top = abs(header.centre_frequency) + (header.sample_rate or 0) / 2
    if header.settings.band:
        top = max(map(abs, header.settings.band))
    if header.frequency_unit != "Hz" or top < 1e6:
        return 0, header.frequency_unit
    return (6, "MHz") if top < 1e9 else (9, "GHz")


def position_axis(axes: Axes, result: Result, which: Literal["x", "y"] = "x") -> str:
    """Set up the ticks of an axis of frequencies or atoms, and return its label. Its data stay in the result's unit."""
    if "atom" in result.lines:
        return "atom"
    power, unit = frequency_scale(result)
    if power:
        axes.ticklabel_format(axis=which, scilimits=(power, power))
        axes.locator_params(axis=which, nbins=6)  # such labels are long
        (axes.xaxis if which == "x" else axes.yaxis).offsetText.set_visible(False)
    return f"frequency ({unit})"


def level_label(result: Result, quantity: str = "amplitude") -> str:
    unit = result.header.amplitude_unit
    return f"{quantity} (dB re 1 {unit})" if unit else f"{quantity} (dB)"
