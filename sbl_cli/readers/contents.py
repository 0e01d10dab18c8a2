"""What a file holds, in terms that are the same for every format."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sbl_cli.simulation import Truth

type Index = tuple[slice, ...]
type Load = Callable[[Index], np.ndarray]
type Kind = Literal["number", "date", "text", "other", "refused"]

ENDLESS = 2**56  # samples: the length of a stream that states none
CHANNELS = ("time", "channel")
MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")  # how the names of its numeric classes start


@dataclass(frozen=True, kw_only=True, eq=False)
class Variable:
    """One array or table column, read on demand.

    dataset, column: the names that --dataset and --column select it by. `aliases` select it too.
    shape: as the file's writer shows it.
    stored: the type in the file, for display.
    kind: a `refused` variable raises the reason when it is loaded.
    load(index): the unpacked values, for one unit-step slice per axis.
    scopes: its attributes, then those of each group around it.
    axis: the axis that the format runs its signals along.
    dimensions: the name of each axis, or of the array that labels it.
    auxiliary: the file marks it as something other than a signal.
    is_time: the file marks it as times. `year` is the number of days in a year of their calendar.
    is_index: it labels an axis of a pandas or xarray object, and so gives the times even if they are uneven.
    """

    dataset: str = ""
    column: str = ""
    aliases: tuple[str, ...] = ()
    shape: tuple[int, ...]
    stored: str
    kind: Kind = "number"
    load: Load
    unit: str | None = None
    scopes: tuple[Mapping[str, Any], ...] = ()
    axis: int = -1
    dimensions: tuple[str, ...] = ()
    auxiliary: bool = False
    is_time: bool = False
    year: float = 365.25
    is_index: bool = False

    @classmethod
    def channels(cls, length: int, count: int, stored: str, load: Load) -> Variable:
        """Interleaved channels, as audio and radio formats have them."""
        shape = (length, count) if count > 1 else (length,)
        return cls(shape=shape, stored=stored, load=load, axis=0, dimensions=CHANNELS[: len(shape)])

    def stating(self, attributes: Mapping[str, Any]) -> Variable:
        return replace(self, scopes=({name: value for name, value in attributes.items() if value is not None},))

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.dataset, self.column)))

    @property
    def label(self) -> str:
        """The name as a message gives it."""
        return f"column {self.name}" if self.column and not self.dataset else self.name or "the array"

    @property
    def leaf(self) -> str:
        return self.column or self.dataset.rpartition("/")[2]

    @property
    def group(self) -> str:
        return self.dataset if self.column else self.dataset.rpartition("/")[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return self.size == max(self.shape, default=0)

    def whole(self) -> np.ndarray:
        return self.load(tuple(slice(0, n) for n in self.shape))

    def part(self, start: int, stop: int) -> np.ndarray:
        """A run of a vector's values, whether it is stored as a row or as a column."""
        return self.load(tuple(slice(start, min(stop, n)) if n > 1 else slice(0, n) for n in self.shape)).ravel()

    def column_at(self, k: int, axis: int = 0) -> Variable:
        """The k-th vector along `axis` of a matrix, as a table column that is numbered from 1."""

        def load(index: Index) -> np.ndarray:
            return self.load((index[0], slice(k, k + 1))[:: -1 if axis else 1]).ravel()

        return replace(self, column=str(k + 1), aliases=(), shape=(self.shape[axis],), load=load, dimensions=(), axis=0)


@dataclass
class Contents:
    """A file's variables. `notes` say how it was parsed, and may grow as variables are loaded.

    check(): raises if the file has changed since it was opened.
    """

    format: str
    variables: list[Variable]
    source: str = ""
    truth: Truth | None = None
    notes: list[str] = field(default_factory=list)
    check: Callable[[], None] = lambda: None


def kind_of(dtype: np.dtype) -> Kind:
    kinds: dict[str, Kind] = {"biufc": "number", "Mm": "date", "SUT": "text"}
    return next((kind for codes, kind in kinds.items() if dtype.kind in codes), "other")


def as_samples(values: np.ndarray) -> np.ndarray:
    """Floating or complex in native byte order. Single precision stays single, and integers become double."""
    dtype = values.dtype
    if dtype.kind == "c":
        return values.astype(np.complex64 if dtype.itemsize == 8 else np.complex128, copy=False)
    return values.astype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64, copy=False)


def as_complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """real + i·imag, without the multiplication, which would turn an infinite part into a gap."""
    real, imag = as_samples(real), as_samples(imag)
    joined = np.empty(real.shape, np.result_type(real, imag, np.complex64))
    joined.real, joined.imag = real, imag
    return joined


def transposed(load: Load) -> Load:
    """Column-major data, from a loader of the row-major array with the same bytes."""
    return lambda index: load(index[::-1]).T
