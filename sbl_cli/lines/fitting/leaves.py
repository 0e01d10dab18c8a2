"""The kernels under the sums over sinusoids. `coarse` (B, P, K) and `fine` (B, Q, K) are the tables of `Atoms`."""

from __future__ import annotations

from math import cos, pi, sin

import numpy as np

from sbl_cli.devices import Array, jit, leaf, namespace
from sbl_cli.devices.launch import RowSums, launch, launch_each
from sbl_cli.devices.loops import times

_MOST_FUSED_LINES = 32
"""Beyond this the matrices are wide enough for cuBLAS, which reads the samples once and not once for each line."""


@leaf
def phasors(poles: Array, first: float, step: float, count: int) -> Array:
    """exp(2πi·pole·(first + j·step)) for (B, K) poles and j < count, by doubling: (B, count, K)."""
    xp, turn = namespace(poles), (2j * pi) * poles
    table = xp.empty((len(poles), count, poles.shape[1]), complex)
    table[:, 0] = xp.exp(turn * first) if first else 1
    done, ratio = 1, xp.exp(turn * step)[:, None, :]
    while done < count:
        table[:, done : 2 * done] = table[:, : min(done, count - done)] * ratio
        done, ratio = 2 * done, ratio * ratio
    return table


@phasors.on_cpu
def _phasors(poles: np.ndarray, first: float, step: float, count: int) -> np.ndarray:
    table = np.empty((len(poles), count, poles.shape[1]), complex)
    _phasors_into(np.ascontiguousarray((2j * pi) * poles), float(first), step, table)
    return table


@jit
def _phasors_into(turns: np.ndarray, first: float, step: float, table: np.ndarray) -> None:
    ratios = np.empty(turns.shape[1], np.complex128)
    for row in range(len(turns)):
        for k in range(len(ratios)):
            table[row, 0, k], ratios[k] = np.exp(turns[row, k] * first), np.exp(turns[row, k] * step)
        for j in range(table.shape[1] - 1):
            for k in range(len(ratios)):
                table[row, j + 1, k] = times(table[row, j, k], ratios[k])


@phasors.on_gpu
def _phasors_on_gpu(poles: Array, first: float, step: float, count: int) -> Array:
    table = namespace(poles).empty((len(poles), count, poles.shape[1]), complex)
    launch_each("phasors", table.size, poles, first, step, count, poles.shape[1], table)
    return table


@leaf
def synthesise(amplitudes: Array, coarse: Array, fine: Array, n: int, real: bool = False) -> Array:
    """Σ c·a for (B, L, K) amplitudes: (B, L, n). Its `real` part alone is half of the work."""
    xp, (count, snapshots, lines) = namespace(amplitudes), amplitudes.shape
    scaled = (amplitudes[:, :, None, :] * coarse[:, None]).reshape(count, -1, lines)
    if real:
        scaled, fine = (xp.ascontiguousarray(part).view(float) for part in (scaled, fine.conj()))
    return (scaled @ fine.swapaxes(1, 2)).reshape(count, snapshots, -1)[..., :n]


@synthesise.on_gpu
def _synthesise_on_gpu(amplitudes: Array, coarse: Array, fine: Array, n: int, real: bool = False) -> Array:
    count, snapshots, lines = amplitudes.shape
    if lines > _MOST_FUSED_LINES:
        return synthesise.portable(amplitudes, coarse, fine, n, real)
    out = namespace(amplitudes).empty((count, snapshots, n), complex)
    sizes = snapshots, lines, coarse.shape[1], fine.shape[1], n
    launch_each("synthesise", out.size, amplitudes, coarse, fine, *sizes, out)
    return out.real if real else out


@leaf
def project(values: Array, coarse: Array, fine: Array, coarse_u: Array, fine_u: Array) -> tuple[Array, Array]:
    """Σ conj(a)·v and Σ conj(iu·a)·v for (B, L, N) values, each (B, L, K)."""
    xp, (count, snapshots, n) = namespace(values), values.shape
    height, width = len(coarse_u), len(fine_u)
    if height * width > n:
        values = xp.concatenate([values, xp.zeros((count, snapshots, height * width - n), values.dtype)], axis=2)
    lines, rows = fine.shape[2], values.reshape(count, -1, width)
    table = xp.empty((count, width, 2, lines), complex)
    xp.conjugate(fine, out=table[:, :, 0])
    xp.multiply(table[:, :, 0], fine_u[:, None], out=table[:, :, 1])
    table = table.reshape(count, width, 2 * lines)
    blocks = (rows @ table.view(rows.dtype)).view(complex).reshape(count, snapshots, height, 2, lines)
    blocks *= coarse.conj()[:, None, :, None]
    sums = xp.stack([0 * coarse_u + 1, coarse_u]) @ blocks.reshape(count, snapshots, height, 2 * lines).view(float)
    sums = sums.view(complex)
    return sums[:, :, 0, :lines], -1j * (sums[:, :, 0, lines:] + sums[:, :, 1, :lines])


