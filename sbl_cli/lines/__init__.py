"""The lines: the SBL spectrum proposes them, and a likelihood fit off the grid decides."""

from sbl_cli.lines.search import Lines
from sbl_cli.lines.stage import find_lines

__all__ = ["Lines", "find_lines"]
