"""Every model gives on a GPU what it gives on the CPU."""

import warnings

import numpy as np
import pytest

import sbl_cli
from sbl_cli.analysis.selfcheck import differences


def tones(count=3, n=64, frequencies=(-0.2, 0.1, 0.11), noise=0.05, times=None, decay=0.0):
    random = np.random.default_rng(n)
    times = np.arange(n) if times is None else times
    amplitudes = np.exp(2j * np.pi * random.random((count, len(frequencies))))
    waves = np.exp(np.outer(2j * np.pi * np.array(frequencies) - decay, times))
    return amplitudes @ waves + random.normal(scale=noise, size=(count, 2 * n)).view(complex)


def with_gaps(signals, share):
    return np.where(np.random.default_rng(1).random(signals.shape) < share, np.nan, signals)


def uneven(n, **options):
    times = np.random.default_rng(2).permutation(np.arange(n) + np.random.default_rng(3).uniform(-0.3, 0.3, n))
    return tones(2, n, times=times), {"times": times, "band": (-0.5, 0.5), **options}


def real_uneven():
    signals, options = uneven(32, band=(0, 0.5))
    return signals.real, options


def long_uneven():
    times = np.arange(4000) + np.random.default_rng(3).uniform(-0.3, 0.3, 4000)
    return tones(1, 4000, np.linspace(0.05, 0.45, 140), times=times).real, {"times": times, "band": (0, 0.5)}


def sparse(kind, **options):
    random = np.random.default_rng(4)
    atoms = random.normal(size=(24, 120)).view(kind)
    return atoms[:, [5, 40]].sum(axis=1) + 0.05 * random.normal(size=(3, 24)), {"dictionary": atoms, **options}


def coloured():
    noise = np.convolve(np.random.default_rng(5).normal(size=531), 0.7 ** np.arange(20), "valid")
    return tones(1, 512, (0.3,)).real + noise, {}


def wandering():
    return tones(2, 128, (0.2,)) * np.exp(0.1j * np.random.default_rng(6).normal(size=(2, 128)).cumsum(axis=1))


def some_unusable():
    signals = tones(5)
    signals[1], signals[2, 7], signals[3, 2:] = 0, np.inf, np.nan
    return signals, {}


MODELS = {
    "complex": lambda: (tones(12), {}),
    "real with an offset": lambda: (tones(6, 65).real + 0.5, {}),
    "single precision": lambda: (tones().astype(np.complex64), {}),
    "rounded": lambda: (np.rint(100 * tones(noise=0).real), {}),
    "noise alone": lambda: (tones(frequencies=()), {}),
    "coloured noise": coloured,
    "known noise": lambda: (tones(), {"noise_variance": 0.005, "init_gamma": 1e-3}),
    "plain": lambda: (tones(), {"plain": True, "tol": 0, "max_iter": 20, "oversample": 3}),
    "some rows unusable": some_unusable,
    "silence": lambda: (np.zeros((2, 32)), {}),
    "medium": lambda: (tones(1, 300), {}),
    "long": lambda: (tones(1, 4100), {}),
    "many lines": lambda: (tones(1, 2100, np.linspace(-0.45, 0.45, 140)), {}),
    "few gaps": lambda: (with_gaps(tones(4), 0.03), {}),
    "real with gaps": lambda: (with_gaps(tones(2).real, 0.2), {}),
    "mostly gaps": lambda: (with_gaps(tones(1, 600), 0.93), {}),
    "long with gaps": lambda: (with_gaps(tones(1, 3000), 0.4), {"oversample": 4}),
    "one long gap": lambda: (np.where(abs(np.arange(4000) - 1500) < 600, np.nan, tones(1, 4000)), {"oversample": 4}),
    "uneven": lambda: uneven(20),
    "real uneven": real_uneven,
    "large uneven": lambda: uneven(260),
    "uneven with errors and groups": lambda: uneven(40, errors=0.1 + np.arange(40) % 2, groups=np.arange(40) % 3),
    "long uneven": long_uneven,
    "joint": lambda: (tones(5, 32), {"joint": True}),
    "joint, more snapshots than samples": lambda: (tones(40, 16, (0.1, 0.14)), {"joint": True, "axis": 1}),
    "joint with gaps": lambda: (with_gaps(tones(4, 32), 0.1), {"joint": True}),
    "joint uneven": lambda: uneven(20, joint=True),
    "damped": lambda: (tones(2, 96, (-0.2, 0.1), decay=0.03), {"damped": True}),
    "real damped with gaps": lambda: (with_gaps(tones(1, 96, (0.2,), decay=0.03).real, 0.1), {"damped": True}),
    "decaying, undamped model": lambda: (tones(1, 128, (0.2,), decay=0.02), {}),
    "drifting": lambda: (tones(2, 128, (0.2,)) * np.exp(2e-3j * np.arange(128) ** 2), {}),
    "broad": lambda: (wandering(), {}),
    "real broad with gaps": lambda: (with_gaps(wandering().real, 0.05), {}),
    "a step": lambda: (tones(2, 128).real + 9 * (np.arange(128) > 70), {}),
    "a late onset": lambda: (np.roll(tones(1, 128, (0.2,), decay=0.05), 20), {"damped": True}),
    "outliers": lambda: (tones(4) + 30 * (np.arange(64) == 17), {}),
    "real dictionary": lambda: sparse(float),
    "complex joint dictionary": lambda: sparse(complex, joint=True),
    "band": lambda: (tones(1, 8192), {"band": (0.095, 0.115)}),
    "frames": lambda: (tones(1, 400)[0].real, {"frame": 100, "hop": 60}),
    "lines only": lambda: (tones(), {"spectrum": False}),
}
NEED_FINUFFT = {"mostly gaps", "real uneven", "large uneven", "long uneven"}


