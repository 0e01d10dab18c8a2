"""The sums that give the likelihood of z, and its slopes, where the covariance is C = B + s·N + A·diag(γ)·Aᴴ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sbl_cli.devices import Array, jit, leaf, namespace
from sbl_cli.devices.loops import products, transpose, whitener
from sbl_cli.lines.fitting.normal import adjoint, diagonal
from sbl_cli.spectrum.step import squared

_RIDGE = 1e-14
"""Of C's trace. It keeps C invertible."""


class Model(NamedTuple):
    """values: (T, G, L, D) z. base, noise: (T, G, D, D) B and N. atoms: (T, G, D, M) A, where M may be 0."""

    values: Array
    base: Array
    noise: Array
    atoms: Array

    def parted(self) -> Model:
        """With G = 2 for a real signal whose cosines and sines do not mix, which is a quarter of the work."""
        xp, (_, groups, size, count) = namespace(self.values), self.atoms.shape
        half = size // 2
        if groups > 1 or self.values.dtype.kind == "c":
            return self
        if any(bool(part[..., :half, part.shape[-1] // 2 :].any()) for part in self[1:]):
            return self
        rows, columns = (slice(half), slice(half, None)), (slice(count // 2), slice(count // 2, None))
        halves = [
            (self.values[..., own], self.base[..., own, own], self.noise[..., own, own], self.atoms[..., own, atoms])
            for own, atoms in zip(rows, columns, strict=True)
        ]
        return Model(*(xp.concatenate(pair, axis=1) for pair in zip(*halves, strict=True)))


def joined(inverse: Array, whitened: Array) -> tuple[Array, Array]:
    """Those of a `parted` model, as the whole one has them."""
    xp, half = namespace(inverse), inverse.shape[-1]
    whole = xp.zeros((len(inverse), 1, 2 * half, 2 * half))
    whole[:, 0, :half, :half], whole[:, 0, half:, half:] = inverse[:, 0], inverse[:, 1]
    return whole, xp.concatenate([whitened[:, :1], whitened[:, 1:]], axis=-1)


class Sums(NamedTuple):
    """inverse: of C. whitened: C⁻¹z, as rows. logs: (T,) ln det C, or infinity where rounding has spoilt C.

    misfit: (T,) zᴴC⁻¹z. For noise, and then for each of the P changes C′ that the `rises` of ln γ make:
    seen, expected: (T, 1 + P) zᴴC⁻¹C′C⁻¹z, and tr C⁻¹C′. information: (T, P, P) tr C⁻¹C′C⁻¹C″.
    """

    inverse: Array
    whitened: Array
    logs: Array
    misfit: Array
    seen: Array
    expected: Array
    information: Array


@leaf
def sums(rows: Array, model: Model, scale: Array, variances: Array, rises: Array) -> Sums:
    """For T ascending rows of the model. scale: (T,) s. variances: (T, M) γ. rises: (T, P, M), where P may be 0."""
    xp = namespace(rows)
    values, base, noise, atoms = model if len(rows) == len(model.base) else (part[rows] for part in model)
    noise = noise * scale[:, None, None, None]
    covariance = base + noise
    if atoms.size:
        atoms = atoms * xp.sqrt(variances)[:, None, None]
        covariance = covariance + atoms @ adjoint(atoms)
    diagonal(covariance)[...] += _RIDGE * diagonal(covariance).real.sum(axis=-1, keepdims=True)
    inverse, logs = xp.linalg.inv(covariance), xp.linalg.slogdet(covariance)[1].sum(axis=1)
    whitened = values @ inverse.swapaxes(-1, -2)
    misfit = (values.conj() * whitened).real.sum(axis=(1, 2, 3))
    logs = xp.where((diagonal(inverse).real > 0).all(axis=(1, 2)) & (misfit > 0), logs, xp.inf)
    (seen, expected), information = xp.empty((2, len(rows), 1 + rises.shape[1])), xp.zeros((len(rows), 0, 0))
    seen[:, 0] = (whitened.conj() * (whitened @ noise.swapaxes(-1, -2))).real.sum(axis=(1, 2, 3))
    expected[:, 0] = (inverse * noise.conj()).real.sum(axis=(1, 2, 3))
    if rises.size:
        overlaps = adjoint(atoms) @ (inverse @ atoms)
        seen[:, 1:] = (rises * squared(whitened @ atoms.conj()).sum(axis=(1, 2))[:, None]).sum(axis=-1)
        expected[:, 1:] = (rises * diagonal(overlaps).real.sum(axis=1)[:, None]).sum(axis=-1)
        information = rises @ squared(overlaps).sum(axis=1) @ rises.swapaxes(1, 2)
    return Sums(inverse, whitened, logs, misfit, seen, expected, information)


@sums.on_cpu
def _sums(rows: np.ndarray, model: Model, scale: np.ndarray, variances: np.ndarray, rises: np.ndarray) -> Sums:
    """For a real C, under which the real and imaginary parts of z are alike."""
    if any(part.dtype.kind == "c" for part in model[1:]):
        return sums.portable(rows, model, scale, variances, rises)
    values, changes = model.values[rows], rises.shape[1]
    (count, groups, snapshots, size), is_complex = values.shape, values.dtype.kind == "c"
    parts = np.ascontiguousarray(np.concatenate([values.real, values.imag], axis=2) if is_complex else values)
    inverse, scalars = np.empty((count, groups, size, size)), np.zeros((2, count))
    slopes, information = np.zeros((2, count, 1 + changes)), np.zeros((count, changes, changes))
    base, noise, atoms, variances, rises = map(np.ascontiguousarray, (*model[1:], variances, rises))
    _sums_into(rows, base, noise, atoms, scale, variances, rises, parts, inverse, scalars, slopes, information)
    whitened = parts[:, :, :snapshots] + 1j * parts[:, :, snapshots:] if is_complex else parts
    return Sums(inverse, whitened, scalars[0], scalars[1], slopes[0], slopes[1], information)


@jit
def _sums_into(
    rows: np.ndarray,
    base: np.ndarray,
    noise: np.ndarray,
    atoms: np.ndarray,
    scale: np.ndarray,
    variances: np.ndarray,
    rises: np.ndarray,
    values: np.ndarray,
    inverse: np.ndarray,
    scalars: np.ndarray,
    slopes: np.ndarray,
    information: np.ndarray,
) -> None:
    """The `values` are overwritten with C⁻¹z. scalars: the logs and the misfit. slopes: what is seen, and expected."""
    (_, groups, snapshots, size), (_, changes, count) = values.shape, rises.shape
    work, root, turned = np.empty((size, 2 * size)), np.empty((size, size)), np.empty((size, size))
    scaled, columns, white = np.empty((size, count)), np.empty((count, size)), np.empty((count, size))
    once, spread, shown = np.empty((snapshots, size)), np.empty((snapshots, size)), np.empty((snapshots, count))
    overlaps, weights = np.zeros((count, count)), np.empty(count)
    halves, mixed = np.empty((changes, count)), np.empty((changes, changes))
    for item in range(len(rows) * groups):
        t, g = divmod(item, groups)
        row, trace = rows[t], 0.0
        for m in range(count):
            weights[m] = np.sqrt(variances[t, m])
        for i in range(size):
            for m in range(count):
                scaled[i, m] = atoms[row, g, i, m] * weights[m]
        products(scaled, scaled, work)
        for i in range(size):
            for j in range(np.uint64(i), np.uint64(size)):
                work[i, j] += base[row, g, i, j] + scale[t] * noise[row, g, i, j]
            trace += work[i, i]
        for i in range(size):
            work[i, i] += _RIDGE * trace
        scalars[0, t] += whitener(work, root)
        transpose(root, turned)
        products(turned, turned, inverse[t, g])
        products(values[t, g], root, once)
        products(once, turned, values[t, g])
        products(values[t, g], noise[row, g], spread)
        misfit = seen = expected = 0.0
        for i in range(size):
            for j in range(i):
                inverse[t, g, i, j] = inverse[t, g, j, i]
            for j in range(size):
                expected += inverse[t, g, i, j] * noise[row, g, i, j]
            for s in range(snapshots):
                misfit, seen = misfit + once[s, i] ** 2, seen + values[t, g, s, i] * spread[s, i]
        scalars[1, t] += misfit
        slopes[0, t, 0] += scale[t] * seen
        slopes[1, t, 0] += scale[t] * expected
        if not changes:
            continue
        transpose(scaled, columns)
        products(columns, root, white)
        products(white, white, overlaps)
        products(once, white, shown)
        for m in range(count):
            for p in range(changes):
                slopes[1, t, 1 + p] += rises[t, p, m] * overlaps[m, m]
                for s in range(snapshots):
                    slopes[0, t, 1 + p] += rises[t, p, m] * shown[s, m] ** 2
            for k in range(np.uint64(m), np.uint64(count)):
                overlaps[m, k] *= overlaps[m, k]
            for k in range(m - m % 3, m):  # what `products` left under the diagonal
                overlaps[m, k] = 0
            overlaps[m, m] /= 2
        products(rises[t], overlaps, halves)
        products(rises[t], halves, mixed)
        for p in range(changes):
            for q in range(changes):
                information[t, p, q] += mixed[p, q] + mixed[q, p]
