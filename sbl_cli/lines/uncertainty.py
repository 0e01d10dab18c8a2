"""Error bars, from the Fisher information at the fit and the noise near each line."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi

from sbl_cli.devices import Array
from sbl_cli.lines.fit import Fit
from sbl_cli.lines.normal import Normal, diagonal, poles_from
from sbl_cli.lines.problem import Problem


@dataclass(frozen=True)
class Spread:
    """(B, K) variances for a noise level of 1.

    frequency, decay: of the pole's parts, in bins. amplitude: of the RMS over snapshots, relative to it.
    phase: of the first snapshot. power: what noise adds to the mean of |c|² over snapshots.
    """

    frequency: Array
    decay: Array
    amplitude: Array
    phase: Array
    power: Array


def spread(problem: Problem, fit: Fit, reference: float) -> Spread:
    """Amplitude and phase are those at time u = `reference`.

    An amplitude's error is that of a fit with the poles known, plus an independent part that the poles' errors
    bring: through the other lines, and over the time to the reference.
    """
    xp, amplitudes = problem.xp, fit.amplitudes
    normal = Normal(problem, fit.poles)
    windows, width = normal.windows, normal.poles.shape[-1]
    covariance = xp.linalg.inv(fit.curvature) / 2
    own = poles_from(problem, windows, abs(diagonal(covariance))) / (2 * pi) ** 2
    directions = normal.directions(amplitudes)
    kinds, parts = directions.shape[4:6]
    coupling = normal.coupling.reshape(*normal.coupling.shape[:4], parts, width)
    power = xp.maximum(abs(amplitudes) ** 2, 1e-300)
    first = xp.arange(amplitudes.shape[1])[:, None] == 0
    xx, xy, yy = normal.own_inverse()

    def variance(probe: Array, own_pole: complex) -> Array:
        """Of Σ Re(conj(probe)·δc) over snapshots, plus Re(own_pole·δθ) for the line's own angular pole θ."""
        direct = (probe.real**2 * xx + 2 * probe.real * probe.imag * xy + probe.imag**2 * yy).sum(axis=1) / 2
        flat = directions.reshape(*directions.shape[:4], -1)
        outer = normal.rows(probe).conj().swapaxes(-1, -2) @ flat
        terms = (outer.reshape(*outer.shape[:4], kinds, parts, width) * coupling[:, :, :, :, None]).real
        through = -terms.reshape(*terms.shape[:3], parts, width, kinds, parts, width).sum(axis=(2, 3, 6))
        through += xp.eye(width)[:, None, :] * xp.asarray([own_pole.real, -own_pole.imag][:kinds])[:, None]
        through = through.reshape(*through.shape[:3], -1)
        return abs(direct + windows.scatter(((through @ covariance) * through).sum(axis=-1)))

    return Spread(
        frequency=own.real,
        decay=own.imag,
        amplitude=variance(amplitudes / power.sum(axis=1, keepdims=True), 1j * reference),
        phase=variance(1j * amplitudes * first / power, complex(reference)),
        power=(xx + yy).mean(axis=1) / 2,
    )
