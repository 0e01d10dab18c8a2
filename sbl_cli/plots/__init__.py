"""Figures of results. Matplotlib is loaded on drawing, and pyplot only to open a window."""

from __future__ import annotations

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
    index: int | None = None,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    window: str | None = None,
) -> Figure:
    """One signal's spectrum and lines; of several signals with no `index`, an overview or lines against time.

    window: the taper of the FFT, in place of the one that the result names.
    """
    from sbl_cli.plots import overview, spectrum, views, weights

    require_range("--xlim", xlim)
    require_range("--ylim", ylim)
    window = window or result.header.window
    if window is not None:
        check_window(window)
    overall = index is None and result.count > 1
    views.require_overlap(result, *(("--ylim", ylim) if overall and result.start is not None else ("--xlim", xlim)))
    if overall:
        return (overview.batch if result.start is None else overview.frames)(result, xlim, ylim, window)
    index = index or 0
    if not 0 <= index < result.count:
        raise UsageError(f"the result has no signal {index}; --index runs from 0 to {result.count - 1}")
    if "atom" in result.lines:
        return weights.figure(result, index, xlim, ylim)
    return spectrum.figure(result, index, xlim, ylim, window)
