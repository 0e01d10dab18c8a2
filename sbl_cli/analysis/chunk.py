"""The whole estimate for a chunk of signals: scale them, find their spectra and lines, and scale back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sbl_cli.analysis import stages, unscaling
from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.scaling import scaled
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import tuned
from sbl_cli.devices.tuning import weighed
from sbl_cli.settings import Settings
from sbl_cli.spectrum.models import compiled_worth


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
    zoom = signals.zoom
    settings = zoom.adapt(settings) if zoom else settings
    timebase = Timebase.of(signals, settings)
    work = partial(_analyse, settings=settings, timebase=timebase, device=device, keep_spectrum=keep_spectrum)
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

            with weighed(0):  # its few fits would not repay loading Numba
                estimates = with_harmonics(estimates, signals, settings, timebase)
    return estimates


def _analyse(
    xp: Any, signals: Signals, *, settings: Settings, timebase: Timebase, device: str, keep_spectrum: bool
) -> Estimates:
    """The samples go to `xp`'s device once, and only results come back."""
    data = scaled(xp, signals, timebase, robust=not settings.keep_outliers)
    em, back = stages.EM(data, settings), unscaling.Unscaler(data, len(signals.samples))
    with weighed(compiled_worth(data.batch, dictionary=signals.dictionary is not None)):
        if signals.dictionary is None:
            spectrum, lines = stages.sinusoids(em, signals, timebase, keep_spectrum)
            found = unscaling.sinusoids(back, lines, signals, timebase, settings, keep_spectrum)
            frequency, order = timebase.ascending() if keep_spectrum or signals.zoom else (np.empty(0), slice(None))
        else:
            spectrum, atoms = stages.atoms(em, signals.dictionary)
            found = unscaling.atoms(back, *atoms, joint=settings.joint)
            frequency, order = np.arange(signals.dictionary.shape[1], dtype=float), slice(None)
    return Estimates(
        frequency=frequency,
        iterations=back.spread(em.iterations),
        converged=back.spread(em.converged, empty=True, failed=False),
        device=device,
        failures=data.failures,
        **unscaling.spectra(back, spectrum if keep_spectrum else None, order),
        **found,
    )
