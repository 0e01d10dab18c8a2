"""Rounding that no noise hides.

The error of rounding a clean periodic signal is periodic too, and shows as a crowd of small lines. None of them is
larger than the error itself, and noise of standard deviation σ that came before a step of q shrinks them all by
exp(−2π²σ²/q²).
"""

from __future__ import annotations

from math import pi

import numpy as np

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.model.problem import Problem

_LOOKED_AT = 512
"""Samples that the step is read from: enough for two of them to be a few steps apart."""

_SKIPPED = 13
"""One sample in so many shows where a record is loud. It is a prime, which few periods are multiples of."""

_TESTED = np.linspace(0, 1, 12)
"""Quantiles of the large samples, which must all be multiples of a step."""

_DECIMALS, _FRACTIONS = 10.0 ** -np.arange(11)[:, None], 1 / np.arange(1, 17)[:, None]
"""The steps that are tried: parts of the largest sample's decade, and of the least difference between samples."""

_FEWEST_LEVELS = 8
"""Three bits. Fewer levels are a square wave or a code, and not a converter's."""


def quantum(samples: Array) -> Array:
    """(B,) the step to which the largest of the unscaled (B, L, N) samples were rounded, or 0.

    It is a power of two (integers, audio, single precision), a power of ten (text), or a small fraction of the samples'
    least difference (an instrument's scaled counts).
    """
    xp = namespace(samples)
    values = xp.ascontiguousarray(samples[:, 0, :_LOOKED_AT]).view(float)
    if (blocks := samples.shape[2] // _LOOKED_AT) > 1:  # the loudest: a record may begin with silence or a fade
        parts = samples[:, 0, : blocks * _LOOKED_AT].reshape(len(samples), blocks, _LOOKED_AT)
        values = parts[xp.arange(len(parts)), abs(parts[..., ::_SKIPPED].real).sum(axis=2).argmax(axis=1)].view(float)
    ordered = xp.sort(abs(values), axis=1)
    tested = _large_samples(ordered)
    largest = xp.maximum(tested[-1], 1e-290)

    unit = xp.ldexp(2.0**-55, xp.frexp(largest)[1])  # the last place of a double that is a quarter as large
    whole = (tested / unit).astype(xp.int64)
    binary = (whole & -whole).min(axis=0) * unit
    single = binary >= unit * 2**29
    precision = xp.where(single, unit * 2**31, 0)

    differences = ordered[:, 1:] - ordered[:, :-1]
    least = xp.where(differences > 1e-9 * largest[:, None], differences, largest[:, None]).min(axis=1)
    steps = xp.concatenate([xp.asarray(_DECIMALS) * 10 ** xp.floor(xp.log10(largest)), xp.asarray(_FRACTIONS) * least])
    counts = tested[:, None] / steps
    # Single precision blurs a count by 2·10⁻⁷ of itself, which still tells 10⁵ steps apart.
    tolerance = xp.where(single & (counts[-1] < 1e5), xp.maximum(2e-7 * counts, 1e-4), 1e-4)
    fits = (abs(counts - xp.rint(counts)) < tolerance).all(axis=0)
    step = xp.maximum(xp.maximum(binary, precision), (steps * fits).max(axis=0))
    # A few round levels are the signal itself, not its rounding; but single precision has rounded it all the same.
    return xp.where(values.max(axis=1) - values.min(axis=1) < _FEWEST_LEVELS * step, precision, step)


def _large_samples(ordered: Array) -> Array:
    """(T, B) of the (B, n) ascending magnitudes, from a quarter of the largest up to it.

    Outliers stand above a gap in the top quarter of what is not zero. Their digits say nothing of the others'.
    """
    xp, (count, n) = namespace(ordered), ordered.shape
    start, rows = 3 * n // 4, xp.arange(count)
    below_gap = 4 * xp.arange(start - n, 0) >= -3 - (ordered > 0).sum(axis=1, keepdims=True)
    below_gap[:, :-1] &= ordered[:, start + 1 :] > 4 * ordered[:, start:-1]
    below_gap[:, -1] = True
    last = start + below_gap.argmax(axis=1)
    first = (ordered >= ordered[rows, last, None] / 4).argmax(axis=1)
    return ordered[rows, (first + xp.asarray(_TESTED)[:, None] * (last - first)).astype(int)]


def least_loss(problem: Problem, rss: Array) -> Array:
    """(B, K) the energy below which a line may be rounding error, where the rest of the error has the (B, K) `rss`."""
    xp, parts = problem.xp, 1 if problem.real else 2
    squared = xp.maximum(problem.quantum**2, 1e-200)[:, None]
    samples = (problem.mass * problem.snapshots * parts * problem.per_sample)[:, None]
    dither = xp.maximum(rss / (samples * squared) - 0.1, 0)
    return 0.4 * samples * squared * xp.exp(-4 * pi**2 * dither)


def may_be_rounding(problem: Problem, losses: Array, rss: Array, peaks: Array) -> Array:
    """(B, K) of the lines whose losses are under the (B,) `peaks` that rounding may have: all, if together they are.

    Otherwise some are real, and only the weakest go: as many as can join the residual without dithering it.
    """
    xp, small = problem.xp, losses < peaks[:, None]
    if not bool(small.any()):
        return small
    order = xp.argsort(losses, axis=1, kind="stable")
    running = xp.take_along_axis(losses, order, axis=1).cumsum(axis=1)
    weaker = xp.take_along_axis(running, xp.argsort(order, axis=1, kind="stable"), axis=1) - losses
    together = (losses * small).sum(axis=1) < peaks
    return small & together[:, None] | (losses < least_loss(problem, rss[:, None] + weaker))
