"""Which variables are axes and which could be signals."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.spacing import even_step
from sbl_cli.settings import SHORTEST

Role = Literal["signal", "time", "ramp", "counter", "companion", "other"]
_PROBE = 256


def role_of(variable: Variable, alone: bool = False) -> Role:
    """A `ramp` is an axis by its values only, and a `counter` numbers the rows. An `alone` variable is neither."""
    leaf = variable.leaf
    if variable.kind == "date" or (variable.is_time and variable.is_vector and variable.size > 1):
        return "time"
    if variable.kind != "number" or variable.size < 2:
        return "time" if variable.kind == "text" and variable.size > 1 and names.says_time(leaf) else "other"
    if variable.is_vector and (" since " in (variable.unit or "") or (names.says_time(leaf) and not _swings(variable))):
        return "time"
    if variable.is_vector and (not alone or names.suggests_time(leaf)) and (role := _axis_role(variable)):
        return role
    return "companion" if variable.auxiliary or names.says_companion(leaf) else "signal"


def times_among(variables: list[Variable]) -> list[Variable]:
    """The vectors that are times by their attributes, type or name. No value is read."""
    vectors = [v for v in variables if v.is_vector]
    return [v for v in vectors if v.is_time or v.kind == "date" or names.says_time(v.leaf) or v.leaf == "t"]


def is_ramp(values: np.ndarray) -> bool:
    """Whether values rise in equal steps."""
    if values.dtype.kind not in "iuf" or len(values) < SHORTEST or not (values[1:] > values[:-1]).all():
        return False
    return even_step(values, np.arange(len(values)), jitter=0.01) is not None


def _swings(variable: Variable) -> bool:
    """Whether a name such as DE_time means a signal in the time domain: it crosses zero again and again."""
    if len(names.words(names.split_unit(variable.leaf)[0])) < 2:
        return False
    with suppress(Unreadable):
        head = variable.part(0, _PROBE)
        return head.dtype.kind in "ifc" and int(np.diff(head[head == head].real < 0).sum()) > 2
    return False


def _axis_role(variable: Variable) -> Role | None:
    with suppress(Unreadable):  # a bad cell matters only in a column that is used
        head = variable.part(0, _PROBE)
        if head.dtype.kind not in "iuf":
            return None
        head = head[head == head]
        if len(head) < 2 or head[0] == head[-1]:
            return None
        rising, falling = (head[1:] >= head[:-1]).all(), (head[1:] <= head[:-1]).all()
        if names.suggests_time(variable.leaf) and (rising or (falling and is_ramp(head[::-1]))):
            return "time"
        if is_ramp(head):
            by_ones = head[1] - head[0] == 1 and (head[0] in (0, 1) or names.says_counter(variable.leaf))
            return "counter" if by_ones or names.says_frequency(variable.leaf) else "ramp"
        if rising and len(head) >= SHORTEST and variable.column == "1":  # a table with no header
            return "ramp"
        if rising and names.says_counter(variable.leaf) and not (head % 1).any():
            return "ramp"
    return None
