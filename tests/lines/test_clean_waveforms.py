"""A generator's waveforms, with no noise but their rounding. The search must not chase what that leaves."""

import numpy as np
import pytest
from scipy.signal import sawtooth

from sbl_cli import estimate
from sbl_cli.lines import search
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


def test_the_narrow_residual_of_a_clean_pulse_has_no_loud_stretch():
    pulse = np.exp(-(np.linspace(-4, 4, 6000) ** 2)) * sine(6000, 1000.3)
    assert estimate(pulse, spectrum=False).outliers == [0]


@pytest.mark.parametrize("kind", [np.float64, np.float32, sixteen_bits])
def test_tones_that_leave_only_rounding_need_no_spectrum(kind):
    wave = kind((0.6 + 0.3 * sine(4410, 33)) * sine(4410, 1050))
    quick, full = (estimate(wave, fs=RATE, spectrum=spectrum) for spectrum in (False, True))
    assert quick.iterations == [0]
    assert quick.lines["frequency"] == pytest.approx([1017, 1050, 1083]) == full.lines["frequency"]
