"""How unlikely it is that noise alone gave a line.

Along frequency, the share z of the residual that one more line explains is a Beta process. Rice's formula counts how
often it crosses z over `span` bins, for L snapshots and d complex degrees of freedom left after the line:

    span · √(π/3) · Γ(L + d + ½) / (Γ(L)·Γ(d + 1)) · z^(L − ½) · (1 − z)^d

For one snapshot and large d this is span·√(πτ/3)·exp(−τ), with τ the gain in log likelihood.
"""

from __future__ import annotations

from math import lgamma, log, log1p, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.problem import Problem

NEAR = 1.25
"""Bins within which a new line counts as the split of an old one."""

_SPLIT_SPAN = 1.2


def margin(problem: Problem, gain: Array, level: Array, dof: Array, span: Array) -> Array:
    """ln(false-alarm rate / expected crossings): positive where a line is significant.

    gain: the line's fall in residual energy. level, dof: the noise beside it, and how well that is known.
    """
    xp = namespace(gain)
    shape = problem.snapshots + (0.5 if problem.damped else 0.0)
    # Below its mode the count of crossings falls again, though the line is no more significant.
    ratio = xp.maximum(gain / level, shape - 0.5) / dof
    crossings = (
        xp.log(span)
        + (log(pi / 3) / 2 - lgamma(shape))
        + _log_gamma(shape + dof + 0.5)
        - _log_gamma(dof + 1)
        + (shape - 0.5) * xp.log(ratio / (1 + ratio))
        - dof * xp.log1p(ratio)
    )
    return log(-log1p(-problem.false_alarm)) - crossings


def searched(span: Array, others: int, near: Array) -> Array:
    """The bins charged to a line beside `others`.

    A first line has the whole false-alarm rate. After it, half goes to new lines anywhere in `span`, and half to
    splits, which can occur only beside the others.
    """
    xp = namespace(near)
    shared = 2 * xp.where(near, xp.minimum(_SPLIT_SPAN * others, span), span)
    return shared if others else span + 0 * shared


def _log_gamma(x: Array) -> Array:
    """ln Γ(x) for x >= 1, less a constant (Stirling's series)."""
    return (x - 0.5) * namespace(x).log(x) - x + 1 / (12 * x)
