"""Long records at uneven times, whose sums are non-uniform FFTs and whose spectrum comes from an even record."""

import numpy as np
import pytest

import sbl_cli
from sbl_cli.analysis import stand_ins
from sbl_cli.lines.fitting import moments, sums
from sbl_cli.lines.fitting.fit import evaluate
from tests.lines.scenes import noise, orbit, problem_of


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize("parameters", [1, 3])
def test_transforms_give_the_fit_that_written_sums_do(monkeypatch, real, even, parameters):
    rng, n = np.random.default_rng(1), 300
    times = None if even else np.sort(rng.uniform(0, n - 1, n))
    problem = problem_of(noise(rng, (2, 2, n), real), weights=rng.uniform(0.5, 2, (2, 1, n)), times=times)
    lines = np.full((2, 20, parameters), np.nan)
    lines[..., 0] = 5 + 6 * np.arange(20) + rng.random((2, 20))
    lines[0, 3, 1:], lines[1, 8, 1:2] = 0.4, 0.2
    written = evaluate(problem, lines)
    monkeypatch.setattr(sums, "_TRANSFORMED_FROM", 0)
    monkeypatch.setattr(moments, "MOST_ENTRIES", 1000)
    monkeypatch.setattr(sums, "_FEWEST_EVEN", 0)
    for name, values in vars(evaluate(problem, lines)).items():
        np.testing.assert_allclose(values, getattr(written, name), rtol=1e-7, atol=1e-7)


def test_hundreds_of_lines_in_30000_points_are_found_with_true_error_bars():
    rng, times = np.random.default_rng(2), orbit(30_000)
    true, amplitude = np.linspace(0.01, 0.2, 200) + rng.uniform(0, 7e-4, 200), np.geomspace(0.12, 100, 200)
    samples = noise(rng, times.shape, real=True)
    for frequency, size in zip(true, rng.permutation(amplitude), strict=True):
        samples += size * np.cos(2 * np.pi * (frequency * times + rng.random()))
    lines = sbl_cli.estimate(samples, times=times, band=(0, 0.21), spectrum=False).lines
    assert lines["frequency"] == pytest.approx(true, abs=1e-5)
    assert 0.9 < np.mean(abs(lines["frequency"] - true) < 1.96 * lines["frequency_std"]) < 0.99


def test_daily_aliases_of_a_long_record_are_not_lines():
    rng = np.random.default_rng(3)
    times, true = np.sort(rng.choice(300, 3000) + rng.normal(0, 0.06, 3000)), np.sort(rng.uniform(0.1, 4, 12))
    samples = np.cos(2 * np.pi * (np.outer(times, true) + rng.random(12))) @ np.geomspace(0.5, 20, 12)
    result = sbl_cli.estimate(samples + rng.normal(size=3000), times=times, band=(0, 5), spectrum=False)
    assert result.lines["frequency"] == pytest.approx(true, abs=5e-4)


@pytest.mark.parametrize("real", [False, True])
def test_the_regridded_spectrum_is_near_the_exact_one(monkeypatch, real):
    rng, times, true = np.random.default_rng(4), orbit(300), np.array([0.1, 0.23, 0.37])
    waves = np.exp(2j * np.pi * (np.outer(times, true) + rng.random(3))) @ [10, 3, 1]
    samples = (waves.real if real else waves) + noise(rng, times.shape, real)
    exact = sbl_cli.estimate(samples, times=times, band=(0.02, 0.45))
    monkeypatch.setattr(stand_ins, "FEW_TIMES", 100)
    fast = sbl_cli.estimate(samples, times=times, band=(0.02, 0.45))
    near = abs(exact.frequency - true[:, None]) < 1 / 330
    assert near @ abs(fast.spectrum[0]) == pytest.approx(near @ abs(exact.spectrum[0]), rel=0.1)
    assert near @ fast.spectrum[0] == pytest.approx(near @ exact.spectrum[0], rel=0.15)
    assert abs(fast.spectrum[0, ~near.any(axis=0)]).max() < 3 * abs(exact.spectrum[0, ~near.any(axis=0)]).max()


def test_frames_at_uneven_times_have_their_own_times_and_one_grid(sbl, tmp_path):
    times = np.sort(np.random.default_rng(5).uniform(0, 300, 300))
    samples = np.cos(2 * np.pi * np.repeat([0.1, 0.2, 0.3], 100) * times) + 0.01 * np.sin(times**2 * 1e3)
    np.savetxt(tmp_path / "x.csv", np.c_[times, samples], delimiter=",", header="t,y", comments="")
    records = sbl.records("x.csv", "--time", "t", "--frame", 100, "--band", 0.05, 0.4)
    assert [record["time"] for record in records] == pytest.approx(times[::100] - times[0])
    assert [line["frequency"] for r in records for line in r["lines"]] == pytest.approx([0.1, 0.2, 0.3], abs=1e-4)
    result = sbl_cli.load_result(tmp_path / "x.sbl.h5")
    assert result.frequency[abs(result.spectrum).argmax(axis=1)] == pytest.approx([0.1, 0.2, 0.3], abs=2e-3)
    sbl("plot", "x.sbl.h5")
    with pytest.raises(sbl_cli.SblError, match="sort them by time"):
        sbl_cli.estimate(samples, times=np.roll(times, 5), frame=100)


@pytest.mark.parametrize(("n", "true"), [(1000, [0.21, 0.87]), (3000, [0.21, 0.37])])
def test_a_cadence_with_barycentric_times_is_searched_to_its_nyquist_frequency_and_if_short_at_its_aliases(n, true):
    rng, times = np.random.default_rng(4), orbit(n)
    samples = np.cos(2 * np.pi * np.outer(times, true)).sum(axis=1) + 0.3 * rng.normal(size=n)
    result = sbl_cli.estimate(samples, times=times)
    assert result.frequency[-1] == pytest.approx(0.5, rel=0.01)
    assert result.lines["frequency"] == pytest.approx(true, abs=1e-4)
