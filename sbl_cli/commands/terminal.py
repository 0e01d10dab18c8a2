"""Messages for people, on stderr."""

import sys
from contextlib import suppress

from sbl_cli.results.text import printable


def say(message: str) -> None:
    # The work matters more than a message that nobody is left to read.
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def complain(error: object) -> None:
    say(f"error: {error}")
