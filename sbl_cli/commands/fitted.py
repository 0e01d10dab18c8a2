"""`--fit` and `--residual`: a second pass over the input, once its result is written."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sbl_cli.commands.terminal import say
from sbl_cli.errors import UsageError
from sbl_cli.fitted.outputs import Outputs
from sbl_cli.readers import open_recording
from sbl_cli.readers.pipe import is_pipe
from sbl_cli.results.load import load_result
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Request


class SecondPass(ExitStack):
    """Holds the input open through the run, so that a change to it is noticed. The keywords are those of `Outputs`."""

    def __init__(self, request: Request, sources: list[str], **keywords: Any) -> None:
        super().__init__()
        if len(sources) != 1:
            raise UsageError("--fit and --residual take one input, which is not a result; run sbl estimate on each")
        if is_pipe(sources[0]):
            raise UsageError("--fit and --residual read the input twice, which a pipe cannot be; save it to a file")
        self._outputs = Outputs(request, **keywords)
        self._plan = Plan(self.enter_context(open_recording(sources[0], request.selection)), request)
        self._outputs.check(self._plan)

    def finish(self, result: Path, *, quiet: bool) -> None:
        for done, notes in self._outputs.write(self._plan, load_result(result)):
            for note in notes:  # even when quiet, since the file may not play as it should
                say(f"note: {note}")
            if not quiet:
                say(done)
