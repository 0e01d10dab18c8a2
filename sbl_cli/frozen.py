"""Dataclasses of arrays, which are never changed, compared or printed."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True, eq_default=False)
def frozen[T](cls: type[T]) -> type[T]:
    """mypy guards the fields. Methods that did so, or compared them, would add a tenth to a small command's time."""
    return dataclass(eq=False, repr=False)(cls)
