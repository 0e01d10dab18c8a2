"""`make gpu-check` prints its table, and does not pass without a GPU."""

import os
import subprocess
import sys
from pathlib import Path


def check(env, *arguments):
    command = [sys.executable, "-m", "benchmarks.gpu", "--quick", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | env, capture_output=True, text=True)


def test_without_a_gpu_it_says_why_and_does_not_pass(standin_env):
    done = check(standin_env(driver=0))
    assert done.returncode == 1
    assert "skipped: no NVIDIA driver" in done.stdout


def test_the_table_has_the_gpu_beside_the_cores_and_dense_em(standin_env):
    done = check(standin_env(), "speed")
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| 32 × 2")]
    assert [row[1] for row in rows] == ["GPU", "all cores", "dense EM on the GPU, without lines", "one core"]
    assert all(float(row[3]) > 0 for row in rows)
