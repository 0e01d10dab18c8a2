"""Calls of `estimate` that follow each other in a loop, which together may repay loading the compiled kernels."""

from __future__ import annotations

from sbl_cli.runs.plan import Plan

CALLS = 100
"""Like calls in a row from which they do. Compiled, each is about 6 ms quicker, however small its signal."""

_latest: tuple[object, int] = None, 0


def is_long(plan: Plan) -> bool:
    """Count this call. Any other kind of call starts the count again, so that one-off results never depend on it."""
    global _latest
    kind = plan.length, plan.count, plan.request.settings, plan.request.keep_spectrum
    _latest = kind, 1 + (_latest[1] if _latest[0] == kind else 0)
    return _latest[1] > CALLS
