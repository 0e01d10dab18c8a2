"""Tapers for the FFT that a figure shows. The estimate itself never uses one."""

from __future__ import annotations

import numpy as np

from sbl_cli.errors import UsageError

# Each is Σ (−1)ᵏ·aₖ·cos(2πk·x) over 0 < x < 1, so it serves uneven times too.
_COSINES = {
    "none": (1.0,),
    "hann": (0.5, 0.5),
    "hamming": (0.54, 0.46),
    "blackman": (0.42, 0.5, 0.08),
    "blackmanharris": (0.35875, 0.48829, 0.14128, 0.01168),
    "flattop": (0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368),
}


def check_window(name: str) -> None:
    if name.lower() not in _COSINES:
        raise UsageError(f"--window must be one of {', '.join(_COSINES)}, not {name!r}")


def is_taper(name: str | None) -> bool:
    return name is not None and name.lower() != "none"


def taper(name: str | None, position: np.ndarray) -> np.ndarray:
    """The window at each `position`, a fraction of the record."""
    terms = enumerate(_COSINES[(name or "none").lower()])
    return np.sum([(-1) ** k * weight * np.cos(2 * np.pi * k * position) for k, weight in terms], axis=0)
