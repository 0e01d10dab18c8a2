"""Harmonic families, from the table alone.

A candidate takes one line as order k, which fixes a fundamental. Each other line then has odds of being a harmonic:

    odds = Σ_h prior(h) · Normal(its distance from order h, the error bars) / density of unrelated lines

For unrelated lines the odds have a mean of at most 1, and so has their product over lines, weighted by the candidates'
priors. By Markov's inequality that product passes 1/P in no more than a share P of such tables. P is half of the
false-alarm rate; a quarter is for `Search.strongest`, and a quarter for the harmonics that a refit adds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import log, pi, sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from sbl_cli.relations.distortion import COUNTED
from sbl_cli.relations.rows import Rows

LOWEST = 0.9
"""Bins: a fundamental needs about one period in the record. Below half of this, a line is an offset."""

_ANCHORS, _JUDGED = 6, 64
"""The strongest lines that are tried as a candidate's line, and that are asked about it."""

_HIGHEST_ANCHOR, _HIGHEST_ALIASED = 32, 64
_ALIASED = 0.5
"""The prior of an aliased order, over that of one in the band."""

_SHARES = np.array([0.03, 0.3, 0.9])
"""The parts of a table that one family may take, which are equally likely."""

_FAINT = 1e-3
"""A tone is its own fundamental where a lower one would add only this share of power: hum beside a 1 kHz tone."""

_NEAR = 0.05
"""How far, in proportion, a fundamental may be from the one that the user names; or one bin, if that is more."""


