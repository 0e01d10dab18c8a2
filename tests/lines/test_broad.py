"""Broad lines, and what tells them from steady lines, combs and noise."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sawtooth, sosfilt

from sbl_cli import estimate
from sbl_cli.lines.evidence import broad
from sbl_cli.lines.model.cells import cells_of
from tests.lines.scenes import coloured, complete, counts, noise, problem_of, resonances, share_right, tones, wandering

N = 512


@pytest.mark.parametrize("sampling", ["complex", "real", "gaps", "uneven", "joint", "band"])
def test_a_wandering_tone_is_one_row_and_a_weak_line_keeps_its_own(sampling):
    rng, n = np.random.default_rng(0), 4096 if sampling == "band" else N
    count = 4 if sampling == "joint" else 1
    signal = 12 * wandering(rng, count, 1, n) * tones(n, 80.3) + tones(n, 150.7, 0.6)
    signal = (signal.real if sampling == "real" else signal) + noise(rng, (count, n), sampling == "real")
    kept = rng.random(n) > 0.2
    options = {"joint": {"joint": True}, "band": {"band": (50, 200)}}.get(sampling, {}) | {"fs": n}
    if sampling == "uneven":
        signal, options = signal[:, kept], {"times": np.arange(n)[kept] / n + 1e-6 * rng.random(kept.sum())}
    lines = estimate(np.where(kept, signal, np.nan) if sampling == "gaps" else signal, **options).lines
    assert list(lines["shape"]) == ["broad", "steady"] and list(lines["impure"]) == [True, False]
    assert lines["frequency"] == pytest.approx([80.3, 150.7], abs=0.3)
    assert lines["amplitude"] == pytest.approx([12, 0.6], rel=0.02, abs=0.2)
    assert 0.2 < lines["width"][0] < 5 and np.isnan(lines["width"][1])


def test_a_tone_that_wanders_slightly_is_one_row():
    rng = np.random.default_rng(1)
    result = estimate(14 * wandering(rng, 40, 0.15) * tones(N, 80.3) + noise(rng, (40, N)), spectrum=False)
    assert share_right(result, [80.3], N, 0.1) > 0.85


def test_a_noisy_oscillators_error_bars_cover_its_frequency_and_amplitude():
    rng = np.random.default_rng(2)
    phase = rng.normal(size=(100, N)).cumsum(axis=1) * np.sqrt(2 * np.pi * 0.3 / N)
    whole, lines = complete(estimate(8 * np.exp(1j * phase) * tones(N, 80.3) + noise(rng, (100, N)), fs=N), 1)
    assert whole.mean() > 0.9
    for name, truth in {"frequency": 80.3, "amplitude": 8}.items():
        assert np.mean(abs(lines[name] - truth) < 1.96 * lines[f"{name}_std"]) > 0.88, name
    assert np.median(lines["frequency_std"]) < 2 * np.sqrt(0.3 / (2 * np.pi))  # the scatter of a record's mean


@pytest.mark.parametrize(("width", "n"), [(8, 512), (16, 512), (100, 4096)])
def test_a_resonance_has_its_width_to_a_quarter(width, n):
    rng = np.random.default_rng(3)
    signals = 3 * resonances(rng, 60, width, n) * tones(n, n / 4) + noise(rng, (60, n))
    whole, lines = complete(estimate(signals, fs=n, spectrum=False), 1)
    assert whole.mean() > 0.85 and set(lines["shape"].ravel()) == {"broad"}
    assert np.median(abs(lines["width"] / width - 1)) < 0.25
    assert np.median(lines["amplitude"]) == pytest.approx(3, rel=0.15)
    assert np.mean(abs(lines["frequency"] - n / 4) < 1.96 * lines["frequency_std"]) > 0.85


def test_a_resonance_on_a_red_floor_has_a_row():
    rng = np.random.default_rng(0)
    signals = lfilter([1], [1, -0.9], 2.6 * resonances(rng, 20, 12) * tones(N, 180) + noise(rng, (20, N)))
    assert share_right(estimate(signals, spectrum=False), [180], N, 12) > 0.85


def test_a_resonance_near_the_end_of_a_short_band_has_a_row():
    rng = np.random.default_rng(0)
    signals = 4 * resonances(rng, 30, 4, 128) * tones(128, 46) + noise(rng, (30, 128))
    assert share_right(estimate(signals, spectrum=False), [46], 128, 4) > 0.85


def test_the_orders_of_a_wandering_shaft_are_a_row_each():
    rng, n, orders = np.random.default_rng(4), 2048, np.array([1, 2, 3, 11, 12, 13])
    shaft = np.unwrap(np.angle(wandering(rng, 1, 0.25, n)[0])) + 2 * np.pi * 60.3 * np.arange(n) / n
    lines = estimate(np.cos(np.outer(shaft, orders)) @ [20, 9, 4, 4, 25, 4] + rng.normal(size=n), fs=n).lines
    assert lines["frequency"] == pytest.approx(60.3 * orders, abs=1)
    assert lines["amplitude"] == pytest.approx([20, 9, 4, 4, 25, 4], rel=0.1)


def test_a_voltage_dip_gives_no_interharmonics():
    t = np.arange(2048) / 10240
    wave = 325 * np.cos(2 * np.pi * 50.02 * t) + 15 * np.cos(2 * np.pi * 150.06 * t + 1)
    dip = np.where((t > 0.05) & (t < 0.11), 0.7, 1)
    lines = estimate(wave * dip + np.random.default_rng(5).normal(0, 0.2, 2048), fs=10240).lines
    assert lines["frequency"] == pytest.approx([50.02, 150.06], abs=1)
    assert lines["amplitude"][0] == pytest.approx(325 * np.sqrt(np.mean(dip**2)), rel=0.02)


def test_the_edges_of_a_dip_are_no_steps():
    rng, t = np.random.default_rng(0), np.arange(2048) / 10240
    start, phases = rng.uniform(0.02, 0.09, (8, 1)), rng.uniform(0, 7, (8, 3))
    waves = tones(2048, 10.004 * np.array([1, 3, 5]), np.array([325, 15, 9]), phases, True)
    result = estimate(waves * np.where((t > start) & (t < start + 0.06), 0.6, 1) + rng.normal(0, 0.3, waves.shape))
    assert np.isnan(result.steps).all() and counts(result).max() <= 4


def test_a_steady_line_on_the_skirt_of_a_broad_one_keeps_its_row():
    rng = np.random.default_rng(6)
    signals = 14 * wandering(rng, 10, 0.5) * tones(N, 80.3) + tones(N, 92.6, 1.0) + noise(rng, (10, N))
    assert share_right(estimate(signals, spectrum=False), [80.3, 92.6], N, 0.3) > 0.75


def test_a_hump_too_wide_for_a_line_is_named_with_its_share_of_the_power():
    result = estimate(coloured(np.random.default_rng(7), 1, 4096, [1, -0.75j])[0])
    (low, high), share = result.noise_band[0], result.noise_share[0]
    assert not counts(result).any() and result.structured.all()
    assert 0 < low < 0.2 and 0.3 < high < 0.5 and 0.6 < share <= 1


def test_a_comb_is_lines_and_not_a_floor():
    orders = np.arange(1, 51)
    lines = estimate(sawtooth(2 * np.pi * np.arange(4096) / 950.3 + 0.4), fs=950.3).lines
    above = lines["frequency"] > 0.5
    assert lines["frequency"][above][:50] == pytest.approx(orders, abs=0.05)
    assert lines["amplitude"][above][:50] == pytest.approx(2 / np.pi / orders, rel=0.1)


def test_lines_a_few_bins_apart_on_a_hump_of_noise_are_not_swallowed_by_it():
    """As in a tide, whose constituents stand on the cusp that the weather gives them."""
    rng, bins = np.random.default_rng(8), np.array([196.7, 200, 206.1])
    clean = tones(2048, bins, np.array([8, 40, 12]), rng.uniform(0, 7, (6, 3)))
    result = estimate(clean + 3 * resonances(rng, 6, 20, 2048) * tones(2048, 201) + noise(rng, (6, 2048)), fs=2048)
    for k in range(6):
        lines = result.lines_of(k)
        assert lines["frequency"][lines["shape"] == "steady"] == pytest.approx(bins, abs=0.15)


def test_most_teeth_of_a_comb_on_a_hump_as_strong_as_they_are_keep_their_rows():
    rng, bins = np.random.default_rng(0), 200 + 3.2 * np.arange(5)
    clean = tones(1024, bins, np.array([3, 4, 9, 4, 9]), rng.uniform(0, 7, (16, 5)))
    signals = clean + 4.5 * resonances(rng, 16, 8, 1024) * tones(1024, 207) + noise(rng, (16, 1024))
    lines = estimate(signals, fs=1024, spectrum=False).lines
    assert np.sum(abs(lines["frequency"][lines["shape"] == "steady", None] - bins) < 0.3) >= 60


def test_a_line_beside_a_stronger_one_on_a_hump_of_noise_keeps_its_row():
    rng = np.random.default_rng(0)
    clean = tones(1024, np.array([199.3, 200.8]), np.array([10, 40]), rng.uniform(0, 7, (12, 2)))
    signals = clean + 2 * resonances(rng, 12, 8, 1024) * tones(1024, 201) + noise(rng, (12, 1024))
    lines = estimate(signals, fs=1024, spectrum=False).lines
    assert np.sum((lines["shape"] == "steady") & (abs(lines["frequency"] - 199.3) < 0.2)) >= 10


def test_a_random_walk_gives_no_lines():
    lines = estimate(np.random.default_rng(9).normal(size=(40, 128)).cumsum(axis=1), spectrum=False).lines
    assert len(set(lines["index"][lines["frequency"] != 0])) <= 3


@pytest.mark.parametrize("seed", range(2))
def test_no_row_has_more_than_the_data_hold_unless_it_is_unresolved(seed):
    rng, n = np.random.default_rng(seed), 128
    envelopes = np.exp(rng.normal(size=(6, 4)) @ np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, n))) * (1 + 1j))
    signals = envelopes * tones(n, rng.uniform(5, 50, (6, 1))) + 10 ** rng.uniform(-5, -1, (6, 1)) * noise(rng, (6, n))
    lines = estimate(signals, spectrum=False).lines
    rms = np.sqrt(np.mean(abs(signals) ** 2, axis=1))
    assert (lines["amplitude"] < 1.1 * rms[lines["index"]])[~lines["unresolved"]].all()
    assert set(lines["index"]) == set(range(6))


@pytest.mark.parametrize(("shape", "wander", "decay"), [("broad", 0.03, 0), ("decaying", 0, 2)])
def test_the_middle_of_a_band_is_no_baseline(shape, wander, decay):
    rng, t = np.random.default_rng(0), np.arange(20_000)
    envelope = np.exp(-decay * t / len(t))
    signal = envelope * np.cos(2 * np.pi * t / 8 + wander * rng.normal(size=len(t)).cumsum())
    lines = estimate(signal + 0.1 * rng.normal(size=len(t)), fs=400, band=(48, 52)).lines
    assert lines["shape"].tolist() == [shape] and lines["frequency"] == pytest.approx([50], abs=0.03)
    assert lines["amplitude"] == pytest.approx([np.mean(envelope**2) ** 0.5], rel=0.05)


def test_a_wandering_tone_beside_a_passband_is_not_given_its_power():
    rng = np.random.default_rng(0)
    passband = np.fft.ifft(np.fft.fft(noise(rng, (8, 4 * N))) * np.where(abs(np.fft.fftfreq(4 * N)) < 0.3, 30, 1))
    lines = estimate(passband[:, :N] + 8 * wandering(rng, 8, 1) * tones(N, 185), fs=N, spectrum=False).lines
    assert lines["amplitude"][abs(lines["frequency"] - 185) < 3] == pytest.approx([8] * 8, rel=0.1)


def test_the_amplitude_of_a_burst_is_its_rms_over_the_whole_of_a_tapered_record():
    rng, n = np.random.default_rng(0), 1024
    burst = 3 * (abs(np.arange(n) / n - 0.5) < 0.25) * tones(n, 300.3, real=True)
    steep = coloured(rng, 8, n, np.poly([0.97] * 3), True)
    lines = estimate(burst + steep + noise(rng, (8, n), True), fs=n, spectrum=False).lines
    assert lines["amplitude"][lines["frequency"] > 100].mean() == pytest.approx(3 * 0.5**0.5, rel=0.03)


def test_the_weights_at_the_edges_of_strong_bursts_settle():
    rng, n = np.random.default_rng(0), 300
    on = abs(np.arange(n) / n - rng.uniform(0.35, 0.65, (2, 12, 1))) < 0.25
    signals = 300 * on[0] * tones(n, 51.8) + 150 * on[1] * tones(n, 112.8) + noise(rng, (12, n))
    assert counts(estimate(signals[4:8], spectrum=False)).tolist() == [2] * 4


def test_a_wandering_tone_on_a_plateau_of_noise_is_not_given_its_power():
    rng, n = np.random.default_rng(9), 8192
    bins = np.fft.fftfreq(n, 1 / n)
    gain = 1 + 2 * (abs(bins - 2000) < 600) + 8 * (abs(bins - 2450) < 30)
    signal = np.fft.ifft(np.fft.fft(noise(rng, (n,))) * gain) + wandering(rng, 1, 0.7, n)[0] * tones(n, 2000.3)
    lines = estimate(signal, fs=n, spectrum=False).lines
    assert lines["amplitude"][abs(lines["frequency"] - 2000) < 5] == pytest.approx([1], rel=0.1)


def test_a_wandering_tone_is_not_given_the_power_of_a_stronger_band_beside_it():
    rng, n = np.random.default_rng(0), 2048
    band = sosfilt(butter(2, 30 / n, output="sos"), noise(rng, (12, 2 * n)))[:, n:] * tones(n, 355)
    signals = 6 * wandering(rng, 12, 1, n) * tones(n, 300) + 72 * band + noise(rng, (12, n))
    lines = estimate(signals, spectrum=False, fs=n).lines
    assert lines["amplitude"][abs(lines["frequency"] - 300) < 3] == pytest.approx([6] * 12, rel=0.1)
    assert np.sum(abs(lines["frequency"] - 355) < 8) == 12


def test_a_hump_with_a_shallow_valley_towards_zero_frequency_is_named():
    rng, n = np.random.default_rng(0), 4096
    bins = np.fft.rfftfreq(4 * n) * n
    gain = 1 + (120 + 200 * np.exp(-(((bins - 45) / 20) ** 2))) / (1 + (bins / 70) ** 6)
    result = estimate(np.fft.irfft(gain * noise(rng, (12, len(bins))))[:, :n], fs=n, spectrum=False)
    named = (result.noise_share > 0.6) & (abs(result.noise_band.mean(axis=1) - 45) < 15)
    assert (named | (counts(result) == 1)).all()


def test_the_passband_of_a_short_record_is_no_broad_row():
    rng = np.random.default_rng(0)
    signals = sosfilt(butter(6, 0.3, output="sos"), noise(rng, (40, 256), True))[:, -64:]
    lines = estimate(signals + 0.01 * noise(rng, (40, 64), True), spectrum=False).lines
    assert np.sum((lines["shape"] == "broad") & (lines["frequency"] > 0)) <= 12


@pytest.mark.parametrize("real", [True, False])
def test_a_resonance_on_a_passband_has_a_row(real):
    """The filter's edges are the only valleys beside it."""
    rng, n = np.random.default_rng(0), 8192
    passed = sosfilt(butter(8, 0.7, output="sos"), noise(rng, (4, n), real)) + 0.01 * noise(rng, (4, n), real)
    wave = 0.3 * resonances(rng, 4, 8, n) * tones(n, 1000)
    result = estimate(passed + (2 * wave.real if real else wave), spectrum=False)
    assert share_right(result, [1000], n, 4) == 1 and set(result.lines["shape"]) == {"broad"}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("n", [300, 30_001])
