"""The moments Σ w·(iu)^p·conj(a_left)·a_right for p up to 2, where sampling is even and w is 1 or the taper."""

from __future__ import annotations

from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fitting.leaves import dirichlet
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.problem import Problem


def closed_forms(problem: Problem, left: Array, right: Array, highest: int) -> list[Array]:
    """For (B, windows, K) and (B, windows, K′) poles: each (B, windows, K, K′)."""
    n, tapered = problem.length, problem.tapered
    form = dirichlet if problem.centred else _geometric
    if tapered is None or not bool(tapered.any()):
        return form(left, right, n, highest)

    def box(size: int) -> list[Array]:
        sums = form(left * (size / n), right * (size / n), size, highest)
        return [moment * (size / n) ** p if p else moment for p, moment in enumerate(sums)]

    long, short = taper.boxes(n)
    total = _times_cube(box(long), box(short))
    for moment in total:
        moment *= short**-3
    if bool(tapered.all()):
        return total
    plain = form(left, right, n, highest)
    return [problem.xp.where(tapered[:, None, None, None], *pair) for pair in zip(total, plain, strict=True)]


def _times_cube(f: list[Array], g: list[Array]) -> list[Array]:
    """f·g³ and its derivatives, from theirs."""
    square = g[0] * g[0]
    total = [f[0] * square * g[0]]
    if len(f) > 1:
        total.append(square * (f[1] * g[0] + 3 * f[0] * g[1]))
    if len(f) > 2:
        total.append(g[0] * (f[2] * square + 6 * g[1] * (f[1] * g[0] + f[0] * g[1])) + 3 * f[0] * square * g[2])
    return total


def _geometric(left: Array, right: Array, n: int, highest: int) -> list[Array]:
    """The moments over samples 0 to N − 1: the geometric series g(z) = Σ exp(z·u), and up to two derivatives."""
    xp = namespace(left)
    bins = right[..., None, :] - left.conj()[..., :, None]
    z = 2j * pi * (bins - n * xp.rint(bins.real / n))
    small = abs(z) < 2e-3  # where Taylor's series errs by no more than rounding makes the closed form do
    ends = [xp.exp(2j * pi * (poles - xp.rint(poles.real))) for poles in (left, right)]
    whole, step = ends[0].conj()[..., :, None] * ends[1][..., None, :], xp.expm1(z / n)
    scale, step = 1 / xp.where(small, 1, step), (1 + step) / n
    exact = [(whole - 1) * scale]
    if highest:
        exact.append((whole - exact[0] * step) * scale)
    if highest > 1:
        exact.append((whole - (exact[0] / n + 2 * exact[1]) * step) * scale)
    sums = [n, (n - 1) / 2, *(n / (p + 1) - 0.5 + p / (12 * n) for p in (2, 3, 4))]  # Σ u^p
    z = z[small]
    for p, derivative in enumerate(exact):
        derivative[small] = sums[p] + z * (sums[p + 1] + z / 2 * sums[p + 2])
    return [1j**p * derivative if p else derivative for p, derivative in enumerate(exact)]