@dataclass(frozen=True)
class Axis:
    """span: the bins that were searched. period: those after which frequencies alias, if they can be followed."""

    span: float
    period: int | None
    real: bool

    def folded(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where frequencies appear, and −1 where they are mirrored there."""
        if self.period:
            bins = bins - self.period * np.floor(bins / self.period + 0.5)
        sign = np.where(self.real & (bins < 0), -1.0, 1.0)
        return bins * sign, sign


@dataclass(frozen=True)
class Family:
    """The rows `members` have the `orders` of a `tone`: a frequency, its error, its drift and that one's error.

    doubted: the match may be chance, so the rows count as the tone's distortion but get no order.
    """

    tone: np.ndarray
    members: np.ndarray
    orders: np.ndarray
    doubted: bool = False

    @classmethod
    def on(cls, rows: Rows, row: int, order: int = 1) -> Family:
        return cls(_tones(rows)[row] / order, np.array([row]), np.array([order]))

    @property
    def bins(self) -> float:
        return float(self.tone[0])


def _tones(rows: Rows) -> np.ndarray:
    return np.stack([rows.bins, rows.bins_error, rows.drift, rows.drift_error], axis=1)


class Search:
    def __init__(self, rows: Rows, axis: Axis, false_alarm: float) -> None:
        self._rows, self._axis, self._false_alarm = rows, axis, false_alarm
        tones = np.flatnonzero((abs(rows.bins) > LOWEST / 2) & (rows.bins_error > 0))
        self.tones = tones[np.argsort(-rows.amplitude[tones], kind="stable")]

    def families(self, pool: np.ndarray | None = None, highest: int = _HIGHEST_ANCHOR) -> list[Family]:
        """Among the rows `pool`, strongest first. highest: the order that a candidate's line may be."""
        pool = self.tones if pool is None else pool
        family = self._best(pool, np.arange(1, highest + 1)[None])
        if family is None:
            return []
        power = self._rows.amplitude**2
        top = family.members[power[family.members].argmax()]
        if abs(family.orders[family.members == top][0]) > 1:
            own = self.grown(Family.on(self._rows, top), pool).members
            if 0 < power[np.setdiff1d(family.members, own)].sum() < _FAINT * power[top]:
                inside = np.isin(pool, own)
                return self.families(pool[inside], 1) + self.families(pool[~inside], highest)
        if 1 not in family.orders:  # 50 Hz and 60 Hz, each with harmonics, are not a family of 10 Hz
            plain = self.families(pool, 1)
            if plain and np.isin(family.members, np.concatenate([other.members for other in plain])).all():
                return plain
        return [family, *self.families(pool[~np.isin(pool, family.members)], highest)]

    def strongest(self, pool: np.ndarray) -> Family:
        """The strongest line as a fundamental. One line on a low order is then enough, by Bonferroni's bound."""
        family = self.grown(Family.on(self._rows, pool[0]), pool)
        if len(family.members) == 1:
            return family
        tone = _tones(self._rows)[pool[:1]]
        fit = _Matches(self._rows.take(family.members[1:]), self._axis, tone, tone[:, 0], aliased=True)
        closeness = fit.peak * np.sqrt(pi / 2 / np.maximum(fit.miss**2 / fit.variance, 1))
        return replace(family, doubted=closeness.max() * self._false_alarm / 4 < len(pool) - 1)

    def near(self, bins: float) -> Family | None:
        """The family of the strongest line near `bins`, or else one whose fundamental is missing there."""
        rows, pool, bins = self._rows, self.tones, float(self._axis.folded(np.array(bins))[0])
        reach = max(_NEAR * abs(bins), 1.0)
        close = pool[abs(rows.bins[pool] - bins) < reach + (rows.width + abs(rows.drift))[pool] / 2]
        if len(close):
            return self.grown(Family.on(rows, close[0]), pool)
        if abs(bins) < LOWEST:
            return None
        orders = np.rint(rows.bins[pool[:_ANCHORS]] / bins)[:, None] + np.arange(-2, 3)
        wanted = (orders > 1) & (abs(rows.bins[pool[:_ANCHORS], None] - orders * bins) < orders * reach)
        return self._best(pool, np.where(wanted, orders, 0).astype(int), known=True)

    def grown(self, family: Family, pool: np.ndarray) -> Family:
        """A family of one line, with every row of `pool` that lies on one of its orders, within the error bars."""
        rows, anchor, own_order = self._rows.take(pool), pool == family.members[0], family.orders[0]
        limit = NormalDist().inv_cdf(max(self._false_alarm / 2 / len(pool), 1e-300)) ** 2
        for _ in range(4):
            fit = _Matches(rows, self._axis, family.tone[None], rows.bins[anchor], aliased=True)
            best = (0, np.arange(len(pool)), fit.odds[0].argmax(axis=1) * ~anchor)
            order, miss, peak = fit.orders[best], fit.miss[best], fit.peak[best]
            # A line may be past the limit where chance is even less likely to have put it so close.
            allowed = np.maximum(limit, 2 * np.log(np.maximum(peak, 1)))
            member = (peak > 1) & (miss**2 < allowed * fit.variance[best]) & (order != own_order) | anchor
            # High orders alias all over the band, so that one of them is near almost any vague line.
            folded = (fit.odds[0].argmax(axis=1) > 0) & (abs(order) > COUNTED) & ~anchor
            member &= ~folded | (fit.odds[best] > 2 / self._false_alarm)
            ranked = np.flatnonzero(member)[np.argsort(-fit.odds[best][member], kind="stable")]
            member &= np.isin(np.arange(len(pool)), ranked[np.unique(order[ranked], return_index=True)[1]])
            implied, weight = family.bins + miss / order, (order / rows.bins_error) ** 2
            while True:  # each is held against the fundamental that the others give
                information = weight @ member
                bins = (weight * member) @ implied / information
                excess = weight * (implied - bins) ** 2 / np.maximum(1 - weight / information, 1e-9) / allowed
                if (excess := excess * (member & ~anchor)).max() <= 1:
                    break
                member[excess.argmax()] = False
            weight = member * (order / rows.drift_error) ** 2
            drift = weight @ (self._axis.folded(order * bins)[1] * rows.drift / order) / weight.sum()
            tone, before = np.array([bins, information**-0.5, drift, weight.sum() ** -0.5]), family.members
            family = Family(tone, pool[member], order[member].astype(int))
            if np.array_equal(before, family.members):
                break
        # A tone that wanders may be in pieces, and its harmonics too.
        order, wander = fit.orders[0, :, 0], rows.width[anchor][0] / own_order
        member |= (
            piece := ~member & (abs(rows.bins - order * bins) < order * wander) & (order * wander < abs(bins) / 8)
        )
        return Family(family.tone, pool[member], np.where(piece, order, fit.orders[best])[member].astype(int))

    def _best(self, pool: np.ndarray, orders: np.ndarray, known: bool = False) -> Family | None:
        """orders: (1 or anchors, K) those to try for each anchor; 0 for none. known: the user named the fundamental."""
        if len(pool) < 2:
            return None
        rows = self._rows.take(pool[:_JUDGED])
        rank, order = (part.ravel() for part in np.broadcast_arrays(np.arange(len(pool[:_ANCHORS]))[:, None], orders))
        tried = (order > 0) & (abs(rows.bins[rank]) >= LOWEST * order)
        rank, order = rank[tried], order[tried]
        evidence = np.log(rank_prior(rank + 1) * (1 / orders.shape[1] if known else rank_prior(order)))
        for aliased in (True, False):
            if (some := np.flatnonzero((order == 1) == aliased)).size:
                at, k = rank[some], order[some]
                fit = _Matches(rows, self._axis, _tones(rows)[at] / k[:, None], rows.bins[at], aliased=aliased)
                odds = (fit.odds * (fit.orders != k[:, None, None])).sum(axis=2)
                odds[np.arange(len(at)), at] = 1
                each = np.log1p(_SHARES * (odds[..., None] - 1)).sum(axis=1)
                evidence[some] += np.logaddexp.reduce(each, axis=1) - log(len(_SHARES))
        if not len(evidence) or evidence.max() < -log(self._false_alarm / 2):
            return None
        family = self.grown(Family.on(self._rows, pool[rank[evidence.argmax()]], order[evidence.argmax()]), pool)
        return family if len(set(family.orders.tolist())) > 1 else None


def rank_prior(rank: Any) -> Any:
    """A prior on 1, 2, ... that sums to 1 and gives the first 3/4: the differences of 1/(3·rank − 2)."""
    return 3 / ((3 * rank - 2) * (3 * rank + 1))


class _Matches:
    """C fundamentals against K rows, at M orders each: the nearest in the band, and then the aliased ones.

    All are (C, K, M). miss: from the order to the row, before any folding. peak: the odds of a row with no miss.
    """

    def __init__(self, rows: Rows, axis: Axis, tones: np.ndarray, anchors: np.ndarray, *, aliased: bool) -> None:
        """tones: (C, 4) as in `Family`. anchors: (C,) the frequencies of the lines that they came from."""
        bins, error, drift, drift_error = tones.T[..., None, None]
        place, scale = rows.bins[:, None], abs(anchors)[:, None, None]
        orders = np.rint(place / bins)
        orders[orders == 0] = 1
        prior = (orders != -1) * 1.0  # order −1 is the image that unequal I and Q make, and no harmonic
        if aliased and axis.period and _HIGHEST_ALIASED * abs(bins).max() > axis.period / 2:
            high = np.arange(2.0, _HIGHEST_ALIASED + 1)
            high = np.zeros(orders.shape) + (high if axis.real else np.concatenate([high, -high]))
            prior = np.concatenate([prior, _ALIASED * (abs(high * bins) > axis.period / 2)], axis=2)
            orders = np.concatenate([orders, high], axis=2)
        prior *= 0.62 * np.maximum(abs(orders), 2) ** -1.5 / (1 if axis.real else 2)  # Σ h^−1.5 from 2 on is 1.61
        at, sign = axis.folded(orders * bins)
        self.orders, self.miss = orders, sign * (place - at)
        self.variance = rows.bins_error[:, None] ** 2 + (orders * error) ** 2
        swept = sign * orders * drift
        leeway = 4 * np.hypot(rows.drift_error[:, None], orders * drift_error) + 0.2 * abs(swept)
        prior *= abs(rows.drift[:, None] - swept) <= leeway
        # Unrelated lines may all lie low in the band, so they are taken to fill only twice the range of these two.
        room = np.minimum(axis.span, (2 if axis.real else 4) * np.maximum(abs(place), scale))
        self.peak = prior * room / (sqrt(2 * pi) * np.sqrt(self.variance))
        self.odds = self.peak * np.exp(-np.minimum(self.miss**2 / self.variance / 2, 600))
