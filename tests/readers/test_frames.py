"""pandas and xarray objects, and lists of masked arrays, as the Python API reads them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli import InputError, estimate
from sbl_cli.readers import Selection, from_array

HOURS = pd.date_range("2024-03-05", periods=40, freq="2h")


def taken(data, times=None, **options):
    recording = from_array(data, Selection(**options), times)
    return recording.read(slice(None), slice(None)).tolist(), recording.sample_rate


def test_a_frame_gives_a_signal_for_each_column_in_the_unit_of_its_index():
    hours = np.arange(1000)
    frame = pd.DataFrame(
        {"a": np.cos(hours * np.pi / 6), "b": np.cos(hours * np.pi / 12)}, pd.to_datetime(hours, unit="h")
    )
    result = estimate(frame + np.random.default_rng(0).normal(0, 0.1, (1000, 2)), time_unit="day")
    assert_allclose(result.lines["frequency"], [2, 1], atol=1e-3)
    assert result.lines["index"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "index",
    [
        HOURS,
        pd.date_range("2024-03-30", periods=40, freq="2h", tz="Europe/Berlin"),
        pd.Index(HOURS.tz_localize("UTC"), dtype="timestamp[us, tz=UTC][pyarrow]"),
        pd.MultiIndex.from_arrays([["north"] * 40, HOURS]),
        HOURS - HOURS[0],
        HOURS.to_period("h"),
        HOURS.astype(str),
        pd.Index(2 * np.arange(40), name="hour"),
        2.0 * np.arange(40),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_of_times(x, index):
    frame = pd.DataFrame({"a": x, "b": -x, "site": "pier"}, index)
    assert taken(frame, time_unit="hour") == ([[*x], [*-x]], 0.5)
    assert taken(frame, column="b", time_unit="hour") == taken(frame["b"], time_unit="hour") == ([[*-x]], 0.5)


@pytest.mark.parametrize("index", [None, range(100, 140), [*range(20)] * 2, [f"row {k}" for k in range(40)]])
def test_row_numbers_and_labels_are_not_times(x, index):
    assert taken(pd.Series(x, index)) == taken(pd.DataFrame(x, index)) == ([[*x]], None)
    assert taken(pd.DataFrame({"when": HOURS, "a": x}, index), time_unit="hour") == ([[*x]], 0.5)


def test_decimals_from_a_database_are_numbers(x):
    assert taken(pd.Series(map(Decimal, x))) == ([[*x]], None)


def test_dropped_rows_keep_their_places_and_missing_values_are_gaps(x):
    series = pd.Series(x, dtype="Float64").mask(np.arange(40) == 5)
    assert np.flatnonzero(np.isnan(taken(series)[0])).tolist() == [5]
    assert_array_equal(from_array(series.dropna(), Selection()).times, np.delete(np.arange(40), 5))


def test_a_frame_of_a_few_long_rows_asks_which_way_it_runs(x):
    with pytest.raises(InputError, match="--axis 1"):
        taken(pd.DataFrame([x, -x]))


def test_explicit_options_win(x):
    frame = pd.DataFrame(np.outer(x, x[:9]), HOURS)
    for data in (frame, xr.DataArray(frame, dims=("time", "site"))):
        assert taken(data, fs=3) == (frame.T.to_numpy().tolist(), 3)
        assert taken(data, np.arange(40) / 5) == (frame.T.to_numpy().tolist(), 5)
        assert taken(data, axis=1, fs=3) == (frame.to_numpy().tolist(), 3)
        assert taken(data, np.arange(9) / 5, axis=1) == (frame.to_numpy().tolist(), 5)


def test_xarray_runs_along_its_time_dimension(x):
    array = xr.DataArray(np.c_[x, -x], {"obs": HOURS, "site": ["a", "b"]}, attrs={"units": "m"})
    for data in (array, array.T, array.to_dataset(name="level")):
        assert taken(data, time_unit="hour") == ([[*x], [*-x]], 0.5)
    for data in (array, array.to_dataset("site")):
        assert taken(data, column="b", time_unit="hour") == ([[*-x]], 0.5)
    assert from_array(array, Selection()).amplitude_unit == "m"
    assert_allclose(from_array(array.drop_isel(obs=5), Selection()).times, 7200 * np.delete(np.arange(40), 5))


@pytest.mark.parametrize("calendar", ["360_day", "noleap"])
def test_xarray_keeps_its_calendar(x, calendar):
    months = xr.date_range("2000-01-01", periods=40, freq="MS", calendar=calendar, use_cftime=True)
    assert taken(xr.DataArray(x, {"time": months}), time_unit="year")[1] == pytest.approx(12, rel=1e-12)


def test_a_list_of_masked_arrays_keeps_its_masks(x):
    rows = [np.ma.masked_array(x, np.arange(40) == k) for k in (3, 8)]
    assert np.argwhere(np.isnan(taken(rows)[0])).tolist() == [[0, 3], [1, 8]]
    assert np.argwhere(np.isnan(taken([rows, rows], axis=2)[0])).tolist() == [[0, 3], [1, 8], [2, 3], [3, 8]]
