import io
import json
import os
import signal
import subprocess
import sys
import threading
from collections import namedtuple

import numpy as np
import pytest
import soundfile

import sbl_cli
from sbl_cli.analysis.rows import take
from sbl_cli.readers import Selection, open_recording, pipe
from sbl_cli.runs import spool
from tests.runs.conftest import heed_ctrl_c

RAW = ("-", "--format", "rf32_le", "--fs", 1000, "--frame", 64)


def tone(samples, seed=0):
    noise = np.random.default_rng(seed).normal(scale=0.01, size=samples)
    return (0.5 * np.cos(0.2 * np.pi * np.arange(samples)) + noise).astype("<f4")


def wav(samples, subtype="PCM_16", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, 1000, subtype, **{"format": "WAV"} | options)
    return file.getvalue()


def held_open(sbl, data, *options):
    process = sbl.start("estimate", *options, stdin=subprocess.PIPE, text=False, preexec_fn=heed_ctrl_c)
    watchdog = threading.Timer(120, process.kill)  # a run that waits for the end then fails, and does not hang
    watchdog.daemon = True
    watchdog.start()
    send(process, data)
    return process


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def piped(sbl, data, *options, **more):
    done = sbl("estimate", *options, input=data, text=False, **more)
    return done.stdout.decode(), done.stderr.decode()


