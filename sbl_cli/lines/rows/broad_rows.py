"""The rows of broad components: each one's mean frequency and RMS amplitude over the record, from its waveform."""

from __future__ import annotations

from dataclasses import replace
from math import pi

import numpy as np

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.lines.background.bumps import Bump
from sbl_cli.lines.evidence import broad
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.evidence.noise import Noise
from sbl_cli.lines.evidence.score import SLOWEST, margin
from sbl_cli.lines.fitting.moments import moments
from sbl_cli.lines.model.lineset import padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS, STEADY, widened
from sbl_cli.lines.rows.processes import Processes
from sbl_cli.lines.rows.table import Table
from sbl_cli.spectrum.step import squared

_WIDEST_SHARE = 0.05
"""Of the band, at half power. A wider hump is noise, unless a window holds it and it is under a fifth of the band."""


def is_line(problem: Problem, width: Array) -> Array:
    band = problem.per_sample * problem.length
    return width < max(_WIDEST_SHARE * band, min(0.4 * broad.WINDOWS[-1], band / 5))


def is_row(problem: Problem, bump: Bump) -> bool:
    return problem.shape is STEADY and bump.prominent and not bump.at_edge and bool(is_line(problem, bump.width))


def with_humps(
    problem: Problem, given: Problem, table: Table, humps: Humps, bumps: list[Bump], noise: Noise, reference: float
) -> tuple[Table, Array, Processes]:
    """The table with a row for each hump, in place of any steady line at its centre; (H,) which are noise; the others.

    A hump that covers zero frequency is the baseline. If it is slow it gives the mean level, and else it is noise.
    given: with the weights that the samples came with, under which means over the record are taken.
    """
    whole, given = problem, given.take(humps.row)
    xp, problem, table = problem.xp, problem.take(humps.row), table.take(problem.xp.argsort(table.row, kind="stable"))
    centre, half_width = problem.wrap(humps.centre), humps.half_width
    slow = half_width < 1
    carrier, lines, amplitudes = _carriers(problem, table, humps, slow, reference)
    bins = xp.concatenate([humps.bins, lines[:, None], 0 * lines[:, None]], axis=1)
    amplitudes = xp.concatenate([humps.amplitudes, amplitudes[..., None], 0 * amplitudes[..., None]], axis=2)
    atoms = bins[:, None, :, None]
    gram = moments(replace(given, centred=True), atoms, atoms, 0)[0][:, 0].mean(axis=1) / given.mass[:, None, None]
    centred, distance = amplitudes * given.to_middle(bins)[:, None], problem.wrap(bins - centre[:, None])
    parts = ((centred @ gram.swapaxes(1, 2)).conj() * centred).real
    each = xp.maximum(parts.sum(axis=2), 1e-300)
    shares = parts.sum(axis=1) / each.sum(axis=1, keepdims=True)
    shift = (shares * distance).sum(axis=1)
    # A passband's hump is far narrower than it is, for the sake of its skirts. Its waveform's spread is not.
    reach = 3 * xp.maximum(half_width, (shares * abs(distance - shift[:, None])).sum(axis=1))
    baseline = (abs(centre) < xp.where(slow, SLOWEST, reach)) & problem.baseline
    mean = xp.where(baseline, 0, problem.fold(centre + shift))
    overlaps = moments(given, mean[:, None, None, None], atoms, 0)[0][:, 0].mean(axis=1)
    steady = (overlaps * amplitudes).sum(axis=2) / given.mass[:, None]
    steady = xp.where(baseline[:, None], steady.real, steady) if problem.real else steady

    unit = 1 / (problem.mass * problem.per_sample**2)  # the square of the amplitude that has a height of 1
    pedestals, owners = _pedestals(humps, [bump for bump in bumps if is_row(problem, bump)], problem.length)
    held = np.bincount(owners, [bump.power for bump in pedestals], len(humps))
    beyond = xp.maximum(_beyond_window(humps), xp.asarray(held))
    power = xp.where(baseline[:, None], squared(steady), each + (beyond * unit)[:, None])
    amplitude = xp.sqrt(power.mean(axis=1)) + 1e-300
    # The scatter of the mean frequency among records. A tone's changes are all in its phase, which doubles it.
    prior, pairs = humps.variances, (distance[:, : broad.ATOMS, None] + distance[:, None, : broad.ATOMS]) / 2
    scatter = (prior[:, None] @ (squared(gram[:, : broad.ATOMS, : broad.ATOMS]) * pairs**2) @ prior[..., None])[:, 0, 0]
    total = prior.sum(axis=1) + squared(amplitudes[..., -2]).mean(axis=1)
    level = xp.maximum(humps.noise, noise.floor_at(humps.row, centre)[0]) * unit
    relative = level / (2 * amplitude**2 * problem.snapshots)
    frequency_std = xp.sqrt(2 * scatter / (total * amplitude**2 * problem.snapshots) + 3 * relative / pi**2) * ~baseline
    changing = xp.maximum(1 - squared(steady).sum(axis=1) / each.sum(axis=1), 0)
    rows = Table(
        row=humps.row,
        lines=widened(mean[:, None], PARAMETERS),
        deviations=widened(frequency_std[:, None], PARAMETERS),
        width=2 * half_width,
        amplitudes=xp.sqrt(power) * xp.exp(1j * (xp.angle(steady) + 2 * pi * reference * mean[:, None])),
        amplitude=amplitude,
        amplitude_std=xp.sqrt(relative * amplitude**2 + (beyond * unit / (4 * amplitude)) ** 2 * ~baseline),
        phase_std=xp.where(
            baseline, xp.sqrt(relative) * (not problem.real), xp.sqrt((pi * frequency_std) ** 2 + relative + changing)
        ),
        snr=amplitude**2 / level / xp.where(baseline, problem.per_sample**2, problem.per_sample),
        unresolved=baseline & False,
        **dict.fromkeys(("false_alarm", "alias", "alias_probability"), xp.nan * amplitude),
    )
    floor, dof = noise.floor_at(humps.row, centre)
    offset = margin(problem, amplitude**2 / unit * problem.snapshots, floor, dof, problem.span) > 0
    rounding = noise.rounding_peaks(whole, noise.variance * noise.dof)[humps.row]
    offset &= amplitude**2 * problem.mass * problem.per_sample > rounding
    at_edge = (problem.length / 2 - abs(centre) < reach) & (problem.times is None)
    shown = xp.where(baseline, slow & offset, is_line(problem, 2 * half_width) & (slow | ~at_edge))
    kept = shown | baseline & slow
    processes = Processes.of_humps(problem, humps, mean, baseline, bins[:, :-1], amplitudes[..., :-1])
    if pedestals:
        under = Processes.of_bumps(whole, pedestals, processes.frequency[owners])
        processes = Processes.join([processes.take(to_host(kept)), under.take(to_host(shown & ~baseline)[owners])])
    else:
        processes = processes.take(to_host(kept))
    return Table.join([table.take(~carrier), rows.take(shown)]), ~kept, processes


