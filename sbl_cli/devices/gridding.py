"""A non-uniform FFT on a GPU, by Gaussian gridding (Lee and Greengard's third type).

Strengths are spread on an even grid, which is transformed and then interpolated. Each of the two steps is a
convolution with a Gaussian, which the kernels divide out again.
"""

from __future__ import annotations

from sbl_cli.devices.arrays import Array, namespace, to_host
from sbl_cli.devices.fourier import ifft
from sbl_cli.devices.launch import launch_each

_OVERSAMPLING, _REACH = 3, 14
"""Of each step, and the grid points to each side that the Gaussian covers. common.cuh's is made for these."""

_SMALLEST = 1 << 10
"""Of the grids. Their sizes are powers of two, so that a few FFT plans serve all."""


class Gridding:
    """Sums Σ c·exp(2πi·x·s) from (B or 1, J) sources x to (B or 1, K) targets s, to about 10⁻¹⁴ of Σ|c|."""

    def __init__(self, sources: Array, targets: Array) -> None:
        xp = namespace(sources)
        self.sources, self.order, self.targets = sources, xp.argsort(sources, axis=1, kind="stable"), targets
        ends = xp.stack([end for points in (sources, targets) for end in (points.min(), points.max())])
        first, last, low, high = to_host(ends).tolist()
        covered = _OVERSAMPLING * (last - first) * (high - low) + 2 * _REACH
        self.size = max(1 << int(_OVERSAMPLING * covered).bit_length(), _SMALLEST)
        rate = (self.size / _OVERSAMPLING - 2 * _REACH) / max(last - first, 1e-100)
        self.geometry = self.size, rate, (first + last) / 2, (low + high) / 2

    def __call__(self, strengths: Array) -> Array:
        """From (B, L, J) to (B, L, K)."""
        xp, (count, snapshots, _) = namespace(strengths), strengths.shape
        grid = xp.empty((count, snapshots, self.size), complex)
        sources = self.sources, self.order, *self.sources.shape
        launch_each("spread", grid.size, strengths, snapshots, *sources, *self.geometry, grid)
        grid = ifft(grid, norm="forward", overwrite=True)
        sums = xp.empty((count, snapshots, self.targets.shape[1]), complex)
        launch_each("gather", sums.size, grid, snapshots, self.targets, *self.targets.shape, *self.geometry, sums)
        return sums
