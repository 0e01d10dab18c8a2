"""The moments of lines that drift, in the windows of a long even record.

Windows leave out what distant lines share, and the fit corrects for that. So a line that drifts need only be summed
with those near it, and their products change so slowly that one sample can stand for a block.
"""

from __future__ import annotations

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.segments import segment_sums
from sbl_cli.lines.model import shapes
from sbl_cli.lines.model.problem import Problem

_NEAR, _SKIRTS = 32, 20
"""Bins, and half widths of a decay, beyond which two lines overlap by less than those at a window's edge may."""

_POINTS = 16
"""Blocks to a cycle of the fastest beat, whose sum is then right to 1%; slower ones', as the square of their rate."""

_SHORTEST = 5
"""Samples in a block, under which to write out the atoms is as quick."""


def block_for(problem: Problem, lines: Array) -> int:
    """The odd number of samples that one may stand for, among (B, windows, K, P) lines; or 0."""
    if lines.shape[1] == 1 or lines.shape[-1] <= shapes.DRIFT or problem.times is not None:
        return 0
    block = int(problem.length / (_POINTS * (_NEAR + 4 * float(_reach(lines).max())))) // 2 * 2 - 1
    return block if block >= _SHORTEST else 0


def with_sweeps(problem: Problem, lines: Array, still: list[Array], block: int) -> list[Array]:
    """As `moments` gives them up to p = 4, from those that the lines have without their drifts, up to p = 2."""
    xp, n, windows = problem.xp, problem.length, lines.shape[1]
    starts = xp.arange(0, n, block)
    u, rows = (starts + xp.minimum(starts + block, n) - 1) / (2 * n), problem.all_weights.reshape(-1, n)
    firsts = starts + n * xp.arange(len(rows))[:, None]
    weights = segment_sums(rows.ravel(), firsts.ravel()).reshape(*problem.all_weights.shape[:2], -1)
    weights = weights[:, None] * xp.stack([1j**power * u**power for power in range(5)])[:, None]
    total, drifts = xp.stack([*still, *still[-1:] * 2]) + 0j, ~xp.isnan(lines[..., shapes.DRIFT])
    for row, window in zip(*(places.tolist() for places in to_host(drifts.any(axis=2)).nonzero()), strict=True):
        own, moving = lines[row, window], drifts[row, window]
        atoms, bins, reach = shapes.atoms(own, u, problem.middle), own[:, shapes.FREQUENCY], _reach(own)
        for place in range(window, total.shape[2], windows):  # the window itself, and any mirrored one
            left, sign = (atoms.conj(), -1) if place == window else (atoms, 1)
            sums = (left * weights[row % len(weights), :, :, None]) @ atoms.T
            near = abs((bins + sign * bins[:, None] + n / 2) % n - n / 2) < _NEAR + reach + reach[:, None]
            total[:, row, place] = xp.where(moving | moving[:, None], sums * near, total[:, row, place])
    return list(total)


def _reach(lines: Array) -> Array:
    return _SKIRTS * abs(shapes.value_of(lines, shapes.DECAY)) + abs(shapes.value_of(lines, shapes.DRIFT)) / 2
