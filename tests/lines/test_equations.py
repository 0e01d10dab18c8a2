"""The fit's fast sums and normal equations against explicit atoms and a numerical Jacobian."""

import itertools

import numpy as np
import pytest

from sbl_cli.lines import normal
from sbl_cli.lines.fit import evaluate, refine
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.sums import moments
from sbl_cli.lines.uncertainty import spread
from sbl_cli.spectrum.batch import Grid
from tests.lines.scenes import noise, spaced, tones

MODELS = list(itertools.product([False, True], [False, True], ["even", "gaps", "own gaps", "uneven"], [37, 64]))


def problem_of(samples, *, present=None, times=None, damped=False):
    count, snapshots, n = samples.shape
    return Problem(
        samples=samples if present is None else samples * present,
        present=present,
        times=times,
        grid=Grid(0, 1 / (16 * n), 16 * n),
        damped=damped,
        snapshots=snapshots,
        false_alarm=0.01,
        count=np.full(count, float(n)),
        span=np.full(count, float(n)),
        known_noise=None,
        quantum=np.zeros(count),
    )


def scene(real, damped, sampling, n):
    rng = np.random.default_rng(n)
    present = {"gaps": rng.random((1, 1, n)) > 0.2, "own gaps": rng.random((1, 2, n)) > 0.2}.get(sampling)
    times = np.sort(rng.uniform(0, n - 1, n)) if sampling == "uneven" else None
    poles = np.array([[0.7, 5.2, 5.9]]) + (1j * np.array([0.3, 0, 0.8]) if damped else 0)
    return problem_of(noise(rng, (1, 2, n), real), present=present, times=times, damped=damped), poles


def model(problem, poles, amplitudes):
    """As one real vector, weighted so that its squares sum to an energy."""
    total = (amplitudes @ np.exp(2j * np.pi * poles[:, None] * problem.u)) * problem.held[0]
    return flat(problem, total.real if problem.real else total)


def flat(problem, values):
    return np.ascontiguousarray(values).view(float).ravel() * problem.weight**0.5


def jacobian(problem, poles, amplitudes):
    """Columns for Re c and Im c of each snapshot and line, then for the angular frequencies and decays."""
    steps = np.eye(amplitudes.size).reshape(-1, *amplitudes.shape)
    linear = [model(problem, poles, part * step) for part in (1, 1j) for step in steps]
    turns = [part * step * 1e-6 / (2 * np.pi) for part in (1, 1j)[: 1 + problem.damped] for step in np.eye(len(poles))]
    moving = [(model(problem, poles + t, amplitudes) - model(problem, poles - t, amplitudes)) / 2e-6 for t in turns]
    return np.transpose(linear), np.transpose(moving)


@pytest.mark.parametrize(("real", "damped", "sampling", "n"), MODELS)
def test_normal_equations_are_those_of_least_squares(real, damped, sampling, n):
    problem, poles = scene(real, damped, sampling, n)
    fit = evaluate(problem, poles)
    linear, moving = jacobian(problem, poles[0], fit.amplitudes[0])
    data = flat(problem, problem.samples[0])
    weights = np.linalg.lstsq(linear, data)[0]
    residual = data - linear @ weights
    moving = moving - linear @ np.linalg.lstsq(linear, moving)[0]

    np.testing.assert_allclose(fit.amplitudes.ravel(), weights[:6] + 1j * weights[6:], rtol=1e-6)
    np.testing.assert_allclose(fit.rss, residual @ residual, rtol=1e-8)
    np.testing.assert_allclose(fit.gradient[0, 0], moving.T @ residual, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.curvature[0, 0], moving.T @ moving, rtol=1e-5, atol=1e-7)
    for line in range(3):
        without = evaluate(problem, np.delete(poles, line, axis=1))
        np.testing.assert_allclose(fit.losses[0, line], without.rss - fit.rss, rtol=1e-6)


@pytest.mark.parametrize(("real", "damped", "sampling", "n"), MODELS)
def test_error_bars_are_the_inverse_fisher_information(real, damped, sampling, n):
    problem, poles = scene(real, damped, sampling, n)
    fit, reference = evaluate(problem, poles), -0.3
    columns = np.hstack(jacobian(problem, poles[0], fit.amplitudes[0]))
    covariance = np.linalg.inv(columns.T @ columns) / 2

    def reported(change):
        moved = poles[0] + (change[12:15] + (1j * change[15:] if damped else 0)) / (2 * np.pi)
        there = (fit.amplitudes[0] + (change[:6] + 1j * change[6:12]).reshape(2, 3)) * np.exp(
            2j * np.pi * reference * moved
        )
        return np.concatenate([moved.real, np.log(np.linalg.norm(there, axis=0)), np.angle(there[0])])

    slopes = np.array([(reported(step) - reported(-step)) / 2e-6 for step in 1e-6 * np.eye(len(covariance))])
    found = spread(problem, fit, reference)
    np.testing.assert_allclose(
        np.concatenate([found.frequency[0], found.amplitude[0], found.phase[0]]),
        np.diag(slopes.T @ covariance @ slopes),
        rtol=1e-4,
    )


@pytest.mark.parametrize("damped", [False, True])
@pytest.mark.parametrize("n", [8, 101, 100_000])
def test_closed_forms_hold_where_lines_meet_or_wrap(damped, n):
    problem = problem_of(np.zeros((1, 1, n), complex), damped=damped)
    poles = np.array([-n / 2, -0.05, 0, 0.05, 1, n / 2 - 0.05, n / 2])
    poles = poles + 1j * np.array([0, 1e-7, 1e-4, 2e-4, n / 4, -0.5, 0]) if damped else poles
    atoms, stacked = np.exp(2j * np.pi * poles[:, None] * problem.u), poles[None, None]
    for power, moment in enumerate(moments(problem, stacked, stacked)):
        expected = (atoms.conj() * (1j * problem.u) ** power) @ atoms.T
        np.testing.assert_allclose(moment[0, 0, 0], expected, rtol=1e-6, atol=1e-6 * n)


def test_windows_of_lines_reach_the_fit_of_all_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    bins = spaced(rng, 1024, 150, 1.5)
    problem = problem_of((tones(1024, bins, 1, rng.uniform(0, 6, 150)) + 0.1 * noise(rng, (1024,)))[None, None])
    start, level = (bins + rng.normal(0, 0.05, 150))[None], np.array([np.inf])
    windowed = refine(problem, start, level, tol=1e-5)
    monkeypatch.setattr(normal, "DENSE", 1000)
    dense = refine(problem, start, level, tol=1e-5)
    assert windowed.curvature.shape[1] > dense.curvature.shape[1] == 1
    np.testing.assert_allclose(windowed.poles, dense.poles, atol=1e-4)
    np.testing.assert_allclose(windowed.amplitudes, dense.amplitudes, atol=1e-4)
