"""Error bars, extra noise and instruments."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import sbl_cli
from sbl_cli.lines.fitting.fit import evaluate
from sbl_cli.readers import Selection, open_recording
from sbl_cli.runs import preload
from tests.lines.scenes import complete, problem_of


def velocities(rng, count, n=120, offsets=(0, 0, 0), extra=(1, 1, 1), frequency=0.137):
    times = np.sort(rng.uniform(0, 200, n))
    errors, groups = np.where(rng.random(n) < 0.3, 10.0, 1.0), np.arange(n) * 3 // n
    noise = np.hypot(errors, np.take(extra, groups)) * rng.normal(size=(count, n))
    wave = 4 * np.cos(2 * np.pi * frequency * (times - times[0]) + 1)
    return 50 + wave + np.take(offsets, groups) + noise, times, errors, groups


@pytest.mark.parametrize("grouped", [False, True])
def test_intervals_cover_and_the_extra_noise_is_found(grouped):
    """With groups the line is slow, so that it shares much with their offsets."""
    offsets, extra, frequency = ((-30, 0, 20), (0.7, 2, 1), 0.012) if grouped else ((0, 0, 0), (1, 1, 1), 0.137)
    samples, times, errors, groups = velocities(np.random.default_rng(1), 200, 120, offsets, extra, frequency)
    options = {"groups": groups} if grouped else {}
    result = sbl_cli.estimate(samples, times=times, errors=errors, band=(0, 0.3), spectrum=False, **options)
    whole, found = complete(result, 2)
    assert whole.mean() > 0.93
    for name, true in {"frequency": frequency, "amplitude": 4, "phase": 1}.items():
        assert 0.9 < np.mean(abs(found[name][:, 1] - true) < 1.96 * found[f"{name}_std"][:, 1]) < 0.99
    assert np.median(result.extra_noise, axis=0) == pytest.approx(extra if grouped else [1], abs=0.25)
    if grouped:
        assert np.diff(result.group_offsets[:, 0].mean(axis=0)) == pytest.approx([30, 20], abs=0.2)


@pytest.mark.parametrize("real", [False, True])
def test_offsets_are_fitted_with_the_lines_as_columns_would_be(real):
    rng, n = np.random.default_rng(2), 40
    times, weights = np.sort(rng.uniform(0, n - 1, n)), rng.uniform(0.2, 2, (1, 1, n))
    groups = 1.0 * (np.arange(n) * 3 // n == np.arange(3)[:, None])
    samples = rng.normal(size=(1, 1, n)) + (0 if real else 1j * rng.normal(size=n))
    problem = replace(problem_of(samples, weights=weights, times=times), groups=groups)
    fit = evaluate(problem.with_samples(problem.levelled(samples)), np.array([[[0.0], [1.3], [7.2]]]))
    waves = np.exp(2j * np.pi * np.outer(times / n, [1.3, 7.2]))
    columns = np.c_[waves.real, -waves.imag, groups.T] if real else np.c_[waves, groups.T]
    root = np.sqrt(weights[0, 0])
    exact, rss = np.linalg.lstsq(columns * root[:, None], samples[0, 0] * root)[:2]
    assert fit.amplitudes[0, 0, 1:] == pytest.approx(exact[:2] + 1j * exact[2:4] if real else exact[:2], abs=1e-7)
    assert fit.rss == pytest.approx(rss * problem.per_sample)


@pytest.mark.parametrize("options", [{}, {"band": (0.1, 0.2)}, {"frame": 128}])
def test_even_samples_take_error_bars_in_the_lines_and_the_spectrum(options):
    rng = np.random.default_rng(3)
    errors = np.where(rng.random((2, 256)) < 0.5, 40.0, 0.5)
    samples = np.cos(2 * np.pi * 0.15 * np.arange(256)) + errors * rng.normal(size=errors.shape)
    result = sbl_cli.estimate(samples, errors=errors, **options)
    assert result.lines["frequency"] == pytest.approx([0.15] * result.count, abs=1e-3)
    assert result.frequency[abs(result.spectrum).argmax(axis=1)] == pytest.approx(0.15, abs=2e-3)


def write_table(path, header="time,rv,rv_err,site", spoil=None):
    samples, times, errors, groups = velocities(np.random.default_rng(4), 1, offsets=(-30, 0, 20))
    errors[5] = errors[5] if spoil is None else spoil
    rows = zip(times, samples[0], errors, np.take(['"a,1"', "b", "Ω"], groups), strict=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), encoding="utf-8")
    return path


def test_the_command_takes_the_error_column_and_reports_each_group(sbl, tmp_path):
    write_table(tmp_path / "rv.csv")
    options = "rv.csv", "--time", "time", "--groups", "site", "--band", 0, 0.3
    done = sbl("estimate", *options)
    assert "error bars from column rv_err" in done.stderr
    assert "group Ω: offset" in done.stdout
    assert sbl_cli.load_result(tmp_path / "rv.sbl.h5").group_names[2].decode() == "Ω"
    (used,), (ignored,) = sbl.records(*options, "--force"), sbl.records(*options, "--errors", "none", "--force")
    assert [group["name"] for group in used["groups"]] == ["a,1", "b", "Ω"]
    assert used["groups"][1]["offset"] - used["groups"][0]["offset"] == pytest.approx(30, abs=1)
    assert used["noise_variance"] < 4
    assert ignored["groups"][0]["extra_noise"] > used["groups"][0]["extra_noise"]


def test_a_file_that_a_worker_reads_keeps_its_errors_and_groups(tmp_path):
    path, selection = str(write_table(tmp_path / "rv.csv")), Selection(time="time", groups="site")
    loaded = pickle.loads(pickle.dumps(preload.preload(selection, [path])[0]))
    with open_recording(path, selection) as recording:
        for name in "errors", "groups":
            expected = getattr(recording, name)(slice(0, 1), slice(3, 90))
            np.testing.assert_array_equal(getattr(loaded, name)(slice(0, 1), slice(3, 90)), expected)


@pytest.mark.parametrize(
    ("names", "used"),
    [("mag,magerr", 1), ("mnvel,errvel", 1), ("RV,e_RV", 1), ("flux,sigma", 1), ("rv,fwhm_err", 0), ("rv,quality", 0)],
)
def test_only_the_signals_own_error_column_is_taken(tmp_path, names, used):
    path = write_table(tmp_path / "rv.csv", f"time,{names},site")
    result = sbl_cli.estimate(path, time="time", band=(0.1, 0.2), spectrum=False)
    assert (result.extra_noise is not None) == used


def test_bad_error_bars_are_refused_if_named_and_else_left_out(tmp_path):
    path, options = write_table(tmp_path / "rv.csv", spoil=0), {"time": "time", "band": (0.1, 0.2), "spectrum": False}
    assert sbl_cli.estimate(path, **options).extra_noise is None
    with pytest.raises(sbl_cli.SblError, match="error bar of 0 in column rv_err"):
        sbl_cli.estimate(path, errors="rv_err", **options)
    with pytest.raises(sbl_cli.SblError, match="--groups takes at most 60"):
        sbl_cli.estimate(np.ones(120), groups=np.arange(120))
    with pytest.raises(sbl_cli.SblError, match="7 error bars"):
        sbl_cli.estimate(np.ones(16), errors=np.ones(7))
    with pytest.raises(sbl_cli.SblError, match="--errors does not combine with --noise-variance"):
        sbl_cli.estimate(np.ones(16), errors=np.ones(16), noise_variance=1)
