"""The namespace of single numbers, in Python and in compiled code."""

from __future__ import annotations

from math import exp, expm1, log, log1p, sqrt

__all__ = ["exp", "expm1", "log", "log1p", "maximum", "minimum", "sqrt", "where"]

maximum, minimum = max, min


def where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other
