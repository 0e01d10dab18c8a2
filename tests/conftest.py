"""Fixtures for running `sbl` as a user does: a subprocess in an empty folder."""

import compileall
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest


class Command:
    """`sbl(*args)` runs to the end and `sbl.start(*args)` returns at once. Both take `subprocess` options."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *args, env=None, **options):
        defaults = {"cwd": self.folder, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults["stdin"] = subprocess.DEVNULL
        command = [sys.executable, "-m", "sbl_cli", *map(str, args)]
        self.started.append(subprocess.Popen(command, env=os.environ | (env or {}), **defaults | options))
        return self.started[-1]

    def __call__(self, *args, status=0, input=None, **options):
        """Fails on a traceback, or on an exit status other than `status` (None accepts any)."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*args, **options)
        stdout, stderr = process.communicate(input, timeout=300)
        assert "Traceback" not in str(stderr), stderr
        assert status in (None, process.returncode), f"exit status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def records(self, *args, **options):
        """The objects that `sbl estimate ARGS --json` prints, which must be strict JSON."""
        stdout = self("estimate", *args, "--json", **options).stdout
        return [json.loads(line, parse_constant=pytest.fail) for line in stdout.splitlines()]


@pytest.fixture(scope="session")
def compiled():
    """As an installer leaves it. Under PYTHONDONTWRITEBYTECODE every subprocess would compile the package anew."""
    compileall.compile_dir(Path(__file__).parents[1] / "sbl_cli", quiet=2)


@pytest.fixture
def sbl(tmp_path, compiled):
    command = Command(tmp_path)
    yield command
    for process in command.started:
        process.kill()
        process.wait()


@pytest.fixture
def tones(tmp_path):
    """`tones(name, count)` saves noisy signals that have lines at -0.2 (amplitude 0.5) and 0.1 (amplitude 1)."""

    def save(name="x.npy", count=1, samples=64, seed=0):
        turns = 2j * np.pi * np.arange(samples)
        noise = np.random.default_rng(seed).normal(scale=0.05, size=(count, 2 * samples)).view(complex)
        signals = np.exp(0.1 * turns) + 0.5 * np.exp(-0.2 * turns) + noise
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, signals[0] if count == 1 else signals)
        return signals

    return save


@pytest.fixture
def assert_same_result(tmp_path):
    """Two result files hold the same arrays, to the last bit."""

    def arrays(name):
        with h5py.File(tmp_path / name) as file:
            names = []
            file.visit(names.append)
            return {key: file[key][()] for key in names if isinstance(file[key], h5py.Dataset)}

    return lambda one, other: np.testing.assert_equal(arrays(one), arrays(other))
