"""Where arrays live. The algorithms are written once, over the namespace of their input."""

from sbl_cli.devices.arrays import Array, namespace, to_host
from sbl_cli.devices.compiling import formula, jit
from sbl_cli.devices.fourier import fast_length, fft, ifft, irfft, rfft
from sbl_cli.devices.leaves import leaf
from sbl_cli.devices.tuning import compiled, cores, tuned

__all__ = [
    "Array",
    "compiled",
    "cores",
    "fast_length",
    "fft",
    "formula",
    "ifft",
    "irfft",
    "jit",
    "leaf",
    "namespace",
    "rfft",
    "to_host",
    "tuned",
]
