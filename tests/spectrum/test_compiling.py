"""Which runs load the compiled kernels."""

import numpy as np
import pytest

from sbl_cli import devices
from tests.spectrum.signals import batch_of, solve, tones


@pytest.mark.parametrize(
    ("n", "snapshots", "workload", "expected"),
    [
        (64, 1, 100_000, False),
        (64, 1, 200_000, True),
        (64, 50, 200_000, False),
        (256, 1, 100_000, True),
        (4096, 1, 200_000, False),
        (4096, 1, 500_000, True),
    ],
)
def test_kernels_load_sooner_where_they_save_more(n, snapshots, workload, expected):
    batch, seen = batch_of(tones(np.arange(n), count=1, snapshots=snapshots)), []
    with devices.tuned(workload=workload, threads=1):
        before = devices.compiled()
        solve(batch, max_iter=1, on_iteration=lambda _: seen.append(devices.compiled()))
        assert devices.compiled() == before
    assert seen == [expected]
