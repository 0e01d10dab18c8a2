"""Sums between the samples and many steady lines, by finufft's non-uniform FFTs. They run on the host."""

from __future__ import annotations

from functools import cached_property
from math import pi
from typing import Any, TypeAlias

import numpy as np

from sbl_cli.devices import Array
from sbl_cli.lines.problem import Problem
from sbl_cli.spectrum.fourier import Scattered


class _AtUnevenTimes:
    def __init__(self, problem: Problem, bins: Array) -> None:
        self.problem, u = problem, problem.u[None]
        self.synthesise, self._adjoint = Scattered(2 * pi * bins, u), Scattered(u, -2 * pi * bins)

    def project(self, values: Array) -> list[Array]:
        return [self._adjoint(values), -1j * self._adjoint(self.problem.u * values)]


class _AtEvenTimes:
    """The samples are the library's modes, which it numbers from the middle."""

    def __init__(self, problem: Problem, bins: np.ndarray) -> None:
        self.problem, self.angles = problem, 2 * pi / problem.length * bins
        self.turn = np.exp(2j * pi * problem.u[problem.length // 2] * bins)[:, None]

    def synthesise(self, amplitudes: np.ndarray) -> np.ndarray:
        return _each_row(self._to_samples, self.angles, amplitudes * self.turn, self.problem.length)

    def project(self, values: np.ndarray) -> list[np.ndarray]:
        u, lines = self.problem.u, self.angles.shape[1]
        if values.dtype.kind == "c":
            plain, timed = (_each_row(self._to_lines, self.angles, part, lines) for part in (values, u * values))
        else:  # two real sequences share a transform, and its values at f and −f part them
            both = _each_row(self._to_lines, np.hstack([self.angles, -self.angles]), values * (1 + 1j * u), 2 * lines)
            ahead, behind = both[..., :lines], both[..., lines:].conj()
            plain, timed = (ahead + behind) / 2, (ahead - behind) / 2j
        return [plain * self.turn.conj(), -1j * timed * self.turn.conj()]

    @cached_property
    def _to_samples(self) -> Any:
        return self._plan(1, 1)

    @cached_property
    def _to_lines(self) -> Any:
        return self._plan(2, -1)

    def _plan(self, kind: int, sign: int) -> Any:
        import finufft

        n = self.problem.length
        return finufft.Plan(kind, (n,), 1, max(1e-13, 2e-16 * n), sign, nthreads=1, upsampfac=2.0)


def _each_row(plan: Any, angles: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    out = np.empty((*values.shape[:2], size), complex)
    for row, snapshot in np.ndindex(values.shape[:2]):
        plan.setpts(angles[row])
        plan.execute(np.ascontiguousarray(values[row, snapshot], complex), out=out[row, snapshot])
    return out


Transforms: TypeAlias = _AtEvenTimes | _AtUnevenTimes


def transforms(problem: Problem, bins: Array) -> Transforms:
    """With `synthesise` and `project` as `Atoms` has them, for (B, K) frequencies."""
    return (_AtEvenTimes if problem.times is None else _AtUnevenTimes)(problem, bins)
