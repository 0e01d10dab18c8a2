"""The score of a description of a signal: its log evidence, less a price for each component.

A line that gains τ of log likelihood in L snapshots adds this to the evidence, once its power and frequency are
integrated out:

    τ − L − L·ln(τ/L) − ½·ln(1 + J),   where J is the Fisher information on its frequency, times `SPREAD`²

Its price is set so that the score rises exactly where noise would give so strong a line at the false-alarm rate. Along
frequency, the share z of the residual that one more line explains is a Beta process, and Rice's formula counts how
often it crosses z over `span` bins, with d complex degrees of freedom left after the line:

    span · √(π/3) · Γ(L + d + ½) / (Γ(L)·Γ(d + 1)) · z^(L − ½) · (1 − z)^d

So adding or dropping one line needs only the sign of `margin`. Moves that exchange components use `price`.
"""

from __future__ import annotations

from functools import lru_cache
from math import inf, lgamma, log, log1p, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fitting.fit import Fit
from sbl_cli.lines.model.problem import Problem, following, preceding

SURCHARGE = 6.0
"""Nats that any shape but the search's own pays beside a line's price.

Without it, a simulated run of three steady lines 0.7 bins apart is better described as one broad line by up to 5 nats
in 99 draws of 100, and a tone that wanders by a tenth of a bin by more than 6 in 9 of 10.
"""

SPREAD = 0.3
"""Bins: the standard deviation of a frequency that is equally likely anywhere in a bin."""

KNOWN = 1e8
"""Degrees of freedom that stand for a noise level known exactly."""

NEAR = 1.25
"""Bins within which a new line counts as the split of an old one."""

SLOWEST = 0.75
"""Cycles in the record, under which a component may be part of the baseline."""

RAMP = 0.15
"""Bins within which two slow lines are a ramp and not a beat."""

LINK = 2.5
"""Bins across which lines form a chain. Those that a fit puts on a hump are one to two bins apart."""

SPLIT_SPAN = 1.2
"""Bins that stand for the search beside one line: simulated splits then come at their half of the false-alarm rate."""

_ALIKE, _FAINT = 2.0, 12.0
"""The ratios of amplitudes between which a companion ceases to be a split. The false ones that pull a strong line
tens of error bars off its place have ratios of 3 to 6."""


def margin(problem: Problem, gain: Array, level: Array, dof: Array, span: Array | float) -> Array:
    """ln(false-alarm rate / expected crossings): positive where a line is significant.

    gain: the line's fall in residual energy. level, dof: the noise beside it, and how well that is known.
    """
    xp, order = namespace(gain), problem.snapshots + problem.shape.last / 2
    # Below its mode the count of crossings falls again, though the line is no more significant.
    ratio = xp.maximum(gain / level, order - 0.5) / dof
    crossings = (
        (log(span) if isinstance(span, float) else xp.log(span))
        + (_log_gamma(dof + (order + 0.5)) - _log_gamma(dof + 1))
        + (order - 0.5) * xp.log(ratio)
        - (dof + (order - 0.5)) * xp.log1p(ratio)
    )
    return log(-log1p(-problem.false_alarm)) - log(pi / 3) / 2 + lgamma(order) - crossings


@lru_cache(maxsize=64)
def threshold(snapshots: int, span: float, false_alarm: float) -> float:
    """The gain τ at which `margin` is 0 in known noise, where the crossings are span·√(π/3)·τ^(L − ½)·exp(−τ)/Γ(L)."""
    constant = log(span * (pi / 3) ** 0.5 / -log1p(-false_alarm)) - lgamma(snapshots)
    gain = 2.0 * snapshots + 30
    for _ in range(30):  # Newton's method
        gain -= (gain - (snapshots - 0.5) * log(gain) - constant) / (1 - (snapshots - 0.5) / gain)
        gain = max(gain, snapshots + 0.5)
    return gain


def price(problem: Problem, span: float = inf) -> float:
    """Of a line beside others, which was searched for within `span` bins."""
    snapshots = problem.snapshots
    gain = threshold(snapshots, 2 * min(span, problem.span), problem.false_alarm)
    return gain - snapshots * (1 + log(gain / snapshots)) - log1p(gain * (SPREAD * pi) ** 2 * 2 / 3) / 2


def slowest(problem: Problem) -> float:
    """Bins under which a component is the baseline's."""
    return SLOWEST * problem.baseline


def hump_price(problem: Problem, middle: Array, half_width: Array, surcharge: Array) -> Array:
    """surcharge: that of a modulated tone in its signal. A wider hump, which might hold a comb, pays in full.

    The baseline, which is the hump at zero frequency, has no place to search for. In a real signal it has no rival
    shape either; in a complex one, lines are as likely there as anywhere.
    """
    return problem.xp.where(
        middle == 0,
        price(problem, SPLIT_SPAN) + (not problem.real) * SURCHARGE * 2,
        price(problem) + problem.xp.where(half_width < 1, surcharge, SURCHARGE),
    )


def searched(problem: Problem, others: int, near: Array) -> Array:
    """The bins charged to a line beside `others`.

    A first line has the whole false-alarm rate. After it, half goes to new lines anywhere, and half to splits, which
    can occur only beside the others. `near` is 1 for a split and 0 for a new line.
    """
    if not others:
        return problem.span + 0.0 * near
    return 2 * problem.span * min(SPLIT_SPAN * others / problem.span, 1.0) ** near


def kinship(distance: Array, power: Array, other: Array) -> Array:
    """How far two lines of those powers are a split, from 0 to 1: close together, and of like size."""
    xp = namespace(power)
    imbalance = abs(xp.log(power + 1e-300) - xp.log(other + 1e-300)) / 2
    return (distance < NEAR) * xp.minimum(xp.maximum((log(_FAINT) - imbalance) / log(_FAINT / _ALIKE), 0.0), 1.0)


def splits(problem: Problem, fit: Fit) -> Array:
    """(B, K) the kinship of each line and the next."""
    power = fit.powers
    return kinship(problem.gaps(fit.lines), power, following(power))


def nearness(problem: Problem, fit: Fit) -> Array:
    """(B, K) each line's `near`, for `searched`. A pinned line can be in one place only."""
    pairs = splits(problem, fit)
    near = problem.xp.maximum(pairs, preceding(pairs))
    return problem.xp.maximum(near, problem.pinned(fit.lines)) if problem.real else near


def _log_gamma(x: Array) -> Array:
    """ln Γ(x) for x >= 1, less a constant (Stirling's series)."""
    return (x - 0.5) * namespace(x).log(x) - x + 1 / (12 * x)


def idle_parameters(problem: Problem, fit: Fit, level: Array, dof: Array) -> Array:
    """(B, K, P) parameters beyond those of the search's own shape that gain less than a split would need to.

    level, dof: (B, K or 1) of the noise under each line.
    """
    xp = problem.xp
    gain = xp.nan_to_num(fit.lines) ** 2 / (2 * fit.variances(problem))
    weak = margin(problem, gain, level[..., None], dof[..., None], searched(problem, 1, xp.ones(1))) < 0
    return weak & ~xp.isnan(fit.lines) & (xp.arange(fit.lines.shape[-1]) > problem.shape.last)
