"""FFTs along the last axis, with NumPy's conventions: by ducc0 on the CPU and by cuFFT on a GPU."""

from __future__ import annotations

from functools import cache

import numpy as np

from sbl_cli.devices.arrays import Array, namespace
from sbl_cli.devices.tuning import cores

try:
    from ducc0.fft import c2c, c2r, r2c
except ImportError:  # `make gpu-check` installs nothing
    c2c = c2r = r2c = None

_THREADED_FROM = 1 << 17
"""Numbers from which a second core saves more than waking it costs."""


def fft(values: Array, n: int | None = None, *, overwrite: bool = False) -> Array:
    return _transform("fft", values, n, overwrite)


def ifft(values: Array, n: int | None = None, *, norm: str | None = None, overwrite: bool = False) -> Array:
    """With norm="forward" it is the plain sum, which is not divided by its length."""
    out = _transform("ifft", values, n, overwrite)
    if norm != "forward":
        out *= 1 / out.shape[-1]
    return out


def rfft(values: Array, n: int | None = None) -> Array:
    return _transform("rfft", values, n, False)


def irfft(values: np.ndarray, n: int) -> np.ndarray:
    """On the host: the plain sum, which is not divided by its length."""
    if c2r is None:
        return np.fft.irfft(values, n, norm="forward")
    return c2r(values, (values.ndim - 1,), n, False, nthreads=_threads(values))


def _threads(values: np.ndarray) -> int:
    return cores() if values.size >= _THREADED_FROM else 1


def _transform(name: str, values: Array, n: int | None, overwrite: bool) -> Array:
    """Without scaling, for which CuPy would link a kernel into each new plan."""
    xp = namespace(values)
    if xp is not np or c2c is None or not values.size:
        return getattr(xp.fft, name)(values, n, norm="forward" if name == "ifft" else None)
    kind, length = np.dtype(float if name == "rfft" else complex), values.shape[-1]
    if (n := n or length) > length or values.dtype != kind:
        padded = np.zeros((*values.shape[:-1], n), kind)
        padded[..., :length] = values[..., :n]
        values, overwrite = padded, True
    elif n < length:
        values = values[..., :n]
    axes, threads = (values.ndim - 1,), _threads(values)
    if name == "rfft":
        return r2c(values, axes, nthreads=threads)
    return c2c(values, axes, name == "fft", 0, values if overwrite else None, threads)


@cache
def fast_length(n: int) -> int:
    """The least length >= n with no prime factor above 5."""
    odd = (3**i * 5**j for i in range(n.bit_length()) for j in range(n.bit_length() // 2 + 1))
    return min(factor << (-(-n // factor) - 1).bit_length() for factor in odd)
