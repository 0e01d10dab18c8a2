"""FFTs along the last axis, by the quickest library for the array and the run. Conventions are NumPy's."""

from __future__ import annotations

from functools import cache
from math import isqrt

import numpy as np

from sbl_cli.devices.arrays import Array, namespace
from sbl_cli.devices.tuning import compiled

_OWN_FROM = 32
"""The length from which a transform fills the vectors of `stockham`."""


def _transform(name: str, values: Array, n: int | None, norm: str | None, overwrite: bool) -> Array:
    xp = namespace(values)
    if xp is np and not compiled():
        return getattr(np.fft, name)(values, n, norm=norm)
    inverse = name.startswith("i")
    n = n or (2 * values.shape[-1] - 2 if name == "irfft" else values.shape[-1])
    unscaled = "forward" if inverse else "backward"
    scale = n**-0.5 if norm == "ortho" else 1.0 if (norm or "backward") == unscaled else 1 / n
    if xp is not np:  # to scale a transform, CuPy links a kernel into each new plan
        out = getattr(xp.fft, name)(values, n, norm=unscaled)
        return out if scale == 1 else xp.multiply(out, scale, out=out)
    if n < _OWN_FROM or values.dtype.char not in "dD" or name == "irfft" or (name == "rfft" and n % 2):
        import scipy.fft

        return getattr(scipy.fft, name)(values, n, norm=norm, overwrite_x=overwrite)
    from sbl_cli.devices import stockham

    rows = _rows(values, n, float if name == "rfft" else complex)
    if name == "rfft":
        return stockham.real_transform(rows, scale).reshape(*values.shape[:-1], n // 2 + 1)
    out = rows if overwrite or not np.may_share_memory(rows, values) else np.empty_like(rows)
    stockham.transform(rows, out, 1.0 if inverse else -1.0, scale)
    return out.reshape(*values.shape[:-1], n)


def _rows(values: np.ndarray, n: int, dtype: type) -> np.ndarray:
    """Contiguous rows, cut or padded to length n; a view if that is possible."""
    if n <= values.shape[-1]:
        return np.require(values[..., :n], dtype, ("C", "W", "A")).reshape(-1, n)
    rows: np.ndarray = np.zeros((*values.shape[:-1], n), dtype)
    rows[..., : values.shape[-1]] = values
    return rows.reshape(-1, n)


def fft(values: Array, n: int | None = None, *, norm: str | None = None, overwrite: bool = False) -> Array:
    return _transform("fft", values, n, norm, overwrite)


def ifft(values: Array, n: int | None = None, *, norm: str | None = None, overwrite: bool = False) -> Array:
    return _transform("ifft", values, n, norm, overwrite)


def rfft(values: Array, n: int | None = None, *, norm: str | None = None) -> Array:
    return _transform("rfft", values, n, norm, False)


def irfft(values: Array, n: int | None = None, *, norm: str | None = None) -> Array:
    return _transform("irfft", values, n, norm, False)


def powers_of_phasor(turns: float, count: int) -> np.ndarray:
    """exp(2πi·turns·j) for j < count, as products of two short tables, which spares most exponentials."""
    width, angle = isqrt(count) + 1, 2j * np.pi * turns
    coarse, fine = np.exp(angle * np.arange(0, count, width)), np.exp(angle * np.arange(width))
    return np.outer(coarse, fine).ravel()[:count]


@cache
def fast_length(n: int) -> int:
    """The least length >= n with no prime factor above 5."""
    odd = (3**i * 5**j for i in range(n.bit_length()) for j in range(n.bit_length() // 2 + 1))
    return min(factor << (-(-n // factor) - 1).bit_length() for factor in odd)
