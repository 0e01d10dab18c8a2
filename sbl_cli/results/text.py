"""Keep the names that users chose as text, wherever they are shown."""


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
