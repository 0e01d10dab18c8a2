"""Evenly spaced lines on both sides of a carrier, judged by their odds against unrelated lines as families are."""

from __future__ import annotations

from dataclasses import dataclass
from math import log, pi

import numpy as np

from sbl_cli.relations.families import rank_prior
from sbl_cli.relations.rows import Rows

_CARRIERS, _NEAREST, _HIGHEST = 12, 8, 12
"""The strongest lines that may be carriers, the lines above each that may be its first sideband, and the last one."""

_SIGMAS = 4.0


@dataclass(frozen=True)
class Comb:
    """The rows `members` are `steps` spacings from the row `carrier`."""

    carrier: int
    spacing: float
    members: np.ndarray
    steps: np.ndarray


def find_combs(rows: Rows, tones: np.ndarray, span: float, false_alarm: float) -> list[Comb]:
    """tones: the rows to look among, strongest first."""
    found = []
    for rank, carrier in enumerate(tones[:_CARRIERS].tolist() if len(tones) > 2 else []):
        evidence, comb = _around(rows, carrier, tones[tones != carrier], span)
        if comb and evidence + log(rank_prior(rank + 1)) > -log(false_alarm):
            found.append(comb)
    # Frequency modulation may leave a sideband stronger than the carrier, but only the carrier is in the middle.
    combs, taken = [], set[int]()
    for comb in sorted(found, key=lambda comb: -np.isin(-comb.steps, comb.steps).sum()):
        if taken.isdisjoint(used := [comb.carrier, *comb.members.tolist()]):
            combs.append(comb)
            taken.update(used)
    return combs


def _around(rows: Rows, carrier: int, others: np.ndarray, span: float) -> tuple[float, Comb | None]:
    """The carrier's likeliest comb, and its log odds."""
    offset = rows.bins[others] - rows.bins[carrier]
    above = np.flatnonzero((offset > 0) & (offset < abs(rows.bins[carrier]) / 3))  # any wider, and they are harmonics
    above = above[np.argsort(offset[above])[:_NEAREST]]
    error, own_error = rows.bins_error[others], rows.bins_error[carrier]
    mirrored = abs(offset + offset[above, None]) < _SIGMAS * (error + error[above, None] + 2 * own_error)
    best: tuple[float, Comb | None] = -np.inf, None
    for rank in np.flatnonzero((mirrored & (offset < 0)).any(axis=1)):
        first = above[rank]
        steps = np.rint(offset / offset[first])
        variance = error**2 + (steps * error[first]) ** 2 + ((1 - steps) * own_error) ** 2
        miss = (offset - steps * offset[first]) ** 2 / variance
        # Unrelated lines may crowd round a strong one, so some of the density is that of its neighbourhood.
        nearer = np.searchsorted(np.sort(abs(offset)), 2 * abs(offset)) - 1
        density = (len(others) - 1) / span + np.maximum(nearer, 1) / (16 * abs(offset) + 1e-9)
        odds = np.exp(-miss / 2) / np.sqrt(2 * pi * variance) / density
        fits = (miss < _SIGMAS**2) & (odds > 1) & (steps != 0) & (abs(steps) <= _HIGHEST) | (
            np.arange(len(miss)) == first
        )
        chosen = np.flatnonzero(fits)[np.unique(steps[fits], return_index=True)[1]]
        chosen = chosen[_unbroken(steps[chosen])]
        steps, members = steps[chosen], others[chosen]
        if -1 not in steps or not _modulates(rows, carrier, members, steps, offset[first]):
            continue
        further = abs(steps) > 1
        evidence = (
            log(rank_prior(rank + 1) * odds[chosen][steps == -1][0] * 0.7)
            + np.log(odds[chosen][further] / 4).clip(0).sum()
        )
        if evidence > best[0]:
            weight = steps / error[chosen] ** 2
            best = evidence, Comb(carrier, weight @ offset[chosen] / (weight @ steps), members, steps.astype(int))
    return best


def _unbroken(steps: np.ndarray) -> np.ndarray:
    """Which steps are reached from the carrier with no more than one missing in a row."""
    distances = np.unique(np.append(abs(steps), 0))
    return abs(steps) <= distances[np.append(np.diff(distances) > 2, True)][0]


def _modulates(rows: Rows, carrier: int, members: np.ndarray, steps: np.ndarray, spacing: float) -> bool:
    """A carrier stands over its first sidebands, or between two of one height. A comb that runs on is no carrier's."""
    pair = members[abs(steps) == 1]
    level = np.log(rows.amplitude[pair] / rows.amplitude[carrier])
    leeway = 0.05 + 3 * np.hypot(*rows.amplitude_error[pair])
    shaped = level.max() < -leeway or np.ptp(level) < leeway < abs(level.mean())
    inward = -np.sign(rows.bins[carrier]) * steps
    return bool(shaped and inward.max() * spacing < 0.6 * abs(rows.bins[carrier]) and inward.max() < _HIGHEST)
