from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbl_cli
from benchmarks.machines import ORDERS, crossing, followed, run_up, shares
from sbl_cli import plots
from sbl_cli.relations.rows import Rows
from sbl_cli.relations.tracks import DROPOUT, Tracker
from sbl_cli.results.track_table import track_table

MAINS = Path(__file__).parents[3] / "shared/data/mains.wav"


def table(frames):
    """From each frame's (bins, amplitude) pairs."""
    index, bins, amplitude = np.array([(k, *line) for k, lines in enumerate(frames) for line in sorted(lines)]).T
    lines = {"index": index, "frequency": bins, "amplitude": amplitude, "amplitude_std": 0.02 * amplitude}
    return Rows.of(lines | {"frequency_std": 0.02 + 0 * bins}, 1, 0), index.astype(int)


def linked(frames):
    return Tracker(1).link(*table(frames), np.arange(len(frames))).tolist()


def test_a_track_outlasts_a_short_dropout_and_not_a_long_one():
    tone = [[(10, 1)]] * 4
    assert linked(tone + [[]] * DROPOUT + tone) == [0] * 8
    assert linked(tone + [[]] * (DROPOUT + 1) + tone) == [0] * 4 + [1] * 4


def test_level_decides_between_two_lines_that_are_equally_near():
    assert linked([[(10, 1)]] * 3 + [[(9.9, 0.05), (10.1, 1)]]) == [0, 0, 0, 1, 0]
    assert linked([[(10, 1)]] * 3 + [[(9.9, 1), (10.1, 0.05)]]) == [0, 0, 0, 0, 1]


def test_a_line_elsewhere_is_another_track():
    assert linked([[(10, 1)]] * 3 + [[(13, 1)]]) == [0, 0, 0, 1]


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(seed=st.integers(0, 99), size=st.integers(1, 30))
def test_numbers_do_not_depend_on_chunks_and_are_never_twice_in_a_frame(seed, size):
    rng = np.random.default_rng(seed)
    rows, index = table([[(rng.uniform(0, 6), rng.lognormal()) for _ in range(rng.integers(1, 5))] for _ in range(40)])
    frames, tracker, parts = np.arange(40) % 25, Tracker(0.5), []
    for first in range(0, 40, size):
        own = (index >= first) & (index < first + size)
        parts.append(tracker.link(rows.take(own), index[own] - first, frames[first : first + size]))
    whole = Tracker(0.5).link(rows, index, frames)
    np.testing.assert_array_equal(np.concatenate(parts), whole)
    assert len(set(zip(index, whole, strict=True))) == len(whole)
    assert whole[index < 25].max() < whole[index >= 25].min()  # the next row of a recording starts afresh


@pytest.mark.parametrize(("frame", "steady"), [(64, 0.2), (128, 0.25), (512, 0.2)])
def test_crossing_sweeps_and_a_steady_line_each_keep_a_track(frame, steady):
    scene = crossing(np.random.default_rng(2), steady=steady)
    assert shares(scene, sbl_cli.estimate(scene.samples, frame=frame, spectrum=False)).min() >= 0.9


def test_vibrato_is_one_track():
    time = np.arange(128 * 60) / 128
    samples = np.cos(2 * np.pi * 30 * time + 60 * np.sin(time / 3)) + np.random.default_rng(0).normal(0, 0.3, len(time))
    assert sbl_cli.estimate(samples, frame=128, spectrum=False).tracks["frames"].max() >= 57


def test_a_run_up_gives_each_order_a_track_and_its_level_against_speed():
    scene = run_up(np.random.default_rng(0))
    result = sbl_cli.estimate(scene.samples, fs=scene.rate, start=40_960, samples=16_384, frame=1024, harmonics=True)
    assert shares(scene, result, clear=True).tolist() == [1] * len(ORDERS)
    for order, rows, amplitude in zip(ORDERS, followed(scene, result), scene.amplitude, strict=True):
        assert result.tracks["order"][result.lines["track"][rows[0]]] == order
        assert result.lines["amplitude"][rows] == pytest.approx(amplitude[result.start + 512], abs=0.03)
    assert result.distortion["fundamental"] == pytest.approx(scene.frequency[0, result.start + 512], abs=0.02)
    assert "order 23" in track_table(result)
    assert any("speed" in axes.get_xlabel() for axes in plots.draw(result).axes)


def test_the_table_of_a_framed_run_is_its_tracks(sbl, tmp_path):
    samples = np.cos(0.2 * np.pi * np.arange(640)) + np.random.default_rng(0).normal(0, 0.01, 640)
    samples[320:] += 0.1 * np.cos(0.6 * np.pi * np.arange(320))
    np.save(tmp_path / "x.npy", samples)
    title, _, *rows = sbl("estimate", "x.npy", "--fs", 64, "--frame", 64).stdout.splitlines()
    assert title.endswith("10 frames of 64 real samples, 2 tracks")
    values = np.array([row.split()[:5] + row.split()[-1:] for row in rows], float)
    assert values == pytest.approx(np.array([[0, 0, 9, 10, 6.4, 0], [1, 5, 9, 5, 19.2, -20]]), abs=0.2)


@pytest.mark.skipif(not MAINS.exists(), reason="needs the mains recording")
def test_the_mains_and_its_third_harmonic_are_one_track_each():
    tracks = sbl_cli.estimate(MAINS, frame=400, samples=24_000, spectrum=False).tracks
    assert {50, 150} <= set(np.rint(tracks["frequency"][tracks["frames"] == 60]))
