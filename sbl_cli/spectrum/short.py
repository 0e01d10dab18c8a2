"""The E-step for a few short signals in N² compiled operations, which take less time than the FFTs' calls."""

from __future__ import annotations

import numpy as np

from sbl_cli.devices import fft, jit
from sbl_cli.spectrum.step import Moments

MOST_TERMS = 1 << 15
"""Of N² over all signals."""


def moments(column: np.ndarray, samples: np.ndarray, size: int) -> Moments:
    """From the (B, N) first columns of C and the (B, 1, N) samples, on a grid of that size."""
    x, lags, scalars = (
        np.zeros(column.shape, complex),
        np.zeros((len(column), size), complex),
        np.zeros((2, len(column))),
    )
    _solve(column, np.ascontiguousarray(samples[:, 0], complex), x, lags, scalars)
    return Moments(x[:, None], fft(lags, overwrite=True), *scalars)


@jit
def _solve(column: np.ndarray, samples: np.ndarray, x: np.ndarray, lags: np.ndarray, scalars: np.ndarray) -> None:
    """Levinson's recursion gives the predictor a, its error and x. The sum of C⁻¹'s k-th diagonal is then

        Σ (N − k − 2j)·a[j + k]·conj(a[j]) / error.

    `lags` gains those sums, plus i times the lags of x. scalars: the trace and the misfit.
    """
    n, size = column.shape[1], lags.shape[1]
    for row in range(len(column)):
        a, error = np.zeros(n, np.complex128), column[row, 0].real
        a[0], x[row, 0] = 1, samples[row, 0] * (1 / error)
        for k in range(1, n):
            reflection, missed = 0j, samples[row, k]
            for j in range(k):
                lag = column[row, np.uint64(k - j)]
                reflection, missed = reflection - lag * a[j], missed - lag * x[row, j]
            reflection *= 1 / error
            error *= 1 - reflection.real**2 - reflection.imag**2
            for j in range(k // 2 + 1):
                low, high = a[j], a[np.uint64(k - j)]
                a[j], a[np.uint64(k - j)] = low + reflection * high.conjugate(), high + reflection * low.conjugate()
            missed *= 1 / error
            for j in range(k + 1):
                x[row, j] += missed * a[np.uint64(k - j)].conjugate()
        for k in range(n):
            diagonal = power = 0j
            for j in range(n - k):
                diagonal += a[np.uint64(j + k)] * a[j].conjugate() * (n - k - 2 * j)
                power += x[row, np.uint64(j + k)] * x[row, j].conjugate()
            diagonal *= 1 / error
            lags[row, k % size] += diagonal + 1j * power
            if k:
                lags[row, -k % size] += diagonal.conjugate() + 1j * power.conjugate()
            else:
                scalars[0, row] = diagonal.real
            scalars[1, row] += (samples[row, k].conjugate() * x[row, k]).real
