"""One line of progress on a terminal. Setting up tqdm or Rich would add a tenth to a small job's time."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

_FIRST_SHOWN, _REDRAWN = 1.0, 0.1  # seconds


class Progress:
    """Each input counts as an equal share of the run, since its size is not known until it is opened."""

    def __init__(self, inputs: int, *, wanted: bool) -> None:
        self._inputs, self._shown = inputs, False
        self._wanted = wanted and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._began = time.monotonic()
        self._next_draw = self._began + _FIRST_SHOWN
        self._inputs_done = self._done = self._total = self._fresh_signals = 0
        self._fresh_share = 0.0

    def advance(self, signals: int, total: int | None, *, fresh: bool) -> None:
        """Only `fresh` signals, not those that an earlier run saved, count toward the rate. A stream has no total."""
        if total is None:
            self._wanted = False  # its records are its progress
            return self.clear()
        self._done, self._total = self._done + signals, total
        if fresh:
            self._fresh_signals += signals
            self._fresh_share += signals / total
        if self._done == signals < total:  # more chunks follow, so the run is long enough to show at once
            self._next_draw = 0
        self.draw()

    def next_input(self) -> None:
        self._inputs_done += 1
        self._done = self._total = 0

    def draw(self, iteration: int | None = None) -> None:
        if not self._wanted or (now := time.monotonic()) < self._next_draw:
            return
        self._next_draw, elapsed = now + _REDRAWN, now - self._began
        if self._fresh_signals:
            share = self._inputs_done + self._done / max(1, self._total)
            count = f"{self._inputs_done:,}/{self._inputs:,} files"
            if self._inputs == 1:
                count = f"{self._done:,}/{self._total:,} signals"
            rate = self._fresh_signals / elapsed
            left = elapsed * (self._inputs - share) / self._fresh_share
            speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
            text = f"{share / self._inputs:4.0%}  {count}  {speed} signals/s  {_clock(left)} left"
        else:
            doing = {None: "working", 0: "fitting lines"}.get(iteration, f"iteration {iteration}")
            text = f"{doing}  {_clock(elapsed)}"
        self._show(text)

    def clear(self) -> None:
        """Make way for other output. The next `draw` brings the line back."""
        if self._shown:
            self._show("")
            self._next_draw = 0

    def _show(self, text: str) -> None:
        self._shown = bool(text)
        with suppress(OSError):
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r{text[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
