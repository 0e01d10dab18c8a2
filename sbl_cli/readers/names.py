"""What the names that people give to arrays, columns and attributes say about them."""

from __future__ import annotations

import re
from functools import lru_cache


def _any_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


RATE = _any_of(
    "samplerate samplingrate samplefrequency samplingfrequency samplefreq samplingfreq samprate srate sfreq "
    "fsample fsamp fs fshz sampleratehz samplingratehz sr rate"
)
STEP = _any_of(
    "xspacing dt deltat deltax timestep sampleinterval samplinginterval sampleperiod samplingperiod increment "
    "xincrement xinc tinterval wfincrement"
)
VAGUE = _any_of("rate sr dt increment deltax")
CENTRE = _any_of("centerfrequency centrefrequency centerfreq centrefreq")

_TIME = _any_of("time times timestamp timestamps datetime date dates datenum jd mjd hjd bjd utc zeit")
_PERHAPS_TIME = _any_of("t ts tt tvec s ms sec secs second seconds epoch elapsed minutes hours days years")
_CALENDAR = _any_of("year month day hour minute")
_COUNTER = _any_of("index idx unnamed sample samples sequence row id n k no")
_FREQUENCY = _any_of("f freq freqs frequency frequencies w omega")
_COMPANION = re.compile(r"^err(?!or)|(err|errors?|sigma|std|stdev|uncertainty|mask|flags?|quality|bnds|bounds)$")
_ERRORS = _any_of("err errs error errors sigma stdev unc uncertainty")
_PARTS = {"r": "i", "re": "im", "real": "imag", "i": "q", "inphase": "quadrature"}
_BRACKETED = re.compile(r"\s*[(\[（]([^()\[\]]*)[)\]）]\s*$")


@lru_cache
def key(name: str) -> str:
    """A name without its letter case, punctuation or bracketed unit."""
    return "".join(words(split_unit(name)[0]))


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())


def split_unit(name: str) -> tuple[str, str | None]:
    """'Time (s)' as ('Time', 's')."""
    match = _BRACKETED.search(name)
    return (name[: match.start()], match[1].strip()) if match and match.start() else (name, None)


@lru_cache
def says_time(name: str) -> bool:
    found = words(split_unit(name)[0])
    return bool(_TIME.intersection(found) and not {"series", "domain"}.intersection(found)) or key(name) in _CALENDAR


def suggests_time(name: str) -> bool:
    """Names such as t, which is also a temperature."""
    return bool(_PERHAPS_TIME.intersection(words(name)[:1]))


def says_counter(name: str) -> bool:
    return bool(_COUNTER.intersection(words(name)[:1]))


def says_frequency(name: str) -> bool:
    return bool(_FREQUENCY.intersection(words(name)[:1]))


def says_companion(name: str) -> bool:
    """Error bars and quality flags, which go with a signal."""
    return bool(_COMPANION.search(key(name))) or name.startswith("e_")


def is_error_of(name: str, signal: str) -> bool:
    """Whether a name is the signal's with a word for an error, as rv_err and e_mag are; errvel is mnvel's too."""
    own, whole = key(signal), key(name)
    if len(parts := words(split_unit(name)[0])) > 1 and parts[0] == "e" and "".join(parts[1:]) == own:
        return True
    rests = [rest for word in _ERRORS for rest in (whole.removeprefix(word), whole.removesuffix(word)) if rest != whole]
    return any(rest == own or (len(rest) > 2 and own.endswith(rest)) for rest in rests)


def are_parts(real: str, imag: str) -> bool:
    """Whether two names differ only as re and im, or I and Q, do."""
    first, second = words(real), ["imag" if word == "imaginary" else word for word in words(imag)]
    if len(first) != len(second):
        return False
    differences = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    return len(differences) == 1 and _PARTS.get(differences[0][0]) == differences[0][1]
