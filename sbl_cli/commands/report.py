"""What `sbl estimate` prints as it goes: results on stdout, all else on stderr."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np

from sbl_cli.analysis.estimates import strong_among
from sbl_cli.commands.progress import Progress
from sbl_cli.commands.terminal import complain, say
from sbl_cli.errors import SblError
from sbl_cli.results.load import load_result
from sbl_cli.results.records import csv_rows, json_lines
from sbl_cli.results.result import Result
from sbl_cli.results.table import table
from sbl_cli.results.text import counted
from sbl_cli.results.track_table import live_rows, track_table
from sbl_cli.runs.destination import ENDING
from sbl_cli.runs.plan import Plan

Style = Literal["table", "json", "csv"]

_CLOSED_PIPE = 141  # what a shell reports for any command that a closed pipe ends
_MOST_FAILURES = 10
_ADVICE = {
    "unconverged": "the spectrum had not converged at the iteration limit; raise --max-iter",
    "structured": "the residual is more than smooth noise, so these lines do not explain all of the signal",
    "decaying": "a strong line decays; --damped would give each mode's amplitude at the start",
    "moving": "a strong line changes in frequency or level; --frame would follow it in time",
}


def _left_as_noise(result: Result, row: int) -> str:
    assert result.noise_band is not None and result.noise_share is not None
    (low, high), header = result.noise_band[row], result.header
    band = f"from {low:.{9 if header.centre_frequency else 4}g} to {high:.{9 if header.centre_frequency else 4}g}"
    share = f"{100 * result.noise_share[row]:.2g}".replace("1e+02", "100")
    where = f"{band} {header.frequency_unit}" + (" in the first" if result.count > 1 else "")
    return f"a hump too wide for a line is left as noise: {share}% of the power, {where}"


class Report:
    """status: the exit status so far. written: the result files, in order.

    Once nobody reads stdout the run stops, unless it `has_other_use`: a file that the user asked for by name.
    """

    def __init__(self, style: Style, inputs: int, *, quiet: bool, verbose: bool, has_other_use: bool) -> None:
        self._style, self._inputs, self._quiet, self._verbose = style, inputs, quiet, verbose
        self._has_other_use = has_other_use
        self._progress = Progress(inputs, wanted=not quiet)
        self._began = time.monotonic()
        self._printed, self._listened_to, self._tracked = False, True, False
        self._told: set[tuple[str, ...]] = set()
        self._flagged: Counter[str] = Counter()
        self._verbs: Counter[str | None] = Counter()
        self._signals = self._total = 0
        self._outliers, self._band = 0, ""
        self.status = 0
        self.written: list[Path] = []

    def note(self, message: str) -> None:
        self._say(f"note: {message}")

    def warn(self, message: str) -> None:
        self._progress.clear()
        say(f"warning: {message}")

    def opened(self, plan: Plan, *, live: bool = False) -> None:
        """A thousand files that are read alike are told of once."""
        source, notes = plan.header.source, plan.notes
        if self._verbose or notes not in self._told:
            self._told.add(notes)
            self.note(f"{source}: {'; '.join(notes)}")
        if self._verbose and not live:
            size = f"{counted(plan.count, 'signal')} of {counted(plan.analysed_length, 'sample')}"
            self.note(f"{source}: analysing {size}, {counted(plan.snapshots, 'snapshot')} each")

    def iteration(self, number: int) -> None:
        self._progress.draw(number)

    def part(self, result: Result, first: int, total: int | None, *, fresh: bool) -> None:
        self._tracked = self._style == "table" and "track" in result.lines and total != 1
        if self._listened_to and not (self._tracked and total):
            self._print(self._formatted(result, first, total))
        for row, reason in sorted(result.failures.items()):
            self._flagged["failed"] += 1
            self.status = 1
            if self._flagged["failed"] <= _MOST_FAILURES:
                self._complain(f"{result.header.source}: signal {first + row}: {reason}")
        settings = result.header.settings
        if settings.tol:
            self._flagged["unconverged"] += int((~result.converged).sum()) - len(result.failures)
        self._flagged["structured"] += int(result.structured.sum())
        if not settings.damped:
            self._flagged["decaying"] += int(result.decaying.sum())
        if "shape" in (lines := result.lines) and not (result.header.part.frame or result.header.searched_band):
            moving = np.isin(lines["shape"], ("drifting", "broad"))
            self._flagged["moving"] += int(strong_among(lines, moving, result.count).sum())
        if result.outliers is not None and result.noise_band is not None and result.noise_share is not None:
            self._outliers += int(result.outliers.sum())
            for row in np.flatnonzero(result.noise_share > 0)[: not self._band]:
                self._band = _left_as_noise(result, row)
            self._flagged["band"] += int((result.noise_share > 0).sum())
        self._total = total or first + result.count
        self._signals += result.count * fresh
        self._progress.advance(result.count, total, fresh=fresh)

    def finished(self, source: str, path: Path, verb: str | None) -> None:
        if self._tracked and self._listened_to:
            self._print("\n" * self._printed + track_table(load_result(path)))
        if (failed := self._flagged["failed"]) > _MOST_FAILURES:
            self._complain(f"{source}: {failed:,} signals failed in all; /failures in {path} lists them")
        for flag, advice in (_ADVICE | {"band": self._band}).items():
            if (count := self._flagged[flag]) > 0:
                share = f"in {count:,} of {self._total:,} signals, " if self._total > 1 else ""
                self.note(f"{source}: {share}{advice}")
        if self._outliers:
            aside = counted(self._outliers, "sample")
            self.note(f"{source}: {aside} lost weight, as outliers or in loud stretches; --keep-outliers keeps them")
        self.written.append(path)
        self._verbs[verb] += 1
        if self._inputs == 1 or self._verbose:
            self._say(f"{verb} {path}" if verb else f"{path} is already finished")
        elif path.name != Path(source).stem + ENDING:
            self.note(f"the result of {source} is {path}")
        self._next_input()

    def error(self, error: SblError) -> None:
        self._complain(error)
        self.status = error.exit_status if self._inputs == 1 else 1
        self._next_input()

    def summary(self) -> None:
        if self._inputs > 1 and self.written:
            text = (
                f"wrote {counted(len(self.written) - self._verbs[None], 'result')} in {self.written[0].parent}{os.sep}"
            )
            others = {
                "replaced": self._verbs["replaced"],
                "already finished": self._verbs[None],
                "failed": self._inputs - len(self.written),
            }
            self._say("; ".join([text, *(f"{count:,} {what}" for what, count in others.items() if count)]))
        if self._verbose:
            self.note(f"analysed {counted(self._signals, 'signal')} in {time.monotonic() - self._began:.2f} s")

    def close(self) -> None:
        self._progress.clear()

    def _next_input(self) -> None:
        self._flagged.clear()
        self._outliers, self._band = 0, ""
        self._progress.next_input()

    def _formatted(self, result: Result, first: int, total: int | None) -> str:
        if self._style == "json":
            return json_lines(result, first)
        if self._style == "csv":
            return csv_rows(result, first, with_header=not self._printed)
        if total is None:
            return live_rows(result)
        return ("\n" if self._printed and not first else "") + table(result, first, total)

    def _print(self, text: str) -> None:
        if sys.stdout.isatty():
            self._progress.clear()
        self._printed = True
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except OSError as error:
            self._listened_to = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
            if not isinstance(error, BrokenPipeError):
                self._complain(f"cannot write to stdout: {error.strerror}; send it somewhere else")
                self.status = 1
                return
            if not self._has_other_use:
                self._quiet = True
                sys.exit(_CLOSED_PIPE)

    def _say(self, message: str) -> None:
        if not self._quiet:
            self._progress.clear()
            say(message)

    def _complain(self, error: object) -> None:
        self._progress.clear()
        complain(error)
