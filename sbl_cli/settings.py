"""The options that shape an estimate: declared and checked here, once, for the command and the Python API."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from inspect import Parameter
from numbers import Integral
from typing import Any, get_type_hints

from sbl_cli.errors import UsageError

SHORTEST = 8
"""The fewest samples that make a signal, unless the user names the time axis."""


def option(default: Any, metavar: str | None, help: str) -> Any:
    """A field that is an option of the command and a keyword of the API. A flag has no `metavar`."""
    return field(default=default, metadata={"metavar": metavar, "help": help})


def declared(*groups: Any) -> Iterator[tuple[Parameter, Mapping[str, Any]]]:
    """Each option of those dataclasses, as a keyword parameter, with its `metavar` and `help`."""
    for group in groups:
        types = get_type_hints(group)
        for entry in fields(group):
            keyword = Parameter(entry.name, Parameter.KEYWORD_ONLY, default=entry.default, annotation=types[entry.name])
            yield keyword, entry.metadata


def picked[Group](group: type[Group], values: Mapping[str, Any]) -> Group:
    """The dataclass with those of `values` that are its fields."""
    return group(**{name: value for name, value in values.items() if name in group.__dataclass_fields__})  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The input options that say which numbers of a file are the signal."""

    dataset: str | None = option(None, "NAME", "The array or variable to read.")
    column: str | None = option(None, "NAME", "The table column or channel to read.")
    time: str | None = option(None, "NAME", "The column or array of sample times, which may be uneven.")
    errors: str | None = option(None, "NAME", "The column of each sample's standard deviation, or none.")
    groups: str | None = option(None, "NAME", "The column that names each sample's instrument.")
    time_unit: str | None = option(None, "UNIT", "Give frequencies in cycles per this unit, such as day.")
    date_order: str | None = option(None, "dmy|mdy|ymd", "How to read dates such as 01/02/2024.")
    time_zone: str | None = option(None, "NAME", "The zone of dates that give none, such as Europe/Berlin.")
    fs: float | None = option(None, "RATE", "Sample rate; overrides the file's.")
    centre: float | None = option(None, "F", "Centre frequency; overrides the file's.")
    axis: int | None = option(None, "K", "The time axis of a 2-D array.")
    iq: bool = option(False, None, "Two real columns or channels are I and Q.")
    format: str | None = option(None, "NAME", "Sample type of a raw file, such as cf32_le.")

    def __post_init__(self) -> None:
        if self.column is not None:
            object.__setattr__(self, "column", str(self.column))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Solver and model options. Variances and frequencies are in the signal's own units."""

    band: tuple[float, float] | None = option(None, "LO HI", "Analyse this band only.")
    false_alarm: float = option(0.01, "P", "Chance of any false line in a signal.")
    joint: bool = option(False, None, "Rows are snapshots that share their frequencies.")
    damped: bool = option(False, None, "Lines decay; adds their decay rate and Q.")
    keep_outliers: bool = option(False, None, "Take every sample as it is, at its full weight.")
    harmonics: bool = option(False, None, "Find harmonic families and sidebands, and measure distortion.")
    fundamental: float | None = option(None, "F", "Report only the harmonics of the tone near F.")
    full_scale: float | None = option(None, "A", "The peak amplitude that ENOB refers to.")
    noise_variance: float | None = option(None, "S", "The noise is known, white and fixed.")
    tol: float = option(1e-2, "T", "Stop rule; 0 runs every iteration.")
    max_iter: int = option(200, "N", "Iteration limit.")
    oversample: int = option(16, "N", "Grid points per sample.")
    plain: bool = option(False, None, "Textbook EM steps, without acceleration.")
    init_gamma: float | None = option(None, "G", "Starting prior variance of each weight.")
    init_noise: float | None = option(None, "S", "Starting noise variance.")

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
        require_positive("--full-scale", self.full_scale)
        if self.fundamental is not None and not 0 < abs(self.fundamental) < math.inf:
            raise UsageError(f"--fundamental must be a finite frequency other than 0, not {self.fundamental:g}")
        if self.fundamental is not None or self.full_scale is not None:
            object.__setattr__(self, "harmonics", True)
        require_range("--band", self.band)
        if self.band is not None:
            object.__setattr__(self, "band", tuple(self.band))


@dataclass(frozen=True, kw_only=True)
class Part:
    """Which samples of a recording to analyse, and how to cut them into frames. All are counts of samples."""

    start: int = option(0, "K", "First sample to analyse.")
    samples: int | None = option(None, "N", "Samples to analyse. [default: all]")
    frame: int | None = option(None, "N", "Cut into frames of N samples, each one signal.")
    hop: int | None = option(None, "H", "Samples from frame to frame. [default: --frame]")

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
    if isinstance(value, str):
        raise UsageError(f"{option} must be a number, not {value!r}")
    if value is not None and not 0 < value < math.inf:
        raise UsageError(f"{option} must be a finite number above 0, not {value:g}")


def require_range(option: str, value: tuple[float, float] | None) -> None:
    if value is not None and not (len(value) == 2 and -math.inf < value[0] < value[1] < math.inf):
        raise UsageError(f"{option} takes two finite numbers, the lower first, not {' '.join(map(str, value))}")
