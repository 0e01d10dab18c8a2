"""The level that a line is judged against: the floor, and the broad components above it."""

from __future__ import annotations

from dataclasses import replace

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen
from sbl_cli.lines.evidence.broad import WINDOWS, Spectra
from sbl_cli.lines.evidence.floor import Floor
from sbl_cli.lines.evidence.score import KNOWN
from sbl_cli.lines.model.cells import CELL, Cells, cells_of
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.rounding import least_loss
from sbl_cli.lines.model.shapes import FREQUENCY, footprint

FAINT = 4.0
"""The least ratio to its surroundings at which a bump of the floor may be a component, such as a weak sweep."""

_BROAD_DOF = 12.0
"""How well a broad component's skirts are known: by the 32 or more bins around it, less those that it fills."""


@frozen
class Background:
    """What stays fixed while lines are searched for. A part is None where no signal has it."""

    floor: Floor | None = None
    humps: Spectra | None = None

    def take(self, rows: Array) -> Background:
        return Background(self.floor and self.floor.take(rows), self.humps and self.humps.take(rows))

    def floor_under(self, problem: Problem, lines: Array, rows: Array | None = None) -> Array:
        """(T, K or 1) the floor at the (T, K, P) lines of those signals, or all; infinite where the noise is white."""
        xp, floor = problem.xp, self.floor
        rows = xp.arange(len(lines)) if rows is None else rows
        if floor is None:
            return xp.full((len(rows), 1), xp.inf)
        level = floor.level[rows[:, None], cells_of(problem).cell_at(problem.fold(lines[..., FREQUENCY]))]
        return xp.where(floor.coloured[rows, None], level, xp.inf)