def _carriers(
    problem: Problem, table: Table, humps: Humps, slow: Array, reference: float
) -> tuple[Array, Array, Array]:
    """Which of the table's lines is at the centre of a `slow` hump; and each hump's, with amplitudes at time 0."""
    xp = problem.xp
    carrier = xp.zeros(len(table.row), bool)
    if not len(table.row):
        return carrier, humps.centre, 0 * humps.amplitudes[..., 0]
    places, used = (part[humps.row] for part in padded(table.row, int(max(table.row.max(), humps.row.max())) + 1))
    distance = abs(problem.wrap(table.lines[places, FREQUENCY] - humps.centre[:, None]))
    distance = xp.where(used & STEADY.describes(table.lines[places]), distance, xp.inf)
    nearest = xp.take_along_axis(places, distance.argmin(axis=1)[:, None], axis=1)[:, 0]
    found, bins = slow & (distance.min(axis=1) < SLOWEST), table.lines[nearest, FREQUENCY]
    carrier[nearest[found]] = True
    bins = humps.centre + problem.wrap(bins - humps.centre) * found
    return carrier, bins, table.amplitudes[nearest] * (found * xp.exp(-2j * pi * reference * bins))[:, None]


def _beyond_window(humps: Humps) -> Array:
    """(H,) the power in each hump's skirts that its waveform lacks, summed over bins."""
    xp = namespace(humps.row)
    edges = humps.window[:, None] * xp.asarray([-0.5, 0.5])
    tail = 2 * xp.exp(humps.parameters[:, broad.TAIL]) - 1
    return xp.exp(broad.log_spectrum(humps.parameters, edges)).sum(axis=1) * humps.window / 2 / tail


