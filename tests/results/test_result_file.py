import shutil
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

from sbl_cli import InputError, estimate, load_result

FORMAT_1 = Path(__file__).with_name("format-1.h5")


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--start 5 --fs 100", {"start": 5, "fs": 100}),
        ("--joint --frame 32 --hop 16", {"joint": True, "frame": 32, "hop": 16}),
        ("--band 0.05 0.15 --no-spectrum", {"band": (0.05, 0.15), "spectrum": False}),
    ],
)
def test_the_file_holds_what_the_python_call_returns(sbl, tmp_path, arguments, options):
    path = tmp_path / "signal.h5"
    sbl("simulate", "--count", 3, "--snr", 20, "--seed", 0)
    sbl("estimate", path, *arguments.split())
    np.testing.assert_equal(asdict(load_result(tmp_path / "signal.sbl.h5")), asdict(estimate(path, **options)))


def test_a_result_with_no_lines_is_whole(sbl, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(32))
    assert "0 lines" in sbl("estimate", "x.npy").stdout
    assert load_result(tmp_path / "x.sbl.h5").lines["frequency"].shape == (0,)


def test_every_axis_has_a_dimension_scale(sbl, tones, tmp_path):
    tones(count=3)
    sbl("estimate", "x.npy")
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        assert [axis[0].name for axis in file["spectrum"].dims] == ["/signal", "/frequency"]
        assert (np.diff(file["frequency"]) > 0).all()
        for dataset in [*file.values(), *file["lines"].values()]:
            if isinstance(dataset, h5py.Dataset) and not dataset.is_scale:
                assert tuple(len(axis[0]) for axis in dataset.dims) == dataset.shape


def test_large_spectra_are_mapped_and_outlive_their_file(sbl, tones, tmp_path):
    tones(count=100)
    sbl("estimate", "x.npy")
    result = load_result(tmp_path / "x.sbl.h5")
    with h5py.File(tmp_path / "x.sbl.h5") as file:
        expected = file["spectrum"][-1]
    (tmp_path / "x.sbl.h5").unlink()
    assert isinstance(result.spectrum, np.memmap)
    np.testing.assert_array_equal(result.spectrum[-1], expected)


def test_format_1_opens_and_plots(sbl, tmp_path):
    """The fixture is never made again: it stands for the files that users have kept."""
    result = load_result(FORMAT_1)
    assert result.lines["frequency"] == pytest.approx(result.truth.frequency[0], abs=1)
    assert result.header.sample_rate == 1000
    sbl("plot", FORMAT_1, "-o", "old.png")
    assert (tmp_path / "old.png").stat().st_size


def test_a_newer_format_is_refused(sbl, tmp_path):
    with h5py.File(shutil.copy(FORMAT_1, tmp_path / "new.h5"), "r+") as file:
        file.attrs["format_version"] = 2
    assert "upgrade" in sbl("plot", "new.h5", status=1).stderr


@pytest.mark.parametrize("fault", ["missing", "misshapen", "linked", "cut short"])
def test_a_damaged_result_is_refused_by_name(tmp_path, fault):
    path = shutil.copy(FORMAT_1, tmp_path / "bad.h5")
    if fault == "cut short":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        with h5py.File(path, "r+") as file:
            del file["lines/amplitude"]
            if fault != "missing":
                link = h5py.ExternalLink(FORMAT_1, "lines/amplitude")
                file["lines/amplitude"] = link if fault == "linked" else np.ones(17)
    with pytest.raises(InputError, match=r"bad\.h5"):
        load_result(path)
