"""Samples of equal noise that EM can take, in place of ones with weights or at many uneven times."""

from __future__ import annotations

from dataclasses import replace
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.limits import FEW_TIMES
from sbl_cli.lines import Lines
from sbl_cli.lines.model import shapes
from sbl_cli.lines.rows.report import Remainder
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.fourier import scattered_sums
from sbl_cli.spectrum.regrid import EvenGrid


def is_regridded(batch: Batch) -> bool:
    return batch.times is not None and len(batch.times) > FEW_TIMES


def calmed(batch: Batch, left: Remainder) -> Batch:
    """With each sample's residual scaled to the noise that its weight stands for, and no offsets between groups."""
    excess = left.residual * (1 - (left.factors * left.given)[:, None] ** 0.5) + _offsets(batch, left)
    return replace(batch, samples=batch.samples - excess * _held(batch), variances=None, groups=None)


def regridded(batch: Batch, lines: Lines, even: EvenGrid, damped: bool) -> tuple[Batch, Array]:
    """As `EvenGrid.batch` gives it. A real signal's offset is left out, as it is from the exact spectrum."""
    xp, (count, snapshots, n), left = namespace(batch.samples), batch.samples.shape, lines.remainder
    assert batch.times is not None
    table = lines.table.take(xp.isnan(lines.table.width))
    amplitudes = table.amplitudes / (1 if damped else xp.sqrt(shapes.mean_envelope(table.lines))[:, None])
    bins, u = table.lines[:, shapes.FREQUENCY], xp.arange(even.length) / (even.length * even.bin_width * n)
    shown = (bins > even.low * n) & (bins < (even.low + even.length * even.bin_width) * n)
    shown &= (bins != 0) | (not batch.real)
    residual, waves = batch.samples - _offsets(batch, left), xp.zeros((count, snapshots, even.length), complex)
    for row in range(count):
        own, seen = table.row == row, (table.row == row) & shown
        fitted = _sum(table.lines[own], amplitudes[own], batch.times / n, n)
        residual[row] -= fitted.real if batch.real else fitted
        waves[row] = _sum(table.lines[seen], amplitudes[seen], u, n) / (1 + batch.real)
    weights = (left.factors * left.given)[:, None] * _held(batch)
    if batch.real:
        residual -= (residual * weights).sum(axis=2, keepdims=True) / weights.sum(axis=2, keepdims=True).clip(1e-9)
    return even.batch(waves * xp.exp(-2j * pi * even.low * n * u), residual, weights, batch.times)


def _sum(lines: Array, amplitudes: Array, u: Array, n: int) -> Array:
    """(L, T) of (K, 3) lines with (K, L) amplitudes."""
    steady = shapes.STEADY.describes(lines)
    total = amplitudes[~steady].T @ shapes.atoms(lines[~steady], u, (n - 1) / (2 * n))
    if bool(steady.any()):
        total += scattered_sums(lines[steady][None, :, 0], u[None])(amplitudes[steady].T[None])[0]
    return total


def _offsets(batch: Batch, left: Remainder) -> Array:
    return 0 if batch.groups is None else left.offsets @ batch.groups


def _held(batch: Batch) -> Array:
    return 1 if batch.present is None else batch.present.reshape(len(batch.samples), -1, batch.samples.shape[2])
