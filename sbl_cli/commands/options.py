"""Options that several commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Annotated, Any

from typer import Option

from sbl_cli.commands.parsing import QuickCommand
from sbl_cli.settings import declared

Force = Annotated[bool, Option("--force", help="Replace a file that would otherwise be kept. Never an input.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No notes or progress; errors and results are still printed.")]
Window = Annotated[str | None, Option(metavar="NAME", help="Taper of the figure's FFT curve, such as hann.")]


_HEADINGS = {
    "Output": "output json csv plot window fit residual no_spectrum force quiet verbose",
    "Part of the recording": "start samples frame hop band",
    "Model": "false_alarm joint damped keep_outliers noise_variance dictionary harmonics fundamental full_scale",
    "Solver": "tol max_iter oversample plain init_gamma init_noise",
    "Running": "gpu device jobs scheduler resume help",
}


class UnderHeadings(QuickCommand):
    """Typer groups options only through Rich. Those that no heading lists say how to read the input."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Input", *_HEADINGS)}
        for parameter in self.get_params(ctx):
            heading = next((name for name, members in _HEADINGS.items() if parameter.name in members.split()), "Input")
            sections[heading] += filter(None, [parameter.get_help_record(ctx)])
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def taking[Command: Callable[..., None]](*groups: type) -> Callable[[Command], Command]:
    """Give a command the options of those dataclasses, in its `**keywords`."""

    def extended(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        for keyword, described in declared(*groups):
            name = "--" + keyword.name.replace("_", "-")
            own.append(keyword.replace(annotation=Annotated[keyword.annotation, Option(name, **described)]))
        command.__signature__ = Signature(own)  # type: ignore[attr-defined]
        return command

    return extended
