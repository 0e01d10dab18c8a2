"""A generator's waveforms, with no noise but their rounding. The search must not chase what that leaves."""

from itertools import groupby

import numpy as np
import pytest
from scipy.signal import butter, sawtooth, sosfilt

from sbl_cli import estimate
from sbl_cli.lines import search
from sbl_cli.lines.counting import budget
from sbl_cli.lines.fitting import descent
from sbl_cli.lines.model.rounding import quantum

RATE = 44_100


def sine(n, hertz):
    return np.sin(2 * np.pi * hertz / RATE * np.arange(n))


def faded(n):
    return sine(n, 440) * np.minimum(1, np.minimum(np.arange(n), np.arange(n)[::-1]) * 10 / n)


def sixteen_bits(wave):
    return np.rint(30_000 * wave).astype("i2")


def lines(wave):
    return estimate(wave, fs=RATE, spectrum=False).lines


@pytest.mark.parametrize("wave", [faded(RATE), sixteen_bits(faded(RATE))], ids=["exact", "16 bits"])
def test_a_tone_that_fades_in_and_out_is_one_row(wave):
    assert lines(wave)["frequency"] == pytest.approx([440], abs=0.01)


@pytest.mark.parametrize(("kind", "step"), [(sixteen_bits, 1), (np.float32, 2**-24)])
@pytest.mark.parametrize("length", [100, 4000])
def test_rounding_is_read_where_the_record_is_loud(kind, step, length):
    wave = kind(np.pad(sine(length, 700), 8000))
    assert quantum(wave[None, None].astype(float)) == [step]


def test_the_rounding_of_two_notes_in_turn_gives_no_rows():
    time = np.arange(32_000) / 16_000
    wave = np.rint(1000 * np.sin(2 * np.pi * np.where(time < time[-1] / 2, 440, 660) * time + 0.3))
    assert estimate(wave, fs=16_000, spectrum=False).lines["frequency"] == pytest.approx([440, 660], abs=0.1)


def test_a_line_under_one_step_stays_where_low_pass_noise_dithers_it():
    rng, n = np.random.default_rng(0), 1024
    rumble = sosfilt(butter(6, 0.08, output="sos"), rng.normal(0, 20, (12, 2 * n)))[:, n:]
    found = estimate(np.rint(rumble + 0.15 * np.cos(2 * np.pi * 0.37 * np.arange(n))), spectrum=False).lines
    assert np.sum(abs(found["frequency"] - 0.37) < 1 / n) == 12


def test_the_rounding_of_eight_bits_gives_no_broad_rows():
    assert lines(np.rint(100 * sine(RATE, 997.3)))["frequency"] == pytest.approx([997.3])


def test_lines_under_one_step_stay_where_together_they_are_more_than_rounding():
    found = lines(sixteen_bits(abs(sine(RATE, 50.1))))
    assert set(found["shape"]) == {"steady"} and np.sum(found["amplitude"] < 0.8) > 200


def test_hundreds_of_steady_harmonics_are_never_fitted_with_more_than_a_few_drifts(monkeypatch):
    """Neither as a comb, nor where bumps of the floor turn out to be more of them."""
    sizes, evaluate = [], descent.evaluate

    def checked(problem, lines, *rest):
        sizes.append(lines.shape[1])
        assert lines.shape[1] <= 128 or np.sum(~np.isnan(lines[..., 2:])) < 20
        return evaluate(problem, lines, *rest)

    monkeypatch.setattr(descent, "evaluate", checked)
    monkeypatch.setattr(search, "_MOST_ROUNDS", 1)
    lines(sawtooth(2 * np.pi * 333.3 / RATE * np.arange(RATE), 0.5).astype("f4"))
    assert max(sizes) > 600


def test_a_crowd_that_is_fitted_to_humps_in_a_long_record_gets_few_steps(monkeypatch):
    steps, evaluate = [], descent.evaluate
    monkeypatch.setattr(descent, "evaluate", lambda *terms: steps.append(terms[1].shape[1]) or evaluate(*terms))
    time = np.arange(2**16) / RATE
    phase = 2 * np.pi * (330 * time + 0.4 * np.sin(35 * time)) * np.arange(1, 9)[:, None]
    lines(np.sin(phase).sum(axis=0) * (time > 0.4) * (time < 1.1) + np.random.default_rng(0).normal(0, 0.3, len(time)))
    assert 0 < max(len(list(run)) for size, run in groupby(steps) if size > 48) <= 3 * (budget.DEAR_STEPS + 1)


def test_the_narrow_residual_of_a_clean_pulse_has_no_loud_stretch():
    pulse = np.exp(-(np.linspace(-4, 4, 6000) ** 2)) * sine(6000, 1000.3)
    assert estimate(pulse, spectrum=False).outliers == [0]


@pytest.mark.parametrize("kind", [np.float64, np.float32, sixteen_bits])
def test_tones_that_leave_only_rounding_need_no_spectrum(kind):
    wave = kind((0.6 + 0.3 * sine(4410, 33)) * sine(4410, 1050))
    quick, full = (estimate(wave, fs=RATE, spectrum=spectrum) for spectrum in (False, True))
    assert quick.iterations == [0]
    assert quick.lines["frequency"] == pytest.approx([1017, 1050, 1083]) == full.lines["frequency"]
