"""The tracks of a framed result, one row for each."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

_BLOCK = 2**20


def summarise(lines: Mapping[str, np.ndarray], time: np.ndarray) -> dict[str, np.ndarray]:
    """Row k is track k. time: of each frame. The lines may be mapped from a large file, and are read in blocks.

    first, last: its first and last frame, at the times `start` and `end`. frames: how many have a line of it.
    frequency, low, high: the mean and the range. amplitude: the RMS over its lines.
    order: with harmonics, the one that most of its lines have; else NaN.
    """
    count = int(lines["track"].max(initial=-1)) + 1
    frames, first, last = np.zeros(count, int), np.full(count, len(time)), np.zeros(count, int)
    low, high, total, power = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count), np.zeros(count)
    scale = lines["amplitude"].max(initial=0) or 1.0
    for start in range(0, len(lines["track"]), _BLOCK):
        track, index, frequency, amplitude = (
            lines[name][start : start + _BLOCK] for name in ("track", "index", "frequency", "amplitude")
        )
        for reduce, into, values in (
            *((np.add, frames, 1), (np.minimum, first, index), (np.maximum, last, index)),
            *((np.minimum, low, frequency), (np.maximum, high, frequency), (np.add, total, frequency)),
            (np.add, power, (amplitude / scale) ** 2),
        ):
            reduce.at(into, track, values)
    columns = {"track": np.arange(count), "first": first, "last": last, "start": time[first], "end": time[last]}
    columns |= {"frames": frames, "frequency": total / frames, "low": low, "high": high}
    columns["amplitude"] = np.sqrt(power / frames) * scale
    if "order" in lines:
        known = np.flatnonzero(np.isfinite(lines["order"]))
        (track, order), votes = np.unique([lines["track"][known], lines["order"][known]], axis=1, return_counts=True)
        most = 2 * votes > frames[track.astype(int)]
        columns["order"] = np.full(count, np.nan)
        columns["order"][track[most].astype(int)] = order[most]
    return columns


def strongest(tracks: Mapping[str, np.ndarray], most: int) -> np.ndarray:
    """The tracks with the most energy, by number. One that is in a single frame comes after all others."""
    energy = tracks["amplitude"] * np.sqrt(tracks["frames"])
    return np.sort(np.lexsort((-energy, tracks["frames"] == 1))[:most])


def run_up(lines: Mapping[str, np.ndarray], speed: np.ndarray) -> dict[int, np.ndarray]:
    """For each order of the frames' strongest families, its rows of `lines`. speed: each frame's fundamental."""
    rows = np.flatnonzero(lines["fundamental"] == speed[lines["index"]])
    order = lines["order"][rows]
    return {int(value): rows[order == value] for value in np.unique(order)}
