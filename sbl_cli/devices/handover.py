"""Small pieces of a GPU's work go to the host, where the same array code runs on NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from sbl_cli.devices.arrays import Array, namespace

FEWEST_SAMPLES = 1 << 16
"""That repay a GPU. A step of the line fit makes about 250 array calls, which at 10 µs a launch take as long as NumPy
takes over a thousand signals of 64 samples."""

_fewest = ContextVar("fewest", default=FEWEST_SAMPLES)


class OnHost:
    """A dataclass that is never moved or copied. Any arrays that it has are NumPy's, whatever the device."""


@contextmanager
def handing_over(fewest: int) -> Iterator[None]:
    """Within this block a GPU keeps work on so many samples. With 0, small signals can check all of its code."""
    token = _fewest.set(fewest)
    try:
        yield
    finally:
        _fewest.reset(token)


def is_small(like: Array, samples: int) -> bool:
    """Whether work on so many samples should leave the GPU that has `like`."""
    return namespace(like) is not np and samples < _fewest.get()


def where_quicker[R](like: Array, samples: int, work: Callable[..., R], *arguments: Any) -> R:
    """`work(*arguments)`, with its arrays on the device that has `like`. Its changes to its arguments may be lost."""
    if not is_small(like, samples):
        return work(*arguments)
    xp = namespace(like)
    result = work(*_moved(arguments, xp.ndarray, lambda array: array.get(), {}))
    return _moved(result, np.ndarray, xp.asarray, {})


def _moved(value: Any, kind: type, move: Callable[[Array], Array], done: dict[int, Any]) -> Any:
    """With each array of that kind moved, once, through tuples, lists and dataclasses."""
    if id(value) not in done:
        moved = value
        if isinstance(value, kind):
            moved = move(value)
        elif type(value) in (tuple, list):
            moved = type(value)(_moved(part, kind, move, done) for part in value)
        elif is_dataclass(value) and not isinstance(value, OnHost | type):
            moved = replace(value, **{f.name: _moved(getattr(value, f.name), kind, move, done) for f in fields(value)})
        done[id(value)] = moved
    return done[id(value)]
