"""netCDF as its own library writes it."""

from datetime import datetime
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError

any_format = pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
)


def save(values, *, format="NETCDF4", times=None, time=None, fill_value=None, name="a.nc", **attributes):
    """`values` as they are stored, along the unlimited dimension `obs`, whose variable has the attributes `time`."""
    with netCDF4.Dataset(name, "w", format=format) as file:
        dimensions = [file.createDimension("obs", None), *(file.createDimension("site", n) for n in values.shape[1:])]
        if times is not None:
            file.createVariable("obs", "f8", "obs").setncatts(time)
            file["obs"][:] = times
        file.createVariable("x", values.dtype, dimensions, fill_value=fill_value)[: len(values)] = values
        file["x"].setncatts(attributes)


@any_format
@pytest.mark.parametrize("fill_value", [None, False])
def test_masked_values_are_gaps_with_no_declared_fill_value(read, x, format, fill_value):
    save(np.ma.masked_array(x, np.arange(40) == 7), format=format, fill_value=fill_value)
    x[7] = np.nan
    assert_array_equal(read("a.nc").samples, [x])


@any_format
def test_a_variable_shorter_than_its_dimension_ends_in_a_gap(read, x, format):
    save(x[:30], format=format, times=np.arange(40) / 2, time={"axis": "T", "units": "s"})
    recording = read("a.nc")
    assert_array_equal(recording.samples, [[*x[:30], *[np.nan] * 10]])
    assert recording.sample_rate == 2


@any_format
def test_a_file_that_lacks_its_last_value_is_refused(read, x, format):
    save(x, format=format, units="m", valid_max=2.0)
    Path("a.nc").write_bytes(Path("a.nc").read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        read("a.nc")


@pytest.mark.parametrize("time", [{"axis": "T"}, {"standard_name": "time"}, {"units": "hours since 2000-1-1"}])
def test_a_dimension_of_any_name_may_be_declared_to_be_time(read, x, time):
    save(np.outer(x, np.arange(50)), times=np.arange(40), time=time)
    recording = read("a.nc", time_unit="hour")
    assert_array_equal(recording.samples, np.outer(np.arange(50), x))
    assert recording.sample_rate == 1
    assert_array_equal(read("a.nc", column="3").samples, [2 * x])


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "all_leap", "standard"])
def test_months_and_years_are_those_of_the_files_calendar(read, x, calendar):
    time = {"units": "days since 2000-01-01", "calendar": calendar}
    save(x, times=netCDF4.date2num([datetime(2000 + k // 12, 1 + k % 12, 15) for k in range(40)], **time), time=time)
    assert [read("a.nc", time_unit=unit).sample_rate for unit in ("month", "year")] == pytest.approx([1, 12], rel=1e-12)


@pytest.mark.parametrize("true", ["true", "True"])
def test_unsigned_bytes_with_their_range_and_fill_value(read, true):
    counts = np.arange(0, 256, 5, dtype="u1")
    attributes = {"_Unsigned": true, "valid_range": np.array([10, 240], "u1").view("i1"), "scale_factor": 0.5}
    save(counts.view("i1"), format="NETCDF3_CLASSIC", fill_value=200 - 256, **attributes)
    assert_array_equal(
        read("a.nc").samples, [np.where((counts < 10) | (counts > 240) | (counts == 200), np.nan, counts / 2)]
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {"valid_range": np.array([-5000, 5000], "i2")},
        {"valid_range": [-5000.0, 5000.0]},
        {"valid_min": -5000.0, "valid_max": 5000.0, "scale_factor": 0.01},
        {"valid_range": np.array([-5000, 5000], "i2"), "scale_factor": 0.01, "add_offset": 300.0},
        {"valid_range": np.array([250, 350], "f4"), "scale_factor": 0.01, "add_offset": 300.0},
    ],
)
def test_a_valid_range_in_packed_or_unpacked_units(read, x, attributes):
    save(packed := np.round(1e4 * x).astype("i2"), **attributes)
    values = packed * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
    assert_allclose(read("a.nc").samples, [np.where(abs(packed) > 5000, np.nan, values)])


def test_groups_and_complex_numbers(read, z):
    with netCDF4.Dataset("é.nc", "w", auto_complex=True) as file:
        file.createDimension("time", 40)
        file.createVariable("time", "f8", "time")[:] = np.arange(40) / 8
        file.createVariable("rx/iq", "c16", "time")[:] = z
        file.createVariable("site", str, ())[...] = "pier"
    recording = read("é.nc")
    assert_array_equal(recording.samples, [z])
    assert (recording.name, recording.sample_rate) == ("rx/iq", 8)


def test_a_link_out_of_the_folder_is_not_left_to_the_library(read, x):
    Path("in").mkdir()
    save(x, name="private.nc")
    save(x, name="in/a.nc")
    with h5py.File("in/a.nc", "a") as file:
        file["away"] = h5py.ExternalLink("../private.nc", "x")
    with pytest.raises(InputError, match="outside its own folder"):
        read("in/a.nc", dataset="away")
