"""CPU time at uneven times, beside prewhitening on nifty-ls and astropy where they are installed.

python -m benchmarks.uneven [STAR.npz], where the file has the arrays `time` (days) and `mag`.
"""

import resource
import sys
import time
from contextlib import suppress

import numpy as np

import sbl_cli


def sector(n):
    """Five lines at a two-minute cadence, with a gap and barycentric times."""
    rng = np.random.default_rng(0)
    days = np.delete(np.arange(n + n // 20), np.s_[n // 2 : n // 2 + n // 20]) / 720
    days += 0.004 * np.sin(2 * np.pi * days / 365.25 + 1)
    waves = np.cos(2 * np.pi * (np.outer(days, rng.uniform(1, 60, 5)) + rng.random(5)))
    return days, 100 + waves @ np.geomspace(0.2, 20, 5) + rng.normal(size=n)


def prewhiten(power_of, days, samples, top, lines):
    """Subtract the sinusoid at the highest peak, again and again."""
    frequency = np.arange(1, int(4 * top * np.ptp(days))) / (4 * np.ptp(days))
    left = samples - samples.mean()
    for _ in range(lines):
        angle = 2 * np.pi * frequency[power_of(days, left, frequency).argmax()] * days
        columns = np.c_[np.cos(angle), np.sin(angle)]
        left = left - columns @ np.linalg.lstsq(columns, left)[0]
    return lines


def peers():
    with suppress(ImportError):
        from nifty_ls import lombscargle

        yield "nifty-ls", 200, lambda t, y, f: lombscargle(t, y, fmin=f[0], fmax=f[-1], Nf=len(f), nthreads=1).power
    with suppress(ImportError):
        from astropy.timeseries import LombScargle

        yield "astropy", 20, lambda t, y, f: LombScargle(t, y).power(f, method="fast")


def ours(days, samples, **options):
    return len(sbl_cli.estimate(samples, times=days, **options).lines["frequency"])


def timed(name, work, *args, **options):
    start = time.process_time()
    lines = work(*args, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name:32}{time.process_time() - start:7.1f} s{lines:6} lines   peak so far {peak:.2f} GB", flush=True)


def main(star=None):
    timed("18,000 points", ours, *sector(18_000))
    if star:
        days, samples = (np.load(star)[name].astype(float) for name in ("time", "mag"))
        timed("the star's lines", ours, days, samples, band=(0, 24.4), spectrum=False)
        timed("with its spectrum", ours, days, samples, band=(0, 24.4))
        for name, lines, power_of in peers():
            timed(f"prewhitening on {name}", prewhiten, power_of, days - days[0], samples, 24.4, lines)
    timed("180,000 points", ours, *sector(180_000))


if __name__ == "__main__":
    main(*sys.argv[1:])
