"""Find out whether a GPU can do the work, and if it cannot, the cause and the fix."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sbl_cli.devices.gpu import out_of_memory
from sbl_cli.devices.segments import segment_sums

_NO_DEVICE, _OLD_DRIVER, _OLD_FOR_CALL = 100, 35, 36  # values of cudaError_t
_LEAST_CUPY = 14
_LEAST_CAPABILITY = {12: (5, 0), 13: (7, 5)}

# In the order of their dependence. CuPy loads each library at its first use, which would be in the middle of a run.
_LIBRARIES: dict[str, Callable[[Any], Any]] = {
    "NVRTC": lambda xp: segment_sums(xp.ones(2), xp.arange(2)),
    "cuFFT": lambda xp: xp.fft.fft(xp.ones(2)),
    "cuBLAS": lambda xp: xp.ones((1, 2, 2)) @ xp.ones((1, 2, 2)),
    "cuSOLVER": lambda xp: xp.linalg.cholesky(xp.ones((1, 1, 1))),
}


class Unusable(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class Cuda:
    """CuPy, with a driver that can run it. `driver` and `runtime` are CUDA versions, as (major, minor)."""

    cupy: Any
    driver: tuple[int, int]
    runtime: tuple[int, int]
    count: int


@dataclass(frozen=True)
class Gpu:
    """A GPU on which every library has run. `memory` is its total, in bytes."""

    device: str
    name: str
    capability: tuple[int, int]
    memory: int


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def find_cuda() -> Cuda:
    cupy = _import_cupy()
    api = cupy.cuda.runtime
    try:
        driver = _version(api.driverGetVersion())  # first, since without a driver every other call blames an old one
    except Exception as error:
        raise _not_starting(error) from None
    if not driver[0]:
        raise Unusable("no NVIDIA driver is loaded", "install one, or give this container or job a GPU")
    runtime = _version(api.runtimeGetVersion())
    old = Unusable(
        f"the driver supports CUDA {dotted(driver)}, and CuPy needs {dotted(runtime)}",
        "update the driver" + (f", or {_change_to(driver[0])}" if 12 <= driver[0] < runtime[0] else ""),
    )
    if driver[0] < runtime[0]:
        raise old
    try:
        count = api.getDeviceCount()
    except api.CUDARuntimeError as error:
        if error.status in (_OLD_DRIVER, _OLD_FOR_CALL):
            raise old from None
        if error.status != _NO_DEVICE:
            raise _not_starting(error) from None
        count = 0
    if count:
        return Cuda(cupy, driver, runtime, count)
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        raise Unusable(f"CUDA_VISIBLE_DEVICES='{visible}' leaves no GPU", "unset it, or name a GPU from nvidia-smi -L")
    raise Unusable("the driver finds no GPU", "check with nvidia-smi that this container or job has one")


@cache
def find_gpu(cuda: Cuda, index: int) -> Gpu:
    if index >= cuda.count:
        choices = "cuda:0" if cuda.count == 1 else f"cuda:0 to cuda:{cuda.count - 1}"
        raise Unusable(f"there is no GPU {index}", f"choose {choices}")
    cupy, major, library = cuda.cupy, cuda.runtime[0], None
    try:
        facts = cupy.cuda.runtime.getDeviceProperties(index)
        gpu = Gpu(f"cuda:{index}", facts["name"].decode(), (facts["major"], facts["minor"]), facts["totalGlobalMem"])
        if gpu.capability < _LEAST_CAPABILITY.get(major, max(_LEAST_CAPABILITY.values())):
            fix = _change_to(12) if gpu.capability >= _LEAST_CAPABILITY[12] else "use a newer GPU"
            raise Unusable(f"the {gpu.name} is too old for CUDA {major}", fix)
        with cupy.cuda.Device(index):
            cupy.empty(1)
            for library in _LIBRARIES:
                _LIBRARIES[library](cupy).get()
    except Unusable:
        raise
    except Exception as error:  # a missing library is an ImportError, an OSError or a RuntimeError, by version
        if out_of_memory(error):
            raise Unusable(f"GPU {index} has no free memory", "see what holds it with nvidia-smi") from None
        if library is None:
            raise Unusable(f"GPU {index} does not start: {_first_line(error)}", "check it with nvidia-smi") from None
        cause = f"the CUDA library {library} is missing or does not work: {_first_line(error)}"
        raise Unusable(cause, f"install the libraries with {_install(major)}") from None
    return gpu


def _import_cupy() -> Any:
    fix = f"install it with {_install(13)}, or cupy-cuda12x for a driver before 580"
    try:
        import cupy
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise Unusable("CuPy is not installed", fix) from None
        raise Unusable(f"CuPy does not load: {_first_line(error.__cause__ or error)}", f"re{fix}") from None
    if int(cupy.__version__.split(".")[0]) < _LEAST_CUPY:
        raise Unusable(f"CuPy {cupy.__version__} is older than {_LEAST_CUPY}", f"re{fix}")
    return cupy


def _not_starting(error: Exception) -> Unusable:
    return Unusable(f"the driver does not start: {_first_line(error)}", "check it with nvidia-smi")


def _install(major: int) -> str:
    return f"pip install 'cupy-cuda{major}x[ctk]>={_LEAST_CUPY}'"


def _change_to(major: int) -> str:
    return f"uninstall CuPy and {_install(major)}"


def _version(number: int) -> tuple[int, int]:
    return number // 1000, number % 1000 // 10


def _first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:120]
