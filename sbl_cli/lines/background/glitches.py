"""Outliers and gaps in coloured noise. They are mended, since a hole leaks the loud band over the quiet one.

An autoregressive model A whitens the residual r. A sample that is wrong by o adds o times a column of A to the
innovations A·r, so least squares gives the errors, and their removal interpolates those samples. This is done on the
host, for even sampling and one snapshot.
"""

from __future__ import annotations

from math import log

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sbl_cli.devices import Array, to_host
from sbl_cli.lines.background import weights
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.model.problem import Problem
from sbl_cli.spectrum.step import squared

_ORDER = 8
"""Of the model: enough for a slope, a filter's edge and two humps. A record needs ten times as many samples."""

_LONGEST = 5
"""Wrong samples in a row. Longer runs could smooth a step away."""

_PASSES = 4
"""Over the model, and over the wrong samples, of which each pass finds those that stronger neighbours had hidden."""

_NOTICEABLE = 1 / 3
"""The share that glitches must add to the innovations' energy. A floor that changes less is not worth another round."""

_MOST_HOLES = 0.1
"""Of the samples. Those that are filled count as data, so error bars are too small by up to this share."""

_COLOURED = 5.0
"""The ratio of the noise's variance to that of an interpolation's error, from which a hole leaks enough to matter."""


def revised(survey: Survey, given: Problem, errors: Array | None) -> tuple[Array | None, Array]:
    """The (B, 1, N) errors to subtract, or None; and (B,) whose differ from the present ones by more than the noise."""
    problem, xp = survey.problem, survey.problem.xp
    found: Array = errors
    changed = xp.zeros(len(problem), bool)
    if problem.times is not None or problem.snapshots > 1 or problem.length < 10 * _ORDER or problem.shape.last:
        return errors, changed
    wanted = survey.noise.coloured & weights.measurable(survey.noise)
    for row in to_host(xp.flatnonzero(wanted if errors is None else wanted | errors.any(axis=(1, 2)))).tolist():
        old = 0 if errors is None else to_host(errors[row, 0])
        present = to_host(given.all_weights[row if given.weights is not None else 0, 0] > 0)
        new, level = _errors(to_host(survey.residual[row, 0]) + old, present, problem.false_alarm)
        if squared(new - old).sum() > 9 * level:
            found = found if found is not errors else 0 * survey.residual + (0 if errors is None else errors)
            found[row, 0], changed[row] = xp.asarray(new), True
    return found, changed


def _errors(residual: np.ndarray, present: np.ndarray, false_alarm: float) -> tuple[np.ndarray, float]:
    """Each sample's, and the variance of the innovations. A hole counts as a sample that is known to be wrong."""
    parts, span = 1 if residual.dtype.kind == "f" else 2, np.ones(_ORDER + 1)
    holes = ~present & (np.cumsum(present) >= _ORDER) & (1 - present.mean() < _MOST_HOLES)  # the model needs a start
    limit, typical = 2 / parts * log(len(residual) / false_alarm), weights.median_over_mean(parts)
    sound = whole = np.convolve(~present, span, "valid") == 0
    errors, wrong, model, level = 0 * residual, holes.copy(), span, np.inf
    for _ in range(_PASSES):
        if sound.sum() < 4 * _ORDER:
            return errors, level
        model = _model(residual, sound)
        power = squared(np.convolve(residual, model, "valid")) * whole
        level = np.median(power[sound]) / typical + 1e-300
        sound = whole & (np.convolve(power > limit * level, span)[: len(whole)] == 0)
        if power[~sound].sum() < _NOTICEABLE * power[sound].sum() and not holes.any():
            return errors, level
    if np.median(squared(residual[present])) * squared(model).sum() < _COLOURED * typical * level:
        return errors, level
    rows = np.convolve(~(present | holes), span, "valid") == 0
    errors = _solved(model, residual, rows, wrong)
    for _ in range(_PASSES):
        wrong |= _likeliest_runs(model, np.convolve(residual - errors, model, "valid") * rows, limit * level)
        if not (wrong & present).any():  # there are only holes, and they are filled
            return errors, level
        wrong &= (squared(_solved(model, residual, rows, wrong)) > limit * level) | holes
        errors = _solved(model, residual, rows, wrong)
    # A step, or a shock that rings, leaves large innovations whatever samples are changed.
    left, wrong = squared(np.convolve(residual - errors, model, "valid")) * rows / level, wrong & present
    touched = np.convolve(wrong, span, "valid") > 0
    run = np.cumsum(np.diff(touched, prepend=False) & touched) * touched
    failed = (np.bincount(run, left - 2) > limit)[run] & touched
    wrong &= np.convolve(failed, span) == 0
    return _solved(model, residual, rows, wrong & (not _is_periodic(wrong)) | holes), level


def _is_periodic(wrong: np.ndarray) -> bool:
    """Whether most runs recur, to a sample, after one of the first few intervals. They are then part of a waveform."""
    starts = np.flatnonzero(np.diff(1 * wrong, prepend=0) > 0)
    later = (starts[1:_ORDER] - starts[:1])[:, None, None] + starts[:, None] + [-1, 0, 1]
    return len(starts) > 3 and 3 * int(np.isin(later, starts).any(axis=2).sum(axis=1).max()) > 2 * len(starts)


def _model(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The prediction error filter, by least squares over those `rows` of A."""
    lagged = sliding_window_view(values, _ORDER + 1)[rows, ::-1]
    gram = lagged.conj().T @ lagged
    return np.append(1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-14)[0])


def _likeliest_runs(model: np.ndarray, innovations: np.ndarray, price: float) -> np.ndarray:
    """The samples of each run whose mending gains more than any other's nearby, at that `price` for a sample."""
    pulls = sliding_window_view(np.pad(np.convolve(innovations, model[::-1].conj()), (0, _LONGEST - 1)), _LONGEST)
    columns = np.stack([np.convolve(model, unit) for unit in np.eye(_LONGEST)], axis=1)
    gains = (squared(pulls @ np.linalg.inv(np.linalg.qr(columns, mode="r")).conj()) - price).cumsum(axis=1)
    best = gains.max(axis=1)
    starts = np.flatnonzero(best > 0)
    starts = starts[best[starts] >= sliding_window_view(np.pad(best, _ORDER), 2 * _ORDER + 1)[starts].max(axis=1)]
    wrong, offsets = np.zeros(len(best) + _LONGEST, bool), np.arange(_LONGEST)
    wrong[starts[:, None] + offsets] = offsets <= gains[starts].argmax(axis=1)[:, None]
    return wrong[: len(best)]


def _solved(model: np.ndarray, residual: np.ndarray, rows: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """The errors of the `wrong` samples, and zeros."""
    errors, places = 0 * residual, np.flatnonzero(wrong)
    if len(places):
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        row, column = places[:, None] - _ORDER + np.arange(_ORDER + 1), np.arange(len(places))[:, None]
        values = model * np.pad(rows, _ORDER)[row + _ORDER]
        entries = values.ravel(), (row.clip(0, len(rows) - 1).ravel(), (column + 0 * row).ravel())
        columns = sparse.csc_array(entries, (len(rows), len(places)))
        normal = columns.conj().T @ columns + 1e-9 * sparse.eye_array(len(places))
        errors[places] = spsolve(normal.tocsc(), columns.conj().T @ np.convolve(residual, model, "valid"))
    return errors
