import subprocess
import sys

import h5py
import numpy as np
import pytest

import sbl_cli
from sbl_cli import InputError, UsageError, estimate, load_result, simulate


def test_every_public_name_resolves():
    assert all(getattr(sbl_cli, name) for name in sbl_cli.__all__)


def test_an_array_and_its_file_give_the_same_lines_and_nothing_is_written(tones, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    signals = tones(count=2)
    result = estimate(signals, fs=100)
    np.testing.assert_equal(result.lines, estimate("x.npy", fs=100).lines)
    assert result.lines_of(-1)["frequency"] == pytest.approx([-20, 10], abs=0.1)
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]
    assert capfd.readouterr() == ("", "")


def test_the_callers_array_is_neither_changed_nor_kept(tones):
    signals = tones(count=2)
    signals[0, 3] = np.nan
    before = signals.copy()
    result = estimate(signals)
    np.testing.assert_array_equal(signals, before)
    assert signals.flags.writeable and not np.shares_memory(result.samples, signals)


def test_only_the_lines_can_be_asked_for(tones):
    result = estimate(tones(), spectrum=False)
    assert result.spectrum is result.gamma is result.samples is None
    full = estimate(tones()).lines
    for name in ("frequency", "amplitude", "phase"):
        assert (abs(result.lines[name] - full[name]) < 0.25 * full[f"{name}_std"]).all(), name


@pytest.mark.parametrize("part", [{"start": 13}, {"start": 5, "frame": 48, "hop": 7}])
@pytest.mark.parametrize("real", [False, True])
def test_the_true_phases_follow_the_first_sample_analysed(part, real):
    made = simulate([12, 31], phases=[0.7, -2], fs=100, snr=60, real=real, count=2, seed=0)
    result = estimate(made, false_alarm=1e-4, **part)
    np.testing.assert_allclose(np.exp(1j * result.lines["phase"]), np.exp(1j * result.truth.phase.ravel()), atol=0.01)


@pytest.mark.parametrize(("freqs", "real"), [([0.125, -0.25], False), ([0, 0.125, 0.5], True)])
def test_simulated_lines_have_unit_power(freqs, real):
    made = simulate(freqs, phases=np.full(len(freqs), 0.4), real=real, snr=np.inf)
    assert np.mean(abs(made.signal) ** 2) == pytest.approx(1)


def test_uneven_times_come_as_an_array():
    random = np.random.default_rng(0)
    times = random.uniform(0, 100, 80)
    result = estimate(np.cos(2 * np.pi * 0.21 * times) + random.normal(scale=0.05, size=80), times=times)
    assert result.lines["frequency"] == pytest.approx([0.21], abs=1e-3)
    np.testing.assert_allclose(np.diff(np.sort(result.times)), np.diff(np.sort(times)))


def test_a_dictionary_comes_as_an_array():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(32, 80))
    result = estimate(3 * atoms[:, 11] + random.normal(scale=0.01, size=32), dictionary=atoms)
    assert result.lines["atom"].tolist() == [11]
    assert result.variance.shape == (1, 80)


def test_joint_rows_are_the_snapshots_of_one_signal(tones):
    result = estimate(tones(count=5), joint=True)
    assert (result.count, result.snapshot_amplitudes.shape) == (1, (2, 5))


@pytest.mark.parametrize(
    ("signal", "options", "error"),
    [
        (np.full(32, np.inf), {}, InputError),
        (np.ones(3), {}, InputError),
        (np.ones(32), {"dictionary": np.ones(32)}, InputError),
        (np.ones(32), {"dictionary": [[1], [2, 3]]}, InputError),
        (simulate(100, fs=1000, seed=0), {"time_unit": "ms"}, UsageError),
        (np.ones(32), {"max_iter": 2.5}, UsageError),
        *((np.ones(32), {name: "1000"}, UsageError) for name in ("fs", "centre", "tol", "axis", "band", "jobs", "iq")),
        *((np.ones(32), {"band": band}, UsageError) for band in (0.1, ("0", "1"), (0.1,))),
        *((np.ones(32), {name: 3}, UsageError) for name in ("time_unit", "dataset", "device")),
        (np.ones(32), {"false_alarm": None}, UsageError),
        (np.ones(32), {"errors": np.ones(32), "noise_variance": 1}, UsageError),
    ],
)
def test_bad_input_raises_the_packages_own_errors(signal, options, error):
    with pytest.raises(error):
        estimate(signal, **options)


def test_one_line_needs_no_list():
    assert simulate(0.25, amps=2, phases=1).truth.phase.tolist() == [[1]]


def test_a_column_may_be_given_by_number(tones):
    signals = tones(count=3)
    np.testing.assert_array_equal(estimate(signals.T, column=2).samples[0, 0], signals[1])


def test_a_result_does_not_depend_on_earlier_calls():
    script = """
import numpy, sbl_cli
random = numpy.random.default_rng(0)
signal = numpy.cos(numpy.arange(64)) + random.normal(size=64)
first = sbl_cli.estimate(signal).spectrum
sbl_cli.estimate(random.normal(size=(2500, 64)), max_iter=1)
for _ in range(150):
    sbl_cli.estimate(signal)
assert (sbl_cli.estimate(signal).spectrum == first).all()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_options_may_be_numpys_numbers(tones):
    result = estimate(tones()[0], fs=np.array([[10.0]]), band=np.array([0.0, 2.0]), max_iter=np.int64(50))
    np.testing.assert_allclose(result.lines["frequency"], [1], atol=0.01)


def test_a_centre_frequency_moves_the_lines_and_their_truth():
    result = estimate(simulate(100, fs=1000, snr=40, seed=0), centre=1e6)
    np.testing.assert_allclose([*result.lines["frequency"], *result.truth.frequency[0]], 1e6 + 100, atol=0.1, rtol=0)


def test_a_result_loads_while_the_caller_has_it_open(sbl, tones, tmp_path):
    tones()
    sbl("estimate", "x.npy")
    for mode in ("r", "r+"):
        with h5py.File(tmp_path / "x.sbl.h5", mode):
            assert len(load_result(tmp_path / "x.sbl.h5").lines["frequency"]) == 2
