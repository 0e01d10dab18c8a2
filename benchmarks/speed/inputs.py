"""Input files of a given size: one for each model, and one for each format."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import soundfile

from benchmarks.scenes import spread

Job = tuple[Path, dict[str, Any]]
"""A file, and the keywords of `estimate` that go with it."""


def saved(folder: Path, samples: np.ndarray, name: str = "signal") -> Path:
    np.save(path := folder / f"{name}.npy", samples)
    return path


def one_signal(size: int, lines: int = 5, **options: Any) -> np.ndarray:
    return spread(1, size, lines, **options).signals[0]


def _gaps(folder: Path, size: int) -> Job:
    signal = one_signal(size)
    signal[np.random.default_rng(0).random(size) < 0.1] = np.nan
    return saved(folder, signal), {}


def _uneven(folder: Path, size: int) -> Job:
    """A band of 3.125 bins a sample, so that the grid has 50 points a sample."""
    times = np.sort(np.random.default_rng(0).uniform(0, size, size))
    np.savez(path := folder / "uneven.npz", t=times, x=one_signal(size, times=times).real)
    return path, {"time": "t", "dataset": "x", "band": (0, 3.125)}


def _snapshots(folder: Path, size: int) -> Job:
    """`size` snapshots of 64 sensors."""
    random = np.random.default_rng(0)
    sources = np.exp(2j * np.pi * np.outer([-0.2, 0.1, 0.11], np.arange(64)))
    samples = random.normal(size=(size, 6)).view(complex) @ sources + 0.1 * random.normal(size=(size, 128)).view(
        complex
    )
    return saved(folder, samples), {"joint": True}


def _dictionary(folder: Path, size: int) -> Job:
    """`size` atoms of 256 samples, of which 8 are in the signal."""
    random = np.random.default_rng(0)
    atoms = random.normal(size=(256, size))
    signal = atoms[:, :8].sum(axis=1) + 0.1 * random.normal(size=256)
    return saved(folder, signal), {"dictionary": saved(folder, atoms, "atoms")}


# name: (the larger size, what makes the job)
MODELS: dict[str, tuple[int, Callable[[Path, int], Job]]] = {
    "complex": (10_000, lambda folder, size: (saved(folder, one_signal(size)), {})),
    "real": (10_000, lambda folder, size: (saved(folder, one_signal(size).real), {})),
    "10% gaps": (8192, _gaps),
    "uneven times, grid of 50N": (2000, _uneven),
    "snapshots of 64": (1000, _snapshots),
    "decaying": (4000, lambda folder, size: (saved(folder, one_signal(size, decay=2 / size)), {"damped": True})),
    "dictionary, atoms of 256": (4096, _dictionary),
    "band of 0.001": (
        4_000_000,
        lambda folder, size: (saved(folder, one_signal(size, reach=0.1)), {"band": (0, 1e-3)}),
    ),
    "frames of 64": (100_000, lambda folder, size: (saved(folder, one_signal(size, 3)), {"frame": 64})),
}


def _noise(size: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=size)


def _tone(size: int, cycles: float | np.ndarray = 261.63 / 44_100) -> np.ndarray:
    return np.sin(2 * np.pi * np.cumsum(cycles + np.zeros(size)))


def _walk(size: int) -> np.ndarray:
    return np.where(abs(np.arange(size) / size - 0.2) < 0.05, np.nan, _noise(size).cumsum())


# name: (the larger size, what makes the signal)
def _melody(size: int) -> np.ndarray:
    """Two notes a second at 44.1 kHz, each with twelve harmonics and vibrato."""
    rng, time, orders = np.random.default_rng(0), np.arange(22_050) / 44_100, np.arange(1, 13)[:, None]
    cycles, swell = time + 1.7e-4 * np.sin(35 * time), np.interp(time, [0, 0.05, 0.42, 0.5], [0, 1, 1, 0])
    pitches = 220 * 2 ** (rng.integers(0, 15, size // len(time) + 1) / 12)
    notes = [swell * (np.sin(2 * np.pi * orders * pitch * cycles) / orders).sum(axis=0) for pitch in pitches]
    return np.concatenate(notes)[:size] + _noise(size) / 300


def _resonant(size: int) -> np.ndarray:
    """Rows of 4,096 samples, each with four resonances and twenty tones on noise that falls by 80 dB."""
    rng, bins = np.random.default_rng(0), np.arange(size // 2 + 1) * 4096 / size
    resonances = sum(3e3 / (1 + (bins - centre) ** 2) for centre in rng.uniform(100, 2000, 4))
    heights = np.sqrt(1 + 1e8 / (1 + (bins / 10) ** 6) + resonances)
    record = np.fft.irfft(np.fft.rfft(_noise(size)) * heights, size) + sum(
        _tone(size, f) for f in rng.uniform(0.02, 0.5, 20)
    )
    return record[: size // 4096 * 4096].reshape(-1, 4096)


AWKWARD: dict[str, tuple[int, Callable[[int], np.ndarray]]] = {
    "a wandering tone": (40_000, lambda size: _tone(size, 0.1 + _noise(size) / 1000) + _noise(size)[::-1] / 10),
    "a sweep": (40_000, lambda size: _tone(size, np.linspace(0.1, 0.11, size)) + _noise(size) / 10),
    "a tone in heavy-tailed noise": (40_000, lambda size: _tone(size) + np.random.default_rng(0).standard_t(2, size)),
    "a tone, then three times as many zeros": (
        40_000,
        lambda size: np.pad(_tone(size // 4) + _noise(size // 4) / 100, (0, 3 * size // 4)),
    ),
    "a random walk with a long gap": (20_000, _walk),
    "a tone that fades in and out, in 16 bits": (
        40_000,
        lambda size: np.rint(3e4 * _tone(size) * np.interp(np.arange(size) / size, [0, 0.1, 0.9, 1], [0, 1, 1, 0])),
    ),
    "notes with vibrato": (220_000, _melody),
    "resonances and tones on steep noise, in rows of 4,096": (131_072, _resonant),
    "a rectified sine without noise": (20_000, lambda size: abs(_tone(size, 50.1 / 44_100))),
    "a clipped sine without noise": (20_000, lambda size: np.clip(1.5 * _tone(size), -1, 1).astype("f4")),
}


def _hdf5(path: Path, signal: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["x"] = signal


def _sigmf(path: Path, signal: np.ndarray) -> None:
    signal.astype("<c8").tofile(path.with_suffix(".sigmf-data"))
    header = {"core:datatype": "cf32_le", "core:version": "1.0.0", "core:sample_rate": 1}
    path.write_text(json.dumps({"global": header, "captures": [{"core:sample_start": 0}], "annotations": []}))


FORMATS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "npy": np.save,
    "npz": lambda path, signal: np.savez(path, x=signal),
    "h5": _hdf5,
    "mat": lambda path, signal: scipy.io.savemat(path, {"x": signal}),
    "sigmf-meta": _sigmf,
    "cf32": lambda path, signal: signal.astype("<c8").tofile(path),
    "wav": lambda path, signal: soundfile.write(path, signal.real / 4, 1, "PCM_16"),
    "csv": lambda path, signal: np.savetxt(
        path, signal.view(float).reshape(-1, 2), "%.9g", ",", header="re,im", comments=""
    ),
}
