"""The columns that go with a signal: each sample's error bar, and the instrument that took it."""

from __future__ import annotations

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.choice import Choice
from sbl_cli.readers.contents import Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.layout import Layout
from sbl_cli.readers.text import as_text
from sbl_cli.settings import Selection

MOST_GROUPS = 256


def errors_of(choice: Choice, layout: Layout, selection: Selection) -> tuple[Layout | None, str]:
    """The error bars, as one row for all signals or as one for each; and what to tell the user."""
    if choice.errors:
        errors = choice.errors
        if errors.kind != "number" or not (laid := _laid_out(errors, layout)).real:
            raise Unreadable(f"holds {errors.stored} in {errors.label}, and error bars have to be real numbers")
        return laid, f"error bars from {errors.label}"
    signal = choice.signal
    if selection.errors or layout.count > 1:
        return None, ""
    beside = [v for v in choice.others if v.kind == "number" and v.shape == signal.shape and v.group == signal.group]
    found = [v for v in beside if names.is_error_of(v.leaf, signal.leaf)]
    if not found:  # a bare name is the signal's only if it can be no other column's
        rest = [v for v in beside if v is not choice.time and not names.says_time(v.leaf) and v.leaf != "t"]
        found = rest if len(rest) == 1 and names.is_error_of(rest[0].leaf, "") else []
    if len(found) != 1:
        return None, ""
    try:
        laid = _laid_out(found[0], layout)
        check_errors(laid.read(slice(0, 1), slice(None)), layout.read(slice(0, 1), slice(None)), found[0].label)
    except Unreadable:
        return None, f"{found[0].label} is not used for error bars, since not every sample has a positive one"
    return laid, f"error bars from {found[0].label}, which --errors none ignores"


def check_errors(errors: np.ndarray, samples: np.ndarray, label: str) -> None:
    """Each sample that is not a gap needs an error bar."""
    bad = ~(np.isfinite(errors) & (errors.real > 0) & (errors.imag == 0)) & ~np.isnan(samples)
    if bad.any():
        value = np.broadcast_to(errors, bad.shape)[bad][0]
        raise Unreadable(
            f"has an error bar of {value:g} in {label}, and each must be a positive number; "
            "correct it, blank its sample, or use --errors none"
        )


def groups_of(groups: Variable, layout: Layout) -> tuple[Layout, tuple[str, ...]]:
    """Each sample's group, numbered from 0, and the groups' names."""
    if not groups.is_vector or groups.size != layout.length:
        raise Unreadable(f"has {groups.size:,} values in {groups.label} for {layout.length:,} samples; check --groups")
    values = groups.part(0, groups.size)
    distinct, numbers = np.unique(values if values.dtype.kind != "O" else values.astype(str), return_inverse=True)
    if len(distinct) > (most := min(MOST_GROUPS, layout.length // 2)):
        raise Unreadable(
            f"has {len(distinct):,} different values in {groups.label}, and --groups takes at most {most}; "
            "name the column that tells the instruments apart"
        )
    labels = tuple(f"{value:.15g}" if distinct.dtype.kind == "f" else as_text(value) for value in distinct.tolist())
    return Layout(Variable(shape=numbers.shape, stored="int", load=lambda index: numbers[index]), 0), labels


def _laid_out(errors: Variable, layout: Layout) -> Layout:
    if errors.shape == layout.variable.shape:
        return Layout(errors, layout.axis)
    if errors.is_vector and errors.size == layout.length:
        return Layout(errors, errors.shape.index(errors.size))
    raise Unreadable(
        f"has {errors.size:,} error bars in {errors.label} for signals of {layout.length:,} samples; "
        "give one for each sample, or an array of the signal's shape"
    )
