"""The E-step for any dictionary, written as the equations are. The other E-steps are tested against it."""

from __future__ import annotations

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace
from sbl_cli.devices.linalg import whitener
from sbl_cli.spectrum.step import EStep, Moments, inner, packed, squared

_BAND = 64

_PROMISING = 5
"""An atom with γ = 0 gets its s, and so a chance to return, if its |q|² is this many times the mean."""


class DenseStep(EStep):
    """With C = LLᴴ: x = L⁻ᴴL⁻¹t, q = Φᴴx, and s holds the squared norms of the columns of L⁻¹Φ. No array is M×M.

    Atoms with γ = 0 add nothing to C, and are left out of the costly products.
    """

    def __init__(self, batch: Batch, atoms: Array) -> None:
        super().__init__(batch)
        self.by_atom = self.xp.ascontiguousarray(atoms.T)
        self.prunes = True
        self.size = atoms.shape[1]
        self.oversample = self.size / self.n
        self.footprint = self.n * max(self.size, self.n)

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        xp = self.xp
        live = xp.flatnonzero(gamma.any(axis=0))
        scaled = (self._atoms(live) * xp.sqrt(gamma[:, live])[:, :, None]).transpose(0, 2, 1)
        root = self.masked(rows, whitener(self.covariance(rows, scaled @ _adjoint(scaled), noise)))
        white = self.samples[rows] @ root.transpose(0, 2, 1)
        x = white @ root.conj()
        power = squared(self.project(x)).mean(axis=1)
        s = self._whitened_norms(root, (gamma > 0) | (power > _PROMISING * power.mean(axis=1, keepdims=True)))
        return Moments(x, packed(s, power), inner(root, root).sum(axis=1), inner(white, white).mean(axis=1))

    def _atoms(self, columns: Array) -> Array:
        """Those rows of Φᵀ."""
        return self.by_atom if len(columns) == self.size else self.by_atom[columns]

    def _whitened_norms(self, root: Array, wanted: Array) -> Array:
        """‖L⁻¹φ‖² where `wanted` (rows, M), and 0 elsewhere."""
        columns = self.xp.flatnonzero(wanted.any(axis=0))
        atoms, s = self._atoms(columns), self.xp.zeros(wanted.shape)
        for start in range(0, self.n, _BAND):  # by bands, to skip the zeros above L⁻¹'s diagonal
            stop = start + _BAND
            whitened = atoms[:, :stop] @ root[:, start:stop, :stop].transpose(0, 2, 1)
            s[:, columns] += inner(whitened, whitened)
        return s * wanted

    def project(self, x: Array) -> Array:
        return (x.conj() @ self.by_atom.T).conj()


def _adjoint(matrices: Array) -> Array:
    """A real matrix is not copied, so that NumPy sees A·Aᵀ and does half the work."""
    return (matrices.conj() if matrices.dtype.kind == "c" else matrices).transpose(0, 2, 1)


def normalised(dictionary: Array) -> tuple[Array, Array]:
    """The atoms scaled to unit mean square, in double precision, and the factor (M,) that did it: 0 for a zero atom."""
    xp = namespace(dictionary)
    atoms = dictionary.astype(complex if dictionary.dtype.kind == "c" else float)
    peak = abs(atoms).max(axis=0) if atoms.dtype.kind == "c" else xp.maximum(atoms.max(axis=0), -atoms.min(axis=0))
    unit = 1 / xp.where(peak > 0, peak, 1)  # first by the peak, so that no square overflows or vanishes
    atoms *= unit
    factor = (peak > 0) / xp.sqrt(xp.where(peak > 0, xp.einsum("nm,nm->m", atoms.conj(), atoms).real / len(atoms), 1))
    atoms *= factor
    return atoms, unit * factor
