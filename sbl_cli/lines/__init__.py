"""The lines: the SBL spectrum proposes components, and their evidence decides."""

from sbl_cli.lines.stage import Lines, find_lines

__all__ = ["Lines", "find_lines"]
