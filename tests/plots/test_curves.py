"""The heights of what is drawn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal as reference

import sbl_cli
from sbl_cli.plots import curves, windows


def peak(curve, frequency, within):
    return curve.amplitude[abs(curve.frequency - frequency) < within].max()


@pytest.mark.parametrize("window", [None, "hann", "flattop"])
@pytest.mark.parametrize("model", ["complex", "real", "gaps", "band", "snapshots"])
def test_a_tone_stands_at_its_amplitude_in_both_curves(model, window):
    length, random = 4000 if model == "band" else 200, np.random.default_rng(0)
    rows = 3 * np.exp(2j * np.pi * (0.1234 * np.arange(length) + random.random((4, 1))))
    rows += 0.05 * random.normal(size=(4, 2 * length)).view(complex)
    samples = {"snapshots": rows, "real": rows[0].real, "band": rows[0].real}.get(model, rows[0])
    if model == "gaps":
        samples[random.random(length) < 0.3] = np.nan
    result = sbl_cli.estimate(samples, fs=10, band=(1.2, 1.3) if model == "band" else None, joint=model == "snapshots")
    assert peak(curves.fourier_curve(result, 0, window), 1.234, 10 / length) == pytest.approx(3, rel=0.02)
    assert peak(curves.sbl_curve(result, 0), 1.234, 10 / length) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("samples", "frequency"), [(np.full(64, 2.0), 0), (2 * (-1 + 0j) ** np.arange(64), -0.5)])
def test_a_line_at_the_end_of_the_axis_is_neither_doubled_nor_halved(samples, frequency):
    result = sbl_cli.estimate(samples)
    assert peak(curves.sbl_curve(result, 0), frequency, 0.01) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("real", [False, True])
def test_the_noise_floor_runs_through_the_fft_of_noise(real):
    noise = np.random.default_rng(0).normal(size=2000)
    result = sbl_cli.estimate(noise if real else noise.view(complex))
    floor, fft = curves.noise_curve(result, 0, (0, 0.5)), curves.fourier_curve(result, 0, None)
    assert np.median(floor.amplitude) == pytest.approx(np.sqrt(np.mean(fft.amplitude**2)), rel=0.05)


def test_uneven_times_get_the_lomb_scargle_periodogram():
    random = np.random.default_rng(0)
    times = random.uniform(0, 80, 80)
    samples = 15 + 2 * np.cos(2 * np.pi * 0.31 * times) + 0.3 * random.normal(size=80)
    curve = curves.fourier_curve(sbl_cli.estimate(samples, times=times + 1e6, band=(0.05, 1)), 0, None)
    power = reference.lombscargle(times, samples - samples.mean(), 2 * np.pi * curve.frequency)
    assert curve.label.startswith("Lomb-Scargle")
    np.testing.assert_allclose(curve.amplitude, np.sqrt(4 * power / 80), atol=1e-6)


def test_a_decaying_lines_shape_meets_its_fft():
    samples = np.exp((2j * np.pi * 0.2 - 0.03) * np.arange(256)) + 1e-4 * np.random.default_rng(0).normal(size=256)
    result = sbl_cli.estimate(samples, damped=True)
    frequency, amplitude = curves.line_shapes(result, result.lines)
    fft = curves.fourier_curve(result, 0, None)
    np.testing.assert_allclose(amplitude, np.interp(frequency, fft.frequency, fft.amplitude), rtol=0.03)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "blackmanharris", "flattop"])
def test_windows_are_the_standard_ones(name):
    np.testing.assert_allclose(windows.taper(name, np.arange(50) / 50), reference.get_window(name, 50), atol=1e-12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(length=st.integers(1, 300_000), low=st.floats(-0.1, 0.9), width=st.floats(1e-3, 1.2))
def test_thinning_keeps_the_extremes_in_view_and_few_points(length, low, width):
    x, y = np.linspace(0, 1, length), np.random.default_rng(length).normal(size=length)
    kept, shown = curves.thinned(x, y, (low, low + width)), y[(x >= low) & (x <= low + width)]
    assert len(kept) < 6010
    assert not len(shown) or (y[kept].max() >= shown.max() and y[kept].min() <= shown.min())
