"""How likely a modulated tone is, given the rest of its signal: a shaft's orders or a note's partials change alike."""

from __future__ import annotations

from sbl_cli.devices import Array
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence import score
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.model.lineset import counts
from sbl_cli.lines.model.shapes import STEADY
from sbl_cli.spectrum.step import squared

_FEWEST = 3
"""Components that make a family. One or two are as often a resonance or a transient among steady lines."""

_AMONG_OTHERS, _PREDICTED = 2.0, -2.0
"""The surcharge in a family, where the odds of a shape are about one in seven; and where pairs beat alike, which
predicts their spacing and their phase, each at the same odds.
"""


def surcharges(survey: Survey, humps: Humps) -> Array:
    """(B,) what a lone modulated tone pays in place of `score.SURCHARGE`."""
    xp, fitted, count = survey.problem.xp, survey.fitted, len(survey.problem)
    nats = xp.full(count, score.SURCHARGE)
    if len(fitted.row) + len(humps) <= _FEWEST:
        return nats
    shaped = counts(fitted.row[~STEADY.describes(fitted.lines)], count) + counts(humps.row[humps.middle != 0], count)
    return xp.where(_beat_alike(survey), _PREDICTED, xp.where(shaped >= _FEWEST, _AMONG_OTHERS, nats))


def _beat_alike(survey: Survey) -> Array:
    """(B,) whether most close pairs swell and fade as the one before does. Pairs of random phase do once in 17."""
    pairs, count = survey.problem.xp.flatnonzero(survey.neighbours[1] < score.NEAR), len(survey.problem)
    row, power = survey.fitted.row[pairs], squared(survey.beats(pairs)).sum(axis=1)
    swing = power / (power.mean(axis=1, keepdims=True) + 1e-300) - 1
    alike = (row[1:] == row[:-1]) & (30 * squared(swing[1:] - swing[:-1]).sum(axis=1) < squared(swing[1:]).sum(axis=1))
    agreeing = counts(row[1:][alike], count)
    return (agreeing >= _FEWEST) & (2 * agreeing > counts(row, count))
