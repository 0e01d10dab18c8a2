from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbl_cli.readers import Selection, from_array
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.request import Request
from sbl_cli.settings import Part, Settings

MAINS = Path(__file__).parents[3] / "shared/data/mains.wav"


@settings(derandomize=True, deadline=None, database=None)
@given(
    rows=st.integers(1, 4),
    start=st.integers(0, 50),
    frame=st.integers(8, 20),
    hop=st.integers(1, 100),
    chunk=st.integers(1, 500),
    joint=st.booleans(),
)
def test_chunks_hold_every_whole_frame_once_and_in_order(rows, start, frame, hop, chunk, joint):
    record = np.random.default_rng(0).normal(size=(rows, 300))
    request = Request(Settings(joint=joint), Selection(axis=1), Part(start=start, frame=frame, hop=hop), None)
    plan = Plan(from_array(record, request.selection), request)
    groups = [record] if joint else record[:, None]
    expected = [group[:, first : first + frame] for group in groups for first in range(start, 301 - frame, hop)]
    np.testing.assert_array_equal(np.concatenate([signals.samples for _, signals in plan.chunks(chunk)]), expected)


def test_frames_follow_a_line_that_moves(sbl, tmp_path):
    steps = np.repeat([10.0, 20.0, 30.0], 64)
    noise = np.random.default_rng(0).normal(scale=0.01, size=192)
    np.save(tmp_path / "x.npy", np.r_[np.zeros(10), np.cos(2 * np.pi * steps * np.arange(192) / 100) + noise, 0])
    records = sbl.records("x.npy", "--fs", 100, "--start", 10, "--frame", 64)
    assert [(record["start"], record["time"], record["samples"]) for record in records] == [
        (10, 0.1, 64),
        (74, 0.74, 64),
        (138, 1.38, 64),
    ]
    assert [line["frequency"] for record in records for line in record["lines"]] == pytest.approx(
        [10, 20, 30], abs=0.01
    )


@pytest.mark.skipif(not MAINS.exists(), reason="needs the mains recording")
def test_the_mains_frequency_wanders(sbl):
    records = sbl.records(MAINS, "--frame", 800, "--hop", 4000, "--no-spectrum")
    hum = [max(record["lines"], key=lambda line: line["amplitude"])["frequency"] for record in records]
    assert (min(hum), max(hum)) == pytest.approx((49.97, 50.04), abs=0.015)
