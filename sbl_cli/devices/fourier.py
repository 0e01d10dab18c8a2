"""FFTs along the last axis, by the quickest library for the array and the run. Conventions are NumPy's."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from sbl_cli.devices.arrays import Array, namespace
from sbl_cli.devices.tuning import compiled, cores

_THREADED_FROM = 1 << 17
_SINGLY_FROM = 1 << 20
"""From this length, SciPy's work space for several transforms at once outgrows what the allocator reuses."""


def _transform(name: str, values: Array, n: int | None, norm: str | None, overwrite: bool) -> Array:
    xp = namespace(values)
    if xp is not np or not compiled():
        return getattr(xp.fft, name)(values, n, norm=norm)
    import scipy.fft

    workers = cores() if values.size >= _THREADED_FROM else 1
    transform = partial(getattr(scipy.fft, name), n=n, norm=norm, overwrite_x=overwrite, workers=workers)
    length = values.shape[-1]
    if not (overwrite and length >= _SINGLY_FROM and n in (None, length) and values.dtype == complex):
        return transform(values)
    rows = values.reshape(-1, length)
    for first in range(0, len(rows), workers):
        rows[first : first + workers] = transform(rows[first : first + workers])
    return rows.reshape(values.shape)


def fft(values: Array, n: int | None = None, *, norm: str | None = None, overwrite: bool = False) -> Array:
    return _transform("fft", values, n, norm, overwrite)


def ifft(values: Array, n: int | None = None, *, norm: str | None = None, overwrite: bool = False) -> Array:
    return _transform("ifft", values, n, norm, overwrite)


def rfft(values: Array, n: int | None = None, *, norm: str | None = None) -> Array:
    return _transform("rfft", values, n, norm, False)


def irfft(values: Array, n: int | None = None, *, norm: str | None = None) -> Array:
    return _transform("irfft", values, n, norm, False)


@cache
def fast_length(n: int) -> int:
    """The least length >= n with no prime factor above 5."""
    odd = (3**i * 5**j for i in range(n.bit_length()) for j in range(n.bit_length() // 2 + 1))
    return min(factor << (-(-n // factor) - 1).bit_length() for factor in odd)
