"""The matrix pencil (Hua and Sarkar), which proposes all lines at once where they crowd far above the noise.

Adding lines one at a time can end among wrong ones there. The singular values are taken on the host.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.counting.trials import in_order
from sbl_cli.lines.evidence import score
from sbl_cli.lines.evidence.score import slowest
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.strides import FASTEST_GROWTH
from sbl_cli.lines.model.cells import cells_of
from sbl_cli.lines.model.lineset import LineSet
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import DECAYING

_MOST_SAMPLES, _MOST_COLUMNS = 4096, 64
"""They bound its factorisation, of N·columns² operations, to the time of a round."""

_ROWS = 512
"""That are factorised at a time, so that they stay in cache."""

_GAP = 10.0
"""The ratio of singular values that marks the end of the lines. Those of a random process fall smoothly."""


def restarts(survey: Survey, whole: Problem, wanted: Array) -> LineSet:
    """Lines for those of the `wanted` signals where they score higher, in white noise, than what the survey holds."""
    xp, n = whole.xp, whole.length
    found = [LineSet.of(xp.zeros(0, int), xp.zeros((0, 1)))]
    if whole.times is not None or n > _MOST_SAMPLES or whole.known_noise is not None:
        return found[0]
    for row in to_host(xp.flatnonzero(wanted & (whole.mass == n))).tolist():
        rows = xp.full(1, row)
        problem = replace(whole.take(rows), shape=DECAYING)
        lines = _pencil(to_host(problem.samples[0]), whole.real)
        if whole.shape is not DECAYING and (abs(lines[:, 0]) < slowest(whole))[abs(lines[:, 1]) > 1e-3].any():
            continue  # a trend, which is the baseline's
        if not 0 < len(lines) <= int(problem.most_lines[0]):
            continue
        fit = refine(problem, in_order(problem, xp.asarray(lines[None])), xp.full((1, 1), xp.inf), tol=0.05)
        variance = xp.maximum(fit.rss / problem.dof(fit.size), problem.least_noise)
        level = xp.log(survey.noise.at(rows[:, None], xp.asarray(cells_of(whole).bins))[0]).mean()
        each = score.price(whole) + problem.line_dof * xp.log(n / variance)
        if (
            float((problem.dof(0) * (level - xp.log(variance)) - each * (fit.size - survey.counts[row]))[0])
            > 2 * score.SURCHARGE
        ):
            found.append(LineSet.of(xp.full(fit.size, row), fit.lines[0]))
    return LineSet.join(found)


def _pencil(samples: np.ndarray, real: bool) -> np.ndarray:
    """(K, 2) frequencies and decays of (L, N) samples; none unless the singular values show how many."""
    n = samples.shape[1]
    columns = min(n // 2, _MOST_COLUMNS)
    hankel = np.lib.stride_tricks.sliding_window_view(samples, columns, axis=1).reshape(-1, columns)
    if whole := len(hankel) // _ROWS * _ROWS:
        triangles = np.linalg.qr(hankel[:whole].reshape(-1, _ROWS, columns), mode="r")
        hankel = np.concatenate([*triangles, hankel[whole:]])
    _, values, vectors = np.linalg.svd(np.linalg.qr(hankel, mode="r"))
    values = np.maximum(values, 1e-14 * values[0])
    steep = np.flatnonzero(values[: 3 * columns // 4] > _GAP * values[1 : 3 * columns // 4 + 1])
    if not len(steep):
        return np.zeros((0, 2))
    space = vectors[: steep[-1] + 1].T
    roots = np.linalg.eigvals(np.linalg.lstsq(space[:-1], space[1:])[0]) + 0j
    poles = np.log(roots[(roots != 0) & ((roots.imag >= 0) | (not real))]) * n / (2 * pi)
    bins = np.where(real & (abs(abs(poles.imag) - n / 2) < 1e-9), n / 2, poles.imag)
    return np.stack([bins, np.clip(-poles.real, FASTEST_GROWTH, n / 4)], axis=1)