def test_the_spectra_of_many_humps_add_up_across_the_whole_axis(real, n):
    rng, problem = np.random.default_rng(0), problem_of(np.zeros((2, 1, n), float if real else complex))
    row, middle = np.repeat([0, 1], [30, 3]), np.append([0.0, n / 2 - 3], rng.uniform(0, n / 2, 31))
    parameters = rng.uniform([0, 0, 0, 0], [12, 0, 2, 1.1], (33, 4))
    noise, nothing = rng.uniform(1, 2, 33), np.zeros(33)
    spectra = broad.Humps(row, middle, parameters, nothing + 32, noise, *[nothing] * 5).on_axis(problem)

    axis = cells_of(problem).bins
    distance = abs((np.array([axis, -axis])[: 1 + real, None] - middle[:, None] + n / 2) % n - n / 2)
    levels = np.exp([broad.log_spectrum(parameters, np.maximum(each - 0.5, 0)) for each in distance]).sum(axis=0)
    owner = row == np.arange(2)[:, None]
    np.testing.assert_allclose(spectra.level, owner @ levels, rtol=0.05)
    np.testing.assert_allclose(spectra.ratio - 1, owner / noise @ levels, rtol=0.05, atol=1e-12)
    np.testing.assert_array_equal(spectra.subtracted, owner @ (distance <= 16).any(axis=0))
