"""The moments Σ w·(iu)^p·conj(a_left)·a_right for p up to 2, with even sampling and w 1, the taper or a staircase."""

from __future__ import annotations

from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.fitting.leaves import dirichlet
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.problem import Problem

_NEAR, _TERMS = 0.5, 13
"""Within that |z| a staircase's sum would magnify rounding, and so many terms of Taylor's series reach 10⁻¹³."""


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
    z = _exponents(left, right, n)[0]
    small = abs(z) < 2e-3  # where Taylor's series errs by no more than rounding makes the closed form do
    ends = [xp.exp(2j * pi * (poles - xp.rint(poles.real))) for poles in (left, right)]
    whole = ends[0].conj()[..., :, None] * ends[1][..., None, :]
    exact = _by_parts(z, n, small, [whole - 1, whole, whole][: highest + 1])
    sums = [n, (n - 1) / 2, *(n / (p + 1) - 0.5 + p / (12 * n) for p in (2, 3, 4))]  # Σ u^p
    z = z[small]
    for p, derivative in enumerate(exact):
        derivative[small] = sums[p] + z * (sums[p + 1] + z / 2 * sums[p + 2])
    return [1j**p * derivative if p else derivative for p, derivative in enumerate(exact)]


def staircase(problem: Problem, left: Array, right: Array, edges: list[Array]) -> list[Array]:
    """(B, windows, G, K, K′) for the problem's weights, in a long record, from the same sums over their `jumps`."""
    xp, n, (places, falls) = problem.xp, problem.length, problem.jumps
    z, turns = (part[:, :, None] + 0 * edges[0].real for part in _exponents(left, right, n))
    small = abs(z) < _NEAR
    exact = _by_parts(z, n, small, [edge / 1j**p for p, edge in enumerate(edges)])
    u, q = problem.u[places][..., None], xp.arange(_TERMS + 2)
    # Euler and Maclaurin's Σ u^q up to each jump, but for a constant.
    below = n * u ** (q + 1) / (q + 1) - u**q / 2 + q * u ** xp.maximum(q - 1, 0) / (12 * n)
    sums = (falls[..., None] * below).sum(axis=2)[:, None, :, None, None]
    sums, z = xp.broadcast_to(sums, (*z.shape, len(q)))[small], z[small][:, None]
    series = xp.cumprod(xp.where(q > 0, z / xp.maximum(q, 1), 1), axis=1)[:, :_TERMS]
    for p, derivative in enumerate(exact):
        taylor = (series * sums[:, p : p + _TERMS]).sum(axis=1)
        derivative[small] = taylor * xp.exp(2j * pi * n * problem.first * turns[small])
    flat = (dirichlet if problem.centred else _geometric)(left, right, n, len(edges) - 1)
    last = problem.all_weights[:, None, :, None, -1:]
    return [last * whole[:, :, None] + 1j**p * rest for p, (whole, rest) in enumerate(zip(flat, exact, strict=True))]


def _exponents(left: Array, right: Array, n: int) -> tuple[Array, Array]:
    """z, for which conj(a_left)·a_right goes as exp(z·u) over the samples; and the turns of the axis that it omits."""
    bins = right[..., None, :] - left.conj()[..., :, None]
    turns = namespace(left).rint(bins.real / n)
    return 2j * pi * (bins - n * turns), turns


def _by_parts(z: Array, n: int, small: Array, edges: list[Array]) -> list[Array]:
    """Σ w·exp(z·u) and its derivatives, from those of Σ (the fall in w)·exp(z·u); but not where z is `small`."""
    xp = namespace(z)
    step = xp.expm1(z / n)
    scale, step = 1 / xp.where(small, 1, step), (1 + step) / n
    exact = [edges[0] * scale]
    if len(edges) > 1:
        exact.append((edges[1] - exact[0] * step) * scale)
    if len(edges) > 2:
        exact.append((edges[2] - (exact[0] / n + 2 * exact[1]) * step) * scale)
    return exact
