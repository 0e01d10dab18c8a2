"""The `gpu` fixture runs a test on the stand-in and again on a real GPU. One that is absent is skipped.

Both keep even the smallest work on the device.
"""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from sbl_cli.devices.handover import handing_over
from sbl_cli.devices.select import resolve


@pytest.fixture(scope="session")
def standin_package(tmp_path_factory):
    if importlib.util.find_spec("cupy") is None:
        pytest.skip("the stand-in needs CuPy's signatures; install the test extra")
    from tests.gpu import standin
    from tests.gpu.standin.kernels import COMPILER

    if not shutil.which(COMPILER[0]):
        pytest.skip("the stand-in runs kernels with a C++20 compiler; install one, or name it in CXX")
    with pytest.MonkeyPatch.context() as patch:
        if "STANDIN_BUILD" not in os.environ:
            patch.setenv("STANDIN_BUILD", str(tmp_path_factory.mktemp("kernels")))
        yield standin


@pytest.fixture
def standin(standin_package, monkeypatch):
    """The stand-in, in CuPy's place. Its `machine` can be changed and read."""
    module = standin_package.module(standin_package.Machine())
    monkeypatch.setitem(sys.modules, "cupy", module)
    with handing_over(0):
        yield module


@pytest.fixture
def standin_env(standin_package):
    """`standin_env(driver=0)` is the environment in which a command finds the stand-in on such a machine."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("shadow")), os.environ.get("PYTHONPATH")]))
    return lambda **machine: {"PYTHONPATH": path, "STANDIN": json.dumps(machine)}


@pytest.fixture
def hardware():
    if why := resolve("cuda", fallback=True)[1]:
        pytest.skip(why.replace(", so using the CPU", ""))
    with handing_over(0):
        yield sys.modules["cupy"]


@pytest.fixture(params=["standin", "hardware"])
def gpu(request):
    return request.getfixturevalue(request.param)
