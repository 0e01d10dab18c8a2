"""Against a real scheduler and worker processes, with every listener on 127.0.0.1."""

import json
import socket
import subprocess
import sys
from concurrent.futures import CancelledError
from unittest.mock import Mock

import pytest

from benchmarks.scenes import spread
from sbl_cli import SblError, __version__
from sbl_cli.analysis.signals import Signals
from sbl_cli.runs import task
from sbl_cli.runs.cluster import Cluster, _work
from sbl_cli.settings import Settings

distributed = pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


def closed_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory):
    """The address, the scheduler's process and two workers' processes."""
    folder, port = tmp_path_factory.mktemp("cluster"), closed_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
    with open(folder / "log", "w") as log:
        processes = [
            subprocess.Popen([sys.executable, "-m", "dask", *role, *LOCAL], cwd=folder, stdout=log, stderr=log)
            for role in (("scheduler", "--port", str(port)), worker, worker)
        ]
    try:
        with distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_result_even_when_a_worker_is_killed(long_run, cluster, assert_same_result):
    address, _, worker, _ = cluster
    local = long_run("-o", "local.h5", "--jobs", 1)
    process, printed = long_run.held_at(0, "-o", "cluster.h5", "--scheduler", address)
    worker.kill()
    assert printed + process.stdout.read() == local.stdout
    assert process.wait() == local.returncode
    assert_same_result("cluster.h5", "local.h5")


def test_each_worker_finds_its_own_device_and_a_lost_scheduler_is_explained(sbl, tones, long_run, cluster):
    address, scheduler, *_ = cluster
    tones()
    absent = sbl("estimate", "x.npy", "--scheduler", address, "--device", "cuda:999", status=1)
    assert "cuda:999" in absent.stderr
    done = sbl("estimate", "x.npy", "--scheduler", address, "--gpu", "--json")
    assert ("on a worker" in done.stderr) == (json.loads(done.stdout)["device"] == "cpu")

    process, _ = long_run.held_at(0, "--scheduler", address)
    scheduler.kill()
    _, stderr = process.communicate(timeout=120)
    assert "Traceback" not in stderr, stderr
    assert (process.returncode, "lost the Dask scheduler" in stderr) == (1, True)


def test_an_unreachable_scheduler_gets_one_message(sbl, tones, tmp_path):
    tones()
    address = f"tcp://127.0.0.1:{closed_port()}"
    (message,) = sbl("estimate", "x.npy", "--scheduler", address, status=1).stderr.splitlines()
    assert address in message
    assert len(list(tmp_path.iterdir())) == 1


def test_a_scheduler_of_another_version_is_not_called_lost(monkeypatch):
    ours = {"packages": {"python": "3.11.7.final.0", "dask": "2026.1.0", "distributed": "2026.1.0"}}
    theirs = {"packages": ours["packages"] | {"python": "3.11.2.final.0", "dask": "2024.8.0"}}
    client = Mock(status="closed", submit=Mock(side_effect=CancelledError))
    client.get_versions.return_value = {"client": ours, "scheduler": theirs, "workers": {}}
    monkeypatch.setattr(distributed, "Client", Mock(return_value=client))
    with pytest.raises(SblError, match=r"its scheduler has dask 2024\.8\.0 where this machine has 2026\.1\.0"):
        Cluster("tcp://127.0.0.1:1", fallback=False, note=print).submit(None)


def test_a_worker_that_falls_back_to_the_cpu_takes_its_chunk_in_parts(monkeypatch):
    batches, analyse = [], task.analyse
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("sbl_cli.runs.cluster.CPU_CHUNK", 4 * 64)
    monkeypatch.setattr("sbl_cli.runs.cluster.capped_loaded_libraries", Mock())
    monkeypatch.setattr(
        task, "analyse", lambda part, **rest: batches.append(len(part.samples)) or analyse(part, **rest)
    )
    chunk = Signals(samples=spread(10, 64, 2).signals[:, None])
    whole = task.Task(chunks=[chunk], settings=Settings(), keep_spectrum=False, device="cuda", workload=0)
    (found,), note = _work(whole, True, __version__)
    assert batches == [4, 4, 2] and "using the CPU" in note
    assert set(found.lines["index"]) == set(range(10))
