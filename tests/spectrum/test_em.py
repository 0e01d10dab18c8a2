"""What the EM loop promises, whatever the E-step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbl_cli import devices
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.steering import Rules, Sums, begin, steer
from tests.spectrum.signals import assert_same, atoms_of, batch_of, noise, solve, tones

pytestmark = pytest.mark.filterwarnings("error")


def log_evidence(batch, spectrum):
    atoms, t = atoms_of(batch), batch.samples[0, 0]
    covariance = (atoms * spectrum.gamma[0]) @ atoms.conj().T + spectrum.noise[0] * np.eye(len(t))
    return -np.linalg.slogdet(covariance)[1] - (t.conj() @ np.linalg.solve(covariance, t)).real


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(8, 33), st.sampled_from([1, 3, 16]), st.sampled_from([0.01, 0.3, 3]), st.booleans())
def test_log_evidence_never_falls(n, oversample, sigma, plain):
    batch = batch_of(tones(np.arange(n), count=1, sigma=sigma, seed=n), oversample)
    evidence = [log_evidence(batch, solve(batch, tol=0, plain=plain, max_iter=steps)) for steps in range(1, 11)]
    assert (np.diff(evidence) > -1e-9).all()


def test_a_step_that_lost_evidence_halves_the_over_relaxation():
    ones = np.ones(2)
    rules = Rules(1e-2, 1, 0.05, 1, snapshots=1, size=512, copies=1, floor=0, oversample=16)
    course = begin(ones / 2, ones / 2, 32 * ones, rules)._replace(previous_misfit=np.array([31.0, 33.0]))
    sums = Sums(ones, ones, 16 * ones, growth=0 * ones, total=ones, misfit=32 * ones, trace=ones, energy=ones)
    assert steer(course, sums, rules).reach.tolist() == [8, 16]


def test_the_default_spectrum_dips_3_db_between_a_close_pair():
    rng = np.random.default_rng(0)
    clean = rng.uniform(0.3, 1, (1000, 1, 3)) @ np.exp(2j * np.pi * np.outer([0.1, 0.2, 0.21], np.arange(64)))
    clean /= np.sqrt(np.mean(abs(clean) ** 2, axis=2, keepdims=True))
    heights = abs(solve(batch_of(clean + 0.1**0.5 * noise(rng, *clean.shape))).mean)
    dips = []
    for height in heights:
        left, right = 197 + height[197:210].argmax(), 210 + height[210:223].argmax()
        dips.append(20 * np.log10(min(height[left], height[right]) / height[left : right + 1].min()))
    assert np.mean(np.array(dips) >= 3) >= 0.95


def hard_signals(times):
    def tone(frequency):
        return np.exp(2j * np.pi * frequency * times)

    hiss = noise(np.random.default_rng(0), len(times))
    signals = [
        tone(0.125),
        tone(0),
        tone(0.1234) + tone(0.1234 + 0.5 / len(times)),
        1e9 + tone(0.2) + hiss,
        tone(0.1) + 1e-5 * tone(0.3) + 1e-7 * hiss,
        times + 0j,
        tone(0.2) * np.exp(-20 * times / len(times)),
        np.arange(len(times)) == 3,
        hiss,
    ]
    return np.array(signals)[:, None]


@pytest.mark.parametrize(("n", "oversample"), [(8, 1), (8, 16), (9, 3), (64, 1), (64, 16), (2063, 5)])
@pytest.mark.parametrize("real", [False, True])
def test_hard_signals_converge(kernels, n, oversample, real):
    samples = hard_signals(np.arange(n))
    found = solve(batch_of(samples.real.copy() if real else samples, oversample))
    assert found.converged.all()
    assert np.isfinite(found.mean).all()
    assert found.mean[1].sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("model", ["gaps", "long gap", "uneven", "uneven real"])
def test_hard_signals_converge_with_gaps_and_uneven_times(model):
    rng, index = np.random.default_rng(1), np.arange(64)
    if model.startswith("uneven"):
        times = np.sort(np.r_[0, rng.uniform(0, 63, 62), 63])
        samples = hard_signals(times)
        batch = batch_of(samples.real.copy() if "real" in model else samples, times=times, grid=Grid(0, 1 / 1024, 512))
    else:
        present = index % 5 != 4 if model == "gaps" else abs(index - 40) > 12
        batch = batch_of(hard_signals(index), present=np.tile(present, (9, 1)))
    found = solve(batch)
    assert found.converged.all()
    assert np.isfinite(found.mean).all()


@pytest.mark.parametrize("n", [64, 4096])
def test_a_line_100_db_down_has_its_own_peak(n):
    found = solve(batch_of(hard_signals(np.arange(n))[4:5]))
    near = round(0.3 * 16 * n) + np.arange(-16, 17)
    if n == 64:
        assert abs(found.mean[0, near].sum()) == pytest.approx(1e-5, rel=0.1)
    assert abs(found.mean[0, near]).max() > 10 * abs(found.mean[0, near + 2 * n]).max()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("snapshots", "sigma", "options"),
    [(1, 3, {}), (200, 5, {}), (1, 1, {"known_noise": 0.7}), (1, 1, {"init_gamma": 1e-9}), (1, 1, {"init_noise": 1e6})],
)
def test_no_run_stops_at_its_flat_start(snapshots, sigma, options, plain):
    batch = batch_of(tones(np.arange(64), count=4, snapshots=snapshots, sigma=sigma))
    found = solve(batch, plain=plain, **{name: np.full(4, value) for name, value in options.items()})
    assert plain or found.converged.all()
    gamma = found.gamma[found.converged]
    assert (gamma.max(axis=1) > 3 * np.median(gamma, axis=1)).all()
    assert (gamma.sum(axis=1) > 0.01).all()


def test_known_noise_is_held():
    known = np.array([0.03, 0.2])
    np.testing.assert_array_equal(solve(batch_of(tones(np.arange(32))), known_noise=known).noise, known)


def test_tol_0_runs_and_reports_every_iteration():
    seen = []
    found = solve(batch_of(tones(np.arange(16))), tol=0, max_iter=30, on_iteration=seen.append)
    assert seen == list(range(1, 31))
    assert found.iterations.tolist() == [30, 30]
    assert not found.converged.any()


@pytest.mark.parametrize(("n", "missing"), [(40, 0), (40, 0.2), (300, 0), (2100, 0)])
def test_a_row_does_not_depend_on_its_neighbours_or_the_kernels(monkeypatch, n, missing):
    samples = np.concatenate([tones(np.arange(n), count=1, sigma=sigma) for sigma in (0.03, 3, 0.3, 0.1)])
    present = np.random.default_rng(0).random((4, n)) > missing if missing else None
    batch = batch_of(samples, 4, present=present)
    together = solve(batch)
    assert len(set(together.iterations)) > 1
    monkeypatch.setattr("sbl_cli.spectrum.step.CPU_POINTS", 1)
    with devices.tuned(workload=10**9, threads=1):
        assert_same(solve(batch), together, 1e-7)


def test_a_real_signal_has_a_symmetric_spectrum():
    mean = solve(batch_of(tones(np.arange(50), real=True))).mean
    np.testing.assert_allclose(mean[:, 1:], mean[:, :0:-1].conj(), atol=1e-9)
