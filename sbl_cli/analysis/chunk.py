"""The whole estimate for a chunk of signals: scale them, find their spectra and lines, and scale back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import pi
from typing import Any

import numpy as np

from sbl_cli.analysis import processes, stand_ins
from sbl_cli.analysis.estimates import SHAPE_TYPE, Estimates, strong_among
from sbl_cli.analysis.scaling import FEWEST_PRESENT, Scaled, scaled, with_error_bars
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace, to_host, tuned
from sbl_cli.devices.gpu import upload
from sbl_cli.devices.tuning import progress, weighed
from sbl_cli.errors import UsageError
from sbl_cli.limits import check_size
from sbl_cli.lines import Lines, find_lines
from sbl_cli.lines.record import padding
from sbl_cli.lines.shapes import FREQUENCY, WAVEFORMS
from sbl_cli.lines.weights import SET_ASIDE
from sbl_cli.settings import Settings
from sbl_cli.spectrum import Spectrum, solve
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.models import compiled_worth
from sbl_cli.spectrum.regrid import EvenGrid


def check_models(settings: Settings, *, uneven: bool, dictionary: bool) -> None:
    """Refuse, by name, the options that do not combine."""
    others = {"--damped": settings.damped, "--band": settings.band is not None, "--time": uneven}
    others["--harmonics"] = settings.harmonics
    for name, used in others.items():
        if dictionary and used:
            raise UsageError(f"--dictionary does not combine with {name}: its columns are the whole model")


def analyse(
    signals: Signals,
    settings: Settings,
    *,
    device: str = "cpu",
    keep_spectrum: bool = True,
    workload: int = 0,
    threads: int = 1,
    on_iteration: Callable[[int], None] | None = None,
) -> Estimates:
    """device: "cpu", or a usable "cuda:K". threads: cores to use.

    workload: samples in the whole run, which decides whether compiled kernels pay.
    """
    check_models(settings, uneven=signals.times is not None, dictionary=signals.dictionary is not None)
    zoom = signals.zoom
    settings = zoom.adapt(settings) if zoom else settings
    timebase = Timebase.of(signals, settings)
    work = partial(
        _analyse,
        settings=settings,
        timebase=timebase,
        device=device,
        keep_spectrum=keep_spectrum,
    )
    with tuned(workload=workload, threads=threads, listener=on_iteration):
        if device == "cpu":
            estimates = work(np, signals)
        else:
            from sbl_cli.analysis.offload import on_gpu

            grid_size = timebase.grid.size if signals.dictionary is None else signals.dictionary.shape[1]
            estimates = on_gpu(device, signals, grid_size, work)
        estimates = zoom.restore(estimates) if zoom else estimates
        if settings.harmonics:
            from sbl_cli.analysis.harmonics import with_harmonics

            estimates = with_harmonics(estimates, signals, settings, timebase)
    return estimates


def _analyse(
    xp: Any,
    signals: Signals,
    *,
    settings: Settings,
    timebase: Timebase,
    device: str,
    keep_spectrum: bool,
) -> Estimates:
    """The samples go to `xp`'s device once, and only results come back."""
    fewest, robust = (FEWEST_PRESENT, not settings.keep_outliers) if signals.dictionary is None else (2, False)
    data = scaled(upload(xp, signals.samples), timebase, fewest, robust)
    batch, xp = with_error_bars(data, signals, timebase), namespace(data.batch.samples)
    atoms = None if signals.dictionary is None else upload(xp, signals.dictionary)
    known_noise = data.variance(settings.noise_variance)
    rows, everything = _Rows(data, len(signals.samples)), xp.arange(len(batch.samples))
    iterations, converged = xp.zeros(len(everything), int), xp.ones(len(everything), bool)

    def check_room() -> None:
        """A run without spectra was admitted in the hope that its lines are plain."""
        if not keep_spectrum and xp is np and atoms is None and batch.times is None:
            _, snapshots, n = batch.samples.shape
            size = {"samples": n, "snapshots": snapshots, "oversample": settings.oversample}
            check_size("a signal that is more than a few steady lines", **size, gaps=batch.present is not None)

    if not keep_spectrum and padding(batch.samples) is not None:
        check_room()

    def spectrum_of(some: Array, part: Batch | None = None, rms: Array = 1.0) -> Spectrum:
        """Of those rows of the batch, or of what stands in for them after division by `rms`."""
        check_room()
        given = {
            "init_gamma": settings.init_gamma,
            "init_noise": settings.init_noise,
            "known_noise": settings.noise_variance,
        }
        variances = {
            name: None if (each := data.variance(value)) is None else each[some] / rms**2
            for name, value in given.items()
        }
        if part and stand_ins.is_regridded(batch):  # the same density of noise, over more or fewer samples
            for name in ("init_noise", "known_noise"):
                variances[name] = given[name] and variances[name] * part.samples.shape[2] / timebase.length
        found = solve(
            _for_spectrum(part or (batch if len(some) == len(everything) else batch.take(some))),
            tol=settings.tol,
            max_iter=settings.max_iter,
            plain=settings.plain,
            dictionary=atoms,
            on_iteration=progress,
            **variances,
        )
        iterations[some], converged[some] = found.iterations, found.converged
        return found

    with weighed(compiled_worth(batch, dictionary=atoms is not None)):
        lines_first = batch.has_error_bars or stand_ins.is_regridded(batch)
        spectrum = spectrum_of(everything) if (keep_spectrum and not lines_first) or atoms is not None else None
        if atoms is None:
            frequency, order = timebase.ascending() if keep_spectrum or signals.zoom else (np.empty(0), slice(None))
            lines = find_lines(
                batch,
                None if lines_first else spectrum_of if spectrum is None else spectrum.take,
                sparing=spectrum is None,
                false_alarm=settings.false_alarm,
                damped=settings.damped,
                robust=robust,
                baseline=signals.zoom is None or signals.zoom.origin == signals.zoom.centre,
                span=timebase.span,
                reference=timebase.reference,
                known_noise=known_noise,
                quantum=data.quantum,
            )
            if keep_spectrum and stand_ins.is_regridded(batch):
                even = EvenGrid.of(batch.grid, timebase.length)
                part, rms = stand_ins.regridded(batch, lines, even, settings.damped)
                spectrum = even.restored(spectrum_of(everything, part, rms), rms)
            elif keep_spectrum and lines_first:
                spectrum = spectrum_of(everything, stand_ins.calmed(batch, lines.remainder))
            elif spectrum and len(again := xp.flatnonzero((lines.remainder.factors < SET_ASIDE).any(axis=1))):
                calm = spectrum_of(again, stand_ins.calmed(batch.take(again), lines.remainder.take(again)))
                spectrum.mean[again], spectrum.gamma[again] = calm.mean, calm.gamma
            found = _sinusoids(lines, rows, timebase, settings.damped, keep_spectrum or settings.harmonics)
            found |= {
                "processes": processes.in_units(lines.processes, rows.rows, rows.scale, timebase),
                "extent": processes.extents(timebase, signals.times, rows.count),
                "step_base": rows.spread(processes.first_levels(lines, batch.present) * rows.scale),
            }
            found |= _by_group(lines, rows, signals)
            if signals.frame_grid:  # each frame has cells of its own
                found |= {"floor": None, "floor_frequency": None}
        else:
            assert spectrum
            frequency, order = np.arange(atoms.shape[1], dtype=float), slice(None)
            found = _atoms(data, atoms, spectrum, settings, rows)
    if not settings.joint:
        del found["snapshot_amplitudes"]
    kept = spectrum if keep_spectrum else None
    return Estimates(
        frequency=frequency,
        spectrum=rows.spread(_ordered(kept.mean, order), 1).astype(complex, copy=False) if kept else None,
        gamma=rows.spread(_ordered(kept.gamma, order), 2) if kept else None,
        variance=rows.spread(kept.variance, 2) if kept and kept.variance is not None else None,
        iterations=rows.spread(iterations),
        converged=rows.spread(converged) | rows.silent,
        device=device,
        failures=data.failures,
        **found,
    )