def _pedestals(humps: Humps, bumps: list[Bump], length: int) -> tuple[list[Bump], np.ndarray]:
    """The floor's bumps that hold a hump, and the strongest hump in each, which is given its power."""
    strength = to_host(humps.parameters[:, broad.POWER])
    held = [(bump, inside) for bump in bumps if len(inside := holders(bump, humps, length))]
    return [bump for bump, _ in held], np.array([inside[strength[inside].argmax()] for _, inside in held], int)


def holders(bump: Bump, humps: Humps, length: int) -> np.ndarray:
    """The humps that a bump is the pedestal of: a wide one at its centre, or a far stronger one within reach."""
    row, centre, half, window, power = map(
        to_host, (humps.row, humps.centre, humps.half_width, humps.window, humps.parameters[:, broad.POWER])
    )
    low, high = bump.summit
    to_summit, to_centre = (
        abs((centre - at + length / 2) % length - length / 2) for at in ((low + high) / 2, bump.centre)
    )
    skirts = (to_summit <= (high - low) / 2 + window) & (np.exp(power) > bump.power)
    return np.flatnonzero((row == bump.row) & (skirts | (2 * to_centre < bump.width) & (half > 1)))


def as_bumps(problem: Problem, humps: Humps) -> list[Bump]:
    """Humps that count as noise, as the floor would have shown them."""
    power = humps.variances.sum(axis=1) * problem.mass[humps.row] * problem.per_sample**2
    columns = (
        to_host(part).tolist() for part in (humps.row, problem.wrap(humps.centre), humps.half_width, power, humps.noise)
    )
    bumps = []
    for row, centre, half, total, base in zip(*columns, strict=True):
        band, at_edge = (
            (centre - 6 * half, centre + 6 * half),
            min(abs(centre), problem.length / 2 - abs(centre)) < 3 * half,
        )
        bumps.append(Bump(row, *band, total / half, base, base, total, band, centre, np.inf, band, at_edge))
    return bumps


def bump_rows(problem: Problem, bumps: list[Bump]) -> Table:
    """Rows for bumps of the floor, which have no waveform and so no phase."""
    xp = problem.xp
    row, centre, width, power, base = (
        xp.asarray(np.array([getattr(bump, name) for bump in bumps]))
        for name in ("row", "centre", "width", "power", "base")
    )
    amplitude = xp.sqrt(power / problem.mass[row]) / problem.per_sample
    measured = width * problem.snapshots
    return Table(
        row=row,
        lines=widened(problem.fold(centre)[:, None], PARAMETERS),
        deviations=widened((width / xp.sqrt(2 * measured))[:, None], PARAMETERS),
        width=width,
        amplitudes=amplitude[:, None] + xp.zeros(problem.snapshots, complex),
        amplitude=amplitude,
        amplitude_std=amplitude / (2 * xp.sqrt(measured)),
        phase_std=0 * width + pi,
        snr=power / (base * problem.per_sample),
        unresolved=width < 0,
        **dict.fromkeys(("false_alarm", "alias", "alias_probability"), xp.nan * amplitude),
    )
