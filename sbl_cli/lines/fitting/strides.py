"""How far a step of the fit may go, and when the fit stops. Its array form and its compiled form share these."""

from __future__ import annotations

from math import log

from sbl_cli.devices import Array, formula, namespace
from sbl_cli.lines.model.problem import CLOSEST, Problem

MOST_STEPS, _HASTY_STEPS = 40, 6
"""Caps on a fit, and on one that will be done again. Lines that stand apart take two or three steps."""

FIRST_DAMPING, UNKNOWN = 1e-4, 1e100
"""The latter is the gain of a step that was not taken."""

_LONGEST_STEP = 0.4
"""Bins. A line's likelihood is concave out to 0.41 bins from its peak."""

MOST_CANCELLING = 6.0
"""The most power that a step may give one line, over the signal's: beyond it lines grow without end and cancel."""

_RESOLUTION, ALWAYS_ALLOWED = 1.8, 0.35
"""See `resolved`. Both gave the most exact results on simulated pairs from a quarter to half a bin apart."""

PRESSED, STIFFNESS = 1.02, 1e4
"""Lines that close in within this factor of their least gap are tied, by so many times their own curvature."""

PARTINGS, TOUCHING = 3, 1e-4
"""Times that even samples' lines are pushed apart after a step, and the bins of overlap that are left alone."""

FASTEST_GROWTH = -0.5
"""Of a line with a negative decay: 27 dB over the record."""


def noise_peak(problem: Problem) -> float:
    """The gain, over the noise level, of a peak that noise has in one record of three."""
    return float(problem.snapshots + (log(problem.span) + 2) * problem.snapshots**0.3)


@formula
def pays(nats: Array, promised: Array, gain: Array, damping: Array, tol: float) -> Array:
    """Whether to take a step that promises so many nats and such a fall in `rss`, after one that brought `gain`."""
    return (nats > tol) & (gain * nats > 0.2 * tol * promised) & (promised > 0) & (damping < 1e3)


@formula
def is_urgent(nats: Array, taken: int) -> Array:
    """Whether even a fit that will be done again takes it."""
    return (nats > 1) & (taken < _HASTY_STEPS)


@formula
def lowest_hoped(rss: Array, promised: Array, taken: int) -> Array:
    return rss - (5 if taken else 10) * promised


@formula
def next_damping(damping: Array, better: Array) -> Array:
    xp = namespace(damping)
    return xp.where(better, damping / 10, xp.maximum(damping * 30, 0.03))


@formula
def least_left(gap: Array) -> Array:
    """A step may close no more than 70% of a gap."""
    xp = namespace(gap)
    return xp.minimum(xp.maximum(0.3 * gap, CLOSEST), 1.0)


@formula
def resolved(energy: Array, level: Array) -> Array:
    """The bins to keep between two steady lines whose sum has that energy, in noise of that level.

    Closer than (720·σ²/E)^¼/π, the pair changes by less than the noise, so that nothing but chance would stop it from
    closing up with ever larger amplitudes that cancel.
    """
    xp = namespace(energy)
    return xp.minimum(xp.maximum(_RESOLUTION * (level / xp.maximum(energy, 1e-100)) ** 0.25, CLOSEST), ALWAYS_ALLOWED)


@formula
def share_taken(frequency: Array, decay: Array, drift: Array, present_decay: Array) -> Array:
    """Of a step in those parameters.

    A decay widens the likelihood's peak, and a drift of four bins turns the phase as one of frequency does.
    """
    xp = namespace(frequency)
    longest = _LONGEST_STEP * (1 + (present_decay + abs(present_decay)) / 2)
    return longest / xp.maximum(xp.sqrt(frequency * frequency + decay * decay + drift * drift / 16), longest)
