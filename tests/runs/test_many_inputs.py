import pytest

from sbl_cli import load_result


def sources_in(folder):
    return sorted(load_result(path).header.source for path in folder.iterdir())


def test_files_batched_together_give_what_each_gives_alone(sbl, tones):
    shapes = {"a.npy": (1, 64), "b.npy": (3, 32), "c.npy": (2, 64), "d.npy": (1, 64)}
    for seed, (name, shape) in enumerate(shapes.items()):
        tones(name, *shape, seed=seed)
    alone = [record for name in shapes for record in sbl.records(name)]
    for one, other in zip(sbl.records(*shapes, "-o", "out"), alone, strict=True):
        for line, same in zip(one.pop("lines"), other.pop("lines"), strict=True):
            numbers = {name: value for name, value in same.items() if isinstance(value, float)}
            assert line == same | {name: pytest.approx(value, rel=1e-6, abs=1e-9) for name, value in numbers.items()}
        assert one == other | {"noise_variance": pytest.approx(other["noise_variance"])}


def test_a_bad_file_is_reported_and_the_rest_go_on(sbl, tones, tmp_path):
    tones("a.npy")
    tones("c.npy")
    (tmp_path / "b.npy").write_text("not an array")
    done = sbl("estimate", "a.npy", "b.npy", "missing.npy", "c.npy", "-o", "out/", "-q", status=1)
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["b.npy", "missing.npy"]
    assert sources_in(tmp_path / "out") == ["a.npy", "c.npy"]


def test_equal_names_do_not_collide_in_any_order_or_by_force(sbl, tones, tmp_path):
    names = ["a/x.npy", "b/x.npy", "c/x.npy"]
    for name in names:
        tones(name)
    for arguments in (names, names[::-1], [names[1], "--force"]):
        sbl("estimate", *arguments, "-o", "out/")
        assert sources_in(tmp_path / "out") == names


def test_runs_side_by_side_share_a_folder(sbl, tones, tmp_path):
    names = [f"{k}/x.npy" for k in range(6)]
    for name in names:
        tones(name)
    runs = [sbl.start("estimate", name, "-o", "out/", "-q") for name in names]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0)] * 6
    assert sources_in(tmp_path / "out") == names


def test_a_pattern_that_matches_earlier_results_can_be_run_twice(sbl, tmp_path):
    sbl("simulate", "-o", "a.h5")
    sbl("simulate", "-o", "b.h5")
    for _ in range(2):
        done = sbl("estimate", *sorted(path.name for path in tmp_path.glob("*.h5")))
    assert "skipping a.sbl.h5, b.sbl.h5" in done.stderr
    assert len(list(tmp_path.iterdir())) == 4


def test_several_inputs_do_not_go_into_one_file(sbl, tones):
    tones("a.npy")
    tones("b.npy")
    assert "folder" in sbl("estimate", "a.npy", "b.npy", "-o", "out.h5", status=2).stderr
