"""The imaginary computer: its driver, libraries and memory, and a count of what it has been asked to do."""

import weakref
from collections import Counter
from dataclasses import dataclass, field

from cupy.cuda.memory import OutOfMemoryError


@dataclass
class Machine:
    """status: the CUDA error that counting the GPUs gives. missing: a library that cannot be loaded.

    hidden: bytes of `memory` that are reported as free but cannot be had, as when another program takes them.
    """

    driver: int = 13000
    runtime: int = 13000
    gpus: int = 2
    capability: tuple = (9, 0)
    status: int = 0
    missing: str | None = None
    memory: int = 8 << 30
    hidden: int = 0
    pool_limit: int = 0

    current: int = 0
    used: int = 0
    peak: int = 0
    counts: Counter = field(default_factory=Counter)

    def allocate(self, buffer):
        """Hold the bytes of a NumPy array for as long as it or any view of it lives."""
        if self.used + buffer.nbytes > (self.pool_limit or self.memory - self.hidden):
            self.counts["refusals"] += 1
            raise OutOfMemoryError(buffer.nbytes, self.used)
        self.used += buffer.nbytes
        self.peak = max(self.peak, self.used)
        self.counts[f"arrays on {self.current}"] += 1
        weakref.finalize(buffer, self._free, buffer.nbytes)

    def _free(self, size):
        self.used -= size

    def load(self, library):
        if library == self.missing:
            raise ImportError(f'Failure finding "lib{library.lower()}.so"\n  listdir(...)')

    def wait(self, times=1):
        """The host waits for the device."""
        self.counts["waits"] += times
