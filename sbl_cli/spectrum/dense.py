"""The E-step for any dictionary, written as the equations are. The other E-steps are tested against it."""

from __future__ import annotations

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace
from sbl_cli.devices.linalg import whitener
from sbl_cli.spectrum.step import EStep, Moments, inner, packed, squared


class DenseStep(EStep):
    """With C = LLᴴ: x = L⁻ᴴL⁻¹t, q = Φᴴx, and s holds the squared norms of the columns of L⁻¹Φ. No array is M×M."""

    def __init__(self, batch: Batch, atoms: Array) -> None:
        super().__init__(batch)
        self.atoms = atoms
        self.size = atoms.shape[1]
        self.oversample = self.size / self.n
        self.footprint = self.n * max(self.size, self.n)

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        scaled = self.atoms * self.xp.sqrt(gamma)[:, None, :]
        signal = scaled @ _adjoint(scaled)
        root = self.masked(rows, whitener(self.covariance(rows, signal, noise)))
        white = self.samples[rows] @ root.transpose(0, 2, 1)
        x = white @ root.conj()
        s = squared(root @ self.atoms).sum(axis=1)
        power = squared(self.project(x)).mean(axis=1)
        return Moments(x, packed(s, power), squared(root).sum(axis=(1, 2)), inner(white, white).mean(axis=1))

    def project(self, x: Array) -> Array:
        return (x.conj() @ self.atoms).conj()


def _adjoint(matrices: Array) -> Array:
    """A real matrix is not copied, so that NumPy sees A·Aᵀ and does half the work."""
    return (matrices.conj() if matrices.dtype.kind == "c" else matrices).transpose(0, 2, 1)


def normalised(dictionary: Array) -> tuple[Array, Array]:
    """The atoms scaled to unit mean square, in double precision, and the factor (M,) that did it: 0 for a zero atom."""
    xp = namespace(dictionary)
    atoms = dictionary.astype(complex if dictionary.dtype.kind == "c" else float)
    peak = abs(atoms).max(axis=0)
    unit = 1 / xp.where(peak > 0, peak, 1)  # first by the peak, so that no square overflows or vanishes
    atoms *= unit
    factor = (peak > 0) / xp.sqrt(xp.where(peak > 0, squared(atoms).mean(axis=0), 1))
    atoms *= factor
    return atoms, unit * factor
