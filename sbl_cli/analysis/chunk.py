"""The whole estimate for a chunk of signals: scale them, find their spectra and lines, and scale back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import pi
from typing import Any

import numpy as np

from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.scaling import FEWEST_PRESENT, Scaled, scaled
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace, to_host, tuned
from sbl_cli.devices.gpu import upload
from sbl_cli.devices.tuning import weighed
from sbl_cli.errors import UsageError
from sbl_cli.lines import Lines, find_lines
from sbl_cli.settings import Settings
from sbl_cli.spectrum import Spectrum, solve
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.models import compiled_worth


def check_models(settings: Settings, *, uneven: bool, dictionary: bool) -> None:
    """Refuse, by name, the options that do not combine."""
    others = {"--damped": settings.damped, "--band": settings.band is not None, "--time": uneven}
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
        on_iteration=on_iteration,
    )
    with tuned(workload=workload, threads=threads):
        if device == "cpu":
            estimates = work(np, signals)
        else:
            from sbl_cli.analysis.offload import on_gpu

            grid_size = timebase.grid.size if signals.dictionary is None else signals.dictionary.shape[1]
            estimates = on_gpu(device, signals, grid_size, work)
    return zoom.restore(estimates) if zoom else estimates


def _analyse(
    xp: Any,
    signals: Signals,
    *,
    settings: Settings,
    timebase: Timebase,
    device: str,
    keep_spectrum: bool,
    on_iteration: Callable[[int], None] | None,
) -> Estimates:
    """The samples go to `xp`'s device once, and only results come back."""
    data = scaled(upload(xp, signals.samples), timebase, FEWEST_PRESENT if signals.dictionary is None else 2)
    batch = data.batch
    atoms = None if signals.dictionary is None else upload(namespace(batch.samples), signals.dictionary)
    known_noise = data.variance(settings.noise_variance)
    with weighed(compiled_worth(batch, dictionary=atoms is not None)):
        spectrum = solve(
            _for_spectrum(batch),
            tol=settings.tol,
            max_iter=settings.max_iter,
            plain=settings.plain,
            init_gamma=data.variance(settings.init_gamma),
            init_noise=data.variance(settings.init_noise),
            known_noise=known_noise,
            dictionary=atoms,
            on_iteration=on_iteration,
        )
        rows = _Rows(data, len(signals.samples))
        if atoms is None:
            frequency, order = timebase.ascending()
            lines = find_lines(
                batch,
                spectrum,
                false_alarm=settings.false_alarm,
                damped=settings.damped,
                span=timebase.span,
                reference=timebase.reference,
                known_noise=known_noise,
                quantum=data.quantum,
            )
            found = _sinusoids(lines, rows, timebase, settings.damped, keep_spectrum)
        else:
            frequency, order = np.arange(atoms.shape[1], dtype=float), slice(None)
            found = _atoms(data, atoms, spectrum, settings, rows)
    if not settings.joint:
        del found["snapshot_amplitudes"]
    keeps_variance = keep_spectrum and spectrum.variance is not None
    return Estimates(
        frequency=frequency,
        spectrum=rows.spread(_ordered(spectrum.mean, order), 1).astype(complex, copy=False) if keep_spectrum else None,
        gamma=rows.spread(_ordered(spectrum.gamma, order), 2) if keep_spectrum else None,
        variance=rows.spread(spectrum.variance, 2) if keeps_variance else None,
        iterations=rows.spread(spectrum.iterations),
        converged=rows.spread(spectrum.converged) | rows.silent,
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

    def spread(self, values: Array, power: int = 0) -> np.ndarray:
        """(rows, ...) values that go as that power of the amplitude: zero for silence and NaN for failures."""
        with np.errstate(over="ignore"):
            for _ in range(power):
                values *= self.device_scale.reshape(-1, *[1] * (values.ndim - 1))
        values = to_host(values)
        if len(self.rows) == self.count:
            return values
        whole = np.zeros((self.count, *values.shape[1:]), values.dtype)
        whole[self.rows] = values
        if power:
            whole[self.failed] = np.nan
        return whole


def _sinusoids(lines: Lines, rows: _Rows, timebase: Timebase, damped: bool, keep_floor: bool) -> dict[str, Array]:
    table = replace(lines.table, **{name: to_host(values) for name, values in vars(lines.table).items()})
    width = timebase.bin_width
    frequency = timebase.centre + table.pole.real * width
    if timebase.band is not None:
        inside = (frequency >= timebase.band[0]) & (frequency <= timebase.band[1])
        table, frequency = table.take(inside), frequency[inside]
    scale = rows.scale[table.row]
    columns = {
        "index": rows.rows[table.row],
        "frequency": frequency,
        "frequency_std": table.frequency_std * width,
        "amplitude": table.amplitude * scale,
        "amplitude_std": table.amplitude_std * scale,
        "phase": np.angle(table.amplitudes[:, 0]),
        "phase_std": np.minimum(table.phase_std, pi),
        "snr_db": 10 * np.log10(np.maximum(table.snr, 1e-30)),
    }
    if damped:
        decay = 2 * pi * table.pole.imag * width
        q = np.divide(pi * abs(frequency), decay, out=np.full(len(decay), np.nan), where=decay > 0)
        columns |= {"decay": decay, "decay_std": 2 * pi * table.decay_std * width, "q": q}
    return {
        "lines": columns | {"unresolved": table.unresolved, "impure": table.impure},
        "snapshot_amplitudes": table.amplitudes * scale[:, None],
        "noise_variance": rows.spread(lines.noise, 2),
        "floor_frequency": timebase.centre + to_host(lines.floor_bins) * width if keep_floor else None,
        "floor": rows.spread(lines.floor, 2) if keep_floor else None,
        "structured": rows.spread(lines.structured),
        "decaying": rows.spread(lines.decaying),
    }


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
