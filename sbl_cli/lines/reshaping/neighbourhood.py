"""The evidence for descriptions of a few dozen DFT values.

Any subset z of the DFT values has an exact Gaussian likelihood, leakage, gaps and weights included. Its covariance is

    C = σ²·N + Σ γ·d·dᴴ

where N is that of the noise, and each atom of a line or a hump has a column d of DFT values and a variance γ. The log
evidence is −ln det C − zᴴC⁻¹z. Parameters are fitted by Fisher scoring and integrated out by Laplace's method.
Phases refer to the middle of the record, which makes C real for steady atoms under even weights or the taper.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import pi

from sbl_cli.devices import Array, namespace
from sbl_cli.frozen import frozen
from sbl_cli.lines.evidence import broad, score
from sbl_cli.lines.fitting.moments import Products, amplitudes_of, coefficients, each_column
from sbl_cli.lines.fitting.normal import adjoint, diagonal
from sbl_cli.lines.model.lineset import Columns
from sbl_cli.lines.model.problem import Problem
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS, STEADY
from sbl_cli.lines.reshaping.gaussian import Model
from sbl_cli.lines.reshaping.likelihood import Likelihood, Point
from sbl_cli.spectrum.step import squared

Part = tuple[Array, Array, Array | None]
"""(T, K, P) atoms, their (T, L, K) amplitudes, and the (T, K) variances of those of a hump."""

_DEPTH = 1e-12
"""The least variance over the energy of z."""

_PROHIBITIVE = 100.0
"""Nats for a line that only bends an offset. It fits a parabola exactly, with amplitudes that mean nothing."""

_DOF = 25.0
"""How well the level in a neighbourhood is known: by its bins, less those that components fill."""


@frozen
class Local(Columns):
    """Lines in T neighbourhoods. lines: (T, K, 3). amplitudes: (T, L, K), at the first sample.

    required: (T, K) part of the description. optional: part of it where they are significant.
    """

    lines: Array
    amplitudes: Array
    required: Array
    optional: Array

    def beside(self, lines: Array | None, amplitudes: Array | None) -> Local:
        """With those lines required too."""
        if lines is None:
            return self
        xp = namespace(lines)
        new = xp.ones(lines.shape[:2], bool)
        pairs = (
            (self.lines, lines, 1),
            (self.amplitudes, amplitudes, 2),
            (self.required, new, 1),
            (self.optional, ~new, 1),
        )
        return Local(*(xp.concatenate([old, added], axis=axis) for old, added, axis in pairs))


@frozen
class Verdict(Columns):
    """score: (T,). kept: (T, K) the lines in the description. noise: (T,) its level.

    For a hump, the rest is as in `Humps`, and `missing` (T, 2) has the frequency and gain of the likeliest line more.
    """

    score: Array
    kept: Array
    noise: Array
    parameters: Array
    dof: Array
    price: Array
    variances: Array
    amplitudes: Array
    missing: Array

    def humps(self, row: Array, middle: Array, window: int) -> broad.Humps:
        xp = namespace(row)
        atoms = middle[:, None] + xp.asarray(broad.offsets(window)[0]), self.variances, self.amplitudes
        filled = (xp.concatenate([part, 0 * part[..., : broad.ATOMS - part.shape[-1]]], axis=-1) for part in atoms)
        return broad.Humps(row, middle, self.parameters, 0 * middle + window, self.noise, self.dof, self.price, *filled)


@frozen
class Neighbourhood:
    """T windows around `middle`, of which the whole `bins` have distinct values.

    Matrices are (T, G, D, D) and z is (T, G, L / G, D), in the columns of `Products`.
    level: (T,) the median level of N. fixed: the covariance of what no description changes. own: that of the humps
    that a rival would replace. scale: an amplitude here over the signal's. surcharge: (T,) as in `Region`.
    """

    problem: Problem
    scale: float
    window: int
    middle: Array
    bins: Array
    values: Array
    noise: Array
    level: Array
    fixed: Array
    own: Array
    surcharge: Array

    @classmethod
    def of(
        cls,
        problem: Problem,
        bins: Array,
        sums: Array,
        level: Array,
        parts: Sequence[Part],
        surcharge: Array,
        *,
        one_sided: bool,
    ) -> Neighbourhood:
        """sums: (T, L, bins) the residual's, as `Survey.sums_at` gives them. level: (T, bins) the noise floor.

        parts: the lines, the humps that may be replaced, and those that stay. They are added to the residual.
        one_sided: leave out a real signal's mirror images. Its positive half is then a complex signal, which is half
        of the work. The error is what a far image leaks of the difference between two descriptions.
        """
        problem, xp = replace(problem, centred=True), problem.xp
        middle, window, median = bins[:, bins.shape[1] // 2], bins.shape[1], xp.median(level, axis=1)
        if problem.real:  # the values below zero frequency mirror those above it
            first = min(max(-int(bins[:, 0].max()), 0), window // 2)
            bins, sums, level = bins[:, first:], sums[..., first:], level[:, first:]
        lines, scale = bins[..., None], 0.5 if one_sided else 1.0
        sums = sums * problem.to_middle(bins)[:, None]
        if one_sided:
            problem = problem.with_samples(xp.broadcast_to(xp.zeros(1, complex), problem.samples.shape))
        gram = _products(problem, bins, lines, 0)(0, 0)[:, 0]
        root = xp.sqrt(each_column(problem, level * problem.per_sample))[:, None]
        values, covariances = _as_rows(problem, sums * problem.per_sample, gram), []
        for atoms, amplitudes, variances in parts:
            covariances.append(xp.zeros(gram.shape, gram.dtype))
            if atoms.size and len(rows := xp.flatnonzero((amplitudes != 0).any(axis=(1, 2)))):
                columns = _products(problem.only(rows), bins[rows], atoms[rows], 0)(0, 0)[:, 0]
                amplitudes = amplitudes[rows] * problem.to_middle(atoms[rows, None, :, FREQUENCY]) * scale
                values[rows] += _as_rows(problem, amplitudes, columns) @ columns.swapaxes(-1, -2)
                if variances is not None:
                    covariances[-1][rows] = _covariance(problem, columns, variances[rows] * scale**2)
        _, own, fixed = covariances
        least = _DEPTH * squared(values).sum(axis=(1, 2, 3)) + 1e-3 * problem.least_noise * problem.mass
        fixed = fixed + least[:, None, None, None] * xp.eye(gram.shape[-1])
        noise = root[..., None] * gram * root[..., None, :]
        return cls(problem, scale, window, middle, bins, values, noise, median, fixed, own, surcharge)

    def take(self, which: Array) -> Neighbourhood:
        """Of ascending places."""
        if len(which) == len(self.bins):
            return self
        problem, scale, window, *parts = vars(self).values()
        return Neighbourhood(problem.take(which), scale, window, *(part[which] for part in parts))

    def judge(
        self,
        local: Local,
        loudest: Array,
        *,
        with_own: bool = False,
        hump: tuple[Array, Array, Array] | None = None,
        goal: Array | None = None,
    ) -> Verdict:
        """The score of those lines, beside the `own` humps or a new `hump`: its middle, first parameters and price.

        loudest: (T,) the highest noise level allowed. goal: (T,) give up on a hump that will not reach this score.
        """
        xp = self.problem.xp
        absent = ~(local.required | local.optional)[..., None] & (xp.arange(PARAMETERS) > FREQUENCY)
        local = replace(local, lines=xp.where(absent, xp.nan, local.lines))
        steady = STEADY.describes(local.lines).all(axis=1)
        parts = [which for which in (xp.flatnonzero(steady), xp.flatnonzero(~steady)) if len(which)]
        if len(parts) == 1:
            return self._judge(local, loudest, with_own, hump, goal)
        verdicts = []  # apart, since one line of another shape would make every covariance complex
        for which in parts:
            terms = hump and tuple(part[which] for part in hump), None if goal is None else goal[which]
            verdicts.append(self.take(which)._judge(local.take(which), loudest[which], with_own, *terms))
        return Verdict.join(verdicts).take(xp.argsort(xp.concatenate(parts)))

    def _judge(
        self, local: Local, loudest: Array, with_own: bool, hump: tuple[Array, ...] | None, goal: Array | None
    ) -> Verdict:
        problem, xp, count = self.problem, self.problem.xp, len(self.bins)
        products = _products(problem, self.bins, local.lines, 1)
        columns = products(0, 0)[:, 0]
        power = squared(local.amplitudes).sum(axis=1) * (self.scale**2 / problem.snapshots)
        offsets = xp.asarray(broad.offsets(self.window)[0])
        atoms, start, price = self.noise[..., :0], xp.zeros((count, 1)), 0.0
        if hump is not None:
            frequencies = hump[0][:, None] + offsets
            atoms = _products(problem, self.bins, frequencies[..., None], 0)(0, 0)[:, 0]
            start, price = xp.concatenate([start, hump[1]], axis=1), hump[2]

        # Lines are chosen beside the hump as it starts, and again once it has been fitted.
        base = self.fixed + (self.own if with_own else 0) + _covariance(problem, columns, power * local.required)
        model, rows = Model(self.values, base, self.noise, atoms), xp.arange(count)
        required = Likelihood(problem, self.window, model)
        loudest, choosing = xp.log(loudest / self.level), xp.flatnonzero(local.optional.any(axis=1))
        start[:, 0], added = xp.minimum(loudest, 0), local.optional & False
        humped = self.own.any(axis=(1, 2, 3)) if with_own else hump is not None
        combed = (local.required.sum(axis=1) > 1) & humped
        span = min(self.window / 2, problem.span) if hump else 2 * problem.span  # a hump's teeth are sought on it

        def climb(rows: Array, start: Array) -> tuple[Point, Array]:
            prices = self._prices(local.lines, power, local.required | added, combed)
            needed = None if goal is None else (goal + prices + price)[rows]
            likelihood = required
            if bool(added.any()):
                fuller = base + _covariance(problem, columns, power * added)
                likelihood = Likelihood(problem, self.window, model._replace(base=fuller))
            return likelihood.highest(rows, start[rows], loudest[rows], needed), prices

        def choose(parameters: Array) -> Array:
            """The rows whose `added` lines change."""
            point = required.at(choosing, parameters[choosing])
            own, old = columns[choosing], added[choosing]
            gains = self._gains(point, own, _quadratic(point.inverse, own))
            added[choosing] = local.optional[choosing] & (score.margin(problem, gains, 1.0, _DOF + 0 * gains, span) > 0)
            return choosing[(added[choosing] != old).any(axis=1)]

        if len(choosing):
            choose(start)
        point, prices = climb(rows, start)
        if hump and len(choosing) and len(changed := choose(point.parameters)):
            again, prices = climb(changed, point.parameters)
            point.put(changed, again)

        kept = local.required | added
        gain, whitened = self._frequencies(point, columns, products(0, 1)[:, 0], local, power * kept)
        total, noise = point.value + gain - prices, self.level * xp.exp(point.parameters[:, 0])
        if hump is None:
            nothing = xp.zeros(count)
            return Verdict(total, kept, noise, *[nothing] * 6)
        occam = xp.linalg.slogdet(xp.eye(4) + point.fisher[:, 1:, 1:])[1] / 2
        variances = required.variances(rows, point.parameters)
        prior = each_column(problem, variances * problem.per_sample)[:, None]
        means = (whitened @ atoms.conj() * prior[:, :, None]).reshape(count, -1, atoms.shape[-1])
        quadratic = _quadratic(point.inverse, atoms)
        dof = (prior * quadratic).sum(axis=-1).mean(axis=1) * problem.per_sample
        gains = self._gains(point, atoms, quadratic) * (abs(offsets) < self.window / 2 - 2)
        missing = xp.stack([frequencies[rows, gains.argmax(axis=1)], gains.max(axis=1)], axis=1)
        return Verdict(
            total - price - occam,
            kept,
            noise,
            point.parameters[:, 1:],
            dof,
            occam,
            variances / self.scale**2,
            amplitudes_of(problem, means) / problem.to_middle(frequencies[:, None]) / self.scale,
            missing,
        )

    def _gains(self, point: Point, columns: Array, quadratic: Array) -> Array:
        """(T, K) Tipping and Faul's |dᴴC⁻¹z|² / dᴴC⁻¹d: the log likelihood that each line would add."""
        problem, xp = self.problem, self.problem.xp
        parts = (-1, 2 if problem.real else 1, columns.shape[-1] // (2 if problem.real else 1))
        seen = squared(point.whitened @ columns.conj()).sum(axis=(1, 2)).reshape(parts).sum(axis=1)
        return seen / xp.maximum(quadratic.mean(axis=1).reshape(parts).sum(axis=1), 1e-300)

    def _prices(self, lines: Array, power: Array, kept: Array, combed: Array) -> Array:
        """(T,) of the kept lines that are in the window. combed: (T,) whether a hump under them paid to find it."""
        problem, xp = self.problem, self.problem.xp
        distance = problem.wrap(lines[..., FREQUENCY] - self.middle[:, None])
        paying = kept & (abs(distance) <= self.window / 2)
        stronger = paying[:, None] & (power[:, None] > power[..., None])
        apart = abs(distance[:, None] - distance[..., None])
        split = (stronger * score.kinship(apart, power[:, None], power[..., None])).max(axis=-1) if kept.size else 0
        # Lines come in combs: one that stands apart from a stronger one was sought in this window only.
        tooth = stronger.any(axis=-1) | combed[:, None]
        tooth &= ~(stronger & (apart < score.LINK)).any(axis=-1)
        alone = xp.where(tooth, score.price(problem, self.window), score.price(problem))
        prices = split * score.price(problem, score.SPLIT_SPAN) + (1 - split) * alone
        # Less than a cycle is the baseline's to describe, but for the lines of a complex signal that stand apart.
        slow = paying & (abs(problem.wrap(lines[..., FREQUENCY])) < score.slowest(problem))
        trend = (
            slow
            & ~problem.pinned(lines)
            & ((slow[:, None] & stronger & (apart < score.RAMP)).any(axis=-1) | problem.real)
        )
        bent = abs(problem.wrap(lines[..., FREQUENCY])) < score.RAMP
        prices = xp.where(trend, score.price(problem) + xp.where(bent, _PROHIBITIVE, score.SURCHARGE), prices)
        single = (kept[:, None] & (apart < score.LINK)).sum(axis=-1) == 1
        surcharge = xp.where(single, self.surcharge[:, None], score.SURCHARGE)
        return (paying * (prices + surcharge * (~xp.isnan(lines[..., 1:])).sum(axis=-1))).sum(axis=1)

    def _frequencies(
        self, point: Point, columns: Array, slopes: Array, local: Local, power: Array
    ) -> tuple[Array, Array]:
        """What integrating over the lines' parameters adds to the score, and C⁻¹z once they have taken their step."""
        problem, xp, size = self.problem, self.problem.xp, power.shape[1]
        if not size:
            return 0.0, point.whitened
        means = point.whitened @ columns.conj() * each_column(problem, power * problem.per_sample)[:, None, None]
        tangents = slopes[:, :, None] * means[..., None, :]
        tangents = tangents.reshape(*tangents.shape[:-1], -1, size).sum(axis=-2)
        tangents = tangents * (2 * pi * score.SPREAD * ~problem.pinned(local.lines))[:, None, None, None]
        weighted = point.inverse[:, :, None] @ tangents
        fisher = 2 * problem.per_sample * (adjoint(tangents) @ weighted).real.sum(axis=(1, 2)) + xp.eye(size)
        gradient = 2 * problem.per_sample * (tangents.conj() * point.whitened[..., None]).real.sum(axis=(1, 2, 3))
        step = xp.linalg.solve(fisher, gradient[..., None])[..., 0]
        # A decay or a drift is known about as well as the frequency is.
        others = (~xp.isnan(local.lines[..., 1:])).sum(axis=-1) * xp.log(abs(diagonal(fisher)))
        gain = ((step * gradient - others).sum(axis=1) - xp.linalg.slogdet(fisher)[1]) / 2
        return gain, point.whitened - (weighted * step[:, None, None, None]).sum(axis=-1)


def _products(problem: Problem, bins: Array, lines: Array, highest: int) -> Products:
    steady = lines.shape[-1] == 1 or bool(STEADY.describes(lines).all())
    return Products(problem, bins[:, None, :, None], lines[:, None, :, : 1 if steady else None], highest)


def _as_rows(problem: Problem, amplitudes: Array, like: Array) -> Array:
    values = coefficients(problem, amplitudes)
    return values.reshape(*like.shape[:2], -1, values.shape[-1])


def _covariance(problem: Problem, columns: Array, variances: Array) -> Array:
    """Σ γ·d·dᴴ for the (T, K) variances of complex amplitudes."""
    return (columns * each_column(problem, variances * problem.per_sample)[:, None, None]) @ adjoint(columns)


def _quadratic(inverse: Array, columns: Array) -> Array:
    """dᴴC⁻¹d for each column."""
    return (columns.conj() * (inverse @ columns)).real.sum(axis=-2)
