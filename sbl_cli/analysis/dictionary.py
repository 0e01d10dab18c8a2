"""The significant atoms of any dictionary. The spectrum proposes a support, and a least-squares fit decides.

A support of K atoms costs misfit(RSS) + τ₀ + ... + τ_{K−1}. The misfit is ln RSS, or RSS/σ² where the noise is known,
and τₖ is the fall in misfit that the best of the remaining atoms reaches in noise at the false-alarm rate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.devices.linalg import product
from sbl_cli.spectrum import Spectrum
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.dense import normalised
from sbl_cli.spectrum.step import squared

_ROUNDING = 1e-22
"""The share of a signal's energy below which a residual is rounding error."""

_NOVELTY = 1e-8
"""The share of an atom's energy that must lie outside the span of the others for it to join them."""

_DISTINCT = 0.95
"""Above this share, atoms count as all distinct, which lowers the false-alarm rate by a twentieth at most."""

_COLUMNS = "index", "atom", "amplitude", "amplitude_std", "phase", "phase_std", "snr_db"


def select_atoms(
    batch: Batch, dictionary: Array, spectrum: Spectrum, *, false_alarm: float, known_noise: Array | None
) -> tuple[dict[str, Array], Array, Array]:
    """Each signal's atoms: table columns sorted by signal and atom, their weights (lines, L), and σ² (B,).

    With snapshots, `amplitude` is their RMS and `phase` is the first one's. A real weight has the phase 0 or π, with
    no error. The search runs on the host, one signal at a time.
    """
    xp = namespace(batch.samples)
    samples, mean = to_host(batch.samples), to_host(spectrum.mean)
    present = np.ones((len(samples), samples.shape[-1]), bool) if batch.present is None else to_host(batch.present)
    known = None if known_noise is None else to_host(known_noise)
    tables: dict[int, dict[str, np.ndarray]] = {}
    noise = np.empty(len(samples))
    masks, mask_of_row = np.unique(present, axis=0, return_inverse=True)
    for number, mask in enumerate(masks):
        atoms, factor = normalised(to_host(dictionary)[slice(None) if mask.all() else mask], energy=1)
        null = _Null(snapshots=samples.shape[1], real=batch.real, known=known is not None)
        penalty = null.penalties(atoms, np.flatnonzero(factor), false_alarm)
        for row in np.flatnonzero(mask_of_row.ravel() == number).tolist():
            search = _Search(atoms, samples[row][:, mask].T, penalty, None if known is None else float(known[row]))
            fit = search.best(abs(mean[row]) / np.where(factor > 0, factor, np.inf))
            noise[row] = search.noise(fit)
            tables[row] = {"index": np.full(len(fit.support), row), **_describe(fit, noise[row], factor)}
    table = {name: xp.asarray(np.concatenate([tables[row][name] for row in sorted(tables)])) for name in tables[0]}
    return {name: table[name] for name in _COLUMNS}, table["weights"], xp.asarray(noise)


class _Fit:
    """Least squares of `samples` (N, L) on the atoms in `support`.

    duals: (N, K) columns with dualsᴴ·atoms = I, so that weights = dualsᴴ·samples.
    spread: (K,) each weight's variance per unit of noise.
    """

    def __init__(self, atoms: np.ndarray, samples: np.ndarray, support: np.ndarray) -> None:
        self.support = np.sort(support)
        self.basis, triangle = np.linalg.qr(atoms[:, self.support])
        self.duals = self.basis @ np.linalg.inv(triangle).conj().T
        self.weights = self.duals.conj().T @ samples
        self.spread = squared(self.duals).sum(axis=0)
        self.residual = samples - self.basis @ (self.basis.conj().T @ samples)
        self.rss = float(squared(self.residual).sum())


