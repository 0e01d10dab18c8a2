"""The command line and the tables that the studies share."""

from __future__ import annotations

import argparse
from collections.abc import Collection


def parse(parser: argparse.ArgumentParser, sections: Collection[str]) -> argparse.Namespace:
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to check that it runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(sections)}")
    arguments.sections = arguments.sections or list(sections)
    return arguments


def heading(title: str, *columns: str) -> None:
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
