"""Pick the signal from a file's variables, or say what the choices are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import Index, Variable, as_complex, as_samples
from sbl_cli.readers.faults import Unreadable, listing
from sbl_cli.readers.layout import named_axis
from sbl_cli.readers.roles import is_ramp, role_of, times_among
from sbl_cli.settings import SHORTEST, Selection

_MOST_SPLIT = 64  # signals; a larger matrix is a batch, not a table that starts with its times


@dataclass(frozen=True)
class Choice:
    """The signal, the variable that --time names, the variables left over, and what --axis is for this signal.

    errors, groups: the variables that those options name.
    """

    signal: Variable
    time: Variable | None
    others: list[Variable]
    axis: int | None
    errors: Variable | None = None
    groups: Variable | None = None


def choose(variables: list[Variable], selection: Selection) -> Choice:
    beside = {"--errors": None if selection.errors == "none" else selection.errors, "--groups": selection.groups}
    named = [v for wanted in beside.values() if wanted for v in _matches(variables, wanted)]
    taken = _take([v for v in variables if v not in named] or variables, selection)
    columns = _as_columns(taken[0], times_among(variables), selection) if len(taken) == 1 else []
    if columns:
        variables = [*columns, *(v for v in variables if v is not taken[0])]
        named = [v for wanted in beside.values() if wanted for v in _matches(columns, wanted)]
        taken = [v for v in _take_columns(columns, selection) if v not in named] or named
    errors, groups = (_find(variables, wanted, option) if wanted else None for option, wanted in beside.items())
    if errors in taken or groups in taken:
        raise Unreadable(f"cannot have {taken[0].label} as both the signal and its errors or groups; name another")
    time = _find(variables, selection.time, "--time") if selection.time else None
    if time in taken:
        raise Unreadable(f"cannot have {selection.time} as both the signal and its times; name another for one of them")
    _raise_refusals(taken)
    for variable in taken:
        if variable.kind != "number" or not variable.size:
            held = "nothing" if not variable.size else "dates" if variable.kind == "date" else variable.stored
            raise Unreadable(f"holds {held} in {variable.label}, and a signal has to be numbers; see sbl info")
    signal = _combine(taken, selection)
    axis = 0 if columns and selection.axis is not None else selection.axis
    used = set(taken)
    return Choice(signal, time, [v for v in variables if v not in used], axis, errors, groups)


def _take(variables: list[Variable], selection: Selection) -> list[Variable]:
    """The variables that make up the signal: one, two parts of a complex one, or several columns."""
    pool = variables
    if selection.dataset:
        pool = _named(variables, selection.dataset, lambda v: v.dataset) or _within(variables, selection.dataset)
        if not pool or not (selection.column or len(pool) > 1):
            return pool or _find_each(variables, selection.dataset, "--dataset")
    if selection.column and (columns := [v for v in pool if v.column]):
        return _find_each(columns, selection.column, "--column")
    if selection.column and _matches(pool, selection.column):
        return [_find(pool, selection.column, "--column")]
    times = _matches(pool, selection.time) if selection.time else []
    candidates = _plausible([v for v in pool if v not in times])
    if len(candidates) == 1:
        return candidates
    if len(candidates) == 2 and candidates[0].shape == candidates[1].shape:
        for real, imag in permutations(candidates):
            if names.are_parts(real.name, imag.name):
                return [real, imag]
        if selection.iq and all(v.is_vector for v in candidates):
            return candidates
    if selection.axis is not None and _is_table(candidates) and not selection.iq:
        return candidates
    raise Unreadable(_several(candidates))


def _plausible(variables: list[Variable]) -> list[Variable]:
    alone = sum(v.kind == "number" and v.size > 1 for v in variables) == 1
    roles = {v: role_of(v, alone) for v in variables}
    for role in ("signal", "companion"):
        found = [v for v in variables if roles[v] == role]
        found = [v for v in found if max(v.shape) >= SHORTEST] or found
        lengths = {v.size for v in variables if roles[v] == "time"}
        if found:
            return [v for v in found if lengths.intersection(v.shape) or v.size > min(lengths, default=0)] or found
    _raise_refusals(variables)
    if len(variables) == 1 and not variables[0].name:
        return variables
    held = listing(f"{v.name} is {'an axis' if roles[v] != 'other' else _sketch(v)}" for v in variables)
    advice = f"it needs a numeric array of {SHORTEST} or more"
    if axes := [v for v in variables if v.kind == "number" and v.size >= SHORTEST]:
        advice = f"if one of these is the signal, name it with {'--column' if axes[0].column else '--dataset'}"
    raise Unreadable(f"holds no signal ({held or 'no arrays'}); {advice}")


def _raise_refusals(variables: list[Variable]) -> None:
    for variable in variables:
        if variable.kind == "refused":
            variable.whole()


def _sketch(variable: Variable) -> str:
    return "empty" if not variable.size else "one number" if variable.kind == "number" else variable.stored


def _is_table(variables: list[Variable]) -> bool:
    return all(v.column and v.dataset == variables[0].dataset for v in variables)


def _several(candidates: list[Variable]) -> str:
    if not _is_table(candidates):
        return f"holds {len(candidates)} signals ({listing(v.name for v in candidates)}); choose one with --dataset"
    return (
        f"holds {len(candidates)} columns that could be signals ({listing(v.column for v in candidates)}); "
        f"choose one with --column, {'take them as I and Q with --iq, ' * (len(candidates) == 2)}"
        f"or take each as a signal with --axis 0{' (each row, with --axis 1)' * (len(candidates) >= SHORTEST)}"
    )


def _named(variables: list[Variable], wanted: str, name_of: Callable[[Variable], str]) -> list[Variable]:
    """Exact matches, or failing those, matches but for letter case."""
    wanted = wanted.strip().strip("/")
    exact = [v for v in variables if name_of(v) == wanted]
    return exact or [v for v in variables if name_of(v).casefold() == wanted.casefold()]


def _within(variables: list[Variable], group: str) -> list[Variable]:
    return [v for v in variables if v.dataset.startswith(group.strip("/") + "/")]


def _matches(variables: list[Variable], wanted: str) -> list[Variable]:
    def attempts() -> Iterator[list[Variable]]:
        yield _named(variables, wanted, lambda v: v.name)
        yield _named(variables, wanted, lambda v: v.leaf)
        yield _named(variables, wanted, lambda v: names.split_unit(v.leaf)[0])
        yield _named(variables, wanted, lambda v: v.name.replace("/", "."))  # MATLAB's struct.field
        yield [v for v in variables if wanted.strip("/") in v.aliases]
        yield [v for v in variables if wanted.strip("/").casefold() in map(str.casefold, v.aliases)]

    return next(filter(None, attempts()), [])


def _find(variables: list[Variable], wanted: str, option: str) -> Variable:
    found = _matches(variables, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        choices = listing(v.aliases[0] if v.column and v.aliases else v.name for v in found)
        raise Unreadable(f"has {len(found)} things named {wanted!r}; give {option} one of {choices}")
    if choices := listing(v.name for v in variables if v.name):
        raise Unreadable(f"has nothing named {wanted!r}; give {option} one of {choices}")
    raise Unreadable(f"holds one array with no name; leave out {option}")


def _find_each(variables: list[Variable], wanted: str, option: str) -> list[Variable]:
    """One name, or several with commas between them."""
    return [_find(variables, one, option) for one in ([wanted] if _matches(variables, wanted) else wanted.split(","))]


def _as_columns(matrix: Variable, times: list[Variable], selection: Selection) -> list[Variable]:
    """A matrix as a table, where its signals are asked for by number or the first of them is the time."""
    numbered = bool(selection.column and not _matches([matrix], selection.column)) or (selection.time or "").isdigit()
    if matrix.column or len(matrix.shape) != 2 or matrix.kind != "number" or min(matrix.shape) < 2:
        if selection.column and not matrix.column and not _matches([matrix], selection.column):
            raise Unreadable(f"has no columns in {matrix.label}; leave out --column")
        return []
    axis = named_axis(matrix, times) if selection.axis is None else selection.axis % 2
    axis = int(np.argmax(matrix.shape)) if axis is None else axis
    count = matrix.shape[1 - axis]
    labelled = any(v.name in matrix.dimensions for v in times)
    if not numbered and (labelled or count > _MOST_SPLIT or not is_ramp(matrix.column_at(0, axis).part(0, 256))):
        return []
    return [matrix.column_at(k, axis) for k in range(min(count, 2**16))]


def _take_columns(columns: list[Variable], selection: Selection) -> list[Variable]:
    if selection.column:
        return _find_each(columns, selection.column, "--column")
    times = _matches(columns, selection.time or "1") or columns[:1]
    return [v for v in columns if v not in times]


def _combine(parts: list[Variable], selection: Selection) -> Variable:
    """Two parts as one complex variable, or columns side by side."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(v.shape != first.shape for v in parts):
        raise Unreadable(f"has arrays of different shapes in {listing(v.name for v in parts)}; choose one")
    if len(parts) == 2 and (selection.iq or names.are_parts(first.name, parts[1].name)):

        def load_parts(index: Index) -> np.ndarray:
            real, imag = (v.load(index) for v in parts)
            if np.iscomplexobj(real) or np.iscomplexobj(imag):
                raise Unreadable(f"holds two complex signals ({first.name}, {parts[1].name}); choose one by name")
            return as_complex(real, imag)

        return _renamed(first, f"{first.leaf} + i·{parts[1].leaf}", load=load_parts)
    if not first.is_vector:
        raise Unreadable(_several(parts))

    def load_columns(index: Index) -> np.ndarray:
        return np.stack([as_samples(v.part(index[0].start, index[0].stop)) for v in parts[index[1]]], axis=1)

    joined = _renamed(first, listing(v.leaf for v in parts), load=load_columns)
    return replace(joined, shape=(first.size, len(parts)), axis=0, dimensions=())


def _renamed(variable: Variable, leaf: str, load: Callable[[Index], np.ndarray]) -> Variable:
    return replace(variable, dataset=variable.group, column=leaf, load=load)
