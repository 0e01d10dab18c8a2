"""Analyse a chunk on a GPU, in as few parts as its memory allows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.rows import join
from sbl_cli.analysis.signals import Signals
from sbl_cli.devices.gpu import free_bytes, out_of_memory, release, selected
from sbl_cli.errors import DeviceError
from sbl_cli.limits import FEW_TIMES

_GPU_BYTES_PER_GRID_POINT = 140
_GPU_BYTES_PER_SAMPLE = 400  # of each snapshot
_GPU_BYTES_PER_MATRIX_ENTRY = 100  # N×N at uneven times, and N×M with a dictionary

_SHARE = 0.8
"""Of the free memory. The rest is for the libraries' work areas, and the pool's gaps."""


def on_gpu(device: str, signals: Signals, grid_size: int, work: Callable[[Any, Signals], Estimates]) -> Estimates:
    """`work(cupy, part)` for consecutive parts of the chunk. A part that runs out of memory is halved."""
    count = len(signals.samples)
    parts: list[Estimates] = []
    with selected(device) as xp:
        fitting = max(int(_SHARE * free_bytes(xp) / bytes_per_signal(signals, grid_size)), 1)
        size, done = _even_share(count, fitting), 0
        while done < count:
            size = min(size, count - done)
            try:
                parts.append(work(xp, replace(signals, samples=signals.samples[done : done + size])))
                done += size
                continue
            except Exception as error:  # the libraries' errors share no other base
                if not out_of_memory(error):
                    raise
            # Only here is the traceback gone, and with it the arrays of the attempt.
            release(xp)
            if size == 1:
                raise DeviceError(
                    f"one signal needs more than the {free_bytes(xp) / 1e9:,.2f} GB that is free on {device};"
                    " take less at a time with --band or --frame, lower --oversample, or use --device cpu"
                )
            size = _even_share(count - done, size // 2)
    return join(parts)


def bytes_per_signal(signals: Signals, grid_size: int) -> int:
    """About the most that one signal holds on the device. Gaps and crowds of lines can take more."""
    _, snapshots, n = signals.samples.shape
    columns = max(n, grid_size) if signals.dictionary is not None else n if signals.times is not None else 0
    columns = columns if signals.dictionary is not None or n <= FEW_TIMES else 0
    return grid_size * _GPU_BYTES_PER_GRID_POINT + n * (
        snapshots * _GPU_BYTES_PER_SAMPLE + columns * _GPU_BYTES_PER_MATRIX_ENTRY
    )


def host_work(signals: Signals) -> list[str]:
    """What the CPU does for this chunk even in a run on a GPU, as notes for the user."""
    stages = {
        "the band is cut out": signals.zoom is not None,
        "the significant atoms are chosen": signals.dictionary is not None,
    }
    return [f"{stage} on the CPU; the rest runs on the GPU" for stage, used in stages.items() if used]


def _even_share(count: int, most: int) -> int:
    """The size, up to `most`, that cuts `count` into the fewest parts with no small one left over."""
    return -(-count // -(-count // most))
