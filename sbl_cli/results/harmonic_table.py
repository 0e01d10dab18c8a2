"""What the table says of families, sidebands and distortion."""

from __future__ import annotations

import math

import numpy as np

from sbl_cli.results.result import Result
from sbl_cli.results.text import with_error

_FIGURES = {"THD": "thd_db", "SFDR": "sfdr_db", "SINAD": "sinad_db", "SNR": "snr_db", "ENOB": "enob"}


def harmonic_columns(result: Result) -> dict[str, list[str]]:
    """Only those that some line has."""
    lines = result.lines
    forms = {"order": ("order", ".0f"), "dBc": ("dbc", "z.1f"), "sideband": ("sideband", "+.0f")}
    if "order" not in lines:
        return {}
    related = np.isfinite(lines["order"])
    if ((np.diff(lines["index"][related]) == 0) & (np.diff(lines["fundamental"][related]) != 0)).any():
        forms = {"family": ("fundamental", ".7g")} | forms
    columns = {
        heading: [_cell(value, form) for value in lines[name].tolist()]
        for heading, (name, form) in forms.items()
        if np.isfinite(lines[name]).any()
    }
    if "order" in columns:
        columns["order"] = [
            cell + "*" * int(flag) for cell, flag in zip(columns["order"], lines["overlapped"], strict=True)
        ]
    return columns


def _cell(value: float, form: str) -> str:
    cell = "" if math.isnan(value) else format(value, form)
    return "carrier" if cell == "+0" else cell


def harmonic_notes(result: Result, first: int, several: bool) -> list[str]:
    """Each signal's sidebands and distortion, to follow its lines."""
    if result.distortion is None:
        return []
    lines, unit, text = result.lines, result.header.frequency_unit, []
    if lines["overlapped"].any():
        text.append("*: another harmonic aliases to within a bin of this one, so its level may be that of both")
    for index, record in enumerate(result.distortion):
        label = f"signal {first + index}: " * several
        for row in np.flatnonzero((lines["index"] == index) & (lines["sideband"] == 0)):
            text.append(
                f"{label}sidebands {lines['spacing'][row]:.6g} {unit} apart around {lines['carrier'][row]:.9g} {unit}"
            )
        if math.isfinite(record["fundamental"]):
            fundamental = " ± ".join(with_error(record["fundamental"], record["fundamental_std"]))
            overlap = ", with harmonics that alias onto one another" * bool(record["overlapped"])
            text += filter(None, [f"{label}fundamental {fundamental} {unit}{overlap}", "   ".join(described(record))])
    if np.isfinite(result.distortion["snr_db"]).any():
        text.append(
            "SNR here is against all the noise in the band; a line's SNR includes the gain of the record's length"
        )
    return text


def described(record: np.void, *, errors: bool = True) -> list[str]:
    """The five figures, where there are any."""
    text = []
    for label, name in _FIGURES.items():
        if math.isfinite(value := record[name]):
            shown = " ± ".join(with_error(value, record[name + "_std"])) if errors else f"{value:.1f}"
            text.append(f"{label} {shown} {'bits' if name == 'enob' else 'dB'}")
    return text
