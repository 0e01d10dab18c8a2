import os
import signal

import numpy as np
import pytest


def heed_ctrl_c():
    """A shell starts background jobs, as the tests may be, with Ctrl-C ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class LongRun:
    """A run of several chunks, which a test can hold at any of them.

    A chunk's records are more than a pipe holds, so a run whose output is not read waits there, with that chunk saved.
    """

    CHUNK, COUNT = 2048, 4 * 2048 + 100
    OPTIONS = ("long.npy", "--json", "--max-iter", 2, "--oversample", 2)

    def __init__(self, sbl):
        self.sbl = sbl
        self.save(seed=0)

    def save(self, seed):
        """Mostly noise, which is quick to analyse, with a line in every 16th signal and one signal that fails."""
        signals = np.random.default_rng(seed).normal(size=(self.COUNT, 128)).view(complex)
        signals[::16] += 3 * np.exp(0.7j * np.arange(64))
        signals[5, 5] = np.inf
        np.save(self.sbl.folder / "long.npy", signals)

    def __call__(self, *options, status=1, **more):
        return self.sbl("estimate", *self.OPTIONS, *options, status=status, **more)

    def held_at(self, chunk, *options):
        """The process, as it prints that chunk, and what it has printed."""
        process = self.sbl.start("estimate", *self.OPTIONS, *options, start_new_session=True, preexec_fn=heed_ctrl_c)
        printed = [process.stdout.readline() for _ in range(chunk * self.CHUNK + 1)]
        assert printed[-1], process.stderr.read()
        return process, "".join(printed)

    def stopped_at(self, chunk, *options, by=signal.SIGKILL):
        """Ctrl-C goes to the whole group, as from a terminal. The pipes close only once every worker has ended."""
        process, _ = self.held_at(chunk, *options)
        (os.killpg if by == signal.SIGINT else os.kill)(process.pid, by)
        _, stderr = process.communicate(timeout=120)
        assert "Traceback" not in stderr
        return process.returncode, stderr


@pytest.fixture
def long_run(sbl):
    return LongRun(sbl)
