"""The stand-in as a module. Each name is looked up in the installed CuPy, and each call bound to its signature."""

import inspect
from contextlib import contextmanager
from functools import partial, reduce
from types import ModuleType

import cupy
import numpy as np

from tests.gpu.standin import functions
from tests.gpu.standin.array import Ufunc, ndarray
from tests.gpu.standin.kernels import RawKernel

_FOLDERS = {"fft", "fft.config", "linalg", "cuda", "cuda.runtime"}
_SHARED = {"__version__", "pi", "inf", "nan", "newaxis", "linalg.LinAlgError", "cuda.runtime.CUDARuntimeError"}


def module(machine):
    return _Module(machine, cupy, "")


class _Module(ModuleType):
    def __init__(self, machine, real, prefix):
        super().__init__(real.__name__ if isinstance(real, ModuleType) else prefix)
        self.machine, self._real, self._prefix = machine, real, prefix

    def __getattr__(self, name):
        if name.startswith("_") and name not in _SHARED:
            raise AttributeError(name)
        setattr(self, name, _member(self.machine, self._prefix + name, getattr(self._real, name)))
        return getattr(self, name)


def _member(machine, path, real):
    if path in _FOLDERS:
        return _Module(machine, real, f"{path}.")
    if path in _SHARED or (isinstance(real, type) and issubclass(real, np.generic)):
        return real
    if path == "ndarray":
        return ndarray
    if isinstance(real, cupy.ufunc):
        return Ufunc(machine, path)
    form = _system(machine).get(path) or _function(machine, path)
    if not inspect.isfunction(real):
        return form
    signature = inspect.signature(real)

    def checked(*args, **kwargs):
        signature.bind(*args, **kwargs)
        return form(*args, **kwargs)

    return checked


def _function(machine, path):
    if path in functions.SPECIAL:
        return partial(functions.SPECIAL[path], machine)
    if path in functions.METHODS:
        return lambda array, *args, **kwargs: getattr(ndarray, path)(_device_array(array), *args, **kwargs)
    if path not in {*functions.PLAIN, *functions.CREATORS, *functions.TRANSFORMS}:
        raise NotImplementedError(f"read the source of cupy.{path}, then add it to the stand-in's functions.py")
    reference = reduce(getattr, path.split("."), np)
    if path in functions.PLAIN:
        return partial(functions.plain, machine, reference, functions.PLAIN[path])
    return partial(functions.create if path in functions.CREATORS else functions.transform, machine, reference)


def _device_array(array):
    functions.data(array)
    return array


def _system(machine):
    def count():
        if machine.status:
            raise cupy.cuda.runtime.CUDARuntimeError(machine.status)
        return machine.gpus

    def properties(index):
        major, minor = machine.capability
        return {"name": b"Stand-in GPU", "major": major, "minor": minor, "totalGlobalMem": machine.memory}

    @contextmanager
    def device(index):
        if index >= machine.gpus:
            raise cupy.cuda.runtime.CUDARuntimeError(101)
        before, machine.current = machine.current, index
        try:
            yield
        finally:
            machine.current = before

    pool = _like(
        cupy.cuda.MemoryPool,
        free_bytes=lambda: 0,
        used_bytes=lambda: machine.used,
        get_limit=lambda: machine.pool_limit,
        free_all_blocks=lambda: machine.counts.update(["releases"]),
    )
    return {
        "fuse": lambda kernel_name: _fused,
        "RawKernel": partial(RawKernel, machine),
        "get_default_memory_pool": lambda: pool,
        "fft.config.get_plan_cache": lambda: _like(cupy.fft._cache.PlanCache, clear=lambda: None),
        "cuda.Device": device,
        "cuda.runtime.driverGetVersion": lambda: machine.driver,
        "cuda.runtime.runtimeGetVersion": lambda: machine.runtime,
        "cuda.runtime.getDeviceCount": count,
        "cuda.runtime.getDeviceProperties": properties,
        "cuda.runtime.memGetInfo": lambda: (machine.memory - machine.used, machine.memory),
        "cuda.runtime.deviceSynchronize": machine.wait,
    }


def _fused(function):
    """Plain numbers get half precision, in which CuPy 14.2 combines them."""
    return lambda *values: function(*(np.float16(value) if isinstance(value, float) else value for value in values))


def _like(real, **methods):
    """An object with these of the methods of CuPy's class."""
    assert all(hasattr(real, name) for name in methods)
    return type(real.__name__, (), {name: staticmethod(method) for name, method in methods.items()})()
