"""Layout rules and times, which every format shares, and NumPy's own files."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError, UsageError
from sbl_cli.readers import Selection, from_array, open_recording, read_dictionary
from sbl_cli.readers.formats import npz

ALL = slice(None)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("stored", "wanted"),
    [(">f8", "f8"), (">f4", "f4"), ("f2", "f4"), (">c8", "c8"), ("c16", "c16"), (">i2", "f8"), ("u1", "f8")],
)
def test_any_type_and_order_keeps_its_values(read, stored, wanted, order):
    array = np.random.default_rng(0).integers(0, 200, (3, 10)).astype(stored, order=order)
    np.save("a.npy", array)
    assert_array_equal(read("a.npy").samples, array.astype(wanted), strict=True)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.sampled_from([(9,), (4, 9), (3, 4, 5), (3, 5000), (5000, 3)]), st.sampled_from("CF"), st.data())
def test_any_block_is_that_part_of_the_array(tmp_path_factory, shape, order, data):
    array = np.asarray(np.random.default_rng(1).normal(size=shape), order=order)
    np.save(path := tmp_path_factory.getbasetemp() / "block.npy", array)
    axis = data.draw(st.integers(0, len(shape) - 1))
    signals = np.moveaxis(array, axis, -1).reshape(-1, shape[axis])
    rows, samples = (slice(*sorted(data.draw(st.tuples(*[st.integers(0, n)] * 2)))) for n in signals.shape)
    with open_recording(path, Selection(axis=axis)) as recording:
        assert_array_equal(recording.read(rows, samples), signals[rows, samples])


@pytest.mark.parametrize("shape", [(40,), (40, 1), (1, 40)])
def test_a_vector_is_one_signal(x, shape):
    assert_array_equal(from_array(x.reshape(shape), Selection()).read(ALL, ALL), [x])


def test_two_columns_need_an_option_that_says_what_they_are(read, z):
    np.save("a.npy", np.c_[z.real, z.imag])
    with pytest.raises(InputError, match=r"a\.npy .*--iq.*--axis 0"):
        read("a.npy")
    assert_array_equal(read("a.npy", iq=True).samples, [z])
    assert_array_equal(read("a.npy", axis=0).samples, [z.real, z.imag])
    assert_array_equal(read("a.npy", column="2").samples, [z.imag])


def test_a_first_column_of_times_is_not_a_signal(read, x):
    np.save("a.npy", np.c_[np.arange(40) / 50, x])
    for recording in (read("a.npy"), read("a.npy", axis=0)):
        assert_array_equal(recording.samples, [x])
        assert recording.sample_rate == 50


def test_masked_samples_are_gaps_and_infinite_ones_pass(x):
    x[3] = np.inf
    samples = from_array(np.ma.masked_array(x, np.arange(40) == 5), Selection()).read(ALL, ALL)[0]
    assert np.isinf(samples[3]) and np.flatnonzero(np.isnan(samples)) == [5]


def test_objects_are_never_unpickled(read):
    np.save("a.npy", np.array([{}] * 9))
    with pytest.raises(InputError, match="never unpickled"):
        read("a.npy")


@pytest.mark.parametrize("room", [0, 2**20])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_its_one_signal_and_rate(read, z, save, room, monkeypatch):
    monkeypatch.setattr(npz, "_READ_WHOLE", room)
    save("a.npz", t=np.arange(40) / 250, iq=z, FS=250, notes=np.array([{}]))
    recording = read("a.npz")
    assert_array_equal(recording.samples, [z])
    assert (recording.name, recording.sample_rate, recording.frequency_unit) == ("iq", 250, "Hz")


def test_several_signals_are_named(read, x):
    np.savez("a.npz", a=x, b=-x)
    with pytest.raises(InputError, match=r"a.npz holds 2 signals \(a, b\); choose one with --dataset"):
        read("a.npz")
    assert_array_equal(read("a.npz", dataset="b").samples, [-x])


def test_a_time_axis_alone_is_no_signal(read):
    np.savez("a.npz", t=np.arange(40) / 8)
    with pytest.raises(InputError, match="holds no signal"):
        read("a.npz")


@pytest.mark.parametrize("stated", [{"fs": 0}, {"fs": np.nan}, {"fs": 10, "sample_rate": 20}])
def test_a_senseless_rate_in_the_file_needs_fs(read, x, stated):
    np.savez("a.npz", x=x, **stated)
    with pytest.raises(InputError, match="--fs"):
        read("a.npz")
    assert read("a.npz", fs=3).sample_rate == 3


@pytest.mark.parametrize("options", [{"fs": 0}, {"fs": np.nan}, {"time_unit": "fortnight"}, {"format": "cf33"}])
def test_senseless_options_are_usage_errors(read, x, options):
    np.save("a.npy", x)
    with pytest.raises(UsageError):
        read("a.npy", **options)


@pytest.mark.parametrize("spelling", ["%.3f", "%.4e", "%.9g"])
@pytest.mark.parametrize("rate", [300, 360, 44.1, 512])
def test_rounded_times_are_even(rate, spelling):
    times = [float(spelling % t) for t in np.arange(500) / rate]
    assert from_array(np.ones(500), Selection(), times).sample_rate == pytest.approx(rate, rel=1e-6)


@pytest.mark.parametrize("dropped", [1, 100, 250, 498])
@pytest.mark.parametrize("step", [1, 0.001, 2, 1 / 300])
def test_one_dropped_sample_does_not_pass_for_rounding(step, dropped):
    times = np.delete(np.round(np.arange(500) * step, 3), dropped)
    assert_allclose(from_array(np.ones(499), Selection(), times).times, times)


def test_unsorted_repeated_nanosecond_times_keep_their_digits():
    offsets = np.array([5, 0, 3, 3, 9, 21, 14, 17])
    assert_array_equal(from_array(np.ones(8), Selection(), 1_982_000_000_000_000_001 + offsets).times, offsets)


def test_dates_give_hertz_unless_another_unit_is_named(x):
    dates = np.datetime64("2020-01-01T00") + 6 * np.arange(40)
    in_hertz, in_days = (from_array(x, Selection(time_unit=unit), dates) for unit in (None, "days"))
    assert (in_hertz.sample_rate, in_hertz.frequency_unit) == (pytest.approx(1 / 21600), "Hz")
    assert (in_days.sample_rate, in_days.frequency_unit) == (4, "cycles/day")


def test_times_must_match_the_samples(x):
    with pytest.raises(InputError, match="39 times"):
        from_array(x, Selection(), np.arange(39))


@pytest.mark.parametrize("name", ["d.npy", "d.mat", "d.csv"])
def test_a_dictionary_has_the_shape_that_its_writer_shows(read, name):
    from scipy.io import savemat

    atoms = np.c_[np.arange(10.0), np.random.default_rng(0).normal(size=(10, 14))]
    np.save("d.npy", atoms)
    savemat("d.mat", {"Phi": atoms, "N": 10})
    np.savetxt("d.csv", atoms, delimiter=",")
    assert_array_equal(read_dictionary(name), atoms)


def test_a_dictionary_must_be_finite(read):
    np.save("d.npy", np.full((8, 9), np.nan))
    with pytest.raises(InputError, match="finite"):
        read_dictionary("d.npy")


def test_a_signal_named_for_the_time_domain_is_not_a_time_axis(read, x):
    np.savez("bearing.npz", X097_DE_time=x, X097RPM=1796)
    assert_array_equal(read("bearing.npz").samples[0], x)
    np.savez("bearings.npz", X097_DE_time=x, X097_FE_time=-x, trigger_time=np.arange(-20, 20) / 8)
    with pytest.raises(InputError, match=r"2 signals \(X097_DE_time, X097_FE_time\)"):
        read("bearings.npz")
    assert read("bearings.npz", dataset="X097_FE_time").sample_rate == 8


def test_slow_samples_in_hertz_get_a_hint_at_another_unit(read, x):
    np.savez("daily.npz", x=x, time=np.datetime64("2024-01-01") + np.arange(len(x)))
    assert "--time-unit day" in read("daily.npz").said
    assert "--time-unit" not in read("daily.npz", time_unit="week").said + read("daily.npz", fs=10).said


@pytest.mark.parametrize("arrange", [np.sort, np.flip, np.random.default_rng(0).permutation])
def test_a_long_log_that_skips_rows_is_an_even_signal_with_gaps(arrange):
    whole = np.random.default_rng(0).normal(size=3000)
    whole[5::7] = whole[1000:1500] = np.nan
    kept = arrange(np.flatnonzero(np.isfinite(whole)))
    recording = from_array(whole[kept], Selection(), times=np.round(1.7e9 + kept / 100, 2))
    assert (recording.sample_rate, recording.length, recording.times) == (100, 3000, None)
    for part in (ALL, slice(990, 1600), slice(1100, 1200)):
        assert_array_equal(recording.read(ALL, part)[0], whole[part])


@pytest.mark.parametrize("odd_time", [20.4, 21.0, 1e5])
def test_one_time_off_the_grid_repeated_or_far_away_keeps_a_long_log_uneven(odd_time):
    times = np.append(np.delete(np.arange(2000.0), [20, 50]), odd_time)
    assert_array_equal(from_array(np.cos(times), Selection(), times=times).times, times)


def test_a_unit_given_to_bare_times_is_said_to_be_assumed(read, x):
    np.savez("bare.npz", x=x, t=np.arange(len(x)) / 24)
    np.savez("named.npz", x=x, days=np.arange(len(x)) / 24)
    bare, named = (read(name, time_unit="hour") for name in ("bare.npz", "named.npz"))
    assert (bare.sample_rate, "taken to be the hour" in bare.said) == (24, True)
    assert (named.sample_rate, "taken to be" in named.said) == (1, False)
