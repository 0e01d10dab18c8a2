"""The compiled fit against the array form, which `test_equations` checks against explicit atoms."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from sbl_cli.devices import tuned
from sbl_cli.lines.fitting.descent import compiles, refine
from sbl_cli.lines.fitting.leaves import dirichlet, phasors
from sbl_cli.lines.model import shapes, taper
from tests.lines.scenes import noise, problem_of

NAN = np.nan
LINES = {
    "apart": [[0.7], [5.2], [9.0]],
    "pressed": [[0.7], [5.2], [5.3], [9.0]],
    "at the ends": [[0.0], [5.2], [-0.3]],
    "decaying": [[0.7, 0.3], [5.2, 0.001], [9.9, NAN]],
    "gliding": [[2.7, 0.3, -1.0], [6.2, NAN, NAN], [9.9, NAN, 3.0], [13, 0.1, NAN]],
}


def scene(real, kind, weighting, n, level=0.1):
    """Twenty signals, and lines that start a little off theirs."""
    rng, lines = np.random.default_rng(n), np.tile(LINES[kind], (20, 1, 1))
    if kind == "at the ends":
        lines[:, -1] = n / 2 if real else n - 0.3
    u, amplitudes = np.arange(n) / n, np.exp(2j * np.pi * rng.random((20, 1, lines.shape[1])))
    clean = amplitudes @ shapes.atoms(lines, u, u.mean())
    samples = (clean.real if real else clean) + level * noise(rng, clean.shape, real)
    tapered = np.arange(20) % 2 == 0 if "taper" in weighting else None
    weights = np.ones((20, 1, n)) * (rng.random((20, 1, n)) > 0.2 if "gaps" in weighting else 1)
    if tapered is not None:
        weights[tapered] *= taper.weights(n)
    problem = problem_of(samples.copy(), weights=weights if weighting else None)
    problem = replace(problem, tapered=tapered, centred=lines.shape[-1] == 1)
    return problem, lines + 0.04 * rng.uniform(-1, 1, lines.shape) * ~problem.pinned(lines)[..., None]


def both_forms(problem, lines, **options):
    with tuned(workload=10**9, threads=1):
        assert compiles(problem, lines)
        quick = refine(problem, lines, np.full((20, 1), np.inf), tol=0.01, **options)
    return quick, refine(problem, lines, np.full((20, 1), np.inf), tol=0.01, **options)


SCENES = list(itertools.product([False, True], LINES, ["", "taper", "gaps", "taper and gaps"], [64, 301]))


@pytest.mark.parametrize(("real", "kind", "weighting", "n"), SCENES)
def test_both_forms_have_the_same_equations(real, kind, weighting, n):
    quick, plain = both_forms(*scene(real, kind, weighting, n), most_steps=0)
    for name, found in vars(quick).items():
        np.testing.assert_allclose(found, getattr(plain, name), rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("options", [{}, {"hasty": True}, {"goal": 0.6}, {"most_steps": np.arange(20) % 3}])
@pytest.mark.parametrize(("real", "kind"), list(itertools.product([False, True], LINES)))
def test_both_forms_take_the_same_steps(real, kind, options):
    quick, plain = both_forms(*scene(real, kind, "", 64, level=0.3), **options)
    np.testing.assert_allclose(quick.lines, plain.lines, atol=1e-4)  # a pressed pair magnifies rounding
    np.testing.assert_allclose(quick.rss, plain.rss, rtol=1e-5)


@pytest.mark.parametrize("n", [64, 5000])
@pytest.mark.parametrize(("real", "kind"), list(itertools.product([False, True], ["apart", "gliding"])))
def test_it_reaches_the_rounding_of_clean_samples(real, kind, n):
    problem, lines = scene(real, kind, "", n, level=0)
    assert (both_forms(problem, lines)[0].rss < n * problem.least_noise).all()


@pytest.mark.parametrize("highest", [0, 1, 2])
@pytest.mark.parametrize("n", [7, 64, 4097])
def test_the_compiled_kernels_under_the_array_form_agree_with_it(n, highest):
    left = np.random.default_rng(0).uniform(-n, n, (3, 2, 9))
    right = np.concatenate([left[..., :2], left[..., :2] + n, left[..., 2:5] + 0.3], axis=-1)
    for leaf, terms in (dirichlet, (left, right, n, highest)), (phasors, (left[0] + 0.1j * highest, -0.4, 1 / n, 37)):
        np.testing.assert_allclose(leaf.cpu(*terms), leaf.portable(*terms), rtol=1e-9, atol=1e-9 * n)
