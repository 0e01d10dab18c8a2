"""The choices that shape an estimate. They are checked here, once, as they are made."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral

from sbl_cli.errors import UsageError

SHORTEST = 8
"""The fewest samples that make a signal, unless the user names the time axis."""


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

    def __post_init__(self) -> None:
        if not 0 <= self.tol < math.inf:
            raise UsageError(f"--tol must be a finite number, 0 or more, not {self.tol:g}")
        require_whole("--max-iter", self.max_iter, least=1)
        require_whole("--oversample", self.oversample, least=1)
        require_positive("--init-gamma", self.init_gamma)
        require_positive("--init-noise", self.init_noise)
        require_positive("--noise-variance", self.noise_variance)
        if self.init_noise is not None and self.noise_variance is not None:
            raise UsageError("--noise-variance holds the noise fixed, so it has no start; drop --init-noise")
        if not 0 < self.false_alarm < 1:
            raise UsageError(f"--false-alarm is a chance above 0 and below 1, such as 0.01, not {self.false_alarm:g}")
        require_range("--band", self.band)


@dataclass(frozen=True, kw_only=True)
class Part:
    """Which samples of a recording to analyse, and how to cut them into frames. All are counts of samples."""

    start: int = 0
    samples: int | None = None
    frame: int | None = None
    hop: int | None = None

    def __post_init__(self) -> None:
        require_whole("--start", self.start, least=0)
        require_whole("--samples", self.samples, least=1)
        require_whole("--frame", self.frame, least=SHORTEST)
        require_whole("--hop", self.hop, least=1)
        if self.hop is not None and self.frame is None:
            raise UsageError("--hop is the step between frames; give their length with --frame")


def require_whole(option: str, value: int | None, *, least: int) -> None:
    if value is None:
        return
    if not isinstance(value, Integral) or value < least:
        raise UsageError(f"{option} must be a whole number, {least} or more, not {value}")
    if value >= 2**63:
        raise UsageError(f"{option} must be below 2^63, not {value}")


def require_positive(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UsageError(f"{option} must be a finite number above 0, not {value:g}")


def require_range(option: str, value: tuple[float, float] | None) -> None:
    if value is not None and not (len(value) == 2 and -math.inf < value[0] < value[1] < math.inf):
        raise UsageError(f"{option} takes two finite numbers, the lower first, not {' '.join(map(str, value))}")
