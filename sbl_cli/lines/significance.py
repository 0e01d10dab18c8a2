"""How unlikely it is that noise alone gave a line.

Along frequency, the share z of the residual that one more line explains is a Beta process. Rice's formula counts how
often it crosses z over `span` bins, for L snapshots and d complex degrees of freedom left after the line:

    span · √(π/3) · Γ(L + d + ½) / (Γ(L)·Γ(d + 1)) · z^(L − ½) · (1 − z)^d

For one snapshot and large d this is span·√(πτ/3)·exp(−τ), with τ the gain in log likelihood.
"""

from __future__ import annotations

from math import lgamma, log, log1p, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fit import Fit
from sbl_cli.lines.problem import Problem, last_of, next_of

NEAR = 1.25
"""Bins within which a new line counts as the split of an old one."""

_SPLIT_SPAN = 1.2
_FAINT = 12.0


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
    splits, which can occur only beside the others. `near` is 1 for a split and 0 for a new line.
    """
    shared = 2 * span * namespace(near).minimum(_SPLIT_SPAN * others / span, 1) ** near
    return shared if others else span + 0 * shared


def kinship(problem: Problem, fit: Fit) -> Array:
    """(B, K) how far each line and the next are a split, from 0 to 1: close together, and of like size.

    A faint line is no likelier beside a strong one than elsewhere, and a false one there would pull it off its place.
    """
    xp, power = problem.xp, (abs(fit.amplitudes) ** 2).sum(axis=1) + 1e-300
    imbalance = abs(xp.log(power) - xp.log(next_of(power))) / 2
    return (problem.gaps(fit.poles) < NEAR) * xp.clip(1.5 * (log(_FAINT) - imbalance), 0, 1)


def nearness(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's `near`, for `searched`. A pinned line can be in one place only."""
    pairs = kinship(problem, fit)
    return problem.xp.maximum(problem.xp.maximum(pairs, last_of(pairs)), problem.pinned(fit.poles))


def _log_gamma(x: Array) -> Array:
    """ln Γ(x) for x >= 1, less a constant (Stirling's series)."""
    return (x - 0.5) * namespace(x).log(x) - x + 1 / (12 * x)
