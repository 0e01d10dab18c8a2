"""Lines in white noise, with the truth kept beside them."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbl_cli.analysis.rows import array
from sbl_cli.errors import UsageError
from sbl_cli.settings import require_positive, require_whole

MOST_SAMPLES = 2**27
_BLOCK = 2**20

Values = Sequence[float] | np.ndarray | float


@dataclass(frozen=True)
class Truth:
    """The lines that a simulated recording was made from, each (signals, lines), and its noise variance."""

    frequency: np.ndarray = array("signal", "true_line")
    amplitude: np.ndarray = array("signal", "true_line")
    phase: np.ndarray = array("signal", "true_line")
    noise_variance: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """signal: (N,), or (count, N) for several. `estimate` takes a Simulation, and keeps its truth in the result."""

    signal: np.ndarray
    truth: Truth
    sample_rate: float | None
    snr: float
    seed: int


def simulate(
    freqs: Values = (0.1, 0.2, 0.21),
    *,
    amps: Values | None = None,
    phases: Values | None = None,
    snr: float = 0.0,
    samples: int = 64,
    fs: float | None = None,
    count: int = 1,
    real: bool = False,
    seed: int | None = None,
) -> Simulation:
    """Make `count` signals Σ amplitude·exp(i(2π·frequency·n/fs + phase)) + noise, or cosines if `real`.

    The lines are scaled to unit total power, so the noise variance is 10^(−snr/10); an infinite `snr` gives no
    noise. Without `amps`, each signal draws its own from 0.3 to 1. Phases are in radians, and 0 by default.
    """
    require_whole("--samples", samples, least=1)
    require_whole("--count", count, least=1)
    require_whole("--seed", seed, least=0)
    require_positive("--fs", fs)
    if not snr >= -300:
        raise UsageError(f"--snr must be -300 dB or more (inf for no noise), not {snr:g}")
    if count * max(samples, np.size(freqs)) > MOST_SAMPLES:
        raise UsageError(f"a simulation holds at most {MOST_SAMPLES:,} samples; lower --count or --samples")
    frequency = _per_line("--freqs", freqs, np.size(freqs))
    cycles = _cycles_per_sample(frequency, fs, real)
    phase = np.zeros(len(cycles)) if phases is None else _per_line("--phases", phases, len(cycles))

    seed = secrets.randbits(32) if seed is None else seed
    random = np.random.default_rng(seed)
    shape = (count, len(cycles))
    amplitude = random.uniform(0.3, 1, shape) if amps is None else _per_line("--amps", amps, len(cycles))
    if (amplitude <= 0).any():
        raise UsageError("--amps must all be above 0; turn a line over with --phases")
    amplitude = np.broadcast_to(_at_unit_power(amplitude, cycles, phase, real), shape)

    noise_variance = 10 ** (-snr / 10)
    signal = random.standard_normal((count, samples if real else 2 * samples)).view(float if real else complex)
    signal *= np.sqrt(noise_variance if real else noise_variance / 2)
    step = max(1, _BLOCK // max(shape))
    for first in range(0, samples, step):
        waves = np.exp(1j * (2 * np.pi * np.outer(cycles, np.arange(first, min(first + step, samples))).T + phase))
        signal[:, first : first + step] += amplitude @ (waves.real if real else waves).T

    truth = Truth(np.tile(frequency, (count, 1)), amplitude.copy(), np.tile(phase, (count, 1)), noise_variance)
    return Simulation(signal=signal[0] if count == 1 else signal, truth=truth, sample_rate=fs, snr=snr, seed=seed)


def _per_line(option: str, values: Values, lines: int) -> np.ndarray:
    array = np.array(values, dtype=float, ndmin=1)
    if not lines:
        raise UsageError("--freqs needs at least one frequency, such as 0.1,0.2")
    if array.shape != (lines,):
        raise UsageError(f"{option} has {array.size} values for {lines} frequencies; give one for each")
    if not np.isfinite(array).all():
        raise UsageError(f"{option} must all be finite numbers")
    return array


def _cycles_per_sample(frequency: np.ndarray, fs: float | None, real: bool) -> np.ndarray:
    """Refuses a frequency that would alias, since the stored truth would then not be what the signal holds."""
    rate = fs or 1.0
    cycles = frequency / rate
    outside = (cycles < 0) | (cycles > 0.5) if real else (cycles < -0.5) | (cycles >= 0.5)
    if outside.any():
        allowed = f"[0, {rate / 2:g}]" if real else f"[{-rate / 2:g}, {rate / 2:g})"
        raise UsageError(f"--freqs {frequency[outside][0]:g} is outside {allowed}; change it or set --fs")
    if len(set(frequency)) < len(frequency):
        raise UsageError("--freqs names a frequency twice; give each once")
    return cycles


def _at_unit_power(amplitude: np.ndarray, cycles: np.ndarray, phase: np.ndarray, real: bool) -> np.ndarray:
    """A cosine has power a²/2, except at 0 and fs/2, where it has (a·cos phase)²."""
    share = np.where(cycles % 0.5 == 0, np.cos(phase) ** 2, 0.5) if real else np.ones(len(cycles))
    if share.max() < 1e-12:
        raise UsageError("a cosine at 0 or fs/2 vanishes at a phase of ±π/2; change --phases")
    amplitude = amplitude / amplitude.max(axis=-1, keepdims=True)
    return amplitude / np.sqrt((share * amplitude**2).sum(axis=-1, keepdims=True))
