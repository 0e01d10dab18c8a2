"""The E-steps for even sampling with gaps.

With K the inverse of the complete record's Toeplitz C, and E the columns of I at the G missing samples, the inverse
for the samples present, padded with zeros, is

    Q = K − K·E·(EᴴKE)⁻¹·EᴴK.

So Qt = K·t̂, where t̂ holds the gaps' conditional means, and s is the complete record's less a correction.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from sbl_cli.devices import Array, ifft, to_host
from sbl_cli.devices.linalg import whitener
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.circulants import Inverse
from sbl_cli.spectrum.gradients import Product, conjugate_gradients
from sbl_cli.spectrum.step import Moments
from sbl_cli.spectrum.toeplitz import ToeplitzStep

PROBES = 16

_OCTAVES = 6
"""The range of lengths in a class of gaps. In trials on steep noise, finer classes saved no further steps."""


def _blocks(count: int, vectors: Array) -> Iterator[slice]:
    """Slices of the `count` vectors per signal, so that a block's transforms stay in cache, or on a GPU in memory."""
    points = 1 << 15 if isinstance(vectors, np.ndarray) else 1 << 23
    width = max(2, points // (len(vectors) * vectors.shape[-1]))
    return (slice(start, start + width) for start in range(0, count, width))


class GapStep(ToeplitzStep):
    """The exact correction, at the cost of G products with K and a G×G factorisation."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        assert batch.present is not None
        self.absent = ~batch.present
        self.counts = self.absent.sum(axis=1)
        most = int(self.counts.max())
        self.missing = self.xp.argsort(batch.present.astype(np.int8), axis=1)[:, :most]
        self.footprint = max(self.footprint, most * self.n)

    def moments(self, rows: Array, inverse: Inverse, gamma: Array, noise: Array) -> Moments:
        xp = self.xp
        most = int(self.counts[rows].max())
        missing = self.missing[rows][:, :most]
        signal, gap = xp.arange(len(rows))[:, None], xp.arange(most)
        genuine = gap < self.counts[rows][:, None]  # rows with fewer gaps are padded with zero columns
        columns = xp.zeros((len(rows), most, self.n), complex)
        columns[signal, gap, missing] = genuine.astype(complex)
        for block in _blocks(most, columns):
            columns[:, block] = inverse.times(columns[:, block])
        corner = columns.transpose(0, 2, 1)[signal, missing] * genuine[:, :, None]
        corner[:, gap, gap] += ~genuine
        root = whitener(corner).conj()
        columns = root @ columns  # their outer products sum to K − Q

        filled = self.samples[rows].astype(complex)
        fill = (filled.conj() @ columns.transpose(0, 2, 1)).conj() @ root
        filled.transpose(0, 2, 1)[signal, missing] -= fill.transpose(0, 2, 1)
        s = inverse.quadratic()
        for block in _blocks(most, columns):
            s -= self.circle.power(columns[:, block])
        return self.assemble(filled, inverse, s)


class ProbedGapStep(ToeplitzStep):
    """For many gaps in a long record: x by conjugate gradients, and the correction to s from random probes.

    For u ~ CN(0, C), the means of |φᴴQu|² and |φᴴ(K − Q)u|² are s and its correction. Their ratio splits the complete
    record's exact s, so the estimate is positive, and errs by about a third of the share that is missing. The probes'
    phases are the same in every iteration and run.
    """

    def __init__(self, batch: Batch, tol: float) -> None:
        super().__init__(batch)
        assert batch.present is not None
        xp, phases = self.xp, self.size // self.n
        self.absent = ~batch.present
        self.filled = batch.samples.astype(complex)
        self.enough = max(min(tol, 1e-2), 1e-6) ** 2
        phase = np.arange(phases // 2 + 1 if self.real else phases)[:, None]
        copies = np.where(self.real & (2 * phase % phases > 0), 2, 1)  # phase p of a real signal stands for −p too
        self.twiddle = xp.asarray(copies**0.5 * np.exp(2j * np.pi / self.size * phase * np.arange(self.n)))
        shape = -(-PROBES // phases), len(phase), self.n
        self.turns = xp.asarray(np.random.default_rng(0).integers(4, size=shape, dtype=np.int8))
        self.classes = []
        for taper in map(xp.asarray, _tapers(to_host(self.absent))):
            power = self.circle.power(taper[:, None]) + 1e-30  # a row may have no gaps of this class
            overlap = self.circle.lags(power.astype(complex))[:, : self.n].real
            self.classes.append((taper[:, None] > 0, overlap / overlap[:, :1]))

    def moments(self, rows: Array, inverse: Inverse, gamma: Array, noise: Array) -> Moments:
        xp = self.xp
        absent = self.absent[rows][:, None]
        s = inverse.quadratic()
        precondition = self._preconditioner(rows, s)

        def explained(image: Array, enough: float) -> Array:
            """E·(EᴴKE)⁻¹·Eᴴ·image."""
            return conjugate_gradients(
                lambda values, part: inverse.times(values, part) * absent[part],
                precondition,
                xp.zeros(image.shape, complex),
                image * absent,
                xp.full(image.shape[:2], enough),
            )

        filled = self.filled[rows]
        for block in _blocks(filled.shape[1], filled):
            filled[:, block] -= explained(inverse.times(filled[:, block]), self.enough)
        self.filled[rows] = filled

        kept, lost = xp.zeros(s.shape), xp.zeros(s.shape)
        for probes in self._probes(gamma, noise):
            image = inverse.times(probes)
            correction = inverse.times(explained(image, 1e-2 / PROBES))
            kept += self.circle.power(image - correction)
            lost += self.circle.power(correction)
        if self.real:
            kept, lost = (power + xp.roll(power[:, ::-1], 1, axis=1) for power in (kept, lost))
        split = self.on_grid(kept, lost)
        share = xp.maximum(split.real, 1e-300)
        share /= share + xp.maximum(split.imag, 0)
        del split
        moments = self.assemble(filled, inverse, s)
        moments.sums.real *= share
        return replace(moments, trace=moments.sums.real.mean(axis=1))

    def _probes(self, gamma: Array, noise: Array) -> Iterator[Array]:
        """Blocks of vectors whose outer products sum to C on average: atoms of the right size and random phase.

        With M = R·N, probe p holds the atoms m = k·R + p, so it is one transform of N points.
        """
        xp = self.xp
        by_phase = gamma.reshape(len(gamma), self.n, -1).transpose(0, 2, 1)[:, : len(self.twiddle)]
        for turns in self.turns:
            for block in _blocks(len(turns), by_phase):
                size = xp.sqrt((by_phase[:, block] + noise[:, None, None] / self.size) / len(self.turns))
                weights = size * xp.asarray([1, 1j, -1, -1j])[turns[block]]
                yield ifft(weights, norm="forward", overwrite=True) * self.twiddle[block]

    def _preconditioner(self, rows: Array, s: Array) -> Product:
        """For each class of gaps, the circulant nearest to its part of EᴴKE: K's spectrum, blurred as they blur it."""
        circle, parts = self.circle, []
        column = circle.lags(s.astype(complex))[:, : self.n]
        for mask, window in self.classes:
            spectrum = circle.smoothed(column, window[rows])
            spectrum = self.xp.maximum(spectrum, 1e-12 * spectrum.max(axis=1, keepdims=True))
            parts.append((mask[rows], circle.circulant(1 / spectrum)))
        return lambda values, part: reduce(iadd, (times(values * on[part], part) * on[part] for on, times in parts))


def _tapers(absent: np.ndarray) -> list[np.ndarray]:
    """For each class of lengths, (B, N) an arch of a sine over each run of missing samples in it, and 0 elsewhere.

    Without the arch, a run's sidelobes would fill the notches that steep noise makes in K's spectrum.
    """
    index = np.arange(absent.shape[1])
    before = np.maximum.accumulate(np.where(absent, -1, index), axis=1)
    after = np.minimum.accumulate(np.where(absent, len(index), index)[:, ::-1], axis=1)[:, ::-1]
    span = np.maximum(after - before, 1)
    arch, kind = np.sin(np.pi * (index - before) / span), np.log2(span) // _OCTAVES
    return [arch * (kind == each) for each in np.unique(kind[absent])]
