"""Bands of long records, moved down in frequency and sampled thinly, so that a fit there does not grow with the record.

A band's record is the fitted components that lie in it, evaluated at the new times, plus the residual's DFT values
there. Only the residual is cut off at the band's edges, so a strong line is as exact as it was.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import pi

from sbl_cli.devices import Array
from sbl_cli.frozen import frozen
from sbl_cli.lines.evidence.floor import along_record
from sbl_cli.lines.fitting.sums import Atoms
from sbl_cli.lines.model.problem import Problem, distinct
from sbl_cli.lines.model.shapes import FREQUENCY, atoms

_EMPTY = 1e-3
"""The weight of a stretch that has no samples, which keeps what the band's edges leak into it finite."""


@frozen
class Baseband:
    """T bands. problem: with their residuals as its samples. shift: (T,) bins by which each was moved down.

    Each sample is in the middle of the stretch of the `whole` record that it stands for, so that decays and drifts keep
    their values. A record that is short already stands for itself.
    """

    whole: Problem
    problem: Problem
    shift: Array

    @classmethod
    def of(cls, whole: Problem, middle: Array, size: int, sums_at: Callable[[Array], Array]) -> Baseband:
        """`size` bins around the (T,) `middle` of residuals, which are the samples of `whole`.

        sums_at: gives their Fourier sums at (T, K) whole bins.
        """
        xp, n, points = whole.xp, whole.length, round(2 * size / whole.per_sample)
        if 2 * points >= n:
            return cls(whole, whole, 0 * middle)
        top, centre, share = n / 2 if whole.times is None else xp.inf, xp.rint(middle), points / n
        shift = xp.clip(centre - size, 0, top - points / 2) if whole.real else centre
        weights = None
        if whole.weights is not None or whole.times is not None:
            held = along_record(whole, distinct(whole.all_weights).reshape(-1, 1, n), points) * share + _EMPTY
            weights = held.reshape(-1, whole.all_weights.shape[1], points) + xp.zeros((len(whole), 1, 1))
        empty = replace(
            whole,
            samples=xp.zeros((*whole.samples.shape[:2], points), whole.samples.dtype),
            weights=weights,
            count=whole.count * share,
            mass=whole.mass * share,
            quantum=whole.quantum * share**0.5,
            times=None,
            groups=None,
            tapered=None,
        )
        bins = centre[:, None] + xp.arange(-size // 2, size // 2)
        sums = sums_at(bins) / n
        if whole.real:  # a bin stands for its mirror image too, unless it is its own
            sums *= (xp.sign(bins) + xp.sign(top - bins))[:, None].clip(0)
        residual = cls(whole, empty, shift).waveform(bins[..., None], sums)
        return cls(whole, empty.with_samples(residual / empty.all_weights), shift)

    @property
    def share(self) -> float:
        """What an energy or a noise level is in the band's record, over what it is in the whole."""
        return self.problem.length / self.whole.length

    def waveform(self, lines: Array, amplitudes: Array) -> Array:
        """(T, L, points) of the whole record's (T, K, P) lines."""
        if not lines.size:
            return 0 * self.problem.samples
        moved = lines.copy()
        moved[..., FREQUENCY] = self.whole.wrap(lines[..., FREQUENCY] - self.shift[:, None])
        return Atoms(self.problem, moved).synthesise(amplitudes * self._turn(moved, self.shift))

    def restored(self, which: Array, lines: Array, amplitudes: Array) -> tuple[Array, Array]:
        """Lines of those bands, with their amplitudes, as the whole record has them."""
        moved = lines.copy()
        moved[..., FREQUENCY] += self.shift[which, None]
        return moved, amplitudes / self._turn(lines, self.shift[which])

    def _turn(self, lines: Array, shift: Array) -> Array:
        """(T, 1, K) the band's atoms at its first sample. Near half the sample rate, they keep their mirror images."""
        whole, xp = self.whole, self.whole.xp
        delay = (1 / self.problem.length - 1 / whole.length) / 2
        turn = atoms(lines, xp.full(1, delay), whole.middle)[:, None, :, 0]
        return turn * xp.exp(-1j * pi * self.problem.length * delay * (whole.real & (shift > 0)))[:, None, None]
