"""What `--harmonics` adds to one signal's figure: each line's order, a scale in dBc, and the distortion."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from sbl_cli.plots.curves import decibels
from sbl_cli.results.harmonic_table import described
from sbl_cli.results.result import Result

_ROOM = 0.05, 0.1
"""The width and height of a label, as parts of the panel."""


def label_orders(axes: Axes, lines: dict[str, np.ndarray]) -> bool:
    """The strongest first, wherever there is room. Returns whether any line has an order."""
    related = np.flatnonzero(np.isfinite(lines.get("order", [])))
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float]] = []
    for k in related[np.argsort(-lines["amplitude"][related])]:
        place = lines["frequency"][k], decibels(lines["amplitude"][k : k + 1])[0]
        x, y = (place[0] - left) / (right - left), (place[1] - bottom) / (top - bottom)
        if 0 < x < 1 and 0 < y < 1 and not any(abs(x - a) < _ROOM[0] and abs(y - b) < _ROOM[1] for a, b in taken):
            text = f"H{lines['order'][k]:.0f}" + f"\n{lines['dbc'][k]:.1f}" * bool(lines["dbc"][k])
            style = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
            axes.annotate(
                text.replace("-", "−"), place, (0, 6), textcoords="offset points", ha="center", size=7, bbox=style
            )
            taken.append((x, y))
    return bool(len(related))


def add_scale(axes: Axes, result: Result, index: int) -> None:
    """dBc is against the strongest line of the family whose distortion is given."""
    if result.distortion is None:
        return
    record, lines = result.distortion[index], result.lines_of(index)
    if text := ", ".join(described(record, errors=False)):
        axes.set_title(
            f"{axes.get_title('left')}\n{text.replace('-', '−')}", loc="left", size=10, parse_math=False, usetex=False
        )
    if len(amplitudes := lines["amplitude"][lines["fundamental"] == record["fundamental"]]):
        carrier = decibels(amplitudes).max()
        scale = axes.secondary_yaxis("right", functions=(lambda level: level - carrier, lambda dbc: dbc + carrier))
        scale.set_ylabel("dBc", fontsize=9)
        scale.tick_params(labelsize=8)
