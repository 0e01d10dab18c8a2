"""Cut estimates into runs of signals, and join them again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from sbl_cli.analysis.estimates import Estimates


def array(*dimensions: str, large: bool = False, **default: Any) -> Any:
    """A dataclass field that holds an array on those dimensions. A `large` one is kept only with the spectrum."""
    return field(metadata={"dimensions": dimensions, "large": large}, **default)


def along(kind: Any, first: str | None) -> dict[str, tuple[str, ...]]:
    """The dimensions of a dataclass's arrays with a row for each "signal" or "line", or, for None, of all others."""
    arrays = {entry.name: entry.metadata["dimensions"] for entry in fields(kind) if entry.metadata}
    rows = {name: axes[0] if axes[0] in ("signal", "line") else None for name, axes in arrays.items()}
    return {name: axes for name, axes in arrays.items() if rows[name] == first}


def take[Kind: "Estimates"](whole: Kind, start: int, stop: int) -> Kind:
    """Signals `start` up to `stop`, numbered from 0."""
    lines = slice(*np.searchsorted(whole.lines["index"], [start, stop]))
    changes: dict[str, Any] = {name: getattr(whole, name)[start:stop] for name in _present(whole, "signal")}
    changes |= {name: getattr(whole, name)[lines] for name in _present(whole, "line")}
    changes["lines"] = {name: column[lines] for name, column in whole.lines.items()}
    changes["lines"]["index"] = changes["lines"]["index"] - start
    if processes := whole.processes:
        own = slice(*np.searchsorted(processes["index"], [start, stop]))
        processes = {name: column[own] for name, column in processes.items()}
        changes["processes"] = processes | {"index": processes["index"] - start} if own.stop > own.start else None
    changes["failures"] = {row - start: reason for row, reason in whole.failures.items() if start <= row < stop}
    if truth := getattr(whole, "truth", None):
        changes["truth"] = replace(
            truth, **{name: getattr(truth, name)[start:stop] for name in _present(truth, "signal")}
        )
    return replace(whole, **changes)


def join[Kind: "Estimates"](parts: Sequence[Kind]) -> Kind:
    head = parts[0]
    if len(parts) == 1:
        return head
    firsts = np.cumsum([0] + [len(part.iterations) for part in parts[:-1]]).tolist()
    numbered = list(zip(firsts, parts, strict=True))
    changes: dict[str, Any] = _joined(parts, _present(head, "signal") + _present(head, "line"))
    changes["lines"] = _stacked([(first, part.lines) for first, part in numbered])
    changes["processes"] = _stacked([(first, part.processes) for first, part in numbered if part.processes]) or None
    changes["failures"] = {first + row: reason for first, part in numbered for row, reason in part.failures.items()}
    if truth := getattr(head, "truth", None):
        changes["truth"] = replace(truth, **_joined([vars(part)["truth"] for part in parts], _present(truth, "signal")))
    return replace(head, device=devices(part.device for part in parts), **changes)


def devices(names: Iterable[str]) -> str:
    """The workers of a cluster, and the halves of a resumed run, may differ in their device."""
    return ",".join(sorted(set(names)))


def without_spectrum[Kind: "Estimates"](whole: Kind) -> Kind:
    dropped: dict[str, Any] = {entry.name: None for entry in fields(whole) if entry.metadata.get("large")}
    return replace(whole, frequency=np.empty(0), **dropped)


def _stacked(tables: list[tuple[int, dict[str, np.ndarray]]]) -> dict[str, np.ndarray]:
    """Each table comes with the number of its first signal."""
    return {
        name: np.concatenate([table[name] + first if name == "index" else table[name] for first, table in tables])
        for name in (tables[0][1] if tables else ())
    }


def _present(whole: object, first: str) -> list[str]:
    return [name for name in along(whole, first) if getattr(whole, name) is not None]


def _joined(parts: Sequence[object], names: Iterable[str]) -> dict[str, Any]:
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
