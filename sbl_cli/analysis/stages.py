"""Run the two stages, EM and the line search, in the order that suits a batch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from sbl_cli.analysis import stand_ins
from sbl_cli.analysis.scaling import Scaled
from sbl_cli.analysis.signals import Signals
from sbl_cli.analysis.timebase import Timebase
from sbl_cli.devices import Array, namespace
from sbl_cli.devices.gpu import upload
from sbl_cli.devices.tuning import progress
from sbl_cli.limits import check_size
from sbl_cli.lines import Lines, find_lines
from sbl_cli.lines.background.weights import SET_ASIDE
from sbl_cli.settings import Settings
from sbl_cli.spectrum import Spectrum, solve
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.regrid import EvenGrid

_PEAKS_FIRST_FROM = 1 << 18
"""Samples from which the periodogram's peaks are tried even where there is a spectrum, whose sidelobes propose hundreds
of lines. At 2²⁰ that saves plain signals a quarter of the run; at 2¹⁶ a tenth, which the others lose.
"""


class EM:
    """EM with the user's settings, for any rows of a chunk.

    iterations, converged: of each row's latest run; 0 and true for a row that has had none.
    """

    def __init__(self, data: Scaled, settings: Settings) -> None:
        self.data, self.settings, self.xp = data, settings, namespace(data.scale)
        self.all_rows = self.xp.arange(len(data.rows))
        self.iterations, self.converged = self.xp.zeros(len(data.rows), int), self.xp.ones(len(data.rows), bool)

    def __call__(
        self, rows: Array, batch: Batch, *, rms: Array = 1.0, noise_gain: float = 1.0, dictionary: Array | None = None
    ) -> Spectrum:
        """batch: those rows' samples, or what stands in for them after division by `rms`.

        noise_gain: the variance of white noise in the stand-ins, over that in the samples.
        """
        settings = self.settings

        def variance(value: float | None, gain: float = 1.0) -> Array | None:
            each = self.data.variance(value)
            return None if each is None else each[rows] / rms**2 * gain

        found = solve(
            _without_offset(batch),
            tol=settings.tol,
            max_iter=settings.max_iter,
            plain=settings.plain,
            init_gamma=variance(settings.init_gamma),
            init_noise=variance(settings.init_noise, noise_gain),
            known_noise=variance(settings.noise_variance, noise_gain),
            dictionary=dictionary,
            on_iteration=progress,
        )
        self.iterations[rows], self.converged[rows] = found.iterations, found.converged
        return found


def sinusoids(em: EM, signals: Signals, timebase: Timebase, keep_spectrum: bool) -> tuple[Spectrum | None, Lines]:
    """The spectrum, if it is to be kept, and the lines."""
    data, settings, batch = em.data, em.settings, em.data.batch
    search = partial(
        find_lines,
        batch,
        false_alarm=settings.false_alarm,
        damped=settings.damped,
        robust=not settings.keep_outliers,
        baseline=signals.zoom is None or signals.zoom.origin == signals.zoom.centre,
        span=timebase.span,
        reference=timebase.reference,
        known_noise=data.variance(settings.noise_variance),
        quantum=data.quantum,
    )
    if not keep_spectrum and batch.padding is not None:
        _check_memory(batch, settings)
    unfit = batch.has_error_bars or stand_ins.is_regridded(batch)
    if unfit or (batch.padding is not None and bool(batch.padding.any(axis=1).all())):
        # EM cannot take these samples. It comes second, on stand-ins that are made from the fitted lines.
        lines = search(None if unfit else partial(_on_demand, em), sparing=True)
        return _of_stand_ins(em, lines) if keep_spectrum else None, lines
    if keep_spectrum:
        spectrum = em(em.all_rows, batch)
        lines = search(spectrum.take, sparing=batch.samples.shape[2] >= _PEAKS_FIRST_FROM)
        _repeat_without_outliers(em, spectrum, lines)
        return spectrum, lines
    return None, search(partial(_on_demand, em), sparing=True)


def atoms(em: EM, dictionary: np.ndarray) -> tuple[Spectrum, tuple[dict[str, Array], Array, Array]]:
    """The spectrum, and what `select_atoms` makes of it."""
    from sbl_cli.analysis.dictionary import select_atoms

    batch, noise = em.data.batch, em.data.variance(em.settings.noise_variance)
    columns = upload(em.xp, dictionary)
    spectrum = em(em.all_rows, batch, dictionary=columns)
    return spectrum, select_atoms(batch, columns, spectrum, false_alarm=em.settings.false_alarm, known_noise=noise)


def _of_stand_ins(em: EM, lines: Lines) -> Spectrum:
    batch = em.data.batch
    if not stand_ins.is_regridded(batch):
        return em(em.all_rows, stand_ins.calmed(batch, lines.remainder))
    n = batch.samples.shape[2]
    even = EvenGrid.of(batch.grid, n)
    regridded, rms = stand_ins.regridded(batch, lines, even, em.settings.damped)
    return even.restored(em(em.all_rows, regridded, rms=rms, noise_gain=regridded.samples.shape[2] / n), rms)


def _repeat_without_outliers(em: EM, spectrum: Spectrum, lines: Lines) -> None:
    """In place, for the signals of which the line search set samples aside."""
    rows = em.xp.flatnonzero((lines.remainder.factors < SET_ASIDE).any(axis=1))
    if len(rows):
        again = em(rows, stand_ins.calmed(em.data.batch.take(rows), lines.remainder.take(rows)))
        spectrum.mean[rows], spectrum.gamma[rows] = again.mean, again.gamma


def _on_demand(em: EM, rows: Array) -> Spectrum:
    """For the signals whose lines the search cannot settle from the periodogram."""
    batch = em.data.batch
    _check_memory(batch, em.settings)
    return em(rows, batch if len(rows) == len(em.all_rows) else batch.take(rows))


def _check_memory(batch: Batch, settings: Settings) -> None:
    """A run without spectra was admitted on the memory that a few steady lines need. This is for the full amount."""
    if namespace(batch.samples) is np and batch.times is None:
        _, snapshots, n = batch.samples.shape
        check_size(
            "a signal that is more than a few steady lines",
            samples=n,
            snapshots=snapshots,
            oversample=settings.oversample,
            gaps=batch.present is not None,
        )


def _without_offset(batch: Batch) -> Batch:
    """The batch as EM takes it: without an offset that no atom stands for."""
    grid, present = batch.grid, batch.present
    if batch.times is not None and (batch.real or not grid.start <= 0 <= grid.start + grid.step * (grid.size - 1)):
        # At uneven times its aliases would fill the spectrum. The line fit still sees it.
        held = namespace(batch.samples).ones(batch.samples.shape[-1], bool) if present is None else present
        held = held[:, None] if held.ndim == 2 else held
        mean = batch.samples.sum(axis=2, keepdims=True) / held.sum(axis=-1, keepdims=True).clip(1)
        batch = replace(batch, samples=batch.samples - mean * held)
    return batch