def _for_spectrum(batch: Batch) -> Batch:
    """The batch as EM takes it: without an offset that no atom stands for."""
    grid, present = batch.grid, batch.present
    if batch.times is not None and (batch.real or not grid.start <= 0 <= grid.start + grid.step * (grid.size - 1)):
        # At uneven times its aliases would fill the spectrum. The line fit still sees it.
        held = namespace(batch.samples).ones(batch.samples.shape[-1], bool) if present is None else present
        held = held[:, None] if held.ndim == 2 else held
        mean = batch.samples.sum(axis=2, keepdims=True) / held.sum(axis=-1, keepdims=True).clip(1)
        batch = replace(batch, samples=batch.samples - mean * held)
    return batch


def _ordered(values: Array, order: np.ndarray | slice) -> Array:
    """The user's grid out of the solver's, on the device, so that a real signal's mirror half never travels."""
    xp = namespace(values)
    return xp.ascontiguousarray(values[:, order]) if isinstance(order, slice) else values.take(xp.asarray(order), 1)


class _Rows:
    """Puts results for the rows that were analysed back among all rows, on the host and in the user's units."""

    def __init__(self, data: Scaled, count: int) -> None:
        self.count, self.rows, self.scale, self.failed = count, data.rows, to_host(data.scale), list(data.failures)
        self.device_scale = data.scale
        self.silent = np.ones(count, bool)
        self.silent[self.rows] = self.silent[self.failed] = False

    def spread(self, values: Array, power: int = 0, empty: float = 0) -> np.ndarray:
        """(rows, ...) values that go as that power of the amplitude: zero for silence and NaN for failures."""
        with np.errstate(over="ignore"):
            for _ in range(power):
                values *= self.device_scale.reshape(-1, *[1] * (values.ndim - 1))
        values = to_host(values)
        if len(self.rows) == self.count:
            return values
        whole = np.full((self.count, *values.shape[1:]), empty, values.dtype)
        whole[self.rows] = values
        if power:
            whole[self.failed] = np.nan
        return whole


