import os
import resource
import signal

import h5py
import numpy as np
import pytest


def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_result(long_run, tmp_path, assert_same_result):
    whole = long_run("-o", "whole.h5", "--jobs", 1)
    assert long_run.stopped_at(0, "-o", "out.h5", "--jobs", 2)[0] == -signal.SIGKILL
    status, stderr = long_run.stopped_at(1, "-o", "out.h5", "--resume", by=signal.SIGINT)
    assert (status, "after 2,048 of" in stderr, "add --resume" in stderr) == (130, True, True)
    assert long_run.stopped_at(3, "-o", "out.h5", "--resume", "--jobs", 1, by=signal.SIGTERM)[0] == 143
    assert not (tmp_path / "out.h5").exists()
    assert not any(map(h5py.is_hdf5, (tmp_path / "out.h5.partial").iterdir()))

    resumed = long_run("-o", "out.h5", "--resume", "-v")
    assert "analysed 100 signals" in resumed.stderr
    assert resumed.stdout == whole.stdout
    assert_same_result("out.h5", "whole.h5")
    assert sorted(os.listdir(tmp_path)) == ["long.npy", "out.h5", "whole.h5"]


def test_what_a_power_cut_spoils_is_done_again(long_run, tmp_path, assert_same_result):
    long_run("-o", "whole.h5")
    long_run.stopped_at(2, "-o", "out.h5")
    journal = tmp_path / "out.h5.partial/journal"
    os.truncate(journal, journal.stat().st_size - 10)
    with h5py.File(tmp_path / "whole.h5") as file:
        second_chunk = file["gamma"].id.get_offset() + long_run.CHUNK * file["gamma"][0].nbytes
    with open(tmp_path / "out.h5.partial/arrays", "r+b") as arrays:
        arrays.seek(second_chunk)
        arrays.write(bytes(100))
    assert "after 2,048 of" in long_run("-o", "out.h5", "--resume").stderr
    assert_same_result("out.h5", "whole.h5")


def test_a_full_disk_keeps_the_earlier_result_and_the_finished_chunks(long_run, tmp_path, assert_same_result):
    long_run("-o", "whole.h5")
    long_run("-o", "out.h5", "--samples", 8, "--no-spectrum")
    earlier = (tmp_path / "out.h5").read_bytes()
    room = (tmp_path / "whole.h5").stat().st_size - 20_000
    full = long_run("-o", "out.h5", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert "cannot write out.h5" in full.stderr
    assert (tmp_path / "out.h5").read_bytes() == earlier
    assert "after 8,192 of" in long_run("-o", "out.h5", "--resume").stderr
    assert_same_result("out.h5", "whole.h5")


def test_a_changed_input_or_setting_is_refused_and_the_saved_work_kept(long_run, tmp_path):
    long_run.stopped_at(0)
    saved = (tmp_path / "long.sbl.h5.partial/journal").read_bytes()
    assert "--false-alarm, --no-spectrum changed" in long_run("--resume", "--false-alarm", 0.1, "--no-spectrum").stderr
    long_run.save(seed=1)
    assert "the input changed" in long_run("--resume").stderr
    assert (tmp_path / "long.sbl.h5.partial/journal").read_bytes() == saved


def test_a_second_run_cannot_write_the_same_result_at_once(long_run):
    long_run.held_at(0)
    assert "another run is writing" in long_run("--resume").stderr


@pytest.mark.parametrize("count", [1, 3])
def test_with_nothing_saved_it_starts_afresh_and_when_finished_it_changes_nothing(sbl, tones, tmp_path, count):
    tones(count=count)
    records = sbl.records("x.npy", "--resume")
    before = (tmp_path / "x.sbl.h5").stat()
    assert sbl.records("x.npy", "--resume", "--jobs", 1) == records
    assert "--tol changed" in sbl("estimate", "x.npy", "--resume", "--tol", 0.1, status=1).stderr
    after = (tmp_path / "x.sbl.h5").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_finished_files_are_kept_and_the_rest_done(sbl, tones):
    for seed, name in enumerate("abc"):
        tones(f"{name}.npy", seed=seed)
    sbl("estimate", "b.npy", "-o", "out/")
    done = sbl("estimate", "a.npy", "b.npy", "c.npy", "-o", "out", "--resume", "--csv")
    assert "wrote 2 results in out/; 1 already finished" in done.stderr
    assert [row[0] for row in done.stdout.splitlines()[1:]] == list("aabbcc")


def test_tracks_go_on_across_chunks_jobs_and_a_resume(sbl, tmp_path):
    noise = np.random.default_rng(0).normal(scale=0.1, size=2 * 64 * 4200).view(complex)
    np.save(tmp_path / "x.npy", np.exp(0.7j * np.arange(len(noise))) + noise)
    options = ("estimate", "x.npy", "--frame", 64, "--json", "--no-spectrum", "--oversample", 4, "--max-iter", 2)
    unbroken = sbl(*options, "--jobs", 2, "-o", "whole.h5").stdout
    process = sbl.start(*options, "--jobs", 1)
    assert process.stdout.readline()  # it waits here, with its first chunk saved
    process.kill()
    process.communicate()
    resumed = sbl(*options, "--jobs", 1, "--resume")
    assert "after 4,096" in resumed.stderr and resumed.stdout == unbroken
    assert unbroken.count('"track": 0,') == 4200
