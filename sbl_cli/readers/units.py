"""Units of time and frequency."""

from __future__ import annotations

import re

from sbl_cli.readers.text import respelt

SECONDS = {
    "fs": 1e-15,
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
    "fs": "femtosecond",
    "ps": "picosecond",
    "ns": "nanosecond nsec nano",
    "µs": "us μs microsecond usec µsec μsec micro",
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
    """The key of SECONDS for 'Seconds', 'hr', 'BJD - 2457000' or 'days since 1970-01-01'."""
    word = re.sub(r" since .*|(?<=jd)[\s_]*(?:[-−]\s*[\d.,]+|tdb|utc)", "", (text or "").lower()).strip(" .")
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))


def seconds(unit: str, year: float = 365.25) -> float:
    """The length of a unit, in a calendar whose year has this many days."""
    return SECONDS[unit] * (year / 365.25 if unit in ("month", "year") else 1)


def frequency_unit(unit: str) -> str:
    return "Hz" if unit == "s" else f"cycles/{unit}"


def time_unit_of(frequency_unit: str) -> str:
    return "s" if frequency_unit == "Hz" else frequency_unit.removeprefix("cycles/")


def hertz(unit: str) -> float | None:
    """How many Hz one 'kHz' or 'MSa/s' is."""
    match = re.fullmatch(r"([mkKMG]?)(?i:hz|hertz|sps|(?:s|sa|samples?|1)\s*(?:/|per)\s*s(?:ec|econd)?|s-1)", unit)
    return _PREFIXES[match[1]] if match else None


def quantity(text: str) -> tuple[float, str] | None:
    """'2.5 kHz' as (2.5, 'kHz'). A comma marks decimals unless it can be one between thousands."""
    match = _QUANTITY.fullmatch(respelt(text).replace(",", "."))
    return (float(match[1]), match[2]) if match else None