def _sinusoids(lines: Lines, rows: _Rows, timebase: Timebase, damped: bool, keep_floor: bool) -> dict[str, Array]:
    table = lines.table.on_host()
    width, left = timebase.bin_width, lines.remainder
    frequency = timebase.centre + table.lines[:, FREQUENCY] * width
    if timebase.band is not None:
        inside = (frequency >= timebase.band[0]) & (frequency <= timebase.band[1])
        table, frequency = table.take(inside), frequency[inside]
    scale = rows.scale[table.row]
    units = np.array([width, 2 * pi * width, width**2])
    (_, decay, drift), (frequency_std, decay_std, drift_std) = (table.lines * units).T, (table.deviations * units).T
    shape = np.full(len(scale), "broad", SHAPE_TYPE)
    for waveform in WAVEFORMS:
        shape[waveform.describes(table.lines) & np.isnan(table.width)] = waveform.name
    columns = {
        "index": rows.rows[table.row],
        "frequency": frequency,
        "frequency_std": frequency_std,
        "amplitude": table.amplitude * scale,
        "amplitude_std": table.amplitude_std * scale,
        "phase": np.angle(table.amplitudes[:, 0]),
        "phase_std": np.minimum(table.phase_std, pi),
        "snr_db": 10 * np.log10(np.maximum(table.snr, 1e-30)),
        "unresolved": table.unresolved,
        "impure": (shape != "steady") & (not damped),
        "shape": shape,
        "decay": decay,
        "decay_std": decay_std,
        "q": np.divide(pi * abs(frequency), decay, out=np.full(len(decay), np.nan), where=decay > 0),
        "drift": drift,
        "drift_std": drift_std,
        "width": table.width * width,
        "false_alarm": table.false_alarm,
        "alias": timebase.centre + table.alias * width,
        "alias_probability": table.alias_probability,
    }
    return {
        "lines": columns,
        "snapshot_amplitudes": table.amplitudes * scale[:, None],
        "noise_variance": rows.spread(left.variance, 2),
        "floor_frequency": timebase.centre + to_host(lines.floor_bins) * width if keep_floor else None,
        "floor": rows.spread(left.floor, 2) if keep_floor else None,
        "structured": rows.spread(left.structured),
        "decaying": strong_among(columns, (decay > 0) & (not damped), rows.count),
        "outliers": rows.spread(((left.factors < SET_ASIDE) & (left.factors > 0)).sum(axis=1)),
        "weights": timebase.unsorted(rows.spread(left.factors.astype(np.float32), empty=1)) if keep_floor else None,
        "steps": rows.spread(timebase.elapsed(lines.steps.places), empty=np.nan),
        "step_sizes": rows.spread(
            np.where(lines.steps.places < 0, np.nan, lines.steps.sizes * rows.scale[:, None]), empty=np.nan
        ),
        "onset": rows.spread(timebase.elapsed(to_host(lines.onset)), empty=np.nan) if damped else None,
        "noise_band": timebase.centre + rows.spread(left.band, empty=np.nan) * width,
        "noise_share": rows.spread(left.share, empty=np.nan),
    }


def _by_group(lines: Lines, rows: _Rows, signals: Signals) -> dict[str, Array]:
    found, left = {}, lines.remainder
    if signals.errors is not None or signals.groups is not None:
        found["extra_noise"] = rows.spread(left.extra**0.5, 1)
    if signals.groups is not None:
        found["group_offsets"] = rows.spread(left.offsets.copy(), 1)
        found["group_names"] = np.array([name.encode() for name in signals.group_names])
    return found


def _atoms(data: Scaled, atoms: Array, spectrum: Spectrum, settings: Settings, rows: _Rows) -> dict[str, Array]:
    from sbl_cli.analysis.dictionary import select_atoms

    known_noise = data.variance(settings.noise_variance)
    found, weights, noise = select_atoms(
        data.batch, atoms, spectrum, false_alarm=settings.false_alarm, known_noise=known_noise
    )
    columns = {name: to_host(column) for name, column in found.items()}
    scale, never = rows.scale[columns["index"]], np.zeros(len(weights), bool)
    columns |= {name: columns[name] * scale for name in ("amplitude", "amplitude_std")}
    return {
        "lines": columns | {"index": rows.rows[columns["index"]], "unresolved": never, "impure": never},
        "snapshot_amplitudes": to_host(weights) * scale[:, None],
        "noise_variance": rows.spread(noise, 2),
        "structured": np.zeros(rows.count, bool),
        "decaying": np.zeros(rows.count, bool),
    }
