"""Units of time and frequency."""

from __future__ import annotations

import re

SECONDS = {
    "ps": 1e-12,
    "ns": 1e-9,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
    "day": 86400.0,
    "week": 604800.0,
    "month": 2629800.0,
    "year": 31557600.0,
}
_SPELLINGS = {
    "ps": "picosecond",
    "ns": "nanosecond nsec nano",
    "µs": "us μs microsecond usec micro",
    "ms": "millisecond msec milli",
    "s": "sec second",
    "minute": "min",
    "hour": "h hr",
    "day": "d jd mjd hjd bjd datenum",
    "year": "yr",
}
_UNITS = {unit: unit for unit in SECONDS} | {word: unit for unit, text in _SPELLINGS.items() for word in text.split()}
_PREFIXES = {"": 1.0, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)")


def time_unit(text: str | None) -> str | None:
    """The key of SECONDS for 'Seconds', 'hr' or 'days since 1970-01-01'."""
    word = (text or "").lower().partition(" since ")[0].strip()
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))


def frequency_unit(unit: str) -> str:
    return "Hz" if unit == "s" else f"cycles/{unit}"


def time_unit_of(frequency_unit: str) -> str:
    return "s" if frequency_unit == "Hz" else frequency_unit.removeprefix("cycles/")


def hertz(unit: str) -> float | None:
    """How many Hz one 'kHz' or 'MSa/s' is."""
    match = re.fullmatch(r"([mkKMG]?)(?i:hz|hertz|sps|(?:s|sa|samples?|1)\s*(?:/|per)\s*s(?:ec|econd)?|s-1)", unit)
    return _PREFIXES[match[1]] if match else None


def quantity(text: str) -> tuple[float, str] | None:
    """'2.5 kHz' as (2.5, 'kHz'). Of '48,000', which may be 48 or 48000, the unit is ',000': no known one."""
    match = _QUANTITY.fullmatch(re.sub(r"(?<=\d),(?!\d{3}\b)|(?<=\b0),", ".", text))
    return (float(match[1]), match[2]) if match else None
