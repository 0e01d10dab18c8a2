"""Rounding that no noise hides.

The error of rounding a clean periodic signal is periodic too, and shows as a crowd of small lines. None of them is
larger than the error itself, and noise of standard deviation σ that came before a step of q shrinks them all by
exp(−2π²σ²/q²).
"""

from __future__ import annotations

from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.problem import Problem

_LOOKED_AT, _TESTED = 512, 12
_FEWEST_LEVELS = 8


def quantum(samples: Array) -> Array:
    """(B,) the step to which the largest of the unscaled (B, L, N) samples were rounded, or 0.

    It is a power of two (integers, audio, single precision), a power of ten (text), or a small fraction of the samples'
    least difference (an instrument's scaled counts).
    """
    xp = namespace(samples)
    values = xp.ascontiguousarray(samples[:, 0, :_LOOKED_AT]).view(xp.float64)
    ordered = xp.sort(abs(values), axis=1)
    # Outliers stand above a gap, and their digits say nothing of the others'.
    top = ordered[:, 3 * values.shape[1] // 4 :]
    below_gap = xp.where((top[:, 1:] > 4 * top[:, :-1]) & (top[:, :-1] > 0), top[:, :-1], xp.inf)
    largest = xp.concatenate([below_gap, ordered[:, -1:]], axis=1).min(axis=1, keepdims=True)
    last = (ordered <= largest).sum(axis=1, keepdims=True) - 1
    picks = xp.linspace(0, 1, _TESTED)
    first_large = (ordered < largest / 4).sum(axis=1, keepdims=True)
    tested = xp.take_along_axis(ordered, (first_large + picks * (last - first_large)).astype(int), axis=1)
    largest = xp.maximum(largest, 1e-290)

    unit = xp.ldexp(xp.ones_like(largest), xp.frexp(largest)[1] - 55)
    whole = (tested / unit).astype(xp.int64)
    lowest_bit = (whole & -whole).min(axis=1, keepdims=True) * unit
    single = (whole % 2**29 == 0).all(axis=1, keepdims=True)
    binary = xp.where(single, xp.maximum(lowest_bit, unit * 2**31), lowest_bit)

    differences = ordered[:, 1:] - ordered[:, :-1]
    least = xp.where(differences > 1e-9 * largest, differences, largest).min(axis=1, keepdims=True)
    steps = xp.concatenate([10 ** (xp.floor(xp.log10(largest)) - xp.arange(11)), least / xp.arange(1, 17)], axis=1)
    counts = tested[:, None, :] / steps[:, :, None]
    fits = (abs(counts - xp.rint(counts)) < 1e-4).all(axis=2) | (
        single & (abs(counts - xp.rint(counts)) < 2e-7 * counts).all(axis=2) & (counts.max(axis=2) < 1e5)
    )
    step = xp.maximum(binary[:, 0], xp.where(fits, steps, 0).max(axis=1))
    coarse = values.max(axis=1) - values.min(axis=1) < _FEWEST_LEVELS * step
    # A few round levels are the signal itself, not its rounding; but single precision has rounded it all the same.
    return xp.where(coarse, xp.where(single, unit * 2**31, 0)[:, 0], step)


def least_loss(problem: Problem, rss: Array) -> Array:
    """(B,) the energy below which a line may be rounding error."""
    xp, parts = problem.xp, 1 if problem.real else 2
    squared = xp.maximum(problem.quantum**2, 1e-200)
    samples = problem.mass * problem.snapshots * parts * problem.per_sample
    dither = xp.maximum(rss / (samples * squared) - 0.1, 0)
    return 0.4 * samples * squared * xp.exp(-4 * pi**2 * dither)
