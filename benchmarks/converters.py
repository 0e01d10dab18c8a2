"""Simulated converters, and the true values and Cramér-Rao bounds of their figures."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FIGURES = ("thd_db", "sfdr_db", "sinad_db", "snr_db", "enob")
TOLERANCE = np.array([0.3, 0.3, 0.3, 0.3, 0.05])

_DB = 10 / np.log(10)


@dataclass(frozen=True)
class Capture:
    """Samples of full scale 1. truth, bound: in the order of FIGURES, with ENOB against the tone."""

    samples: np.ndarray
    frequency: float
    truth: np.ndarray
    bound: np.ndarray


def capture(rng: np.random.Generator, length: int, bits: int, frequency: float | None = None) -> Capture:
    """A tone at −1 dBFS. Orders 2 to 5, and in half of all captures a spur, are −15 to +15 dB on the rounding noise.

    Half a step of noise comes before the rounding, which makes the rounding error white.
    """
    step, amplitude = 2.0 ** (1 - bits), 0.89
    frequency = rng.uniform(0.005, 0.495) if frequency is None else frequency
    levels = step / np.sqrt(6) * 10 ** (rng.uniform(-15, 15, 5) / 20) * [1, 1, 1, 1, rng.integers(2)]
    frequencies = np.r_[frequency * np.arange(1, 6), rng.uniform(0.01, 0.49)]
    turns = frequencies[:, None] * np.arange(length) + rng.uniform(size=(6, 1))
    analogue = np.r_[amplitude, levels] @ np.cos(2 * np.pi * turns) + step * (rng.normal(0, 0.5, length) + 1.3)

    noise = 2 * step**2 * (0.25 + 1 / 12)  # as a squared peak amplitude
    harmonics, spur, largest = (levels[:4] ** 2).sum(), levels[4] ** 2, levels.max() ** 2
    powers = np.array([harmonics, largest, noise + spur + harmonics, noise + spur])
    ratios = _DB * np.log(amplitude**2 / powers) * [-1, 1, 1, 1]
    # A line of power p is known to a variance of 4·p·noise/N, and the noise to 2·noise²/N.
    lines = np.array([harmonics, largest, spur + harmonics, spur])
    bound = _DB * np.sqrt((4 * lines * noise + 2 * noise**2 * np.array([0, 0, 1, 1])) / length) / powers
    truth, bound = np.append(ratios, (ratios[2] - 1.761) / 6.0206), np.append(bound, bound[2] / 6.0206)
    return Capture(np.rint(analogue / step) * step, frequency, truth, bound)
