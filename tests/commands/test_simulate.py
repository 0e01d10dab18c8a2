import h5py
import numpy as np
import pytest


def test_the_stored_truth_rebuilds_the_signal_up_to_the_stated_noise(sbl, tmp_path):
    sbl("simulate", "--freqs", "-120,35", "--phases", "0.5,-1", "--fs", 1000, "--count", 200, "--snr", 10)
    with h5py.File(tmp_path / "signal.h5") as file:
        signal, rate = file["signal"][()], file["signal"].attrs["sample_rate"]
        frequency, amplitude, phase = (
            file["truth"][name][()][..., None] for name in ("frequency", "amplitude", "phase")
        )
        assert file["truth"].attrs["noise_variance"] == pytest.approx(0.1)
    clean = (amplitude * np.exp(1j * (2 * np.pi * frequency * np.arange(64) / rate + phase))).sum(axis=1)
    np.testing.assert_allclose((amplitude**2).sum(axis=1), 1)
    assert np.mean(abs(signal - clean) ** 2) == pytest.approx(0.1, rel=0.06)


def test_the_recorded_seed_gives_the_same_signal_again(sbl, tmp_path):
    sbl("simulate")
    with h5py.File(tmp_path / "signal.h5") as file:
        assert "sample_rate" not in file["signal"].attrs
        sbl("simulate", "--seed", file.attrs["seed"], "-o", "again.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "again.npy"), file["signal"])


@pytest.mark.parametrize(
    "options",
    [
        "--freqs 0.1,x",
        "--freqs 0.7",
        "--freqs 0.1,0.1",
        "--freqs -0.1 --real",
        "--amps 1,2",
        "--amps 1,1,nan",
        "--snr nan",
        "--samples 0",
        "--count 1000000000",
        "--seed -1",
        "-o signal.txt",
    ],
)
def test_a_senseless_option_gets_one_message_and_no_file(sbl, tmp_path, options):
    done = sbl("simulate", *options.split(), status=2)
    assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_it_replaces_its_own_file_and_another_only_by_force(sbl, tmp_path):
    with h5py.File(tmp_path / "signal.h5", "w") as file:
        file["measured"] = np.arange(10)
    before = (tmp_path / "signal.h5").read_bytes()
    assert "--force" in sbl("simulate", status=1).stderr
    assert (tmp_path / "signal.h5").read_bytes() == before
    sbl("simulate", "--force")
    sbl("simulate")


@pytest.mark.parametrize(
    ("made", "read", "frequency"),
    [
        ("--freqs 100 --fs 1000", "--fs 10", 1),
        ("--freqs 100 --fs 1000", "--time-unit ms", 0.1),
        ("--freqs 0.1", "--fs 50", 5),
    ],
)
def test_the_truth_follows_the_rate_at_which_the_signal_is_read(sbl, tmp_path, made, read, frequency):
    sbl("simulate", "--snr", "inf", *made.split())
    sbl("estimate", "signal.h5", "--start", 3, *read.split())
    with h5py.File(tmp_path / "signal.sbl.h5") as file:
        for group in ("truth", "lines"):
            assert file[group]["frequency"][()].item() == pytest.approx(frequency)
            assert file[group]["phase"][()].item() == pytest.approx(2 * np.pi * 0.1 * 3)
