"""A waveform of which the record holds only one to three periods.

Its harmonics are then little more than a bin apart. The line stage may take them for a band of noise, or for lines at
other frequencies, so the fundamental is searched for in the samples.
"""

from __future__ import annotations

from dataclasses import replace
from math import log

import numpy as np

from sbl_cli.lines.fitting.fit import evaluate
from sbl_cli.lines.fitting.periodogram import periodogram
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY
from sbl_cli.relations.refit import significant
from sbl_cli.relations.tied import Tied

_TONES = np.arange(1.02, 3.0, 0.04)
_TOPS = (4, 10, 24)
"""The fundamentals, in bins, and the highest orders that are tried."""

_APERIODIC = 0.85
"""Bins. A Fourier series with a period this much longer than the record describes any slow signal at all."""

_ENDS = 1.5
"""Complex degrees of freedom that a band has in a finite record, beyond its width in bins."""

_SEARCH = 3.0
"""Nats charged for having chosen the best of the fundamentals."""

_SCANNED = 512  # samples


def are_slow(problem: Problem) -> np.ndarray:
    """(B,) whether the highest peak, but for the offset, is among the first harmonics of such a waveform."""
    mean = problem.weighted(problem.samples).sum(axis=2, keepdims=True) / problem.mass[:, None, None]
    spectrum = periodogram(problem, problem.samples - mean)
    clear = spectrum.power.max(axis=1) > 4 * log(problem.span + 1) * np.median(spectrum.power, axis=1)
    return clear & (abs(spectrum.bins[spectrum.power.argmax(axis=1)]) < _TONES[-1] + 0.5)


def from_few_periods(table: Tied) -> Tied | None:
    """A family, with the offset as order 0, if it is likelier than the table's lines and than an aperiodic signal."""
    problem, bins, best = table.problem, table.others[:, FREQUENCY], None
    short = _shortened(problem)
    tones = _TONES if problem.real else np.concatenate([_TONES, -_TONES])
    for top in _TOPS:
        orders = np.arange(min(top, int(problem.most_lines[0] * _APERIODIC / 1.5)) + 1)
        lines = tones[:, None, None] * orders[:, None] * short.span / problem.span
        rss = evaluate(short.take(np.zeros(len(tones), int)), lines).rss
        rss[abs(lines).max(axis=(1, 2)) > short.length / 2 - 1] = np.inf
        # A lower fundamental always fits as well, so each valley is tried and not just the deepest.
        valleys = np.flatnonzero((rss < np.append(np.inf, rss[:-1])) & (rss < np.append(rss[1:], np.inf)))
        for tone in tones[valleys[np.argsort(rss[valleys])[:3]]]:
            outside = (bins / tone > orders[-1] + 2) | (bins / tone < -0.5)
            model = replace(table, tone=np.array([tone]), orders=orders, others=table.others[outside]).refined()
            if (found := significant(model) | (orders == 1))[1:].sum() > 1:
                model = replace(model, orders=orders[found]).refined()
                if abs(model.tone[0]) > 1 and (not best or _advantage(model, best) > 0):
                    best = model
        if best and best.orders[-1] < top - 2:
            break
    if best and min(_advantage(best, table), _periodicity(best)) > -log(problem.false_alarm):
        return best
    return None


def _periodicity(family: Tied) -> float:
    """The log odds that the waveform repeats, against noise with the same spectrum.

    Noise would fill the dimensions that the harmonics leave in their band, about as strongly as it fills theirs.
    """
    top, tone = family.orders[-1], abs(family.tone[0])
    whole = replace(family, orders=np.arange(top + 1))
    reach = int(min(top * tone / _APERIODIC + 1, family.problem.span / _APERIODIC - 1))
    free = replace(family, tone=np.copysign([_APERIODIC], family.tone), orders=np.arange(reach + 1))
    level = max(free.noise(family.tone * top * 2)[0][0], free.variance)
    left = top * (tone - 1) + _ENDS
    return left * np.log1p(whole.losses[1 : top + 1] / level).mean() - (whole.rss - free.rss) / level - _SEARCH


def _shortened(problem: Problem) -> Problem:
    """Means over blocks of samples, which keep the frequencies of slow lines. `span` shrinks with what is cut off."""
    block = problem.length // _SCANNED
    if block < 2 or problem.times is not None:
        return problem
    count = problem.length // block

    def means(values: np.ndarray) -> np.ndarray:
        return values[..., : count * block].reshape(1, 1, count, block).mean(axis=3)

    weights = means(problem.all_weights)
    samples = means(problem.weighted(problem.samples)) / np.maximum(weights, 1e-9)
    return replace(problem, samples=samples, weights=weights, span=problem.span * count * block / problem.length)


def _advantage(one: Tied, other: Tied) -> float:
    """The log ratio of their evidence, by Laplace's method: a parameter costs the log of its range over its error.

    The noise is that just above the harmonics, which in red noise is far more than its mean.
    """
    better = min(one, other, key=lambda model: model.rss)
    level = max(better.noise(one.tone * one.orders[-1] * 2)[0][0], better.variance)
    if (ratio := max(one.rss, other.rss) / max(better.rss, 1e-300)) > 1:
        level *= (ratio - 1) / log(ratio)  # which makes the difference that of an unknown level, dof·ln(ratio)

    def cost(model: Tied) -> float:
        problem, count = model.problem, len(model.orders)
        snr = np.log1p(abs(model.amplitudes[0]) ** 2 * problem.mass[0] * problem.per_sample**2 / better.variance)
        free = (~np.isnan(model.others)).sum(axis=1) * (model.others[:, FREQUENCY] != 0)
        places = (snr[count:] / 2 + 2) @ free + (snr[:count].max() / 2 + 1 if count else 0)
        return model.rss / level + float((snr + 1).sum() + places)

    return cost(other) - cost(one)
