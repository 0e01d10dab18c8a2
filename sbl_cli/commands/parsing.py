"""Commands whose words and numbers are read without pydantic, which would take a quarter of a small job's time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup


class _Quick:
    """Typer still checks paths, and words every complaint."""

    callback: Any

    def get_params(self, ctx: Any) -> Any:
        parameters, declared = super().get_params(ctx), signature(self.callback).parameters  # type: ignore[misc]
        for parameter in parameters:
            kind = declared[parameter.name].annotation if parameter.name in declared else bool  # such as --help
            while get_args(kind):  # from Annotated[tuple[float, float] | None, ...] to float
                kind = get_args(kind)[0]
            vars(parameter).setdefault("process_value", partial(_converted, parameter, kind, parameter.process_value))
        return parameters


class QuickCommand(_Quick, TyperCommand):
    pass


class QuickGroup(_Quick, TyperGroup):
    pass


def _converted(parameter: Any, kind: type, by_typer: Callable[[Any, Any], Any], ctx: Any, value: Any) -> Any:
    if parameter.required and not (value or ctx.resilient_parsing):  # which is for completion
        return by_typer(ctx, value)
    if kind in (str, int, float) and value is not None:
        with suppress(ValueError):
            return type(value)(map(kind, value)) if isinstance(value, tuple | list) else kind(value)
    return None if value is None else by_typer(ctx, value)
