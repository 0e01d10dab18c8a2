"""Recordings whose lines move, with each line's true frequency and amplitude at every sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbl_cli import Result


@dataclass(frozen=True)
class Scene:
    """frequency, amplitude: (lines, samples)."""

    samples: np.ndarray
    rate: float
    frequency: np.ndarray
    amplitude: np.ndarray
    noise: float


def _scene(rng: np.random.Generator, rate: float, frequency: np.ndarray, amplitude: np.ndarray, noise: float) -> Scene:
    turns = np.cumsum(frequency, axis=1) / rate + rng.uniform(size=(len(frequency), 1))
    samples = (amplitude * np.cos(2 * np.pi * turns)).sum(axis=0) + rng.normal(0, noise, frequency.shape[1])
    return Scene(samples, rate, frequency, amplitude, noise)


def crossing(rng: np.random.Generator, length: int = 25_600, steady: float = 0.2) -> Scene:
    """Two sweeps that cross each other and a steady line, each at 10 dB a sample."""
    rising = np.linspace(0.1, 0.4, length)
    frequency = np.stack([rising, rising[::-1], np.full(length, steady)])
    return _scene(rng, 1.0, frequency, np.ones(frequency.shape), 0.05**0.5)


ORDERS = np.array([1, 2, 3, 22, 23, 24])


def run_up(rng: np.random.Generator, seconds: float = 20, rate: float = 4096) -> Scene:
    """A shaft from 10 to 50 Hz, and a mesh at order 23 with sidebands, through three resonances of Q = 10."""
    frequency = ORDERS[:, None] * np.linspace(10, 50, int(seconds * rate))
    gain = 1 + sum(0.5 / (1 - (frequency / mode) ** 2 + 0.1j * frequency / mode) for mode in (340, 610, 900))
    amplitude = np.array([1, 0.4, 0.2, 0.15, 0.5, 0.15])[:, None] * (0.5 + abs(gain) / 2)
    return _scene(rng, rate, frequency, amplitude, 0.1)


def followed(scene: Scene, result: Result) -> list[np.ndarray]:
    """For each true line, its row in each frame where it is three bins clear of the others, or −1 if it has none."""
    length, lines = result.header.length, result.lines
    places = scene.frequency[:, result.start + length // 2] * length / scene.rate
    found = []
    for own in places:
        clear = np.flatnonzero((abs(places - own) < 3).sum(axis=0) == 1)
        rows = np.flatnonzero(abs(lines["frequency"] * length / scene.rate - own[lines["index"]]) < 1)
        rows = rows[np.argsort(lines["amplitude"][rows])]
        by_frame = np.full(result.count, -1)
        by_frame[lines["index"][rows]] = rows
        found.append(by_frame[clear])
    return found


def shares(scene: Scene, result: Result, *, clear: bool = False) -> np.ndarray:
    """For each true line, the share of all frames, or of its clear ones, in which its main track is within a bin."""
    lines, length, found = result.lines, result.header.length, []
    for rows, truth in zip(followed(scene, result), scene.frequency, strict=True):
        main = lines["track"] == np.bincount(lines["track"][rows[rows >= 0]], minlength=1).argmax()
        near = abs(lines["frequency"] - truth[result.start[lines["index"]] + length // 2]) < scene.rate / length
        found.append(np.mean(main[rows] & (rows >= 0)) if clear else np.sum(main & near) / result.count)
    return np.array(found)
