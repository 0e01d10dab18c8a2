"""Clean signals, whose table has one right answer."""

import numpy as np
import pytest

from sbl_cli import estimate
from tests.lines.scenes import noise, tones


def check(result, frequency, amplitude, rtol=1e-6):
    np.testing.assert_allclose(result.lines["frequency"], frequency, rtol=rtol, atol=1e-9)
    np.testing.assert_allclose(result.lines["amplitude"], amplitude, rtol=100 * rtol)
    assert not result.lines["impure"].any() and not result.structured.any()


def test_two_cosines_are_two_rows_at_full_amplitude():
    t = np.arange(1000) / 1000
    check(estimate(np.cos(2 * np.pi * 10 * t) + np.cos(2 * np.pi * 20 * t), fs=1000), [10, 20], [1, 1])


def test_three_cosines_half_a_bin_apart():
    t = np.arange(524) / 100
    signal = sum(np.cos(2 * np.pi * f * t) for f in (12, 12.1, 12.2)) + np.random.default_rng(0).normal(0, 1e-4, 524)
    check(estimate(signal, fs=100), [12, 12.1, 12.2], [1, 1, 1], rtol=1e-5)


@pytest.mark.parametrize("n", [64, 1000])
@pytest.mark.parametrize(("frequency", "dtype"), [(-0.2, np.complex64), (0.125, np.complex128), (0.49, np.complex64)])
def test_a_noiseless_tone_is_one_line(frequency, dtype, n):
    check(estimate(tones(n, frequency * n).astype(dtype)), [frequency], [1])


@pytest.mark.parametrize("dtype", [float, complex])
def test_all_ones_is_a_line_at_zero_and_all_zeros_is_none(dtype):
    check(estimate(np.ones(64, dtype)), [0], [1])
    silence = estimate(np.zeros(64, dtype))
    check(silence, [], [])
    assert silence.noise_variance == 0 and silence.converged


def test_phase_is_at_the_first_sample_analysed():
    result = estimate(np.cos(2 * np.pi * 0.1 * np.arange(200) + 0.7), start=13)
    assert result.lines["phase"] == pytest.approx([2.585], abs=1e-3)


@pytest.mark.parametrize("n", [63, 64])
def test_offset_and_alternation_are_lines_at_the_edges(n):
    result = estimate(-3 + 2 * (-1.0) ** np.arange(n) + tones(n, 9.3, real=True))
    check(result, [0, 9.3 / n, 0.5], [3, 1, 2])
    assert abs(result.lines["phase"]) == pytest.approx([np.pi, 0, 0], abs=1e-6)


@pytest.mark.parametrize("bins", [0.2, 0.5, 0.9, 31.1, 31.5, 31.8])
@pytest.mark.parametrize("phase", [0, 1, 2])
def test_a_cosine_within_a_bin_of_either_edge(bins, phase):
    signal = tones(64, bins, 1, phase, real=True) + np.random.default_rng(1).normal(0, 1e-6, 64)
    check(estimate(signal), [bins / 64], [1], rtol=1e-4)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("apart", [1.3, 40])
def test_a_line_100_db_below_its_neighbour(real, apart):
    signal = tones(512, [60.2, 60.2 + apart], np.array([1, 1e-5]), real=real)
    result = estimate(signal + 1e-7 * noise(np.random.default_rng(2), (512,), real))
    check(result, np.array([60.2, 60.2 + apart]) / 512, [1, 1e-5], rtol=1e-4)


ROUNDINGS = {
    "counts": lambda x: np.rint(1000 * x) / 1024,
    "8 bits": lambda x: np.rint(100 * x) / 128,
    "truncated": lambda x: np.floor(30000 * x) / 32768,
    "4 decimals": lambda x: x.round(4),
    "volts": lambda x: np.rint(90 * x) * 0.0123,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("frequency", [0.05, 0.1234])
def test_rounding_gives_no_crowd_of_small_lines(rounding, frequency):
    signal = ROUNDINGS[rounding](tones(2000, frequency * 2000, 1, 0.3, real=True))
    assert estimate(signal).lines["frequency"] == pytest.approx([frequency], abs=1e-6)


def test_a_line_under_one_step_is_found_where_noise_dithers_the_rounding():
    signal = tones(4096, [300.3, 900.7], np.array([1000, 0.2]), real=True) + np.random.default_rng(3).normal(size=4096)
    assert estimate(np.rint(signal)).lines["frequency"] * 4096 == pytest.approx([300.3, 900.7], abs=0.3)


@pytest.mark.parametrize("scale", [1e-21, 1e12, 1e-200, 1e150])
def test_lines_do_not_depend_on_the_units(scale):
    signals = tones(64, [6.4, 12.8, 13.44]) + 0.3 * noise(np.random.default_rng(4), (20, 64))
    plain, scaled = estimate(signals).lines, estimate(signals * scale).lines
    assert list(plain.pop("shape")) == list(scaled["shape"])
    for name, column in plain.items():
        np.testing.assert_allclose(scaled[name] / (scale if "amplitude" in name else 1), column, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_shifting_or_mirroring_a_signal_moves_its_lines_with_it(seed):
    rng = np.random.default_rng(seed)
    signal = tones(64, rng.uniform(-20, 20) + np.array([0, 0.8, 7]), 1, rng.uniform(0, 6, 3)) + 0.1 * noise(rng, (64,))
    plain = estimate(signal).lines["frequency"]
    shift = 0.5 - plain[:2].mean()  # so that the close pair straddles the ends of the axis
    shifted = estimate(signal * np.exp(2j * np.pi * shift * np.arange(64))).lines["frequency"]
    np.testing.assert_allclose(np.sort((plain + shift + 0.5) % 1 - 0.5), shifted, atol=5e-5)
    np.testing.assert_allclose(-estimate(signal.conj()).lines["frequency"][::-1], plain, atol=5e-5)
