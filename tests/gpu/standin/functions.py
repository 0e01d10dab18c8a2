"""CuPy's functions, each with the rules that its source has beyond NumPy's. A function not named here is refused."""

import cupyx
import numpy as np

from tests.gpu.standin.array import computed, data, fresh, ndarray, operand, result

# CuPy calls the method of the same name, so the first argument has to be an array.
METHODS = {"sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all", "cumsum", "cumprod", "clip", "take"}
METHODS |= {"repeat", "nonzero", "argsort", "swapaxes", "reshape", "ravel", "diagonal"}

# As NumPy's, given an array first. The values say how often the host waits.
PLAIN = dict.fromkeys(["zeros_like", "ones_like", "full_like", "broadcast_to", "moveaxis", "roll", "tile", "flip"], 0)
PLAIN |= dict.fromkeys(["tril", "triu", "take_along_axis", "nan_to_num", "angle", "diff", "median", "sinc"], 0)
PLAIN |= dict.fromkeys(["fft.fftshift", "fft.ifftshift", "count_nonzero", "outer", "expand_dims"], 0)
PLAIN |= {"flatnonzero": 1, "sort": 1, "unique": 2}

CREATORS = {"zeros", "ones", "eye", "arange", "linspace"}
TRANSFORMS = {"fft.fft", "fft.ifft", "fft.rfft", "fft.irfft"}


def plain(machine, function, waits, first, *args, **kwargs):
    machine.wait(waits)
    args = (_argument(value) for value in args)
    return computed(machine, function, data(first), *args, **{key: _argument(value) for key, value in kwargs.items()})


def _argument(value):
    return data(value) if isinstance(value, ndarray | np.ndarray) else value


def create(machine, function, *args, **kwargs):
    if any(isinstance(value, ndarray) for value in (*args, *kwargs.values())):
        raise TypeError(f"{function.__name__} takes numbers on the host")
    return computed(machine, function, *args, **kwargs)


def transform(machine, function, values, n=None, axis=-1, norm=None):
    machine.load("cuFFT")
    if not data(values).size:
        raise RuntimeError("CUFFT_INVALID_SIZE")
    return computed(machine, function, data(values), n, axis, norm)


def _poisoned(machine, shape, dtype):
    """So that reading what was never written shows."""
    poison = {"f": np.nan, "c": complex(np.nan, np.nan), "i": -99}.get(np.dtype(dtype).kind, 1)
    return fresh(machine, np.full(shape, poison, dtype))


def empty(machine, shape, dtype=float):
    return _poisoned(machine, shape, dtype)


def empty_like(machine, prototype, dtype=None):
    return _poisoned(machine, data(prototype).shape, dtype or prototype.dtype)


def full(machine, shape, fill_value, dtype=None):
    return computed(machine, np.full, shape, operand(fill_value), dtype)


def asarray(machine, values, dtype=None):
    if isinstance(values, ndarray):
        return values if dtype is None else values.astype(dtype, copy=False)
    values = np.array(values, dtype)
    machine.counts["bytes up"] += values.nbytes
    machine.counts["uploads"] += 1
    return fresh(machine, values)


def ascontiguousarray(machine, values, dtype=None):
    return result(machine, np.ascontiguousarray(data(values), dtype), values.host)


def concatenate(machine, arrays, axis=0):
    return computed(machine, np.concatenate, [data(array) for array in arrays], axis)


def stack(machine, arrays, axis=0):
    return computed(machine, np.stack, [data(array) for array in arrays], axis)


def where(machine, condition, x, y):
    return computed(machine, np.where, data(condition), operand(x), operand(y))


def matmul(machine, left, right):
    return ndarray.__matmul__(left, right)


def einsum(machine, subscripts, *operands):
    machine.load("cuBLAS")
    return computed(machine, np.einsum, subscripts, *map(data, operands))


def searchsorted(machine, ordered, values, side="left"):
    return computed(machine, np.searchsorted, data(ordered), operand(values), side)


def lexsort(machine, keys):
    if data(keys).ndim != 2:
        raise NotImplementedError("lexsort takes one two-dimensional array of keys")
    return plain(machine, np.lexsort, 1, keys)


def bincount(machine, x, weights=None, minlength=None):
    machine.wait(2)
    weights = None if weights is None or not x.size else data(weights)  # without input, the result is of integers
    return computed(machine, np.bincount, data(x), weights, minlength or 0)


def inv(machine, matrices):
    return _each_matrix(machine, np.linalg.inv, matrices)


def cholesky(machine, matrices):
    return _each_matrix(machine, np.linalg.cholesky, matrices)


def slogdet(machine, matrices):
    machine.load("cuSOLVER")
    return computed(machine, lambda stack: tuple(np.linalg.slogdet(stack)), data(matrices))


def solve(machine, matrices, sides):
    if sides.ndim > 1 and matrices.shape[:-1] != sides.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K) for multidimensional b")
    return _each_matrix(machine, np.linalg.solve, matrices, sides)


def qr(machine, matrices, mode="reduced"):
    machine.load("cuSOLVER")
    return computed(machine, np.linalg.qr, data(matrices), mode)


def _each_matrix(machine, function, *stacks):
    """Unless told to, CuPy does not wait for the status of a factorisation, and a failed one is not a number."""
    machine.load("cuSOLVER")
    checks = cupyx.geterr()["linalg"] == "raise"
    machine.wait(checks)
    stacks = [data(stack) for stack in stacks]
    try:
        return computed(machine, function, *stacks)
    except np.linalg.LinAlgError:
        if checks:
            raise
        out = np.full(stacks[-1].shape, np.nan, np.result_type(*stacks))
    for index in np.ndindex(stacks[0].shape[:-2]):
        try:
            out[index] = function(*(stack[index] for stack in stacks))
        except np.linalg.LinAlgError:
            continue
    return fresh(machine, out)


SPECIAL = {
    function.__name__: function
    for function in (empty, empty_like, full, asarray, ascontiguousarray, concatenate, stack, where, matmul, einsum)
}
SPECIAL |= {function.__name__: function for function in (searchsorted, lexsort, bincount)}
SPECIAL |= {f"linalg.{function.__name__}": function for function in (inv, cholesky, slogdet, solve, qr)}
