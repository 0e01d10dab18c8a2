"""Keep the names that users chose as text, wherever they are shown; and write counts and errors."""

import math


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor, colour a terminal or start a new line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def csv_cell(text: str) -> str:
    """Quote a name, and keep a spreadsheet from running it as a formula."""
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if any(char in text for char in ',;"') else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def with_error(value: float, std: float) -> tuple[str, str]:
    """The error to two digits, and the value to the same decimal place."""
    if not (math.isfinite(value) and 0 < std < math.inf):
        return f"{value:.10g}", f"{std:g}"
    size = math.floor(math.log10(max(abs(value), std)))
    place = max(math.floor(math.log10(std)) - 1, size - 14)
    if -5 <= size < 12 and place >= -12:
        decimals = max(0, -place)
        return f"{round(value, decimals) + 0.0:.{decimals}f}", f"{std:.{decimals}f}"
    digits = math.floor(math.log10(abs(value))) - place if value else 0
    return f"{value:.{max(0, digits)}e}", f"{std:.1e}"
