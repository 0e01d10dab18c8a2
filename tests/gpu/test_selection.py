"""Each way in which a GPU can be unusable has its own cause and fix."""

import sys

import numpy as np
import pytest

from sbl_cli.devices.select import resolve
from sbl_cli.errors import DeviceError

FAULTS = [
    ({"driver": 0, "status": 35}, "no NVIDIA driver is loaded; install one"),
    ({"driver": 12040, "status": 35}, r"supports CUDA 12.4, and CuPy needs 13.0; update the driver, or .*cupy-cuda12x"),
    ({"driver": 11080, "status": 35}, "supports CUDA 11.8, and CuPy needs 13.0; update the driver$"),
    ({"runtime": 13020, "status": 36}, "supports CUDA 13.0, and CuPy needs 13.2; update the driver$"),
    ({"status": 100}, "the driver finds no GPU; check with nvidia-smi"),
    ({"status": 803}, "the driver does not start: cudaErrorSystemDriverMismatch"),
    ({"capability": (7, 0)}, r"too old for CUDA 13; .*cupy-cuda12x"),
    ({"memory": 0}, "GPU 0 has no free memory"),
    *(
        ({"missing": name}, rf"library {name} is missing.*cupy-cuda13x")
        for name in ("NVRTC", "cuFFT", "cuBLAS", "cuSOLVER")
    ),
]


@pytest.mark.parametrize(("machine", "message"), FAULTS)
def test_a_fault_is_named_with_its_fix(standin, monkeypatch, machine, message):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    vars(standin.machine).update(machine)
    with pytest.raises(DeviceError, match=message) as raised:
        resolve("cuda", fallback=False)
    device, note = resolve("cuda", fallback=True)
    assert device == "cpu"
    assert "\n" not in note
    assert note.endswith(str(raised.value).removeprefix("cuda is not usable"))


def test_a_driver_of_an_earlier_minor_version_will_do(standin):
    standin.machine.runtime = 13020
    assert resolve("cuda", fallback=False) == ("cuda:0", None)


def test_a_gpu_that_does_not_exist_is_told_from_those_that_do(standin):
    with pytest.raises(DeviceError, match="there is no GPU 2; choose cuda:0 to cuda:1"):
        resolve("cuda:2", fallback=False)


def test_gpus_hidden_by_the_environment_are_explained(standin, monkeypatch):
    standin.machine.status = 100
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES='' leaves no GPU; unset it" in resolve("cuda", fallback=True)[1]


def test_missing_cupy_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "not installed; install it with pip install 'cupy-cuda13x[ctk]>=14'" in resolve("cuda", fallback=True)[1]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise ImportError('\\n===') from OSError('libcudart.so: no such file')", "does not load: libcudart.so"),
        ("import a_dependency", "does not load: No module named 'a_dependency'"),
        ("__version__ = '13.6.0'", "CuPy 13.6.0 is older than 14"),
    ],
)
def test_a_broken_cupy_is_told_from_a_missing_one(sbl, tones, tmp_path, code, message):
    tones()
    (tmp_path / "cupy.py").write_text(code)
    assert message in sbl("estimate", "x.npy", "--gpu").stderr


def test_gpu_falls_back_in_one_line_and_device_fails(sbl, tones, tmp_path, standin_env):
    tones()
    env = standin_env(driver=0)
    assert "no NVIDIA driver" in sbl("estimate", "x.npy", "--device", "cuda", env=env, status=1).stderr
    assert not (tmp_path / "x.sbl.h5").exists()
    done = sbl("estimate", "x.npy", "--gpu", "--json", env=env)
    assert sum("GPU" in line for line in done.stderr.splitlines()) == 1
    assert '"device": "cpu"' in done.stdout


def test_the_result_records_the_gpu_that_did_the_work(sbl, tones, tmp_path, standin_env):
    from sbl_cli import load_result

    tones()
    [record] = sbl.records("x.npy", "--device", "cuda:1", env=standin_env())
    assert record["device"] == load_result(tmp_path / "x.sbl.h5").device == "cuda:1"
    np.testing.assert_allclose([line["frequency"] for line in record["lines"]], [-0.2, 0.1], atol=1e-3)


def test_a_run_on_the_cpu_never_imports_cupy(sbl, tones, tmp_path):
    tones()
    (tmp_path / "cupy.py").write_text("raise SystemExit(3)")
    assert sbl.records("x.npy")[0]["device"] == "cpu"
    sbl("estimate", "x.npy", "--gpu", status=3)


def test_a_driver_that_cannot_give_its_version_is_a_fault_like_any_other(standin, monkeypatch):
    def refuse():
        raise RuntimeError("cudaErrorUnknown")

    monkeypatch.setattr(standin.cuda.runtime, "driverGetVersion", refuse)
    assert "the driver does not start: cudaErrorUnknown" in resolve("cuda", fallback=True)[1]


@pytest.mark.parametrize(("kernels", "noted"), [(0, True), (200, False)])
def test_a_first_run_says_that_it_compiles(sbl, tones, tmp_path, standin_env, kernels, noted):
    tones()
    (cache := tmp_path / "kernels").mkdir()
    for k in range(kernels):
        (cache / f"{k}.cubin").touch()
    done = sbl("estimate", "x.npy", "--gpu", env=standin_env() | {"CUPY_CACHE_DIR": str(cache)})
    assert ("compiles its kernels" in done.stderr) == noted
