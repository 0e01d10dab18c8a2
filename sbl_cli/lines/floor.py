"""A coloured noise floor, and how much better than white noise it explains a periodogram."""

from __future__ import annotations

from dataclasses import dataclass
from math import log, pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.cells import CELL, Cells, totals
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.smoothing import smooth

_COLOUR_COST, _PARAMETER_COST = 1.35, 0.2
"""Log likelihood that a floor must gain, at all and for each parameter, per ln of the number of bins."""

_FEWEST_DOF = 5.0
_CLIP = 4.0


@dataclass(frozen=True)
class Floor:
    """level, dof: (B, C) for each cell. evidence: (B,) penalised log likelihood gained over white noise."""

    level: Array
    dof: Array
    evidence: Array


def may_be_coloured(problem: Problem, layout: Cells, means: Array, bins: Array) -> Array:
    """(B,) a quick test that clears most white noise: its cells' (B, C) `means` are even, and no lines hide a hump."""
    xp = problem.xp
    lines_in = totals(layout.cell_at(bins), xp.ones(bins.shape), len(layout.centres))
    width = xp.asarray(layout.widths)
    sums, dof = means * width, xp.maximum(width - 1.5 * lines_in, 0.5)
    sums = sums * (dof.sum(axis=1) / sums.sum(axis=1))[:, None]
    suspect = ((abs(bins) < CELL) & ~problem.pinned(bins)).any(axis=1)
    for level in range(1, len(layout.centres).bit_length()):
        even = sums.shape[1] // 2 * 2
        sums, dof, lines_in = (part[:, :even:2] + part[:, 1:even:2] for part in (sums, dof, lines_in))
        ratio = sums / dof
        deviance = problem.snapshots * dof * (ratio - 1 - xp.log(ratio))
        suspect |= deviance.max(axis=1) > 2 + sums.shape[1].bit_length() * 0.7
        if level == 2:
            suspect |= lines_in.max(axis=1) >= 4
    return suspect


def fit_floor(problem: Problem, layout: Cells, power: Array, bins: Array, heights: Array, share: float) -> Floor:
    """The floor under the residual's (B, J) `power` in whole bins, beside (B, K) lines of those `heights`.

    Lines that do not stand clear of a rough first floor are returned to the noise: white noise with a crowd of
    lines is how a hump looks to a fit that knows no better. `share` is the part of the record that `power` covers.
    """
    xp, snapshots = problem.xp, problem.snapshots
    size, count = power.shape[1], len(layout.centres)
    width, cell, cell_of_bin = xp.asarray(layout.widths), layout.cell_at(bins), xp.asarray(layout.of_bin)
    price = xp.log(6 * problem.span / problem.false_alarm)[:, None]
    clear = 1 + (price - 1) / snapshots + xp.sqrt(2 * price / snapshots) * (1 - 1 / snapshots)
    worth = share * _independence(problem)
    # An offset says nothing of the noise beside it.
    counts = xp.asarray(abs(layout.centres) > 0.5)

    below = xp.floor(bins - layout.first) + layout.first
    places = layout.bin_at(xp.concatenate([below, below + 1], axis=1))
    parts = xp.concatenate([1 - (bins - below), bins - below], axis=1)

    def spread(values: Array) -> Array:
        """(B, K) values of the lines, each shared between the two bins around it."""
        return totals(places, xp.tile(values, 2) * parts, size)

    with_lines = power + spread(heights)
    members = xp.asarray(layout.edges[:-1, None]) + xp.arange(CELL) * width[:, None] // CELL
    logs = xp.log(xp.sort(with_lines[:, members], axis=-1)[..., 1]) + 0.45 / snapshots**0.7
    rough = xp.exp(smooth(layout, logs, 0.5 * width * counts + 0 * worth, adaptive=False)[0])

    weak = heights < clear * xp.take_along_axis(rough, cell, axis=1)
    # Weak lines, and what a missing one leaves, count only as much as a high bin of noise.
    clipped = xp.minimum(power + spread(heights * weak), (1 + _CLIP / snapshots**0.5) * rough[:, cell_of_bin])
    sums = totals(cell_of_bin, clipped, count)
    bins_left = width - totals(cell_of_bin, spread(~weak * (problem.line_dof / snapshots)), count)
    usable = (bins_left >= 0.5 * width) & counts
    bins_left = xp.maximum(bins_left, 0.5)
    dof = bins_left * snapshots + 0.5
    logs = xp.log(sums / bins_left) + 1 / (2 * dof) + 1 / (12 * dof**2)
    fitted, variance, parameters = smooth(layout, logs, xp.where(usable, dof - 0.7, 0.01) * worth)
    level = xp.exp(fitted)

    def cost(at_bins: Array, at_lines: Array) -> Array:
        noise = (xp.log(at_bins) + xp.minimum(power / at_bins, clear)).sum(axis=1)
        return noise + xp.minimum(heights / at_lines, clear).sum(axis=1)

    flat = power.mean(axis=1, keepdims=True)
    for _ in range(3):
        flat = xp.minimum(power, clear * flat).mean(axis=1, keepdims=True)
    gain = cost(flat, flat) - cost(level[:, cell_of_bin], xp.take_along_axis(level, cell, axis=1))
    # At uneven times there can be far more bins than samples.
    gain *= snapshots * xp.minimum(worth[:, 0], share * problem.weight * problem.count / size)
    return Floor(
        level, xp.maximum(0.8 / variance, _FEWEST_DOF), gain - log(size) * (_COLOUR_COST + _PARAMETER_COST * parameters)
    )


def under_line(layout: Cells, floor: Array, rows: Array, poles: Array) -> Array:
    """The mean of the (B, C) floor under each decaying line's Lorentzian, whose skirts may reach far louder noise.

    A Lorentzian is a mixture of boxes, of which a share (2/π)·(atan t − t/(1 + t²)) is under t times its width.
    """
    xp, size = namespace(floor), len(layout.of_bin)
    running = xp.zeros((len(floor), size + 1))
    running[:, 1:] = xp.cumsum(floor[:, xp.asarray(layout.of_bin)], axis=1)
    reach, centre = 2 ** xp.arange(size.bit_length() + 1) - 1, layout.bin_at(poles.real)[..., None]
    low, high = xp.maximum(centre - reach, 0), xp.minimum(centre + reach + 1, size)
    boxes = (running[rows[..., None], high] - running[rows[..., None], low]) / (high - low)
    # The record's ends give even a steady line the skirts of one that is 1/2π bins wide.
    rate = abs(poles.imag)[..., None] + 1e-9
    t = 2**0.5 * (reach[:-1] + 0.5) * xp.tanh(2 * pi * rate) / rate
    narrower = (2 / pi) * (xp.arctan(t) - t / (1 + t * t))
    return boxes[..., -1] + (narrower * (boxes[..., :-1] - boxes[..., 1:])).sum(axis=-1)


def _independence(problem: Problem) -> Array:
    """(B, 1) independent values in each bin of the periodogram: under 1 where the samples come in clumps."""
    xp = problem.xp
    if problem.regular:
        return xp.ones((len(problem), 1))
    pieces = max(min(32, problem.length // 8), 1)
    held = totals(problem.piece(pieces), problem.held.mean(axis=1), pieces)
    return (held.sum(axis=1) ** 2 / (pieces * (held**2).sum(axis=1)))[:, None] * xp.ones((len(problem), 1))
