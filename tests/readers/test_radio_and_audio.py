"""SigMF, raw IQ and WAV."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError


def sigmf(z, captures=({"core:sample_start": 0, "core:frequency": 1e8},), **head):
    z.astype("<c8").tofile("a.sigmf-data")
    head = {"datatype": "cf32_le", "sample_rate": 1000} | head
    meta = {"global": {f"core:{key}": value for key, value in head.items()}, "captures": captures}
    Path("a.sigmf-meta").write_text(json.dumps(meta))


@pytest.mark.parametrize(
    ("name", "format", "part", "scale", "middle"),
    [
        ("a.cf32", None, "<f4", 1, 0),
        ("a.ci16", None, "<i2", 2**15, 0),
        ("a.cs8", None, "i1", 2**7, 0),
        ("a.cu8", None, "u1", 2**7, 127.5),
        ("a.bin", "ci16_be", ">i2", 2**15, 0),
    ],
)
def test_raw_samples_are_scaled_to_one(read, name, format, part, scale, middle):
    parts = (np.random.default_rng(0).integers(-128, 128, 80) + middle % 1) / 128
    (parts * scale + middle).astype(part).tofile(name)
    assert_array_equal(read(name, format=format).samples, [parts.view(complex)])


def test_unknown_bytes_point_to_format(read, z):
    z.astype("c8").astype("c16").tofile("a.bin")
    with pytest.raises(InputError, match="--format"):
        read("a.bin")


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf-data", "a.sigmf", "a.sigmf.gz"])
def test_sigmf_gives_its_rate_and_centre_frequency(read, z, name):
    sigmf(z)
    for archive, mode in (("a.sigmf", "w"), ("a.sigmf.gz", "w:gz")):
        with tarfile.open(archive, mode) as tar:
            for member in ("a.sigmf-data", "a.sigmf-meta"):
                tar.add(member, f"a/{member}")
    recording = read(name)
    assert_array_equal(recording.samples, [z.astype("c8")], strict=True)
    assert (recording.sample_rate, recording.centre_frequency) == (1000, 1e8)


def test_a_retuned_recording_is_read_one_capture_at_a_time(read, z):
    sigmf(z, [{"core:sample_start": start, "core:frequency": f} for start, f in ((0, 1e6), (10, 1e6), (24, 2e6))])
    with pytest.raises(InputError, match="capture1, capture2"):
        read("a.sigmf-meta")
    recording = read("a.sigmf-meta", dataset="capture2")
    assert_array_equal(recording.samples, [z[24:].astype("c8")])
    assert recording.centre_frequency == 2e6


@pytest.mark.parametrize(("head", "cause"), [({"dataset": "../b"}, "outside"), ({"sha512": "00"}, "sha512")])
def test_sigmf_samples_must_be_its_own(read, z, head, cause):
    sigmf(z, **head)
    with pytest.raises(InputError, match=cause):
        read("a.sigmf-meta")


@pytest.mark.parametrize(
    ("subtype", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24), ("PCM_32", 32), ("FLOAT", 24)]
)
def test_wav_of_any_depth_is_scaled_to_one(read, z, subtype, bits):
    soundfile.write("a.wav", np.c_[z.real, z.imag], 8000, subtype)
    with pytest.raises(InputError, match=r"--iq.*--column.*--axis"):
        read("a.wav")
    recording = read("a.wav", iq=True)
    assert_allclose(recording.samples, [z], atol=2.0 ** (2 - bits))
    assert_array_equal(read("a.wav", column="2").samples, recording.samples.imag)
    assert recording.sample_rate == 8000
