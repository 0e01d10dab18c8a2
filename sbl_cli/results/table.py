"""The table that people read."""

from __future__ import annotations

import math

import numpy as np

from sbl_cli.analysis.rows import take
from sbl_cli.results.harmonic_table import harmonic_columns, harmonic_notes
from sbl_cli.results.result import Result
from sbl_cli.results.text import counted, printable, with_error

MOST_SIGNALS = 1000
"""Nobody reads more of one recording in a table; JSON, CSV and the result file hold them all."""

_MARKS = {
    "unresolved": "too close to a neighbour for the two to be told apart surely",
    "impure": "not a steady tone; it drifts, decays or is modulated",
    "decaying": "its amplitude is the RMS over the record",
    "drifting": "its frequency is the mean over the record",
    "broad": "it wanders, is modulated or is driven by noise; the row has its mean frequency and RMS amplitude",
    "trend": "the level changes slowly; the row has its mean",
}


def table(result: Result, first: int = 0, total: int | None = None) -> str:
    """The lines of `result`, which holds the signals from `first` on of a recording of `total`."""
    total = total or result.count
    if first >= MOST_SIGNALS:
        return ""
    result = take(result, 0, MOST_SIGNALS - first)
    text = [title(result, total)] if first == 0 else []
    if len(result.lines["index"]):
        marks = _marks(result)
        words = [", ".join(mark for mark in marks if marks[mark][row]) for row in range(len(result.lines["index"]))]
        text += aligned((_places(result, first) if total > 1 else {}) | _measures(result) | {"": words})
        text += [f"{mark}: {meaning}" for mark, meaning in _MARKS.items() if mark in marks and marks[mark].any()]
        text += harmonic_notes(result, first, total > 1)
    text += _baseline(result) + _by_group(result) if total == 1 else []
    if total > 1 and (empty := result.count - len(set(result.lines["index"].tolist()) | result.failures.keys())):
        text.append(f"no lines in {empty:,} of signals {first} to {first + result.count - 1}")
    if first + result.count == MOST_SIGNALS < total:
        text.append(f"... and {counted(total - MOST_SIGNALS, 'more signal')}; --csv or --json prints them all")
    return "".join(line + "\n" for line in text)


def _baseline(result: Result) -> list[str]:
    """Of one signal: where its level jumps, and where its ringing starts."""
    text, unit = [], result.header.time_unit
    if result.steps is not None and result.step_sizes is not None:
        jumps = zip(result.steps[0].tolist(), result.step_sizes[0].tolist(), strict=True)
        text += [f"step: the level jumps by {size:.4g} at {time:.8g} {unit}" for time, size in jumps if time >= 0]
    if result.onset is not None and result.onset[0] > 0:
        text.append(f"onset: the ringing starts at {result.onset[0]:.8g} {unit}; amplitudes and phases refer to that")
    return text


def title(result: Result, total: int) -> str:
    header = result.header
    name = printable(header.source + (f" ({header.name})" if header.name else ""))
    samples = counted(header.length, "real sample" if header.real else "complex sample")
    if result.snapshot_amplitudes is not None:
        samples += f" × {counted(result.snapshot_amplitudes.shape[1], 'snapshot')}"
    if total > 1:
        return f"{name}: {counted(total, 'signal' if result.start is None else 'frame')} of {samples}"
    lines = counted(len(result.lines["index"]), "line" if header.dictionary is None else "atom")
    work = f"{counted(int(result.iterations[0]), 'iteration')} on {result.device}"
    return f"{name}: {lines} in {samples}, noise variance {result.noise_variance[0]:.3g}, {work}"


def _by_group(result: Result) -> list[str]:
    if result.extra_noise is None:
        return []
    if result.group_names is None or result.group_offsets is None:
        return [f"extra noise beside the error bars: {result.extra_noise[0, 0]:.3g}"]
    groups = zip(result.group_names.tolist(), result.group_offsets[0, 0], result.extra_noise[0], strict=True)
    return [f"group {printable(name.decode())}: offset {level:.4g}, extra noise {s:.3g}" for name, level, s in groups]


