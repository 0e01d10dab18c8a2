"""A neighbourhood's sums against their definitions, in each of their forms."""

import numpy as np
import pytest

from sbl_cli.devices import tuned
from sbl_cli.lines.evidence import broad
from sbl_cli.lines.reshaping import gaussian

ROWS = np.array([0, 2])


def model_of(rng, kind, size, count):
    """Three neighbourhoods with two snapshots. With `halves`, nothing joins the first half of z to the second."""

    def drawn(*shape, real=kind != "complex"):
        return rng.normal(size=(3, 1, *shape)) + (0 if real else 1j * rng.normal(size=(3, 1, *shape)))

    roots = [drawn(size, columns) for columns in (4, 2 * size, count)]
    for root in roots if kind == "halves" else ():
        root[..., : size // 2, root.shape[-1] // 2 :] = root[..., size // 2 :, : root.shape[-1] // 2] = 0
    base, noise = (root @ root.conj().mT for root in roots[:2])
    return gaussian.Model(drawn(2, size, real=kind in ("real", "halves")), base, noise, roots[2])


@pytest.mark.parametrize("workload", [0, 10**9])
@pytest.mark.parametrize(("size", "count"), [(10, 0), (10, 14), (32, 22)])
@pytest.mark.parametrize("kind", ["complex", "one-sided", "real", "halves"])
def test_the_sums_are_the_likelihoods_slopes_and_information(kind, size, count, workload):
    rng = np.random.default_rng(0)
    model, scale = model_of(rng, kind, size, count), rng.uniform(0.5, 2, 2)
    variances, rises = rng.uniform(0, 2, (2, count // 2)), rng.normal(size=(2, 4 * bool(count), count // 2))
    twice = np.tile(variances, 2), np.tile(rises, 2)
    parted = model.parted()
    assert (parted is not model) == (kind == "halves")
    with tuned(workload=workload, threads=1):
        found = gaussian.sums(ROWS, parted, scale, *(twice if parted is model else (variances, rises)))
    inverses, whitened = found[:2] if parted is model else gaussian.joined(*found[:2])

    for t, row in enumerate(ROWS):
        z, base, noise, atoms = (part[row, 0] for part in model)
        covariance = base + scale[t] * noise + atoms * twice[0][t] @ atoms.conj().T
        inverse = np.linalg.inv(covariance)
        changes = [scale[t] * noise, *(atoms * (twice[0][t] * rise) @ atoms.conj().T for rise in twice[1][t])]
        steps, scatter = [inverse @ change for change in changes], inverse @ z.T @ z.conj()
        expected = {
            "logs": np.linalg.slogdet(covariance)[1],
            "misfit": np.trace(scatter),
            "seen": [np.trace(step @ scatter) for step in steps],
            "expected": [np.trace(step) for step in steps],
            "information": [np.trace(one @ other) for one in steps[1:] for other in steps[1:]],
        }
        for name, values in expected.items():
            np.testing.assert_allclose(np.ravel(getattr(found, name)[t]), np.ravel(values).real, 1e-8, err_msg=name)
        np.testing.assert_allclose(inverses[t, 0], inverse, atol=1e-10)
        np.testing.assert_allclose(whitened[t, 0], z @ inverse.T, atol=1e-10)


@pytest.mark.parametrize("workload", [0, 10**9])
def test_a_covariance_that_is_not_definite_has_no_likelihood(workload):
    model = model_of(np.random.default_rng(0), "real", 10, 0)
    with tuned(workload=workload, threads=1):
        found = gaussian.sums(ROWS, model, np.array([1.0, -1.0]), np.zeros((2, 0)), np.zeros((2, 0, 0)))
    assert np.isfinite(found.logs[0]) and found.logs[1] == np.inf and np.isfinite(found.inverse).all()


def test_a_humps_slopes_are_those_of_its_spectrum():
    parameters, offsets = np.random.default_rng(0).uniform([0, -2, -4, 0], [9, 2, 2, 1], (20, 4)), broad.offsets(32)[0]
    ahead, behind = ([broad.log_spectrum(parameters + step, offsets) for step in h * np.eye(4)] for h in (1e-6, -1e-6))
    np.testing.assert_allclose(
        broad.log_slopes(parameters, offsets), np.subtract(ahead, behind).swapaxes(0, 1) / 2e-6, atol=1e-6
    )
