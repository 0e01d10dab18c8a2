"""What `analysis.analyse` returns for a chunk of signals, on the host and in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sbl_cli.analysis.rows import array

_STRONG = 0.03
"""The share of the lines' power from which one says something of the signal as a whole."""


def strong_among(lines: dict[str, np.ndarray], marked: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` signals, whether a marked line is strong. An offset does not count."""
    if not marked.any():
        return np.zeros(count, bool)
    index, amplitude = lines["index"], lines["amplitude"] * (lines["frequency_std"] > 0)
    largest = np.full(count, np.finfo(float).tiny)
    np.maximum.at(largest, index, amplitude)
    power = (amplitude / largest[index]) ** 2
    return np.bincount(index[marked & (power > _STRONG * np.bincount(index, power, count)[index])], minlength=count) > 0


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
        `atom`), `amplitude` and `phase`, each with `_std`; `snr_db`; the flags `unresolved` and `impure`; and
        but for atoms, the `shape`, with `decay`, `decay_std`, `q`, `drift`, `drift_std`, `width`,
        `false_alarm`, `alias` and `alias_probability`, or NaN.
    noise_band, noise_share: (B, 2) and (B,) the strongest band that stands out and has no row, and its part of the
        signal's power; or NaN.
    steps, step_sizes: (B, 8) the times of jumps in level, from the first sample analysed, and their heights; then NaN.
    step_base: (B,) their level before the first, which gives them a mean of zero.
    onset: (B,) with `damped`, the time at which the ringing starts. Amplitudes and phases refer to it.
    outliers: (B,) samples whose weight fell under a half. weights: (B, N) each sample's, with the spectrum.
    extra_noise: (B, groups) with errors or groups, the standard deviation that is added to the error bars.
    group_offsets: (B, snapshots, groups) each group's level, less the mean. group_names: theirs, in UTF-8.
    snapshot_amplitudes: (lines, snapshots) complex, for joint estimates.
    extent: (B, 4) the time to which phases refer; from there, those of the first and last samples analysed; and 1/bin.
    processes: columns for the broad rows and the baselines, sorted by `index`, or None; see `lines.processes`.
    distortion: (B,) with `harmonics`, records of `relations.distortion.FIELDS`.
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
    noise_band: np.ndarray | None = array("signal", "edge", default=None)
    noise_share: np.ndarray | None = array("signal", default=None)
    outliers: np.ndarray | None = array("signal", default=None)
    weights: np.ndarray | None = array("signal", "sample", large=True, default=None)
    steps: np.ndarray | None = array("signal", "step", default=None)
    step_sizes: np.ndarray | None = array("signal", "step", default=None)
    step_base: np.ndarray | None = array("signal", default=None)
    onset: np.ndarray | None = array("signal", default=None)
    extent: np.ndarray | None = array("signal", "extent_part", default=None)
    processes: dict[str, np.ndarray] | None = None
    distortion: np.ndarray | None = array("signal", default=None)
    extra_noise: np.ndarray | None = array("signal", "group", default=None)
    group_offsets: np.ndarray | None = array("signal", "snapshot", "group", default=None)
    group_names: np.ndarray | None = array("group", default=None)
    failures: dict[int, str] = field(default_factory=dict)
