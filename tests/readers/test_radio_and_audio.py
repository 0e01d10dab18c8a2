"""SigMF, raw IQ and WAV."""

import json
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from sigmf import SigMFFile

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


@pytest.mark.parametrize(
    ("second", "broken"), [("00.020", False), ("00.020300", False), ("00.021", True), ("01.020", True)]
)
def test_a_pause_between_captures_separates_them(read, z, second, broken):
    dates = {0: "2024-01-01T00:00:00.000Z", 20: f"2024-01-01T00:00:{second}Z"}
    sigmf(z, [{"core:sample_start": start, "core:datetime": date} for start, date in dates.items()])
    if broken:
        with pytest.raises(InputError, match="capture1, capture2"):
            read("a.sigmf-meta")
    recording = read("a.sigmf-meta", dataset="capture2" if broken else None)
    assert_array_equal(recording.samples, [z[20 * broken :].astype("c8")])


@pytest.mark.parametrize("datatype", ["cu8", "ci16_le", "cf32_be", "ru16_le"])
def test_sigmf_samples_are_those_that_its_own_library_reads(read, datatype):
    np.random.default_rng(0).integers(0, 100, 320, "u1").tofile("a.sigmf-data")
    made = SigMFFile(data_file="a.sigmf-data", global_info={"core:datatype": datatype})
    made.add_capture(0)
    made.tofile("b.sigmf")
    assert_array_equal(read("b.sigmf").samples, [made.read_samples()])


def wav(z, extra=b"", size=None, subtype="PCM_16"):
    """With `extra` bytes before the samples, and another `size` for them in the header."""
    soundfile.write("a.wav", np.c_[z.real, z.imag], 8000, subtype)
    head, _, rest = Path("a.wav").read_bytes().partition(b"data")
    body = head[8:] + extra + b"data" + (rest if size is None else struct.pack("<I", size) + rest[4:])
    Path("a.wav").write_bytes(b"RIFF" + struct.pack("<I", 36 if size == 0 else len(body)) + body)


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_wav_whose_length_was_never_filled_in_is_read_to_its_end(read, z, size, subtype):
    wav(z, size=size, subtype=subtype)
    assert_allclose(read("a.wav", iq=True).samples, [z], atol=1e-4)


def test_a_wav_that_promises_three_gigabytes_is_cut_short(read, z):
    wav(z, size=3 * 10**9)
    with pytest.raises(InputError, match="cut short"):
        read("a.wav", iq=True)


@pytest.mark.parametrize(
    "auxi",
    [struct.pack("<32xI128x", 7_100_000), '<?xml version="1.0"?><a RadioCenterFreq="7100000"/>'.encode("utf-16-le")],
    ids=["binary", "xml"],
)
def test_an_sdrs_wav_gives_its_centre_frequency_to_iq_samples(read, z, auxi):
    wav(z, b"auxi" + struct.pack("<I", len(auxi)) + auxi)
    options = [{"iq": True}, {"iq": True, "centre": 0}, {"iq": True, "centre": 5e6}, {"column": "1"}]
    assert [read("a.wav", **each).centre_frequency for each in options] == [7.1e6, 0, 5e6, 0]


def test_an_rtl_sdr_has_no_line_at_its_centre(sbl, tmp_path):
    parts = (0.5 * np.exp(0.2j * np.pi * np.arange(4096))).view(float) + np.random.default_rng(0).normal(0, 0.02, 8192)
    np.round(127.5 + 128 * parts).astype("u1").tofile(tmp_path / "a.cu8")
    (record,) = sbl.records("a.cu8", "--fs", 1000, "--centre", 1e6)
    assert [line["frequency"] for line in record["lines"]] == pytest.approx([1e6 + 100], abs=0.01)
