"""`sbl estimate`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sbl_cli.commands import options
from sbl_cli.commands.terminal import say
from sbl_cli.errors import UsageError
from sbl_cli.runs.cores import cap_unloaded_libraries
from sbl_cli.runs.request import Request, place
from sbl_cli.settings import Part, Settings


def estimate(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files of samples, or - for stdin.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="Result file, or a folder. [default: <input stem>.sbl.h5]"),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print one JSON object per signal.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print one CSV row per line.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw the figure: PNG, SVG or PDF.")] = None,
    window: options.Window = None,
    no_spectrum: Annotated[bool, Option("--no-spectrum", help="Store only the lines.")] = False,
    dataset: options.Dataset = None,
    column: options.Column = None,
    time: options.Time = None,
    time_unit: options.TimeUnit = None,
    fs: options.Fs = None,
    axis: options.Axis = None,
    iq: options.Iq = False,
    format: options.Format = None,
    start: Annotated[int, Option(metavar="K", help="First sample to analyse.")] = 0,
    samples: Annotated[int | None, Option(metavar="N", help="Samples to analyse. [default: all]")] = None,
    frame: Annotated[int | None, Option(metavar="N", help="Cut into frames of N samples, each one signal.")] = None,
    hop: Annotated[int | None, Option(metavar="H", help="Samples from frame to frame. [default: --frame]")] = None,
    band: Annotated[tuple[float, float] | None, Option(metavar="LO HI", help="Analyse this band only.")] = None,
    false_alarm: Annotated[
        float, Option(metavar="P", help="Chance of any false line in a signal.")
    ] = Settings.false_alarm,
    joint: Annotated[bool, Option("--joint", help="Rows are snapshots that share their frequencies.")] = False,
    damped: Annotated[bool, Option("--damped", help="Lines decay; adds their decay rate and Q.")] = False,
    dictionary: Annotated[str | None, Option(metavar="FILE", help="An N×M matrix in place of the DFT grid.")] = None,
    noise_variance: Annotated[float | None, Option(metavar="S", help="The noise is known, white and fixed.")] = None,
    tol: Annotated[float, Option(metavar="T", help="Stop rule; 0 runs every iteration.")] = Settings.tol,
    max_iter: Annotated[int, Option(metavar="N", help="Iteration limit.")] = Settings.max_iter,
    oversample: Annotated[int, Option(metavar="N", help="Grid points per sample.")] = Settings.oversample,
    plain: Annotated[bool, Option("--plain", help="Textbook EM steps, without acceleration.")] = False,
    init_gamma: Annotated[float | None, Option(metavar="G", help="Starting prior variance of each weight.")] = None,
    init_noise: Annotated[float | None, Option(metavar="S", help="Starting noise variance.")] = None,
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
) -> None:
    """Find each signal's lines, print them, and write a result file."""
    for pair, both in {"--json and --csv": json and csv, "-q and -v": quiet and verbose}.items():
        if both:
            raise UsageError(f"{pair} contradict each other; drop one")
    if "" in inputs:
        raise UsageError("an input's name is empty; check the shell variable that should hold it")
    settings = Settings(
        tol=tol,
        max_iter=max_iter,
        oversample=oversample,
        plain=plain,
        init_gamma=init_gamma,
        init_noise=init_noise,
        noise_variance=noise_variance,
        false_alarm=false_alarm,
        band=band,
        joint=joint,
        damped=damped,
    )
    part = Part(start=start, samples=samples, frame=frame, hop=hop)
    placement = place(device=device, gpu=gpu, jobs=jobs, scheduler=scheduler)
    if scheduler is not None:
        import logging

        logging.disable()  # Dask logs, with tracebacks, the failures that this command explains itself
    cap_unloaded_libraries(placement.cores)

    from sbl_cli.commands.report import Report
    from sbl_cli.readers.recording import Selection
    from sbl_cli.results.files import file_ids
    from sbl_cli.runs.batch import Batch
    from sbl_cli.runs.destination import Destination
    from sbl_cli.runs.dictionary import load_dictionary
    from sbl_cli.runs.fingerprint import input_files

    selection = Selection(
        dataset=dataset, column=column, time=time, time_unit=time_unit, fs=fs, axis=axis, iq=iq, format=format
    )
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
        figure = figure_target(plot, force=force, inputs=protected)
        if destination.file and figure.real_path == destination.file.resolve():
            raise UsageError(f"-o and --plot both name {plot}; give each its own file")

    report = Report(
        "json" if json else "csv" if csv else "table",
        len(sources),
        quiet=quiet,
        verbose=verbose,
        has_other_use=bool(output or plot),
    )
    with closing(report):
        Batch(request, placement, destination, report, resume=resume).run(sources)
        report.summary()
    if figure and report.written:
        from sbl_cli.commands.figure import save_figure
        from sbl_cli.plots import draw
        from sbl_cli.results.load import load_result

        save_figure(draw(load_result(report.written[0]), window=window), figure)
        if not quiet:
            say(f"wrote {plot}")
    raise Exit(report.status)


def _signal_files(inputs: list[str], quiet: bool) -> list[str]:
    """Leave out what a shell pattern matches by accident: a file named twice, and the results of an earlier run."""
    if len(inputs) == 1:
        return inputs
    from sbl_cli.readers import is_result

    sources: dict[str, str] = {}
    skipped: dict[str, list[str]] = {"already a result": [], "named twice": []}
    for source in inputs:
        if (path := os.path.realpath(source)) in sources:
            skipped["named twice"].append(source)
        elif os.path.isfile(source) and is_result(source):
            skipped["already a result"].append(source)
        else:
            sources[path] = source
    for why, names in skipped.items():
        if names and not quiet:
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            say(f"note: skipping {', '.join(names[:3])}{more}: {why}")
    return list(sources.values())
