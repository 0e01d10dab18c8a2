"""An array of any shape as signals by samples."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import CHANNELS, ENDLESS, Index, Variable, as_complex, as_samples
from sbl_cli.readers.faults import Unreadable
from sbl_cli.settings import SHORTEST


@dataclass(frozen=True)
class Layout:
    """The signals run along `axis`, and are numbered over the other axes in row-major order."""

    variable: Variable
    axis: int

    @property
    def length(self) -> int:
        return self.variable.shape[self.axis]

    @property
    def count(self) -> int:
        return self.variable.size // self.length

    @cached_property
    def real(self) -> bool:
        return _is_real(self.variable)

    def read(self, rows: slice, samples: slice) -> np.ndarray:
        first, last, _ = rows.indices(self.count)
        start, stop, _ = samples.indices(self.length)
        if last <= first or stop <= start:
            dtype = self.read(slice(0, 1), slice(0, 1)).dtype
            return np.empty((max(last - first, 0), max(stop - start, 0)), dtype)
        outer = [1 if k == self.axis else n for k, n in enumerate(self.variable.shape)]
        inner = max((k for k, n in enumerate(outer) if n > 1), default=self.axis)
        blocks = []
        while first < last:  # one run of signals along the innermost axis at a time
            place = [first // math.prod(outer[k + 1 :]) % n for k, n in enumerate(outer)]
            run = min(last - first, outer[inner] - place[inner])
            index = [slice(k, k + 1) for k in place]
            index[inner] = slice(place[inner], place[inner] + run)
            index[self.axis] = slice(start, stop)
            blocks.append(self.variable.load(tuple(index)).swapaxes(self.axis, -1).reshape(run, stop - start))
            first += run
        return np.ascontiguousarray(as_samples(blocks[0] if len(blocks) == 1 else np.concatenate(blocks)))

    def describe(self) -> str:
        shape, kind = self.variable.shape, "real" if self.real else "complex"
        samples = "unknown length" if self.length == ENDLESS else f"{self.length:,} samples"
        if self.count == 1:
            return f"one {kind} signal of {samples}"
        along = ("one per column", "one per row")[self.axis] if len(shape) == 2 else f"along axis {self.axis}"
        return f"{self.count:,} {kind} signals of {samples}, {along}"


def lay_out(variable: Variable, axis: int | None, iq: bool, times: list[Variable]) -> Layout:
    """`times` are the file's time axes, which may show that the usual axis is the wrong one."""
    if not variable.shape:
        raise Unreadable(f"holds one number in {variable.label}, and a signal needs {SHORTEST} or more")
    rank = len(variable.shape)
    if axis is not None and not -rank <= axis < rank:
        raise Unreadable(f"has no axis {axis}, as {_described(variable)}; give --axis from 0 to {rank - 1}")
    if iq and _is_real(variable):
        variable = _paired(variable, None if axis is None else axis % rank)
    if axis is not None:
        return Layout(variable, axis % rank)
    layout = Layout(variable, _time_axis(variable, times))
    if layout.length < SHORTEST:
        raise Unreadable(_too_short(layout))
    if layout.count == 2 and variable.dimensions == CHANNELS and layout.real:
        raise Unreadable(
            "has two channels; take them as I and Q with --iq, one of them with --column 1 or --column 2, "
            "or each as a signal with --axis 0"
        )
    return layout


def _is_real(variable: Variable) -> bool:
    return not np.iscomplexobj(variable.load((slice(0, 1),) * len(variable.shape)))


def _described(variable: Variable) -> str:
    return f"{variable.label} is {'×'.join(map(str, variable.shape))}" + " long" * (len(variable.shape) == 1)


def _paired(variable: Variable, time_axis: int | None) -> Variable:
    """The last axis of length 2 as I and Q. It stays, with length 1, so that the others keep their numbers."""
    pairs = [k for k, n in enumerate(variable.shape) if n == 2 and k != time_axis]
    if not pairs:
        raise Unreadable(
            f"has no two columns or channels to take as I and Q, as {_described(variable)}; leave out --iq"
        )
    axis = pairs[-1]

    def load(index: Index) -> np.ndarray:
        return as_complex(*np.split(variable.load((*index[:axis], slice(0, 2), *index[axis + 1 :])), 2, axis))

    return replace(variable, shape=(*variable.shape[:axis], 1, *variable.shape[axis + 1 :]), load=load)


def named_axis(variable: Variable, times: list[Variable]) -> int | None:
    """The one dimension that some of the `times` label, or else the one that is named for time."""
    long = {k: name for k, name in enumerate(variable.dimensions) if variable.shape[k] > 1}
    labelled = [k for k, name in long.items() if any(name in (v.name, *v.dimensions) for v in times)]
    leaves = {k: name.rpartition("/")[2] for k, name in long.items()}
    named = [k for k, leaf in leaves.items() if names.says_time(leaf) or names.suggests_time(leaf)]
    return next((axes[0] for axes in (labelled, named) if len(axes) == 1), None)


def _time_axis(variable: Variable, times: list[Variable]) -> int:
    shape, time_lengths = variable.shape, {v.size for v in times}
    long = [k for k, n in enumerate(shape) if n > 1] or [0]
    if len(long) == 1:
        return long[0]
    if (named := named_axis(variable, times)) is not None:
        return named
    if len(long) > 2:
        raise Unreadable(f"has more than two axes, as {_described(variable)}; say which is time with --axis")
    usual, other = long if variable.axis == 0 else long[::-1]
    if shape[other] not in time_lengths or shape[usual] in time_lengths:
        return usual
    if shape[usual] < SHORTEST:
        return other
    raise Unreadable(
        f"has times for axis {other}, but {_described(variable)} and its signals would run along axis {usual}; "
        f"choose with --axis {other} or --axis {usual}"
    )


def _too_short(layout: Layout) -> str:
    variable = layout.variable
    longest = int(np.argmax(variable.shape))
    if variable.shape[longest] < SHORTEST:
        return (
            f"has too few samples: {_described(variable)}, and a signal needs {SHORTEST} or more; "
            "--axis takes it as it is"
        )
    other = "columns" if longest == 0 else "rows"
    pair = f"take the two {other} as I and Q with --iq, or " if layout.length == 2 and layout.real else ""
    return (
        f"would be {layout.count:,} signals of only {layout.length} samples, as {_described(variable)}; "
        f"{pair}take the {other} as signals with --axis {longest}"
    )
