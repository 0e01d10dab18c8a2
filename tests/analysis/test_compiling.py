"""Which runs load the compiled kernels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.scenes import spread
from sbl_cli import devices
from sbl_cli.analysis import chunk as analysis
from sbl_cli.analysis.signals import Signals
from sbl_cli.devices.tuning import weighed
from sbl_cli.settings import Settings
from tests.spectrum.signals import tones


@pytest.mark.parametrize(
    ("n", "snapshots", "workload", "expected"),
    [
        (64, 1, 100_000, False),
        (64, 1, 200_000, True),
        (64, 50, 200_000, False),
        (256, 1, 100_000, True),
        (4096, 1, 50_000, False),
        (4096, 1, 70_000, True),
    ],
)
def test_kernels_load_sooner_where_they_save_more(n, snapshots, workload, expected):
    signals = Signals(samples=tones(np.arange(n), count=1, snapshots=snapshots))
    in_em, in_search = compiled_in_stages(signals, Settings(max_iter=1, joint=snapshots > 1), workload)
    assert in_em == {expected} and in_search == {expected and n == 64}


def compiled_in_stages(signals, settings, workload):
    seen = set(), set()

    def note(iteration):
        seen[not iteration].add(devices.compiled())

    analysis.analyse(signals, settings, workload=workload, on_iteration=note)
    return seen


def test_the_search_of_a_long_signal_is_compiled_once_it_is_more_than_lines_in_white_noise():
    walk = np.random.default_rng(0).normal(size=(1, 1, 1024)).cumsum(axis=2) + np.cos(np.arange(1024))
    assert True in compiled_in_stages(Signals(samples=walk), Settings(), 200_000)[1]


@pytest.mark.parametrize(("workload", "worth"), [(100_000, 1.7), (200_000, 0.35)])
def test_a_weighing_ends_with_its_block(workload, worth):
    with devices.tuned(workload=workload, threads=1):
        before = devices.compiled()
        with weighed(worth):
            assert devices.compiled() != before
        assert devices.compiled() == before


def test_progress_is_reported_during_the_line_fit_too():
    heard = []
    analysis.analyse(Signals(samples=spread(1, 64, 3).signals[:, None]), Settings(), on_iteration=heard.append)
    assert heard[0] > 0 and heard[-2:] == [0, 0]


def test_a_large_run_on_plain_lines_without_the_spectrum_loads_no_compiler():
    """Loading Numba would take longer than all of its work."""
    script = """if True:
        import sys, sbl_cli
        from benchmarks.scenes import spread
        sbl_cli.estimate(spread(4, 65536, 3).signals, spectrum=False)
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
