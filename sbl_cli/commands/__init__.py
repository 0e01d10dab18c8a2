"""The `sbl` command. Each subcommand imports its work when it runs, so that help and completion stay quick."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from sbl_cli.commands.doctor import doctor
from sbl_cli.commands.estimate import estimate
from sbl_cli.commands.info import info
from sbl_cli.commands.options import UnderHeadings
from sbl_cli.commands.parsing import QuickCommand, QuickGroup
from sbl_cli.commands.plot import plot
from sbl_cli.commands.predict import predict
from sbl_cli.commands.simulate import simulate
from sbl_cli.commands.terminal import complain
from sbl_cli.errors import SblError
from sbl_cli.version import __version__

_INTERRUPTED, _TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM

# Without markup, a name such as [red]x.h5 is shown as it is.
app = typer.Typer(
    cls=QuickGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command(cls=UnderHeadings)(estimate)
for command in (simulate, plot, predict, info, doctor):
    app.command(cls=QuickCommand)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sbl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the spectral lines of a signal, beyond the FFT's resolution, by Sparse Bayesian Learning."""


def main() -> None:
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed by the caller, as with 2>&-
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(120_000)  # the libraries make 90,000 objects as they load, and none of them is garbage
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))  # so that no draft is left behind
    try:
        app(prog_name="sbl")
    except SblError as error:
        complain(error)
        sys.exit(error.exit_status)
    except MemoryError:
        complain("out of memory; take less at a time")
        sys.exit(1)
    except SystemExit as end:
        if end.code in (_INTERRUPTED, _TERMINATED):
            # Files are closed by now. A usual exit could wait on a full pipe, or on a thread that is still computing.
            os._exit(end.code)
        raise
    finally:
        gc.freeze()  # spares the interpreter a last walk over every module's objects
