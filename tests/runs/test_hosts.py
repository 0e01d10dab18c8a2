"""Runs inside other people's processes, and on machines in a poor state."""

import os
import subprocess
import sys

import pytest


def python(code, folder, **env):
    if not (script := folder / "script.py").exists() or script.read_text() != code:  # a newer file is compiled anew
        script.write_text(code)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


IN_A_DAEMON = """
import multiprocessing
import numpy as np
import sbl_cli
from sbl_cli.runs import engine, request

def work():
    request.allowed_cores, engine.CPU_CHUNK = lambda: 2, 128
    print(sbl_cli.estimate(np.ones((6, 64)) * np.exp(0.7j * np.arange(64)), jobs=2).count)

process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
process.start()
process.join()
"""


def test_a_daemon_process_may_ask_for_several_jobs(tmp_path):
    assert python(IN_A_DAEMON, tmp_path) == ["6"]


FORK_AFTER_THREADS = """
import os, signal
import numpy as np
from sbl_cli.devices.tuning import tuned
from sbl_cli.spectrum.batch import Grid
from sbl_cli.spectrum.fourier import Transform

times = np.random.default_rng(0).uniform(0, 500, 500)
values = np.random.default_rng(1).normal(size=(3, 500)) + 0j
exact = values @ np.exp(-2j * np.pi * np.outer(times, np.arange(8000) / 8000))

def error():
    with tuned(workload=0, threads=os.cpu_count() + 1):
        return abs(Transform(times, Grid(0, 1 / 8000, 8000)).adjoint(values) - exact).max()

print(error(), flush=True)
if not os.fork():
    signal.alarm(60)
    print(error(), flush=True)
    os._exit(0)
os.wait()
"""


def test_threaded_uneven_transforms_are_silent_and_survive_a_fork(tmp_path):
    errors = python(FORK_AFTER_THREADS, tmp_path, OMP_NUM_THREADS="2", PYTHONWARNINGS="ignore::DeprecationWarning")
    assert list(map(float, errors)) == pytest.approx([0, 0], abs=1e-8)


KERNELS = """
from sbl_cli.devices.compiling import jit

@jit
def inner(x):
    return 2 * x

@jit
def outer(x):
    return inner(x) + 1

print(outer(3))
"""


def test_a_damaged_kernel_cache_is_made_again(tmp_path):
    assert python(KERNELS, tmp_path, NUMBA_CACHE_DIR="cache") == ["7"]
    (index,) = tmp_path.glob("cache/*/*.nbi")
    for size in (0, 30):
        os.truncate(index, size)
        assert python(KERNELS, tmp_path, NUMBA_CACHE_DIR="cache") == ["7"]
        assert index.stat().st_size > 30
