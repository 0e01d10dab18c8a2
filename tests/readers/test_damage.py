"""A damaged file gives an InputError that names it: no other exception, and no crash."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas
import pytest
import scipy.io
import soundfile
import xarray

from sbl_cli.errors import InputError, SblError
from sbl_cli.readers import Selection, open_recording

# Reading happens in another process, so that a crash in a library fails this test and not the whole run.
READ_ALL = """
import sys
from sbl_cli.errors import InputError
from sbl_cli.readers import Selection, open_recording
for name in sys.argv[1:]:
    print(name, flush=True)
    try:
        with open_recording(name, Selection()) as recording:
            recording.read(slice(0, 9), slice(0, 999))
    except InputError as error:
        assert str(error).startswith(name) and "\\n" not in str(error), error
"""


def save_hdf5(name, x):
    with h5py.File(name, "w") as file:
        file.create_dataset("g/x", data=x, compression="gzip").attrs["fs"] = 8.0


def save_netcdf(name, x):
    with scipy.io.netcdf_file(name, "w") as file:
        file.createDimension("time", len(x))
        file.createVariable("x", "d", ["time"])[:] = x


WRITERS = {
    "a.npy": np.save,
    "a.npz": np.savez_compressed,
    "a.h5": save_hdf5,
    "a.nc": save_netcdf,
    "a.mat": lambda name, x: scipy.io.savemat(name, {"x": x}),
    "struct.mat": lambda name, x: scipy.io.savemat(name, {"s": {"x": x[:9] * 1j, "fs": 8, "name": "run"}}),
    "zipped.mat": lambda name, x: scipy.io.savemat(name, {"x": x}, do_compression=True),
    "four.nc": lambda name, x: xarray.Dataset({"x": ("time", x)}).to_netcdf(name),
    "a.xlsx": lambda name, x: pandas.DataFrame({"x": x}).to_excel(name),
    "a.parquet": lambda name, x: pandas.DataFrame({"x": x}).to_parquet(name),
    "a.csv.gz": lambda name, x: pandas.DataFrame({"x": x}).to_csv(name),
    "a.rf64": lambda name, x: soundfile.write(name, x, 8000),
    "a.w64": lambda name, x: soundfile.write(name, x, 8000),
    "a.wav": lambda name, x: soundfile.write(name, x, 8000),
    "a.csv": lambda name, x: np.savetxt(name, np.c_[np.arange(40) / 8, x], "%g", ",", header="t,x", comments=""),
}


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.csv"])
def test_a_file_cut_short_is_refused(read, x, name):
    WRITERS[name](name, x)
    whole = Path(name).read_bytes()
    for size in [0, *np.random.default_rng(0).integers(1, len(whole) - 8, 25)]:
        Path(name).write_bytes(whole[:size])
        with pytest.raises(InputError, match=name):
            read(name)


@pytest.mark.parametrize("name", WRITERS)
def test_corrupted_bytes_give_samples_or_one_clear_error(read, x, name):
    WRITERS[name](name, x)
    whole, rng = np.fromfile(name, np.uint8), np.random.default_rng(0)
    for k in range(150):
        spoilt = whole.copy()
        spoilt[rng.integers(0, len(whole), 3)] = rng.integers(0, 256, 3)
        spoilt.tofile(f"{k}{name}")
    names = [f"{k}{name}" for k in range(150)]
    done = subprocess.run([sys.executable, "-c", READ_ALL, *names], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout.split()[-1]


def test_a_damaged_hdf5_heap_does_not_hang(sbl, tmp_path, x):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=x).attrs["units"] = "V"
    whole = bytearray((tmp_path / "a.h5").read_bytes())
    first = whole.index(b"GCOL") + 16
    whole[first : first + 16] = bytes(16)
    (tmp_path / "a.h5").write_bytes(whole)
    assert "a.h5 is damaged" in sbl("info", "a.h5", status=1).stderr


def test_a_header_that_claims_a_huge_size_is_refused(read):
    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)})
    with pytest.raises(InputError, match="cut short"):
        read("a.npy")


@pytest.mark.parametrize(("name", "cause"), [("absent.npy", "does not exist"), (".", "is a folder")])
def test_what_is_not_a_file(read, name, cause):
    with pytest.raises(InputError, match=cause):
        read(name)


def test_a_bug_is_not_blamed_on_the_file(read, x, monkeypatch):
    np.save("a.npy", x)
    monkeypatch.setattr("sbl_cli.readers.formats.npy.stream_loader", lambda *_: {}["mistake"])
    with pytest.raises(SblError, match=r"bug in sbl \(KeyError") as raised:
        read("a.npy")
    assert "damaged" not in str(raised.value)


def rewrite(name, change):
    """In place and with a later time, which a file system with coarse times would not give within a test."""
    changed = Path(name).stat().st_mtime + 5
    with open(name, "r+b") as file:
        change(file)
    os.utime(name, (changed, changed))


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.nc", "a.wav"])
def test_a_file_that_is_rewritten_while_it_is_read_is_refused(read, x, name):
    WRITERS[name]("other" + name, -np.tile(x, 500))
    WRITERS[name](name, np.tile(x, 500))
    with open_recording(name, Selection()) as recording:
        recording.read(slice(0, 1), slice(0, 9))
        rewrite(name, lambda file: file.write(Path("other" + name).read_bytes()))
        with pytest.raises(InputError, match="changed while it was being read"):
            recording.read(slice(0, 1), slice(19_000, 20_000))


@pytest.mark.parametrize("name", ["a.cf64", "a.csv"])
def test_a_recording_may_grow_while_it_is_read(read, z, name):
    Path(name).write_bytes(z.tobytes() if name == "a.cf64" else "\n".join(map(str, z)).encode())
    with open_recording(name, Selection()) as recording:
        rewrite(name, lambda file: (file.seek(0, os.SEEK_END), file.write(bytes(160))))
        np.testing.assert_array_equal(recording.read(slice(None), slice(None)), [z])
