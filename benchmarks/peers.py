"""Other estimators of one complex signal's frequencies. Each is told how many lines there are, and the noise."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np

Peer = Callable[[np.ndarray, int, float], np.ndarray]
"""(signal, lines, noise variance) to frequencies in cycles per sample."""


def fft(signal: np.ndarray, lines: int, _noise: float) -> np.ndarray:
    """The highest peaks of the periodogram, padded 16 times."""
    size = 16 * len(signal)
    return np.fft.fftfreq(size)[_peaks(abs(np.fft.fft(signal, size)), lines)]


def root_music(signal: np.ndarray, lines: int, _noise: float) -> np.ndarray:
    from doa_py import algorithm

    return _subspace(algorithm.root_music, signal, lines)


def esprit(signal: np.ndarray, lines: int, _noise: float) -> np.ndarray:
    from doa_py import algorithm

    return _subspace(algorithm.esprit, signal, lines)


def omp(signal: np.ndarray, lines: int, _noise: float) -> np.ndarray:
    """PyLops's orthogonal matching pursuit on the 16N grid."""
    os.environ["CUPY_PYLOPS"] = "0"  # or it fails to import beside a CuPy that has no CUDA libraries
    import pylops

    frequency, atoms = _dictionary(len(signal), 16)
    operator = pylops.MatrixMult(atoms, dtype=complex)
    weights = pylops.optimization.sparsity.omp(operator, signal, niter_outer=lines, sigma=0)[0]
    return frequency[np.flatnonzero(weights)]


def lasso(signal: np.ndarray, lines: int, noise: float) -> np.ndarray:
    """scikit-learn's LASSO on the 8N grid, at the universal threshold σ·sqrt(N·ln N); each peak at its centroid.

    Atoms that are centred in time become real in the basis of sums and differences of mirrored samples. The real and
    imaginary parts are then two tasks with one support, which is the complex LASSO exactly.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import MultiTaskLasso

    n = len(signal)
    frequency, atoms = _dictionary(n, 8)

    def folded(x: np.ndarray) -> np.ndarray:
        return ((1 - 1j) * x + (1 + 1j) * x[::-1]) / 2

    model = MultiTaskLasso(alpha=np.sqrt(noise * np.log(n) / n), fit_intercept=False, max_iter=500)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(folded(atoms).real, folded(signal).view(float).reshape(n, 2))
    weights = np.hypot(*model.coef_)
    peaks = _peaks(weights, lines)
    near = np.take(weights, peaks[:, None] + [-1, 0, 1], mode="wrap")
    return frequency[peaks] + (near[:, 2] - near[:, 0]) / near.sum(axis=1) / len(frequency)


def harminv(signal: np.ndarray, lines: int, _noise: float) -> np.ndarray:
    return harminv_modes(signal, lines)[0]


def harminv_modes(signal: np.ndarray, lines: int) -> np.ndarray:
    """Frequencies and decay rates (2, lines) of the modes with the most energy, of those that do not grow.

    Its own screening is off, since that leaves no mode at all in a short, noisy record.
    """
    text = "\n".join(f"{value.real:.17g}{value.imag:+.17g}i" for value in signal)
    basis = int(np.clip(len(signal) // 6, 14, 300))
    command = ["harminv", "-n", "-Q", "0", "-e", "1e300", "-f", str(basis), "--", "-0.25-0.25"]
    rows = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout.splitlines()[1:]
    frequency, decay, _, amplitude = np.array([row.split(",")[:4] for row in rows], float).reshape(-1, 4).T
    envelope = np.exp(-2 * np.outer(np.maximum(decay, 0), np.arange(len(signal))))
    strongest = np.argsort(-(amplitude**2) * envelope.sum(axis=1) * (decay * len(signal) > -2))[:lines]
    return np.array([frequency[strongest], decay[strongest]])


def dense_em(signal: np.ndarray, lines: int, _noise: float, iterations: int = 50) -> np.ndarray:
    """Textbook SBL with dense matrices, in the cheaper N×N form, and the highest peaks of its |μ|."""
    n = len(signal)
    frequency, atoms = _dictionary(n, 16)
    power = np.mean(abs(signal) ** 2)
    gamma, noise = np.full(len(frequency), power / 2 / len(frequency)), power / 2
    for _ in range(iterations):
        inverse = np.linalg.inv(noise * np.eye(n) + (atoms * gamma) @ atoms.conj().T)
        mean = gamma * (atoms.conj().T @ (inverse @ signal))
        used = gamma * (atoms.conj() * (inverse @ atoms)).sum(axis=0).real
        noise = (np.sum(abs(signal - atoms @ mean) ** 2) + noise * used.sum()) / n
        gamma = abs(mean) ** 2 + gamma * (1 - used)
    return frequency[_peaks(abs(mean), lines)]


def installed() -> dict[str, Peer]:
    """The peers that can run here. The others are named on stderr."""
    needs: dict[str, tuple[Peer, object, str]] = {
        "FFT": (fft, True, ""),
        "root-MUSIC": (root_music, find_spec("doa_py"), "pip install doa-py"),
        "ESPRIT": (esprit, find_spec("doa_py"), "pip install doa-py"),
        "OMP": (omp, find_spec("pylops"), "pip install pylops"),
        "LASSO": (lasso, find_spec("sklearn"), "pip install scikit-learn"),
        "harminv": (harminv, shutil.which("harminv"), "apt install harminv"),
    }
    for name, (_, present, fix) in needs.items():
        if not present:
            print(f"{name} is left out; {fix}", file=sys.stderr)
    return {name: peer for name, (peer, present, _) in needs.items() if present}


@cache
def _dictionary(samples: int, oversample: int) -> tuple[np.ndarray, np.ndarray]:
    frequency = np.fft.fftfreq(oversample * samples)
    return frequency, np.exp(2j * np.pi * np.outer(np.arange(samples) - (samples - 1) / 2, frequency))


def _peaks(height: np.ndarray, count: int) -> np.ndarray:
    peaks = np.flatnonzero((height > np.roll(height, 1)) & (height >= np.roll(height, -1)))
    return peaks[np.argsort(-height[peaks])[:count]]


def _subspace(method: Callable[..., np.ndarray], signal: np.ndarray, lines: int) -> np.ndarray:
    """DOA-Py's method on windows of 0.4N samples, forward and backward, as an array half a wavelength apart."""
    from doa_py.arrays import C, UniformLinearArray

    size = 2 * len(signal) // 5
    windows = np.lib.stride_tricks.sliding_window_view(signal, size).T
    windows = np.hstack([windows, windows[::-1].conj()])
    # The library removes the snapshots' mean, which would bias slow lines; with both signs there is none.
    angles = method(np.hstack([windows, -windows]), lines, UniformLinearArray(size, 0.5), C, unit="rad")
    return -np.sin(angles) / 2
