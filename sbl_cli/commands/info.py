"""`sbl info`: what a file holds and how it would be read; for a result, its settings and a summary."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from sbl_cli.commands import options
from sbl_cli.results.text import printable
from sbl_cli.settings import Selection


@options.taking(Selection)
def info(
    file: Annotated[str, Argument(metavar="FILE", help="A recording or a result; - is stdin.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    **selection: Any,
) -> None:
    """Show what a file holds and how estimate would read it, or the settings and summary of a result."""
    import json

    from sbl_cli.readers.survey import survey
    from sbl_cli.results.load import is_result

    if is_result(file):
        facts, describe = _result_facts(file), _result_lines
    else:
        facts, describe = survey(file, Selection(**selection)), _recording_lines
    print(json.dumps(facts, allow_nan=False) if as_json else "\n".join(map(printable, describe(facts))))


def _recording_lines(facts: dict[str, Any]) -> Iterator[str]:
    rows = [["name", "shape", "type", "role", "rate", "duration"]]
    for array in facts["arrays"]:
        rate, duration, unit = array["sample_rate"], array["duration"], array["time_unit"]
        rows.append(
            [
                printable(array["name"] or "-"),
                "×".join(map(str, array["shape"])) or "1",
                array["type"],
                array["role"],
                f"{rate:.10g} {'Hz' if unit == 's' else f'per {unit}'}" if rate else "",
                f"{duration:.6g} {unit}" if duration else "",
            ]
        )
    yield f"{facts['source']}: {facts['format']}"
    yield from _aligned(rows)
    yield "sbl estimate would stop:" if facts["problem"] else "sbl estimate would:"
    yield from (f"  {note}" for note in ([facts["problem"]] if facts["problem"] else facts["reading"]["notes"]))


def _result_facts(path: str) -> dict[str, Any]:
    from dataclasses import asdict

    import numpy as np

    from sbl_cli.results.load import load_result

    result = load_result(path)
    header = asdict(result.header)
    settings = header.pop("settings") | header.pop("selection") | header.pop("part")
    noise = result.noise_variance[np.isfinite(result.noise_variance)]
    summary = {
        "signals": result.count,
        "samples": header.pop("length"),
        "lines": len(result.lines["index"]),
        "converged": int(np.count_nonzero(result.converged)),
        "failed": len(result.failures),
        "median_noise_variance": float(np.median(noise)) if len(noise) else None,
        "spectrum": result.spectrum is not None,
        "device": result.device,
    }
    return {"source": path, "format": "sbl result", "input": header, "summary": summary, "settings": settings}


def _result_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['source']}: {facts['format']}"
    for section in ("input", "summary", "settings"):
        yield section
        entries = {name: value for name, value in facts[section].items() if value is not None}
        yield from _aligned([[name.replace("_", " "), _shown(value)] for name, value in entries.items()])


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
