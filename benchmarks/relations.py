"""Distortion beside an FFT and a peer, false families, tracks, and the rate that a stream may have."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.signal.windows import kaiser

import sbl_cli
from benchmarks import machines, sections
from benchmarks.converters import FIGURES, TOLERANCE, capture

_BETA, _LOBE = 16, 6
"""Kaiser's window with sidelobes under an 18-bit converter's noise, and half of its main lobe, in bins."""


def by_sbl(samples: np.ndarray) -> np.ndarray:
    (record,) = sbl_cli.estimate(samples, harmonics=True, spectrum=False).distortion
    return np.array([record[name] for name in FIGURES])


def by_fft(samples: np.ndarray) -> np.ndarray:
    """Main lobes are summed, less the noise in them, and the noise is the mean of the other bins."""
    n = len(samples)
    power = abs(np.fft.rfft((samples - samples.mean()) * kaiser(n, _BETA, sym=False))) ** 2
    bins, free = np.arange(len(power)), np.arange(len(power)) > _LOBE
    near = abs(bins - np.argmax(power * free)) <= _LOBE
    tone, lobes = np.average(bins[near], weights=power[near]), []
    for order in range(1, 11):
        lobes.append(free & (abs(bins - abs((order * tone + n / 2) % n - n / 2)) <= _LOBE))
        free = free & ~lobes[-1]
    sums = np.array([power[lobe].sum() - lobe.sum() * np.median(power[free]) / np.log(2) for lobe in lobes])
    signal, harmonics, noise = sums[0], max(sums[1:].sum(), 1e-30), power[free].mean() * len(power)
    spur = max(sums[1:].max(), np.convolve(power * free, np.ones(_LOBE + 1)).max())
    ratios = 10 * np.log10([harmonics / signal, signal / spur, signal / (noise + harmonics), signal / noise])
    return np.append(ratios, (ratios[2] - 1.761) / 6.0206)


def by_adctoolbox(samples: np.ndarray) -> np.ndarray:
    """With the best of its windows for these scenes."""
    from adctoolbox import analyze_spectrum

    with warnings.catch_warnings(action="ignore"):
        found = analyze_spectrum(samples, max_harmonic=10, win_type="blackmanharris", create_plot=False)
    return np.array([found[name] for name in ("thd_dbc", "sfdr_dbc", "sndr_dbc", "snr_dbc", "enob")])


def converters(draws: int) -> None:
    sections.heading(
        f"{draws} converters of 8 to 18 bits at 4,096 samples", "figure", "within its limit", "RMS error / bound"
    )
    made = [capture(np.random.default_rng(seed), 4096, 8 + seed % 11) for seed in range(draws)]
    errors, bounds = np.array([by_sbl(one.samples) - one.truth for one in made]), np.array([one.bound for one in made])
    within = abs(errors) < np.maximum(TOLERANCE, 3 * bounds)
    for name, good, ratio in zip(FIGURES, within.T, (errors / bounds).T, strict=True):
        sections.row(name, f"{good.mean():.1%}", f"{np.sqrt(np.mean(ratio**2)):.2f}")


def lengths(draws: int) -> None:
    methods = {"sbl": by_sbl, "FFT": by_fft} | ({"adctoolbox": by_adctoolbox} if find_spec("adctoolbox") else {})
    sections.heading("Median error in dB: THD, SFDR, SINAD, SNR", "samples", *methods)
    for length in (256, 512, 1024, 2048, 4096, 8192):
        made = [capture(np.random.default_rng(seed), length, 8 + seed % 11) for seed in range(draws // 2)]
        errors = ([method(one.samples) - one.truth for one in made] for method in methods.values())
        medians = (np.median(np.nan_to_num(np.abs(error), nan=np.inf), axis=0)[:4] for error in errors)
        sections.row(length, *(", ".join(f"{value:.2f}" for value in median) for median in medians))


def chance(draws: int) -> None:
    sections.heading(
        "Signals given a family or sidebands at --false-alarm 0.01", "signal", "draws", "family", "sidebands"
    )
    rng = np.random.default_rng(0)

    def unrelated(count: int, length: int, lines: int, top: float = 0.5) -> np.ndarray:
        frequency, phase = rng.uniform(0, top, (count, lines, 1)), rng.uniform(size=(count, lines, 1))
        waves = 10 ** rng.uniform(-1, 0, phase.shape) * np.cos(2 * np.pi * (frequency * np.arange(length) + phase))
        return waves.sum(axis=1) + rng.normal(0, 0.05, (count, length))

    scenes = {
        "white noise, 256 samples": unrelated(5 * draws, 256, 0),
        "red noise, 1,024": lfilter([1], [1, -0.98], rng.normal(size=(draws, 1024))),
        "1 line, 64": unrelated(5 * draws, 64, 1),
        "3 lines, 64": unrelated(5 * draws, 64, 3),
        "8 lines, 256": unrelated(3 * draws, 256, 8),
        "5 lines in a tenth of the band, 1,024": unrelated(2 * draws, 1024, 5, 0.05),
    }
    for name, batch in scenes.items():
        lines = sbl_cli.estimate(batch, harmonics=True, spectrum=False).lines
        found = (len(set(lines["index"][np.isfinite(lines[column])])) for column in ("order", "sideband"))
        sections.row(name, len(batch), *(f"{count / len(batch):.2%}" for count in found))


def tracks(draws: int) -> None:
    sections.heading(
        "Share of a line's frames, or a run-up's clear ones, in its main track",
        "scene",
        "frame",
        "lines",
        "least",
        "lines at 90%",
    )

    def report(name: str, frame: int, scenes: list[machines.Scene], **options: bool) -> None:
        results = (sbl_cli.estimate(one.samples, fs=one.rate, frame=frame, spectrum=False, **options) for one in scenes)
        shares = np.concatenate(
            [machines.shares(*pair, clear=bool(options)) for pair in zip(scenes, results, strict=True)]
        )
        sections.row(name, frame, len(shares), f"{shares.min():.0%}", f"{np.mean(shares >= 0.9):.0%}")

    for frame in (64, 128, 256, 512):
        rngs = map(np.random.default_rng, range(100, 101 + draws // 40))
        report("crossing", frame, [machines.crossing(rng, steady=rng.choice([0.2, 0.25])) for rng in rngs])
    report("run-up", 1024, [machines.run_up(np.random.default_rng(1))], harmonics=True)


def streams(draws: int) -> None:
    """Three tones in `cu8`, piped as fast as they are taken. The rate is that of the second half of the records."""
    sections.heading("Streams, with --no-spectrum --json", "frame", "jobs", "first record", "samples/s")
    rng, count = np.random.default_rng(0), 2**13 * draws
    tones = np.exp(2j * np.pi * np.outer([0.11, -0.23, 0.37], np.arange(count))).sum(axis=0)
    data = np.rint(127.5 + 20 * tones.view(float) + rng.normal(0, 8, 2 * count)).astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        data.tofile(path := Path(folder) / "samples")
        for frame, jobs in ((256, 1), (256, 2), (4096, 1), (4096, 2)):
            command = [
                sys.executable,
                "-m",
                "sbl_cli",
                "estimate",
                "-",
                "--format=cu8",
                "--no-spectrum",
                "--json",
                "-q",
            ]
            command += [f"--frame={frame}", f"--jobs={jobs}", "--force"]
            began = time.monotonic()
            with (
                subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source,
                subprocess.Popen(command, stdin=source.stdout, stdout=subprocess.PIPE, cwd=folder) as run,
            ):
                times = np.array([time.monotonic() - began for _ in run.stdout])
            half = np.searchsorted(times, times[len(times) // 2] + 0.05)  # the first record of the next chunk
            rate = frame * (len(times) - half) / (times[-1] - times[half - 1])
            sections.row(frame, jobs, f"{times[0]:.2f} s", f"{rate:,.0f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (converters, lengths, chance, tracks, streams)}
    arguments = sections.parse(argparse.ArgumentParser(description=__doc__), studies)
    for name in arguments.sections:
        studies[name](20 if arguments.quick else 400)
