"""`sbl doctor` reports the machine, and checks a GPU where there is one."""

import json

import numpy as np

from sbl_cli import __version__
from tests.gpu.conftest import standin_env, standin_package  # noqa: F401

# ruff: noqa: F811

WRONG_TRANSFORM = """
import cupy
right = cupy.fft.rfft
cupy.fft.rfft = lambda *args, **kwargs: right(*args, **kwargs) * 1.001
"""


def test_it_reports_versions_threads_and_the_gpu_on_any_machine(sbl):
    facts = {line[:12].strip(): line[12:] for line in sbl("doctor").stdout.splitlines()}
    assert (facts["sbl"], facts["numpy"]) == (__version__, np.__version__)
    assert int(facts["cores"]) >= 1
    assert " in " in facts["threads"]
    assert ("fix" in facts) == facts["GPU"].startswith("not usable")


def test_an_unusable_gpu_fails_only_when_it_was_asked_for(sbl, standin_env):
    env = standin_env(missing="cuFFT")
    assert "not usable: the CUDA library cuFFT is missing" in sbl("doctor", env=env).stdout
    gpu = json.loads(sbl("doctor", "--device", "cuda", "--json", env=env, status=1).stdout)["gpu"]
    assert (gpu["usable"], gpu["driver"]) == (False, "13.0")
    assert "cupy-cuda13x[ctk]" in gpu["fix"]


def test_a_usable_gpu_is_described_and_checked_against_the_cpu(sbl, standin_env):
    report = sbl("doctor", "--device", "cuda:1", env=standin_env()).stdout
    assert "cuda:1 of 2: Stand-in GPU, compute capability 9.0" in report
    assert report.count("self-check  passed") == 5


def test_a_gpu_that_computes_wrongly_fails_the_check(sbl, standin_env, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(WRONG_TRANSFORM)
    env = standin_env()
    env["PYTHONPATH"] += f":{tmp_path / 'site'}"
    assert "self-check  FAILED" in sbl("doctor", env=env, status=1).stdout


def test_a_device_that_makes_no_sense_is_a_usage_error(sbl):
    assert "--device must be" in sbl("doctor", "--device", "tpu", status=2).stderr
