"""What a run is asked to compute, and where."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sbl_cli.errors import UsageError
from sbl_cli.runs.cores import allowed_cores
from sbl_cli.settings import Part, Settings, require_whole

if TYPE_CHECKING:
    from sbl_cli.runs.dictionary import Dictionary
    from sbl_cli.settings import Selection


@dataclass(frozen=True)
class Request:
    """Everything that shapes a result, other than its input."""

    settings: Settings
    selection: Selection
    part: Part
    dictionary: Dictionary | None
    keep_spectrum: bool = True
    window: str | None = None


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where the work is done. None of this changes a result.

    fallback: use the CPU where the device is not usable.
    jobs: cores to use; None for all that the process may.
    scheduler: the address of a Dask scheduler.
    """

    device: str = "cpu"
    fallback: bool = False
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", self.device):
            raise UsageError(f"--device must be cpu, cuda or cuda:K, not '{self.device}'")
        require_whole("--jobs", self.jobs, least=1)

    @property
    def cores(self) -> int:
        allowed = allowed_cores()
        return min(self.jobs or allowed, allowed)


def place(*, device: str | None, gpu: bool, jobs: int | None, scheduler: str | None) -> Placement:
    """`gpu` asks for a GPU if there is one; `device` insists."""
    if gpu and device == "cpu":
        raise UsageError("--gpu and --device cpu contradict each other; drop one")
    return Placement(
        device=("cuda" if gpu else "cpu") if device is None else device,
        fallback=device is None,
        jobs=jobs,
        scheduler=scheduler,
    )
