"""Seeded signals with known lines. Frequencies are in bins."""

import numpy as np
from scipy.signal import butter, lfilter, sosfilt

from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import STEADY
from sbl_cli.spectrum.batch import Grid


def problem_of(samples, *, weights=None, times=None):
    count, snapshots, n = samples.shape
    return Problem(
        samples=samples,
        weights=weights,
        times=times,
        grid=Grid(0, 1 / (16 * n), 16 * n),
        shape=STEADY,
        snapshots=snapshots,
        false_alarm=0.01,
        count=np.full(count, float(n)),
        mass=np.full(count, float(n) if weights is None else weights.sum(axis=2).mean()),
        span=float(n),
        known_noise=None,
        quantum=np.zeros(count),
    )


def noise(rng, shape, real=False):
    """Of unit variance."""
    return rng.normal(size=shape) if real else rng.normal(scale=0.5**0.5, size=(*shape, 2)) @ [1, 1j]


def coloured(rng, count, n, denominator, real=False):
    return lfilter([1], denominator, noise(rng, (count, 2 * n), real))[:, n:]


def rumble(rng, count, n):
    """Real noise between 0.002 and 0.004 of the sample rate, with steep skirts."""
    return sosfilt(butter(4, [0.004, 0.008], "bandpass", output="sos"), noise(rng, (count, n + 8192), True))[:, -n:]


def tones(n, bins, amplitudes=1.0, phases=0.0, real=False, decay=0.0, times=None):
    """The sum over the last axis of `bins`, `amplitudes` and `phases`; `decay` is in e-foldings over N samples."""
    bins, weights = np.broadcast_arrays(np.atleast_1d(bins), amplitudes * np.exp(1j * np.asarray(phases)))
    times = np.arange(n) if times is None else times - times.min()
    total = (weights[..., None] * np.exp((2j * np.pi * bins[..., None] - decay) * times / n)).sum(axis=-2)
    return total.real if real else total


def wandering(rng, count, bins, n=512):
    """Unit tones at zero frequency whose frequency walks about it by that many bins RMS."""
    walk = rng.normal(size=(count, n)).cumsum(axis=1)
    walk -= walk.mean(axis=1, keepdims=True)
    return np.exp(2j * np.pi * (walk * bins / walk.std(axis=1, keepdims=True)).cumsum(axis=1) / n)


def resonances(rng, count, width, n=512):
    pole = np.exp(-np.pi * width / n)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], noise(rng, (count, 4 * n)))[:, -n:]


def orbit(n):
    """A steady cadence with a gap, seen from a moving platform."""
    ticks = np.delete(np.arange(n + n // 10), np.s_[n // 2 : n // 2 + n // 10])
    return ticks + 0.1 * np.sin(ticks * 9 / n)


def spaced(rng, n, count, gap):
    """Ascending bins within the complex band, at least `gap` apart around it."""
    return np.sort(rng.random(count)) * (n - (count + 1) * gap) + gap * np.arange(1, count + 1) - n / 2


def counts(result):
    return np.bincount(result.lines["index"], minlength=result.count)


def complete(result, lines):
    """Which signals have that many lines, and their columns as (signals, lines) arrays."""
    whole = counts(result) == lines
    kept = whole[result.lines["index"]]
    return whole, {name: column[kept].reshape(-1, lines) for name, column in result.lines.items()}


def share_right(result, bins, n, within):
    """The share of signals whose lines are the (signals, K) or (K,) `bins`, each to within that many."""
    whole, found = complete(result, np.shape(bins)[-1])
    truth = np.broadcast_to(bins, (result.count, np.shape(bins)[-1]))[whole]
    return (abs(found["frequency"] * n - truth) < within).all(axis=1).sum() / result.count