class _Search:
    """The cheapest support for one signal, among `atoms` (N, M) of unit norm. `penalty[K]` is the price of K."""

    def __init__(self, atoms: np.ndarray, samples: np.ndarray, penalty: np.ndarray, known: float | None) -> None:
        self.atoms, self.samples, self.penalty, self.known = atoms, samples, penalty, known
        self.most = len(penalty) - 1
        self.least_rss = _ROUNDING * max(float(squared(samples).sum()), 1.0)

    def noise(self, fit: _Fit) -> float:
        n, snapshots = self.samples.shape
        return self.known or max(fit.rss, self.least_rss) / (snapshots * (n - len(fit.support)))

    def best(self, promise: np.ndarray) -> _Fit:
        """Start from the atoms of most `promise` (M,), then add, swap and drop atoms for as long as that helps."""
        fit = self._pruned(self._independent(promise))
        while True:
            gain, swapped = self._neighbours(fit)
            options = [swapped, self._widened(fit, gain, 1), self._widened(fit, gain, len(fit.support) // 2 + 4)]
            rivals = (self._pruned(support) for support in options if not np.array_equal(support, fit.support))
            rival = min(rivals, key=self._price, default=fit)
            if self._price(rival) >= self._price(fit) - 1e-9:
                return fit
            fit = rival

    def _cost(self, rss: float, count: int) -> float:
        rss = max(rss, self.least_rss)
        return (rss / self.known if self.known else np.log(rss)) + self.penalty[count]

    def _price(self, fit: _Fit) -> float:
        return self._cost(fit.rss, len(fit.support))

    def _independent(self, promise: np.ndarray) -> np.ndarray:
        """The most promising atoms, each discounted by how much of it the earlier ones span."""
        pool = np.argsort(-promise)[: 2 * self.most]
        pool = pool[promise[pool] > 0]
        if not len(pool):
            return pool
        triangle, order = linalg.qr(self.atoms[:, pool] * promise[pool], mode="r", pivoting=True)
        chosen = pool[order[: self.most]]
        return chosen[abs(triangle.diagonal()[: len(chosen)]) > _NOVELTY**0.25 * promise[chosen]]

    def _widened(self, fit: _Fit, gain: np.ndarray, extra: int) -> np.ndarray:
        """The support with up to `extra` atoms of the highest `gain`, less any that add no new direction."""
        new = np.argsort(-gain)[: min(extra, self.most - len(fit.support))]
        support = np.concatenate([fit.support, new[gain[new] > 0]])
        novel = squared(np.linalg.qr(self.atoms[:, support]).R.diagonal()) > _NOVELTY
        return support[novel]

    def _pruned(self, support: np.ndarray) -> _Fit:
        """Drop the least useful atom again and again, down to none, and keep the cheapest support on the way."""
        fit = _Fit(self.atoms, self.samples, support)
        covariance, weights, rss = fit.duals.conj().T @ fit.duals, fit.weights.copy(), fit.rss
        left, spread = np.ones(len(support), bool), fit.spread.copy()
        dropped = np.zeros_like(covariance)  # the covariance of the atoms left is less these rows' outer products
        best, cheapest = fit.support, self._price(fit)
        for count in reversed(range(len(support))):
            spread = np.maximum(spread, 1)  # no atom of unit norm has less
            loss = np.where(left, squared(weights).sum(axis=1) / spread, np.inf)
            weakest = loss.argmin()
            overlap = covariance[:, weakest] - dropped[count:, weakest].conj() @ dropped[count:]
            weights -= overlap[:, None] * (weights[weakest] / spread[weakest])
            dropped[count] = overlap / spread[weakest] ** 0.5
            spread -= squared(dropped[count])
            rss, left[weakest] = rss + loss[weakest], False
            cost = self._cost(rss, count)
            if cost <= cheapest:
                best, cheapest = fit.support[left], cost
            elif cost - self.penalty[count] > cheapest:  # the misfit only grows from here
                break
        return fit if len(best) == len(support) else _Fit(self.atoms, self.samples, best)

    def _neighbours(self, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
        """How far each atom (M,) would lower the RSS, and the support after the best exchange of one atom."""
        inside = fit.basis.conj().T @ self.atoms
        outside = 1 - squared(inside).sum(axis=0)
        match = product(fit.residual.conj().T, self.atoms)
        energy = squared(match).sum(axis=0)
        gain = _ratio(energy, outside)
        if not len(fit.support):
            return gain, fit.support
        # Dropping atom k frees the direction of its dual, for the residual and for every other atom.
        freed = (fit.duals / fit.spread**0.5).conj().T @ fit.basis @ inside
        lost = fit.weights / fit.spread[:, None] ** 0.5
        loss = squared(lost).sum(axis=1, keepdims=True)
        energy = energy + 2 * (freed.conj() * (lost @ match)).real + squared(freed) * loss
        profit = _ratio(energy, outside + squared(freed)) - loss
        old, new = np.unravel_index(profit.argmax(), profit.shape)
        swapped = fit.support.copy()
        if profit[old, new] > 0 and new not in swapped:
            swapped[old] = new
        return gain, swapped


def _ratio(energy: np.ndarray, outside: np.ndarray) -> np.ndarray:
    return np.where(outside > _NOVELTY, energy / np.maximum(outside, _NOVELTY), 0)


@dataclass(frozen=True)
class _Null:
    """What atoms gain in white noise alone."""

    snapshots: int
    real: bool
    known: bool

    def penalties(self, atoms: np.ndarray, live: np.ndarray, false_alarm: float) -> np.ndarray:
        """The price of 0, 1, ... atoms, up to half as many as there are samples. Those in `live` are not zero."""
        n, rivals = len(atoms), max(len(live), 1)
        taken = np.arange(min(n // 2, rivals))
        share = self._distinct_share(atoms, live, false_alarm / rivals, 32)
        if share > _DISTINCT:
            share = 1.0
        else:  # again, nearer to the threshold that will apply
            share = self._distinct_share(atoms, live, false_alarm / (rivals * share), max(32, 256 // self.snapshots))
        chance = np.minimum(false_alarm / np.maximum(share * (rivals - taken), 1), 1)
        gain = self._gain(n - taken, chance)
        return np.concatenate([[0], np.cumsum(gain if self.known else -np.log1p(-np.minimum(gain, 1 - 1e-16)))])

    def _gain(self, dimensions: Array, chance: Array) -> Array:
        """The fall in RSS that one atom exceeds with this chance: over σ² if that is known, else over the RSS."""
        parts = 0.5 if self.real else 1.0
        shape = parts * self.snapshots
        if self.known:
            return special.gammainccinv(shape, chance) / parts
        return special.betainccinv(shape, shape * (dimensions - 1), chance)

    def _distinct_share(self, atoms: np.ndarray, live: np.ndarray, chance: float, draws: int) -> float:
        """P(some atom passes a threshold) / ΣP(each does), where each has that `chance`: below 1 if atoms are alike.

        It is the mean of 1/(atoms that pass), over noise that is drawn so that one chosen atom does. Where that would
        be slow or the noise does not suit the atoms, 1 is returned, which errs towards fewer false alarms.
        """
        n = len(atoms)
        if self.snapshots > 32 or (self.real and atoms.dtype.kind == "c") or n < 2 or not len(live):
            return 1.0
        rng = np.random.default_rng(0)
        shape = draws, self.snapshots, n
        noise = rng.normal(size=shape) if self.real else rng.normal(scale=0.5**0.5, size=(*shape, 2)) @ [1, 1j]
        chosen = atoms[:, rng.choice(live, draws)].T[:, None, :]
        along = (noise * chosen.conj()).sum(axis=2, keepdims=True) * chosen
        across = noise - along
        gain = self._gain(n, chance * (1 - rng.random((draws, 1, 1))))
        if not self.known:
            across *= np.sqrt((1 - gain) / squared(across).sum(axis=(1, 2), keepdims=True))
        noise = across + along * np.sqrt(gain / squared(along).sum(axis=(1, 2), keepdims=True))
        gains = squared(product(noise.reshape(-1, n).conj(), atoms)).reshape(draws, self.snapshots, -1).sum(axis=1)
        return float(np.mean(1 / np.maximum((gains > self._gain(n, chance)).sum(axis=1), 1)))


def _describe(fit: _Fit, noise: float, factor: np.ndarray) -> dict[str, np.ndarray]:
    """A fit's table columns and weights, for the atoms as they were before `factor` gave them unit norm."""
    snapshots, real = fit.weights.shape[1], fit.weights.dtype.kind == "f"
    variance = noise * fit.spread
    power = squared(fit.weights).mean(axis=1)
    power = np.maximum(power - variance * (1 - 1 / snapshots), power / snapshots)  # noise adds to a mean square
    deviation = np.sqrt(variance if real else variance / 2)
    # The second term is the scatter of that noise power, which matters for weak atoms in many snapshots.
    scatter = np.sqrt((1 + (1 - 1 / snapshots) * variance / (2 * power)) / snapshots)
    first, scale = fit.weights[:, 0], factor[fit.support]
    return {
        "atom": fit.support,
        "amplitude": np.sqrt(power) * scale,
        "amplitude_std": deviation * scatter * scale,
        "phase": np.angle(first),
        "phase_std": np.zeros(len(first)) if real else deviation / np.maximum(abs(first), deviation / np.pi),
        "snr_db": 10 * np.log10(power / noise),
        "weights": (fit.weights * scale[:, None]).astype(complex),
    }
