"""How `sbl estimate` scales: with cores, with the size of its input, and with the number of files."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks import sections
from benchmarks.speed.measure import duration, of_sbl
from sbl_cli import simulate
from sbl_cli.results.simulated import save_simulation, simulation_target
from sbl_cli.runs.cores import allowed_cores

_FRAME = 1024


def cores(folder: Path, scale: float) -> None:
    count = round(100_000 * scale)
    arguments = ["estimate", _batch(folder, count), "--json", "--no-spectrum", "--force"]
    sections.heading(f"{count:,} signals of 64 samples, start-up included", "jobs", "time", "signals/s", "speed-up")
    alone = None
    for jobs in sorted({1, min(2, allowed_cores()), allowed_cores()}):
        seconds = of_sbl([*arguments, "--jobs", jobs], folder).seconds
        alone = alone or seconds
        sections.row(jobs, duration(seconds), f"{count / seconds:,.0f}", f"{alone / seconds:.2f}")


def memory(folder: Path, scale: float) -> None:
    sections.heading("Peak resident memory, summed over all processes, with two jobs", "input", "MB")
    for count in (round(20_000 * scale), round(200_000 * scale)):
        batch = _batch(folder, count)
        sections.row(f"{count:,} signals, spectra stored", _peak(folder, batch))
        sections.row(f"{count:,} signals, `--no-spectrum`", _peak(folder, batch, "--no-spectrum"))
    for size in (4e8 * scale, 4e9 * scale):
        hop = max(_FRAME, int(size / 8 / (2000 * scale)))
        options = ("--frame", _FRAME, "--hop", hop, "--no-spectrum")
        sections.row(
            f"frames across {size / 1e9:g} GB, `--hop {hop}`", _peak(folder, _recording(folder, size), *options)
        )


def files(folder: Path, scale: float) -> None:
    count = round(1000 * scale)
    sections.heading(f"{count:,} files of 64 samples in one command", "format", "time")
    for ending in (".npy", ".h5"):
        paths = [folder / f"{seed}{ending}" for seed in range(count)]
        for seed, path in enumerate(paths):
            save_simulation(simulate(snr=10, seed=seed), simulation_target(path, force=False))
        sections.row(ending, duration(of_sbl(["estimate", *paths, "-o", f"results{ending}/"], folder).seconds))


def _batch(folder: Path, count: int) -> Path:
    np.save(folder / "batch.npy", simulate(snr=10, count=count, seed=0).signal)
    return folder / "batch.npy"


def _recording(folder: Path, size: float) -> Path:
    block = simulate(snr=10, samples=2**16, seed=0).signal.astype("<c8")
    with open(folder / "recording.cf32", "wb") as file:
        for _ in range(round(size / block.nbytes)):
            file.write(block.data)
    return folder / "recording.cf32"


def _peak(folder: Path, *arguments: object) -> str:
    """Pages that the processes share are counted once for each, so the true figure is lower."""
    command = [sys.executable, "-m", "sbl_cli", "estimate", *map(str, arguments), "--jobs", "2", "--json", "-q"]
    run = psutil.Popen([*command, "-o", folder / "peak.h5"], stdout=subprocess.DEVNULL)
    peak = 0
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(process.memory_info().rss for process in [run, *run.children()]))
        time.sleep(0.02)
    if run.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    (folder / "peak.h5").unlink()
    return f"{peak / 1e6:.0f}"


def main() -> None:
    studies = {"cores": cores, "memory": memory, "files": files}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--folder", type=Path, help="where to put up to 6 GB of temporary files")
    arguments = sections.parse(parser, studies)
    for name in arguments.sections:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            studies[name](Path(folder).resolve(), 0.002 if arguments.quick else 1)


if __name__ == "__main__":
    main()
