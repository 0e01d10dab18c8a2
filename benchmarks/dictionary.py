"""Sparse recovery from a 256×4,096 Gaussian dictionary, beside scikit-learn's ARD regression, OMP and LASSO.

sbl runs at its defaults and has to find the number of atoms. The others are told it, and keep their largest weights.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
from sklearn.linear_model import ARDRegression, lars_path, orthogonal_mp
from threadpoolctl import threadpool_limits

import sbl_cli
from benchmarks import sections

Method = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""From a dictionary, a signal and the true number of atoms to the support."""

_SCENES = (10, 20.0), (25, 25.0), (35, 30.0), (45, 40.0)
"""Atoms in use, and SNR in dB."""


def _largest(weights: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-abs(weights))[:count]


def _sbl(atoms: np.ndarray, signal: np.ndarray, count: int) -> np.ndarray:
    return sbl_cli.estimate(signal, dictionary=atoms).lines["atom"]


def _ard(atoms: np.ndarray, signal: np.ndarray, count: int) -> np.ndarray:
    return _largest(ARDRegression(fit_intercept=False).fit(atoms, signal).coef_, count)


def _omp(atoms: np.ndarray, signal: np.ndarray, count: int) -> np.ndarray:
    return _largest(orthogonal_mp(atoms, signal, n_nonzero_coefs=count), count)


def _lasso(atoms: np.ndarray, signal: np.ndarray, count: int) -> np.ndarray:
    """At the end of the path, where the penalty is least."""
    return _largest(lars_path(atoms, signal, method="lasso")[2][:, -1], count)


_METHODS: dict[str, Method] = {"sbl": _sbl, "ARD": _ard, "OMP": _omp, "LASSO": _lasso}


def trial(method: Method, shape: tuple[int, int], count: int, snr_db: float, seed: int) -> tuple[bool, float]:
    """Whether the support of one draw is found exactly, and the CPU seconds that it took."""
    rng = np.random.default_rng([seed, count])
    atoms = rng.normal(size=shape)
    atoms /= np.linalg.norm(atoms, axis=0)
    support = rng.choice(shape[1], count, replace=False)
    signal = atoms[:, support] @ (rng.uniform(0.3, 1, count) * rng.choice([-1, 1], count))
    signal += signal.std() * 10 ** (-snr_db / 20) * rng.normal(size=shape[0])
    start = time.process_time()
    found = method(atoms, signal, count)
    return set(found) == set(support), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dictionary", description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="signals in each scene (default: 20)")
    arguments = sections.parse(parser, _METHODS)
    shape, draws = ((64, 128), 1) if arguments.quick else ((256, 4096), arguments.draws)
    scenes = _SCENES[:1] if arguments.quick else _SCENES
    titles = [f"{count} atoms, {snr_db:g} dB" for count, snr_db in scenes]
    sections.heading(f"Exact supports in {draws} draws, {shape[0]}×{shape[1]:,}", "method", *titles, "median seconds")
    for name in arguments.sections:
        with threadpool_limits(1):
            outcomes = np.array([[trial(_METHODS[name], shape, *s, seed) for seed in range(draws)] for s in scenes])
        sections.row(name, *outcomes[..., 0].sum(axis=1).astype(int), f"{np.median(outcomes[..., 1]):.3g}")


if __name__ == "__main__":
    main()
