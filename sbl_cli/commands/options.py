"""Options that several commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Annotated, TypeVar

from typer import Option

from sbl_cli.settings import declared

Force = Annotated[bool, Option("--force", help="Replace a file that would otherwise be kept. Never an input.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No notes or progress; errors and results are still printed.")]
Window = Annotated[str | None, Option(metavar="NAME", help="Taper of the figure's FFT curve, such as hann.")]

Command = TypeVar("Command", bound=Callable[..., None])


def taking(*groups: type) -> Callable[[Command], Command]:
    """Give a command the options of those dataclasses, in its `**keywords`."""

    def extended(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        for keyword, described in declared(*groups):
            name = "--" + keyword.name.replace("_", "-")
            own.append(keyword.replace(annotation=Annotated[keyword.annotation, Option(name, **described)]))
        command.__signature__ = Signature(own)  # type: ignore[attr-defined]
        return command

    return extended
