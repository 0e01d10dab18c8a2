"""The choices that shape an estimate."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Solver and model options. Variances and frequencies are in the signal's own units."""

    tol: float = 1e-2
    max_iter: int = 200
    oversample: int = 16
    plain: bool = False
    init_gamma: float | None = None
    init_noise: float | None = None
    noise_variance: float | None = None
    false_alarm: float = 0.01
    band: tuple[float, float] | None = None
    joint: bool = False
    damped: bool = False
