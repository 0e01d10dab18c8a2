"""One signal's rows, in bins and the scale of its samples, as tied fits replace some of them."""

from __future__ import annotations

from dataclasses import replace
from math import pi

import numpy as np

from sbl_cli.lines.model.shapes import DRIFT, FREQUENCY
from sbl_cli.relations.families import Family
from sbl_cli.relations.tied import Tied

Table = dict[str, np.ndarray]

LABELS = ("fundamental", "order", "dbc", "carrier", "sideband", "spacing")


def labelled(table: Table) -> Table:
    """With the columns that say that no row belongs to anything."""
    count = len(table["index"])
    return table | {name: np.full(count, np.nan) for name in LABELS} | {"overlapped": np.zeros(count, bool)}


def take(table: Table, which: np.ndarray) -> Table:
    return {name: column[which] for name, column in table.items()}


class Draft:
    """Rows keep their places: new ones go at the end, and those that a refit replaces are no longer `kept`."""

    def __init__(self, table: Table) -> None:
        self.table, self.kept = table, np.ones(len(table["index"]), bool)

    def finished(self) -> Table:
        return take(self.table, self.kept)

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row as a line of the fit, and which of them are waveforms."""
        table = self.table
        lines = np.stack([table["frequency"], table["decay"] / (2 * pi), table["drift"]], axis=1)
        pinned = table["frequency_std"] == 0
        lines[pinned, FREQUENCY] = np.rint(2 * lines[pinned, FREQUENCY]) / 2
        return lines, self.kept & (table["shape"] != "broad")

    def outside_broad_rows(self, tied: Tied, family: Family) -> Tied:
        """Without new orders within a broad row that they do not explain, whose power would be reported twice."""
        table, bins = self.table, tied.lines[: len(tied.orders), FREQUENCY]
        inside = np.zeros(len(bins), bool)
        for row in np.flatnonzero(self.kept & (table["shape"] == "broad")).tolist():
            if self._outlasts(row, tied):
                inside |= abs(bins - table["frequency"][row]) < table["width"][row] / 2 + 1
        inside &= ~np.isin(tied.orders, family.orders)
        return replace(tied, orders=tied.orders[~inside]) if inside.any() else tied

    def _outlasts(self, row: int, tied: Tied) -> bool:
        """Whether a broad row is still in the residual. If not, it was one or several of the harmonics."""
        table = self.table
        return tied.excess(table["frequency"][row], max(table["width"][row], 1)) > table["amplitude"][row] ** 2 / 4

    def displaces(self, tied: Tied) -> np.ndarray:
        """The waveforms among the rows that the tied fit does not keep."""
        lines, modelled = self.lines()
        return modelled & ~np.isin(lines[:, FREQUENCY], tied.others[:, FREQUENCY])

    def adopt(self, tied: Tied) -> Family:
        """Put the tied fit's lines in the place of the rows that they stand for."""
        table, problem, count = self.table, tied.problem, len(tied.orders)
        lines, modelled = self.lines()
        own, amplitudes = tied.lines[:count], tied.amplitudes[0, :count]
        self.kept &= ~self.displaces(tied)
        for row in np.flatnonzero(self.kept & ~modelled & (table["frequency_std"] > 0)).tolist():
            self.kept[row] = self._outlasts(row, tied)

        level, dof = tied.noise(own[:, FREQUENCY])
        level = level * (1 + 0.65 / dof) ** 2  # Student's t widens the 95% interval by this much
        errors = tied.errors(np.average(level, weights=abs(tied.orders * amplitudes) ** 2))
        # The fundamental's error propagates: refit the amplitudes with it off by one standard deviation.
        shifts = [replace(tied, tone=tied.tone + step).amplitudes[0, :count] / amplitudes for step in np.diag(errors)]
        direct, pinned = level / (2 * tied.losses[:count]), problem.pinned(own)
        energy = abs(amplitudes) ** 2 * problem.mass[0] * np.where(pinned, 1, problem.per_sample)
        blank = labelled(
            {name: np.full(count, np.nan if v.dtype.kind == "f" else 0, v.dtype) for name, v in table.items()}
        )
        drifts = len(tied.tone) > 1
        new = blank | {
            "frequency": own[:, FREQUENCY],
            "frequency_std": abs(tied.orders) * errors[0],
            "amplitude": abs(amplitudes),
            "amplitude_std": abs(amplitudes) * np.sqrt(direct + ((np.abs(shifts) - 1) ** 2).sum(axis=0)),
            "phase": np.angle(amplitudes),
            "phase_std": np.minimum(np.sqrt(direct + (np.angle(shifts) ** 2).sum(axis=0)), pi) * ~pinned,
            "snr_db": 10 * np.log10(energy / level),
            "impure": np.full(count, drifts),
            "shape": np.full(count, "drifting" if drifts else "steady", table["shape"].dtype),
        }
        if drifts:
            new |= {"drift": own[:, DRIFT], "drift_std": abs(tied.orders) * errors[1]}
        self.table = {name: np.concatenate([column, new[name]]) for name, column in table.items()}
        self.kept = np.append(self.kept, np.ones(count, bool))
        return Family(np.array([tied.tone[0], errors[0], 0, 0]), len(lines) + np.arange(count), tied.orders)
