"""Run a chain of elementwise operations as one kernel on a GPU, from the same source as on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from itertools import chain, islice
from typing import Any, cast

import numpy as np

from sbl_cli.devices.arrays import namespace


def fused[F: Callable[..., Any]](function: F) -> F:
    """For a function of named tuples of arrays and numbers, which returns a new value of its first argument.

    It may use only operators, ufuncs and `where`, and may not branch on its arguments. The first field is an array.
    """

    @cache
    def kernel(xp: Any, *kinds: Any) -> Any:
        def flat(*values: Any) -> tuple[Any, ...]:
            rest = iter(values)
            return tuple(function(*(kind(*islice(rest, len(kind._fields))) for kind in kinds)))

        return xp.fuse(kernel_name=function.__name__)(flat)

    @wraps(function)
    def call(*groups: Any) -> Any:
        xp = namespace(groups[0][0])
        if xp is np and len(groups[0][0]) == 1:  # plain numbers take a tenth of the time
            plain = ([value if isinstance(value, float) else value.item() for value in group] for group in groups)
            result = function(*(type(group)(*values) for group, values in zip(groups, plain, strict=True)))
            return type(result)(*(np.array([value]) for value in result))
        if xp is np:
            return function(*groups)
        # CuPy 14.2 combines two plain numbers in half precision, so they go as arrays.
        values = list(chain(*groups))
        numbers = iter(xp.asarray([[value] for value in values if isinstance(value, float)]))
        arrays = [next(numbers) if isinstance(value, float) else value for value in values]
        return type(groups[0])(*kernel(xp, *map(type, groups))(*arrays))

    return cast(F, call)
