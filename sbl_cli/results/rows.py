"""Cut estimates into runs of signals, and join them again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sbl_cli.estimates import Estimates
from sbl_cli.results.schema import LARGE, PER_SIGNAL, SHARED, TRUTH

Rows = TypeVar("Rows", bound=Estimates)


def take(whole: Rows, start: int, stop: int) -> Rows:
    """Signals `start` up to `stop`, numbered from 0."""
    lines = slice(*np.searchsorted(whole.lines["index"], [start, stop]))
    changes: dict[str, Any] = {name: getattr(whole, name)[start:stop] for name in _present(whole, PER_SIGNAL)}
    changes |= {name: getattr(whole, name)[lines] for name in _present(whole, ["snapshot_amplitudes"])}
    changes["lines"] = {name: column[lines] for name, column in whole.lines.items()}
    changes["lines"]["index"] = changes["lines"]["index"] - start
    changes["failures"] = {row - start: reason for row, reason in whole.failures.items() if start <= row < stop}
    if truth := getattr(whole, "truth", None):
        changes["truth"] = replace(truth, **{name: getattr(truth, name)[start:stop] for name in TRUTH})
    return replace(whole, **changes)


def join(parts: Sequence[Rows]) -> Rows:
    head = parts[0]
    if len(parts) == 1:
        return head
    firsts = np.cumsum([0] + [len(part.iterations) for part in parts[:-1]]).tolist()
    numbered = list(zip(firsts, parts, strict=True))
    changes: dict[str, Any] = _joined(parts, _present(head, [*PER_SIGNAL, "snapshot_amplitudes"]))
    changes["lines"] = {
        name: np.concatenate(
            [part.lines[name] + first if name == "index" else part.lines[name] for first, part in numbered]
        )
        for name in head.lines
    }
    changes["failures"] = {first + row: reason for first, part in numbered for row, reason in part.failures.items()}
    if truth := getattr(head, "truth", None):
        changes["truth"] = replace(truth, **_joined([vars(part)["truth"] for part in parts], TRUTH))
    return replace(head, device=devices(part.device for part in parts), **changes)


def devices(names: Iterable[str]) -> str:
    """The workers of a cluster, and the halves of a resumed run, may differ in their device."""
    return ",".join(sorted(set(names)))


def without_spectrum(whole: Rows) -> Rows:
    dropped: dict[str, Any] = dict.fromkeys(_present(whole, [*LARGE, *SHARED])) | {"frequency": np.empty(0)}
    return replace(whole, **dropped)


def _present(whole: Estimates, names: Iterable[str]) -> list[str]:
    return [name for name in names if getattr(whole, name, None) is not None]


def _joined(parts: Sequence[object], names: Iterable[str]) -> dict[str, Any]:
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
