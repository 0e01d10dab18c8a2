from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbl_cli import estimate
from sbl_cli.results import table as tables
from sbl_cli.results.table import table, with_error
from sbl_cli.results.track_table import track_table


@pytest.mark.parametrize(
    ("value", "std", "shown"),
    [
        (0.100312, 0.00091, ("0.10031", "0.00091")),
        (100_000_123.4004, 0.012, ("100000123.400", "0.012")),
        (1.3312e-21, 5.1e-23, ("1.331e-21", "5.1e-23")),
        (-0.0001, 0.3, ("0.00", "0.30")),
        (0.125, 0.0, ("0.125", "0")),
    ],
)
def test_digits_suit_the_error_bar(value, std, shown):
    assert with_error(value, std) == shown


@settings(derandomize=True, database=None)
@given(st.floats(-1e100, 1e100), st.floats(1e-100, 1e100))
def test_rounding_loses_little_beside_the_error_bar(value, std):
    assert abs(float(with_error(value, std)[0]) - value) <= max(std / 10, abs(value) * 1e-13)


def test_doubtful_lines_are_marked_and_the_marks_explained(tones):
    result = estimate(tones())
    flags = {"unresolved": np.array([True, False]), "impure": np.array([False, True])}
    shaped = result.lines | flags | {"shape": np.array(["steady", "broad"])}
    for lines, mark in (shaped, "broad"), ({name: shaped[name] for name in shaped.keys() - {"shape"}}, "impure"):
        *_, first, second, key, other_key = table(replace(result, lines=lines)).splitlines()
        assert (first.split()[-1], second.split()[-1]) == ("unresolved", mark)
        assert (key.split(":")[0], other_key.split(":")[0]) == ("unresolved", mark)


def test_slow_lines_get_a_period(tones):
    assert "period (s)" not in table(estimate(tones(), fs=1000))
    assert "period (s)" in table(estimate(tones(), fs=0.001))


def test_a_long_table_says_what_it_leaves_out(tones, monkeypatch):
    monkeypatch.setattr(tables, "MOST_SIGNALS", 2)
    *_, last_row, ending = table(estimate(tones(count=5))).splitlines()
    assert last_row.split()[0] == "1"
    assert "3 more signals" in ending


def test_a_real_weight_keeps_its_sign():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(32, 80))
    _, heading, row = table(estimate(random.normal(-3 * atoms[:, 11], 0.01), dictionary=atoms)).splitlines()
    assert heading.split()[:2] == ["atom", "weight"]
    assert [float(word) for word in row.split()[:2]] == pytest.approx([11, -3], abs=0.01)


def test_snapshots_are_counted_and_share_no_phase(tones):
    title, heading, *_ = table(estimate(tones(count=5), joint=True)).splitlines()
    assert "× 5 snapshots" in title
    assert "RMS amplitude" in heading
    assert "phase" not in heading


def test_a_growing_line_has_no_q():
    growing = np.exp((0.01 + 0.5j) * np.arange(64))
    text = table(estimate(growing + np.random.default_rng(0).normal(0, 0.01, 64), damped=True))
    assert "-0.01" in text or "-0.0099" in text
    assert "nan" not in text


def test_families_at_radio_frequencies_are_named_by_their_fundamentals():
    phases = np.outer([0.031, 0.062, 0.093, 0.047, 0.094 * 1.5, 0.235], 2 * np.pi * np.arange(2048))
    samples = np.cos(phases).sum(axis=0) + np.random.default_rng(0).normal(0, 1e-4, 2048)
    text = table(estimate(samples, fs=1e9, harmonics=True))
    assert "3.1e+07" in text and "4.7e+07" in text and "carrier" not in text


def test_tracks_at_uneven_times_have_the_digits_that_their_frames_resolve():
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 1e7, 300))
    samples = np.cos(2 * np.pi * 3.21e-6 * times) + random.normal(0, 0.01, 300)
    assert "0.00000321" in track_table(estimate(samples, times=times, frame=100, band=(0, 1e-5)))
