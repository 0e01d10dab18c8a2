"""Transforms between N lags and the DFT grid of M = R·N points, as R transforms of N points.

Grid point m = k·R + p is held at [p, k]. Nothing is padded, each transform stays in cache, and arrays keep this
order until EM ends.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sbl_cli.devices import Array, fft, ifft, jit, leaf, namespace, rfft
from sbl_cli.devices.launch import launch_each


class Polyphase:
    """Arrays over the grid are (B, M), in polyphase order."""

    def __init__(self, n: int, size: int, xp: Any) -> None:
        self.n, self.phases, self.xp = n, size // n, xp
        turn = -2j * np.pi / size * xp.arange(self.phases)[:, None]
        width = int(n**0.5) + 1  # exp(a + b) as a product spares M exponentials
        coarse, fine = xp.exp(turn * xp.arange(0, n, width)), xp.exp(turn * xp.arange(width))
        table = (coarse[:, :, None] * fine[:, None, :]).reshape(self.phases, -1)
        self.twiddle = xp.ascontiguousarray(table[:, :n])
        self.wrap = xp.exp(-turn[:, 0] * n)

    def evaluate(self, ahead: Array, behind: Array) -> Array:
        """Σ h[n]·exp(−2πi·n·m/M) over |n| < N, for h[n] = ahead[n] and h[n − N] = behind[n], each (B, N)."""
        return fft(spread(ahead, behind, self.twiddle, self.wrap), overwrite=True).reshape(len(ahead), -1)

    def lags(self, values: Array) -> Array:
        """Σ values[m]·exp(2πi·n·m/M) for n < N, of real values."""
        return gather(rfft(values.reshape(-1, self.phases, self.n)), self.twiddle, self.wrap)

    def synthesise(self, weights: Array) -> Array:
        """The part of Φw that each phase's atoms make: (B, R, N)."""
        return ifft(weights.reshape(-1, self.phases, self.n), norm="forward") * self.twiddle.conj()

    def place(self, out: Array, rows: Array, values: Array) -> None:
        out.reshape(-1, self.n, self.phases)[rows] = values.reshape(-1, self.phases, self.n).transpose(0, 2, 1)


@leaf
def spread(ahead: Array, behind: Array, twiddle: Array, wrap: Array) -> Array:
    """twiddle[p, n]·(ahead[b, n] + wrap[p]·behind[b, n]), as (B, R, N)."""
    out = wrap[:, None] * behind[:, None]
    out += ahead[:, None]
    out *= twiddle
    return out


@spread.on_cpu
def _spread(ahead: Array, behind: Array, twiddle: Array, wrap: Array) -> Array:
    out = np.empty((len(ahead), *twiddle.shape), complex)
    _spread_into(ahead, behind, twiddle, wrap, out)
    return out


@jit
def _spread_into(ahead: Array, behind: Array, twiddle: Array, wrap: Array, out: Array) -> None:
    for row in range(len(ahead)):
        for p in range(len(wrap)):
            turn = wrap[p]
            for n in range(ahead.shape[1]):
                out[row, p, n] = twiddle[p, n] * (ahead[row, n] + turn * behind[row, n])


@spread.on_gpu
def _spread_on_gpu(ahead: Array, behind: Array, twiddle: Array, wrap: Array) -> Array:
    out = namespace(ahead).empty((len(ahead), *twiddle.shape), complex)
    launch_each("spread", ahead.size, ahead, behind, twiddle, wrap, *twiddle.shape, out)
    return out


@leaf
def gather(halves: Array, twiddle: Array, wrap: Array) -> Array:
    """conj(Σₚ twiddle[p, n]·F[b, p, n]) as (B, N), given the first halves of the Hermitian sequences F."""
    xp = namespace(halves)
    n, half = twiddle.shape[1], halves.shape[2]
    turned = halves * twiddle[:, :half]
    upper = wrap @ turned
    return xp.concatenate([turned.sum(axis=1).conj(), upper[:, n - half : 0 : -1]], axis=1)


@gather.on_cpu
@jit
def _gather(halves: Array, twiddle: Array, wrap: Array) -> Array:
    n, half = twiddle.shape[1], halves.shape[2]
    out = np.empty((len(halves), n), np.complex128)
    lower, upper = np.empty(half, np.complex128), np.empty(half, np.complex128)
    for row in range(len(halves)):
        lower[:] = 0
        upper[:] = 0
        for p in range(len(wrap)):
            turn = wrap[p]
            for k in range(half):
                turned = halves[row, p, k] * twiddle[p, k]
                lower[k] += turned
                upper[k] += turn * turned
        for k in range(1, half):
            out[row, n - k] = upper[k]
        for k in range(half):
            out[row, k] = lower[k].conjugate()
    return out


@gather.on_gpu
def _gather_on_gpu(halves: Array, twiddle: Array, wrap: Array) -> Array:
    out = namespace(halves).empty((len(halves), twiddle.shape[1]), complex)
    launch_each("gather", len(halves) * halves.shape[2], halves, twiddle, wrap, *twiddle.shape, out)
    return out
