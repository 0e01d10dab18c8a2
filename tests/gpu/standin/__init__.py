"""A strict stand-in for CuPy, which computes with NumPy and runs CUDA kernels on the host.

It offers only what the installed CuPy has, with its signatures and types, and refuses what CuPy refuses. It also
refuses what CuPy would let pass unnoticed: an array on the wrong side or the wrong GPU, an index out of range, and
writes that race. Where CuPy's answer differs from NumPy's, it gives CuPy's.
"""

from tests.gpu.standin.machine import Machine
from tests.gpu.standin.namespace import module

__all__ = ["Machine", "module"]
