"""Which runs load the compiled kernels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.scenes import spread
from sbl_cli import devices
from sbl_cli.analysis import chunk as analysis
from sbl_cli.analysis import stages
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
def test_kernels_load_sooner_where_they_save_more_and_for_both_stages(n, snapshots, workload, expected, monkeypatch):
    seen, find_lines = [], stages.find_lines

    def note(_iteration=None):
        seen.append(devices.compiled())

    monkeypatch.setattr(stages, "find_lines", lambda *args, **options: note() or find_lines(*args, **options))
    signals = Signals(samples=tones(np.arange(n), count=1, snapshots=snapshots))
    analysis.analyse(signals, Settings(max_iter=1, joint=snapshots > 1), workload=workload, on_iteration=note)
    assert len(seen) > 1 and set(seen) == {expected}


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
