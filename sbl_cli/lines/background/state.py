"""What the search carries from one round to the next."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.segments import scatter_sums
from sbl_cli.lines.background import weights
from sbl_cli.lines.background.steps import Steps
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.evidence.floor import Floor
from sbl_cli.lines.evidence.noise import Background
from sbl_cli.lines.model.lineset import LineSet, padded
from sbl_cli.lines.model.problem import Problem


@dataclass
class State:
    """The signals that are still running, which are `rows` of the batch.

    given: their problem, with the weights that they came with. mix: as `tabulate` takes it.
    factors: (B, N or 1) robust weights. tapered: (B,). restarted: (B,) whether the pencil has had its turn.
    history: (B, rounds, 3) the lines, humps and sum of weights in each round. tried: as in `regions.untried`.
    glitches: (B, 1, N) the errors of the samples that were mended.
    """

    rows: Array
    given: Problem
    mix: Array | None
    lines: LineSet
    humps: Humps
    floor: Floor | None
    steps: Steps
    factors: Array
    tapered: Array
    restarted: Array
    history: Array
    tried: set[Hashable] = field(default_factory=set)
    glitches: Array | None = None

    @classmethod
    def first(cls, rows: Array, problem: Problem, mix: Array | None, lines: LineSet, floor: Floor | None) -> State:
        xp, count = problem.xp, len(problem)
        humps, factors = Humps.none(xp, problem.samples.shape[1]), xp.ones((count, 1))
        never, history = xp.zeros(count, bool), xp.zeros((count, 0, 3))
        tapered = weights.leaks(problem, floor, ~never, problem.samples.__getitem__)
        return cls(rows, problem, mix, lines, humps, floor, Steps.none(count), factors, tapered, never, history)

    def weighted(self) -> Problem:
        """The problem under its present weights, and without its steps and glitches."""
        given, factors = self.given, self.factors[:, None]
        if self.glitches is not None:
            given = given.with_samples(given.samples - self.glitches)
            if given.weights is not None:
                filled = given.xp.where((self.glitches != 0) & (given.weights == 0), 1, given.weights)
                given = replace(given, weights=filled, mass=filled.sum(axis=(1, 2)))
        if self.steps.sizes.any():
            given = given.with_samples(given.samples - self.steps.waveform(given))
        if bool(self.tapered.any()):
            given = replace(given, tapered=self.tapered)
            factors = factors * given.taper
        if not bool((factors == 1).all()):
            whole = given.all_weights * factors
            given = replace(given, weights=whole, mass=whole.sum(axis=2).mean(axis=1))
        return given if given.groups is None else given.with_samples(given.levelled(given.samples))

    def for_lines(self) -> tuple[Problem, Background]:
        """The same without its humps too, and the levels that its lines are judged against."""
        whole, humps = self.weighted(), self.humps
        if not len(humps):
            return whole, Background(self.floor)
        samples = whole.samples - humps.waveform(whole, *padded(humps.row, len(whole)))
        count = whole.count - scatter_sums(humps.dof, humps.row, len(whole)) / whole.per_sample
        return replace(whole, samples=samples, count=count), Background(self.floor, humps.on_axis(whole))

    def forget(self, fresh: Array) -> None:
        """Drop the components, floor and weights of the signals that are marked."""
        self.lines, self.humps = self.lines.take(~fresh[self.lines.row]), self.humps.take(~fresh[self.humps.row])
        self.factors, self.tapered = self.given.xp.where(fresh[:, None], 1, self.factors), self.tapered & ~fresh
        self.floor = self.floor and replace(self.floor, coloured=self.floor.coloured & ~fresh)

    def adopt(self, row: int, lines: Array, floor: Floor | None) -> None:
        """Give one signal those lines, and the floor that was measured for it alone."""
        xp = self.given.xp
        tapered = self.tapered
        self.forget(xp.arange(len(self.rows)) == row)
        self.tapered = tapered
        self.lines = LineSet.join([self.lines, LineSet(xp.full(len(lines), row), lines)])
        if self.floor and floor:
            self.floor.put(slice(row, row + 1), floor)

    def keep(self, wanted: Array) -> None:
        rows = self.given.xp.flatnonzero(wanted)
        self.lines, self.humps = self.lines.among(wanted), self.humps.among(wanted)
        self.given, self.floor = self.given.take(rows), self.floor and self.floor.take(rows)
        self.steps = self.steps.take(to_host(rows))
        for name in ("rows", "mix", "factors", "tapered", "restarted", "history", "glitches"):
            setattr(self, name, None if (values := getattr(self, name)) is None else values[rows])
