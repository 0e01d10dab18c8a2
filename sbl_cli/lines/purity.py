"""Tones that drift or decay.

The fit follows such a tone with a cluster of close lines, often with large amplitudes that cancel. That keeps the
tone out of the residual, but the cluster's members mean nothing one by one. Here each cluster becomes one row.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices import Array
from sbl_cli.lines.problem import CLOSEST, Problem, last_of, mean_envelope, next_of
from sbl_cli.lines.table import Table
from sbl_cli.lines.waves import Waves, edge_near

_LINK, _LONG_LINK = 1.5, 3.0
"""Bins across which lines form a chain, and across which a line that cancels draws in another."""

_SKIRT, _SKIRT_SNR = 2.2, 5000.0


def merge_impure(problem: Problem, lines: Table, gaps: Array, reference: float) -> Table:
    """`lines` is flat and ascending within each signal; `gaps` are the bins from the line before each.

    `reference` is the time u of the table's amplitudes.
    """
    nearest = problem.xp.minimum(gaps, next_of(gaps))
    to_edge = abs(lines.pole.real - edge_near(problem, lines.pole.real))
    mirrored = (to_edge > 0) & (to_edge < _LINK) & problem.real
    vague = ~(lines.amplitude_std < 0.4 * lines.amplitude) & ((nearest < _LINK) | mirrored)
    vague |= mirrored & (to_edge < problem.xp.maximum(4 * lines.frequency_std, 1.1 * CLOSEST))
    lines = replace(lines, unresolved=lines.unresolved | vague)
    involved = (nearest < _LONG_LINK) | mirrored
    if problem.damped:  # here a mode that is not exponential becomes several, which have no one decay to report
        pair = _pairs_that_cancel(problem, lines, gaps, reference, 0.6)
        return replace(lines, unresolved=lines.unresolved | pair | next_of(pair))
    if not bool(involved.any()):
        return lines
    rest, lines, gaps, to_edge = lines.take(~involved), lines.take(involved), gaps[involved], to_edge[involved]

    chains = Waves(problem, lines, gaps < _LINK, reference)
    pair = _pairs_that_cancel(problem, lines, gaps, reference, 0.93) & lines.unresolved & last_of(lines.unresolved)
    cancels = _towering(lines, chains) | pair | next_of(pair) | lines.unresolved & (to_edge < 0.5)
    tainted = (chains.sum(cancels) > 0)[chains.label]
    long = (chains.size > 2)[chains.label]
    flanks = tainted & last_of(tainted | long) | long & last_of(tainted)
    reached = (gaps < _LINK) | (gaps < _LONG_LINK) & (cancels | last_of(cancels) | flanks)
    if bool((reached & (gaps >= _LINK)).any()):
        chains = Waves(problem, lines, reached, reference)
    whole = _one_tone(lines, chains, cancels)[chains.label]
    linked = reached & (whole | cancels & last_of(cancels) | (cancels | last_of(cancels)) & (gaps < 0.6))
    linked |= _skirts(lines, gaps, linked | next_of(linked))
    fading = (chains.size == 2) & (chains.sum(lines.unresolved) > 0) & (chains.envelope[1] < 4 * chains.noise)
    lines = replace(lines, decaying=(fading & chains.decays)[chains.label])
    merged = linked | next_of(linked) | cancels & (to_edge < 0.5) & problem.real
    if not bool(merged.any()):
        return Table.join([rest, lines])
    members = lines.take(merged)
    runs = Waves(problem, members, linked[merged], reference)
    return Table.join([rest, lines.take(~merged), _as_lines(problem, members, runs)])


def _towering(lines: Table, chains: Waves) -> Array:
    """Lines that are much larger than the sum of their chain ever is.

    Two real lines may cancel by chance, so a pair counts only if it is unresolved, and far larger unless its sum is
    a tone that merely swells. In a longer chain it is no chance.
    """
    xp, label = chains.xp, chains.label
    excess = lines.amplitude**2 / (chains.modulus.max(axis=1) ** 2)[label]
    long = (chains.size > 2)[label]
    limit = xp.where(long, 1.8, xp.where(chains.swells[label], 0.7, 3.0))
    return lines.unresolved & (excess > limit) | long & (excess > 3)


def _pairs_that_cancel(problem: Problem, lines: Table, gaps: Array, reference: float, share: float) -> Array:
    """Lines that, with the line before, cancel more than `share` of the energy of both."""
    xp = problem.xp
    first = lines.amplitudes * xp.exp(2j * pi * (problem.first - reference) * lines.pole)[:, None]
    own = (abs(first) ** 2).mean(axis=1) * mean_envelope(lines.pole)
    beat = 2j * pi * (lines.pole - last_of(lines.pole).conj()) - 1e-6
    cross = (first * xp.roll(first, 1, axis=0).conj()).mean(axis=1) * (xp.exp(beat) - 1) / beat
    return xp.isfinite(gaps) & (2 * cross.real < -share * (own + last_of(own)))


def _one_tone(lines: Table, chains: Waves, cancels: Array) -> Array:
    """Chains that lack the beats which separate lines make, or that are mostly lines which cancel."""
    xp, size, wobble = chains.xp, chains.size, chains.wobble
    misfit, cancelling, unresolved = chains.envelope[1], chains.sum(cancels), chains.sum(lines.unresolved)
    # Three separate lines can mimic one tone by chance, so they are held to a closer fit than more.
    allowed = xp.where(size > 3, xp.minimum((8 + size) * chains.noise, 0.06 * wobble), 0)
    allowed = xp.maximum(allowed, xp.minimum(3 * chains.noise, 0.02 * wobble)) + 0.001 * wobble
    drifts = (size > 2) & (misfit < allowed)
    swells = chains.swells & ((size > 3) | (size == 3) & (unresolved > 1))
    shivers = (size > 2) & (unresolved > 0) & (wobble < xp.where(unresolved > 1, 0.03, 0.002) * chains.power)
    tone = drifts | swells | shivers | (cancelling > 0) & (misfit < 0.03 * chains.power)
    return xp.where(chains.trend, (cancelling > 0) & (size < 3), tone | (cancelling >= xp.maximum(3, size / 3)))


def _skirts(lines: Table, gaps: Array, impure: Array) -> Array:
    """Links from a tone to faint lines at its foot, where it is `impure` or has one on each side: its modulation."""
    faint = lines.snr < _SKIRT_SNR
    below = (gaps < _SKIRT) & last_of(faint) & (last_of(lines.amplitude) < 0.01 * lines.amplitude)
    above = next_of((gaps < _SKIRT) & faint) & (next_of(lines.amplitude) < 0.01 * lines.amplitude)
    modulated = impure | below & above
    return below & modulated | last_of(above & modulated)


def _as_lines(problem: Problem, lines: Table, runs: Waves) -> Table:
    """One row for each run: its mean frequency and RMS amplitude, or for a trend its mean.

    The error bars add what the tone's own changes leave open to what noise does.
    """
    xp, trend = problem.xp, runs.trend
    rms = xp.sqrt((abs(runs.values) ** 2).mean(axis=2))
    amplitudes = xp.where(trend[:, None], runs.steady, rms * xp.exp(1j * xp.angle(runs.steady)))
    amplitudes = amplitudes * xp.exp(-2j * pi * runs.shift * runs.middle)[:, None]
    power = (abs(amplitudes) ** 2).mean(axis=1) + 1e-300
    noise = runs.noise * xp.where(trend, problem.weight, 1)
    scatter = noise / (2 * problem.weight * problem.snapshots)
    moving = xp.where(trend, 0, xp.sqrt((scatter + runs.wobble / (4 * runs.size)) / power))
    return Table(
        row=lines.row[runs.first],
        pole=problem.wrap(runs.centre + runs.shift) + 0j,
        frequency_std=moving * 3**0.5 / pi,
        decay_std=0 * power,
        amplitudes=amplitudes,
        amplitude=xp.sqrt(power),
        amplitude_std=xp.sqrt(scatter + runs.modulus.var(axis=1) / runs.size),
        phase_std=2 * moving,
        snr=power / noise,
        unresolved=(runs.size == 2) & ~trend,
        impure=xp.ones(len(power), bool),
        decaying=runs.decays,
    )