@frozen
class Noise:
    """variance, dof: (B,) the white level, and the complex degrees of freedom that measure it."""

    problem: Problem
    variance: Array
    dof: Array
    background: Background

    @classmethod
    def of(cls, problem: Problem, rss: Array, lines: Array | int, background: Background) -> Noise:
        xp = problem.xp
        if problem.known_noise is not None:
            variance, dof = problem.known_noise, xp.full(len(problem), KNOWN)
        else:
            dof = problem.dof(lines)
            variance = rss / dof
        return cls(problem, xp.maximum(variance, problem.least_noise), dof, background)

    @property
    def layout(self) -> Cells:
        return cells_of(self.problem)

    @property
    def white(self) -> bool:
        return self.background.floor is None and self.background.humps is None

    @property
    def coloured(self) -> Array:
        """(B,) where the floor takes the place of the white level."""
        floor = self.background.floor
        return self.problem.xp.zeros(len(self.variance), bool) if floor is None else floor.coloured

    @property
    def bumpy(self) -> Array:
        """(B,) where the floor varies enough to hold a component."""
        floor = self.background.floor
        if floor is None:
            return self.coloured
        return floor.coloured & (floor.level.max(axis=1) > FAINT * floor.level.min(axis=1))

    def rounding_peaks(self, problem: Problem, rss: Array) -> Array:
        """(B,) the energy up to which a peak of the residual may be rounding error.

        Where a fifth of the floor is lower than that error would be as noise, nothing in `rss` has dithered it. The
        rest may be the skirts of a tone that stops; and in dithered records a floor dips so low in far fewer cells.
        """
        if (floor := self.background.floor) is not None:
            rss = rss * ~(floor.coloured & ((floor.level < problem.least_noise[:, None]).mean(axis=1) > 0.2))
        return least_loss(problem, rss[:, None])[:, 0]

    def floor_at(self, rows: Array, bins: Array) -> tuple[Array, Array]:
        """The floor and its degrees of freedom, for rows and frequencies that broadcast together."""
        floor, xp = self.background.floor, namespace(bins)
        if floor is None:
            return self.variance[rows], self.dof[rows]
        cell, coloured = self.layout.cell_at(self.problem.fold(bins)), floor.coloured[rows]
        level = xp.where(coloured, floor.level[rows, cell], self.variance[rows])
        return level, xp.where(coloured, xp.minimum(floor.dof[rows, cell], self.dof[rows]), self.dof[rows])

    def floor_differs(self, earlier: Background, factor: Array) -> Array:
        """(B,) whether it does, at any frequency, by more than twice its standard error and by that (B,) factor."""
        xp = self.problem.xp
        if earlier.floor is None and self.background.floor is None:
            return xp.zeros(len(self.variance), bool)
        (new, dof), (old, _) = self.floor_in_cells(), replace(self, background=earlier).floor_in_cells()
        return (xp.log(new / old) ** 2 > xp.maximum(4 / dof, xp.log(factor[:, None]) ** 2)).any(axis=1)

    def floor_in_cells(self) -> tuple[Array, Array]:
        """(B, C or 1) each."""
        xp = self.problem.xp
        return self.floor_at(xp.arange(len(self.variance))[:, None], xp.asarray(self.layout.centres))

    def at(self, rows: Array, bins: Array, *, as_left: bool = False) -> tuple[Array, Array]:
        """The same for the whole level. as_left: without the broad components that the samples no longer hold."""
        level, dof = self.floor_at(rows, bins)
        if (humps := self.background.humps) is None:
            return level, dof
        there = humps.take((rows, self.layout.bin_at(self.problem.fold(bins))))
        # The floor was measured in proportion to the skirts, so it also mends skirts that are too low or too high.
        broad = namespace(bins).maximum(there.level * there.subtracted, level * (there.ratio - 1))
        broad = broad * ~there.subtracted if as_left else broad
        share = broad / (level + broad)
        return level + broad, dof / ((1 - share) ** 2 + dof * share**2 / _BROAD_DOF)

    def stiff_at(self, rows: Array, bins: Array) -> Array:
        """The floor without any bump that a window could hold: its morphological opening, on each side of zero."""
        floor, xp = self.background.floor, namespace(bins)
        if floor is None:
            return self.variance[rows]
        cell, reach = self.layout.cell_at(self.problem.fold(bins)), WINDOWS[-1] // CELL // 2
        split, last = self.layout.sides[-1].start or 0, len(self.layout.centres) - 1
        low, high = xp.where(cell < split, 0, split)[..., None], xp.where(cell < split, split - 1, last)[..., None]
        around = xp.minimum(xp.maximum(cell[..., None] + xp.arange(-2 * reach, 2 * reach + 1), low), high)
        levels = floor.level[rows[..., None], around]
        for shift in (1, *(2**k for k in range(reach.bit_length()))):  # the least of each 2·reach + 1 cells
            levels = xp.minimum(levels[..., shift:], levels[..., :-shift])
        return xp.where(floor.coloured[rows], levels.max(axis=-1), self.variance[rows])

    def under(self, rows: Array, lines: Array, *, as_left: bool = False) -> tuple[Array, Array]:
        """The same for (..., P) lines: the mean over each one's spectrum, whose skirts may reach far louder noise."""
        if self.white:
            return self.variance[rows], self.dof[rows]
        xp, bins = self.problem.xp, lines[..., FREQUENCY]
        level, dof = (part + 0 * bins for part in self.at(rows, bins, as_left=as_left))
        if lines.shape[-1] > 1 and bool((wide := ~xp.isnan(lines[..., 1:]).all(axis=-1)).any()):
            points = footprint(lines[wide], 32 if as_left else min(self.problem.length, 1024))
            own = self.at(xp.broadcast_to(rows, bins.shape)[wide][:, None], points, as_left=as_left)
            level[wide], dof[wide] = (part.mean(axis=-1) for part in own)
        return level, dof

    def under_all(self, lines: Array, *, as_left: bool = False) -> tuple[Array, Array]:
        """For (B, K, P) lines."""
        return self.under(namespace(lines).arange(len(lines))[:, None], lines, as_left=as_left)

    def take(self, rows: Array) -> Noise:
        return Noise(self.problem, self.variance[rows], self.dof[rows], self.background.take(rows))
