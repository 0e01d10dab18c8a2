import shutil
from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "results" / "format-1.h5", tmp_path / "x.sbl.h5")


def test_a_result_plots_after_its_input_is_gone(sbl, tones, tmp_path):
    tones()
    sbl("estimate", "x.npy", "-o", "out.h5", "--plot", "first.svg", "--window", "hann")
    (tmp_path / "x.npy").unlink()
    sbl("plot", "out.h5", "--xlim", 0, 0.5, "--ylim", -60, 10)
    assert b"<svg" in (tmp_path / "first.svg").read_bytes()
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_it_replaces_its_own_figure_and_no_other_file(sbl, tones, tmp_path):
    tones()
    sbl("estimate", "x.npy", "--plot", "ours.pdf")
    sbl("plot", "x.sbl.h5", "-o", "ours.pdf")
    (tmp_path / "thesis.pdf").write_text("years of work")
    sbl("plot", "x.sbl.h5", "-o", "thesis.pdf", status=1)
    assert not sbl("estimate", "x.npy", "--plot", "thesis.pdf", status=1).stdout
    assert (tmp_path / "thesis.pdf").read_text() == "years of work"


def test_it_is_quiet_with_no_home_folder(sbl, saved, tmp_path):
    homeless = {"HOME": str(tmp_path / "x.sbl.h5")} | dict.fromkeys(
        ("MPLCONFIGDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), ""
    )
    assert not sbl("plot", "x.sbl.h5", "-q", env=homeless).stderr
    assert (tmp_path / "x.sbl.png").exists()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("x.npy", 1),
        ("missing.h5", 1),
        ("x.sbl.h5 --index 99", 2),
        ("x.sbl.h5 --xlim 1 0", 2),
        ("x.sbl.h5 --xlim 1e8 2e8", 2),
        ("x.sbl.h5 -o x.doc", 2),
    ],
)
def test_what_cannot_be_drawn_gets_one_message(sbl, saved, tones, tmp_path, arguments, status):
    tones()
    assert len(sbl("plot", *arguments.split(), status=status).stderr.splitlines()) == 1
    assert len(list(tmp_path.iterdir())) == 2
