"""HDF5 and netCDF, and the layouts of MATLAB and Octave."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError
from sbl_cli.results.load import is_result


def save(name, arrays, **attributes):
    with h5py.File(name, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)


@pytest.mark.parametrize("fields", [("r", "i"), ("Real", "Imag"), ("re", "im"), ("I", "Q")])
@pytest.mark.parametrize("part", ["<f8", ">i2"])
@pytest.mark.parametrize("order", [1, -1])
def test_complex_records_in_any_spelling(read, z, fields, part, order):
    z = np.round(1000 * z)
    records = np.empty(40, [(field, part) for field in fields[::order]])
    records[fields[0]], records[fields[1]] = z.real, z.imag
    save("a.h5", {"deep/down/x": records})
    assert_array_equal(read("a.h5").samples, [z], strict=True)


@pytest.mark.parametrize("stated", [{"Sample_Rate": 2500}, {"FS": "2.5 kHz"}, {"Xspacing": 4e-4}, {"fs": [2500.0]}])
def test_the_rate_comes_from_an_attribute(read, x, stated):
    save("a.h5", {"g/x": x}, **stated)
    recording = read("a.h5")
    assert recording.sample_rate == 2500 and next(iter(stated)) in recording.said


def test_another_signals_rate_and_times_are_not_borrowed(read, x):
    save("a.h5", {"a/x": x, "a/fs": 10, "a/t": np.arange(40) / 10, "b/x": x})
    assert read("a.h5", dataset="a").sample_rate == 10
    assert read("a.h5", dataset="/b/x").sample_rate is None


def test_a_record_table_is_read_by_column(read, x):
    save("a.h5", {"log": np.rec.fromarrays([np.arange(40) / 4, x, -x], names="time,a,b")})
    recording = read("a.h5", column="b")
    assert_array_equal(recording.samples, [-x])
    assert recording.sample_rate == 4


@pytest.mark.parametrize("name", ["classic.nc", "hdf5.nc"])
def test_netcdf_values_are_unpacked_along_their_time_axis(read, x, name):
    packed = np.round(np.tile(x, (9, 1)).T * 1e4).astype("i2")
    packed[5] = -32768
    packing = {"scale_factor": np.float64(1e-4), "add_offset": np.float64(2), "_FillValue": np.int16(-32768)}
    with scipy.io.netcdf_file("classic.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("station", 9)
        time, level = file.createVariable("time", "d", ["time"]), file.createVariable("h", "h", ["time", "station"])
        time[:], level[:], time.units = np.arange(40) / 2, packed, "days since 2020-01-01"
        level._attributes.update(packing)
    with h5py.File("hdf5.nc", "w") as file:
        file.update({"time": np.arange(40) / 2, "h": packed})
        file["time"].attrs["units"] = "days since 2020-01-01"
        file["h"].dims[0].attach_scale(file["time"])
        file["h"].attrs.update(packing)
    recording = read(name)
    assert_allclose(recording.samples, np.tile(np.where(np.arange(40) == 5, np.nan, 2 + x), (9, 1)))
    assert (recording.sample_rate, recording.frequency_unit) == (2, "cycles/day")


def test_matlab_and_octave_give_one_signal_per_column_in_every_version(read, z):
    shown = np.c_[z, 2 * z, 3 * z]
    records = np.rec.fromarrays([shown.T.real, shown.T.imag], names="real,imag")
    scipy.io.savemat("v4.mat", {"X": shown, "Fs": 8.0}, format="4")
    scipy.io.savemat("v7.mat", {"X": shown, "Fs": 8.0, "remark": "a long piece of text"}, do_compression=True)
    scipy.io.savemat("struct.mat", {"run": {"X": shown, "Fs": 8.0}})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file.update({"X": records, "Fs": [[8.0]], "remark": np.full((20, 1), 97, "u2")})
        for name in file:
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "remark" else "double")
    with h5py.File("octave.h5", "w") as file:
        file.update({"X/type": b"complex matrix", "X/value": records, "fs/type": b"scalar", "fs/value": 8.0})
        for name in file:
            file[name].attrs["OCTAVE_NEW_FORMAT"] = 1
    rows = "".join("".join(f" ({v.real},{v.imag})" for v in row) + "\n" for row in shown)
    Path("text.mat").write_text(
        f"# Created by Octave\n# name: X\n# type: complex matrix\n# rows: 40\n# columns: 3\n{rows}\n\n"
        "# name: t\n# type: double_range\n# base, limit, increment\n0 4.875 0.125\n"
    )
    for name in ("v4.mat", "v7.mat", "struct.mat", "v73.mat", "octave.h5", "text.mat"):
        recording = read(name)
        assert_array_equal(recording.samples, shown.T)
        assert recording.sample_rate == 8


def test_a_pandas_frame_keeps_its_names_and_dates(read, x):
    save("a.h5", {"df/axis1": 10**8 * np.arange(40), "df/block0_items": [b"a", b"b"], "df/block0_values": np.c_[x, -x]})
    with h5py.File("a.h5", "a") as file:
        file["df"].attrs["pandas_type"], file["df/axis1"].attrs["kind"] = "frame", "datetime64[ns]"
    recording = read("a.h5", column="b")
    assert_array_equal(recording.samples, [-x])
    assert (recording.sample_rate, recording.frequency_unit) == (10, "Hz")


def test_the_truth_of_a_simulation_is_not_a_signal(read, sbl):
    sbl("simulate", "--freqs", ",".join(str(k / 25) for k in range(9)), "--count", 9)
    recording = read("signal.h5")
    assert recording.name == "signal" and not is_result("signal.h5")
    assert_allclose(recording.truth["frequency"], np.tile(np.arange(9) / 25, (9, 1)))


def test_only_a_tagged_file_is_a_result(read):
    save("a.h5", {}, program="sbl", format_version=1)
    Path("b.h5").write_bytes(Path("a.h5").read_bytes()[:200])
    assert [is_result(name) for name in ("a.h5", "b.h5", "absent.h5", ".")] == [True, False, False, False]
    with pytest.raises(InputError, match="is a result"):
        read("a.h5")


def refer(name, how, target):
    with h5py.File(name, "w") as file:
        if how == "link":
            file["x"] = h5py.ExternalLink(target, "x")
        elif how == "soft":
            file.update({"away": h5py.ExternalLink(target, "/"), "x": h5py.SoftLink("/away/x")})
        elif how == "virtual":
            layout = h5py.VirtualLayout((40,), float)
            layout[:] = h5py.VirtualSource(target, "x", (40,))
            file.create_virtual_dataset("x", layout)
        else:
            file.create_dataset("x", (40,), float, external=[(target, 0, 320)])


@pytest.mark.parametrize("how", ["link", "soft", "virtual", "raw"])
@pytest.mark.parametrize("target", ["../private.h5", "{}/private.h5", "private.h5", "symlink.h5", "relay.h5"])
def test_files_outside_the_folder_are_not_read(read, tmp_path, x, how, target):
    Path("in").mkdir()
    save("private.h5", {"x": x})
    Path("in/symlink.h5").symlink_to(tmp_path / "private.h5")
    refer("in/relay.h5", "link", "../private.h5")
    refer("in/a.h5", how, target.format(tmp_path))
    with pytest.raises(InputError, match=r"outside its own folder|missing|refers to|raw file"):
        read("in/a.h5")


@pytest.mark.parametrize("how", ["link", "soft", "virtual"])
def test_files_in_the_same_folder_are_followed(read, x, how):
    Path("in").mkdir()
    save("in/part.h5", {"x": x})
    save("part.h5", {"x": -x})
    refer("in/a.h5", how, "part.h5")
    assert_array_equal(read("in/a.h5", dataset="x").samples, [x])


def test_cells_and_struct_arrays_have_the_same_names_in_both_matlab_formats(read, x):
    cell, records = np.empty(2, object), np.empty(2, [("x", object)])
    cell[:] = records["x"] = [x[:, None], "text"]
    scipy.io.savemat("v7.mat", {"c": cell, "s": records})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        for name, path in (("c", "c"), ("s", "s/x")):
            file.update({f"#refs#/{name}1": x[None], f"#refs#/{name}2": np.full((9, 1), 97, "u2")})
            elements = [file[f"#refs#/{name}{k}"] for k in (1, 2)]
            file.create_dataset(path, data=[[element.ref] for element in elements], dtype=h5py.ref_dtype)
            classes = ("double", "char", "cell" if name == "c" else "struct")
            for node, matlab_class in zip([*elements, file[name]], classes, strict=True):
                node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    for name in ("v7.mat", "v73.mat"):
        with pytest.raises(InputError, match=r"2 signals \(c/1, s/1/x\)"):
            read(name)
        assert_array_equal(read(name, dataset="c").samples, [x])


@pytest.mark.parametrize("unit", ["µs", np.bytes_("µs".encode()), np.bytes_("µs".encode("cp1252"))])
def test_a_step_has_the_unit_that_is_stated_beside_it(read, x, unit):
    save("a.h5", {"x": x}, dt=4, dt_units=unit)
    assert read("a.h5").sample_rate == 250_000
