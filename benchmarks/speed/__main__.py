"""Time and peak memory of every feature of sbl, through the command and through Python. One core unless stated."""

from __future__ import annotations

import argparse
import platform
import shlex
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import peers, scenes, sections
from benchmarks.sections import heading, row
from benchmarks.speed import calls, inputs
from benchmarks.speed.inputs import one_signal, saved
from benchmarks.speed.measure import Cost, duration, of_call, of_command, of_sbl

_LOADS = [(64, 3), (128, 10), (1024, 10), (4096, 10), (4096, 100), (16384, 10), (65536, 10)]
_BOTH = ("Python", "MB", "command", "MB")
_GROWTH = ("Python time over that of a tenth the size",)


class Benchmark:
    """Each public method is a section."""

    def __init__(self, folder: Path, quick: bool, outside: list[str]) -> None:
        self._folder, self._quick, self._outside = folder, quick, outside

    def startup(self) -> None:
        heading("Start-up", "command", "time", "MB", "over the bare imports")
        job = ["estimate", saved(self._folder, one_signal(64, 3)), "--force"]
        repeats = 1 if self._quick else 5
        bare = of_command([sys.executable, "-c", "import numpy, h5py, typer"], self._folder, repeats=repeats)
        uncached = {"NUMBA_CACHE_DIR": str(self._folder / "empty-cache")}
        for name, cost in {
            "`import numpy, h5py, typer`": bare,
            "`sbl --help`": of_sbl(["--help"], self._folder, repeats=repeats),
            "`sbl estimate`, 64 samples, first run": of_sbl(job, self._folder, env=uncached),
            "`sbl estimate`, 64 samples": of_sbl(job, self._folder, repeats=repeats),
        }.items():
            row(name, *cost.cells(), f"{cost.seconds / bare.seconds:.2f}")

    def loads(self) -> None:
        self._batches("Standard loads", _LOADS, 2**19)

    def sizes(self) -> None:
        self._batches(
            "Awkward sizes: primes beside round numbers", [(n, 5) for n in (67, 1000, 1009, 10_000, 10_007)], 2**18
        )

    def models(self) -> None:
        heading("Models, band and frames", "case", "size", *_BOTH, *_GROWTH)
        for name, (size, make) in inputs.MODELS.items():
            self._grown(name, size, lambda size, make=make: self._estimating(*make(self._folder, size)))

    def awkward(self) -> None:
        heading("Signals that are not a few steady tones", "case", "samples", *_BOTH, *_GROWTH)
        for name, (size, make) in inputs.AWKWARD.items():
            self._grown(name, size, lambda size, make=make: self._estimating(saved(self._folder, make(size)), {}))

    def readers(self) -> None:
        heading(
            "Readers: all samples in Python; a narrow band of them by command", "format", "samples", *_BOTH, *_GROWTH
        )

        def reading(suffix: str, size: int) -> tuple[Callable[[], Any], list[object]]:
            inputs.FORMATS[suffix](path := self._folder / f"record.{suffix}", one_signal(size, 1))
            return partial(calls.read, path), self._estimating(path, {"band": (0.1, 0.1001)})[1]

        for suffix in inputs.FORMATS:
            self._grown(suffix, 1_000_000, partial(reading, suffix))

    def writing(self) -> None:
        count = self._size(2000)
        heading(f"Writing {count:,} signals of 64 samples", "options", "command", "MB")
        path = saved(self._folder, scenes.spread(count, 64, 3).signals)
        for options in ("", "--no-spectrum", "--no-spectrum --json", "--no-spectrum --csv"):
            cost = of_sbl(["estimate", path, "--force", "--jobs", 1, *options.split()], self._folder)
            row(f"`{options}`" if options else "table and spectra", *cost.cells())

    def plotting(self) -> None:
        heading("Plotting", "figure", *_BOTH)
        for name, samples, options, formats in [
            ("64 samples", one_signal(64, 3), [], ["png", "svg", "pdf"]),
            (f"{self._size(65536):,} samples", one_signal(self._size(65536)), [], ["png"]),
            (f"{self._size(2000):,} signals", scenes.spread(self._size(2000), 64, 3).signals, [], ["png"]),
            (f"{self._size(100_000) // 256} frames", one_signal(self._size(100_000), 3), ["--frame", 256], ["png"]),
        ]:
            result = self._folder / "result.h5"
            of_sbl(["estimate", saved(self._folder, samples), "-o", result, "--force", *options], self._folder)
            for format in formats:
                call = of_call(partial(calls.plot, result, format), self._folder)
                command = of_sbl(["plot", result, "-o", f"figure.{format}"], self._folder)
                row(f"{name}, {format.upper()}", *call.cells(), *command.cells())

    def peers(self) -> None:
        columns = ["samples × lines", "signals", "method", "per signal", "MB", "right (%)"]
        heading("Peers, which are told the number of lines", *columns)
        methods = peers.installed() | {"dense textbook EM, 50 steps": peers.dense_em}
        for samples, lines, count in [(64, 3, 2)] if self._quick else [(64, 3, 1), (64, 3, 20), (256, 10, 4)]:
            scene = scenes.spread(count, samples, lines, reach=0.24)
            path = saved(self._folder, scene.signals)
            runs = {"sbl": partial(calls.estimate, path, spectrum=False)}
            runs |= {name: partial(calls.peer, f, path, lines, scene.noise_variance) for name, f in methods.items()}
            for name, call in runs.items():
                cost = of_call(call, self._folder)
                right = f"{100 * scene.resolved(cost.answer):.0f}"
                row(f"{samples} × {lines}", count, name, duration(cost.seconds / count), cost.cells()[1], right)

    def stages(self) -> None:
        names = ["spectrum", "lines", "all"]
        heading("Stages per signal, and the share that their FFTs alone need", "samples × lines", *names)
        for samples, lines in self._few(_LOADS):
            count = max(1, self._size(2**19) // samples)
            path = saved(self._folder, scenes.spread(count, samples, lines).signals)
            spent = of_call(partial(calls.stages, path), self._folder).answer.values()
            row(f"{samples:,} × {lines}", *(f"{duration(whole / count)} ({fft / whole:.0%})" for whole, fft in spent))

    def long(self) -> None:
        size = self._size(2**20)
        heading("One long signal with ten lines, on all cores", "samples", "command", "MB")
        for samples, options in (size, []), (size, ["--no-spectrum"]), (16 * size, ["--no-spectrum"]):
            job = ["estimate", saved(self._folder, one_signal(samples, 10)), "--force", *options]
            row(" ".join([f"{samples:,}", *options]), *of_sbl(job, self._folder).cells())

    def _size(self, size: int) -> int:
        return max(size // 100, 200) if self._quick else size

    def _few(self, loads: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return loads[:2] if self._quick else loads

    def _estimating(self, path: Path, options: dict[str, Any]) -> tuple[Callable[[], Any], list[object]]:
        """One estimate as a call, and as the arguments of the command."""
        arguments: list[object] = ["estimate", path, "--force", "--jobs", 1, "--no-spectrum", "--json"]
        for name, value in options.items():
            arguments += [f"--{name}", *(() if value is True else value if isinstance(value, tuple) else [value])]
        return partial(calls.estimate, path, spectrum=False, **options), arguments

    def _both(self, call: Callable[[], Any], arguments: list[object]) -> tuple[Cost, Cost]:
        return of_call(call, self._folder), of_sbl(arguments, self._folder)

    def _grown(self, name: str, size: int, make: Callable[[int], tuple[Callable[[], Any], list[object]]]) -> None:
        size = self._size(size)
        small = of_call(make(size // 10)[0], self._folder)
        call, command = self._both(*make(size))
        row(name, f"{size:,}", *call.cells(), *command.cells(), f"{call.seconds / small.seconds:.1f}")

    def _batches(self, title: str, loads: list[tuple[int, int]], total: int) -> None:
        others = [cell for command in self._outside for cell in (f"`{command}`", "MB")]
        columns = ["samples × lines", "signals", "right (%)", "Python, per signal", "MB", "command, all signals", "MB"]
        heading(title, *columns, "Python with the spectrum, per signal", "MB", *others)
        for samples, lines in self._few(loads):
            count = max(1, self._size(total) // samples // (1 + lines // 50))
            scene = scenes.spread(count, samples, lines)
            path = saved(self._folder, scene.signals)
            call, command = self._both(*self._estimating(path, {}))
            whole = of_call(partial(calls.estimate, path), self._folder)
            costs = [Cost(call.seconds / count, call.megabytes), command, Cost(whole.seconds / count, whole.megabytes)]
            for template in self._outside:
                words = [word.replace("{lines}", str(lines)).replace("{}", str(path)) for word in shlex.split(template)]
                costs.append(of_command([*words], Path.cwd()))
            right = f"{100 * scene.resolved(call.answer):.0f}"
            row(f"{samples:,} × {lines}", count, right, *(cell for cost in costs for cell in cost.cells()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--outside",
        action="append",
        default=[],
        metavar="COMMAND",
        help="also time this on the signals of `loads` and `sizes`; {} stands for their .npy file, one signal a row, "
        "and {lines} for the number of lines",
    )
    arguments = sections.parse(parser, [name for name in vars(Benchmark) if not name.startswith("_")])
    print(f"{platform.platform()}, Python {platform.python_version()}")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), arguments.quick, arguments.outside)
        for name in arguments.sections:
            try:
                getattr(benchmark, name)()
            except RuntimeError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