def _places(result: Result, first: int) -> dict[str, list[str]]:
    rows = result.lines["index"]
    columns = {"signal" if result.start is None else "frame": shown(rows + first, "d")}
    if result.start is not None and result.row is not None:
        if result.row.any():
            columns["row"] = shown(result.row[rows], "d")
        columns["start"] = shown(result.start[rows], "d")
        if result.start_time is not None:
            columns[f"time ({result.header.time_unit})"] = shown(result.start_time[rows], ".8g")
        elif rate := result.header.sample_rate:
            columns[f"time ({result.header.time_unit})"] = shown(result.start[rows] / rate, ".8g")
    return columns


def _measures(result: Result) -> dict[str, list[str]]:
    lines, header = result.lines, result.header
    time = header.time_unit

    def measured(name: str) -> list[str]:
        return _with_errors(lines[name], lines[f"{name}_std"], np.isfinite(lines[name]))

    if "atom" in lines:
        columns = {"atom": shown(lines["atom"], "d")}
    else:
        columns = {f"frequency ({header.frequency_unit})": measured("frequency")}
        speed = abs(lines["frequency"])
        if np.mean(speed < 0.1) > 0.5 or time not in ("s", "sample"):
            with np.errstate(all="ignore"):
                periods = _with_errors(1 / speed, lines["frequency_std"] / speed**2, speed > lines["frequency_std"])
            columns[f"period ({time})"] = periods
    unit = f" ({header.amplitude_unit})" if header.amplitude_unit else ""
    signs = lines["phase_std"] == 0  # an offset or a real weight, whose phase is 0 or π
    if header.settings.joint:  # each snapshot has a phase of its own
        columns["RMS amplitude" + unit] = measured("amplitude")
    elif "atom" in lines and signs.all():
        columns["weight"] = _with_errors(lines["amplitude"] * np.cos(lines["phase"]), lines["amplitude_std"])
    else:
        columns["amplitude" + unit] = measured("amplitude")
        phase = np.where(signs, lines["phase"].round(4), lines["phase"].round(12))
        columns["phase (rad)"] = _with_errors(phase + 0.0, lines["phase_std"])
    if _needs(lines, "decay"):
        columns |= {f"decay (1/{time})": measured("decay"), "Q": shown(lines["q"], ".4g")}
    if _needs(lines, "drift"):
        columns[f"drift ({header.frequency_unit}/{time})"] = measured("drift")
    if "width" in lines and np.isfinite(width := np.where(lines["frequency_std"] > 0, lines["width"], np.nan)).any():
        columns[f"width ({header.frequency_unit})"] = shown(width, ".2g")
    columns["SNR (dB)"] = shown(lines["snr_db"], ".1f")
    if _needs(lines, "alias"):
        columns |= {"alias": shown(lines["alias"], ".7g"), "its chance": shown(lines["alias_probability"], ".0%")}
    return columns | harmonic_columns(result)


def _needs(lines: dict[str, np.ndarray], name: str) -> bool:
    return name in lines and bool(np.isfinite(lines[name]).any())


def _marks(result: Result) -> dict[str, np.ndarray]:
    """The rows that get each mark. An impure line is marked by its shape, where the result has shapes."""
    lines = result.lines
    if "shape" not in lines:  # atoms, or a result from before shapes
        return {mark: lines[mark] for mark in _MARKS if mark in lines}
    shape = np.where((lines["shape"] == "broad") & (lines["frequency_std"] == 0), "trend", lines["shape"])
    return {"unresolved": lines["unresolved"]} | {mark: lines["impure"] & (shape == mark) for mark in list(_MARKS)[2:]}


def shown(values: np.ndarray, form: str) -> list[str]:
    return [format(value, form) if math.isfinite(value) else "" for value in values.tolist()]


def _with_errors(values: np.ndarray, stds: np.ndarray, wanted: np.ndarray | bool = True) -> list[str]:
    rows = zip(values.tolist(), stds.tolist(), np.broadcast_to(wanted, values.shape), strict=True)
    pairs = [with_error(value, std) if kept else ("", "") for value, std, kept in rows]
    width = max(len(std) for _, std in pairs)
    return [f"{value} ± {std:<{width}}" if value else "" for value, std in pairs]


def aligned(columns: dict[str, list[str]]) -> list[str]:
    padded = []
    for heading, cells in columns.items():
        cells = [printable(heading), *cells]
        width = max(map(len, cells))
        padded.append([cell.rjust(width) for cell in cells] if heading else cells)
    return ["   ".join(row).rstrip() for row in zip(*padded, strict=True)]
