"""The numbers behind the curves. Every height is an amplitude in the signal's units: a tone's peak is its amplitude."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbl_cli.plots.windows import is_taper, taper
from sbl_cli.results.result import Result

_MOST_POINTS = 1 << 22


@dataclass(frozen=True)
class Curve:
    frequency: np.ndarray
    amplitude: np.ndarray
    label: str


def decibels(amplitude: np.ndarray) -> np.ndarray:
    return 20 * np.log10(np.maximum(amplitude, np.finfo(float).tiny))


def fourier_curve(result: Result, index: int, window: str | None) -> Curve | None:
    """The zero-padded FFT over N, or Lomb-Scargle at uneven times; the RMS over any snapshots."""
    if result.samples is None:
        return None
    samples = np.asarray(result.samples[index])
    if not np.isfinite(samples).any() or np.isinf(samples).any():
        return None
    remarks = [f"{window} window"] if is_taper(window) else []
    offset, spread = _mean(samples), np.nanstd(samples)
    # An offset's sidelobes would bury the rest, and nobody would use an FFT in that way.
    if np.sqrt(np.mean(abs(offset) ** 2)) > spread > 0 or (result.times is not None and result.header.real):
        samples = samples - offset
        remarks.append("mean removed")
    if result.times is None:
        padding = int(np.clip(_MOST_POINTS // samples.size, 2, 16))
        frequency, amplitude = fft_amplitudes(result, samples[None], window, padding)
        return Curve(frequency, amplitude[0], ", ".join(["FFT / N", *remarks]))
    amplitude = _lomb_scargle(samples, result.times, result.frequency - result.samples_centre, window)
    return Curve(result.frequency, amplitude, ", ".join(["Lomb-Scargle", *remarks]))


def fft_amplitudes(
    result: Result, samples: np.ndarray, window: str | None, padding: int
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and (signals, points) amplitudes of a block of the result's samples. Gaps count for nothing."""
    length = samples.shape[-1]
    weighted, _ = _weighted(samples, (np.arange(length) + 0.5) / length, window)
    size = 1 << (padding * length - 1).bit_length()
    if np.iscomplexobj(samples):
        frequency = np.fft.fftshift(np.fft.fftfreq(size))
        amplitude = np.fft.fftshift(abs(np.fft.fft(weighted, size)), axes=-1)
    else:
        frequency, amplitude = np.fft.rfftfreq(size), abs(np.fft.rfft(weighted, size))
    frequency = frequency * result.samples_rate + result.samples_centre
    return frequency, _rms(amplitude) * _sides(result, frequency)


def sbl_curve(result: Result, index: int) -> Curve | None:
    """|μ|, with each peak scaled to the sum of its weights, since a line spreads over several grid points.

    A peak is a basin between minima of γ. A weight d bins from the top counts for the part of its sinusoid that lies
    along the top's, μ·exp(iπd)·sinc(d); adding magnitudes instead would overstate a line by its noise.
    """
    if result.spectrum is None or result.gamma is None or index in result.failures:
        return None
    header = result.header
    mean, gamma = result.spectrum[index] * _sides(result, result.frequency), np.asarray(result.gamma[index])
    circular = not header.real and header.settings.band is None and result.times is None
    shift = int(gamma.argmin()) if circular else 0
    mean, gamma = np.roll(mean, -shift), np.roll(gamma, -shift)
    height, points = abs(mean), np.arange(len(mean))

    starts = np.append(0, np.flatnonzero((gamma[1:-1] < gamma[:-2]) & (gamma[1:-1] <= gamma[2:])) + 1)
    sizes = np.diff(starts, append=len(mean))
    highest = np.maximum.reduceat(height, starts)
    tops = np.maximum.reduceat(points * (height == np.repeat(highest, sizes)), starts)
    bins = (points - np.repeat(tops, sizes)) * _grid_step(result) / result.bin_width
    aligned = height if header.settings.joint else mean * np.exp(1j * np.pi * bins)
    sums = abs(np.add.reduceat(aligned * np.sinc(bins), starts))
    if header.settings.damped and (fourier := fourier_curve(result, index, None)):
        # A decaying line's weights mostly cancel, across basins and unseen by an RMS. In all they give its FFT height.
        top_frequency = np.roll(result.frequency, -shift)[tops]
        sums = np.minimum(sums, np.interp(top_frequency, fourier.frequency, fourier.amplitude))
    gains = np.divide(sums, highest, out=np.ones(len(sums)), where=highest > 0)

    # At each border the gain is the lower of the two, so the curve is continuous and nowhere above a peak's sum.
    borders = np.minimum(gains, np.append(gains[0], gains[:-1]))
    gain = np.interp(points, np.column_stack([starts - 0.5, tops]).ravel(), np.column_stack([borders, gains]).ravel())
    return Curve(result.frequency, np.roll(height * gain, shift), "SBL, peaks scaled to their summed weight")


