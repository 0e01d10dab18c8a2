"""Super-resolution spectral line estimation by Sparse Bayesian Learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sbl_cli.errors import DeviceError, InputError, SblError, UsageError
from sbl_cli.version import __version__

if TYPE_CHECKING:
    from sbl_cli.api import estimate
    from sbl_cli.results.load import load_result
    from sbl_cli.results.result import Result
    from sbl_cli.simulation import Simulation, simulate

__all__ = [
    "DeviceError",
    "InputError",
    "Result",
    "SblError",
    "Simulation",
    "UsageError",
    "__version__",
    "estimate",
    "load_result",
    "simulate",
]

# Imported on first use, so that `sbl --help` and completion load no numerical library.
_MODULES = {
    "estimate": "api",
    "load_result": "results.load",
    "Result": "results.result",
    "simulate": "simulation",
    "Simulation": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_MODULES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
