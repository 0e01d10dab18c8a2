"""The file that `sbl simulate` writes."""

from __future__ import annotations

from pathlib import Path

import h5py
import numpy as np

from sbl_cli.errors import UsageError
from sbl_cli.results.files import Target
from sbl_cli.results.hdf5 import Attribute, Slot, lay_out
from sbl_cli.simulation import Simulation
from sbl_cli.version import __version__

_TAG = "sbl simulate"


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
        layout = lay_out(tuple(Slot(name, values.shape, values.dtype) for name, values in arrays.items()))
        for name, values in arrays.items():
            layout.write(file, name, values)
        about = {"program": _TAG, "version": __version__, "seed": simulation.seed, "snr": simulation.snr}
        attributes = [Attribute("/", *item) for item in about.items()]
        attributes.append(Attribute("signal", "sample_rate", simulation.sample_rate))
        attributes.append(Attribute("truth", "noise_variance", truth.noise_variance))
        layout.finish(file, attributes)


def _objection(path: Path) -> str | None:
    try:
        with h5py.File(path) as file:
            if str(file.attrs.get("program")) == _TAG:
                return None
    except OSError:
        pass
    return f"exists, and does not carry the tag of {_TAG}"
