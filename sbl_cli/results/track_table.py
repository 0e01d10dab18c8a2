"""What people read of a framed run: its tracks, and for a stream each frame as it comes."""

from __future__ import annotations

import numpy as np

from sbl_cli.relations.summary import run_up, strongest
from sbl_cli.results.result import Result
from sbl_cli.results.table import aligned, shown, title
from sbl_cli.results.text import counted, printable

MOST_TRACKS = 40
_MOST_LIVE, _MOST_ORDERS, _SPEEDS = 4, 10, 12

_RUN_UP = 1.1
"""The ratio of the highest speed to the lowest from which levels are shown against speed."""


def track_table(result: Result) -> str:
    tracks, header, digits = result.tracks, result.header, _digits(result)
    assert tracks is not None and result.row is not None
    chosen = strongest(tracks, MOST_TRACKS)
    text = [f"{title(result, result.count)}, {counted(len(tracks['track']), 'track')}"]
    if len(chosen):
        track = {name: column[chosen] for name, column in tracks.items()}
        columns = {"track": shown(track["track"], "d")}
        if result.row.any():
            columns["row"] = shown(result.row[track["first"]], "d")
        if "order" in track:
            columns["order"] = shown(track["order"], ".0f")
        columns |= {f"{name} ({header.time_unit})": shown(track[name], ".8g") for name in ("start", "end")}
        columns["frames"] = shown(track["frames"], "d")
        columns[f"frequency ({header.frequency_unit})"] = shown(track["frequency"], digits)
        columns |= {name: shown(track[key], digits) for name, key in (("lowest", "low"), ("highest", "high"))}
        columns["amplitude" + f" ({header.amplitude_unit})" * bool(header.amplitude_unit)] = shown(
            track["amplitude"], "#.4g"
        )
        columns["level (dB)"] = shown(20 * np.log10(track["amplitude"]), "z.1f")
        text += aligned(columns)
    if more := len(tracks["track"]) - len(chosen):
        text.append(f"... and {counted(more, 'weaker track')}; --csv or --json prints every line")
    return "".join(line + "\n" for line in [*text, *_against_speed(result)])


def live_rows(result: Result) -> str:
    """A row for each frame, with its strongest lines."""
    header, digits, text = result.header, _digits(result), []
    assert result.start is not None
    for index, start in enumerate(result.start.tolist()):
        lines = result.lines_of(index)
        cells = [f"{start / (header.sample_rate or 1.0):10.8g} {header.time_unit}"]
        for k in np.sort(np.argsort(-lines["amplitude"])[:_MOST_LIVE]):
            if "atom" in lines:
                place = f"atom {lines['atom'][k]}:"
            else:
                place = f"track {lines['track'][k]}: {lines['frequency'][k]:{digits}} {header.frequency_unit}"
            cells.append(f"{place} {20 * np.log10(lines['amplitude'][k]):z.1f} dB")
        if (more := len(lines["index"]) - _MOST_LIVE) > 0:
            cells.append(f"and {more:,} more")
        text.append(printable("   ".join(cells if len(cells) > 1 else [*cells, "no lines"])) + "\n")
    return "".join(text)


def speeds(result: Result) -> np.ndarray | None:
    """Each frame's fundamental, if that changes enough for the recording to be a run-up or a run-down."""
    if result.distortion is None:
        return None
    speed = np.asarray(result.distortion["fundamental"])
    known = abs(speed[np.isfinite(speed)] - result.header.centre_frequency)
    return speed if len(known) > 2 and np.quantile(known, 0.9) > _RUN_UP * np.quantile(known, 0.1) else None


def main_orders(result: Result, speed: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of the orders that are in the most frames."""
    orders = run_up(result.lines, speed)
    return {order: orders[order] for order in sorted(sorted(orders, key=lambda k: -len(orders[k]))[:_MOST_ORDERS])}


def _against_speed(result: Result) -> list[str]:
    if (speed := speeds(result)) is None or not (orders := main_orders(result, speed)):
        return []
    lines, count = result.lines, min(_SPEEDS, np.isfinite(speed).sum() // 2)
    edges = np.histogram_bin_edges(lines["fundamental"][np.concatenate(list(orders.values()))], count)
    columns = {f"fundamental ({result.header.frequency_unit})": shown((edges[1:] + edges[:-1]) / 2, _digits(result))}
    for order, rows in orders.items():
        peak = np.zeros(count)
        np.maximum.at(peak, np.digitize(lines["fundamental"][rows], edges[1:-1]), lines["amplitude"][rows])
        columns[f"order {order}"] = [f"{20 * np.log10(value):z.1f}" if value else "" for value in peak]
    return ["", "each order's highest level (dB) against speed", *aligned(columns)]


def _digits(result: Result) -> str:
    """The format that shows a hundredth of a bin."""
    return f"z.{max(0, int(np.ceil(-np.log10(result.bin_width / 100))))}f"
