"""`sbl simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sbl_cli.commands import options
from sbl_cli.commands.terminal import say
from sbl_cli.errors import UsageError
from sbl_cli.results.text import counted


def simulate(
    freqs: Annotated[str, Option(metavar="F,...", help="Frequencies, in the units of --fs.")] = "0.1,0.2,0.21",
    amps: Annotated[
        str | None, Option(metavar="A,...", help="Relative amplitudes. [default: uniform in 0.3 to 1]")
    ] = None,
    phases: Annotated[str | None, Option(metavar="P,...", help="Phases in radians. [default: 0]")] = None,
    snr: Annotated[float, Option(metavar="DB", help="Per sample, all lines together; inf for no noise.")] = 0.0,
    samples: Annotated[int, Option(metavar="N", help="Samples per signal.")] = 64,
    fs: Annotated[float | None, Option(metavar="RATE", help="Sample rate in Hz. [default: 1 per sample]")] = None,
    count: Annotated[int, Option(metavar="N", help="Number of signals.")] = 1,
    real: Annotated[bool, Option("--real", help="Cosines in real noise.")] = False,
    seed: Annotated[int | None, Option(metavar="N", help="Random seed. [default: drawn and recorded]")] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help=".h5 or .npy")] = Path("signal.h5"),
    force: options.Force = False,
    quiet: options.Quiet = False,
) -> None:
    """Write lines in white noise, with the truth stored beside them."""
    from sbl_cli import simulation
    from sbl_cli.results.simulated import save_simulation, simulation_target

    target = simulation_target(output, force)
    made = simulation.simulate(
        _numbers("--freqs", freqs),
        amps=None if amps is None else _numbers("--amps", amps),
        phases=None if phases is None else _numbers("--phases", phases),
        snr=snr,
        samples=samples,
        fs=fs,
        count=count,
        real=real,
        seed=seed,
    )
    verb = target.verb()
    save_simulation(made, target)
    if not quiet:
        kind = "real sample" if real else "complex sample"
        say(f"{verb} {output}: {counted(count, 'signal')} of {counted(samples, kind)}, seed {made.seed}")
        if output.suffix.lower() == ".npy":
            say("note: .npy holds the samples alone; write .h5 to keep the truth and the sample rate")


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise UsageError(f"{option} takes numbers with commas between them, such as 0.1,0.2, not '{text}'") from None
