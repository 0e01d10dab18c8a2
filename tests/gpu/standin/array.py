"""The stand-in's array, which wraps a NumPy array without being one, and its elementwise functions."""

import ast
import re
from functools import cache
from numbers import Number

import cupy
import numpy as np

_PYTHON_SCALARS = {int: 1, float: 2, complex: 2}  # with their kinds, as CuPy ranks them
_ATOMIC_TYPES = "ilqILQfd"


class ndarray:
    __slots__ = ("gpu", "host", "machine")
    __hash__ = None
    __array_ufunc__ = None  # CuPy would run np.exp(array) on the device; the code is to say xp.exp

    def __init__(self, machine, host):
        self.machine, self.host, self.gpu = machine, host, machine.current

    shape = property(lambda self: self.host.shape)
    strides = property(lambda self: self.host.strides)
    ndim = property(lambda self: self.host.ndim)
    size = property(lambda self: self.host.size)
    dtype = property(lambda self: self.host.dtype)
    flags = property(lambda self: self.host.flags)
    nbytes = property(lambda self: self.host.nbytes)
    itemsize = property(lambda self: self.host.itemsize)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_function__(self, function, *_):
        raise TypeError(f"numpy.{function.__name__} was given a device array")

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __repr__(self):
        return f"device {self.host!r}"

    def get(self):
        self.machine.wait()
        self.machine.counts["bytes down"] += self.nbytes
        return np.array(data(self), order="C")

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __complex__(self):
        return complex(self.get())

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    @property
    def real(self):
        return result(self.machine, self.host.real, self.host)

    @real.setter
    def real(self, value):
        self.host.real = operand(value)

    @property
    def imag(self):
        return result(self.machine, self.host.imag if self.dtype.kind == "c" else np.zeros_like(self.host), self.host)

    @imag.setter
    def imag(self, value):
        self.host.imag = operand(value)

    def __getitem__(self, key):
        key, fancy = self._key(key)
        if not fancy and not any(part is Ellipsis for part in key):
            key = (*key, ...)  # one element is a view, not a scalar
        return result(self.machine, data(self)[key], self.host)

    def __setitem__(self, key, value):
        (key, fancy), target, value = self._key(key), data(self), operand(value)
        self.machine.counts["launches"] += 1
        if isinstance(value, np.ndarray) and np.shares_memory(value, target if fancy else target[key]):
            copied_as_bytes = not fancy and value.flags.c_contiguous and value.ctypes.data != target[key].ctypes.data
            if fancy or copied_as_bytes:
                raise ValueError("an assignment reads what it writes, which is a race on a GPU")
        target[key] = value
        if fancy and np.ndim(value):
            stored = target[key]
            if not ((stored == value.astype(target.dtype)) | (stored != stored)).all():
                raise ValueError("an assignment gives one element several values, which is a race on a GPU")

    def _key(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        for part in parts:
            if isinstance(part, np.ndarray | list | tuple):
                raise TypeError("an index is on the host")
            if isinstance(part, ndarray) and part.dtype == bool:
                self.machine.wait()
        fancy = any(isinstance(part, ndarray) for part in parts)
        return tuple(data(part) if isinstance(part, ndarray) else part for part in parts), fancy

    def __matmul__(self, other):
        self.machine.load("cuBLAS")
        return computed(self.machine, np.matmul, data(self), data(other))

    def conj(self):
        return Ufunc(self.machine, "conjugate")(self) if self.dtype.kind == "c" else self

    def ravel(self):
        return result(self.machine, data(self).ravel(), self.host)

    def copy(self, order="C"):
        return self.astype(self.dtype, order)

    def astype(self, dtype, order="K", copy=True):
        if not copy and dtype == self.dtype and order == "K":
            return self
        with np.errstate(all="ignore"):
            converted = data(self).astype(dtype, order)
        return fresh(self.machine, converted)

    def fill(self, value):
        data(self).fill(operand(value))

    def nonzero(self):
        """Strided columns of one array, as CuPy's are."""
        self.machine.wait()
        return tuple(computed(self.machine, np.argwhere, data(self)).T)

    def take(self, indices, axis=None):
        return computed(self.machine, np.take, data(self), operand(indices), axis)

    def repeat(self, repeats, axis=None):
        self.machine.wait(2 * isinstance(repeats, ndarray))
        return computed(self.machine, np.repeat, data(self), operand(repeats), axis)

    def clip(self, min=None, max=None, out=None):
        if self.dtype.kind == "c":
            raise TypeError("Wrong type of arguments for cupy_clip")
        bounds = (None if bound is None else operand(bound) for bound in (min, max))
        return into(out, computed(self.machine, np.clip, data(self), *bounds))

    def argsort(self, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        self.machine.wait()
        return computed(self.machine, np.argsort, data(self), axis, kind="stable")


def data(array):
    """The values of an argument that has to be an array on the current GPU."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    if array.gpu != array.machine.current:
        raise ValueError(f"an array of GPU {array.gpu} is used on GPU {array.machine.current}")
    return array.host


def operand(value):
    return value if isinstance(value, Number | np.generic) else data(value)


def fresh(machine, values):
    if values.dtype.char not in "?bhilqBHILQefdFD" or not values.dtype.isnative:
        raise ValueError(f"Unsupported dtype {values.dtype}")
    machine.counts["launches"] += 1
    machine.allocate(values)
    return ndarray(machine, values)


def result(machine, values, *sources):
    """A view if `values` is one of a source. Otherwise a new array, which CuPy lays out in C order, even 0-d."""
    owner = _owner(values)
    if any(isinstance(source, np.ndarray) and _owner(source) is owner for source in sources):
        return ndarray(machine, values)
    return fresh(machine, np.require(values, requirements="COW"))


def _owner(values):
    while isinstance(values, np.ndarray) and isinstance(values.base, np.ndarray):
        values = values.base
    return values


def computed(machine, function, *args, **kwargs):
    with np.errstate(all="ignore"):  # a GPU never warns
        values = function(*args, **kwargs)
    if isinstance(values, tuple | list):
        return tuple(result(machine, part, *args) for part in values)
    return result(machine, values, *args)


def into(out, values):
    if out is None:
        return values
    np.copyto(data(out), values.host)
    return out


class Ufunc:
    """One of CuPy's elementwise functions. CuPy must have a loop for the types, with the result that NumPy gives."""

    def __init__(self, machine, name):
        self.machine, self.name = machine, name

    def __call__(self, *inputs, out=None):
        self.machine.load("NVRTC")
        values = [operand(value) for value in inputs]
        kinds = tuple(type(value) if type(value) in _PYTHON_SCALARS else np.asarray(value).dtype for value in values)
        expected = _loop_output(self.name, kinds)
        if out is None:
            answer = computed(self.machine, getattr(np, self.name), *values)
            if (actual := (answer[0] if isinstance(answer, tuple) else answer).dtype) != expected:
                raise TypeError(f"{self.name}{kinds} is {expected} in CuPy and {actual} in NumPy")
            return answer
        self.machine.counts["launches"] += 1
        with np.errstate(all="ignore"):
            getattr(np, self.name)(*values, out=data(out))
        return out

    def at(self, array, indices, values):
        if self.name not in ("add", "maximum", "minimum") or array.dtype.char not in _ATOMIC_TYPES:
            raise TypeError(f"cupy.{self.name}.at does not support {array.dtype}")
        self.machine.counts["launches"] += 1
        target, key = data(array), array._key(indices)[0]
        with np.errstate(all="ignore"):
            getattr(np, self.name).at(target, key, np.asarray(operand(values), array.dtype))
            if self.name != "add" and array.dtype == float:  # atomicMax and atomicMin call fmaxf and fminf
                target[key] = target[key].astype(np.float32)

    def reduceat(self, array, indices):
        """By differences of a running sum, with their rounding."""
        if self.name != "add" or array.ndim != 1:
            raise NotImplementedError(f"`cupy_{self.name}.reduceat` is not supported yet")
        running = np.append(0, np.cumsum(data(array)))
        return computed(self.machine, np.diff, running[np.append(data(indices), len(array))])


@cache
def _loop_output(name, kinds):
    """CuPy takes the first loop that fits. Python's scalars are weak only where no array is of a lower kind."""
    scalars = [_PYTHON_SCALARS[kind] for kind in kinds if isinstance(kind, type)]
    arrays = [{"b": 0, "i": 1, "u": 1}.get(kind.kind, 2) for kind in kinds if not isinstance(kind, type)]
    weak = scalars and arrays and max(arrays) >= max(scalars)

    def fits(kind, code):
        return np.can_cast(kind, code) or (weak and isinstance(kind, type) and np.result_type(kind(0), code) == code)

    for loop in getattr(cupy, name).types:
        takes, gives = loop.split("->")
        if len(takes) == len(kinds) and all(map(fits, kinds, takes)):
            return np.dtype(gives[0])
    raise TypeError(f"Wrong type {kinds} of arguments for cupy_{name}")


@cache
def _parameters(method):
    """The parameters after `self`, from the signature that heads the docstring of a compiled method."""
    declared = re.match(r"\S+\((.*?)\)", getattr(cupy.ndarray, method).__doc__)[1]
    arguments = ast.parse(f"def f({re.sub(r'(int|Py_ssize_t) ', '', declared)}): ...").body[0].args
    return [argument.arg for argument in arguments.args[1:]], [argument.arg for argument in arguments.kwonlyargs]


def _method(name, *, reduces):
    def call(self, *args, **kwargs):
        positional, keywords = _parameters(name)
        if unknown := set(kwargs) - {*positional, *keywords}:
            raise TypeError(f"{name}() got an unexpected keyword argument {unknown.pop()!r}")
        if reduces:  # CuPy orders some of these parameters in its own way
            args, kwargs = (), dict(zip(positional, args, strict=False)) | kwargs
        return computed(self.machine, getattr(np.ndarray, name), data(self), *args, **kwargs)

    return call


def _operator(name, order):
    def call(self, *other):
        ufunc = Ufunc(self.machine, name)
        return ufunc(*other, self) if order == "r" else ufunc(self, *other, out=self if order == "i" else None)

    return call


for _name in ("reshape", "transpose", "swapaxes", "squeeze", "diagonal", "view", "flatten"):
    setattr(ndarray, _name, _method(_name, reduces=False))
for _name in ("sum", "prod", "mean", "std", "var", "max", "min", "argmax", "argmin", "any", "all", "cumsum", "cumprod"):
    setattr(ndarray, _name, _method(_name, reduces=True))

_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "floordiv": "floor_divide"}
_BINARY |= {"mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_BINARY |= {"lshift": "left_shift", "rshift": "right_shift"}
_OTHERS = {"neg": "negative", "abs": "absolute", "invert": "invert", "eq": "equal", "ne": "not_equal"}
_OTHERS |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
for _name, _ufunc in (_BINARY | _OTHERS).items():
    for _order in ("", "r", "i") if _name in _BINARY else ("",):
        setattr(ndarray, f"__{_order}{_name}__", _operator(_ufunc, _order))
