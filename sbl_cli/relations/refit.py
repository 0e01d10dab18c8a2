"""Choose the orders of a tied fit: those too weak to be found alone, and those that the table had wrong."""

from __future__ import annotations

from dataclasses import replace
from math import log

import numpy as np

from sbl_cli.lines.evidence.score import SURCHARGE
from sbl_cli.lines.model.problem import CLOSEST
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS
from sbl_cli.relations.distortion import COUNTED
from sbl_cli.relations.tied import Tied

MOST_DRIFTING = 96
"""Lines in a fit that drifts. Its sums have no closed form, and cost N·K²."""

_HIGHEST, _RUN = 1024, 32
_CROWDED = 0.7
"""Bins. An order closer to another line inflates the errors of both, so it is fitted only if it is significant."""


def completed(tied: Tied) -> tuple[Tied, Tied]:
    """The fit with every order that is significant; and with the other orders that count as distortion too."""
    for _ in range(4):
        tied = _absorbing(_drifting(tied.refined()))
        probed = _probed(tied)
        weak = probed.orders[len(tied.orders) :][significant(probed)[len(tied.orders) : len(probed.orders)]]
        found = np.concatenate([weak, _high_orders(probed)])
        # Beside another line, an order may only be making up for that line's misfit, so it cannot begin a family.
        if not len(found) or (len(tied.orders) == 1 and not len(_clear(tied, found, 1))):
            break
        tied = replace(tied, orders=np.concatenate([tied.orders, found]))
    else:
        probed = _probed(tied := tied.refined())
    return tied, probed


def counted_orders(real: bool) -> np.ndarray:
    orders = np.arange(2, COUNTED + 1)
    return orders if real else np.stack([orders, -orders], axis=1).ravel()


def _drifting(tied: Tied) -> Tied:
    """With a drift, if the orders show one together. A high one sweeps widely while the low ones still look steady."""
    if len(tied.tone) > 1 or len(tied.orders) < 2 or len(tied.lines) > MOST_DRIFTING / 2:
        return tied
    tried = replace(tied, tone=np.append(tied.tone, 0.0))
    gradient, curvature = tried.equations()
    if gradient @ np.linalg.pinv(curvature) @ gradient < 3 * tied.variance:  # what a first step promises
        return tied
    tried = tried.refined()
    level = tried.noise(tried.lines[: len(tried.orders), FREQUENCY])[0].min()
    return tried if tied.rss - tried.rss > (SURCHARGE - log(tied.problem.false_alarm)) * level else tied


def _threshold(tied: Tied, orders: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """The gain over the noise that an order needs. Order h has 1/(h·(h − 1)) of a quarter of the false-alarm rate.

    The gain of a line at a known frequency follows Fisher's F with 2 degrees of freedom, whose tail this inverts.
    """
    chance = tied.problem.false_alarm / (4 if tied.axis.real else 8) / np.maximum(abs(orders) * (abs(orders) - 1), 2)
    return dof * np.expm1(np.minimum(-np.log(chance) / dof, 600))


def significant(tied: Tied) -> np.ndarray:
    count = len(tied.orders)
    level, dof = tied.noise(tied.lines[:count, FREQUENCY])
    return tied.losses[:count] > level * _threshold(tied, tied.orders, dof)


def _clear(tied: Tied, orders: np.ndarray, gap: float) -> np.ndarray:
    """Those of the orders that are new, within the band, and `gap` from every line and each order before them."""
    orders = orders[~np.isin(orders, tied.orders)]
    bins, problem = tied.places(orders)[:, FREQUENCY], tied.problem
    clear = (abs(problem.wrap(bins[:, None] - tied.lines[:, FREQUENCY])) > gap).all(axis=1)
    clear &= ~np.tril(abs(problem.wrap(bins[:, None] - bins)) <= gap, -1).any(axis=1)
    if not tied.axis.period:
        clear &= (bins >= tied.spectrum.bins[0]) & (bins <= tied.spectrum.bins[-1])
    return orders[clear][: max(int(problem.most_lines[0] * 1.5) - len(tied.lines), 0)]


def _probed(tied: Tied) -> Tied:
    known = len(tied.orders)
    orders = np.append(1, counted_orders(tied.axis.real))
    probed = replace(tied, orders=np.concatenate([tied.orders, _clear(tied, orders, CLOSEST)]))
    while True:
        bins, count = probed.lines[:, FREQUENCY], len(probed.orders)
        crowded = (abs(tied.problem.wrap(bins[:count, None] - bins)) < _CROWDED).sum(axis=1) > 1
        if tied.axis.real and tied.axis.period:
            crowded |= tied.axis.period - 2 * bins[:count] < _CROWDED
        crowded[:known] = False
        if not crowded.any() or not (doubtful := np.flatnonzero(crowded & ~significant(probed))).size:
            return probed
        # Of two that cannot be told apart, the lower order is the likelier.
        worst = doubtful[
            np.argmin(probed.losses[doubtful] / probed.variance - 2 * np.log(abs(probed.orders[doubtful])))
        ]
        probed = replace(probed, orders=np.delete(probed.orders, worst))


def _high_orders(tied: Tied) -> np.ndarray:
    """Orders past `COUNTED`, within the band, that the residual holds."""
    top = min(abs(tied.spectrum.bins).max() / abs(tied.tone[0]), _HIGHEST if len(tied.tone) == 1 else MOST_DRIFTING)
    orders = _clear(tied, np.arange(COUNTED + 1, int(top) + 1), _CROWDED)
    if not len(orders):
        return orders
    lines = tied.places(orders)[:, : 1 if len(tied.tone) == 1 else PARAMETERS]
    level, dof = tied.noise(lines[:, FREQUENCY])
    ratio = tied.gains(lines) / level
    if ratio[:_RUN].sum() > _RUN + 4 * _RUN**0.5 and abs(tied.tone[0]) > 1.5:
        # A long run of harmonics is most of the level beside it, until it is fitted.
        return orders[significant(replace(tied, orders=np.concatenate([tied.orders, orders])))[len(tied.orders) :]]
    return orders[ratio > _threshold(tied, orders, dof)]


def _absorbing(tied: Tied) -> Tied:
    """Without the other lines that the orders beside them explain as well, such as two orders that made one row."""
    if len(tied.orders) < 2:  # a lone tone has nine orders, and an unrelated line is too often beside one
        return tied
    orders = np.union1d(counted_orders(tied.axis.real), tied.orders)
    orders = orders[np.argsort(abs(orders), kind="stable")]
    for line in tied.others[abs(tied.others[:, FREQUENCY]) > CLOSEST]:
        near = orders[abs(tied.problem.wrap(tied.places(orders)[:, FREQUENCY] - line[FREQUENCY])) < 1]
        if np.isin(near, tied.orders).all():
            continue
        rest = replace(tied, others=tied.others[tied.others[:, FREQUENCY] != line[FREQUENCY]])
        tried = replace(rest, orders=np.concatenate([tied.orders, _clear(rest, near, CLOSEST)])).refined()
        if tried.rss - tied.rss < -log(tied.problem.false_alarm) * tied.variance:
            tied = replace(
                tried, orders=tried.orders[significant(tried) | np.isin(tried.orders, [*tied.orders, near[0]])]
            )
    return tied
