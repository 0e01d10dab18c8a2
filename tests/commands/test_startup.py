import pytest

HEAVY = {"scipy", "numba", "matplotlib", "rich", "multiprocessing", "distributed", "cupy", "pandas", "netCDF4"}
HEAVY |= {"pydantic"}


def loaded(sbl, *args, **env):
    report = sbl(*args, env={"PYTHONPROFILEIMPORTTIME": "1", **env}).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "typer" in packages
    return packages


@pytest.mark.parametrize("args", ["--help", "estimate -h", "--version"])
def test_help_loads_no_numerical_library(sbl, args):
    assert not loaded(sbl, *args.split()) & (HEAVY | {"numpy", "h5py"})


def test_completion_offers_options_and_loads_no_numerical_library(sbl):
    asking = {"_SBL_COMPLETE": "complete_bash", "COMP_WORDS": "sbl estimate --fal", "COMP_CWORD": "2"}
    assert sbl(env=asking).stdout.split() == ["--false-alarm"]
    assert not loaded(sbl, **asking) & (HEAVY | {"numpy", "h5py"})


def test_a_small_job_loads_nothing_heavy_and_needs_no_home(sbl, tones, tmp_path):
    tones()
    options = "--fs", "1e3", "--max-iter", "50", "--band", "0", "400", "-o", "out.h5"
    assert not loaded(sbl, "estimate", "x.npy", *options, HOME=str(tmp_path / "nowhere")) & HEAVY
    assert not (tmp_path / "nowhere").exists()


@pytest.mark.parametrize("date", ["2024-03-{:02}", "202403{:02}"])
def test_a_small_table_with_dates_and_a_gap_loads_nothing_heavy(sbl, tmp_path, date):
    rows = [f"{date.format(day)},{'' if day == 9 else day % 3}" for day in range(1, 31)]
    (tmp_path / "a.csv").write_text("\n".join(["date,level", *rows]))
    assert not loaded(sbl, "estimate", "a.csv") & HEAVY


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("x.npy --fs fast", "--fs"),
        ("x.npy --max-iter 2.5", "--max-iter"),
        ("x.npy --band 1 x", "--band"),
        ("", "INPUT"),
    ],
)
def test_a_value_of_the_wrong_type_or_none_at_all_is_named(sbl, args, named):
    assert named in sbl("estimate", *args.split(), status=2).stderr.splitlines()[-1]
