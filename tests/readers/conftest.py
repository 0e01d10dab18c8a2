"""Fixtures that read a file as `sbl estimate` does."""

from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sbl_cli.readers import Selection, open_recording


@pytest.fixture
def read(tmp_path, monkeypatch):
    """`read(name, **options)` is the Recording's fields, with all of its `samples`. Names are in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def whole(name, **options):
        with open_recording(name, Selection(**options)) as recording:
            samples = recording.read(slice(None), slice(None))
        return SimpleNamespace(**asdict(replace(recording, read=None)), samples=samples, said=" ".join(recording.notes))

    return whole


@pytest.fixture
def table(read):
    """`table(text, **options)` saves and reads it. `table.of(header, *columns)` is the text of those columns."""

    def from_text(text, **options):
        Path("a.csv").write_bytes(text.encode())
        return read("a.csv", **options)

    from_text.of = lambda header, *columns: "\n".join(
        [header, *(",".join(map(str, r)) for r in zip(*columns, strict=True))]
    )
    return from_text


@pytest.fixture
def z():
    return np.round(0.9 * np.exp(0.7j * np.arange(40) + 0.3j), 4)


@pytest.fixture
def x(z):
    return z.real.copy()
