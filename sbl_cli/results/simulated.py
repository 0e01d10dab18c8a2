"""The file that `sbl simulate` writes."""

from __future__ import annotations

from pathlib import Path

import h5py
import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.results import hdf5
from sbl_cli.results.files import Target
from sbl_cli.simulation import Simulation
from sbl_cli.version import __version__

PROGRAM = "sbl simulate"


def simulation_target(path: Path, force: bool) -> Target:
    if path.suffix.lower() not in (".h5", ".hdf5", ".npy"):
        raise UsageError(f"{path}: a simulation is written as .h5, .hdf5 or .npy; use one of these endings")
    target = Target(path, _objection, force)
    target.check()
    return target


def save_simulation(simulation: Simulation, target: Target) -> None:
    """HDF5 holds the truth, the sample rate and the seed too; .npy holds the samples alone."""
    with target.writing() as file:
        if target.path.suffix.lower() == ".npy":
            np.save(file, simulation.signal)
            return
        truth = simulation.truth
        arrays = {"signal": simulation.signal}
        arrays |= {f"truth/{name}": getattr(truth, name) for name in ("frequency", "amplitude", "phase")}
        layout = hdf5.Layout()
        for name, values in arrays.items():
            layout.add(name, values.shape, values.dtype)
        layout.label("/", {"program": PROGRAM, "version": __version__, "seed": simulation.seed, "snr": simulation.snr})
        layout.label("signal", {"sample_rate": simulation.sample_rate})
        layout.label("truth", {"noise_variance": truth.noise_variance})
        layout.finish(file)
        for name, values in arrays.items():
            hdf5.write(file, layout.offsets[name], values)


def _objection(path: Path) -> str | None:
    try:
        with h5py.File(path) as file:
            if str(file.attrs.get("program")) == PROGRAM:
                return None
    except OSError:
        pass
    return f"exists, and does not carry the tag of {PROGRAM}"