def noise_curve(result: Result, index: int, extent: tuple[float, float]) -> Curve | None:
    """The RMS height that the noise alone has in an untapered FFT / N."""
    if result.floor is None or result.floor_frequency is None or len(result.floor_frequency) < 2:
        frequency, variance = np.array(extent), np.full(2, result.noise_variance[index])
    else:
        frequency = np.union1d(result.floor_frequency, extent)  # the stored points are the middles of cells
        variance = np.interp(frequency, result.floor_frequency, result.floor[index])
    if not (variance > 0).any():
        return None
    present = 1.0 if result.samples is None else np.isfinite(result.samples[index]).mean() or 1.0
    amplitude = np.sqrt(variance / (result.header.length * present)) * (2 if result.header.real else 1)
    return Curve(frequency, amplitude, "noise floor")


def line_shapes(result: Result, lines: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and amplitudes, each (points, lines): the Lorentzian that each decaying line alone has in FFT / N."""
    whole = 1 / result.bin_width
    kept = (
        whole if result.samples is None or result.times is not None else result.samples.shape[-1] / result.samples_rate
    )
    decay = np.maximum(lines["decay"], 1e-9 / kept)
    share = -np.expm1(-decay * kept) / (decay * kept)
    peak = lines["amplitude"] * share * np.exp(-decay * (whole - kept) / 2)  # a band's filter drops both ends
    widths = np.sinh(np.linspace(-3, 3, 81))[:, None]
    return lines["frequency"] + widths / (2 * np.pi * share * kept), peak / np.hypot(1, widths)


def thinned(x: np.ndarray, y: np.ndarray, view: tuple[float, float], columns: int = 2000) -> np.ndarray:
    """Indices of the points to draw: the lowest and highest of each column in view, so that no peak is lost."""
    low, high = np.searchsorted(x, sorted(view))
    low, high = max(low - 1, 0), min(high + 1, len(x))
    size = (high - low) // columns
    if size < 3:
        return np.arange(low, high)
    blocks = np.pad(y[low:high], (0, (low - high) % size), mode="edge").reshape(-1, size)
    firsts = low + size * np.arange(len(blocks))
    return np.unique(np.concatenate([[low, high - 1], firsts + blocks.argmin(axis=1), firsts + blocks.argmax(axis=1)]))


def _grid_step(result: Result) -> float:
    return float(result.frequency[-1] - result.frequency[0]) / max(1, len(result.frequency) - 1)


def _sides(result: Result, frequency: np.ndarray) -> np.ndarray:
    """A cosine has half of its amplitude at each of ±f, except at 0 and fs/2."""
    header = result.header
    if not header.real:
        return np.ones(len(frequency))
    baseband, tolerance = frequency - header.centre_frequency, 1e-4 * result.bin_width
    single = abs(baseband) < tolerance
    if result.times is None:
        single |= abs(baseband - (header.sample_rate or 1.0) / 2) < tolerance
    return np.where(single, 1.0, 2.0)


def _mean(samples: np.ndarray) -> np.ndarray:
    return np.nansum(samples, axis=-1, keepdims=True) / np.maximum(np.isfinite(samples).sum(axis=-1, keepdims=True), 1)


def _rms(amplitude: np.ndarray) -> np.ndarray:
    return amplitude[..., 0, :] if amplitude.shape[-2] == 1 else np.sqrt(np.mean(amplitude**2, axis=-2))


def _weighted(samples: np.ndarray, position: np.ndarray, window: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The samples times their weights, and those weights, which sum to one and are zero at gaps."""
    present = np.isfinite(samples)
    weights = taper(window, position) * present
    total = weights.sum(axis=-1, keepdims=True)
    weights /= np.where(total == 0, 1, total)
    return np.where(present, samples, 0) * weights, weights


def _lomb_scargle(samples: np.ndarray, times: np.ndarray, frequency: np.ndarray, window: str | None) -> np.ndarray:
    """The amplitude whose sinusoid has the power that a least-squares fit at each frequency explains.

    With S = Σ w·x·exp(−iωt) and W = Σ w·exp(−2iωt), that power is 2(|S|² − Re(S²·W*))/(1 − |W|²) for real x.
    """
    import finufft

    times = np.asarray(times - times.min(), float)
    weighted, weights = _weighted(samples, times / times.max(), window)

    def transform(values: np.ndarray, harmonic: int) -> np.ndarray:
        omega = 2 * np.pi * harmonic * frequency
        return finufft.nufft1d3(times, values.astype(complex), omega, isign=-1, eps=1e-9, nthreads=1)

    sums = transform(weighted, 1)
    if np.iscomplexobj(samples):
        return _rms(abs(sums))
    overlap = transform(weights, 2)
    power = 2 * (abs(sums) ** 2 - (sums**2 * overlap.conj()).real) / np.maximum(1 - abs(overlap) ** 2, 1e-6)
    return _rms(np.sqrt(2 * np.maximum(power, 0)))
