"""The fit's fast sums and normal equations against explicit atoms and a numerical Jacobian."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from sbl_cli.lines.fitting import normal
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.fit import evaluate, heights
from sbl_cli.lines.fitting.moments import moments
from sbl_cli.lines.fitting.uncertainty import spread
from sbl_cli.lines.model import taper
from tests.lines.scenes import noise, problem_of, spaced, tones

NAN = np.nan
LINES = {
    "steady": [[0.7], [5.2], [5.9]],
    "decaying": [[0.7, 0.3], [5.2, 0], [5.9, 0.8]],
    "mixed": [[0.7, 0.3, NAN], [5.2, NAN, 3.0], [8.9, NAN, NAN]],
    "gliding": [[2.7, 0.3, -1.0], [5.2, NAN, 3.0], [8.9, 0.1, NAN]],
}
MODELS = list(itertools.product([False, True], LINES, ["even", "gaps", "own gaps", "weights", "uneven"], [37, 64]))


def scene(real, shapes, sampling, n):
    rng = np.random.default_rng(n)
    gaps = {"gaps": 1.0 * (rng.random((1, 1, n)) > 0.2), "own gaps": 1.0 * (rng.random((1, 2, n)) > 0.2)}
    weights = (gaps | {"weights": rng.random((1, 1, n)), "uneven": rng.random((1, 1, n))}).get(sampling)
    times = np.sort(rng.uniform(0, n - 1, n)) if sampling == "uneven" else None
    problem = problem_of(noise(rng, (1, 2, n), real), weights=weights, times=times)
    return replace(problem, centred=shapes == "steady"), np.array(LINES[shapes])


def waves(problem, lines, u):
    f, d, r = np.nan_to_num(np.pad(lines, ((0, 0), (0, 3 - lines.shape[1])))).T[..., None]
    return np.exp(2j * np.pi * f * u - 2 * np.pi * d * u + 1j * np.pi * r * u * (u - 2 * problem.middle))


def model(problem, lines, amplitudes):
    total = amplitudes @ waves(problem, lines, problem.u)
    return flat(problem, total.real if problem.real else total)


def flat(problem, values):
    """As one real vector, weighted so that its squares sum to an energy."""
    return (values * (problem.all_weights[0] * problem.per_sample) ** 0.5).view(float).ravel()


def jacobian(problem, lines, amplitudes):
    """Columns for Re c and Im c of each snapshot and line; those for the angular parameters; and which these are."""
    steps = np.eye(amplitudes.size).reshape(-1, *amplitudes.shape)
    linear = [model(problem, lines, part * step) for part in (1, 1j) for step in steps]
    free = np.isfinite(lines.T).ravel()
    turns = np.eye(lines.size)[free].reshape(-1, *lines.T.shape).swapaxes(1, 2) * 1e-6 / (2 * np.pi)
    moving = [(model(problem, lines + t, amplitudes) - model(problem, lines - t, amplitudes)) / 2e-6 for t in turns]
    return np.transpose(linear), np.transpose(moving), free


@pytest.mark.parametrize(("real", "shapes", "sampling", "n"), MODELS)
def test_normal_equations_are_those_of_least_squares(real, shapes, sampling, n):
    problem, lines = scene(real, shapes, sampling, n)
    fit = evaluate(problem, lines[None])
    linear, moving, free = jacobian(problem, lines, fit.amplitudes[0])
    data = flat(problem, problem.samples[0])
    weights = np.linalg.lstsq(linear, data)[0]
    residual = data - linear @ weights
    moving = moving - linear @ np.linalg.lstsq(linear, moving)[0]

    np.testing.assert_allclose(fit.amplitudes.ravel(), weights[:6] + 1j * weights[6:], rtol=1e-6)
    np.testing.assert_allclose(fit.rss, residual @ residual, rtol=1e-8)
    np.testing.assert_allclose(fit.gradient[0, 0, free], moving.T @ residual, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.curvature[0, 0][free][:, free], moving.T @ moving, rtol=1e-5, atol=1e-7)
    for line in range(3):
        without = evaluate(problem, np.delete(lines, line, axis=0)[None])
        np.testing.assert_allclose(fit.losses[0, line], without.rss - fit.rss, rtol=1e-6)


@pytest.mark.parametrize(("real", "shapes", "sampling", "n"), MODELS)
def test_error_bars_are_the_inverse_fisher_information(real, shapes, sampling, n):
    problem, lines = scene(real, shapes, sampling, n)
    fit, reference = evaluate(problem, lines[None]), -0.3
    *columns, free = jacobian(problem, lines, fit.amplitudes[0])
    covariance = np.linalg.inv(np.hstack(columns).T @ np.hstack(columns)) / 2

    def reported(change):
        moved = lines.T.ravel().copy()
        moved[free] += change[12:] / (2 * np.pi)
        there = fit.amplitudes[0] + (change[:6] + 1j * change[6:12]).reshape(2, 3)
        there = there * waves(problem, moved.reshape(-1, 3).T, reference)[:, 0]
        return np.concatenate([moved[free], np.log(np.linalg.norm(there, axis=0)), np.angle(there[0])])

    slopes = np.array([(reported(step) - reported(-step)) / 2e-6 for step in 1e-6 * np.eye(len(covariance))])
    found = spread(problem, fit, np.full((1, 3), reference), reference)
    np.testing.assert_allclose(
        np.concatenate([fit.variances(problem)[0].T.ravel()[free], found.amplitude[0], found.phase[0]]),
        np.diag(slopes.T @ covariance @ slopes),
        rtol=1e-4,
    )


@pytest.mark.parametrize("n", [4096, 30_001])
@pytest.mark.parametrize("decay", [None, 0.0, 0.02, 3.0])
@pytest.mark.parametrize("snapshots", [1, 2])
def test_weights_in_long_runs_are_summed_by_parts(monkeypatch, n, decay, snapshots):
    rng = np.random.default_rng(n)
    weights = rng.choice([0, 0.1, 3], (2, snapshots, 8))[..., np.arange(n) * 8 // n] * (rng.random(n) > 0.002)
    problem = problem_of(noise(rng, (2, 2, n), True), weights=weights)
    problem = replace(problem, centred=decay is None)
    bins = np.array([0, 0.03, 900.2, 900.21, 900.275, 900.285, 1500, n / 2 - 0.02])
    lines = bins[:, None] if decay is None else np.stack([bins, 0 * bins + decay], axis=1)
    monkeypatch.setattr("sbl_cli.lines.fitting.moments._window", None)
    monkeypatch.setattr("sbl_cli.lines.fitting.moments.closed_forms", None)
    found = moments(problem, *[np.tile(lines, (2, 1, 1, 1))] * 2, 2, mirrored=True)
    atoms = waves(problem, lines, problem.u)
    for power, (window, left) in itertools.product(range(3), enumerate([atoms.conj(), atoms])):
        expected = (left * (weights * (1j * problem.u) ** power)[:, :, None]) @ atoms.T
        np.testing.assert_allclose(found[power][:, window], expected, atol=1e-9 * n)


@pytest.mark.parametrize(("real", "shapes", "sampling", "n"), [model for model in MODELS if "even" not in model[2]])
def test_a_transform_of_the_weights_gives_the_same_equations_as_sums(monkeypatch, real, shapes, sampling, n):
    problem, lines = scene(real, shapes, sampling, n)
    summed = evaluate(problem, lines[None])
    monkeypatch.setattr("sbl_cli.lines.fitting.moments._dear", lambda *terms: True)
    for name, found in vars(evaluate(problem, lines[None])).items():
        np.testing.assert_allclose(found, getattr(summed, name), rtol=1e-8, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize(("real", "shapes", "sampling", "n"), [model for model in MODELS if model[3] == 37])
def test_rows_that_share_one_signals_arrays_are_as_its_copies(monkeypatch, transformed, real, shapes, sampling, n):
    monkeypatch.setattr("sbl_cli.lines.fitting.moments._dear", lambda *terms: transformed)
    problem, lines = scene(real, shapes, sampling, n)
    shared = problem.take(np.zeros(4, int)).take(np.array([True, False, True, True]))
    copies = replace(shared, samples=shared.samples.copy(), weights=shared.all_weights + np.zeros((3, 1, 1)))
    assert np.shares_memory(shared.samples, problem.samples)
    lines = lines * [[[1]], [[1.1]], [[1.3]]]
    expected = evaluate(copies, lines)
    for name, found in vars(evaluate(shared, lines)).items():
        np.testing.assert_allclose(found, getattr(expected, name), rtol=1e-8, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("decaying", [False, True])
@pytest.mark.parametrize("tapered", [False, True])
@pytest.mark.parametrize("n", [8, 101, 1000, 100_000])
def test_closed_forms_hold_where_lines_meet_or_wrap(decaying, tapered, n):
    weights = taper.weights(n)[None, None] if tapered else None
    problem = problem_of(np.zeros((1, 1, n), complex), weights=weights)
    problem = replace(problem, centred=not decaying, tapered=np.array([tapered]))
    assert not problem.reweighted[0].size
    lines = np.array([[-n / 2, -0.05, 0, 0.05, 1, n / 2 - 0.05, n / 2], [0, 1e-7, 1e-4, 2e-4, n / 4, -0.5, 0]])
    lines = lines[: 1 + decaying].T
    atoms = waves(problem, lines, problem.u)
    for power, moment in enumerate(moments(problem, lines[None, None], lines[None, None], 2)):
        expected = (atoms.conj() * problem.all_weights[0] * (1j * problem.u) ** power) @ atoms.T
        np.testing.assert_allclose(moment[0, 0, 0], expected, rtol=1e-6, atol=1e-6 * n)


@pytest.mark.parametrize("sampling", ["gaps", "own gaps", "weights"])
@pytest.mark.parametrize("n", [37, 64])
def test_a_transform_of_the_weights_gives_the_same_moments_as_their_sums(monkeypatch, sampling, n):
    problem, lines = scene(True, "steady", sampling, n)
    pairs = lines[None, None] + 11, lines[None, None, :2]
    summed = moments(problem, *pairs, 2, mirrored=True)
    monkeypatch.setattr("sbl_cli.lines.fitting.moments._dear", lambda *_: True)
    np.testing.assert_allclose(moments(problem, *pairs, 2, mirrored=True), summed, atol=1e-10)


@pytest.mark.parametrize("sampling", ["even", "weights", "uneven"])
def test_centred_moments_refer_only_the_phases_of_other_shapes_to_the_middle(sampling):
    problem, lines = scene(True, "gliding", sampling, 64)
    bins, u = np.arange(3.0, 8)[:, None], problem.u - problem.middle
    right = waves(problem, lines, problem.u) * np.exp(-2j * np.pi * problem.middle * lines[:, :1])
    found = moments(replace(problem, centred=True), bins[None, None], lines[None, None], 1, mirrored=True)
    left = waves(problem, bins, u) * problem.all_weights[0]
    for power, moment in enumerate(found):
        np.testing.assert_allclose(moment[0, :, 0], [left.conj(), left] * (1j * u) ** power @ right.T, atol=1e-8)


@pytest.mark.parametrize("drifting", [False, True])
def test_windows_of_lines_reach_the_fit_of_all_at_once(monkeypatch, drifting):
    rng = np.random.default_rng(0)
    bins = spaced(rng, 1024, 150, 1.5)
    problem = problem_of((tones(1024, bins, 1, rng.uniform(0, 6, 150)) + 0.1 * noise(rng, (1024,)))[None, None])
    start, level = np.full((1, 150, 3 if drifting else 1), NAN), np.array([[np.inf]])
    start[0, 70, -1] = 0.1
    start[..., 0] = bins + rng.normal(0, 0.05, 150)
    windowed = refine(problem, start, level, tol=1e-5)
    monkeypatch.setattr(normal, "DENSE", 1000)
    dense = refine(problem, start, level, tol=1e-5)
    assert windowed.curvature.shape[1] > dense.curvature.shape[1] == 1
    np.testing.assert_allclose(windowed.lines, dense.lines, atol=1e-4)
    np.testing.assert_allclose(windowed.amplitudes, dense.amplitudes, atol=3e-4)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("gap", [0, 300])
def test_blocks_of_samples_reach_the_fit_of_lines_that_drift(monkeypatch, real, gap):
    rng, n = np.random.default_rng(0), 8191
    lines, weights = np.full((140, 3), NAN), 1.0 * (abs(np.arange(n) - 3000) >= gap)
    lines[:, 0] = np.append([3, 9], 20 + np.cumsum(rng.choice([4, 9, 60], 138)))
    lines[::4, 2], lines[::7, 1] = rng.uniform(-4, 4, 35), 0.1
    problem = problem_of(np.zeros((1, 1, n), float if real else complex), weights=weights[None, None])
    samples = np.exp(1j * rng.uniform(0, 7, 140)) @ waves(problem, lines, problem.u)
    problem = problem.with_samples(((samples.real if real else samples) + noise(rng, (1, 1, n), real)) * weights)
    start, level = (lines + rng.normal(0, 0.02, lines.shape))[None], np.array([[np.inf]])
    with monkeypatch.context() as patch:
        patch.setattr("sbl_cli.lines.fitting.moments._written_out", lambda problem, left, right, total, first: total)
        blocked = refine(problem, start, level, tol=1e-4)
    variances = blocked.variances(problem)
    monkeypatch.setattr(normal, "DENSE", 1000)
    dense = refine(problem, start, level, tol=1e-4)
    errors = np.sqrt(dense.variances(problem) * problem.per_sample)
    assert np.nanmax(abs(blocked.lines - dense.lines) / errors) < 0.1
    np.testing.assert_allclose(variances, dense.variances(problem), rtol=0.05)
    np.testing.assert_allclose(blocked.losses, dense.losses, rtol=0.05)


def test_a_line_in_a_null_between_its_neighbours_keeps_a_height():
    bins = np.array([19.5, 20, 20.6])
    sizes = np.array([-1, np.sinc(0.5) + 0.3 * np.sinc(0.6), -0.3]) * np.exp(-1j * np.pi * bins * 63 / 64)
    problem = problem_of(tones(64, bins, sizes)[None, None])
    assert heights(problem, evaluate(problem, bins[None, :, None]))[0, 1] > 0.25 * 64 * abs(sizes[1]) ** 2
