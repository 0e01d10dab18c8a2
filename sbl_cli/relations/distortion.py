"""THD, SFDR, SINAD, SNR and ENOB (IEEE 1241), from the powers of lines and of the noise, with no window."""

from __future__ import annotations

from math import log, log10, sqrt

import numpy as np

from sbl_cli.frozen import frozen

COUNTED = 10
"""Harmonics up to this order count as distortion even if they are under the noise. Higher ones count once found."""

_FIGURES = ("thd_db", "sfdr_db", "sinad_db", "snr_db", "enob")
FIELDS = np.dtype(
    [(name + end, float) for name in ("fundamental", *_FIGURES) for end in ("", "_std")] + [("overlapped", bool)]
)

_DB = 10 / log(10)


@frozen
class Powers:
    """Squared peak amplitudes as they were measured, and what the noise adds to each on average."""

    seen: np.ndarray
    noise: np.ndarray

    def take(self, which: np.ndarray) -> Powers:
        return Powers(self.seen[which], self.noise[which])

    def total(self) -> tuple[float, float]:
        """Without the noise's part, and its variance."""
        true = self.seen - self.noise
        return float(true.sum()), float(self.noise @ (2 * np.maximum(true, 0) + self.noise))


def unmeasured(count: int) -> np.ndarray:
    return np.array([(np.nan,) * (2 * len(_FIGURES) + 2) + (False,)] * count, FIELDS)


def figures(
    tone: Powers, harmonics: Powers, spurs: Powers, peak: Powers, noise: float, dof: float, full_scale: float | None
) -> dict[str, float]:
    """noise: its power as a squared peak amplitude, known to `dof` complex degrees of freedom. peak: its highest."""
    signal, distortion, others = tone.total(), harmonics.total(), spurs.total()
    if signal[0] <= 0 or not noise > 0:
        return {}
    rest = noise + max(others[0], 0), noise**2 / dof + others[1]
    everything = max(rest[0] + distortion[0], noise / 2), rest[1] + distortion[1]
    # Harmonics under the noise have no measurable power, so the least that could have been seen is reported.
    least = sqrt(harmonics.noise @ harmonics.noise) if len(harmonics.seen) else peak.total()[0]
    rivals = Powers(
        *(np.concatenate([getattr(part, name) for part in (harmonics, spurs, peak)]) for name in vars(peak))
    )
    largest = rivals.take(np.argsort(rivals.seen)[-1:]).total()
    values = _ratio("thd_db", (max(distortion[0], least), distortion[1] or least**2), signal)
    values |= (
        _ratio("sfdr_db", signal, largest) | _ratio("sinad_db", signal, everything) | _ratio("snr_db", signal, rest)
    )
    # A full-scale sine over the rounding noise of an ideal converter of b bits is 1.5·4^b.
    sine = _ratio("enob", (1.0, 0.0) if full_scale else signal, everything)
    decibels = sine["enob"] + 20 * log10(full_scale or 1) - 10 * log10(1.5)
    return values | {"enob": decibels / (_DB * log(4)), "enob_std": sine["enob_std"] / (_DB * log(4))}


def _ratio(name: str, upper: tuple[float, float], lower: tuple[float, float]) -> dict[str, float]:
    """Of two powers, each with its variance, in dB."""
    if upper[0] <= 0 or lower[0] <= 0:
        return {name: np.nan, name + "_std": np.nan}
    spread = sqrt(upper[1] / upper[0] ** 2 + lower[1] / lower[0] ** 2)
    return {name: 10 * log10(upper[0] / lower[0]), name + "_std": _DB * spread}
