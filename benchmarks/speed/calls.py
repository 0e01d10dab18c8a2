"""The Python calls that are timed. Each imports only what it uses, so that its peak memory is its own."""

from __future__ import annotations

import io
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import sbl_cli


def estimate(path: Path, **options: Any) -> list[np.ndarray]:
    """Each signal's frequencies, or atoms."""
    result = sbl_cli.estimate(path, **options)
    ends = np.searchsorted(result.lines["index"], np.arange(1, result.count))
    return np.split(result.lines["atom" if "dictionary" in options else "frequency"], ends)


def peer(method: Callable[..., np.ndarray], path: Path, lines: int, noise: float) -> list[np.ndarray]:
    return [method(signal, lines, noise) for signal in np.atleast_2d(np.load(path))]


def read(path: Path) -> None:
    from sbl_cli.readers import Selection, open_recording

    with open_recording(path, Selection()) as recording:
        np.array(recording.read(slice(0, recording.count), slice(0, recording.length)))


def plot(path: Path, format: str) -> None:
    from sbl_cli import plots

    plots.save(plots.draw(sbl_cli.load_result(path)), io.BytesIO(), format)


def stages(path: Path) -> dict[str, tuple[float, float]]:
    """Seconds in each stage of one estimate, and of those the seconds inside FFTs."""
    from sbl_cli.analysis import stages as analysis
    from sbl_cli.devices import fourier

    spent: Counter[str] = Counter()

    def counted(function: Callable[..., Any], name: str) -> Callable[..., Any]:
        def wrapper(*args: Any, **options: Any) -> Any:
            start, transforms = time.perf_counter(), spent["fft"]
            answer = function(*args, **options)
            spent[f"{name} fft"] += spent["fft"] - transforms
            spent[name] += time.perf_counter() - start
            return answer

        return wrapper

    watched = [(fourier, "_transform", "fft"), (analysis, "solve", "spectrum"), (analysis, "find_lines", "lines")]
    with ExitStack() as stack:
        for module, attribute, name in watched:
            stack.enter_context(patch.object(module, attribute, counted(getattr(module, attribute), name)))
        counted(sbl_cli.estimate, "all")(path)
    return {name: (spent[name], spent[f"{name} fft"]) for name in ("spectrum", "lines", "all")}
