"""From what the stages found, in bins and at unit power, to the fields of `Estimates`."""

from __future__ import annotations

from math import pi
from typing import Any

import numpy as np

from sbl_cli.analysis import processes
from sbl_cli.analysis.estimates import strong_among
from sbl_cli.analysis.scaling import Scaled
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.lines import Lines
from sbl_cli.lines.background.weights import SET_ASIDE
from sbl_cli.lines.model.shapes import DECAY, DRIFT, FREQUENCY, WAVEFORMS
from sbl_cli.lines.rows.table import Table
from sbl_cli.settings import Settings
from sbl_cli.spectrum import Spectrum

_NAMES = {waveform.parameters: waveform.name for waveform in WAVEFORMS}
_SHAPES = np.array([*(_NAMES[own] for own in ((), (DECAY,), (DRIFT,), (DECAY, DRIFT))), "broad"])
"""By a code that is 1 for a decay plus 2 for a drift, or 4 for a width."""


class Unscaler:
    """Puts results for the rows that were analysed back among all `count` rows, on the host and in the user's units."""

    def __init__(self, data: Scaled, count: int) -> None:
        self.data, self.count, self.rows, self.scale = data, count, data.rows, to_host(data.scale)

    def spread(self, values: Array, empty: float = 0, failed: float | None = None) -> np.ndarray:
        """(rows, ...) values, with `empty` for the other rows, or `failed` for those that could not be analysed."""
        values = to_host(values)
        if len(self.rows) == self.count:
            return values
        whole = np.full((self.count, *values.shape[1:]), empty, values.dtype)
        whole[self.rows] = values
        if failed is not None:
            whole[list(self.data.failures)] = failed
        return whole

    def rescaled(self, values: Array, power: int) -> np.ndarray:
        """Values that go as that power of the amplitude: zero for silence and NaN for failures. Works in place."""
        scale = self.data.scale.reshape(-1, *[1] * (values.ndim - 1))
        with np.errstate(over="ignore"):
            for _ in range(power):  # the scale's own square may be out of range
                values *= scale
        return self.spread(values, failed=np.nan)


def spectra(back: Unscaler, spectrum: Spectrum | None, order: np.ndarray | slice) -> dict[str, Any]:
    """order: where the user's grid is in the solver's."""
    if spectrum is None:
        return {"spectrum": None, "gamma": None}
    return {
        "spectrum": back.rescaled(_ordered(spectrum.mean, order), 1).astype(complex, copy=False),
        "gamma": back.rescaled(_ordered(spectrum.gamma, order), 2),
        "variance": None if spectrum.variance is None else back.rescaled(spectrum.variance, 2),
    }


def _ordered(values: Array, order: np.ndarray | slice) -> Array:
    """On the device, so that a real signal's mirror half never travels."""
    xp = namespace(values)
    return xp.ascontiguousarray(values[:, order]) if isinstance(order, slice) else values.take(xp.asarray(order), 1)


def sinusoids(
    back: Unscaler, lines: Lines, signals: Signals, timebase: Timebase, settings: Settings, keep_spectrum: bool
) -> dict[str, Any]:
    table, left, steps, width = lines.table.on_host(), lines.remainder, lines.steps, timebase.bin_width
    if timebase.band is not None:
        frequency = timebase.centre + table.lines[:, FREQUENCY] * width
        table = table.take((frequency >= timebase.band[0]) & (frequency <= timebase.band[1]))
    columns = _columns(back, table, timebase, settings.damped)
    found = {
        "lines": columns,
        "noise_variance": back.rescaled(left.variance, 2),
        "structured": back.spread(left.structured),
        "decaying": strong_among(columns, columns["impure"] & (columns["decay"] > 0), back.count),
        "outliers": back.spread(((left.factors < SET_ASIDE) & (left.factors > 0)).sum(axis=1)),
        "steps": back.spread(timebase.elapsed(steps.places), np.nan),
        "step_sizes": back.spread(np.where(steps.places < 0, np.nan, steps.sizes * back.scale[:, None]), np.nan),
        "step_base": back.spread(processes.first_levels(lines, back.data.batch.present) * back.scale),
        "noise_band": timebase.centre + back.spread(left.band, np.nan) * width,
        "noise_share": back.spread(left.share, np.nan),
        "processes": processes.in_units(lines.processes, back.rows, back.scale, timebase),
        "extent": processes.extents(timebase, signals.times, back.count),
    }
    if keep_spectrum or settings.harmonics:
        found["weights"] = timebase.unsorted(back.spread(left.factors.astype(np.float32), 1))
    if keep_spectrum and not signals.frame_grid:  # at uneven times each frame has cells of its own
        found["floor_frequency"] = timebase.centre + to_host(lines.floor_bins) * width
        found["floor"] = back.rescaled(left.floor, 2)
    if settings.damped:
        found["onset"] = back.spread(timebase.elapsed(to_host(lines.onset)), np.nan)
    if settings.joint:
        found["snapshot_amplitudes"] = table.amplitudes * back.scale[table.row, None]
    if signals.errors is not None or signals.groups is not None:
        found["extra_noise"] = back.rescaled(left.extra**0.5, 1)
    if signals.groups is not None:
        found["group_offsets"] = back.rescaled(left.offsets, 1)
        found["group_names"] = np.array([name.encode() for name in signals.group_names])
    return found


def _columns(back: Unscaler, table: Table, timebase: Timebase, damped: bool) -> dict[str, np.ndarray]:
    scale, width = back.scale[table.row], timebase.bin_width
    units = np.array([[width], [2 * pi * width], [width**2]])
    (offset, decay, drift), (frequency_std, decay_std, drift_std) = table.lines.T * units, table.deviations.T * units
    frequency = timebase.centre + offset
    shape = np.where(np.isnan(table.width), ~np.isnan(decay) + 2 * ~np.isnan(drift), 4)
    return {
        "index": back.rows[table.row],
        "frequency": frequency,
        "frequency_std": frequency_std,
        "amplitude": table.amplitude * scale,
        "amplitude_std": table.amplitude_std * scale,
        "phase": np.angle(table.amplitudes[:, 0]),
        "phase_std": np.minimum(table.phase_std, pi),
        "snr_db": 10 * np.log10(np.maximum(table.snr, 1e-30)),
        "unresolved": table.unresolved,
        "impure": (shape > 0) & (not damped),
        "shape": _SHAPES[shape],
        "decay": decay,
        "decay_std": decay_std,
        "q": pi * abs(frequency) / np.where(decay > 0, decay, np.nan),
        "drift": drift,
        "drift_std": drift_std,
        "width": table.width * width,
        "false_alarm": table.false_alarm,
        "alias": timebase.centre + table.alias * width,
        "alias_probability": table.alias_probability,
    }


def atoms(back: Unscaler, table: dict[str, Array], weights: Array, noise: Array, *, joint: bool) -> dict[str, Any]:
    """From what `select_atoms` returns."""
    columns = {name: to_host(column) for name, column in table.items()}
    scale, never = back.scale[columns["index"]], np.zeros(len(weights), bool)
    columns |= {name: columns[name] * scale for name in ("amplitude", "amplitude_std")}
    return {
        "lines": columns | {"index": back.rows[columns["index"]], "unresolved": never, "impure": never},
        "snapshot_amplitudes": to_host(weights) * scale[:, None] if joint else None,
        "noise_variance": back.rescaled(noise, 2),
        "structured": np.zeros(back.count, bool),
        "decaying": np.zeros(back.count, bool),
    }
