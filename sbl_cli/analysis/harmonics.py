"""`--harmonics` for a chunk: between its estimates, in the user's units, and `relations`, which counts in bins."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.scaling import scaled
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.stage import problem_of
from sbl_cli.relations.distortion import unmeasured
from sbl_cli.relations.families import Axis
from sbl_cli.relations.harmonics import Terms, relate
from sbl_cli.relations.periods import are_slow
from sbl_cli.relations.table import Table, labelled
from sbl_cli.settings import Settings

_POWERS = dict.fromkeys(("frequency", "frequency_std", "decay", "decay_std", "width"), 1) | {"drift": 2, "drift_std": 2}
_POWERS |= dict.fromkeys(("fundamental", "fundamental_std", "carrier", "spacing"), 1)
"""Of the bin width, in each column's unit."""
_ABSOLUTE = ("frequency", "fundamental", "carrier")


def with_harmonics(estimates: Estimates, signals: Signals, settings: Settings, timebase: Timebase) -> Estimates:
    """On the host. Families are refitted unless a band was cut out, the lines decay, or there are snapshots."""
    zoom, width = signals.zoom, timebase.bin_width
    centre = zoom.centre if zoom else timebase.centre
    real = timebase.real or bool(zoom and zoom.line_gain != 1)
    whole = signals.times is None and not zoom
    axis = Axis(timebase.span, timebase.length if whole else None, real)
    data, scales = scaled(np, signals, timebase, robust=not settings.keep_outliers), np.ones(len(signals.samples))
    scales[data.rows] = data.scale
    refits = len(data.rows) and not (settings.band or settings.damped or settings.joint)
    problem, slow = None, np.zeros(len(scales), bool)
    if refits:
        problem = problem_of(data.batch, false_alarm=settings.false_alarm, span=timebase.span, quantum=data.quantum)
        problem = problem.with_samples(problem.levelled(problem.samples))
        slow[data.rows] = are_slow(problem)
    # White noise of variance σ² has the power of a cosine of amplitude √2·σ. Only its part in the band counts.
    share = min(timebase.span / timebase.length * zoom.noise_gain * (2 if real else 1), 1) if zoom else 1.0
    snapshots = signals.samples.shape[1]
    dof = snapshots * (timebase.span if zoom else timebase.length / (2 if real else 1))

    lines = estimates.lines | {"source": np.arange(len(estimates.lines["index"]))}
    ends = np.searchsorted(lines["index"], np.arange(len(scales) + 1))
    tables, distortion = [labelled({name: column[:0] for name, column in lines.items()})], unmeasured(len(scales))
    for row in np.flatnonzero(np.diff(ends) + slow).tolist():
        scale = scales[row]
        plain = problem and problem.take(np.searchsorted(data.rows, [row]))
        weighted = plain and _weighted(plain, estimates.weights, row, timebase)
        terms = Terms(
            axis=axis,
            false_alarm=settings.false_alarm,
            noise=estimates.noise_variance[row] / scale / scale * share * (2 if real else 1),
            dof=dof,
            problem=weighted or plain,
            unweighted=weighted and plain,
            slow=slow[row],
            stepped=estimates.steps is not None and np.isfinite(estimates.steps[row, 0]),
            fundamental=None if settings.fundamental is None else (settings.fundamental - centre) / width,
            full_scale=settings.full_scale and settings.full_scale / scale,
        )
        table = {name: column[ends[row] : ends[row + 1]].copy() for name, column in lines.items()}
        table, figures = relate(_converted(table, 1 / width, 1 / scale, before=centre), terms)
        tables.append(_converted(table, width, scale, after=centre) | {"index": np.full(len(table["index"]), row)})
        for name, value in _converted(figures, width, scale, after=centre).items():
            distortion[name][row] = value
    lines = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    source, amplitudes = lines.pop("source"), estimates.snapshot_amplitudes
    amplitudes = None if amplitudes is None else amplitudes[source]
    return replace(estimates, lines=lines, distortion=distortion, snapshot_amplitudes=amplitudes)


def _converted(table: dict, frequency: float, amplitude: float, *, before: float = 0, after: float = 0) -> Table:
    """With its frequencies and amplitudes multiplied by those, and a centre taken off `before` or added `after`."""
    table = dict(table)
    for name in table.keys() & _POWERS.keys():
        shifted = name in _ABSOLUTE
        table[name] = (table[name] - before * shifted) * frequency ** _POWERS[name] + after * shifted
    return table | {name: table[name] * amplitude for name in table.keys() & {"amplitude", "amplitude_std"}}


def _weighted(problem: Problem, weights: np.ndarray | None, row: int, timebase: Timebase) -> Problem | None:
    """With the weights that the line stage gave the signal's samples, unless they are all 1."""
    if weights is None or (weights[row] == 1).all():
        return None
    both = problem.all_weights * (weights[row] if timebase.order is None else weights[row, timebase.order])
    return replace(problem, weights=both, mass=both.sum(axis=(1, 2)))
