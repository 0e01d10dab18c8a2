"""Compare a GPU's estimates with the CPU's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sbl_cli.analysis.chunk import analyse
from sbl_cli.analysis.estimates import Estimates
from sbl_cli.analysis.signals import Signals
from sbl_cli.devices.handover import handing_over
from sbl_cli.settings import Settings

SPECTRUM_TOLERANCE = 1e-6
LINE_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Differences:
    """spectrum: the largest, over its signal's peak; 0 without spectra.

    lines: the largest in frequency or amplitude, in error bars; infinite if the lines are not the same in number.
    """

    spectrum: float
    lines: float

    @property
    def within_tolerance(self) -> bool:
        return self.spectrum <= SPECTRUM_TOLERANCE and self.lines <= LINE_TOLERANCE


def differences(found: Estimates, expected: Estimates) -> Differences:
    spectrum = 0.0
    if expected.spectrum is not None and found.spectrum is not None:
        ours, theirs = (np.delete(side, list(expected.failures), 0) for side in (found.spectrum, expected.spectrum))
        spectrum = _largest(ours - theirs, abs(theirs).max(axis=1, keepdims=True))
    columns = expected.lines
    if not all(np.array_equal(found.lines[name], columns[name]) for name in ("index", "atom") if name in columns):
        return Differences(spectrum, np.inf)
    names = [name for name in ("frequency", "amplitude") if name in columns]
    errors = [_largest(found.lines[name] - columns[name], columns[f"{name}_std"]) for name in names]
    return Differences(spectrum, float(np.max(errors)))


def self_check(device: str) -> Iterator[tuple[str, Differences]]:
    """One case for each solver, and for each kind of sample and of line."""
    random = np.random.default_rng(0)
    cases = (16, 64, "complex"), (4, 300, "real"), (1, 4096, "complex"), (16, 96, "with a gap"), (2, 256, "broad")
    for count, n, kind in cases:
        turns = 2j * np.pi * np.arange(n)
        samples = random.normal(scale=0.1, size=(count, 1, 2 * n)).view(complex)
        samples += np.exp(0.1 * turns) + 0.5 * np.exp(0.2 * turns) + 0.7 * np.exp(0.21 * turns)
        if kind == "with a gap":
            samples[..., 40] = np.nan
        if kind == "broad":
            samples += np.exp(0.7 * turns + 0.3j * random.normal(size=samples.shape).cumsum(axis=2))
        signals, name = Signals(samples=samples.real if kind == "real" else samples), f"{count} × {n} {kind}"
        with handing_over(0):
            found = analyse(signals, Settings(), device=device)
        yield name, differences(found, analyse(signals, Settings()))


def _largest(difference: np.ndarray, scale: np.ndarray) -> float:
    return float(np.max(abs(difference) / np.maximum(scale, 1e-300), initial=0))
