"""Wall time and peak memory of a command or a Python call, each in a process of its own."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

# A child's peak memory starts from its parent's, so the parent has to be small.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    answer: Any = None

    def cells(self) -> list[str]:
        return [duration(self.seconds), f"{self.megabytes:.0f}"]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def of_command(command: list[object], folder: Path, *, repeats: int = 1, env: dict[str, str] | None = None) -> Cost:
    """The quickest of `repeats` runs in `folder`, start-up included. Memory is that of its largest process."""
    path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": path} | (env or {})
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    costs = []
    for _ in range(repeats):
        done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed: {done.stderr.strip()}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs, key=lambda cost: cost.seconds)


def of_sbl(arguments: list[object], folder: Path, *, repeats: int = 1, env: dict[str, str] | None = None) -> Cost:
    return of_command([sys.executable, "-m", "sbl_cli", *arguments], folder, repeats=repeats, env=env)


def of_call(call: Callable[[], Any], folder: Path) -> Cost:
    """The quickest of several calls, so without imports, and what the call returned. It must pickle."""
    exchange = folder / "call.pickle"
    exchange.write_bytes(pickle.dumps(call))
    megabytes = of_command([sys.executable, "-m", __name__, exchange], folder).megabytes
    seconds, answer = pickle.loads(exchange.read_bytes())
    return Cost(seconds, megabytes, answer)


def _serve(exchange: Path) -> None:
    call = pickle.loads(exchange.read_bytes())
    seconds: list[float] = []
    # The first call pays for imports, which matters only if it is short.
    while not seconds or (seconds[0] < 5 and sum(seconds[1:]) < 0.2):
        start = time.perf_counter()
        answer = call()
        seconds.append(time.perf_counter() - start)
    exchange.write_bytes(pickle.dumps((min(seconds), answer)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
