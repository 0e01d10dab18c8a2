"""Error bars, from the Fisher information at the fit."""

from __future__ import annotations

from sbl_cli.devices import Array
from sbl_cli.frozen import frozen
from sbl_cli.lines.fitting.fit import Fit
from sbl_cli.lines.fitting.normal import Normal, adjoint, diagonal
from sbl_cli.lines.model.problem import Problem

_SAMPLES_PER_SNAPSHOT = 8
"""From which the inverse of their covariance is known to about a third."""


@frozen
class Spread:
    """(B, K) variances for a noise level of 1.

    amplitude: of the RMS over snapshots, relative to it. phase: of the first snapshot.
    power: what noise adds to the mean of |c|² over snapshots.
    """

    amplitude: Array
    phase: Array
    power: Array


def spread(problem: Problem, fit: Fit, amplitude_at: Array, phase_at: float) -> Spread:
    """Of the amplitudes at the (B, K) times u = `amplitude_at`, and the phases at u = `phase_at`.

    An amplitude's error is that of a fit with the lines' parameters known, plus an independent part that their
    errors bring: through the other lines, and over the time from u = 0.
    """
    xp, amplitudes = problem.xp, fit.amplitudes
    normal = Normal(problem, fit.lines)
    covariance = xp.linalg.inv(fit.curvature) / 2
    directions = normal.directions(amplitudes)
    kinds, slopes, width = directions.shape[4:]
    parts = 2 if problem.real else 1
    power = xp.maximum(abs(amplitudes) ** 2, 1e-300)
    first = xp.arange(amplitudes.shape[1])[:, None] == 0
    xx, xy, yy = normal.own_inverse()

    def variance(probe: Array, own: list[Array]) -> Array:
        """Of Σ Re(conj(probe)·δc) over snapshots, plus Σ own[p]·δθ[p] over the line's own angular parameters."""
        direct = (probe.real**2 * xx + 2 * probe.real * probe.imag * xy + probe.imag**2 * yy).sum(axis=1) / 2
        outer = normal.rows(probe).conj().swapaxes(-1, -2) @ directions.reshape(*directions.shape[:4], -1)
        outer = outer.reshape(*outer.shape[:4], kinds, slopes * width)
        terms = (outer * normal.coupling[:, :, :, :, None]).real
        through = -terms.reshape(*terms.shape[:3], parts, width, kinds, slopes, width).sum(axis=(2, 3, 6))
        through += xp.eye(width)[:, None] * normal.windows.gather(xp.stack(own[:kinds], axis=1))[:, :, None]
        through = through.reshape(*through.shape[:3], -1)
        return abs(direct + normal.windows.scatter(((through @ covariance) * through).sum(axis=-1)))

    zero = 0 * amplitude_at
    return Spread(
        amplitude=variance(amplitudes / power.sum(axis=1, keepdims=True), [zero, -amplitude_at, zero]),
        phase=variance(
            1j * amplitudes * first / power, [zero + phase_at, zero, zero + phase_at * (phase_at / 2 - problem.middle)]
        ),
        power=(xx + yy).mean(axis=1) / 2,
    )


def shared_noise(problem: Problem, fit: Fit, residual: Array, white: Array) -> tuple[Array, Array]:
    """(B, K) each: for noise that snapshots share or have unequally, the factors on a line's gain and on its variances.

    They are 1 unless the noise fails John's test of sphericity, whose statistic for L like snapshots is L + 1 ± 2.
    Noise that is not `white` can fail it by chance, and keeps its error bars.
    """
    xp, snapshots = problem.xp, problem.snapshots
    ones = xp.ones(fit.losses.shape)
    if snapshots == 1 or problem.length < _SAMPLES_PER_SNAPSHOT * snapshots:
        return ones, ones
    covariance = problem.weighted(residual) @ adjoint(residual)
    covariance /= diagonal(covariance).real.mean(axis=1)[:, None, None] + 1e-300
    covariance = covariance + 1e-9 * xp.eye(snapshots)
    excess = ((abs(covariance) ** 2).sum(axis=(1, 2)) / snapshots - 1) * (problem.count - 2 * fit.size)
    unlike = (excess > snapshots + 1 + 4 * 2)[:, None]
    direction = fit.amplitudes / xp.sqrt((abs(fit.amplitudes) ** 2).sum(axis=1, keepdims=True) + 1e-300)
    gain, variance = (
        (direction.conj() * (matrix @ direction)).real.sum(axis=1) for matrix in (xp.linalg.inv(covariance), covariance)
    )
    gain = gain * (1 - 2 * snapshots / problem.length)  # the inverse of an estimate is too large, and has heavy tails
    return xp.where(unlike, xp.minimum(gain, 1), 1), xp.where(unlike & white[:, None], variance, 1)