@project.on_gpu
def _project_on_gpu(values: Array, coarse: Array, fine: Array, coarse_u: Array, fine_u: Array) -> tuple[Array, Array]:
    (count, snapshots, n), lines = values.shape, fine.shape[2]
    if lines > _MOST_FUSED_LINES:
        return project.portable(values, coarse, fine, coarse_u, fine_u)
    rows = RowSums(namespace(values), 2, count * snapshots * lines, n, complex)
    sizes = snapshots, lines, len(coarse_u), len(fine_u), n, rows.slices
    launch("project", rows.blocks, rows.threads, values, coarse, fine, coarse_u, fine_u, *sizes, rows.parts)
    plain, timed = rows.totals().reshape(2, count, snapshots, lines)
    return plain, timed


@leaf
def dirichlet(left: Array, right: Array, n: int, highest: int) -> list[Array]:
    """The moments over N centred samples: D(z) = sin(z/2) / sin(z/2N) and its derivatives, at z = 2π(right − left)."""
    xp = namespace(left)
    wide = xp.exp(-1j * pi * left)[..., :, None] * xp.exp(1j * pi * right)[..., None, :]
    narrow = xp.exp(-1j * pi / n * left)[..., :, None] * xp.exp(1j * pi / n * right)[..., None, :]
    same = abs(narrow.imag) < 1e-4 / n
    cosecant = 1 / xp.where(same, xp.inf, narrow.imag)
    value = xp.where(same, n * wide.real * narrow.real, wide.imag * cosecant)
    if not highest:
        return [value]
    slope = (wide.real - value * narrow.real / n) * cosecant / 2
    bend = value * xp.where(same, (1 / n**2 - 1) / 12, (1 / n**2 - 1) / 4) - narrow.real * cosecant * slope / n
    return [value, slope, bend][: highest + 1]


@dirichlet.on_cpu
def _dirichlet(left: np.ndarray, right: np.ndarray, n: int, highest: int) -> list[np.ndarray]:
    out = np.empty((min(highest, 2) + 1, *left.shape, right.shape[-1]))
    if out.size:
        left, right = (np.array(side, float, order="C").reshape(-1, side.shape[-1]) for side in (left, right))
        _dirichlet_into(left, right, n, out.reshape(len(out), -1, *out.shape[-2:]))
    return list(out)


@jit
def _dirichlet_into(left: np.ndarray, right: np.ndarray, n: int, out: np.ndarray) -> None:
    size = right.shape[1]
    turns, curve = np.empty((4, size)), 1 / n**2 - 1
    for row in range(len(left)):
        for k in range(size):
            angle = pi * right[row, k]
            turns[0, k], turns[1, k], turns[2, k], turns[3, k] = cos(angle), sin(angle), cos(angle / n), sin(angle / n)
        for j in range(left.shape[1]):
            angle = pi * left[row, j]
            a, b, c, d = cos(angle), sin(angle), cos(angle / n), sin(angle / n)
            for k in range(size):
                wide, sine = a * turns[0, k] + b * turns[1, k], a * turns[1, k] - b * turns[0, k]
                narrow, small = c * turns[2, k] + d * turns[3, k], c * turns[3, k] - d * turns[2, k]
                same = abs(small) < 1e-4 / n
                cosecant = 0.0 if same else 1 / small
                out[0, row, j, k] = value = n * wide * narrow if same else sine * cosecant
                if len(out) > 1:
                    out[1, row, j, k] = slope = (wide - value * narrow / n) * cosecant / 2
                    if len(out) > 2:
                        out[2, row, j, k] = value * curve / (12 if same else 4) - narrow * cosecant * slope / n


@dirichlet.on_gpu
def _dirichlet_on_gpu(left: Array, right: Array, n: int, highest: int) -> list[Array]:
    out = namespace(left).empty((3, *left.shape, right.shape[-1]))
    launch_each("dirichlet", out.size // 3, left, right, *out.shape[-2:], n, out)
    return [out[power] for power in range(min(highest, 2) + 1)]
