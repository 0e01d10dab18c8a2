"""The waveforms that a line can have.

A line is a vector of up to three parameters, all in bins: frequency f, decay d and drift r. With the time u in record
lengths, and m the middle of the record, its atom is

    a(u) = exp(2πi·f·u − 2π·d·u + iπ·r·u·(u − 2m))

so that f is its mean frequency, and r the change of frequency over the record. A parameter that a line's shape lacks
is NaN. Arrays of lines are (..., K, P), and leave out the last parameters where no line has them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import pi

import numpy as np

from sbl_cli.devices import Array, fft, formula, namespace
from sbl_cli.devices.handover import OnHost

FREQUENCY, DECAY, DRIFT = range(3)
PARAMETERS = 3


@dataclass(frozen=True)
class Shape(OnHost):
    """parameters: those that its lines have beside the frequency.

    distinct: the `half_width` from which a few steady lines cannot stand in for one of this shape beside another.
    """

    name: str
    parameters: tuple[int, ...]
    distinct: float = np.inf

    @cached_property
    def last(self) -> int:
        return max(self.parameters, default=FREQUENCY)

    def lines(self, bins: Array, values: Array | float = 0.0) -> Array:
        """Lines of this shape at those frequencies, with that value in each of their other parameters."""
        lines = widened(bins[..., None], self.last + 1)
        for parameter in self.parameters:
            lines[..., parameter] = values
        return lines

    def describes(self, lines: Array) -> Array:
        """Which lines have this shape."""
        absent = namespace(lines).isnan(lines if lines.shape[-1] == PARAMETERS else widened(lines, PARAMETERS))
        return (absent[..., DECAY] != (DECAY in self.parameters)) & (absent[..., DRIFT] != (DRIFT in self.parameters))

    def trials(self, band: Array) -> Array:
        """(T, C, P) lines at zero frequency to match with a band, given as (T, L, n) even samples of the record."""
        xp, n = namespace(band), band.shape[-1]
        decays = [0.0, *decay_ladder(n / 2)] if DECAY in self.parameters else [0.0]
        lines = self.lines(xp.zeros((len(band), len(decays))), xp.asarray(decays))
        if DRIFT in self.parameters:  # a sweep of r bins makes x(u + τ)·conj(x(u)) a tone at r·τ bins
            lag, size = n // (8 if DECAY in self.parameters else 4), 16 * n
            tone = abs(fft((band[..., lag:] * band[..., :-lag].conj()).sum(axis=1), size)).argmax(axis=1)
            lines[..., DRIFT] = (((tone + size // 2) % size - size // 2) * (n / size) * (n / lag))[:, None]
        return lines


STEADY = Shape("steady", ())
DECAYING = Shape("decaying", (DECAY,), 0.25)
DRIFTING = Shape("drifting", (DRIFT,), 8.0)
WAVEFORMS = (STEADY, DECAYING, DRIFTING, Shape("decaying", (DECAY, DRIFT)))
"""The last is a mode whose frequency changes as it dies away, as a struck string's does."""


def decay_ladder(fastest: float) -> list[float]:
    """Decays a factor of 3 apart. A mode between two of them keeps 93% of its matched power."""
    return [0.4 * 3**rung for rung in range(40) if 0.4 * 3**rung < fastest]


def widened(lines: Array, parameters: int) -> Array:
    """A copy with that many parameters."""
    wide = namespace(lines).full((*lines.shape[:-1], parameters), np.nan)
    wide[..., : lines.shape[-1]] = lines[..., :parameters]
    return wide


def value_of(lines: Array, parameter: int) -> Array:
    """That parameter of each line, or 0 where it has none."""
    xp = namespace(lines)
    if parameter >= lines.shape[-1]:
        return xp.zeros(lines.shape[:-1])
    return xp.where(xp.isnan(lines[..., parameter]), 0, lines[..., parameter])


def poles(lines: Array) -> Array:
    """f + i·d, for which an atom without drift is exp(2πi·pole·u). They are real where no line can decay."""
    return lines[..., FREQUENCY] if lines.shape[-1] == 1 else lines[..., FREQUENCY] + 1j * value_of(lines, DECAY)


def atoms(lines: Array, u: Array, middle: float) -> Array:
    """a(u), from (..., K, P) lines to (..., K, T)."""
    turns = poles(lines)[..., None] * u
    if lines.shape[-1] > DRIFT:
        turns = turns + value_of(lines, DRIFT)[..., None] * (u * (u / 2 - middle))
    return namespace(lines).exp(2j * pi * turns)


def slope_factors(parameters: int, middle: float) -> np.ndarray:
    """(P, orders) k for which ∂a/∂(2π·parameter p) = Σ k[p, o]·(iu)^(o + 1)·a."""
    factors = np.array([[1, 0], [1j, 0], [-middle, -0.5j]])
    return factors[:parameters, : 1 + (parameters > DRIFT)]


def half_width(lines: Array) -> Array:
    """Bins by which a line's spectrum reaches further to each side than a steady line's."""
    if lines.shape[-1] == 1:
        return value_of(lines, DECAY)
    return abs(value_of(lines, DECAY)) + abs(value_of(lines, DRIFT)) / 2


def footprint(lines: Array, points: int = 32) -> Array:
    """(..., K, points) frequencies that each hold an equal share of a line's power: a Lorentzian's, or a sweep's."""
    xp = namespace(lines)
    if lines.shape[-1] == 1 or bool(xp.isnan(lines[..., 1:]).all()):
        return lines[..., :1]
    share = (xp.arange(points) + 0.5) / points - 0.5
    spread = value_of(lines, DECAY)[..., None] * xp.tan(pi * share) + value_of(lines, DRIFT)[..., None] * share
    return lines[..., :1] + spread


def mean_envelope(lines: Array) -> Array:
    """The mean of |a(u)|² for u from 0 to 1."""
    return envelope_of(value_of(lines, DECAY))


@formula
def envelope_of(decay: Array) -> Array:
    xp, rate = namespace(decay), 4 * pi * decay
    rate = xp.where(abs(rate) < 1e-9, 1e-9, rate)
    return -xp.expm1(-rate) / rate
