"""What each kind of result looks like."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sbl_cli
from sbl_cli import plots
from sbl_cli.plots.spectrogram import spectrogram

POLAR_MOTION = Path(__file__).parents[2] / "sample_data" / "polar_motion.h5"


def drawn(axes, label):
    """The points of the curve or the markers whose label starts so."""
    (artist,) = (artist for artist in [*axes.lines, *axes.containers] if artist.get_label().startswith(label))
    return np.array((artist[0] if isinstance(artist, tuple) else artist).get_data(), float)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.fixture(scope="module")
def tones():
    return sbl_cli.estimate(sbl_cli.simulate(snr=20, seed=1))


@pytest.fixture(scope="module")
def wandering():
    time = np.arange(8000) / 400
    phase = 2 * np.pi * (50 * time + 0.003 * time**2 / 2)
    signal = np.cos(phase) + 0.1 * np.cos(3 * phase) + 0.01 * np.random.default_rng(0).normal(size=len(time))
    return sbl_cli.estimate(signal, fs=400, frame=400)


@pytest.mark.parametrize(("snr", "share"), [(10, 0.9), (0, 0.5)])
def test_the_sbl_peak_is_within_2_db_of_its_truth_marker(snr, share):
    result = sbl_cli.estimate(sbl_cli.simulate(snr=snr, count=21, seed=2))
    errors = []
    for index in range(result.count):
        axes = plots.draw(result, index=index).axes[0]
        frequency, level = drawn(axes, "SBL")
        errors.append(level[abs(frequency - 0.1) < 1 / 64].max() - drawn(axes, "truth")[1, 0])
    assert np.quantile(np.abs(errors), share) < 2


def test_the_classic_figure_has_its_limits_units_and_legend(tones):
    figure = plots.draw(tones, xlim=(0, 0.5), ylim=(-60, 10))
    (axes,) = figure.axes
    assert (axes.get_xlim(), axes.get_ylim()) == ((0, 0.5), (-60, 10))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("frequency (cycles/sample)", "amplitude (dB)")
    assert {"FFT / N", "noise floor", "truth", "lines, ±1σ"} < set(legend(figure))
    np.testing.assert_allclose(
        drawn(axes, "lines"), [tones.lines["frequency"], 20 * np.log10(tones.lines["amplitude"])]
    )


def test_flagged_lines_have_their_own_markers(tones):
    flags = {"unresolved": np.array([False, True, False]), "impure": np.array([False, False, True])}
    axes = plots.draw(replace(tones, lines=tones.lines | flags)).axes[0]
    marked = [drawn(axes, label)[0, 0] for label in ("lines", "unresolved", "not pure")]
    assert marked == list(tones.lines["frequency"])


def test_the_two_wobbles_of_the_pole_are_seen_apart_with_their_periods():
    axes = plots.draw(sbl_cli.estimate(POLAR_MOTION)).axes[-1]
    low, high = axes.get_xlim()
    assert low < 1 / 433 < 1 / 365.25 < high < low + 20 * (1 / 365.25 - 1 / 433)
    assert any(text.get_text().startswith("365") and text.get_text().endswith("days") for text in axes.texts)
    assert "width or sweep" not in legend(axes.figure)


def test_a_width_is_in_the_legend_only_where_its_bar_can_be_seen(tones):
    result = replace(tones, lines=tones.lines | {"width": np.array([0.002, np.nan, np.nan])})
    assert "width or sweep" in legend(plots.draw(result, xlim=(0.09, 0.11)))
    for xlim in [(0, 0.5), (0.19, 0.22)]:
        assert "width or sweep" not in legend(plots.draw(result, xlim=xlim))


def test_a_real_signal_is_drawn_one_sided():
    axes = plots.draw(sbl_cli.estimate(sbl_cli.simulate([5, 45], fs=100, real=True, snr=20, seed=1))).axes[0]
    assert (axes.get_xlim(), axes.get_xlabel()) == ((0, 50), "frequency (Hz)")


def test_frames_show_a_drift_far_below_one_bin(wandering):
    whole, track = plots.draw(wandering).axes[:2]
    assert len(whole.images) == 1
    time, frequency = drawn(track, "strongest")
    np.testing.assert_allclose(frequency, 50 + 0.003 * time, atol=0.003)
    assert np.ptp(frequency) > 0.5 * np.ptp(track.get_ylim())


def test_a_huge_batchs_image_is_small_and_keeps_one_signals_peak(tones):
    samples = 1e-3 * np.random.default_rng(0).normal(size=(30_000, 1, 128)).view(complex)
    samples[12_345] += np.exp(2j * np.pi * 0.25 * np.arange(64))
    image = spectrogram(replace(tones, samples=samples), 0, 30_000, (-0.5, 0.5), "hann")
    row, column = np.unravel_index(image.level.argmax(), image.level.shape)
    assert max(image.level.shape) <= 400
    assert image.high == pytest.approx(0, abs=0.1)
    assert (row / len(image.level), column / image.level.shape[1]) == pytest.approx((12_345 / 30_000, 0.75), abs=0.01)


def test_a_dictionarys_significant_atoms_are_marked():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(40, 100))
    result = sbl_cli.estimate(2 * atoms[:, 7] - atoms[:, 60] + 0.01 * random.normal(size=40), dictionary=atoms)
    np.testing.assert_allclose(drawn(plots.draw(result).axes[0], "significant"), [[7, 60], [2, 1]], atol=0.02)


def odd_results():
    batch = sbl_cli.simulate(snr=20, count=3, seed=1).signal
    spoilt = np.where([[False], [True], [False]], np.nan, batch)
    times = np.random.default_rng(0).uniform(0, 64, 64)
    return {
        "all zeros": (np.zeros((2, 32)), {}),
        "noiseless": (np.ones((2, 32), complex), {}),
        "no lines": (np.random.default_rng(0).normal(size=(2, 32)), {}),
        "tiny units": (1e-21 * batch, {}),
        "no spectrum": (batch, {"spectrum": False}),
        "frames with no spectrum": (batch[0], {"spectrum": False, "frame": 32}),
        "frames of several rows": (batch, {"frame": 32}),
        "a failed row": (spoilt, {}),
        "a band under one grid step": (batch, {"band": (0.1001, 0.1002)}),
        "uneven": (batch, {"times": times}),
        "uneven with no spectrum": (batch, {"times": times, "spectrum": False}),
        "dictionary with no spectrum": (batch, {"dictionary": np.fft.fft(np.eye(64)), "spectrum": False}),
        "dictionary": (batch, {"dictionary": np.fft.fft(np.eye(64))}),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", odd_results())
def test_odd_results_draw_with_finite_limits_and_no_warning(case):
    samples, options = odd_results()[case]
    result = sbl_cli.estimate(samples, **options)
    for index in (None, 1):
        figure = plots.draw(result, index=index)
        plots.save(figure, io.BytesIO(), "svg")
        assert all(np.isfinite([axes.get_xlim(), axes.get_ylim()]).all() for axes in figure.axes)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_lines_at_uneven_times_are_in_view_without_the_spectrum(tmp_path, scale):
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 100, 100))
    np.savez(tmp_path / "star.npz", t=scale * times, x=np.cos(2 * np.pi * 0.3 * times) + 0.1 * random.normal(size=100))
    low, high = plots.draw(sbl_cli.estimate(tmp_path / "star.npz", time="t", spectrum=False)).axes[0].get_xlim()
    assert low < 0.3 / scale < high < 1 / scale


def test_names_and_units_are_never_read_as_mathtext(tones, wandering):
    broken = r"$\nosuchcommand{$"
    for result in (tones, wandering):
        names = dict.fromkeys(["source", "name", "amplitude_unit"], broken) | {"frequency_unit": f"cycles/{broken}"}
        figure = plots.draw(replace(result, header=replace(result.header, **names)))
        plots.save(figure, io.BytesIO(), "svg")
        assert broken in figure.axes[0].get_title("left")


@pytest.mark.parametrize("options", [{"index": 1}, {"window": "nosuch"}, {"xlim": (1, 0)}, {"ylim": (0, np.nan)}])
def test_senseless_options_are_refused(tones, options):
    with pytest.raises(sbl_cli.UsageError):
        plots.draw(tones, **options)


def test_radio_frequencies_are_written_in_gigahertz():
    result = sbl_cli.estimate(sbl_cli.simulate(2e5, fs=1e6, snr=60, seed=1), spectrum=False)
    tuned = replace(result.header, centre_frequency=10.525e9)
    lines = result.lines | {"frequency": result.lines["frequency"] + 10.525e9}
    figure = plots.draw(replace(result, header=tuned, lines=lines))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert axes.get_xlabel() == "frequency (GHz)"
    assert [float(label.get_text()) for label in axes.get_xticklabels()] == pytest.approx(
        axes.get_xticks() / 1e9, abs=1e-9
    )
    assert float(axes.texts[0].get_text()) == pytest.approx(10.5252, abs=1e-7)


def test_a_decaying_line_peaks_at_its_fft_height_with_snapshots_too():
    noise = np.random.default_rng(0).normal(scale=0.01, size=(3, 512)).view(complex)
    signals = np.exp((0.4j * np.pi - 0.04) * np.arange(256)) + noise
    axes = plots.draw(sbl_cli.estimate(signals, joint=True, damped=True)).axes[0]
    assert drawn(axes, "SBL")[1].max() == pytest.approx(20 * np.log10(1 / (0.04 * 256)), abs=1)


def test_the_noise_floor_spans_the_whole_range():
    axes = plots.draw(sbl_cli.estimate(sbl_cli.simulate(samples=16, seed=1)), xlim=(-0.5, 0.5)).axes[0]
    assert drawn(axes, "noise floor")[0, [0, -1]].tolist() == [-0.5, 0.5]


def test_the_figure_shows_what_a_line_sweeps_and_what_was_left_as_noise():
    random, u = np.random.default_rng(0), np.arange(2048) / 2048
    hump = np.convolve(random.normal(size=2063), np.hanning(16) * np.cos(2.2 * np.arange(16)), "valid")
    samples = np.cos(2 * np.pi * (200 * u + 30 * u**2)) + 0.1 * hump + random.normal(0, 0.02, 2048)
    axes = plots.draw(sbl_cli.estimate(samples, fs=2048)).axes[0]
    (sweep,) = (drawing for drawing in axes.collections if drawing.get_label() == "width or sweep")
    assert sweep.get_segments()[0][:, 0] == pytest.approx([200, 260], abs=0.5)
    assert any(patch.get_label().startswith("left as noise") for patch in axes.patches)
    assert axes.get_xlim()[0] < 200 and axes.get_xlim()[1] > 2.2 / (2 * np.pi) * 2048


def test_frames_at_uneven_times_are_drawn_by_their_number():
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 1e4, 300))
    result = sbl_cli.estimate(np.cos(0.01 * times) + random.normal(0, 0.1, 300), times=times, frame=100, band=(0, 0.01))
    assert [axes.get_xlabel() for axes in plots.draw(result).axes if axes.get_xlabel()] == ["frame"]


def test_a_slow_line_at_uneven_times_is_captioned_without_the_spectrum():
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 1e4, 100))
    result = sbl_cli.estimate(np.cos(0.01 * times) + random.normal(0, 0.1, 100), times=times, spectrum=False)
    assert result.bin_width == pytest.approx(1e-4, rel=0.03)
    assert [text.get_text()[:3] for text in plots.draw(result).axes[0].texts] == ["628"]
