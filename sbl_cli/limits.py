"""The largest problems that are accepted. Past a limit, work is refused before anything is allocated."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sbl_cli.errors import InputError

MAX_SAMPLES = 2**26
MAX_GRID = 2**30
MAX_DENSE_SAMPLES = 25_000
"""For dictionaries. Each iteration takes N³ operations, which here is minutes on one core."""

FEW_TIMES = 1024
"""Uneven times up to which the spectrum is exact, at N³ operations an iteration, and lines are added one at a time."""

# Slopes of whole commands' peak memory, for complex data.
BYTES_PER_GRID_POINT = 120
BYTES_PER_SAMPLE = 200  # of each snapshot: the samples, their residual and the solver's vectors
BYTES_PER_GAPPED_SAMPLE = 400
BYTES_PER_TIME = 1000
BYTES_PER_PAIR_OF_TIMES = 80
BYTES_PER_DICTIONARY_ENTRY = 48  # of the N×M atoms and of their N×N covariance

_LEAST_OVERSAMPLE = 10  # on a coarser grid the line fit sets the peak

_ALWAYS_FITS = 2**24  # not worth asking the system about, once for each of many small files


def check_size(
    name: str,
    *,
    samples: int,
    snapshots: int = 1,
    oversample: int = 16,
    atoms: int | None = None,
    uneven: bool = False,
    gaps: bool = False,
    plain: bool = False,
) -> None:
    """Raise InputError if one signal of this size is past a limit, or past the memory that is available.

    plain: count only the search for lines that stand apart, which needs no spectrum.
    """
    limit, scope, fix = MAX_SAMPLES, "", "take a part with --samples, or use --band or --frame"
    if atoms is not None:
        limit, scope = MAX_DENSE_SAMPLES, " with a dictionary"
        fix = "take a part with --samples, and the same rows of the dictionary"
    grid = samples * oversample if atoms is None else atoms
    if samples > limit:
        raise InputError(f"{name} has {samples:,} samples per signal, and the limit{scope} is {limit:,}; {fix}")
    if grid > MAX_GRID:
        raise InputError(
            f"{name} needs a grid of {grid:,} points, and the limit is {MAX_GRID:,}; lower --oversample, {fix}"
        )
    needed = (
        (samples if plain else max(grid, samples * _LEAST_OVERSAMPLE)) * BYTES_PER_GRID_POINT
        + samples * snapshots * (BYTES_PER_SAMPLE + gaps * BYTES_PER_GAPPED_SAMPLE)
        + uneven * (samples * BYTES_PER_TIME + (samples <= FEW_TIMES) * samples**2 * BYTES_PER_PAIR_OF_TIMES)
        + (0 if atoms is None else samples * (samples + atoms)) * BYTES_PER_DICTIONARY_ENTRY
    )
    if shortage := memory_shortage(needed):
        raise InputError(f"{name} has {samples:,} samples per signal, which {shortage}; {fix}")


def memory_shortage(needed: int) -> str | None:
    """'would need ... and ... is available' if `needed` bytes do not fit, else None."""
    if needed <= _ALWAYS_FITS or needed <= (available := available_memory()):
        return None
    return f"would need about {needed / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB is available"


def available_memory() -> float:
    """Bytes that this process can still take: the least that the system, its rlimits and its cgroups allow."""
    if sys.platform != "linux":
        import psutil

        return float(psutil.virtual_memory().available)
    return max(0, min([_counters("/proc/meminfo").get("MemAvailable", math.inf), *_rlimit_room(), *_cgroup_room()]))


def _rlimit_room() -> Iterator[int]:
    import resource

    used = _counters("/proc/self/status")
    for limit, counter in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        cap = resource.getrlimit(limit)[0]
        if cap != resource.RLIM_INFINITY:
            yield cap - used.get(counter, 0)


def _cgroup_room(membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """Room under each cap from this process's group up to the root. Cached files count as free."""
    for line in _lines(membership):
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        cap, held = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        inner = Path(group.lstrip("/"))
        for folder in (mount / controllers / level for level in (inner, *inner.parents)):
            for value in filter(str.isdigit, _lines(folder / cap)):
                yield int(value) - _counters(folder / "memory.stat").get(held, 0)


def _counters(path: str | Path) -> dict[str, int]:
    """The 'name value [kB]' lines of a kernel file, in bytes."""
    rows = (line.split() for line in _lines(Path(path)))
    return {
        row[0].rstrip(":"): int(row[1]) * (1024 if row[-1] == "kB" else 1)
        for row in rows
        if len(row) > 1 and row[1].isdigit()
    }


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="replace").splitlines()
    return []
