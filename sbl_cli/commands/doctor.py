"""`sbl doctor`: versions, threads, the state of the GPU, and a check of its results against the CPU's."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Exit, Option

from sbl_cli.version import __version__

_PACKAGES = "numpy", "scipy", "numba", "h5py", "matplotlib", "ducc0", "finufft", "soundfile", "typer", "distributed"


def doctor(
    device: Annotated[
        str | None,
        Option(metavar="cpu|cuda|cuda:K", help="Check this device, and fail if it is not usable. [default: any GPU]"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show versions, threads and the state of the GPU, and check the GPU's results against the CPU's."""
    import json

    from sbl_cli.runs.request import place

    placement = place(device=device, gpu=device is None, jobs=None, scheduler=None)
    facts = _host_facts(placement.cores)
    facts["gpu"] = gpu = None if placement.device == "cpu" else _gpu_facts(placement.device)
    print(json.dumps(facts, allow_nan=False) if as_json else "\n".join(f"{k:<12}{v}" for k, v in _rows(facts)))
    if gpu and not (all(case["passed"] for case in gpu["self_check"]) and (gpu["usable"] or placement.fallback)):
        raise Exit(1)


def _host_facts(cores: int) -> dict[str, Any]:
    import platform

    import numpy  # noqa: F401  (it loads the BLAS whose threads are counted)
    from threadpoolctl import threadpool_info

    from sbl_cli.limits import available_memory

    return {
        "sbl": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "packages": {name: _version(name) for name in _PACKAGES},
        "cores": cores,
        "threads": {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()},
        "memory": int(available_memory()),
    }


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _gpu_facts(device: str) -> dict[str, Any]:
    """As much as could be found out before the first thing that is wrong."""
    from math import isfinite

    from sbl_cli.analysis.selfcheck import self_check
    from sbl_cli.devices.diagnosis import Unusable, dotted, find_cuda, find_gpu
    from sbl_cli.devices.gpu import free_bytes, index_of, selected

    facts: dict[str, Any] = {"usable": False, "self_check": []}
    try:
        cuda = find_cuda()
        facts |= {"cupy": cuda.cupy.__version__, "runtime": dotted(cuda.runtime), "driver": dotted(cuda.driver)}
        gpu = find_gpu(cuda, index_of(device))
    except Unusable as why:
        return facts | {"cause": why.cause, "fix": why.fix}
    with selected(gpu.device) as xp:
        facts |= vars(gpu) | {"capability": dotted(gpu.capability), "free": free_bytes(xp), "count": cuda.count}
    for case, found in self_check(gpu.device):
        sizes = {name: size if isfinite(size) else None for name, size in vars(found).items()}
        facts["self_check"].append({"case": case, "passed": found.within_tolerance, **sizes})
    return facts | {"usable": True}


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "sbl", facts["sbl"]
    yield "python", f"{facts['python']} on {facts['system']}"
    yield from ((name, version or "not installed") for name, version in facts["packages"].items())
    yield "cores", str(facts["cores"])
    yield "threads", ", ".join(f"{count} in {name}" for name, count in facts["threads"].items()) or "no thread pool"
    yield "memory", f"{facts['memory'] / 1e9:,.1f} GB available"
    if not (gpu := facts["gpu"]):
        return
    if "cupy" in gpu:
        yield "cupy", f"{gpu['cupy']} for CUDA {gpu['runtime']}, on a driver for CUDA {gpu['driver']}"
    if not gpu["usable"]:
        yield "GPU", f"not usable: {gpu['cause']}"
        yield "fix", gpu["fix"]
        return
    yield "GPU", f"{gpu['device']} of {gpu['count']}: {gpu['name']}, compute capability {gpu['capability']}"
    yield "GPU memory", f"{gpu['free'] / 1e9:,.1f} of {gpu['memory'] / 1e9:,.1f} GB free"
    for case in gpu["self_check"]:
        spectra = "spectra are not numbers" if case["spectrum"] is None else f"spectra differ by {case['spectrum']:.0e}"
        lines = "lines are not the same" if case["lines"] is None else f"lines by {case['lines']:.0e} error bars"
        yield "self-check", f"{'passed' if case['passed'] else 'FAILED'}: {case['case']}; {spectra}, {lines}"
    if not all(case["passed"] for case in gpu["self_check"]):
        yield "fix", "use --device cpu, and report this output"
