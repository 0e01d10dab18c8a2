"""Hum removal beside SciPy's notch, and what writing a residual costs: `python -m benchmarks.cleaning`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import filtfilt, iirnotch

import sbl_cli
from benchmarks.sections import heading, parse, row

NOISE = 0.05


def mains(seconds: float, rate: int, seed: int = 0) -> np.ndarray:
    """50 Hz and its third harmonic. The frequency is a random walk of 0.02 Hz in two minutes, as on a large grid."""
    walk = np.cumsum(np.random.default_rng(seed).normal(scale=0.02 / 120**0.5, size=int(seconds) + 2))
    times = np.arange(int(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(50 + np.interp(times, np.arange(len(walk)), walk)) / rate
    return 0.5 * np.cos(phase) + 0.013 * np.cos(3 * phase)


def hum(arguments: argparse.Namespace) -> None:
    """The notch is told the frequencies, runs both ways, and gets the width that suits this record best."""
    seconds = 5 if arguments.quick else 120
    clean, rate = (mains(seconds, 400), 400) if arguments.mains is None else soundfile.read(arguments.mains)
    clean = clean[: seconds * rate] - clean[: seconds * rate].mean()
    noise = np.random.default_rng(0).normal(scale=NOISE, size=len(clean))
    result = sbl_cli.estimate(clean + noise, fs=rate)

    def left(cleaned: np.ndarray) -> float:
        return 20 * np.log10(np.std(cleaned - noise) / NOISE)

    def notched(width: float, method: str) -> np.ndarray:
        signal, fundamental = clean + noise, result.lines["frequency"][result.lines["amplitude"].argmax()]
        for frequency in (fundamental, 3 * fundamental):
            signal = filtfilt(*iirnotch(frequency, frequency / width, rate), signal, method=method)
        return signal

    heading("The residual less the noise, ends included", "method", "dB over the noise")
    row("sbl", f"{left(result.residual):.1f}")
    for method in ("pad", "gust"):
        best, width = min((left(notched(width, method)), width) for width in np.geomspace(0.05, 10, 16))
        row(f"iirnotch {width:.2f} Hz wide, filtfilt's `{method}`", f"{best:.1f}")


def cost(arguments: argparse.Namespace) -> None:
    heading("Writing a residual", "input", "options", "without (s)", "with (s)", "added", "peak memory (MB)")
    seconds, rng = 2 if arguments.quick else arguments.seconds, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, length, rate in (("short.wav", 120, 400), ("long.wav", seconds, 48_000)):
            signal = mains(length, rate)
            soundfile.write(folder / file, signal + rng.normal(scale=NOISE, size=len(signal)), rate)
        batch = sbl_cli.simulate([0.1, 0.2, 0.21], snr=20, count=20 if arguments.quick else 10_000, seed=0)
        np.save(folder / "batch.npy", batch.signal)
        for label, file, options in (
            ("48,000 samples", "short.wav", ""),
            (f"{len(batch.signal):,} × 64", "batch.npy", "--no-spectrum"),
            (f"{seconds} s at 48 kHz", "long.wav", "--frame 96000 --band 30 1000 --no-spectrum"),
        ):
            command = [sys.executable, "-m", "sbl_cli", "estimate", file, "-q", "--force", *options.split()]
            plain, _ = _run(command, folder)
            whole, memory = _run([*command, "--residual", "left" + Path(file).suffix], folder)
            row(label, options, f"{plain:.2f}", f"{whole:.2f}", f"{whole / plain - 1:.0%}", f"{memory:.0f}")


def _run(command: list[str], folder: Path) -> tuple[float, float]:
    """Processor seconds of all its processes, which a busy machine changes least; and the largest one's megabytes."""
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    sections = {"hum": hum, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mains", help="a recording of mains voltage, in place of a simulated one")
    parser.add_argument("--seconds", type=int, default=60, help="of 48 kHz audio")
    arguments = parse(parser, sections)
    for name in arguments.sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
