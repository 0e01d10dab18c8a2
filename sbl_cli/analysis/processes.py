"""The broad components and baselines of a chunk, in the user's units."""

from __future__ import annotations

import numpy as np

from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, to_host
from sbl_cli.lines import Lines
from sbl_cli.lines.rows.processes import Processes


def in_units(
    parts: list[Processes], rows: np.ndarray, scales: np.ndarray, timebase: Timebase
) -> dict[str, np.ndarray] | None:
    """`Estimates.processes`. rows, scales: the place in the chunk, and the RMS, of each signal that was analysed."""
    if not any(len(part.row) for part in parts):
        return None
    found = Processes.join(parts)
    found, width = found.take(np.argsort(found.row, kind="stable")), timebase.bin_width
    scale, turn = scales[found.row], np.exp(2j * np.pi * found.bins * timebase.reference / timebase.length)
    return {
        "index": rows[found.row],
        "frequency": timebase.centre + found.frequency * width,
        "baseline": found.baseline,
        "centre": timebase.centre + found.centre * width,
        "width": found.width * width,
        "tail": found.tail,
        "height": found.height,
        "noise": found.noise * scale,
        "window": found.window * width,
        "atom_frequency": timebase.centre + found.bins * width,
        "atom_amplitude": found.amplitudes * (turn * scale[:, None])[:, None],
    }


def extents(timebase: Timebase, times: np.ndarray | None, count: int) -> np.ndarray:
    """`Estimates.extent`, for that many signals at those uneven times, if any."""
    origin, first = 0.0 if times is None else float(times.min()), -timebase.reference / timebase.rate + 0.0
    extent = origin, first, first + (timebase.length - 1) / timebase.rate, 1 / timebase.bin_width
    return np.array([extent]).repeat(count, axis=0)


def first_levels(lines: Lines, present: Array | None) -> np.ndarray:
    """(B,) the level before the first step, at which the steps have a weighted mean of zero."""
    steps, levels = lines.steps, np.zeros(len(lines.steps.sizes))
    for row in (steps.places[:, 0] >= 0).nonzero()[0].tolist():
        weights = to_host(lines.remainder.factors[row] * (1 if present is None else present[row]))
        later = np.cumsum(weights[::-1])[::-1]
        levels[row] = -steps.sizes[row] @ later[steps.places[row]] / later[0]
    return levels
