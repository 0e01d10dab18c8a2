"""`make gpu-check`: the tests that need a GPU, then its speed beside the CPU's. It installs nothing.

Every step is a process of its own, which is stopped if the whole would otherwise take over five minutes.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import sbl_cli
from benchmarks.scenes import spread
from benchmarks.sections import heading, parse, row
from sbl_cli.devices import tuning
from sbl_cli.devices.diagnosis import Unusable, dotted, find_cuda, find_gpu
from sbl_cli.devices.gpu import selected
from sbl_cli.runs.cores import allowed_cores
from sbl_cli.settings import Settings
from sbl_cli.spectrum import solve
from sbl_cli.spectrum.batch import Batch, Grid

_ROOT = Path(__file__).parents[1]
_SECONDS, _TEST_SECONDS = 290, 170
_MOST_TEST_PROCESSES = 8  # a first run mostly waits for CuPy to compile, one kernel at a time in each
_PYTEST = ["-m", "pytest", "-q", "-rsf", "--tb=short", "-p", "no:cacheprovider", "--confcutdir", "tests/gpu"]
_LONGEST_DENSE = 1024
_PLACES = {"gpu": "GPU", "all": "all cores", "dense": "dense EM on the GPU, without lines", "one": "one core"}


@dataclass(frozen=True)
class Load:
    """`few` signals are enough to time one core, or dense EM. `target` is in seconds a signal, on an H100."""

    count: int
    samples: int
    lines: int
    few: int
    target: float | None = None

    def signals_for(self, place: str) -> int:
        return min(self.count, {"gpu": self.count, "all": self.few * allowed_cores()}.get(place, self.few))


_LOADS = [Load(200_000, 64, 3, 4096, 1 / 200_000), Load(1, 2**20, 10, 1, 1.0)]
_QUICK_LOADS = [Load(8, 32, 2, 2), Load(1, 2100, 3, 1)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    arguments = parse(parser, ["tests", "speed"])
    loads = _QUICK_LOADS if arguments.quick else _LOADS
    if arguments.time:
        print(json.dumps(_time(loads[int(arguments.time[0])], arguments.time[1])))
        return 0
    start = time.monotonic()
    try:
        gpu = find_gpu(cuda := find_cuda(), 0)
    except Unusable as why:
        print(f"No usable GPU, so the tests and the benchmark are skipped: {why.cause}; {why.fix}")
        return 1
    print(f"{gpu.name}, {gpu.memory / 1e9:.0f} GB; CuPy {cuda.cupy.__version__}, CUDA {dotted(cuda.runtime)};", end=" ")
    print(f"{allowed_cores()} cores, NumPy {np.__version__}", flush=True)
    passed = "tests" not in arguments.sections or _tests(start + _TEST_SECONDS)
    timed = "speed" not in arguments.sections or _speed(loads, arguments.quick, start + _SECONDS)
    print(f"\n{'Passed' if passed and timed else 'FAILED'} in {time.monotonic() - start:.0f} s")
    return 0 if passed and timed else 1


def _python(deadline: float, arguments: list[str]) -> tuple[int | None, str, str]:
    """The exit status, or None if it was stopped at the deadline, and what it printed on stdout and stderr."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, *arguments], cwd=_ROOT, text=True, **pipes)
    try:
        printed = process.communicate(timeout=max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        process.kill()
        return None, *process.communicate()
    return process.returncode, *printed


def _tests(deadline: float) -> bool:
    print("\n### Tests\n", flush=True)
    status, listed, errors = _python(deadline, [*_PYTEST, "--collect-only", "-k", "hardware", "tests/gpu"])
    if status != 0:
        print(f"The tests cannot run:\n{listed}{errors}")
        return False
    tests = [line for line in listed.splitlines() if "::" in line]
    processes = min(allowed_cores(), _MOST_TEST_PROCESSES, len(tests))
    with ThreadPoolExecutor(processes) as pool:
        runs = list(pool.map(partial(_python, deadline), ([*_PYTEST, *tests[k::processes]] for k in range(processes))))
    for status, printed, errors in runs:
        print((printed + errors).rstrip(), flush=True)
        if status is None:
            print("Out of time. CuPy keeps the kernels that it has compiled, so a second run gets further.")
    return all(status == 0 for status, _, _ in runs)


def _speed(loads: list[Load], quick: bool, deadline: float) -> bool:
    title = "Speed from host arrays to lines: the best call after the first, or the only one"
    heading(title, "samples × lines", "where", "signals", "seconds", "first call", "signals a second", "note")
    faults = []
    for place, label in _PLACES.items():  # by importance, in case time runs out
        for number, load in enumerate(loads):
            count, cells = load.signals_for(place), ["", "", ""]
            if not (note := _obstacle(load, place)):
                command = ["-m", "benchmarks.gpu", "--time", str(number), place, *["--quick"] * quick]
                status, printed, errors = _python(deadline, command)
                if status == 0:
                    first, best, note = json.loads(printed.splitlines()[-1])
                    cells = [f"{best:.3g}", f"{first:.3g}", f"{count / best:,.{0 if count > 100 * best else 3}f}"]
                else:
                    note = "out of time" if status is None else "FAILED"
                    faults += [errors] * (status is not None or place == "gpu")
            row(f"{load.samples:,} × {load.lines}", label, f"{count:,}", *cells, note)
    print(*faults, sep="\n", end="", file=sys.stderr)
    return not faults


def _obstacle(load: Load, place: str) -> str | None:
    if place == "dense" and load.samples > _LONGEST_DENSE:
        return f"not run: its dictionary takes {16 * Settings.oversample * load.samples**2 / 1e9:,.0f} GB"
    return "not run: Numba is not installed" if place == "all" and not find_spec("numba") else None


def _time(load: Load, place: str) -> tuple[float, float, str]:
    """Seconds for the first call and for the best, and a note."""
    signals = spread(load.signals_for(place), load.samples, load.lines).signals
    options = {"gpu": {"device": "cuda"}, "all": {"jobs": None}}.get(place, {})
    call = partial(_dense_em if place == "dense" else partial(sbl_cli.estimate, spectrum=False, **options), signals)
    notes = []
    if place == "one" and not find_spec("numba"):
        tuning.COMPILE_FROM = sys.maxsize
        notes.append("without Numba")
    seconds: list[float] = []
    while not seconds or ((seconds[0] < 15 or place == "gpu") and sum(seconds[1:]) < 2 and len(seconds) < 4):
        start = time.perf_counter()
        answer = call()
        seconds.append(time.perf_counter() - start)
    best = min(seconds[1:] or seconds)
    if place == "dense":
        notes.append(f"{answer.mean():.0f} iterations")
    else:
        right = np.bincount(answer.lines["index"], minlength=len(signals)) == load.lines
        notes.append(f"right count in {right.mean():.1%}")
    if place == "gpu" and load.target:
        notes.append(f"{best / len(signals) / load.target:.2g} times the target time for an H100")
    return seconds[0], best, "; ".join(notes)


def _dense_em(signals: np.ndarray) -> np.ndarray:
    """Plain EM with the whole N×M dictionary, to the default stop rule. Returns each signal's iterations."""
    n = signals.shape[1]
    size = Settings.oversample * n
    with selected("cuda") as xp:
        samples = xp.asarray(signals)[:, None]
        samples /= xp.sqrt((abs(samples) ** 2).mean(axis=2, keepdims=True))
        spectrum = solve(
            Batch(samples, Grid(0.0, 1 / size, size)),
            tol=Settings.tol,
            max_iter=Settings.max_iter,
            plain=True,
            init_gamma=None,
            init_noise=None,
            known_noise=None,
            dictionary=xp.exp(2j * np.pi / size * (xp.arange(n)[:, None] * xp.arange(size))),
        )
        return spectrum.iterations.get()


if __name__ == "__main__":
    sys.exit(main())
