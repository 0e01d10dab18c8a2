"""Signals with known lines, and how to score an estimate of them.

Scenes that harminv sees keep within ±0.25 cycles per sample, since version 1.4.1 misses modes beyond that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scene:
    """signals: (draws, N). The truth is (draws, lines), with complex amplitudes and frequencies ascending."""

    signals: np.ndarray
    frequency: np.ndarray
    amplitude: np.ndarray
    decay: np.ndarray
    noise_variance: float

    def resolved(self, estimates: list[np.ndarray]) -> float:
        """The share of draws with the right count, and each line within half a bin and half the least spacing."""
        spacing = np.diff(self.frequency).min(axis=1, initial=1 / self.signals.shape[1])
        draws = zip(estimates, self.frequency, spacing, strict=True)
        return float(np.mean([len(f) == len(true) and abs(np.sort(f) - true).max() < s / 2 for f, true, s in draws]))

    def bounds(self, *, damped: bool = False) -> np.ndarray:
        """Cramér-Rao deviations (draws, kinds, lines) of the frequencies and, if `damped`, of the decay rates."""
        n = np.arange(self.signals.shape[1])[:, None]
        waves = self.amplitude[:, None] * np.exp((2j * np.pi * self.frequency - self.decay)[:, None] * n)
        slopes = np.concatenate([waves, 1j * waves, 2j * np.pi * n * waves, *[-n * waves] * damped], axis=2)
        fisher = 2 / self.noise_variance * (slopes.conj().swapaxes(1, 2) @ slopes).real
        variances = np.diagonal(np.linalg.inv(fisher), axis1=1, axis2=2)
        return np.sqrt(variances).reshape(len(waves), -1, waves.shape[2])[:, 2:]


def tones(
    frequency: np.ndarray, times: np.ndarray, snr: float, random: np.random.Generator, decay: np.ndarray | float = 0
) -> Scene:
    """Lines of amplitude 0.7 to 1 and any phase, scaled to unit power at time 0, in noise `snr` dB below that."""
    amplitude = random.uniform(0.7, 1, frequency.shape) * np.exp(2j * np.pi * random.random(frequency.shape))
    amplitude /= np.linalg.norm(amplitude, axis=1, keepdims=True)
    decay, variance = np.broadcast_to(decay, frequency.shape), 10 ** (-snr / 10)
    signals = random.normal(0, np.sqrt(variance / 2), (len(frequency), 2 * len(times))).view(complex)
    for f, a, d in zip(frequency.T, amplitude.T, decay.T, strict=True):
        signals += a[:, None] * np.exp(np.outer(2j * np.pi * f - d, times))
    return Scene(signals, frequency, amplitude, decay, variance)


def close_pair(draws: int, separation: float, snr: float, samples: int = 64) -> Scene:
    """Two lines `separation` bins apart, and a third well away from them."""
    random = np.random.default_rng(1)
    frequency = random.uniform(-0.05, 0.15, (draws, 1)) + np.array([-0.15, 0, separation / samples])
    return tones(frequency, np.arange(samples), snr, random)


def ring_down(draws: int, snr: float, samples: int = 256) -> Scene:
    """Three modes that fall by 1, 2 and 4 nepers over the record. The last two are four bins apart."""
    random = np.random.default_rng(2)
    frequency = random.uniform(0.15, 0.2, (draws, 1)) + np.array([-0.1, 0, 4 / samples])
    return tones(frequency, np.arange(samples), snr, random, np.array([1, 2, 4]) / samples)


def spread(
    draws: int, samples: int, lines: int, *, times: np.ndarray | None = None, decay: float = 0, reach: float = 0.48
) -> Scene:
    """Lines anywhere within ±`reach`, at least two bins apart, with each 10 dB over the noise per sample."""
    random = np.random.default_rng(3)
    least = 2 / samples
    frequency = np.sort(random.uniform(-reach, reach - least * lines, (draws, lines))) + least * np.arange(lines)
    return tones(frequency, np.arange(samples) if times is None else times, 10 + 10 * np.log10(lines), random, decay)
