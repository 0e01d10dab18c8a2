"""Lists of things of which each signal of a batch has its own number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.frozen import frozen
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import DECAY, DRIFT, FREQUENCY, PARAMETERS, widened


class Columns:
    """A dataclass whose fields are arrays with the same first axis."""

    def take(self, which: Array) -> Self:
        return type(self)(**{name: values[which] for name, values in vars(self).items()})

    def put(self, which: Array, other: Self) -> None:
        for name, values in vars(self).items():
            values[which] = getattr(other, name)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = vars(parts[0])
        xp: Any = namespace(next(iter(names.values())))
        return cls(**{name: xp.concatenate([getattr(part, name) for part in parts]) for name in names})


class Listed(Columns):
    """Columns of which `row` says whose each entry is."""

    row: Array

    def among(self, wanted: Array) -> Self:
        """The entries of the (B,) `wanted` signals, which are numbered anew."""
        own = self.take(wanted[self.row])
        return type(self)(**vars(own) | {"row": (wanted.cumsum() - 1)[own.row]})


def counts(row: Array, count: int) -> Array:
    """(count,) how many entries of a list are each signal's."""
    xp = namespace(row)
    return scatter_sums(xp.ones(len(row)), row, count).astype(int) if len(row) else xp.zeros(count, int)


def padded(row: Array, count: int) -> tuple[Array, Array]:
    """For a list with ascending `row`s, the (count, most) places of each signal's entries, and which are its own."""
    xp = namespace(row)
    starts = xp.searchsorted(row, xp.arange(count + 1))
    places = starts[:-1, None] + xp.arange(int((starts[1:] - starts[:-1]).max()) if count else 0)
    used = places < starts[1:, None]
    return places * used, used


def marked(places: Array, marks: Array) -> tuple[Array, Array]:
    """The (T, K) places that are marked, moved to the front and cut to the most that any row has; and their marks."""
    if not marks.size:
        return places, marks
    xp = namespace(places)
    order = xp.argsort(~marks, axis=1, kind="stable")[:, : int(marks.sum(axis=1).max())]
    return xp.take_along_axis(places, order, axis=1), xp.take_along_axis(marks, order, axis=1)


@frozen
class LineSet(Listed):
    """row: (K,). lines: (K, 3), in any order."""

    row: Array
    lines: Array

    @classmethod
    def of(cls, row: Array, lines: Array) -> LineSet:
        return cls(row, widened(lines, PARAMETERS))

    def groups(self, problem: Problem, among: Array) -> Iterator[tuple[Array, Array]]:
        """Signals, of those marked in `among`, with equally many lines and parameters, and their ascending lines."""
        xp = problem.xp
        bins = problem.wrap(self.lines[:, FREQUENCY])
        order = xp.lexsort(xp.stack([bins, self.row]))
        row, lines = self.row[order], self.lines[order]
        lines[:, FREQUENCY] = bins[order]
        starts = xp.searchsorted(row, xp.arange(len(problem) + 1))
        last = xp.full(len(problem), problem.shape.last)
        for parameter in (DECAY, DRIFT):
            last[row[~xp.isnan(lines[:, parameter])]] = parameter
        kinds = (starts[1:] - starts[:-1]) * PARAMETERS + last
        for kind in sorted(set(to_host(kinds[among].astype(xp.int32)).tolist())):
            rows = xp.flatnonzero(among & (kinds == kind))
            yield rows, lines[:, : kind % PARAMETERS + 1][starts[rows, None] + xp.arange(kind // PARAMETERS)]
