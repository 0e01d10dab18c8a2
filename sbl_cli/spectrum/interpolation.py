"""Transforms between the lags |n| < N and the DFT grid of M points.

A sum over those lags is smooth on the default grid. So the FFT takes every fourth point only, and a short
Kaiser-Bessel kernel fills in the rest, as in a non-uniform FFT. The lags are first divided by the kernel's transform.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sbl_cli.devices import Array, fft, jit, leaf, rfft

_STRIDE, _TAPS = 4, 16
"""Grid points to each point of the FFT, and the kernel's width in the latter: enough to be exact to rounding."""

_SHAPE = 0.75 * np.pi * _TAPS
"""The kernel's β. Its main lobe then ends where the lags' first alias begins."""

_INTERPOLATED_FROM = 1 << 16
"""The size of grid from which the whole FFT leaves a CPU's cache, and is the slower way."""

_BLOCK = 256
"""Points of the coarse grid that the compiled kernel takes at a time, so that they stay in cache."""


class FineGrid:
    """A GPU, and an oversampling that is no multiple of 16, take the whole grid by FFT.

    spare: an earlier result that the next may overwrite, since to map a long one afresh takes longer than to fill it.
    """

    def __init__(self, n: int, size: int, xp: Any) -> None:
        self.n, self.xp = n, xp
        self.spare: Array | None = None
        self.whole = size < _INTERPOLATED_FROM or xp is not np or size % (4 * _STRIDE * n) != 0
        self.length = size if self.whole else size // _STRIDE
        if not self.whole:
            root = np.sqrt(_SHAPE**2 - (np.pi * _TAPS / self.length * np.arange(n)) ** 2)
            self.gain = root / (_TAPS * np.sinh(root))

    def evaluate(self, ahead: Array, behind: Array | None = None) -> Array:
        """(B, M) Σ h[n]·exp(−2πi·n·m/M), for h[n] = `ahead` (B, N) from n = 0 and `behind` (B, N − 1) up to n = −1."""
        padded = self.xp.zeros((len(ahead), self.length), complex)
        padded[:, : self.n] = ahead if self.whole else ahead * self.gain
        if behind is not None:
            padded[:, self.length - self.n + 1 :] += behind if self.whole else behind * self.gain[:0:-1]
        values = fft(padded, overwrite=True)
        if self.whole:
            return values
        fine, self.spare = self.spare, None
        if fine is None or len(fine) != len(values):
            fine = np.empty((len(values), _STRIDE * self.length), complex)
        interpolate(_wrapped(values, _TAPS // 2 - 1, _TAPS // 2), fine)
        return fine

    def lags(self, values: Array) -> Array:
        """(B, N) Σ values[m]·exp(2πi·n·m/M), of real values."""
        if self.whole:
            return (rfft if self.length > self.n else fft)(values)[:, : self.n].conj()
        return rfft(decimate(values))[:, : self.n].conj() * self.gain


def _weights(block: int) -> np.ndarray:
    """[j, m] the weight of coarse point l + j − 7 in fine point 4l + m, for `block` coarse points' fine ones."""
    distance = np.arange(_STRIDE * block) / _STRIDE - np.arange(1 - _TAPS // 2, _TAPS // 2 + block)[:, None]
    inside = 1 - (2 * distance / _TAPS) ** 2
    return np.where(inside > 0, np.i0(_SHAPE * np.sqrt(abs(inside))), 0)


_KERNEL, _PHASES = _weights(1)[::-1].ravel(), _weights(1).T.copy()
_BLOCKED = np.kron(_weights(4), np.eye(2))  # for real and imaginary parts in turn


def _wrapped(values: np.ndarray, before: int, after: int) -> np.ndarray:
    return np.concatenate([values[:, -before:], values, values[:, :after]], axis=1)


@leaf
def interpolate(wrapped: np.ndarray, fine: np.ndarray) -> None:
    """From L complex values on the cyclic grid, and the 15 around them, to the (B, 4L) `fine` ones."""
    windows = sliding_window_view(wrapped.view(float), 2 * (_TAPS + 3), axis=1)[:, ::8]  # four points to a product
    np.matmul(windows.copy(), _BLOCKED, out=fine.view(float).reshape(*windows.shape[:2], -1))


@interpolate.on_cpu
@jit
def _interpolate(wrapped: np.ndarray, fine: np.ndarray) -> None:
    real, imag = np.empty(_BLOCK + _TAPS), np.empty(_BLOCK + _TAPS)
    for row in range(len(fine)):
        for first in range(0, fine.shape[1] // _STRIDE, _BLOCK):
            near, out = wrapped[row, first : first + _BLOCK + _TAPS - 1], fine[row, _STRIDE * first :]
            for i in range(len(near)):
                real[i], imag[i] = near[i].real, near[i].imag
            for i in range(len(near) - _TAPS + 1):
                for p in range(_STRIDE):
                    x = y = 0.0
                    for j in range(_TAPS):
                        x += _PHASES[p, j] * real[np.uint64(i + j)]
                        y += _PHASES[p, j] * imag[np.uint64(i + j)]
                    out[np.uint64(_STRIDE * i + p)] = complex(x, y)


@leaf
def decimate(fine: np.ndarray) -> np.ndarray:
    """The adjoint of the interpolation, from (B, 4L) real values to (B, L)."""
    wrapped = _wrapped(fine, _STRIDE * _TAPS // 2, _STRIDE * (_TAPS // 2 - 1))
    return np.stack([np.correlate(row, _KERNEL)[::_STRIDE] for row in wrapped])


@decimate.on_cpu
def _decimate(fine: np.ndarray) -> np.ndarray:
    coarse = np.empty((len(fine), fine.shape[1] // _STRIDE))
    _decimate_into(fine, coarse)
    return coarse


@jit
def _decimate_into(fine: np.ndarray, coarse: np.ndarray) -> None:
    size, width = fine.shape[1], _STRIDE * _TAPS
    seam = np.empty(2 * width)  # the grid's end, and then its start
    for row in range(len(fine)):
        for j in range(width):
            seam[j], seam[width + j] = fine[row, size - width + j], fine[row, j]
        for i in range(coarse.shape[1]):
            first, total = _STRIDE * i - width // 2, 0.0
            if 0 <= first <= size - width:
                for j in range(width):
                    total += _KERNEL[j] * fine[row, np.uint64(first + j)]
            else:
                first += width if first < 0 else width - size
                for j in range(width):
                    total += _KERNEL[j] * seam[np.uint64(first + j)]
            coarse[row, i] = total
