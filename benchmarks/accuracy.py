"""How often sbl resolves close lines, and how near it comes to the Cramér-Rao bound, beside other estimators.

sbl runs at its defaults and has to find the number of lines. Every other method is told it.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import sbl_cli
from benchmarks import peers, scenes, sections
from benchmarks.scenes import Scene
from sbl_cli.plots import canvas, save

_COLOURS = {
    "sbl": canvas.RED,
    "FFT": canvas.GREY,
    "root-MUSIC": canvas.BLUE,
    "ESPRIT": "#56b4e9",
    "OMP": canvas.GREEN,
    "LASSO": "#cc79a7",
    "harminv": canvas.BLACK,
}
_MARKERS = dict(zip(_COLOURS, "osv^DPx", strict=True))
_installed = cache(peers.installed)


@dataclass(frozen=True)
class Sweep:
    """Each method's score at each value of x."""

    x_label: str
    y_label: str
    x: list[float]
    scores: list[dict[str, float]]

    def report(self, title: str, axes: Axes, *, ratio: bool = False) -> None:
        sections.heading(f"{title}: {self.y_label}", self.x_label, *self.scores[0])
        for x, scores in zip(self.x, self.scores, strict=True):
            sections.row(f"{x:g}", *(f"{score:.{2 if ratio else 0}f}" for score in scores.values()))
        for name in self.scores[0]:
            y, own = [scores[name] for scores in self.scores], name == "sbl"
            style = {"color": _COLOURS[name], "marker": _MARKERS[name], "markersize": 4, "zorder": 2 + own}
            axes.plot(self.x, y, linewidth=1 + own, label=name, **style)
        if ratio:
            axes.axhline(1, color=canvas.BLACK, linestyle="--", linewidth=0.8, label="Cramér-Rao bound")
            axes.set_yscale("log")
            axes.set_ylim(0.6, 20)
            axes.set_yticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
            axes.minorticks_off()
        canvas.label(axes, self.x_label, self.y_label)


def separation(draws: int) -> Figure:
    bins = [0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2]
    title = "A close pair and a third line, 64 samples at 20 dB"
    figure, (axes,) = canvas.page(title, [3.2])
    scores = [_resolved(scene, _frequencies(scene)) for scene in (scenes.close_pair(draws, b, 20) for b in bins)]
    Sweep("separation (FFT bins)", "draws resolved (%)", bins, scores).report(title, axes)
    return figure


def snr(draws: int) -> Figure:
    levels: list[float] = [0, 5, 10, 15, 20, 25, 30, 40]
    title = "A pair half a bin apart and a third line, 64 samples"
    figure, (upper, lower) = canvas.page(title, [2.5, 2.5])
    resolved, errors = [], []
    for level in levels:
        scene = scenes.close_pair(draws, 0.5, level)
        found = _frequencies(scene)
        resolved.append(_resolved(scene, found))
        errors.append({name: _excess(scene, [f[None] for f in rows])[0] for name, rows in found.items()})
    Sweep("SNR per sample (dB)", "draws resolved (%)", levels, resolved).report(title, upper)
    Sweep("SNR per sample (dB)", "frequency error / bound", levels, errors).report(title, lower, ratio=True)
    return figure


def damped(draws: int) -> Figure:
    levels: list[float] = [5, 10, 15, 20, 30, 40]
    title = "Three decaying modes, 256 samples"
    figure, panels = canvas.page(title, [2.3, 2.3])
    errors = []
    for level in levels:
        scene = scenes.ring_down(draws, level)
        result = sbl_cli.estimate(scene.signals, damped=True, spectrum=False)
        found = {"sbl": [np.array([m["frequency"], m["decay"]]) for m in map(result.lines_of, range(draws))]}
        if "harminv" in _installed():
            found["harminv"] = [peers.harminv_modes(signal, 3) for signal in scene.signals]
        errors.append({name: _excess(scene, modes) for name, modes in found.items()})
    for kind, (axes, quantity) in enumerate(zip(panels, ["frequency", "decay"], strict=True)):
        scores = [{name: ratios[kind] for name, ratios in point.items()} for point in errors]
        Sweep("SNR at the first sample (dB)", f"{quantity} error / bound", levels, scores).report(
            title, axes, ratio=True
        )
    return figure


def _frequencies(scene: Scene) -> dict[str, list[np.ndarray]]:
    result = sbl_cli.estimate(scene.signals, spectrum=False)
    found = {"sbl": [result.lines_of(index)["frequency"] for index in range(result.count)]}
    for name, peer in _installed().items():
        found[name] = [peer(signal, scene.frequency.shape[1], scene.noise_variance) for signal in scene.signals]
    return found


def _resolved(scene: Scene, found: dict[str, list[np.ndarray]]) -> dict[str, float]:
    return {name: 100 * scene.resolved(frequencies) for name, frequencies in found.items()}


def _excess(scene: Scene, found: list[np.ndarray]) -> np.ndarray:
    """Error over the bound, for each kind of parameter in `found`: a (kinds, lines) array for each draw.

    Every true line of every draw counts, against the estimate nearest in frequency. The error is the 68th percentile,
    which is the standard deviation of a normal error, and which a few wild draws cannot decide.
    """
    kinds = len(found[0])
    truth = np.stack([scene.frequency, scene.decay], axis=1)[:, :kinds]
    errors = np.full(truth.shape, np.inf)
    for draw, estimate in enumerate(found):
        if estimate.size:
            nearest = abs(estimate[0] - truth[draw, 0, :, None]).argmin(axis=1)
            errors[draw] = abs(estimate[:, nearest] - truth[draw])
    return np.quantile(errors / scene.bounds(damped=kinds == 2), 0.6827, axis=(0, 2), method="nearest")


def main() -> None:
    studies = {"separation": separation, "snr": snr, "damped": damped}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--draws", type=int, default=100, help="signals at each point (default: 100)")
    parser.add_argument("--figures", type=Path, help="folder for the figures (default: docs/figures; none if --quick)")
    arguments = sections.parse(parser, studies)
    folder = arguments.figures or (None if arguments.quick else Path(__file__).parents[1] / "docs" / "figures")
    for name in arguments.sections:
        with threadpool_limits(1):
            figure = studies[name](3 if arguments.quick else arguments.draws)
        if folder:
            canvas.legend(figure)
            folder.mkdir(parents=True, exist_ok=True)
            save(figure, folder / f"accuracy-{name}.png", "png")


if __name__ == "__main__":
    main()
