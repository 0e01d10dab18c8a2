"""Combs that the floor would take for noise, because their teeth decay or glide, as those of a voice or a string do.

Steady lines leave so much of such teeth that none stands out of what the others leave. But their peaks are evenly
spaced, which those of noise are not. So they are tried all at once, each with a decay and a drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import pi

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sbl_cli.devices import Array, to_host
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence import floor
from sbl_cli.lines.evidence.score import LINK, SURCHARGE
from sbl_cli.lines.fitting.normal import DENSE
from sbl_cli.lines.fitting.periodogram import Periodogram, periodogram
from sbl_cli.lines.fitting.sums import MOST_ENTRIES
from sbl_cli.lines.model.lineset import LineSet
from sbl_cli.lines.model.shapes import FREQUENCY, STEADY, WAVEFORMS

_REACHES = (1.5, 3, 6, 12)
"""Bins within which a tooth is the highest peak. Each suits spacings of two to four times itself."""

_RUN, _REGULAR = 4, 6.0
"""Changes of spacing that are judged together, and the nats of regularity that noise has in one record of ten."""


def refits(survey: Survey, wanted: Array) -> Iterator[tuple[int, Survey]]:
    """The `wanted` signals that score higher with a line at each tooth of a comb, and the survey of those lines."""
    problem, fitted, xp = survey.problem, survey.fitted, survey.problem.xp
    rows = xp.flatnonzero(wanted)
    if problem.times is not None or not len(rows):
        return
    some = problem.take(rows)
    spectrum = periodogram(some, (some.samples - some.mean(some.samples)) * xp.sin(pi * some.u) ** 2)
    for row, power in zip(to_host(rows).tolist(), to_host(spectrum.power), strict=True):
        teeth = xp.asarray(_teeth(replace(spectrum, power=power)))
        if not 0 < len(teeth) <= MOST_ENTRIES // problem.length:
            continue
        old = fitted.lines[(fitted.row == row) & ~survey.weak]
        near = (abs(teeth[:, None] - old[:, FREQUENCY]) < LINK) & ~problem.pinned(old)
        lines = xp.concatenate([old[~near.any(axis=0)], WAVEFORMS[-1].lines(teeth)])
        if int((near.sum(axis=1) != 1).sum()) > 2 and len(lines) <= DENSE:
            tried = _fitted(survey, row, lines)
            standing = int((~tried.weak & ~STEADY.describes(tried.fitted.lines)).sum())
            if 3 * standing > len(teeth) and float(_evidence(tried, 0) - _evidence(survey, row)) > 2 * SURCHARGE:
                yield row, tried


def _teeth(spectrum: Periodogram) -> np.ndarray:
    """The frequencies of the peaks in and beside runs of even spacing, at the reach that shows them best.

    In noise, the change from one spacing to the next is about uniform up to 0.4 of it. Zero frequency counts as a
    tooth, and a run that begins at the k-th has 1/k of the odds.
    """
    power, found, best = spectrum.power, np.zeros(0), 0.0
    tops = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
    for reach in _REACHES:
        half = round(reach / spectrum.step)
        tops = tops[power[tops] >= sliding_window_view(np.pad(power, half), 2 * half + 1)[tops].max(axis=1)]
        left, top, right = (power[tops + shift] ** 0.25 for shift in (-1, 0, 1))
        bins = spectrum.at(tops + (right - left) / (2 * (2 * top - left - right) + 1e-300))
        bins = np.sort(np.append(bins[abs(bins) > 2], 0))
        if len(gaps := np.diff(bins)) <= _RUN:
            break
        chances = np.minimum(abs(np.diff(gaps)) / (0.4 * np.minimum(gaps[1:], gaps[:-1])) + 0.02, 1)
        nats = np.convolve(-np.log(chances), np.ones(_RUN), "valid") - np.log1p(abs(bins[:-1]) / gaps)[:-_RUN]
        if (total := (nats - _REGULAR).clip(0).sum()) > best:
            best, found = total, bins[(np.convolve(nats > _REGULAR, np.ones(_RUN + 6))[2:-2] > 0) & (bins != 0)]
    return found


def _fitted(survey: Survey, row: int, lines: Array) -> Survey:
    """Of one signal with those (K, 3) lines, and the floor that they leave."""
    xp = survey.problem.xp
    rows = xp.full(1, row)
    problem = replace(survey.problem.take(rows), shape=WAVEFORMS[-1])
    tried = Survey.of_lines(problem, LineSet(xp.zeros(len(lines), int), lines), survey.noise.background.take(rows), 10)
    return tried.over(floor.measure(problem, tried.powers()))


def _evidence(survey: Survey, row: int) -> Array:
    """Whittle's likelihood of the floor, less ½·ln(1 + SNR) for each real parameter of the significant lines."""
    problem, noise, fitted, xp = survey.problem, survey.noise, survey.fitted, survey.problem.xp
    lines = fitted.take((fitted.row == row) & ~survey.weak)
    dof = problem.snapshots + (~xp.isnan(lines.lines)).sum(axis=1) / 2
    ratio = lines.heights / noise.floor_at(lines.row, lines.lines[:, FREQUENCY])[0]
    logs = xp.log(noise.floor_in_cells()[0][row]) * xp.asarray(noise.layout.widths)
    return -problem.snapshots * logs.sum() - (dof * xp.log1p(ratio)).sum()
