"""The files that `--fit` and `--residual` name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from sbl_cli.errors import UsageError
from sbl_cli.fitted.stretches import span_of, stretches
from sbl_cli.results.files import explained
from sbl_cli.results.result import Result
from sbl_cli.results.series import Form, Scratch, check_form, series_target, write_series
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Request

Name = str | os.PathLike[str]


class Outputs:
    """All that can be refused is refused before the estimate: here, or by `check` once the recording is open.

    others: the run's other outputs.
    """

    def __init__(
        self,
        request: Request,
        *,
        fit: Name | None,
        residual: Name | None,
        force: bool,
        inputs: frozenset[tuple[int, int]],
        others: Iterable[Path] = (),
    ) -> None:
        part = request.part
        if request.dictionary is not None:
            raise UsageError("--fit and --residual do not combine with --dictionary; multiply it by the weights")
        if part.frame and (part.hop or 0) > part.frame:
            raise UsageError("--fit and --residual need frames that cover every sample; lower --hop to --frame or less")
        paths = {name: path for name, path in {"fit": fit, "residual": residual}.items() if path is not None}
        for name, path in paths.items():
            if not isinstance(path, str | os.PathLike):
                raise UsageError(f"{name}= must name a file, not {path!r}; result.{name} is the array")
        self._targets = {
            name: series_target(Path(path), force=force, inputs=inputs, option=f"--{name}")
            for name, path in paths.items()
        }
        taken = {Path(os.path.realpath(path)) for path in others}
        for name, target in self._targets.items():
            if target.real_path in taken:
                raise UsageError(f"--{name} names {target.path}, as another output does; give each its own file")
            taken.add(target.real_path)

    def check(self, plan: Plan) -> None:
        if plan.frame_grid and self._targets:
            raise UsageError(
                "--fit and --residual do not combine with --frame at uneven times; use --start and --samples"
            )
        for target in self._targets.values():
            check_form(target.path, _form(plan))

    def write(self, plan: Plan, result: Result) -> Iterator[tuple[str, list[str]]]:
        """For each file as it is finished, what was done and any notes on it."""
        form = _form(plan)
        with ExitStack() as stack:
            held = {}
            for name, target in self._targets.items():
                with explained(target.path, target.option):
                    held[name] = stack.enter_context(closing(Scratch(target.real_path.parent, form)))
            for stretch in stretches(plan, result):
                for name, target in self._targets.items():
                    values = stretch.fit if name == "fit" else stretch.samples - stretch.fit
                    with explained(target.path, target.option):
                        held[name].put(stretch.row, stretch.first, values)
            for name, target in self._targets.items():
                yield f"{target.verb()} {target.path}", write_series(target, form, {name: held[name]})


def _form(plan: Plan) -> Form:
    recording = plan.recording
    before, after = recording.other_axes or ((recording.count,) * (recording.count > 1), ())
    shape = (*before, span_of(plan), *after)
    return Form(header=plan.header, shape=shape, axis=len(before), start=plan.request.part.start, times=plan.times)
