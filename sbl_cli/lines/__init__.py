"""The lines: the SBL spectrum proposes them, and a likelihood fit off the grid decides."""

from sbl_cli.lines.search import Lines, find_lines

__all__ = ["Lines", "find_lines"]
