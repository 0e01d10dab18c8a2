"""The line table in bins, with the error bars by which one line is compared with another."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sbl_cli.frozen import frozen

_HIDDEN_DRIFT = 15.0
"""The drift that a steady row may have, in units of its frequency's error.

A drift's error is √60 times the frequency's, and one is reported from about 4.5 times that; this is the RMS below it.
"""

_LEAST_DRIFT = 0.1
"""Bins. A sweep this slow leaves 99.99% of a line in a steady one, and in a crowded table may go unreported."""

_PER_WIDTH = 0.25
"""The scatter of a broad line's mean frequency, over its width: a flat band's RMS is 0.29 of its width."""

_PER_DRIFT = 0.01
"""The part of a sweep by which a change of level within the record may shift its mean frequency."""


@frozen
class Rows:
    """Frequencies are in bins from the centre frequency, and drifts in bins per record.

    drift, width: 0 where a line has none. amplitude_error: relative.
    """

    bins: np.ndarray
    bins_error: np.ndarray
    drift: np.ndarray
    drift_error: np.ndarray
    width: np.ndarray
    amplitude: np.ndarray
    amplitude_error: np.ndarray

    @classmethod
    def of(cls, lines: Mapping[str, np.ndarray], bin_width: float, centre: float) -> Rows:
        def known(name: str, unit: float) -> np.ndarray:
            return np.nan_to_num(lines[name] / unit) if name in lines else np.zeros(len(lines["index"]))

        std, width, drift = known("frequency_std", bin_width), known("width", bin_width), known("drift", bin_width**2)
        amplitude = np.maximum(lines["amplitude"], np.finfo(float).tiny)
        return cls(
            bins=(lines["frequency"] - centre) / bin_width,
            bins_error=np.sqrt(std**2 + (_PER_WIDTH * width) ** 2 + (_PER_DRIFT * drift) ** 2),
            drift=drift,
            drift_error=np.where(
                drift != 0, known("drift_std", bin_width**2), _HIDDEN_DRIFT * std + _LEAST_DRIFT + width
            ),
            width=width,
            amplitude=amplitude,
            amplitude_error=np.fmin(lines["amplitude_std"] / amplitude, 1),
        )

    def __len__(self) -> int:
        return len(self.bins)

    def take(self, which: np.ndarray | slice) -> Rows:
        return Rows(**{name: values[which] for name, values in vars(self).items()})
