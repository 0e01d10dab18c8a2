"""One signal in the user's dictionary: every atom's weight, and the significant ones."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from sbl_cli.plots import canvas, views
from sbl_cli.plots.canvas import BLUE, GREY, RED, Limits
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted


def figure(result: Result, index: int, xlim: Limits | None, ylim: Limits | None) -> Figure:
    lines = result.lines_of(index)
    summary = counted(len(lines["atom"]), "significant atom")
    page, (axes,) = canvas.page(canvas.title(result, summary, index), [3.4])
    axes.set_xlim(xlim or views.extent(result))
    heights = [lines["amplitude"] + lines["amplitude_std"]]
    if result.spectrum is not None:
        heights.append(abs(result.spectrum[index]))
        canvas.trace(axes, *_stems(result.frequency, heights[-1]), color=BLUE, linewidth=0.8, label="posterior mean")
    if result.variance is not None:
        spread = np.sqrt(np.maximum(result.variance[index], 0))
        canvas.trace(axes, result.frequency, spread, color=GREY, linewidth=0.7, zorder=1, label="posterior σ")
    if len(lines["atom"]):
        atoms, amplitude, spread = lines["atom"], lines["amplitude"], lines["amplitude_std"]
        axes.errorbar(atoms, amplitude, spread, fmt="o", color=RED, markersize=4, label="significant atoms, ±1σ")
    top = np.nan_to_num(np.concatenate(heights), posinf=0).max(initial=0)
    axes.set_ylim(ylim or (0, 1.1 * top or 1))
    axes.locator_params(axis="x", integer=True)
    canvas.label(axes, "atom", "magnitude of the weight")
    canvas.legend(page)
    return page


def _stems(atoms: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One curve that rises to each height and falls again, since neighbouring atoms need not be alike."""
    return np.repeat(atoms, 3), np.outer(heights, [0, 1, 0]).ravel()
