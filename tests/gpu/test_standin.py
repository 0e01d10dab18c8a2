"""The stand-in refuses the mistakes that it is there to catch."""

import numpy as np
import pytest

from sbl_cli.devices.launch import FOLDER


def race(xp):
    xp.zeros(2)[xp.zeros(2, int)] = xp.arange(2.0)


def overlap(xp):
    values = xp.arange(4)
    values[1:] = values[:-1]


def other_gpu(xp):
    values = xp.ones(2)
    with xp.cuda.Device(1):
        values + 1


MISTAKES = {
    "a host operand": lambda xp: xp.ones(2) + np.ones(2),
    "a host operand first": lambda xp: np.ones(2) * xp.ones(2),
    "a host index": lambda xp: xp.ones(2)[np.arange(2)],
    "a device index on the host": lambda xp: np.ones(2)[xp.arange(2)],
    "a host value assigned": lambda xp: xp.ones(2).__setitem__(slice(None), np.ones(2)),
    "an implicit download": lambda xp: np.asarray(xp.ones(2)),
    "a NumPy function": lambda xp: np.concatenate([xp.ones(2)]),
    "a list for an array": lambda xp: xp.concatenate([[1.0], xp.ones(1)]),
    "a tuple of sort keys": lambda xp: xp.lexsort((xp.ones(2), xp.ones(2))),
    "a Python condition": lambda xp: xp.where(True, xp.ones(2), 0),
    "a sum as a count": lambda xp: range(xp.arange(2).sum()),
    "a sum as a shape": lambda xp: xp.zeros(xp.arange(2).sum()),
    "a keyword that only NumPy has": lambda xp: xp.ones(2).max(initial=0),
    "a function's keyword that only NumPy has": lambda xp: xp.arange(2, like=None),
    "a name that only NumPy has": lambda xp: xp.errstate,
    "a type without a loop": lambda xp: xp.floor(xp.ones(2, complex)),
    "a complex atomic sum": lambda xp: xp.add.at(xp.ones(2, complex), xp.arange(2), 1),
    "another reduceat": lambda xp: xp.maximum.reduceat(xp.ones(2), xp.arange(2)),
    "a broadcast solve": lambda xp: xp.linalg.solve(xp.eye(2)[None], xp.ones((3, 2, 1))),
    "extended precision": lambda xp: xp.asarray(np.ones(2, np.longdouble)),
    "two values for one element": race,
    "an overlapping copy": overlap,
    "an array of another GPU": other_gpu,
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused(standin, mistake):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        MISTAKES[mistake](standin)


def test_a_scattered_maximum_rounds_to_single_precision(standin):
    highest = standin.zeros(1)
    standin.maximum.at(highest, standin.zeros(1, int), standin.full(1, 0.1))
    assert highest.item() == float(np.float32(0.1))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("out[threadIdx.x + 1] = 1;", "outside"),
        ("out[0] = threadIdx.x;", "order"),
        ("if (threadIdx.x) __syncthreads();", "barrier"),
    ],
)
def test_a_faulty_kernel_is_caught(standin, body, complaint):
    code = (FOLDER / "common.cuh").read_text() + f'extern "C" __global__ void faulty(double* out) {{ {body} }}'
    with pytest.raises(AssertionError, match=complaint):
        standin.RawKernel(code, "faulty")((1,), (4,), (standin.zeros(4),))
