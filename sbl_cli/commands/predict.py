"""`sbl predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sbl_cli.commands import options
from sbl_cli.commands.terminal import say
from sbl_cli.errors import InputError

if TYPE_CHECKING:
    import numpy as np

_FAR = 100
"""Record lengths. Times that all lie further from the record were most likely counted from another origin."""


def predict(
    result: Annotated[Path, Argument(metavar="RESULT", help="A file that sbl estimate wrote.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help=".csv or .h5, which add the std; or .npy or .wav.")
    ],
    start: Annotated[
        int | None, Option(metavar="K", help="First sample, as the input counts them. [default: after those analysed]")
    ] = None,
    samples: Annotated[int | None, Option(metavar="N", help="Samples to give. [default: as many as analysed]")] = None,
    times: Annotated[
        Path | None, Option(metavar="FILE", help="Times since the input's first sample: .npy, or text with one a line.")
    ] = None,
    force: options.Force = False,
    quiet: options.Quiet = False,
) -> None:
    """Give the fitted signal and its standard deviation at any samples or times."""
    from sbl_cli.fitted.record import origins
    from sbl_cli.results.files import file_ids
    from sbl_cli.results.load import load_result
    from sbl_cli.results.series import Form, check_form, series_target, write_series
    from sbl_cli.results.text import counted

    loaded = load_result(result)
    target = series_target(output, force=force, inputs=file_ids(filter(None, [result, times])))
    found, header = loaded.predict(_read_times(times) if times else None, start=start, samples=samples), loaded.header
    form = Form(
        header=header,
        shape=found.fit.shape,
        axis=found.fit.ndim - 1,
        start=0 if times else round(found.times[0] * (header.sample_rate or 1.0)),
        times=found.times if times else None,
    )
    check_form(output, form)
    verb = target.verb()
    series = {name: getattr(found, name).reshape(form.rows, -1) for name in ("fit", "std", "sample_std")}
    notes = write_series(target, form, series)
    if times and loaded.start is None and abs(found.times - origins(loaded)[0]).min() > _FAR / loaded.bin_width:
        notes.append(f"all times are far from the record; they count from its first sample, in {header.time_unit}")
    if not quiet:
        for note in notes:
            say(f"note: {note}")
        say(f"{verb} {output}: {counted(form.length, 'sample')}")


def _read_times(path: Path) -> "np.ndarray":
    """A text file may have a heading."""
    import numpy as np

    try:
        if path.suffix.lower() == ".npy":
            return np.load(path)
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        return np.array(lines[bool(lines) and lines[0].lstrip(' "#')[:1].isalpha() :], float)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; give --times a file of numbers") from None
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a list of times; give a .npy file, or text with one number a line") from None
