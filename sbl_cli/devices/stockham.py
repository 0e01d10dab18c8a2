"""Stockham's FFT on vectors of four complex numbers. Importing this module loads Numba.

The FFTs of NumPy and SciPy are built for the oldest processors, and take a lone sequence one number at a time.
This one is compiled for the processor at hand. Numba's own vectoriser gives up on a butterfly, so a pass is written
with LLVM's vector type, which every processor splits into the registers that it has.

With n = r·m·s, a pass of radix r and stride s is, for k < r, p < m and q < s,

    out[q + s·(r·p + k)] = exp(∓2πi·p·k/(r·m))·Σⱼ exp(∓2πi·j·k/r)·in[q + s·(p + m·j)].

The stride starts at 1 and grows by each radix, and the result is in natural order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import cos, pi, prod, sin
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sbl_cli.devices.fourier import fast_length, powers_of_phasor
from sbl_cli.devices.leaves import jit

_RADICES = 8, 4, 9, 5, 7, 3, 2
"""In order of use. The first pass needs one of at least `_LANES`."""

_LANES = 4
"""Complex numbers in a vector: a cache line, and the widest register of any processor."""

_INDEX, _PARTS = ir.IntType(64), ir.VectorType(ir.DoubleType(), 2 * _LANES)
_FUSED = ("contract",)


@lru_cache(maxsize=16)
def plan(n: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The radices for length n and their twiddles (k − 1, p), pass after pass; None if n does not suit."""
    radices: list[int] = []
    for radix in _RADICES:
        while n // prod(radices) % radix == 0:
            radices.append(radix)
    if prod(radices) != n or n == 1 or min(radices[0], n // radices[0]) < _LANES:
        return None
    table, span = np.empty(n - 1, complex), n
    for radix in radices:
        for k, row in enumerate(table[n - span : n - span // radix].reshape(radix - 1, -1), 1):
            row[:] = powers_of_phasor(k / span, len(row))
        span //= radix
    return np.array(radices), table


def transform(rows: np.ndarray, out: np.ndarray, sign: float, scale: float) -> None:
    """out[b, k] = scale·Σⱼ rows[b, j]·exp(sign·2πi·j·k/n). Both are contiguous, and they may be one array."""
    n = rows.shape[1]
    if passes := plan(n):
        transform_rows(rows, out, *passes, np.empty(n + _LANES, complex), sign, scale)
        return
    chirp, kernel = _chirp(n, sign)  # Bluestein: jk = (j² + k² − (k − j)²)/2 makes the sum a convolution
    padded = np.zeros((len(rows), len(kernel)), complex)
    np.multiply(rows, chirp, out=padded[:, :n])
    transform(padded, padded, -1.0, scale)
    padded *= kernel
    transform(padded, padded, 1.0, 1.0)
    np.multiply(padded[:, :n], chirp, out=out)


@lru_cache(maxsize=4)
def _chirp(n: int, sign: float) -> tuple[np.ndarray, np.ndarray]:
    chirp = np.exp(sign * 1j * pi / n * (np.arange(n) ** 2 % (2 * n)))
    kernel = np.zeros((1, 8 * fast_length(n // 4 + 4)), complex)
    kernel[0, :n], kernel[0, :-n:-1] = chirp.conj(), chirp[1:].conj()
    transform(kernel, kernel, -1.0, 1 / kernel.size)
    return chirp, kernel[0]


@jit
def transform_rows(
    rows: np.ndarray,
    out: np.ndarray,
    radices: np.ndarray,
    table: np.ndarray,
    room: np.ndarray,
    sign: float,
    scale: float,
) -> None:
    """`transform` by a `plan`. Passes go to and fro between `out` and `room`, which holds a row and a vector more."""
    n = rows.shape[1]
    aligned = -np.int64(room.ctypes.data) // 16 % _LANES  # a vector across two cache lines is slower
    for row in range(len(rows)):
        source, result = np.int64(rows.ctypes.data) + 16 * n * row, np.int64(out.ctypes.data) + 16 * n * row
        stride, twiddles = 1, np.int64(table.ctypes.data)
        for index, radix in enumerate(radices):
            m = n // (radix * stride)
            in_place = m == 1 and stride % _LANES == 0  # each butterfly then writes where it alone reads
            target = result if index % 2 or in_place else np.int64(room.ctypes.data) + 16 * aligned
            _run_pass(radix, m, stride, source, target, twiddles, sign, scale)  # type: ignore[call-arg]
            source, stride, twiddles = target, stride * radix, twiddles + 16 * (radix - 1) * m
        if source != result:
            for k in range(n):
                out[row, k] = room[aligned + k]


def real_transform(rows: np.ndarray, scale: float) -> np.ndarray:
    """The first halves of the forward transforms of contiguous real rows of even length."""
    count, half = len(rows), rows.shape[1] // 2
    both, out = np.empty((count, half), complex), np.empty((count, half + 1), complex)
    transform(rows.view(complex), both, -1.0, scale / 2)
    _untangle(both, _untangling_phasors(half), out)
    return out


@jit
def _untangle(both: np.ndarray, phasors: np.ndarray, out: np.ndarray) -> None:
    """The transforms (B, h + 1) of real rows x, from those (B, h) of x[2j] + i·x[2j + 1], halved."""
    half = both.shape[1]
    for row in range(len(both)):
        out[row, 0] = 2 * (both[row, 0].real + both[row, 0].imag)
        out[row, half] = 2 * (both[row, 0].real - both[row, 0].imag)
        for k in range(1, half // 2 + 1):
            ahead, behind = both[row, k], both[row, half - k].conjugate()
            even, odd = ahead + behind, (ahead - behind) * phasors[k]
            out[row, k], out[row, half - k] = even + odd, (even - odd).conjugate()


@lru_cache(maxsize=4)
def _untangling_phasors(half: int) -> np.ndarray:
    return -1j * powers_of_phasor(-0.5 / half, half // 2 + 1)


@dataclass(frozen=True)
class _Vector:
    """Complex numbers in a register, whose operators emit code. `signs` turns swapped parts into a product with ±i."""

    builder: ir.IRBuilder
    signs: ir.Value
    parts: ir.Value

    def __add__(self, other: _Vector) -> _Vector:
        return self._with(self.builder.fadd(self.parts, other.parts, flags=_FUSED))

    def __sub__(self, other: _Vector) -> _Vector:
        return self._with(self.builder.fsub(self.parts, other.parts, flags=_FUSED))

    def __mul__(self, factor: float | ir.Value) -> _Vector:
        factor = _PARTS([factor] * _PARTS.count) if isinstance(factor, float) else factor
        return self._with(self.builder.fmul(self.parts, factor, flags=_FUSED))

    def quarter_turned(self) -> _Vector:
        return self._with(_shuffle(self.builder, self.parts, lambda part: part ^ 1)) * self.signs

    def turned(self, turns: float) -> _Vector:
        if turns in (0, 0.25):
            return self.quarter_turned() if turns else self
        return self * cos(2 * pi * turns) + self.quarter_turned() * sin(2 * pi * turns)

    def _with(self, parts: ir.Value) -> _Vector:
        return _Vector(self.builder, self.signs, parts)


def _shuffle(builder: ir.IRBuilder, parts: ir.Value, source: Callable[[int], int], count: int = 2 * _LANES) -> ir.Value:
    return builder.shuffle_vector(parts, parts, ir.VectorType(ir.IntType(32), count)([*map(source, range(count))]))


def _butterfly(x: list[_Vector]) -> list[_Vector]:
    """The DFT of a few vectors: by Cooley and Tukey's split, or for an odd prime from the pairs x[j] ± x[−j]."""
    n = len(x)
    factor = next(factor for factor in range(2, n + 1) if n % factor == 0)
    if factor < n:
        inner = [_butterfly(x[j::factor]) for j in range(factor)]
        outer = [_butterfly([inner[j][k].turned(j * k / n) for j in range(factor)]) for k in range(n // factor)]
        return [outer[k % (n // factor)][k // (n // factor)] for k in range(n)]
    if n == 2:
        return [x[0] + x[1], x[0] - x[1]]
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j] + x[-j] for j in half}, {j: (x[j] - x[-j]).quarter_turned() for j in half}
    out = [sum(sums.values(), x[0])] * n
    for k in half:
        even = sum((sums[j] * cos(2 * pi * j * k / n) for j in half), x[0])
        odd, *others = (differences[j] * sin(2 * pi * j * k / n) for j in half)
        odd = sum(others, odd)
        out[k], out[-k] = even + odd, even - odd
    return out


@intrinsic
def _run_pass(
    _: Any, radix: Any, m: Any, stride: Any, source: Any, target: Any, table: Any, sign: Any, scale: Any
) -> Any:
    """One pass between addresses. The first one also applies the scale."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: list[ir.Value]) -> None:
        radix, *others = arguments
        for each in _RADICES:
            with builder.if_then(builder.icmp_signed("==", radix, _INDEX(each))):
                _emit_pass(builder, each, *others)

    return types.void(*[types.int64] * 6, types.float64, types.float64), emit


def _emit_pass(builder: ir.IRBuilder, radix: int, *arguments: ir.Value) -> None:
    m, stride, source, target, table, sign, scale = arguments
    add, mul = builder.add, builder.mul

    def place(address: ir.Value, first: ir.Value, step: ir.Value, k: int, lanes: int = _LANES) -> ir.Value:
        """Of `lanes` complex numbers from the index first + k·step."""
        offset = mul(add(first, mul(step, _INDEX(k))), _INDEX(16))
        return builder.inttoptr(add(address, offset), ir.VectorType(ir.DoubleType(), 2 * lanes).as_pointer())

    def repeated(number: ir.Value) -> ir.Value:
        return _shuffle(builder, builder.insert_element(_PARTS(None), number, _INDEX(0)), lambda _: 0)

    @contextmanager
    def vectors(count: ir.Value) -> Iterator[ir.Value]:
        """The first index of each vector. The last one may overlap the one before it."""
        last = builder.sub(count, _INDEX(_LANES))
        with cgutils.for_range_slice(builder, _INDEX(0), count, _INDEX(_LANES)) as (first, _):
            yield builder.select(builder.icmp_signed("<", first, last), first, last)

    def butterfly(first: ir.Value) -> list[_Vector]:
        loads = (builder.load(place(source, first, mul(m, stride), j), align=8) for j in range(radix))
        return _butterfly([_Vector(builder, signs, parts) for parts in loads])

    def twiddled(values: list[_Vector], p: ir.Value, lanes: int) -> Iterator[_Vector]:
        yield values[0]
        for k, value in enumerate(values[1:]):
            phasors = builder.load(place(table, p, m, k, lanes), align=8)
            real = _shuffle(builder, phasors, lambda part: part % (2 * lanes) & ~1)
            imag = _shuffle(builder, phasors, lambda part: part % (2 * lanes) | 1)
            yield value * real + value.quarter_turned() * imag

    signs = builder.fmul(repeated(sign), _PARTS([-1.0, 1.0] * _LANES))
    with builder.if_else(builder.icmp_signed("==", stride, _INDEX(1))) as (first_pass, later_pass):
        with first_pass, vectors(m) as p:  # the lanes run along p
            for k, value in enumerate(twiddled(butterfly(p), p, _LANES)):
                parts = (value * repeated(scale)).parts
                for lane in range(_LANES):
                    number = _shuffle(builder, parts, (2 * lane).__add__, 2)
                    builder.store(number, place(target, _INDEX(lane * radix + k), p, radix, 1), align=8)
        with later_pass, cgutils.for_range(builder, m) as loop, vectors(stride) as q:
            start = mul(stride, loop.index)
            for k, value in enumerate(twiddled(butterfly(add(q, start)), loop.index, 1)):
                builder.store(value.parts, place(target, add(q, mul(start, _INDEX(radix))), stride, k), align=8)
