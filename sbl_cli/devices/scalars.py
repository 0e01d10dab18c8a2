"""The namespace of a `formula` in compiled code, where its arrays are single numbers."""

from __future__ import annotations

from numpy import exp, expm1, inf, log, log1p, maximum, minimum, sqrt

from sbl_cli.devices.compiling import jit

__all__ = ["exp", "expm1", "inf", "log", "log1p", "maximum", "minimum", "sqrt", "where"]


@jit
def where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other
