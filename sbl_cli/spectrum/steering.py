"""What EM decides for each signal after a step: its next σ², its over-relaxation, and whether it has converged."""

from __future__ import annotations

from typing import NamedTuple

from sbl_cli.devices import Array, namespace
from sbl_cli.devices.fusion import fused


class Course(NamedTuple):
    """Where B signals stand before a step. Each field is (B,)."""

    noise: Array
    reach: Array  # the cap on the over-relaxation η
    used: Array  # samples present
    boldness: Array  # the share of the full over-relaxation that is in use
    travelled: Array  # how far γ has moved from its flat start
    total: Array  # Σγ
    previous_noise: Array
    previous_misfit: Array
    previous_slopes: Array
    converged: Array  # at the previous step


class Sums(NamedTuple):
    """What a step measured, each (B,): the five sums of `update_gamma`, and three of the `Moments`."""

    slopes: Array
    strides: Array
    shares: Array
    growth: Array
    total: Array
    misfit: Array
    trace: Array
    energy: Array  # the mean of ‖x‖² over snapshots


class Rules(NamedTuple):
    """The constants of a run. `size`, `copies`, `floor` and `oversample` are the E-step's."""

    tol: float
    relaxation: float  # the multiple of the usual over-relaxation: 0 for plain EM
    least: float  # the most that a step may shrink a variance
    learns_noise: float  # 1 or 0
    snapshots: float
    size: float
    copies: float
    floor: float
    oversample: float


def begin(total: Array, noise: Array, used: Array, rules: Rules) -> Course:
    """At a flat γ whose sum is `total`."""
    xp = namespace(total)
    zeros, noise = xp.zeros(len(total)), xp.maximum(noise, rules.floor * xp.maximum(total, 1))
    reach = _reach(used * total / (total + noise / rules.copies), used, 1.0, rules)
    return Course(noise, reach, used, zeros + 1, zeros, total, noise, zeros + xp.inf, zeros, zeros > 0)


@fused
def steer(course: Course, sums: Sums, rules: Rules) -> Course:
    xp, used, noise = namespace(course.noise), course.used, course.noise

    # log det C is concave, so its tangent here bounds the last step's change of log evidence from above.
    tangent = rules.copies * sums.growth + sums.trace * (noise - course.previous_noise)
    lost = course.previous_misfit - sums.misfit - tangent < -rules.tol
    boldness = xp.where(lost, course.boldness / 2, course.boldness)

    floor, per_sample = rules.floor * xp.maximum(sums.total, 1.0), noise / used
    slope = per_sample * (sums.energy - sums.trace) * rules.learns_noise  # e = σ²′/σ² − 1
    stride = slope / xp.minimum(xp.maximum(per_sample * sums.trace, 1 / course.reach), 1.0)
    next_noise = xp.maximum(noise * xp.maximum(1 + stride, rules.least), floor)
    slope = xp.maximum(slope, xp.minimum(floor / noise - 1, 0.0))

    gain = (rules.copies * sums.slopes / used + slope * slope) * (rules.oversample / 16 * rules.snapshots)
    # The gain is small at the flat start too, and while a tiny γ grows towards the data.
    emerged = (sums.shares >= 1) | (sums.total <= 1.01 * course.total)
    past_peak = (course.travelled >= 1) & (sums.slopes <= course.previous_slopes) & emerged
    stationary = sums.slopes * (1e3 * rules.size * rules.snapshots) <= sums.shares * sums.shares  # |q|² = s everywhere
    return Course(
        noise=next_noise,
        reach=_reach(rules.copies * sums.shares, used, boldness, rules),
        used=used,
        boldness=boldness,
        travelled=course.travelled + xp.sqrt(sums.strides * (rules.snapshots / rules.size)),
        total=sums.total,
        previous_noise=noise,
        previous_misfit=sums.misfit,
        previous_slopes=sums.slopes,
        converged=(gain < rules.tol) & (past_peak | stationary),
    )


def _reach(shares: Array, used: Array, boldness: Array, rules: Rules) -> Array:
    """1/(γs) for an average atom, given Σγs, so that a small γ moves as fast as the default start does."""
    xp, atoms = namespace(shares), rules.size * rules.copies
    return xp.maximum(boldness * (rules.relaxation * atoms) / xp.minimum(xp.maximum(2 * shares, 1e-200), used), 1.0)
