"""The EM loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sbl_cli.batch import Batch
from sbl_cli.devices import Array, namespace


@dataclass(frozen=True)
class Spectrum:
    mean: Array
    gamma: Array
    noise: Array
    iterations: Array
    converged: Array
    variance: Array | None = None


def solve(
    batch: Batch,
    *,
    tol: float,
    max_iter: int,
    plain: bool,
    init_gamma: Array | None,
    init_noise: Array | None,
    known_noise: Array | None,
    dictionary: Array | None = None,
    on_iteration: Callable[[int], None] | None = None,
) -> Spectrum:
    """EM for evenly sampled signals without gaps."""
    xp = namespace(batch.samples)
    count, snapshots, n = batch.samples.shape
    m = batch.grid.size
    floor = 1e-13 * n
    gamma = xp.ones((count, m)) * (0.5 / m if init_gamma is None else init_gamma[:, None])
    start = known_noise if known_noise is not None else init_noise
    noise = xp.maximum(xp.full(count, 0.5) if start is None else start, floor)
    out = Spectrum(
        xp.zeros((count, m), complex), gamma.copy(), noise.copy(), xp.zeros(count, int), xp.zeros(count, bool)
    )
    rows, last, lag = xp.arange(count), xp.zeros(count), xp.arange(n)
    for iteration in range(1, max_iter + 1):
        column = xp.fft.rfft(gamma).conj()[:, :n] if m >= 2 * n else m * xp.fft.ifft(gamma)[:, :n]
        column[:, 0] += noise
        a, error = xp.zeros_like(column), column[:, 0].real.copy()
        a[:, 0] = 1
        for k in range(1, n):
            reflection = -xp.einsum("bj,bj->b", a[:, :k], column[:, k:0:-1]) / error
            a[:, 1 : k + 1] += reflection[:, None] * a[:, k - 1 :: -1].conj()
            error *= 1 - abs(reflection) ** 2
        fa = xp.fft.fft(a, 2 * n)
        fb = xp.fft.fft(xp.concatenate([0 * a[:, :1], a[:, :0:-1].conj()], axis=1), 2 * n)
        ft = xp.fft.fft(batch.samples[rows], 2 * n)
        u, v = (f[:, None] * xp.fft.fft(xp.fft.ifft(f[:, None].conj() * ft)[..., :n], 2 * n) for f in (fa, fb))
        x = xp.fft.ifft(u - v)[..., :n] / error[:, None, None]
        r = xp.fft.ifft((fa.conj() * xp.fft.fft((n - 2 * lag) * a, 2 * n)).real)[:, :n] / error[:, None]
        s = xp.maximum(2 * xp.fft.fft(r, m).real - r[:, :1].real, 1e-300)
        q = xp.fft.fft(x, m)
        power = (abs(q) ** 2).mean(axis=1)
        d, used = gamma * (power - s), (gamma * s).sum(axis=1)
        e = xp.maximum((noise * (abs(x) ** 2).mean(axis=1).sum(axis=1) + used) / n, floor / noise) - 1
        e = e if known_noise is None else 0 * e
        gain = ((d * d).sum(axis=1) / n + e * e) * snapshots * m / (16 * n)
        done = (gain < tol) & (gain < last) & (iteration > 3)
        out.mean[rows] = gamma * (q[:, 0] if snapshots == 1 else xp.sqrt(power))
        out.gamma[rows], out.noise[rows], out.iterations[rows], out.converged[rows] = gamma, noise, iteration, done
        cap = 1 if plain else m / n
        gamma = gamma * xp.maximum(1 + d / xp.clip(gamma * s, 1 / cap, 1), 0 if plain else 0.05)
        noise = xp.maximum(noise * xp.maximum(1 + e / xp.clip(1 - used / n, 1 / cap, 1), 0 if plain else 0.05), floor)
        if on_iteration:
            on_iteration(iteration)
        rows, gamma, noise, last = rows[~done], gamma[~done], noise[~done], gain[~done]
        if not len(rows):
            break
    return out
