"""Limits, and what reading costs in memory and imports."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from sbl_cli import estimate, limits
from sbl_cli.errors import InputError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets RLIMIT_AS")


def python(code, *args):
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("size", "fix"),
    [
        ({"samples": 2**40}, "--band or --frame"),
        ({"samples": 64, "oversample": 2**30}, "--oversample"),
        ({"samples": 2**22}, "--band or --frame"),
        ({"samples": 2**20, "uneven": True}, "--band or --frame"),
        ({"samples": 2**22, "oversample": 1}, "--band or --frame"),
        ({"samples": 20_000, "atoms": 10}, "--samples"),
    ],
)
def test_a_million_samples_fit_in_three_gigabytes_and_much_more_is_refused(monkeypatch, size, fix):
    monkeypatch.setattr(limits, "available_memory", lambda: 2.5e9)
    limits.check_size("a.npy", samples=2**20)
    with pytest.raises(InputError, match=f"a.npy .*{fix}"):
        limits.check_size("a.npy", **size)


def test_cubic_work_has_a_limit_whatever_the_memory(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1e15)
    limits.check_size("a.npy", samples=25_000, atoms=9)
    limits.check_size("a.npy", samples=10**6, uneven=True)
    with pytest.raises(InputError, match=r"the limit with a dictionary is 25,000; .*--samples"):
        limits.check_size("a.npy", samples=25_001, atoms=9)


@on_linux
def test_an_address_space_cap_counts():
    code = "import resource, sbl_cli.limits as m; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\n"
    assert "GB is available; " in python(code + "m.check_size('a', samples=2**20)").stderr


def test_the_cap_of_a_parent_cgroup_counts(tmp_path):
    (tmp_path / "job/step").mkdir(parents=True)
    files = {"self": "0::/job/step", "job/step/memory.max": "max", "job/memory.max": "900"}
    for name, text in (files | {"job/memory.stat": "anon 200\nfile 600"}).items():
        (tmp_path / name).write_text(text)
    assert list(limits._cgroup_room(tmp_path / "self", tmp_path)) == [700]


WALK = """
import sys
from sbl_cli.readers import Selection, open_recording
with open_recording(sys.argv[1], Selection()) as recording:
    for start in range(0, recording.length, recording.length // 300):
        assert not recording.read(slice(0, 1), slice(start, start + 2**17)).any()
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], *sys.modules)
"""


@on_linux
@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.cf32"])
def test_walking_through_ten_gigabytes_takes_little_memory_and_no_other_library(tmp_path, name):
    path, length = tmp_path / name, 10**10 // 8
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", (length,), "c8", chunks=(2**16,))
    else:
        with path.open("wb") as file:  # sparse, so that it takes no disk space
            if name == "a.npy":
                np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": (length,)})
            file.truncate(file.tell() + 8 * length)
    peak_kilobytes, *modules = python(WALK, path).stdout.split()
    path.unlink()
    assert int(peak_kilobytes) < 150_000
    assert {"scipy", "soundfile", "pandas", "netCDF4", "charset_normalizer", "psutil"}.isdisjoint(modules)


def test_plain_lines_need_no_room_for_a_spectrum_but_a_crowd_does(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10e6)
    t, noise = np.arange(2**14), np.random.default_rng(0).normal(size=2**14)
    assert len(estimate(np.cos(t) + noise, spectrum=False).lines["index"]) == 1
    for signal, spectrum in (np.cos(t) + noise, True), (noise.cumsum(), False):
        with pytest.raises(InputError, match="would need about"):
            estimate(signal, spectrum=spectrum)