@pytest.mark.parametrize("model", MODELS)
def test_a_model_gives_the_result_of_the_cpu(gpu, model):
    if model in NEED_FINUFFT:
        pytest.importorskip("finufft")
    signals, options = MODELS[model]()
    expected = sbl_cli.estimate(signals, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* on the CPU; the rest runs on the GPU")
        found = sbl_cli.estimate(signals, device="cuda", **options)
    assert found.device == "cuda:0"
    assert found.failures == expected.failures
    assert differences(found, expected).within_tolerance
    np.testing.assert_array_equal(found.iterations, expected.iterations)
    np.testing.assert_allclose(found.noise_variance, expected.noise_variance, rtol=1e-6)
    assert list(found.lines.pop("shape", "")) == list(expected.lines.pop("shape", ""))
    for name, column in expected.lines.items():
        np.testing.assert_allclose(found.lines[name], column, rtol=1e-4, atol=1e-6, err_msg=name)


def test_a_line_on_a_random_walk_agrees_within_its_error_bars(gpu):
    """The trend's fit is ill-conditioned: on the CPU alone, a change in the last bit moves the noise level by 2e-5."""
    signals = tones(2, 512, (0.3,)).real + np.random.default_rng(5).normal(size=(2, 512)).cumsum(axis=1)
    assert differences(sbl_cli.estimate(signals, device="cuda"), sbl_cli.estimate(signals)).within_tolerance


@pytest.mark.parametrize("n", [64, 300])
def test_a_noiseless_signal_gives_its_exact_lines(gpu, n):
    """Its covariance is as ill-conditioned as any, so here the spectra agree to fewer digits."""
    found = sbl_cli.estimate(tones(1, n, noise=0), device="cuda")
    np.testing.assert_allclose(found.lines["frequency"], [-0.2, 0.1, 0.11], atol=1e-10)
    assert found.converged.all()


def test_rounding_does_not_decide_whether_a_line_gives_way_to_its_like():
    """Else devices would take different numbers of rounds."""
    copies = wandering()[0] * (1 + 1e-13 * np.random.default_rng(0).normal(size=(24, 128)))
    deviations = sbl_cli.estimate(copies).lines["frequency_std"]
    assert deviations == pytest.approx([deviations[0]] * 24, rel=1e-4)
