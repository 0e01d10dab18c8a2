"""One signal's families, sidebands and distortion. All is in bins and the scale of its samples."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS, mean_envelope, widened
from sbl_cli.relations.distortion import Powers, figures
from sbl_cli.relations.families import LOWEST, Axis, Family, Search
from sbl_cli.relations.periods import from_few_periods
from sbl_cli.relations.refit import MOST_DRIFTING, completed, counted_orders
from sbl_cli.relations.rows import Rows
from sbl_cli.relations.sidebands import find_combs
from sbl_cli.relations.table import Draft, Table, labelled, take
from sbl_cli.relations.tied import Tied

_OVERLAP = 1.0
"""Bins within which two orders, or an order and the offset or its own mirror image, are flagged."""

_MOST_REFITTED = 4
_MISFIT = 20
"""Nats that ties may lose beyond what chance explains, before the table's own values are kept."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    """noise: its power as a squared peak amplitude, with `dof`. problem: the samples, where they can be refitted.

    unweighted: the same, if some are weighted down. A converter's glitches are part of its noise.
    slow: the record may hold only a few periods. stepped: its level jumps, which no tied fit describes.
    """

    axis: Axis
    false_alarm: float
    noise: float
    dof: float
    problem: Problem | None
    unweighted: Problem | None
    slow: bool
    stepped: bool
    fundamental: float | None
    full_scale: float | None


def relate(table: Table, terms: Terms) -> tuple[Table, dict[str, float]]:
    """The labelled table, with its families refitted, and the strongest one's distortion."""
    draft, distortion = Draft(_with_few_periods(labelled(table), terms)), {}
    for rank, family in enumerate(_families(draft.table, terms)):
        left = draft.kept[family.members]  # a stronger family may have taken some
        family, probed = replace(family, members=family.members[left], orders=family.orders[left]), None
        if rank and left.sum() < 2:
            continue
        if rank < _MOST_REFITTED:
            with suppress(np.linalg.LinAlgError):  # the table's own values then stand
                family, probed = _refitted(draft, family, terms)
        overlapped = _label(draft.table, family, terms)
        if not rank:
            distortion = {"fundamental": family.bins, "fundamental_std": family.tone[1], "overlapped": overlapped}
            distortion |= _distortion(draft, family, probed, terms) if 1 in family.orders else {}
    table = draft.finished()
    _name_sidebands(table, terms)
    wanted = np.argsort(table["frequency"], kind="stable")
    if terms.fundamental is not None:
        wanted = wanted[np.isfinite(table["order"][wanted])]
    return take(table, wanted), distortion


def _with_few_periods(table: Table, terms: Terms) -> Table:
    if not (terms.slow and terms.problem):
        return table
    draft = Draft(table)
    lines, modelled = draft.lines()
    with suppress(np.linalg.LinAlgError):
        if found := from_few_periods(Tied(terms.problem, terms.axis, np.ones(1), np.zeros(0, int), lines[modelled])):
            draft.kept &= modelled | (table["frequency"] != 0)  # what passed for a trend was its first harmonics
            draft.adopt(found)
            return draft.finished()
    return table


def _families(table: Table, terms: Terms) -> list[Family]:
    """Strongest first. The strongest line is in one of them, if need be as its only member."""
    search = Search(Rows.of(table, 1, 0), terms.axis, terms.false_alarm)
    if terms.fundamental is not None:
        return list(filter(None, [search.near(terms.fundamental)]))
    found = search.families()
    taken = [row for family in found for row in family.members]
    if len(search.tones) and search.tones[0] not in taken:
        found.append(search.strongest(search.tones[~np.isin(search.tones, taken)]))
    found.sort(key=lambda family: -np.linalg.norm(table["amplitude"][family.members]))
    return found[:1] + [family for family in found[1:] if not family.doubted]


def _refitted(draft: Draft, family: Family, terms: Terms) -> tuple[Family, Tied | None]:
    """The family with the rows that replace its own, and the fit that measures its distortion."""
    if not (fits := _tied(draft, family, terms)):
        return family, None
    tied, probed = fits
    if terms.unweighted:
        plain, probed = completed(replace(tied, problem=terms.unweighted))
        # Outliers that repeat with the fundamental, as a sawtooth's edges do, are part of its waveform.
        tied = plain if len(plain.orders) > len(tied.orders) else tied
    tied = draft.outside_broad_rows(tied, family)
    takes_others = np.isfinite(draft.table["order"][draft.displaces(tied)]).any()
    return family if len(tied.orders) < 2 or family.doubted or takes_others else draft.adopt(tied), probed


