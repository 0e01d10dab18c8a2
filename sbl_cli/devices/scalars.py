"""The namespace of single numbers, for a `formula` in compiled code and a `fused` function of one signal."""

from __future__ import annotations

from math import expm1, sqrt

__all__ = ["expm1", "maximum", "minimum", "sqrt", "where"]

maximum, minimum = max, min


def where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other
