"""A second search, behind a whitening filter, for signals whose noise is so steep that it leaks.

The ends of a record spread strong noise over the whole band, falling only as 1/f². A short filter that flattens the
noise removes that, and leaves each line a line, multiplied by the filter's response. The filter is fitted once, to
the first search's residual, so it cannot swallow the lines that were found.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices import Array, fast_length, fft, ifft, namespace
from sbl_cli.lines.cells import cells_of
from sbl_cli.lines.lineset import LineSet
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.search import Lines, search
from sbl_cli.lines.significance import margin
from sbl_cli.lines.structure import taper
from sbl_cli.spectrum.batch import Grid

_LONGEST = 32
_FLOOR_DOF = 30.0
_LOW = 8.0
"""Bins from zero within which the first search stands: the filter all but removes an offset and a trend."""


def retry_whitened(problem: Problem, lines: Lines, reference: float) -> None:
    if not lines.leaky:
        return
    xp, n = problem.xp, problem.length
    rows, residual = (xp.concatenate(part) for part in zip(*lines.leaky, strict=True))
    # What a strong tone that drifts or decays leaves is not noise, and a filter fitted to it would remove the tone.
    table, unsteady = lines.table, lines.decaying.copy()
    unsteady[
        table.row[table.impure & (abs(table.pole.real) >= _LOW) & (table.amplitude**2 > lines.noise[table.row])]
    ] = True
    rows, residual = rows[~unsteady[rows]], residual[~unsteady[rows]]
    if not len(rows):
        return
    first = problem.take(rows)
    taps = _predictor(first, residual)
    shorter = n - taps.shape[1] + 1
    filtered: Array = sum(taps[:, j, None, None] * first.samples[..., j : j + shorter] for j in range(taps.shape[1]))
    unit = 1 / xp.sqrt((abs(filtered) ** 2).mean(axis=(1, 2)))
    taps, stretch = taps * unit[:, None], n / shorter
    second = replace(
        first,
        samples=filtered * unit[:, None, None],
        grid=Grid(0, 1 / shorter, shorter),
        count=first.count / stretch,
        span=first.span / stretch,
        quantum=0 * first.quantum,
    )
    place = xp.full(len(problem), -1)
    place[rows] = xp.arange(len(rows))
    known = lines.table.take((place[lines.table.row] >= 0) & (abs(lines.table.pole.real) >= _LOW))
    bins = xp.where(first.pinned(known.pole), shorter / 2, known.pole.real / stretch)
    again = search(second, LineSet.of(second, place[known.row], bins), reference)

    table = again.table.take(abs(again.table.pole.real) * stretch >= _LOW)
    response = _response(taps[table.row], table.pole.real / shorter)
    floor = again.floor[:, cells_of(second).cell_at(lines.floor_bins / stretch)]
    floor = floor / abs(_response(taps[:, None, :], lines.floor_bins / n)) ** 2
    # At a cliff the filter leaves a narrow hump, so a line must also stand over the highest floor near it.
    around = xp.clip(
        cells_of(problem).cell_at(table.pole.real * stretch)[:, None] + xp.arange(-3, 4), 0, floor.shape[1] - 1
    )
    level = again.floor[table.row, cells_of(second).cell_at(table.pole.real)] / abs(response) ** 2
    gain = table.snr * problem.snapshots * xp.minimum(level / floor[table.row[:, None], around].max(axis=1), 1)
    sure = margin(problem, gain, 1.0, xp.full(len(gain), _FLOOR_DOF), first.span[table.row]) > 0
    table = replace(
        table,
        row=rows[table.row],
        pole=table.pole * stretch,
        frequency_std=table.frequency_std * stretch,
        amplitudes=table.amplitudes / response[:, None],
        amplitude=table.amplitude / abs(response),
        amplitude_std=table.amplitude_std / abs(response),
    )
    lines.exchange(rows, table.take(sure), spared=abs(lines.table.pole.real) < _LOW)
    lines.floor[rows] = xp.where(abs(lines.floor_bins) < _LOW, lines.floor[rows], floor)


def _predictor(problem: Problem, residual: Array) -> Array:
    """(B, p + 1) taps h for which Σ h[j]·x[n + j] is nearly white: Yule and Walker's, from the tapered residual."""
    xp, order = problem.xp, min(_LONGEST, problem.length // 24)
    spectrum = fft(residual * taper(problem), fast_length(problem.length + order))
    lags = ifft((abs(spectrum) ** 2).sum(axis=1))[:, : order + 1]
    lags = lags.real if problem.real else lags
    apart = xp.arange(order + 1)[None, :] - xp.arange(order + 1)[:, None]
    covariance = xp.where(apart >= 0, lags[:, abs(apart)], lags[:, abs(apart)].conj()) / lags[:, :1, None].real
    return xp.linalg.inv(covariance + 1e-12 * xp.eye(order + 1))[:, :, 0]


def _response(taps: Array, frequency: Array) -> Array:
    """Σ h[j]·exp(2πi·f·j), at frequencies in cycles per sample."""
    turn = namespace(frequency).exp(2j * pi * frequency)
    total = 0 * turn
    for j in reversed(range(taps.shape[-1])):
        total = total * turn + taps[..., j]
    return total
