"""Sums between the samples and many steady lines, by non-uniform FFTs."""

from __future__ import annotations

from functools import lru_cache
from math import pi
from threading import get_ident
from typing import Any

import numpy as np

from sbl_cli.devices import Array
from sbl_cli.lines.model.problem import Problem
from sbl_cli.spectrum.fourier import attainable, nufft_plan, scattered_sums


class _AtAnyTimes:
    def __init__(self, problem: Problem, bins: Array) -> None:
        self.problem, u = problem, problem.u[None]
        self.synthesise, self.adjoint = scattered_sums(bins, u), scattered_sums(u, -bins)

    def project(self, values: Array) -> list[Array]:
        return [self.adjoint(values), -1j * self.adjoint(self.problem.u * values)]


class _AtEvenTimes:
    """On the CPU. The samples are finufft's modes, which it numbers from the middle."""

    def __init__(self, problem: Problem, bins: np.ndarray) -> None:
        self.problem, self.angles = problem, 2 * pi / problem.length * bins
        self.turn = np.exp(2j * pi * problem.u[problem.length // 2] * bins)[:, None]

    def synthesise(self, amplitudes: np.ndarray) -> np.ndarray:
        return self._each_row(1, self.angles, amplitudes * self.turn)

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        return self._each_row(2, self.angles, values) * self.turn.conj()

    def project(self, values: np.ndarray) -> list[np.ndarray]:
        u, lines = self.problem.u, self.angles.shape[1]
        if values.dtype.kind == "c":
            return [self.adjoint(values), -1j * self.adjoint(u * values)]
        # Two real sequences share a transform, and its values at f and −f part them.
        both = self._each_row(2, np.hstack([self.angles, -self.angles]), values * (1 + 1j * u))
        ahead, behind = both[..., :lines], both[..., lines:].conj()
        return [(ahead + behind) / 2 * self.turn.conj(), (behind - ahead) / 2 * self.turn.conj()]

    def _each_row(self, kind: int, angles: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Type 1 takes lines to samples, and type 2 is its adjoint."""
        n = self.problem.length
        plan, out = (
            _plan(kind, n, get_ident()),
            np.empty((*values.shape[:2], n if kind == 1 else angles.shape[1]), complex),
        )
        for row, snapshot in np.ndindex(values.shape[:2]):
            if not snapshot:
                plan.setpts(angles[row])
            plan.execute(np.ascontiguousarray(values[row, snapshot], complex), out=out[row, snapshot])
        return out


@lru_cache(maxsize=2)
def _plan(kind: int, n: int, thread: int) -> Any:
    """Making one takes as long as using it. It holds its points, so each thread has its own."""
    return nufft_plan(kind, (n,), 1, attainable(n), 1 if kind == 1 else -1)


type Transforms = _AtEvenTimes | _AtAnyTimes


def is_even_on_cpu(problem: Problem) -> bool:
    return problem.times is None and problem.xp is np


def transforms(problem: Problem, bins: Array) -> Transforms:
    """For (B, K) frequencies: `synthesise` and `project` as `Atoms` has them, and `adjoint`, Σ conj(a)·v alone."""
    return (_AtEvenTimes if is_even_on_cpu(problem) else _AtAnyTimes)(problem, bins)
