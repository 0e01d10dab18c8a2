"""What `analysis.analyse` returns for a chunk of signals, on the host and in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sbl_cli.analysis.rows import array


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """Spectra and lines of B signals.

    frequency: (M,) ascending grid, one-sided for real signals; with a dictionary, the atoms' indices.
    spectrum, gamma: (B, M) posterior mean and prior variances, or None where they were not asked for. With
        snapshots, `spectrum` is the RMS over them. A real signal's holds half of each cosine's amplitude.
    variance: (B, M) posterior variances, for a dictionary only.
    floor: (B, F) noise level at `floor_frequency` (F,), as the variance of white noise of that density. F
        depends on the signals' length and kind alone. None with a dictionary, or without the spectrum.
    structured: (B,) whether the residual is more than smooth noise.
    decaying: (B,) whether a strong line decays, so that the damped model would suit the signal better.
    lines: columns of equal length, sorted by `index` (the signal's row) and then by frequency: `frequency` (or
        `atom`), `amplitude` and `phase`, each with `_std`; `snr_db`; the flags `unresolved` and `impure`; and for
        decaying lines `decay`, `decay_std` and `q`.
    snapshot_amplitudes: (lines, snapshots) complex, for joint estimates.
    failures: why a row has no result. Such a row has no lines, and NaN in the other arrays.
    """

    frequency: np.ndarray = array("frequency")
    spectrum: np.ndarray | None = array("signal", "frequency", large=True)
    gamma: np.ndarray | None = array("signal", "frequency", large=True)
    noise_variance: np.ndarray = array("signal")
    iterations: np.ndarray = array("signal")
    converged: np.ndarray = array("signal")
    structured: np.ndarray = array("signal")
    decaying: np.ndarray = array("signal")
    lines: dict[str, np.ndarray]
    device: str
    variance: np.ndarray | None = array("signal", "frequency", large=True, default=None)
    floor_frequency: np.ndarray | None = array("floor_frequency", large=True, default=None)
    floor: np.ndarray | None = array("signal", "floor_frequency", large=True, default=None)
    snapshot_amplitudes: np.ndarray | None = array("line", "snapshot", default=None)
    failures: dict[int, str] = field(default_factory=dict)
