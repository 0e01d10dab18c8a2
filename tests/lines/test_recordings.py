"""The real recordings in sample_data/."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from sbl_cli import estimate

SAMPLES = Path(__file__).parents[2] / "sample_data"


def test_polar_motion_has_the_annual_and_chandler_wobbles():
    lines = estimate(SAMPLES / "polar_motion.h5", spectrum=False).lines
    strong = (lines["amplitude"] > 0.03) & (abs(lines["frequency"]) > 1e-3)
    *chandler, annual = 1 / lines["frequency"][strong]
    assert annual == pytest.approx(365.25, abs=1)
    assert chandler and chandler == pytest.approx([433] * len(chandler), abs=8)
    assert lines["shape"][strong].tolist() == ["broad", "steady"]  # a resonance, and the seasons
    assert lines["amplitude"][strong].max() < 0.2 and len(strong) < 20


def test_the_chandler_wobble_is_one_row_in_any_long_stretch():
    with h5py.File(SAMPLES / "polar_motion.h5") as file:
        stretches = np.stack([file["pole"][first : first + 2600] for first in range(0, 320, 40)])
    lines = estimate(stretches, fs=0.2, spectrum=False).lines
    assert lines["shape"][abs(lines["frequency"] - 1 / 425) < 2e-4].tolist() == ["broad"] * 8


def test_carbon_dioxide_has_its_seasons_over_a_trend():
    lines = estimate(SAMPLES / "mauna_loa_co2.csv", column="co2", fs=52.1775, spectrum=False).lines
    for frequency, amplitude in {0: 340, 1: 2.8, 2: 0.76}.items():
        assert lines["amplitude"][abs(lines["frequency"] - frequency) < 0.003] == pytest.approx([amplitude], rel=0.1)
    assert len(lines["frequency"]) < 10
