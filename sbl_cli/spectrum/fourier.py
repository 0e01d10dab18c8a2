"""Fourier sums between uneven times and frequencies."""

from __future__ import annotations

from typing import Any

import numpy as np

from sbl_cli.devices import Array, cores, namespace, to_host
from sbl_cli.spectrum.batch import Grid

_DIRECT_UP_TO, _DIRECT_ON_GPU_UP_TO = 1 << 17, 1 << 23
"""Entries of Φ up to which storing it beats a non-uniform FFT, which for a GPU is also a trip to the host."""


class Transform:
    """Products with Φ[n, m] = exp(2πi·f[m]·times[n]) and its adjoint, to a relative error near `accuracy`.

    Large ones go through finufft, on the host.
    """

    def __init__(self, times: Array, grid: Grid) -> None:
        self.xp, self.size = namespace(times), grid.size
        self.accuracy = max(1e-13, 2e-16 * grid.size)  # as near as finufft allows
        self.matrix: Array | None = None
        if len(times) * grid.size <= (_DIRECT_UP_TO if self.xp is np else _DIRECT_ON_GPU_UP_TO):
            self.matrix = _phasor(times[:, None] * (grid.start + grid.step * self.xp.arange(grid.size)))
        else:  # finufft numbers its modes from the middle
            self.centre = _phasor(times * (grid.start + grid.step * (grid.size // 2)))
            turns = to_host(times) * grid.step
            self.angles = 2 * np.pi * (turns - np.rint(turns))

    def forward(self, weights: Array) -> Array:
        """Σₘ weights[m]·exp(2πi·f[m]·t), from (..., M) to (..., N)."""
        if self.matrix is not None:
            return weights @ self.matrix.T
        values = self._nufft(2, weights, len(self.angles))
        values *= self.centre
        return values

    def adjoint(self, values: Array) -> Array:
        """Σₙ values[n]·exp(−2πi·f·t[n]), from (..., N) to (..., M)."""
        if self.matrix is not None:
            return (values.conj() @ self.matrix).conj()
        return self._nufft(1, values * self.centre.conj(), self.size)

    def _nufft(self, kind: int, values: Array, length: int) -> Array:
        import finufft

        stack = np.ascontiguousarray(to_host(values), complex).reshape(-1, values.shape[-1])
        if not len(stack):
            return self.xp.zeros((*values.shape[:-1], length), complex)
        sign, result = 1 if kind == 2 else -1, np.empty((len(stack), length), complex)

        def transform(rows: np.ndarray, out: np.ndarray) -> None:
            # The library's own threads would hang any process that is forked later, and it warns of hyper-threading.
            plan = finufft.Plan(kind, (self.size,), len(rows), self.accuracy, sign, nthreads=1, upsampfac=2.0)
            plan.setpts(self.angles)
            plan.execute(rows, out=out)

        if (threads := min(cores(), len(stack))) == 1:
            transform(stack, result)
        else:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(transform, np.array_split(stack, threads), np.array_split(result, threads)))
        return self.xp.asarray(result).reshape(*values.shape[:-1], length)


class Scattered:
    """Sums Σ c·exp(i·x·s) from (B or 1, J) points x to (B or 1, K) points s, both uneven: finufft's third type."""

    def __init__(self, sources: Array, targets: Array) -> None:
        self.xp = namespace(sources)
        self.points = [np.ascontiguousarray(to_host(points), float) for points in (sources, targets)]
        self.plan: tuple[int, Any] = -1, None  # the last row's alone, since each holds a grid

    def __call__(self, strengths: Array) -> Array:
        """From (B, L, J) to (B, L, K)."""
        import finufft

        stack = np.ascontiguousarray(to_host(strengths), complex)
        sums = np.empty((*stack.shape[:2], self.points[1].shape[1]), complex)
        for row, snapshot in np.ndindex(stack.shape[:2]):
            if self.plan[0] != row:
                sources, targets = (points[row % len(points)] for points in self.points)
                accuracy = max(1e-13, 2e-16 * np.ptp(sources) * np.ptp(targets))  # the phases' own rounding
                self.plan = row, finufft.Plan(3, 1, 1, accuracy, 1, nthreads=1, upsampfac=2.0)
                self.plan[1].setpts(sources, s=targets)
            self.plan[1].execute(stack[row, snapshot], out=sums[row, snapshot])
        return self.xp.asarray(sums)


def _phasor(turns: Array) -> Array:
    xp = namespace(turns)
    return xp.exp(2j * np.pi * (turns - xp.rint(turns)))
