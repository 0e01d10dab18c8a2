"""`cupy.RawKernel` on the host: the CUDA source is compiled as C++, and run in two orders that have to agree."""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.gpu.standin.array import data

COMPILER = shlex.split(os.environ.get("CXX", "c++"))

_TYPES = {"Index": np.int64, "double": np.float64, "double2": np.complex128}
_GUARD, _GUARD_BYTE = 4096, 0xFF  # as a double, these bytes are not a number


class RawKernel:
    def __init__(self, machine, code, name):
        self.machine, self.code, self.name = machine, code, name

    def __call__(self, grid, block, args):
        self.machine.load("NVRTC")
        self.machine.counts.update(["launches", f"kernel {self.name}"])
        (blocks,), (threads,) = grid, block
        if not (isinstance(args, tuple) and 0 < blocks < 2**31 and 0 < threads <= 1024):
            raise ValueError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        run, parameters = _built(self.code, self.name)
        values = [_passed(value, *parameter) for value, parameter in zip(args, parameters, strict=True)]
        forwards, backwards = (_execute(run, blocks, threads, order, values) for order in (False, True))
        for value, one, other, (const, _, star, name) in zip(values, forwards, backwards, parameters, strict=True):
            if star and not const:
                assert one.tobytes() == other.tobytes(), f"`{name}` depends on the order of {self.name}'s threads"
                value[...] = one


def _passed(value, const, kind, star, name):
    """CuPy checks none of this, and the kernel would read nonsense."""
    value = data(value) if star else np.asarray(value)
    if value.dtype != _TYPES[kind] or not value.flags.c_contiguous or not (star or value.ndim == 0):
        raise TypeError(f"`{name}` is not a contiguous {kind}{star}")
    return value


def _execute(run, blocks, threads, backwards, values):
    """Run on copies of the arguments, each between two guards, and return the copies."""
    buffers = [np.full(value.nbytes + 2 * _GUARD, _GUARD_BYTE, np.uint8) for value in values]
    copies = [b[_GUARD:-_GUARD].view(v.dtype).reshape(v.shape) for b, v in zip(buffers, values, strict=True)]
    for copy, value in zip(copies, values, strict=True):
        copy[...] = value
    pointers = (ctypes.c_void_p * len(values))(*(buffer.ctypes.data + _GUARD for buffer in buffers))
    assert run(blocks, threads, backwards, pointers), "not every thread reached a barrier"
    intact = all(min(buffer[:_GUARD].min(), buffer[-_GUARD:].min()) == _GUARD_BYTE for buffer in buffers)
    assert intact, "a kernel wrote outside its arrays"
    return copies


@cache
def _built(code, name):
    helpers, kernel = code.split(f'extern "C" __global__ void {name}(')
    parameters = re.findall(r"(const )?(\w+)(\*?) (\w+)", kernel.split(")")[0])
    arguments = ", ".join(
        f"({kind}*)a[{number}]" if star else f"*({kind}*)a[{number}]"
        for number, (_, kind, star, _) in enumerate(parameters)
    )
    body = kernel.replace("return;", "co_return;").rstrip().removesuffix("}")
    program = f"""{Path(__file__).with_name("host.hpp").read_text()}{helpers}
        static Thread {name}({body} co_return; }}
        extern "C" int run(unsigned blocks, unsigned threads, int backwards, void** a) {{
            return run_grid(blocks, threads, backwards, [a] {{ return {name}({arguments}); }});
        }}"""
    # The commands that a test starts share its folder, so that each kernel is compiled once.
    library = Path(os.environ["STANDIN_BUILD"], f"{hashlib.sha256(program.encode()).hexdigest()}.so")
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            draft = Path(folder, library.name)
            command = [*COMPILER, "-std=c++20", "-O1", "-shared", "-fPIC", "-x", "c++", "-", "-o", draft]
            subprocess.run(command, input=program, text=True, check=True)
            draft.replace(library)
    return ctypes.CDLL(str(library)).run, parameters
