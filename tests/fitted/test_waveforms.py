"""The fit against the noiseless signal, for every shape of line and kind of record."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sbl_cli

NOISE = 0.05
SHARED = Path(__file__).parents[3] / "shared" / "data"


def noisy(clean, seed=0):
    draws = np.random.default_rng(seed).normal(scale=NOISE, size=(2, *clean.shape))
    return clean + (draws[0] if np.isrealobj(clean) else (draws[0] + 1j * draws[1]) / 2**0.5)


def error(fit, clean):
    """RMS, in units of the noise."""
    return np.sqrt(np.mean(abs(fit - clean) ** 2)) / NOISE


def wandering(n, frequency=0.2, seed=1):
    speed = np.cumsum(np.random.default_rng(seed).normal(size=n)) / n**0.5
    return np.exp(2j * np.pi * np.cumsum(frequency + 2 * speed / n))


def resonance(n, half_width, seed=2):
    from scipy.signal import lfilter

    pole = np.exp(2j * np.pi * 0.2 - 2 * np.pi * half_width)
    drive = np.random.default_rng(seed).normal(size=6 * n).view(complex) * np.sqrt((1 - abs(pole) ** 2) / 2)
    return lfilter([1], [1, -pole], drive)[-n:]


K = np.arange(2000)
SHAPES = {
    "steady": np.exp(2j * np.pi * 0.123 * K + 1j),
    "decaying": np.exp(2j * np.pi * 0.123 * K - K / 500 + 1j),
    "drifting": np.exp(2j * np.pi * (0.123 * K + 2e-6 * K**2) + 1j),
    "broad": wandering(2000, 0.123),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("band", [None, (100, 170)])
def test_each_shape_is_rebuilt(shape, real, band):
    clean = SHAPES[shape].real if real else SHAPES[shape]
    other = 0.5 * np.cos(2 * np.pi * 0.3 * K)
    result = sbl_cli.estimate(noisy(clean + other), fs=1000, band=band)
    assert shape in result.lines["shape"]
    # A band's filter drops 2.4% at each end, where a broad line can only be continued.
    part = slice(50, -50) if band and shape == "broad" else slice(None)
    assert error(result.fit[part], (clean if band else clean + other)[part]) < (0.35 if shape == "broad" else 0.15)


def test_a_gap_in_tones_on_a_ramp_is_filled():
    k = np.arange(1000)
    clean = np.cos(0.3 * k) + 0.4 * np.cos(1.1 * k + 1) + k / 500 - 1
    samples = noisy(clean)
    samples[400:500] = np.nan
    result = sbl_cli.estimate(samples)
    assert error(result.fit[400:500], clean[400:500]) < 0.4
    np.testing.assert_allclose(result.fit + result.residual, samples, atol=1e-12)


def test_steps_belong_to_the_fit():
    clean = np.cos(0.3 * K) + 2.0 * (K >= 700)
    samples = noisy(clean)
    samples[1000:1400] = np.nan
    result = sbl_cli.estimate(samples)
    assert result.steps[0, 0] == 700
    assert abs(result.fit - clean).max() < NOISE


def test_a_ringing_starts_at_its_onset():
    clean = np.where(K >= 300, np.exp(-(K - 300) / 200) * np.cos(0.5 * (K - 300)), 0)
    assert error(sbl_cli.estimate(noisy(clean), damped=True).fit, clean) < 0.2


@pytest.mark.parametrize("half_width", [0.0005, 0.006])
def test_a_resonance_is_taken_out_with_its_skirts(half_width):
    clean = resonance(8000, half_width).real
    result = sbl_cli.estimate(noisy(clean))
    assert "broad" in result.lines["shape"]
    # The far skirts of the wider one are the floor that it stands on, and so stay in the residual.
    floor = result.processes["noise"].max() * len(clean) ** 0.5 / 2
    assert error(result.fit, clean) < (1 if half_width < 0.001 else floor / NOISE) < 4


def test_a_bump_of_the_floor_has_a_waveform_at_uneven_times():
    places = np.sort(np.random.default_rng(0).choice(2000, 900, replace=False))
    clean, times = resonance(8000, 0.006).real[places], places + np.random.default_rng(1).uniform(0, 0.02, 900)
    result = sbl_cli.estimate(noisy(clean), times=times, band=(0.1, 0.3))
    assert error(result.fit, clean) < error(0, clean) / 2


def test_uneven_times_in_any_order():
    times = np.random.default_rng(3).uniform(50, 350, 300)
    clean = np.cos(2 * np.pi * 0.21 * times + 1) + times / 200
    result = sbl_cli.estimate(noisy(clean), times=times)
    assert error(result.fit, clean) < 0.35
    assert error(result.predict(times - times.min()).fit, clean) < 0.35


@pytest.mark.parametrize("joint", [False, True])
def test_rows_keep_their_own_waveforms(joint):
    clean = np.array([[1], [0.5j], [-2]]) * (wandering(1000) + 0.5 * np.exp(-1j * K[:1000]))
    assert error(sbl_cli.estimate(noisy(clean), joint=joint).fit, clean) < 0.4


def test_a_row_that_is_dropped_leaves_the_fit():
    clean = np.cos(0.3 * K)
    result = sbl_cli.estimate(noisy(clean + wandering(2000).real))
    kept = result.lines["shape"] != "broad"
    result = replace(result, lines={name: column[kept] for name, column in result.lines.items()})
    assert error(result.fit, clean) < 0.1


def test_95_percent_bands_cover():
    rng, k = np.random.default_rng(4), np.arange(384)
    frequency = rng.uniform(0.05, 0.2, (150, 1))
    clean = sum(np.cos(2 * np.pi * (frequency + gap) * k + rng.uniform(0, 7, (150, 1))) for gap in (0, 0.005, 0.2))
    samples = noisy(clean)
    found = sbl_cli.estimate(samples[:, :256]).predict(start=0, samples=384)
    for part in (slice(256), slice(256, None)):
        assert 0.9 < np.mean((abs(found.fit - clean) < 1.96 * found.std)[:, part]) < 0.99
        assert 0.9 < np.mean((abs(found.fit - samples) < 1.96 * found.sample_std)[:, part]) < 0.99


def test_a_broad_line_fades_and_its_band_covers():
    clean = np.array([resonance(1500, 0.002, seed).real for seed in range(16)])
    found = sbl_cli.estimate(noisy(clean[:, :1000])).predict(samples=500)
    assert error(found.fit[:, :10], clean[:, 1000:1010]) < 0.7 * error(0, clean)
    assert np.median(found.fit[:, 400:].std(axis=1)) < 0.1 * clean.std()
    assert 0.9 < np.mean(abs(found.fit - clean[:, 1000:]) < 1.96 * found.std) < 0.99


def test_a_format_1_result_predicts():
    result = sbl_cli.load_result(Path(__file__).parents[1] / "results" / "format-1.h5")
    found = result.predict(start=0)
    np.testing.assert_allclose(found.fit, result.fit, atol=1e-9)
    assert np.nanmean(abs(result.residual) ** 2) == pytest.approx(result.noise_variance.mean(), rel=0.3)
    assert (found.std > 0).all()


def test_a_result_prints_saves_and_plots(tmp_path):
    result = sbl_cli.estimate(noisy(SHAPES["broad"]), spectrum=False)
    assert "broad" in str(result) and "±" in result._repr_html_()
    marked = replace(result, header=replace(result.header, source="<b>"))
    assert "<b>" not in marked._repr_html_()
    result.save(tmp_path / "r.h5")
    np.testing.assert_array_equal(sbl_cli.load_result(tmp_path / "r.h5").fit, result.fit)
    (tmp_path / "mine.h5").write_text("mine")
    with pytest.raises(sbl_cli.SblError, match="not a result"):
        result.save(tmp_path / "mine.h5")
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the recordings")
def test_mains_hum_is_removed():
    import soundfile

    hum = soundfile.read(SHARED / "mains.wav", 48_000)[0]
    assert error(sbl_cli.estimate(noisy(hum - hum.mean())).fit, hum - hum.mean()) < 0.1


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the recordings")
def test_a_month_of_tide_is_predicted():
    from scipy.io import loadmat

    height = loadmat(SHARED / "honolulu_tide.mat")["h"].ravel().astype(float)
    assert np.std(sbl_cli.estimate(height[:6480]).predict(samples=720).fit - height[6480:7200]) < 30


def test_a_fundamental_takes_the_hum_and_nothing_else():
    turn = wandering(4000, 0.05)
    hum, rest = (turn + 0.3 * turn**3).real, 0.5 + 0.4 * np.cos(0.7 * np.arange(4000))
    assert error(sbl_cli.estimate(noisy(hum + rest), fundamental=0.05).fit, hum) < 0.35
