"""`sbl info`."""

import json

import numpy as np

WAVE = np.cos(0.7 * np.arange(40))


def test_arrays_are_listed_with_how_they_would_be_read(sbl, tmp_path):
    np.savez(tmp_path / "a.npz", wave=WAVE, t=np.arange(40) / 20, fs=20)
    facts = json.loads(sbl("info", "a.npz", "--json").stdout)
    wave, times, _ = facts["arrays"]
    assert (wave["shape"], wave["type"], wave["sample_rate"], wave["duration"]) == ([40], "float64", 20, 2)
    assert (times["role"], facts["reading"]["name"], facts["problem"]) == ("times", "wave", None)
    assert "one real signal of 40 samples" in sbl("info", "a.npz").stdout


def test_an_ambiguous_file_is_listed_with_its_choices_and_names_stay_text(sbl, tmp_path):
    np.savez(tmp_path / "a.npz", **{"[red]a": WAVE, "b\x1b[2J": WAVE})
    shown = sbl("info", "a.npz").stdout
    assert "[red]a" in shown and "\x1b" not in shown and "choose one with --dataset" in shown
    assert json.loads(sbl("info", "a.npz", "--json", "--dataset", "[red]a").stdout)["reading"]["samples"] == 40


def test_stdin_is_read(sbl):
    facts = json.loads(sbl("info", "-", "--json", input="\n".join(map(str, WAVE))).stdout)
    assert (facts["source"], facts["format"], facts["reading"]["samples"]) == ("stdin", "table", 40)


def test_a_result_shows_its_settings_and_summary(sbl, tones):
    tones("x.npy", count=3)
    sbl("estimate", "x.npy", "--oversample", 8)
    facts = json.loads(sbl("info", "x.sbl.h5", "--json").stdout)
    assert (facts["summary"]["signals"], facts["summary"]["lines"], facts["settings"]["oversample"]) == (3, 6, 8)
    assert "oversample" in sbl("info", "x.sbl.h5").stdout


def test_a_missing_file_is_an_error(sbl):
    assert "absent.h5 does not exist" in sbl("info", "absent.h5", status=1).stderr
