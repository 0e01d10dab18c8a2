"""What is kept of the broad components and the baseline, so that their waveforms can be rebuilt."""

from __future__ import annotations

from dataclasses import replace
from math import pi

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.handover import OnHost
from sbl_cli.frozen import frozen
from sbl_cli.lines.background.bumps import Bump
from sbl_cli.lines.evidence import broad
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem


@frozen
class Processes(Columns, OnHost):
    """Gaussian processes, on the host, in bins and the batch's scale.

    frequency: that of the table's row which it belongs to. A `baseline` may have no row.
    centre, width, tail: f₀, 2h and ν of its spectrum. height: the spectrum's peak over the noise.
    noise: the RMS amplitude that the noise has in one bin there.
    window: the bins that its atoms were fitted to; 0 for a bump of the floor, whose atoms are all zero.
    bins: (P, ATOMS + 1). amplitudes: (P, L, ATOMS + 1) posterior means. The last atom is its steady carrier, if any.
    """

    row: Array
    frequency: Array
    baseline: Array
    centre: Array
    width: Array
    tail: Array
    height: Array
    noise: Array
    window: Array
    bins: Array
    amplitudes: Array

    @classmethod
    def of_humps(
        cls, problem: Problem, humps: Humps, frequency: Array, baseline: Array, bins: Array, amplitudes: Array
    ) -> Processes:
        """problem: a signal for each hump. bins, amplitudes: with the carriers, and with phases at the first sample."""
        xp, centre = problem.xp, problem.wrap(humps.centre)
        columns = {
            "row": humps.row,
            "frequency": frequency,
            "baseline": baseline,
            "centre": centre,
            "width": 2 * humps.half_width,
            "tail": xp.exp(humps.parameters[:, broad.TAIL]),
            "height": xp.exp(humps.parameters[:, broad.POWER]) / (humps.half_width * humps.noise),
            "noise": xp.sqrt(humps.noise / problem.mass) / problem.per_sample,
            "window": 1.0 * humps.window,
            "bins": bins + (centre - humps.centre)[:, None],
            "amplitudes": amplitudes,
        }
        return cls(**{name: to_host(values) for name, values in columns.items()})

    @classmethod
    def of_bumps(cls, problem: Problem, bumps: list[Bump], frequency: np.ndarray | None = None) -> Processes:
        """Each as a Lorentzian of its width and power. frequency: of their rows, if those are not their own."""
        row, centre, width, power, base = (
            np.array([getattr(bump, name) for bump in bumps]) for name in ("row", "centre", "width", "power", "base")
        )
        centre, atoms = to_host(problem.fold(problem.xp.asarray(centre))), broad.ATOMS + 1
        return cls(
            row=row,
            frequency=centre if frequency is None else frequency,
            baseline=np.zeros(len(row), bool),
            centre=centre,
            width=width,
            tail=np.ones(len(row)),
            height=2 * power / (pi * width * base),
            noise=np.sqrt(base / to_host(problem.mass)[row]) / problem.per_sample,
            window=np.zeros(len(row)),
            bins=centre[:, None] + np.zeros(atoms),
            amplitudes=np.zeros((len(row), problem.snapshots, atoms), complex),
        )

    def among(self, rows: Array) -> Processes:
        """With the numbers that its signals, which are those `rows`, have in a larger batch."""
        return replace(self, row=to_host(rows)[self.row])
