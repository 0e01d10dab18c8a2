"""From a band and a record to the signals that the analysis takes."""

from __future__ import annotations

import math

import numpy as np

from sbl_cli.analysis.band.filters import Read, filtered
from sbl_cli.analysis.band.geometry import Geometry, zoom_geometry
from sbl_cli.analysis.band.zoom import Zoom
from sbl_cli.analysis.signals import Signals
from sbl_cli.errors import InputError, UsageError

MOST_WHOLE = 1 << 20
"""Samples, over all signals, that are analysed whole where gaps rule the filter out."""

_LITTLE_LOST, _MOST_LOST = 0.25, 0.75


def narrowed_length(
    length: int, *, band: tuple[float, float], sample_rate: float, centre_frequency: float, real: bool
) -> int:
    """How many samples `narrow` leaves of a record without scattered gaps."""
    geometry = _geometry(length, band, sample_rate, centre_frequency, real=real)
    return length if geometry is None else geometry.length


def narrow(
    read: Read, length: int, *, band: tuple[float, float], sample_rate: float, centre_frequency: float
) -> Signals:
    """The `band` of the `length` samples that `read` gives, in memory that the band sets and the length does not.

    Nothing is interpolated over a gap: each output whose filter reaches one is itself a gap. Where that would cost more
    than a quarter of the record, the record is analysed whole and cropped.
    """
    first = read(slice(0, 1))
    rows, real = first.shape[:-1], not np.iscomplexobj(first)
    geometry = _geometry(length, band, sample_rate, centre_frequency, real=real)

    def whole(stands_for: Zoom | None) -> Signals:
        zoom = Zoom(band=band, bin_width=sample_rate / length, origin=centre_frequency, stands_for=stands_for)
        samples = read(slice(0, length))
        return Signals(samples=samples, sample_rate=sample_rate, centre_frequency=centre_frequency, zoom=zoom)

    if geometry is None:
        return whole(None)
    zoom = Zoom(
        band=band,
        bin_width=geometry.rate * sample_rate / geometry.length,
        origin=centre_frequency + geometry.origin * sample_rate,
        delay=geometry.delay / sample_rate,
        noise_gain=geometry.rate,
        line_gain=0.5 if real and not geometry.real else 1.0,
        turn=2 * np.pi * (geometry.centre - geometry.origin) * geometry.delay,
    )
    watched = _Watched(read, rows)
    with np.errstate(invalid="ignore"):
        samples = filtered(watched, rows, geometry)
    # Signals that are empty or infinite fail in the analysis, one by one, whichever way the others go.
    sound = watched.present & ~watched.infinite
    lost = np.isnan(samples[sound]).mean(axis=-1).max(initial=0)
    if lost > _LITTLE_LOST and math.prod(rows) * length <= MOST_WHOLE:
        return whole(zoom)
    if lost > _MOST_LOST:
        raise InputError(
            f"gaps are scattered too widely to filter a band out of this record, and over {MOST_WHOLE:,} samples "
            "is too much to analyse whole; choose a part with --start and --samples"
        )
    samples[watched.infinite] = np.inf
    return Signals(samples=samples, sample_rate=geometry.rate * sample_rate, centre_frequency=zoom.origin, zoom=zoom)


class _Watched:
    """A reader that notes which rows have any sample, and which an infinite one."""

    def __init__(self, read: Read, rows: tuple[int, ...]) -> None:
        self._read = read
        self.present = np.zeros(rows, bool)
        self.infinite = np.zeros(rows, bool)

    def __call__(self, part: slice) -> np.ndarray:
        block = self._read(part)
        finite = np.isfinite(block)
        self.present |= finite.any(axis=-1)
        if not finite.all():
            self.infinite |= np.isinf(block).any(axis=-1)
        return block


def _geometry(
    length: int, band: tuple[float, float], sample_rate: float, centre: float, *, real: bool
) -> Geometry | None:
    if not -math.inf < band[0] < band[1] < math.inf:
        raise UsageError(f"--band needs two finite frequencies, the lower one first, not {band[0]:g} {band[1]:g}")
    low, high = ((edge - centre) / sample_rate for edge in band)
    least = 0.0 if real else -0.5
    slack = 1e-4  # a rate taken from rounded times may fall just short of the nominal one
    if low < least - slack or high > 0.5 + slack or high <= least or low >= 0.5:
        advice = "give the sample rate with --fs" if sample_rate == 1 else "leave out --band"
        raise InputError(
            f"--band {band[0]:.12g} {band[1]:.12g} is outside the signal's range, "
            f"{centre + least * sample_rate:.12g} to {centre + sample_rate / 2:.12g}; "
            + (f"its edges include the centre frequency, {centre:.12g}" if centre else f"move it inside, or {advice}")
        )
    return zoom_geometry(length, max(low, least), min(high, 0.5), real=real)
