"""`sbl plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sbl_cli.commands import options
from sbl_cli.commands.terminal import say
from sbl_cli.errors import UsageError
from sbl_cli.settings import require_range

Limits = tuple[float, float] | None


def plot(
    result: Annotated[Path, Argument(metavar="RESULT", help="A file that sbl estimate wrote.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="PNG, SVG or PDF. [default: <result stem>.png]")
    ] = None,
    view: Annotated[
        str, Option(metavar="spectrum|time|fold", help="Or samples, fit and residual; or samples folded on a period.")
    ] = "spectrum",
    line: Annotated[
        float | None, Option(metavar="F", help="Fold on the line nearest to F. [default: the strongest]")
    ] = None,
    show: Annotated[bool, Option("--show", help="Open a window; a file is then written only with -o.")] = False,
    index: Annotated[int | None, Option(metavar="K", help="Draw this signal or frame, counted from 0.")] = None,
    xlim: Annotated[Limits, Option(metavar="LO HI", help="Limits of the horizontal axis.")] = None,
    ylim: Annotated[Limits, Option(metavar="LO HI", help="Limits of the vertical axis.")] = None,
    window: options.Window = None,
    force: options.Force = False,
    quiet: options.Quiet = False,
) -> None:
    """Draw a result: one signal's spectrum and lines, an overview of a batch, or lines against time."""
    require_range("--xlim", xlim)
    require_range("--ylim", ylim)

    from sbl_cli import plots
    from sbl_cli.commands.figure import figure_target, save_figure
    from sbl_cli.results.files import file_ids
    from sbl_cli.results.load import load_result

    if window is not None:
        plots.check_window(window)
    loaded = load_result(result)
    if index is not None and not 0 <= index < loaded.count:
        raise UsageError(f"{result} has no signal {index}; --index runs from 0 to {loaded.count - 1}")
    target = None
    if output or not show:
        path = output or Path(f"{result.stem}{f'.{view}' * (view in ('time', 'fold'))}.png")
        target = figure_target(path, force=force, inputs=file_ids([result]), result=None if output else result)
    figure = plots.draw(loaded, view=view, line=line, index=index, xlim=xlim, ylim=ylim, window=window)
    if target:
        done = save_figure(figure, target, result)
        if not quiet:
            say(done)
    if show:
        plots.show(figure)
