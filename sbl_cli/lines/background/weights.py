"""Weights that the data ask for: less for outliers and loud stretches, and a taper where steep noise leaks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf, log, pi

from sbl_cli.devices import Array, fft, ifft, namespace
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.floor import Floor, along_record
from sbl_cli.lines.evidence.noise import Noise
from sbl_cli.lines.fitting.periodogram import periodogram
from sbl_cli.lines.model import taper
from sbl_cli.lines.model.cells import cells_of, means, scattered, totals
from sbl_cli.lines.model.lineset import padded
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY
from sbl_cli.spectrum.step import inner, squared

SET_ASIDE = 0.5
"""The weight under which a sample is reported as an outlier."""

_CUT = 3.0
"""Standard deviations. A sample that is further out counts as if it were there."""

_NARROWEST = 0.25
"""The share of the band that a residual must fill for its samples to be judged one by one."""

_SHORTEST_STRETCH, _MOST_STRETCHES = 16, 64
"""The median of 16 real samples measures their power to a factor of 1.8. Longer records get longer stretches."""


_FREE = 0.85
"""The share of the data that humps must leave for whole stretches to lose weight.

A hump fits such a stretch loosely, which makes it louder still. In simulations that runs away from about this share.
"""

_MOST_LEAKED = log(2)
"""Nats of Whittle's likelihood, for each bin, that the weights of stretches may cost before the fit has followed them.

Useful ones cost up to 0.15 in simulations. Beside the narrow residual of a clean signal, their ramps leak 3 to 20.
"""

_PHASES = 32
"""Parts of a cycle. A clipped sine's four corners then hold an eighth of the samples."""


_QUIETEST = 100.0
"""The most weight that a quiet stretch gets, so that silence cannot outweigh all else."""


def robust(survey: Survey, given: Problem, present: Array, settled: bool) -> Array | None:
    """(B, N) factors for the `given` weights, in place of the `present` (B, N or 1) ones; or None if all are 1.

    settled: whether other shapes have had a turn. Before that, modes that die away would pass for a loud stretch.
    """
    problem, noise, xp = survey.problem, survey.noise, survey.problem.xp
    parts = 2 * problem.per_sample * problem.snapshots
    power = _normalised(problem, given, survey.residual)
    # Gaussian noise gives a χ² variable, whose mean square this is, to within 4 standard errors.
    peaked = inner(power, power) / given.count > (1 + 2 / parts) * (1 + 4 / xp.sqrt(given.count * parts))
    peaked |= power.max(axis=1) * parts / 2 > log(problem.length / problem.false_alarm) + parts / 2
    rows = xp.flatnonzero(peaked & measurable(noise))
    if not len(rows):
        return None
    some, residual, kept = given.take(rows), survey.residual[rows], present[rows]
    power, held = power[rows], some.all_weights.mean(axis=1) + xp.zeros((len(rows), 1)) > 0
    # Power from a few bins swells and fades by itself, and to weigh it down would only make it leak.
    if bool((kept < SET_ASIDE).any()):
        humps = noise.background.humps  # what they leave at such samples is narrow only because of the weights
        humped = False if humps is None else humps.subtracted[rows].any(axis=1, keepdims=True)
        kept = xp.where(_is_wide(some, residual * (kept < SET_ASIDE)[:, None]) | humped, kept, 1)
    wide = _is_wide(some, residual)
    if settled and problem.times is None and not problem.shape.last and not bool(wide.all()):
        stretches = _loud_stretches(problem.take(rows), some, residual, noise.take(rows))
        kept = xp.where((stretches < SET_ASIDE).any(axis=1, keepdims=True), stretches, kept)
    factors = xp.where(wide, _factors(problem, power, held, some.count, _CUT), kept)
    if bool((outliers := (factors < SET_ASIDE) & (power > _CUT**2)).any()):
        factors[_periodic(some, _strongest(survey)[rows], power * outliers)] = 1
    factors[(problem.count[rows] < _FREE * some.count) & ((factors < SET_ASIDE).mean(axis=1) > 0.05)] = 1
    whole = xp.ones((len(problem), problem.length))
    whole[rows] = factors
    return whole