@pytest.mark.parametrize(("jobs", "stop"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
def test_each_frame_is_answered_before_the_next_comes_and_a_stop_leaves_them_all(sbl, tmp_path, jobs, stop):
    frames = tone(3 * 64).reshape(3, 64)
    process = held_open(sbl, b"", *RAW, "--json", "--jobs", jobs)
    for index, frame in enumerate(frames):
        send(process, frame.tobytes())
        record = json.loads(process.stdout.readline())
        assert (record["index"], record["lines"][0]["track"]) == (index, 0)
    process.send_signal(stop)
    assert process.wait() == 128 + stop
    np.testing.assert_array_equal(sbl_cli.load_result(tmp_path / "stdin.sbl.h5").samples[:, 0], frames)
    assert os.listdir(tmp_path) == ["stdin.sbl.h5"]


def test_a_wav_stream_of_unknown_length_prints_frames_and_then_tracks(sbl):
    data = bytearray(wav(tone(128)))
    data[4:8] = data[40:44] = b"\xff" * 4
    process = held_open(sbl, data, "-", "--frame", 64)
    assert b"track 0: 100.0 Hz -6.0 dB" in process.stdout.readline()
    assert b"2 frames of 64 real samples, 1 track" in process.communicate()[0]
    assert process.returncode == 0


def test_samples_does_not_wait_for_the_end(sbl):
    process = held_open(sbl, tone(100).tobytes(), *RAW[:-2], "--start", 10, "--samples", 64, "--json")
    assert process.wait() == 0
    assert json.loads(process.stdout.read())["lines"][0]["frequency"] == pytest.approx(100, abs=0.1)


@pytest.mark.parametrize(
    ("subtype", "kind", "options"),
    [
        ("PCM_24", "WAVEX", ("--iq", "--hop", 20, "--start", 7)),
        ("FLOAT", "RF64", ("--column", 2, "--hop", 300)),
        ("PCM_U8", "WAV", ("--axis", 0)),
        ("IMA_ADPCM", "WAV", ("--column", 1)),
    ],
)
def test_a_stream_gives_what_its_file_does(sbl, tmp_path, subtype, kind, options):
    data = wav(np.stack([tone(700), tone(700, seed=1)], axis=1), subtype, format=kind)
    (tmp_path / "x.wav").write_bytes(data)
    piped(sbl, data, "-", "--frame", 64, *options)
    whole = sbl_cli.estimate(tmp_path / "x.wav", frame=64, **keywords(options))
    streamed = sbl_cli.load_result(tmp_path / "stdin.sbl.h5")
    np.testing.assert_equal((streamed.samples, streamed.start), (whole.samples, whole.start))
    np.testing.assert_array_equal(streamed.lines["track"], whole.lines["track"])
    np.testing.assert_allclose(streamed.lines["frequency"], whole.lines["frequency"], atol=1e-4)


def keywords(options):
    pairs = zip(options, [*options[1:], ""], strict=True)
    return {name[2:]: value if isinstance(value, int) else True for name, value in pairs if isinstance(name, str)}


def test_another_stream_gets_another_name_and_the_same_one_does_not(sbl, tmp_path):
    for seed in (0, 0, 1):
        piped(sbl, tone(128, seed).tobytes(), *RAW)
    firsts = [sbl_cli.load_result(path).samples[0, 0, 0] for path in sorted(tmp_path.iterdir(), reverse=True)]
    assert firsts == [tone(1, 0), tone(1, 1)]


def test_a_stream_that_ends_badly_is_an_error_that_keeps_its_frames(sbl, tmp_path):
    assert "before a whole frame" in piped(sbl, tone(60).tobytes(), *RAW, status=1)[1]
    assert not os.listdir(tmp_path)
    stderr = piped(sbl, wav(tone(200))[:-100], "-", "--frame", 64, "--json", status=1)[1]
    assert "after 150 of the 200 samples" in stderr
    assert sbl_cli.load_result(tmp_path / "stdin.sbl.h5").count == 2


def test_falling_behind_is_said_even_when_quiet(tmp_path):
    impatient = "from sbl_cli.runs import live; live._FIRST_LAG = 0; from sbl_cli.commands import main; main()"
    command = [sys.executable, "-c", impatient, "estimate", "-", "--format=rf32", "--fs=1e9", "--frame=64", "-q"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--jobs=1"], cwd=tmp_path, **pipes) as process:
        send(process, tone(64 * 10).tobytes())
        assert all(process.stdout.readline() for _ in range(10))
        assert b"s behind" in process.communicate()[1]


def test_a_pipe_holds_up_its_writer_and_drops_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(pipe, "READ_AHEAD", 1000)
    monkeypatch.setattr(pipe, "_BLOCK", 100)
    os.mkfifo(tmp_path / "fifo")
    data, seen = np.random.default_rng(0).bytes(200_000), b""
    threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[data], daemon=True).start()
    with pipe.Pipe(tmp_path / "fifo") as source:
        while block := source.peek(len(seen), 700):
            assert source.arrived - len(seen) <= 1100
            seen += block
            source.release(len(seen))
    assert seen == data


def test_a_pipe_that_has_to_be_copied_may_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(pipe.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    os.mkfifo(tmp_path / "fifo")
    threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[b"1\n" * 300], daemon=True).start()
    with pytest.raises(sbl_cli.InputError, match="fill the disk"), open_recording(tmp_path / "fifo", Selection()):
        pass


@pytest.mark.parametrize(("room", "frames", "spectra"), [(10**7, 200, True), (10**6, 200, False), (None, 128, False)])
def test_an_unnamed_result_gives_up_spectra_and_then_frames(tmp_path, monkeypatch, room, frames, spectra):
    monkeypatch.setattr(spool, "UNASKED", room)
    whole, notes = sbl_cli.estimate(tone(64 * 200), frame=64), []
    if frames < 200:
        two = sum(len(spool.pickle.dumps(spool.without_spectrum(take(whole, k, k + 64)))) for k in (0, 64))
        monkeypatch.setattr(spool, "UNASKED", two + 1000)
    kept = spool.Spool(tmp_path, named=False, note=notes.append)
    for first in range(200):
        kept.add(take(whole, first, first + 1))
    kept.flush()
    with open(tmp_path / "out.h5", "w+b") as file:
        kept.write(file, "{}")
    kept.close()
    result = sbl_cli.load_result(tmp_path / "out.h5")
    assert (result.count, result.spectrum is not None, len(notes)) == (frames, spectra, 1 - spectra + (frames < 200))
    np.testing.assert_equal(result.lines, take(whole, 0, frames).lines)
