"""`sbl estimate`."""

import os
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sbl_cli.commands import options
from sbl_cli.commands.terminal import say
from sbl_cli.errors import UsageError
from sbl_cli.runs.cores import cap_unloaded_libraries
from sbl_cli.runs.request import Request, place
from sbl_cli.settings import Part, Selection, Settings, picked


@options.taking(Selection, Part, Settings)
def estimate(
    inputs: Annotated[list[str], Argument(metavar="INPUT", help="Files of samples, or - for stdin.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="Result file, or a folder. [default: <input stem>.sbl.h5]"),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print one JSON object per signal.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print one CSV row per line.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw the figure: PNG, SVG or PDF.")] = None,
    window: options.Window = None,
    fit: Annotated[
        Path | None, Option(metavar="FILE", help="Write the lines plus the baseline: .npy, .h5, .csv or .wav.")
    ] = None,
    residual: Annotated[Path | None, Option(metavar="FILE", help="Write the input less the fit.")] = None,
    no_spectrum: Annotated[
        bool, Option("--no-spectrum", help="Find and store only the lines; usually quicker.")
    ] = False,
    dictionary: Annotated[str | None, Option(metavar="FILE", help="An N×M matrix in place of the DFT grid.")] = None,
    gpu: Annotated[bool, Option("--gpu", help="Use the GPU, or say why not and use the CPU.")] = False,
    device: Annotated[
        str | None, Option(metavar="cpu|cuda|cuda:K", help="Use this device or fail. [default: cpu]")
    ] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use. [default: all allowed]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    resume: Annotated[bool, Option("--resume", help="Keep what an interrupted run finished.")] = False,
    force: options.Force = False,
    quiet: options.Quiet = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Notes on every file, and the time taken.")] = False,
    **keywords: Any,
) -> None:
    """Find each signal's lines, print them, and write a result file."""
    for pair, both in {"--json and --csv": json and csv, "-q and -v": quiet and verbose}.items():
        if both:
            raise UsageError(f"{pair} contradict each other; drop one")
    if "" in inputs:
        raise UsageError("an input's name is empty; check the shell variable that should hold it")
    settings, selection, part = picked(Settings, keywords), picked(Selection, keywords), picked(Part, keywords)
    placement = place(device=device, gpu=gpu, jobs=jobs, scheduler=scheduler)
    if scheduler is not None:
        import logging

        logging.disable()  # Dask logs, with tracebacks, the failures that this command explains itself
    cap_unloaded_libraries(placement.cores)

    from sbl_cli.commands.report import Report
    from sbl_cli.results.files import file_ids
    from sbl_cli.runs.destination import Destination
    from sbl_cli.runs.dictionary import load_dictionary
    from sbl_cli.runs.fingerprint import input_files
    from sbl_cli.runs.run import Run

    request = Request(
        settings, selection, part, load_dictionary(dictionary), keep_spectrum=not no_spectrum, window=window
    )
    sources = _signal_files(inputs, quiet)
    protected = file_ids(file for source in [*sources, *filter(None, [dictionary])] for file in input_files(source))
    destination = Destination(output, several=len(inputs) > 1, force=force, inputs=protected)
    figure = None
    if window is not None:
        from sbl_cli.plots import check_window

        check_window(window)
    if plot:
        from sbl_cli.commands.figure import figure_target

        if len(sources) > 1:
            raise UsageError("--plot draws one input; for several, run sbl plot on each result")
        figure = figure_target(plot, force=force, inputs=protected, option="--plot")
        if destination.file and figure.real_path == destination.file.resolve():
            raise UsageError(f"-o and --plot both name {plot}; give each its own file")
    outputs = None
    if fit or residual:
        from sbl_cli.commands.fitted import SecondPass

        results = [destination.file or destination.paths(source, "")[0] for source in sources[:1]]
        others = filter(None, [plot, *results])
        outputs = SecondPass(request, sources, fit=fit, residual=residual, force=force, inputs=protected, others=others)

    report = Report(
        "json" if json else "csv" if csv else "table",
        len(sources),
        quiet=quiet,
        verbose=verbose,
        has_other_use=bool(output or plot or outputs),
    )
    with closing(report), outputs or nullcontext():
        Run(request, placement, destination, report, resume=resume).run(sources)
        report.summary()
        if outputs and report.written:
            outputs.finish(report.written[0], quiet=quiet)
    if figure and report.written:
        from sbl_cli.commands.figure import save_figure
        from sbl_cli.plots import draw
        from sbl_cli.results.load import load_result

        done = save_figure(draw(load_result(report.written[0]), window=window), figure, report.written[0])
        if not quiet:
            say(done)
    raise Exit(report.status)


def _signal_files(inputs: list[str], quiet: bool) -> list[str]:
    """Leave out what a shell pattern matches by accident: a file named twice, and the results of an earlier run."""
    from sbl_cli.results.load import is_result

    sources: dict[str, str] = {}
    skipped: dict[str, list[str]] = {"already a result": [], "named twice": []}
    for source in inputs:
        if (path := os.path.realpath(source)) in sources:
            skipped["named twice"].append(source)
        elif is_result(source):
            skipped["already a result"].append(source)
        else:
            sources[path] = source
    for why, names in skipped.items():
        if names and not quiet:
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            say(f"note: skipping {', '.join(names[:3])}{more}: {why}")
    return list(sources.values())