def _is_wide(problem: Problem, values: Array) -> Array:
    """(B, 1) whether the power of the (B, L, N) values fills `_NARROWEST` of the band."""
    layout, spectrum = cells_of(problem), periodogram(problem, values)
    cells = means(layout.cell_at(spectrum.bins) // 2, spectrum.power, (len(layout.centres) + 1) // 2)
    return (cells.mean(axis=1) ** 2 >= _NARROWEST * (cells**2).mean(axis=1))[:, None]


def _normalised(problem: Problem, given: Problem, values: Array) -> Array:
    """(B, N) the power of each of the (B, L, N) values, with a mean of 1."""
    power = given.weighted(squared(values)).sum(axis=1)
    if problem.tapered is not None:  # the fit does not follow the samples at the ends, so they count as usual
        held, weight = given.all_weights.sum(axis=1), problem.taper[:, 0]
        usual = _median(power, power > 0)[:, None] / median_over_mean(2 * problem.per_sample * problem.snapshots)
        power = power * weight + usual * (held > 0) * (1 - weight)
    return power / (power.sum(axis=1, keepdims=True) / given.count[:, None] + 1e-300)


def _loud_stretches(problem: Problem, given: Problem, residual: Array, noise: Noise) -> Array:
    """(B, N) factors in coloured noise, judged by the quieter half of the band, whitened: no resonance swells there.

    They have ramps, since a sharp edge would leak. They are 1 where gaps are unfilled, whose leakage looks like bursts.
    """
    xp, n, places = problem.xp, problem.length, problem.xp.arange(problem.length)
    problem = replace(problem, tapered=xp.ones(len(problem), bool))
    level = noise.floor_at(xp.arange(len(problem))[:, None], 1.0 * places)[0]
    gain = (level <= xp.median(level, axis=1, keepdims=True)) / xp.sqrt(level)
    values = residual * problem.taper
    power = _normalised(problem, given, ifft(fft(values + 0j) * gain[:, None]))
    logs = xp.log(_factors(problem, power, power > 0, given.count, inf))
    shifts = range(-_SHORTEST_STRETCH // 2, _SHORTEST_STRETCH // 2)
    logs = sum(logs[:, xp.clip(places + shift, 0, n - 1)] for shift in shifts) / len(shifts)
    logs = logs * (problem.all_weights > 0).all(axis=(1, 2))[:, None]
    if not bool(logs.any()):
        return xp.ones(logs.shape)
    layout = cells_of(problem)
    spectra = (periodogram(given, each) for each in (values, values * xp.exp(logs / 2)[:, None]))
    before, after = (means(xp.asarray(layout.of_bin), each.in_bins(layout), len(layout.centres)) for each in spectra)
    loss = (xp.log(after + 1e-300) - xp.log(before + 1e-300)).mean(axis=1) - logs.mean(axis=1)
    return xp.exp(logs * (loss < _MOST_LEAKED)[:, None])


def _strongest(survey: Survey) -> Array:
    """(B, 1) the frequency of each signal's strongest line of over three cycles, or 0."""
    fitted, xp = survey.fitted, survey.problem.xp
    places, used = padded(fitted.row, len(survey.problem))
    if not used.size:
        return xp.zeros((len(used), 1))
    bins = fitted.lines[places, FREQUENCY]
    bins *= used & (abs(bins) > 3)
    return xp.take_along_axis(bins, (fitted.heights[places] * (bins != 0)).argmax(axis=1)[:, None], axis=1)


def _periodic(problem: Problem, strongest: Array, outlying: Array) -> Array:
    """(B,) whether the (B, N) power of the outliers keeps to one phase of the strongest line, as its waveform would.

    n separate events at random fall within σ radians RMS of each other with a chance of about n·(0.55·σ)^(n − 1).
    """
    xp = problem.xp
    mean = abs((outlying * xp.exp(2j * pi * strongest * problem.u)).sum(axis=1)) / (outlying.sum(axis=1) + 1e-9)
    sizes = along_record(problem, 1.0 * outlying[:, None], 32)
    events = (sizes > 0).sum(axis=1)
    count = sizes.sum(axis=1) ** 2 / ((sizes**2).sum(axis=1) + 1e-9)  # one that outweighs the rest is the only one
    chance = events * xp.minimum(0.55 * xp.sqrt(-2 * xp.log(xp.clip(mean, 1e-9, 1))), 1) ** xp.maximum(count - 1, 0)
    chance = xp.minimum(chance, _chance_of_few_phases(problem, outlying > 0, strongest * problem.u, events))
    return (events > 2) & (strongest[:, 0] != 0) & (chance < problem.false_alarm)


def _chance_of_few_phases(problem: Problem, outliers: Array, cycles: Array, events: Array) -> Array:
    """(B,) that so many events keep to as few of `_PHASES` parts of a cycle, as the corners of a clipped sine do."""
    xp, shape = problem.xp, (len(problem), _PHASES)
    row, part = xp.repeat(xp.arange(len(problem)), problem.length), (cycles % 1 * _PHASES).astype(int).ravel() % _PHASES
    hits, samples = (scattered(row, part, 1.0 * marks.ravel(), shape) for marks in (outliers, outliers | True))
    usual = hits > hits.max(axis=1, keepdims=True) / 10
    share = (samples * usual).sum(axis=1) / problem.length
    ways = xp.minimum(usual.sum(axis=1) * log(_PHASES), _PHASES * log(2))
    chance = xp.exp(xp.minimum(ways + events * xp.log(share + 1e-9), 0))
    return xp.where((hits * usual).sum(axis=1) > 0.9 * hits.sum(axis=1), chance, 1)


def _factors(problem: Problem, power: Array, present: Array, count: Array, most: float) -> Array:
    """most: the standard deviations at which a sample is cut."""
    xp, parts = problem.xp, 2 * problem.per_sample * problem.snapshots
    common, scale = _local_scale(problem, power, present, parts)
    # Wilson and Hilferty: the cube root of a χ² variable is nearly Gaussian.
    cut = (1 - 2 / (9 * parts) + (most - 0.2) * (2 / (9 * parts)) ** 0.5) ** 3
    far = xp.maximum(power / (cut * scale), 1)
    factors = common / (scale * far)
    gain = (xp.log(factors) * present).sum(axis=1) - count * xp.log((factors * power).sum(axis=1) / count + 1e-300)
    # Clean noise gains about a nat for each sample that is cut, and its largest gains up to ln N.
    price = xp.log(count / problem.false_alarm) + (far > 1).sum(axis=1) + (scale[:, 1:] != scale[:, :-1]).sum(axis=1)
    return xp.where((parts / 2 * gain > price)[:, None] & present, factors, 1)


def _local_scale(problem: Problem, power: Array, present: Array, parts: float) -> tuple[Array, Array]:
    """The noise's mean power, from medians: (B, 1) the usual one, and (B, N) that or an unusual stretch's own."""
    xp, n = problem.xp, problem.length
    size = min(max(_SHORTEST_STRETCH, n // _MOST_STRETCHES), n)
    starts = xp.minimum(xp.arange(0, n, size), n - size)
    places, typical = starts[:, None] + xp.arange(size), median_over_mean(parts)
    levels, counts = _median(power[:, places], present[:, places]) / typical, present[:, places].sum(axis=2)
    limit = xp.exp(_CUT * xp.sqrt((3.3 / parts + 2.2 / parts**2) / xp.maximum(counts, 1)))  # errors of a median's log
    stretch = xp.minimum(xp.arange(n) // size, len(starts) - 1)
    usual = counts > 0
    for _ in range(2):
        common = _median(power, present & usual[:, stretch])[:, None] / typical + 1e-12
        usual = (levels < common * limit) & (levels > common / limit**2) | (counts < size / 4)
    return common, xp.where(usual, common, xp.maximum(levels, common / _QUIETEST))[:, stretch]


def median_over_mean(parts: float) -> float:
    """The median of the power of that many real Gaussian parts, over its mean (Wilson and Hilferty)."""
    return (1 - 2 / (9 * parts)) ** 3


def _median(values: Array, present: Array) -> Array:
    xp = namespace(values)
    ordered = xp.sort(xp.where(present, values, 1e300), axis=-1)
    return xp.take_along_axis(
        ordered, present.sum(axis=-1, keepdims=True) // 2 * present.any(axis=-1, keepdims=True), axis=-1
    )[..., 0]


def leaks(problem: Problem, floor: Floor | None, among: Array, noise_of: Callable[[Array], Array]) -> Array:
    """(B,) whether the record's ends spread steep noise over a tenth of the band, to four times the level there.

    noise_of: gives the (T, L, N) noise of some signals. Only a floor that falls 15 dB under its mean is tested.
    """
    xp, found = problem.xp, among & False
    if floor is None or problem.times is not None or problem.shape.last or problem.length < taper.LONGEST_RAMP:
        return found
    rows = xp.flatnonzero(among & floor.coloured & (floor.level.min(axis=1) < 0.03 * floor.level.mean(axis=1)))
    if len(rows):
        some, values = problem.take(rows), noise_of(rows)
        values = values - some.mean(values)
        plain, tapered = (periodogram(some, v).power for v in (values, values * xp.asarray(taper.weights(some.length))))
        part = xp.arange(plain.shape[1]) * 16 // plain.shape[1]
        found[rows] = (4 * totals(part, tapered, 16) < totals(part, plain, 16)).mean(axis=1) > 0.1
    return found


def measurable(noise: Noise) -> Array:
    """(B,) whether the residual is more than rounding."""
    return noise.variance > noise.problem.xp.maximum(4 * noise.problem.least_noise, 1e-19)
