"""Figures of results. Matplotlib is loaded on drawing, and pyplot only to open a window."""

from __future__ import annotations

from math import isfinite
from typing import TYPE_CHECKING

from sbl_cli.errors import UsageError
from sbl_cli.plots.output import is_tagged, save, show
from sbl_cli.plots.windows import check_window
from sbl_cli.settings import require_range

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sbl_cli.results.result import Result

__all__ = ["check_window", "draw", "is_tagged", "save", "show"]


def draw(
    result: Result,
    *,
    view: str = "spectrum",
    line: float | None = None,
    index: int | None = None,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    window: str | None = None,
) -> Figure:
    """One signal's spectrum and lines; of several signals with no `index`, an overview or lines against time.

    view: "time" draws a signal's samples, fit and residual, and "fold" folds them on the `line` near that frequency.
    window: the taper of the FFT, in place of the one that the result names.
    """
    from sbl_cli.plots import overview, spectrum, views, weights

    require_range("--xlim", xlim)
    require_range("--ylim", ylim)
    if view not in ("spectrum", "time", "fold"):
        raise UsageError(f"--view must be spectrum, time or fold, not {view!r}")
    if line is not None and (view != "fold" or not isfinite(line)):
        raise UsageError("--line is the frequency to fold on; give a finite one, with --view fold")
    if not 0 <= (index or 0) < result.count:
        raise UsageError(f"the result has no signal {index}; --index runs from 0 to {result.count - 1}")
    if view != "spectrum":
        from sbl_cli.plots import waveforms

        if view == "time":
            return waveforms.in_time(result, index or 0, xlim, ylim)
        return waveforms.folded(result, index or 0, line, xlim, ylim)
    window = window or result.header.window
    if window is not None:
        check_window(window)
    overall = index is None and result.count > 1
    views.require_overlap(result, *(("--ylim", ylim) if overall and result.start is not None else ("--xlim", xlim)))
    if overall:
        return (overview.batch if result.start is None else overview.frames)(result, xlim, ylim, window)
    index = index or 0
    if "atom" in result.lines:
        return weights.figure(result, index, xlim, ylim)
    return spectrum.figure(result, index, xlim, ylim, window)
