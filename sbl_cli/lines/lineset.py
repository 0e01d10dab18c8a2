"""The poles of a batch whose signals have different numbers of lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.lines.problem import Problem


@dataclass(frozen=True)
class LineSet:
    """poles: (B, widest), ascending in frequency, then padding. counts: (B,)."""

    poles: Array
    counts: Array

    @classmethod
    def of(cls, problem: Problem, row: Array, poles: Array) -> LineSet:
        """From a flat list in any order."""
        xp = problem.xp
        poles = problem.wrap(poles).astype(complex if problem.damped else float)
        order = xp.lexsort(xp.stack([poles.real, row]))
        row = row[order]
        starts = xp.searchsorted(row, xp.arange(len(problem) + 1))
        counts = starts[1:] - starts[:-1]
        padded = xp.zeros((len(problem), max(int(counts.max()), 1)), poles.dtype)
        padded[row, xp.arange(len(row)) - starts[row]] = poles[order]
        return cls(padded, counts)

    def used(self) -> Array:
        return namespace(self.counts).arange(self.poles.shape[1]) < self.counts[:, None]

    def flat(self) -> tuple[Array, Array]:
        row, place = namespace(self.counts).nonzero(self.used())
        return row, self.poles[row, place]

    def groups(self, among: Array) -> Iterator[tuple[Array, Array]]:
        """The rows, of those marked in `among`, that have the same number K of lines, and their (rows, K) poles."""
        xp = namespace(self.counts)
        for count in to_host(xp.unique(self.counts[among])).tolist():
            rows = xp.flatnonzero(among & (self.counts == count))
            yield rows, self.poles[rows, :count]
