"""Files that other programs wrote, where they are present beside the repository."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError

SHARED = Path(__file__).resolve().parents[3] / "shared"
pytestmark = pytest.mark.skipif(not (SHARED / "formats").is_dir(), reason="needs ../shared")

TURNS = 2j * np.pi * np.arange(256) / 1000
SIGNAL = 0.5 * np.exp(123.4 * TURNS + 0.3j) + 0.25 * np.exp(-210.7 * TURNS - 1j)


@pytest.mark.parametrize(
    ("name", "options", "within"),
    [
        ("h5py_ri.h5", {}, 1e-6),
        ("octave.h5", {"dataset": "x"}, 1e-12),
        ("octave_v7.mat", {"dataset": "x"}, 1e-12),
        ("octave_default_text.mat", {}, 1e-12),
        ("netcdf4_packed.nc", {"dataset": "iq"}, 1e-12),
        ("cf32_le.sigmf-meta", {}, 1e-6),
        ("ci16_le.sigmf-data", {}, 1e-4),
        ("cu8.sigmf-meta", {}, 0.012),
        ("archive_ci16.sigmf", {}, 1e-4),
        ("iq_stereo_PCM_16.wav", {"iq": True}, 1e-4),
        ("iq_stereo_PCM_24.wav", {"iq": True}, 1e-6),
        ("iq_stereo_FLOAT.wav", {"iq": True}, 1e-6),
    ],
)
def test_one_signal_in_many_containers(read, name, options, within):
    recording = read(SHARED / "formats" / name, **options)
    assert_allclose(recording.samples, [SIGNAL], atol=within)
    assert (recording.sample_rate, recording.centre_frequency) == (1000, 1e8 if "sigmf" in name else 0)


def test_packed_netcdf_has_gaps(read):
    (level,) = read(SHARED / "formats/netcdf4_packed.nc", dataset="h").samples
    assert np.isnan(level).sum() == 10 and np.nanmax(abs(level - 2 - SIGNAL.real)) < 1e-4


@pytest.mark.parametrize("dataset", ["a1x2", "a2x1", "a2x2", "a2x2x2", "imaginary", "string", "empty"])
def test_matlab_twins_agree(read, dataset):
    twins = [
        SHARED / f"formats/matjl_{v}_{'complex' if dataset == 'imaginary' else 'array'}.mat" for v in ("v7", "v73")
    ]
    if dataset not in ("string", "empty"):
        assert_array_equal(*(read(twin, dataset=dataset, axis=0).samples for twin in twins), strict=True)
        return
    for twin in twins:
        with pytest.raises(InputError, match="has to be numbers"):
            read(twin, dataset=dataset, axis=0)


@pytest.mark.parametrize(
    ("name", "options", "length", "rate"),
    [
        ("formats/scope_rigol_DS2072A-1.csv", {"column": "CH1"}, 1400, 2e5),
        ("formats/scope_rigol_DS1102E-B.csv", {}, 600, 5e7),
        ("data/honolulu_tide.mat", {}, 8760, 24),
        ("data/ligo_hanford.hdf5", {}, 131072, 4096),
        ("data/mains.wav", {}, 192801, 400),
        ("data/mauna_loa_co2.csv", {"time_unit": "week"}, 2284, 1),
        ("data/variable_star.csv", {"time": "t"}, 280, None),
        ("data/phosphorus_fid.txt", {"iq": True}, 1024, None),
    ],
)
def test_recordings_give_their_own_rate(read, name, options, length, rate):
    recording = read(SHARED / name, **options)
    assert (recording.samples.shape, recording.sample_rate) == ((1, length), rate)
