"""The workers of a Dask cluster. Dask schedules the tasks, and runs them again if a worker is lost."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sbl_cli.devices.select import resolve
from sbl_cli.errors import SblError, UsageError
from sbl_cli.runs.cores import capped_loaded_libraries
from sbl_cli.runs.task import CPU_CHUNK, Outcome, Task
from sbl_cli.version import __version__

_CONNECT_SECONDS = 4


class Cluster:
    def __init__(self, address: str, *, fallback: bool, note: Callable[[str], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise SblError("--scheduler needs Dask; install it with: pip install distributed") from None
        self._address, self._fallback, self._note = address, fallback, note
        self._lost_worker = distributed.KilledWorker
        self._noted: set[str] = set()
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            if isinstance(error, OSError):
                raise SblError(f"no Dask scheduler answers at {address}; check the address, and that it runs") from None
            raise UsageError(f"--scheduler {address}: {error}; give an address such as tcp://host:8786") from None
        self._mismatch = None
        with self._explained():
            self._mismatch = _mismatch(self._client.get_versions())

    def in_flight(self) -> int:
        """Asked afresh for each task, since workers come and go."""
        with self._explained():
            threads = sum(self._client.nthreads().values())
        if not threads:
            self._note_once(f"{self._address} has no workers yet; waiting for one")
        return max(2, 2 * threads)

    def submit(self, task: Task) -> Callable[[], list[Outcome]]:
        # The chunks travel inside the task. Scattered to a worker, they would be lost with it.
        with self._explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(_work, task, self._fallback, __version__, pure=False)
        return lambda: self._collect(future)

    def close(self) -> None:
        self._client.close()

    def _collect(self, future: Any) -> list[Outcome]:
        with self._explained():
            outcomes, note = future.result()
        future.release()
        if note:
            self._note_once(f"on a worker: {note}")
        return outcomes

    def _note_once(self, note: str) -> None:
        if note not in self._noted:
            self._noted.add(note)
            self._note(note)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SblError:
            raise
        except self._lost_worker:
            raise SblError(
                "a chunk killed every worker that tried it; give them more memory and add --resume"
            ) from None
        except Exception as error:
            if self._mismatch:  # the scheduler then drops a client whose tasks it cannot unpack
                raise SblError(
                    f"the cluster at {self._address} could not run a chunk, and {self._mismatch};"
                    " install the same versions everywhere and add --resume"
                ) from error
            if self._client.status != "running" or isinstance(error, CancelledError | OSError):
                raise SblError(f"lost the Dask scheduler at {self._address}; restart it and add --resume") from None
            raise SblError(
                f"the cluster at {self._address} could not run a chunk ({error});"
                f" its scheduler and workers all need sbl-cli {__version__}"
            ) from error


def _mismatch(versions: Any) -> str | None:
    """The first difference from this machine that can keep tasks from being unpacked."""
    ours = versions["client"]["packages"]
    for role, theirs in [
        ("its scheduler", versions["scheduler"]),
        *(("a worker", w) for w in versions["workers"].values()),
    ]:
        for package, fields in (("distributed", 3), ("dask", 3), ("python", 2)):
            here, there = (".".join(str(v.get(package)).split(".")[:fields]) for v in (ours, theirs["packages"]))
            if here != there:
                return f"{role} has {package} {there} where this machine has {here}"
    return None


def _work(task: Task, fallback: bool, version: str) -> tuple[list[Outcome], str | None]:
    if version != __version__:
        raise SblError(f"a Dask worker has sbl-cli {__version__}, not {version}; install the same version everywhere")
    device, note = resolve(task.device, fallback=fallback)
    capped_loaded_libraries(1)  # for good: the worker's other threads are running tasks too
    return replace(task, device=device, most_samples=CPU_CHUNK if note else None)(), note
