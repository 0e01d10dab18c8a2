"""Fourier sums between uneven times and frequencies."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sbl_cli.devices import Array, cores, namespace
from sbl_cli.devices.gridding import Gridding
from sbl_cli.spectrum.batch import Grid

_DIRECT_UP_TO, _DIRECT_ON_GPU_UP_TO = 1 << 17, 1 << 23
"""Entries of Φ up to which storing it beats a non-uniform FFT."""

_COARSE_FROM = 5e-11
"""The accuracy that finufft still reaches on a grid 1.5 times as fine as its modes, a third sooner than with 2."""


def attainable(phase: float) -> float:
    """The relative accuracy of Fourier sums: the rounding of phases up to so many radians, or finufft's own limit."""
    return max(1e-13, 2e-16 * phase)


def nufft_plan(kind: int, modes: int | tuple[int], count: int, accuracy: float, sign: int) -> Any:
    """Of finufft, whose own threads would hang any process that is forked later."""
    import finufft

    return finufft.Plan(
        kind, modes, count, accuracy, sign, nthreads=1, upsampfac=2.0 if accuracy < _COARSE_FROM else 1.5
    )


class Transform:
    """Products with Φ[n, m] = exp(2πi·f[m]·times[n]) and its adjoint, to a relative error near `accuracy`."""

    def __init__(self, times: Array, grid: Grid) -> None:
        self.xp, self.times, self.grid = namespace(times), times, grid
        self.accuracy = attainable(grid.size)
        self.matrix: Array | None = None
        if len(times) * grid.size <= (_DIRECT_UP_TO if self.xp is np else _DIRECT_ON_GPU_UP_TO):
            self.matrix = _phasor(times[:, None] * self._frequencies())
        elif self.xp is np:  # finufft numbers its modes from the middle
            self.centre = _phasor(times * (grid.start + grid.step * (grid.size // 2)))
            turns = times * grid.step
            self.angles = 2 * np.pi * (turns - np.rint(turns))

    def forward(self, weights: Array) -> Array:
        """Σₘ weights[m]·exp(2πi·f[m]·t), from (..., M) to (..., N)."""
        if self.matrix is not None:
            return weights @ self.matrix.T
        if self.xp is not np:
            return _stacked(self._to_times, weights, len(self.times))
        values = self._nufft(2, weights, len(self.times))
        values *= self.centre
        return values

    def adjoint(self, values: Array) -> Array:
        """Σₙ values[n]·exp(−2πi·f·t[n]), from (..., N) to (..., M)."""
        if self.matrix is not None:
            return (values.conj() @ self.matrix).conj()
        if self.xp is not np:
            return _stacked(self._to_frequencies, values, self.grid.size)
        return self._nufft(1, values * self.centre.conj(), self.grid.size)

    def _frequencies(self) -> Array:
        return self.grid.start + self.grid.step * self.xp.arange(self.grid.size)

    @cached_property
    def _to_times(self) -> Gridding:
        return Gridding(self._frequencies()[None], self.times[None])

    @cached_property
    def _to_frequencies(self) -> Gridding:
        return Gridding(self.times[None], -self._frequencies()[None])

    def _nufft(self, kind: int, values: np.ndarray, length: int) -> np.ndarray:
        def transform(rows: np.ndarray, out: np.ndarray) -> None:
            plan = nufft_plan(kind, (self.grid.size,), len(rows), self.accuracy, 1 if kind == 2 else -1)
            plan.setpts(self.angles)
            plan.execute(rows, out=out)

        def shared_out(values: np.ndarray) -> np.ndarray:
            stack, result = np.ascontiguousarray(values[0], complex), np.empty((values.shape[1], length), complex)
            if (threads := min(cores(), len(stack))) == 1:
                transform(stack, result)
            else:
                from concurrent.futures import ThreadPoolExecutor

                with ThreadPoolExecutor(threads) as pool:
                    list(pool.map(transform, np.array_split(stack, threads), np.array_split(result, threads)))
            return result

        return _stacked(shared_out, values, length)


def _stacked(transform: Callable[[Array], Array], values: Array, length: int) -> Array:
    """From (..., J) to (..., length), by a transform of (1, rows, J)."""
    shape = *values.shape[:-1], length
    if not values.size:
        return namespace(values).zeros(shape, complex)
    return transform(values.reshape(1, -1, values.shape[-1])).reshape(shape)


def scattered_sums(sources: Array, targets: Array) -> Callable[[Array], Array]:
    """Σ c·exp(2πi·x·s) from (B or 1, J) points x to (B or 1, K) points s, both uneven: (B, L, J) to (B, L, K)."""
    return _ThirdType(sources, targets) if namespace(sources) is np else Gridding(sources, targets)


class _ThirdType:
    """Of finufft."""

    def __init__(self, sources: np.ndarray, targets: np.ndarray) -> None:
        self.points = [np.ascontiguousarray(points, float) for points in (sources, 2 * np.pi * targets)]
        self.plan: tuple[int, Any] = -1, None  # the last row's alone, since each holds a grid

    def __call__(self, strengths: np.ndarray) -> np.ndarray:
        stack = np.ascontiguousarray(strengths, complex)
        sums = np.empty((*stack.shape[:2], self.points[1].shape[1]), complex)
        for row, snapshot in np.ndindex(stack.shape[:2]):
            if self.plan[0] != row:
                sources, targets = (points[row % len(points)] for points in self.points)
                self.plan = row, nufft_plan(3, 1, 1, attainable(np.ptp(sources) * np.ptp(targets)), 1)
                self.plan[1].setpts(sources, s=targets)
            self.plan[1].execute(stack[row, snapshot], out=sums[row, snapshot])
        return sums


def _phasor(turns: Array) -> Array:
    xp = namespace(turns)
    return xp.exp(2j * np.pi * (turns - xp.rint(turns)))
