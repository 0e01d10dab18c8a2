"""The sample rate and centre frequency that a file states, as an attribute or as a variable beside the signal."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sbl_cli.readers import names, units
from sbl_cli.readers.contents import Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.text import as_text


@dataclass(frozen=True)
class _Entry:
    name: str
    text: str
    unit: str | None = None


def stated_rate(signal: Variable, others: list[Variable]) -> tuple[float, str] | None:
    """The rate in Hz and the name that it was found under. The statement nearest to the signal holds."""
    for entries in _scopes(signal, others, names.RATE | names.STEP):
        # A `rate` or `dt` beside a `sample_rate` or `fs` may well be about something else.
        entries = [entry for entry in entries if names.key(entry.name) not in names.VAGUE] or entries
        rates = [(_rate(entry), entry.name) for entry in entries]
        if any(not math.isclose(rate, rates[0][0], rel_tol=1e-4) for rate, _ in rates):
            stated = ", ".join(f"{entry.name} = {entry.text}" for entry in entries)
            raise Unreadable(f"states sample rates that disagree ({stated}); give the right one with --fs")
        if rates:
            return rates[0]
    return None


def stated_centre(signal: Variable, others: list[Variable]) -> float:
    """The centre frequency in Hz, or 0."""
    for entries in _scopes(signal, others, names.CENTRE):
        for entry in entries:
            value, unit = units.quantity(entry.text) or (math.nan, "")
            centre = value * (units.hertz(unit or entry.unit or "Hz") or math.nan)
            if not math.isfinite(centre):
                raise Unreadable(f"gives {entry.name} as {entry.text!r}, which is no frequency; correct it")
            return centre
    return 0.0


def _rate(entry: _Entry) -> float:
    value, unit = units.quantity(entry.text) or (math.nan, "")
    unit = unit or entry.unit or ""
    if names.key(entry.name) in names.STEP:
        seconds = value * units.SECONDS.get(units.time_unit(unit or "s") or "", math.nan)
        rate = 1 / seconds if seconds else math.nan
    else:
        rate = value * (units.hertz(unit or "Hz") or math.nan)
    if not 0 < rate < math.inf:
        stated = f"{entry.text} {entry.unit or ''}".strip()
        raise Unreadable(f"gives {entry.name} as {stated[:40]!r}, which is no sample rate; give the rate with --fs")
    return float(f"{rate:.15g}")


def _unit_of(name: str, scope: Mapping[str, Any]) -> str | None:
    """That of 'dt (ms)', or the value of `dt_units`."""
    keys = [f"{names.key(name)}unit", *["xunit"] * names.key(name).startswith("x")]
    beside = (as_text(scope[other]) for other in scope if names.key(str(other)).removesuffix("s") in keys)
    return names.split_unit(name)[1] or next(beside, None)


def _scopes(signal: Variable, others: list[Variable], wanted: Collection[str]) -> Iterator[list[_Entry]]:
    """Entries with a wanted name: attributes from the signal outwards, and single numbers from its group outwards."""

    def attributes(depth: slice) -> Iterator[list[_Entry]]:
        for scope in signal.scopes[depth]:
            found = [name for name in scope if isinstance(name, str) and names.key(name) in wanted]
            yield [_Entry(name, as_text(scope[name]), _unit_of(name, scope)) for name in found]

    def numbers(variables: list[Variable]) -> list[_Entry]:
        return [_Entry(v.leaf, as_text(v.whole()), v.unit or names.split_unit(v.leaf)[1]) for v in variables]

    scalars = [v for v in others if v.size == 1 and v.kind == "number" and names.key(v.leaf) in wanted]
    around = [v for v in scalars if f"{signal.group}/".startswith(f"{v.group}/") or not v.group]
    yield from attributes(slice(1))
    yield numbers([v for v in around if v.group == signal.group])
    yield from attributes(slice(1, None))
    for group in sorted({v.group for v in around}, key=len, reverse=True):
        yield numbers([v for v in around if v.group == group])
    # A group of settings, such as meta/fs; a group with arrays of its own speaks only for those.
    yield numbers([v for v in scalars if not any(w.group == v.group and w.size > 4 for w in others)])