def _tied(draft: Draft, family: Family, terms: Terms) -> tuple[Tied, Tied] | None:
    """None where ties do not describe the family: they fit the samples worse than the table does."""
    table = draft.table
    if terms.problem is None or (family.tone[2] and draft.kept.sum() > MOST_DRIFTING):
        return None
    lines, modelled = draft.lines()
    if not (abs(lines[modelled, FREQUENCY]) < LOWEST / 2).any():  # an offset is never distortion or noise
        lines, modelled = np.concatenate([lines, widened(np.zeros((1, 1)), PARAMETERS)]), np.append(modelled, True)

    tone = family.tone[[0, 2] if family.tone[2] else [0]]
    others = modelled & ~np.isin(np.arange(len(lines)), family.members)
    fits = completed(Tied(terms.problem, terms.axis, tone, family.orders, lines[others]))
    if abs(fits[0].tone[0]) < LOWEST:
        return None
    if terms.stepped or not np.isin(table["shape"][family.members], ("steady", "drifting")).all():
        # The table's model cannot be fitted here, so the ties must get down to the noise that the table left.
        ratio = fits[0].variance / terms.problem.per_sample / terms.noise
        return fits if (ratio - 1) * terms.dof < _MISFIT else None
    if len(family.members) == 1:
        return fits
    free = replace(fits[0], orders=family.orders[:0], others=lines[modelled])
    # Ties take one or two parameters from each line, each of which would have gained ½ on average.
    allowed = (len(family.members) * len(tone) + _MISFIT) * free.noise(lines[family.members, FREQUENCY])[0].max()
    return fits if fits[0].rss - free.rss < allowed else None


def _label(table: Table, family: Family, terms: Terms) -> bool:
    """Returns whether any orders overlap."""
    members, orders = family.members, np.union1d(family.orders, np.append(1, counted_orders(terms.axis.real)))
    overlapped = orders[_overlapping(terms.axis, orders * family.bins)]
    if (len(members) > 1 and not family.doubted) or terms.fundamental is not None:
        table["fundamental"][members], table["order"][members] = family.bins, family.orders
        table["dbc"][members] = 20 * np.log10(table["amplitude"][members] / table["amplitude"][members].max())
        table["overlapped"][members] = np.isin(family.orders, overlapped)
    return bool(len(overlapped))


def _name_sidebands(table: Table, terms: Terms) -> None:
    rows = Rows.of(table, 1, 0)
    for comb in find_combs(rows, Search(rows, terms.axis, terms.false_alarm).tones, terms.axis.span, terms.false_alarm):
        members = np.append(comb.members, comb.carrier)
        table["carrier"][members], table["spacing"][members] = rows.bins[comb.carrier], comb.spacing
        table["sideband"][members] = np.append(comb.steps, 0)


def _distortion(draft: Draft, family: Family, probed: Tied | None, terms: Terms) -> dict[str, float]:
    if probed is None:
        table = draft.finished()
        order = np.zeros(len(draft.kept), int)
        order[family.members] = family.orders
        order, bins = order[draft.kept], table["frequency"]
        powers = Powers(table["amplitude"] ** 2, 2 * table["amplitude_std"] ** 2)
        # The highest of n peaks of noise is about ln n times their mean.
        mean = terms.noise / terms.dof
        peak, noise, dof = (
            Powers(np.array([mean * np.log(terms.dof + 2)]), np.array([mean])),
            terms.noise,
            terms.dof,
        )
    else:
        problem, bins = probed.problem, probed.lines[:, FREQUENCY]
        order = np.append(probed.orders, np.zeros(len(probed.others), int))
        seen = abs(probed.amplitudes[0]) ** 2 * mean_envelope(probed.lines) * (1 + problem.pinned(probed.lines))
        powers = Powers(seen, seen * probed.noise(bins)[0] / np.maximum(probed.losses, 1e-300))
        unit = 1 / (problem.mass[0] * problem.per_sample**2)
        peak = Powers(np.array([probed.highest_peak() * unit]), np.array([probed.variance * unit]))
        noise, dof = probed.variance / problem.per_sample, max(probed.dof, 0.5)
    parts = order == 1, abs(order) > 1, (order == 0) & (abs(bins) > LOWEST / 2)
    tone, harmonics, spurs = map(powers.take, parts)
    return figures(tone, harmonics, spurs, peak, noise, dof, terms.full_scale)


def _overlapping(axis: Axis, bins: np.ndarray) -> np.ndarray:
    """Which of these frequencies alias onto another of them, onto the offset, or onto their own mirror image."""
    place = axis.folded(bins)[0]
    together = (abs(axis.folded(place[:, None] - np.append(place, 0))[0]) < _OVERLAP).sum(axis=1) > 1
    return together | axis.real & (axis.folded(2 * place)[0] < _OVERLAP)
