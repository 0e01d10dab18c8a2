"""Zooming into a band: first the narrowed samples, then the estimates in the record's own terms."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbl_cli
from sbl_cli.analysis.band import narrow, narrowed_length
from sbl_cli.analysis.band.narrowing import MOST_WHOLE
from sbl_cli.errors import InputError, UsageError

UNIT_RATE = {"sample_rate": 1.0, "centre_frequency": 0.0}
BANDS = {
    "complex": (False, (-0.2, -0.198)),
    "complex at Nyquist": (False, (0.498, 0.5)),
    "real": (True, (0.2, 0.202)),
    "real near zero": (True, (0.0, 0.002)),
    "real near Nyquist": (True, (0.498, 0.5)),
}
every_band = pytest.mark.parametrize(("real", "band"), BANDS.values(), ids=BANDS)


def tone(frequency, length, *, real=False, phase=0.7, decay=0.0):
    n = np.arange(length)
    wave = np.exp(2j * np.pi * (frequency * n % 1) + 1j * phase - decay * n)
    return wave.real if real else wave


def noise(shape, *, real=False):
    values = np.random.default_rng(0).normal(size=(2, *np.atleast_1d(shape)))
    return values[0] if real else (values[0] + 1j * values[1]) / np.sqrt(2)


def narrowed(signal, band):
    rows = np.atleast_2d(signal)[:, None]
    return narrow(lambda part: rows[..., part], rows.shape[-1], band=band, **UNIT_RATE)


def expected(signals, frequency, *, decay=0.0):
    """What `tone` should have become."""
    zoom = signals.zoom
    times = zoom.delay + np.arange(signals.samples.shape[-1]) / signals.sample_rate
    exponent = (2j * np.pi * (frequency - signals.centre_frequency) - decay) * times + 1j * (0.7 - zoom.turn)
    wave = zoom.line_gain * np.exp(exponent)
    return wave if np.iscomplexobj(signals.samples) else wave.real


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    length=st.integers(8, 60_000),
    real=st.booleans(),
    width=st.floats(-5, -0.31).map(lambda exponent: 10**exponent),
    place=st.floats(0, 1),
    where=st.floats(0, 1),
    fall=st.floats(0, 5),
)
def test_a_sinusoid_in_the_band_stays_exactly_one(length, real, width, place, where, fall):
    least = 0 if real else -0.5
    low = least + place * (0.5 - width - least)
    band, frequency = (low, low + width), low + where * width
    signals = narrowed(tone(frequency, length, real=real, decay=fall / length), band)
    assert signals.samples.shape[-1] == narrowed_length(length, band=band, real=real, **UNIT_RATE)
    np.testing.assert_allclose(signals.samples[0, 0], expected(signals, frequency, decay=fall / length), atol=1e-8)


@every_band
def test_content_outside_the_guard_is_rejected_by_180_db(real, band):
    length = 50_021
    frequencies = np.append(np.linspace(0.013, 0.487, 20), [band[0] - 400 / length, band[1] + 400 / length])
    frequencies = abs(frequencies - np.rint(frequencies)) if real else frequencies
    outside = [f for f in frequencies if not band[0] - 399 / length < f < band[1] + 399 / length]
    signals = narrowed([tone(f, length, real=real) for f in outside], band)
    assert abs(signals.samples).max() < 1e-9


@every_band
def test_white_noise_stays_white_at_the_stated_variance(real, band):
    signals = narrowed(noise((150, 20_000), real=real), band)
    power = np.mean(abs(np.fft.fft(signals.samples[:, 0], norm="ortho")) ** 2, axis=0) / signals.zoom.noise_gain
    assert power.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose([part.mean() for part in np.array_split(power, 10)], 1, atol=0.07)


@pytest.mark.parametrize("length", [10**5, 10**7, 10**10])
def test_the_narrowed_length_is_set_by_the_bins_in_the_band(length):
    assert narrowed_length(length, band=(0.1, 0.1 + 200 / length), real=False, **UNIT_RATE) == 512


def test_the_filter_costs_under_six_percent_of_the_record():
    signals = narrowed(noise(100_000), (0.1, 0.101))
    assert 0.94 < signals.samples.shape[-1] / signals.sample_rate / 100_000 < 1


def test_a_long_record_streams_in_bounded_memory():
    period = tone(1 / 8, 1 << 20)

    def read(part):
        return period[None, None, part.start % 8 :][..., : part.stop - part.start].copy()

    tracemalloc.start()
    signals = narrow(read, 50_000_000, band=(0.125 - 1e-6, 0.125 + 2e-6), **UNIT_RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the record is 800 MB
    np.testing.assert_allclose(signals.samples[0, 0], expected(signals, 0.125), atol=1e-7)
    assert pickle.loads(pickle.dumps(signals.zoom)) == signals.zoom


@pytest.mark.parametrize("where", [0, 777, 30_000, 59_000])
def test_a_dropout_becomes_a_gap_and_spoils_no_other_sample(where):
    signal = tone(0.1005, 60_000) + 1e3 * tone(0.3, 60_000)
    signal[where : where + 50] = np.nan
    signals = narrowed(signal, (0.1, 0.101))
    present = ~np.isnan(signals.samples[0, 0])
    assert present.mean() > 0.92
    np.testing.assert_allclose(signals.samples[0, 0, present], expected(signals, 0.1005)[present], atol=1e-6)


def test_scattered_gaps_in_a_very_long_record_are_refused():
    signal = noise(MOST_WHOLE + 1, real=True)
    signal[::100] = np.nan
    with pytest.raises(InputError, match=r"gaps.*--samples"):
        narrowed(signal, (0.1, 0.101))


@pytest.mark.parametrize(
    ("band", "real", "error"),
    [((0.2, 0.1), False, UsageError), ((0, np.inf), True, UsageError), ((-0.1, 0.1), True, InputError)]
    + [(band, False, InputError) for band in [(0.4, 0.6), (30, 45), (0.5, 0.50001)]],
)
def test_a_band_outside_the_range_is_refused(band, real, error):
    with pytest.raises(error, match="--band"):
        narrowed_length(10_000, band=band, real=real, **UNIT_RATE)


@every_band
def test_lines_at_the_edges_keep_amplitude_and_phase_beside_a_tone_120_db_stronger(real, band):
    length, rate = 100_000, 250.0
    inside = np.array([band[0] + 3 / length, band[1] - 3 / length])
    signal = tone(inside[0], length, real=real) + 0.5 * tone(inside[1], length, real=real, phase=-2)
    signal += 1e6 * tone(0.3, length, real=real) + 0.1 * noise(length, real=real)
    result = sbl_cli.estimate(signal, fs=rate, band=(band[0] * rate, band[1] * rate))
    np.testing.assert_allclose(result.lines["frequency"], inside * rate, atol=0.01 * rate / length, rtol=0)
    np.testing.assert_allclose(result.lines["amplitude"], [1, 0.5], atol=0.003)
    np.testing.assert_allclose(result.lines["phase"], [0.7, -2], atol=0.01)
    assert result.noise_variance[0] == pytest.approx(0.01, rel=0.25)
    assert np.median(result.floor) == pytest.approx(0.01, rel=0.25)
    assert band[0] - 1e-9 <= result.frequency[0] / rate < result.frequency[-1] / rate <= band[1] + 1e-9


@every_band
def test_a_band_reports_what_the_whole_record_does(real, band):
    signal = tone(np.mean(band), 8000, real=real) + 0.5 * noise(8000, real=real)
    whole, zoomed = (sbl_cli.estimate(signal, band=b, noise_variance=0.25) for b in (None, band))
    assert zoomed.noise_variance[0] == pytest.approx(0.25)
    assert zoomed.lines["snr_db"] == pytest.approx(whole.lines["snr_db"], abs=0.5)
    for name in ("frequency", "amplitude", "phase"):
        assert zoomed.lines[f"{name}_std"] == pytest.approx(whole.lines[f"{name}_std"], rel=0.15)
        assert zoomed.lines[name] == pytest.approx(whole.lines[name], abs=2 * whole.lines[f"{name}_std"][0])
    near = abs(zoomed.frequency - np.mean(band)) < 1 / 8000
    middle = np.exp(2j * np.pi * (zoomed.frequency[near] - np.mean(band)) * 4000)
    assert zoomed.spectrum[0, near] @ middle * (1 + real) == pytest.approx(np.exp(0.7j), abs=0.1)


def test_a_decaying_line_is_referred_to_the_first_sample_of_the_record():
    signal = tone(0.201, 50_000, real=True, decay=1e-4) + 0.01 * noise(50_000, real=True)
    lines = sbl_cli.estimate(signal, band=(0.2, 0.202), damped=True).lines
    np.testing.assert_allclose([lines["amplitude"], lines["phase"], lines["decay"]], [[1], [0.7], [1e-4]], rtol=0.005)


def test_rows_with_scattered_gaps_or_bad_samples_leave_the_others_alone():
    signals = tone(0.105, 2000) + 0.1 * noise((3, 2000))
    signals[1, ::10], signals[2, 900] = np.nan, np.inf
    result, alone = (sbl_cli.estimate(rows, band=(0.1, 0.11)) for rows in (signals, signals[0]))
    assert list(result.failures) == [2]
    np.testing.assert_allclose(result.lines["amplitude"], [1, 1], atol=0.01)
    np.testing.assert_allclose(result.lines["phase"], [0.7, 0.7], atol=0.02)
    assert result.lines["frequency"][0] == pytest.approx(alone.lines["frequency"][0], abs=1e-10)


def test_the_command_finds_weak_lines_beside_a_far_stronger_background(sbl, tmp_path):
    length, rate = 65_536, 2048
    rumble = np.fft.irfft(np.fft.rfft(noise(2 * length, real=True))[: 2 * length * 15 // rate], 2 * length)[:length]
    signal = 2e-19 * rumble / rumble.std() + 1e-22 * noise(length, real=True)[::-1]
    np.save(tmp_path / "strain.npy", signal + 1e-21 * tone(36.2 / rate, length, real=True))
    (record,) = sbl.records("strain.npy", "--fs", rate, "--band", 30, 45)
    (line,) = record["lines"]
    assert (record["samples"], record["sample_rate"]) == (length, rate)
    np.testing.assert_allclose([line["frequency"], line["amplitude"], line["phase"]], [36.2, 1e-21, 0.7], rtol=0.005)


@pytest.mark.parametrize("bins", [20.3, 200.3])
def test_a_far_stronger_tone_within_the_guard_is_fitted_and_cropped(bins):
    signal = tone(0.2019, 100_000) + 1e6 * tone(0.202 + bins / 100_000, 100_000) + 0.1 * noise(100_000)
    lines = sbl_cli.estimate(signal, band=(0.2, 0.202)).lines
    np.testing.assert_allclose([lines["amplitude"], lines["phase"]], [[1], [0.7]], atol=0.003)
