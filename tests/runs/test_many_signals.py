import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pytest

from sbl_cli import estimate, load_result
from sbl_cli.runs import engine, task
from sbl_cli.runs.cores import allowed_cores

needs_two_cores = pytest.mark.skipif(allowed_cores() < 2, reason="one core has no worker processes")


def test_records_stream_in_order_and_a_bad_row_does_not_sink_the_file(long_run, tmp_path):
    done = long_run()
    records = [json.loads(line, parse_constant=pytest.fail) for line in done.stdout.splitlines()]
    assert [record["index"] for record in records] == list(range(long_run.COUNT))
    assert [record["index"] for record in records if "error" in record] == [5]
    assert (records[5]["noise_variance"], records[5]["lines"]) == (None, [])
    assert all(record["lines"] for record in records[::16])
    assert "signal 5" in done.stderr
    assert "\r" not in done.stderr
    result = load_result(tmp_path / "long.sbl.h5")
    assert list(result.failures) == [5]
    assert result.lines["index"].tolist() == [record["index"] for record in records for _ in record["lines"]]
    np.testing.assert_array_equal(result.samples[:, 0], np.load(tmp_path / "long.npy"))


@pytest.mark.parametrize(("rows", "jobs"), [(1, 1), (3, 2)])
def test_a_result_does_not_depend_on_the_chunks_or_the_jobs(tones, monkeypatch, rows, jobs):
    signals = tones(count=10)
    signals[2] *= 1e9
    signals[4, 10:14] = np.nan
    signals[7] = np.inf
    whole = estimate(signals)
    monkeypatch.setattr(engine, "CPU_CHUNK", rows * 64)
    cut = estimate(signals, jobs=jobs)
    assert cut.failures == whole.failures
    np.testing.assert_array_equal(cut.iterations, whole.iterations)
    np.testing.assert_allclose(cut.gamma, whole.gamma, rtol=1e-5)
    np.testing.assert_array_equal(cut.lines.pop("shape"), whole.lines.pop("shape"))
    for name, column in whole.lines.items():
        np.testing.assert_allclose(cut.lines[name], column, rtol=1e-6, atol=1e-8, err_msg=name)


def test_a_singular_fit_fails_its_own_row_and_no_other(tones, monkeypatch):
    signals, analyse = tones(count=5), task.analyse

    def failing_on_row_3(chunk, **options):
        if (chunk.samples[:, 0] == signals[3]).all(axis=1).any():
            raise np.linalg.LinAlgError
        return analyse(chunk, **options)

    monkeypatch.setattr(task, "analyse", failing_on_row_3)
    result = estimate(signals)
    assert {row: "singular" in reason for row, reason in result.failures.items()} == {3: True}
    assert set(result.lines["index"]) == {0, 1, 2, 4}


def test_one_signals_gaps_do_not_change_how_its_neighbours_band_is_cut(sbl, tones, tmp_path):
    signals = tones(count=3, samples=2048)
    signals[1, ::50] = np.nan
    np.save(tmp_path / "x.npy", signals)
    sbl("estimate", "x.npy", "--band", 0.09, 0.11)
    result, alone = load_result(tmp_path / "x.sbl.h5"), estimate(signals[2], band=(0.09, 0.11))
    assert result.lines["frequency"] == pytest.approx([0.1] * 3, abs=1e-5)
    assert result.lines_of(2)["amplitude"] == pytest.approx(alone.lines["amplitude"], rel=1e-9)
    np.testing.assert_allclose(result.samples[2], alone.samples[0])


@needs_two_cores
def test_a_killed_worker_gets_one_message(long_run, tmp_path):
    np.save(tmp_path / "long.npy", np.tile(np.load(tmp_path / "long.npy"), (2, 1)))
    process, _ = long_run.held_at(0, "--jobs", 2)
    psutil.Process(process.pid).children()[-1].kill()
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, "a worker was killed" in stderr, "Traceback" in stderr) == (1, True, False)


def test_spectra_that_will_not_fit_on_the_disk_are_refused_before_any_work(sbl, tmp_path):
    with open(tmp_path / "long.cf32", "wb") as sparse:
        sparse.truncate(2**33)
    done = sbl("estimate", "long.cf32", "--frame", 65536, "--hop", 1, status=1)
    assert "--no-spectrum" in done.stderr
    assert os.listdir(tmp_path) == ["long.cf32"]


def test_a_terminal_shows_the_rate_and_the_time_left(sbl, long_run):
    screen, terminal = pty.openpty()
    # Read as it runs: a terminal holds only a few kilobytes, and a slow run draws more.
    streams = {"stdout": subprocess.DEVNULL, "stderr": terminal}
    sbl.start("estimate", *long_run.OPTIONS, "--jobs", 1, env={"TERM": "xterm"}, **streams)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how a terminal that nobody has open ends
        while text := os.read(screen, 4096):
            shown += text
    os.close(screen)
    assert b"2,048/8,292 signals" in shown
    assert b"signals/s" in shown
    assert b" left" in shown
