"""The lines that the SBL spectrum proposes."""

from __future__ import annotations

from dataclasses import replace

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.segments import scatter_sums, segment_sums
from sbl_cli.lines import noise as noises
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import CLOSEST, Problem, last_of
from sbl_cli.lines.significance import margin
from sbl_cli.lines.sums import Periodogram
from sbl_cli.spectrum import Spectrum

_LENIENCE = 2.0
_MANY = 48


def basins(gamma: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The basins between minima of the (B, M) γ on a cyclic grid: each one's row, Σ weight and centroid index."""
    xp = namespace(gamma)
    count, size = gamma.shape
    rising = xp.empty(gamma.shape, bool)
    rising[:, :-1], rising[:, -1] = gamma[:, 1:] > gamma[:, :-1], gamma[:, 0] > gamma[:, -1]
    starts = rising & ~last_of(rising)
    wraps = ~starts[:, 0]
    starts[:, 0] = True
    first = xp.flatnonzero(starts)
    total = segment_sums(weight.ravel(), first)
    moment = segment_sums((weight * xp.arange(size, dtype=float)).ravel(), first)
    row = first // size
    head = xp.searchsorted(row, xp.arange(count))
    tail = xp.concatenate([head[1:], xp.full(1, len(row))]) - 1
    wraps &= head != tail
    head, tail = head[wraps], tail[wraps]
    moment[head] += moment[tail] - size * total[tail]
    total[head] += total[tail]
    total[tail] = 0
    return row, total, moment / xp.maximum(total, 1e-300)


def propose(problem: Problem, spectrum: Spectrum) -> LineSet:
    """The strongest basins, as many as may prove significant."""
    xp, grid, n = problem.xp, problem.grid, problem.length
    most = problem.most_lines
    # Basins differ in width, so their weights scatter in noise however many snapshots there are.
    problem = replace(problem, snapshots=min(problem.snapshots, 2))
    row, total, centre = basins(spectrum.gamma, abs(spectrum.mean))
    bins = problem.wrap((grid.start + grid.step * centre) * n)
    gain = total**2 * (problem.count * problem.snapshots)[row]
    if problem.real and problem.times is None:
        bins = abs(bins - n * xp.rint(bins / n)) * xp.where((bins > -CLOSEST) & (bins < n / 2 + CLOSEST), 1, xp.nan)
        bins = xp.where(bins < CLOSEST, 0, xp.where(bins > n / 2 - CLOSEST, n / 2, bins))
        gain = xp.where(xp.isnan(bins), 0, gain * xp.where(problem.pinned(bins), 0.5, 1))
    rest = spectrum.noise * problem.dof(0) * 0.5
    rss = scatter_sums(gain, row, len(problem)) + rest
    bins, gain = _strongest(problem, row, bins, gain, rss, int(most.max()))

    ranks = xp.arange(gain.shape[1])
    dof = problem.dof(ranks[:, None] + 1).T
    level = xp.maximum(rss[:, None] - xp.cumsum(gain, axis=1), rest[:, None]) / dof
    if problem.known_noise is not None:
        level, dof = problem.known_noise[:, None], dof * 0 + noises.KNOWN
    worth = margin(problem, gain, level, dof, problem.span[:, None]) + _LENIENCE
    worth = xp.where((gain > 0) & (ranks < most[:, None]), worth, -xp.inf)
    path = xp.concatenate([xp.zeros((len(problem), 1)), xp.cumsum(worth, axis=1)], axis=1)
    chosen = ranks < xp.argmax(path, axis=1)[:, None]

    many = xp.flatnonzero(chosen.sum(axis=1) > max(_MANY, n**0.5 / 2))
    if len(many) and problem.known_noise is None:
        chosen[many] &= _above_floor(
            problem.take(many), spectrum.gamma[many], spectrum.noise[many], bins[many], gain[many]
        )
    row, rank = xp.nonzero(chosen)
    lines = LineSet.of(problem, row, bins[row, rank])
    return _with_offsets(problem, lines) if problem.real else lines


def _strongest(problem: Problem, row: Array, bins: Array, gain: Array, rss: Array, most: int) -> tuple[Array, Array]:
    """(B, C) frequencies and gains, by falling gain, padded with zero gain."""
    xp = problem.xp
    if problem.length > 512:  # sorting every basin of a long record would take longer than the fit
        logs = scatter_sums(xp.log(xp.where(gain > 0, gain, 1)), row, len(problem))
        typical = xp.exp(logs / xp.maximum(scatter_sums(1.0 * (gain > 0), row, len(problem)), 1))
        keep = xp.flatnonzero(gain > xp.minimum(typical, 4 * rss / problem.dof(0))[row])
        row, bins, gain = row[keep], bins[keep], gain[keep]
    place = xp.arange(len(row)) - xp.searchsorted(row, xp.arange(len(problem)))[row]
    padded = xp.zeros((2, len(problem), int(place.max()) + 1 if len(row) else 1))
    padded[0, row, place], padded[1, row, place] = xp.nan_to_num(bins), gain
    order = xp.argsort(-padded[1], axis=1, kind="stable")[:, :most]
    return xp.take_along_axis(padded[0], order, axis=1), xp.take_along_axis(padded[1], order, axis=1)


def _above_floor(problem: Problem, gamma: Array, noise: Array, bins: Array, gain: Array) -> Array:
    """Which candidates stand out, where the spectrum itself is coloured: every peak of a hump would be proposed."""
    xp, grid, n = problem.xp, problem.grid, problem.length
    axis = (grid.start + grid.step * xp.arange(grid.size, dtype=float)) * n
    axis = xp.minimum(axis, n - axis) if problem.real and problem.times is None else problem.wrap(axis)
    density = Periodogram(axis, gamma / grid.step + noise[:, None], grid.step * n)
    found = noises.colour(problem, noises.white(problem, noise, 0), density)
    level = found.at_lines(bins)[0] * problem.snapshots
    clear = gain > level * (1 + 0.8 * xp.log(problem.span)[:, None] / problem.snapshots**0.5)
    return ~found.coloured[:, None] | clear | (abs(bins) < noises.TREND)


def _with_offsets(problem: Problem, lines: LineSet) -> LineSet:
    """Add a pinned line beside each line that could be one in disguise; at uneven times the grid may not reach 0."""
    xp, n = problem.xp, problem.length
    row, poles = lines.flat()
    for edge in (0.0,) if problem.times is not None else (0.0, n / 2):
        distance = xp.where(lines.used(), abs(lines.poles.real - edge), xp.inf).min(axis=1)
        wanted = xp.flatnonzero((distance > 0) & ((distance < 1) | (problem.times is not None)))
        row, poles = xp.concatenate([row, wanted]), xp.concatenate([poles, xp.full(len(wanted), edge)])
    return LineSet.of(problem, row, poles)
