import os
import resource

import numpy as np
import pytest
from PIL import Image

from sbl_cli import load_result


def test_the_default_path_takes_only_the_same_input_and_selection_again(sbl, tones, tmp_path):
    tones()
    tones("other/x.npy")
    sbl("estimate", "x.npy")
    sbl("estimate", "other/../x.npy", "--tol", 0.1)
    before = (tmp_path / "x.sbl.h5").read_bytes()
    for arguments in ("other/x.npy", "x.npy --start 3", "x.npy --band 0 0.3", "x.npy --frame 32"):
        assert "--force" in sbl("estimate", *arguments.split(), status=1).stderr
    assert (tmp_path / "x.sbl.h5").read_bytes() == before
    sbl("estimate", "other/x.npy", "--force")
    assert load_result(tmp_path / "x.sbl.h5").header.source == "other/x.npy"


def test_piped_input_is_known_by_its_content(sbl):
    one, other = ("\n".join(map(str, np.cos(step * np.arange(32)))) for step in (1, 2))
    sbl("estimate", "-", input=one)
    sbl("estimate", "-", input=one)
    assert "stdin.sbl.h5" in sbl("estimate", "-", input=other, status=1).stderr


def test_a_named_path_takes_the_place_of_any_result_but_of_nothing_else(sbl, tones, tmp_path):
    tones()
    sbl("simulate", "-o", "out.h5")
    assert "--force" in sbl("estimate", "x.npy", "-o", "out.h5", status=1).stderr
    sbl("estimate", "x.npy", "-o", "out.h5", "--force")
    (tmp_path / "out.h5").chmod(0o600)
    sbl("estimate", "x.npy", "-o", "out.h5", "--start", 3)
    assert (tmp_path / "out.h5").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("output", ["x.npy", "soft.h5", "hard.h5", "pipe.h5"])
def test_an_input_or_a_special_file_is_never_replaced(sbl, tones, tmp_path, output):
    signal = tones()[0]
    (tmp_path / "soft.h5").symlink_to("x.npy")
    (tmp_path / "hard.h5").hardlink_to(tmp_path / "x.npy")
    os.mkfifo(tmp_path / "pipe.h5")
    sbl("estimate", "x.npy", "-o", output, "--force", status=2)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), signal)
    assert (tmp_path / "pipe.h5").is_fifo()


@pytest.mark.parametrize(
    ("command", "output"), [("estimate x.npy", "x.sbl.h5"), ("simulate", "signal.h5"), ("plot x.sbl.h5", "x.sbl.png")]
)
def test_a_write_that_fails_leaves_the_earlier_file_whole(sbl, tones, tmp_path, command, output):
    tones()
    sbl("estimate", "x.npy")
    sbl(*command.split())
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    done = sbl(
        *command.split(), "-q", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert done.stderr.startswith(f"error: cannot write {output}")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(os.geteuid() == 0, reason="no folder is read-only to root")
def test_a_read_only_folder_is_refused(sbl, tones, tmp_path):
    tones()
    (tmp_path / "locked").mkdir(0o555)
    assert "read-only" in sbl("estimate", "x.npy", "-o", "locked/out.h5", status=1).stderr


def test_a_missing_folder_is_refused_before_the_work(sbl, tones):
    tones()
    done = sbl("estimate", "x.npy", "-o", "nowhere/out.h5", status=1)
    assert "folder does not exist" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(("options", "status", "written"), [((), 141, "x.sbl.h5"), (("-o", "out.h5"), 0, "out.h5")])
def test_a_closed_pipe_ends_quietly_and_loses_no_result(sbl, tones, tmp_path, options, status, written):
    tones()
    reader, writer = os.pipe()
    os.close(reader)
    done = sbl("estimate", "x.npy", "-q", *options, stdout=writer, status=status)
    os.close(writer)
    assert not done.stderr
    assert load_result(tmp_path / written).count == 1


@pytest.mark.parametrize(("name", "option"), [("lines.csv", "--csv"), ("figure.PNG", "--plot")])
def test_a_result_is_not_written_under_the_name_of_another_kind_of_file(sbl, tones, tmp_path, name, option):
    tones()
    assert option in sbl("estimate", "x.npy", "-o", name, status=2).stderr
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("output", [(), ("-o", "x.sbl.h5"), ("-o", "./")])
def test_a_read_only_result_is_kept_and_a_replaced_one_is_said_to_be(sbl, tones, tmp_path, output):
    tones()
    assert "wrote x.sbl.h5" in sbl("estimate", "x.npy", *output).stderr
    (path := tmp_path / "x.sbl.h5").chmod(0o444)
    before = path.read_bytes()
    assert "is read-only" in sbl("estimate", "x.npy", *output, "--tol", 0.1, status=1).stderr
    assert "already finished" in sbl("estimate", "x.npy", *output, "--resume").stderr
    assert path.read_bytes() == before
    assert "replaced x.sbl.h5" in sbl("estimate", "x.npy", *output, "--force").stderr


def test_a_figure_at_a_default_name_is_replaced_only_from_its_own_result(sbl, tones, tmp_path):
    tones("a.npy")
    (tmp_path / "d").mkdir()
    sbl("estimate", "a.npy", "--plot", "a.sbl.png")
    sbl("estimate", "a.npy", "-o", "d/", "--start", 9)
    before = (tmp_path / "a.sbl.png").read_bytes()
    assert "drawn from another result" in sbl("plot", "d/a.sbl.h5", status=1).stderr
    assert (tmp_path / "a.sbl.png").read_bytes() == before
    assert "replaced a.sbl.png" in sbl("plot", "d/../a.sbl.h5").stderr
    with Image.open(tmp_path / "a.sbl.png") as image:
        image.verify()  # its chunks and their checksums


def test_a_loop_over_files_can_be_run_twice_and_a_missing_result_names_the_others(sbl, tmp_path):
    sbl("simulate")
    for _ in range(2):
        said = [sbl("estimate", path.name).stderr for path in sorted(tmp_path.glob("*.h5"))]
    assert "replaced signal.sbl.h5" in said[0] and "already a result" in said[1]
    missing = sbl("plot", "out.h5", status=1).stderr
    assert "(signal.sbl.h5)" in missing and "-o out.h5" in missing
    assert "such as signal.sbl.h5" in sbl("plot", "signal.h5", status=1).stderr


@pytest.mark.parametrize(
    ("option", "name"), [("--plot", "mine.png"), ("--fit", "mine.csv"), ("--residual", "mine.npy")]
)
def test_a_refusal_names_the_option_that_chose_the_path(sbl, tones, tmp_path, option, name):
    tones()
    (tmp_path / name).write_text("mine")
    assert f"another name with {option}," in sbl("estimate", "x.npy", option, name, status=1).stderr
