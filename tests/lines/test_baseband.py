"""A fit on a thinly sampled band against the same fit on the whole record."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence.noise import Background
from sbl_cli.lines.fitting.descent import refine
from sbl_cli.lines.fitting.fit import evaluate
from sbl_cli.lines.model.lineset import LineSet
from sbl_cli.lines.model.shapes import WAVEFORMS, atoms
from sbl_cli.lines.reshaping.baseband import Baseband
from tests.lines.scenes import noise, problem_of

N = 4001


@pytest.mark.parametrize("sampling", ["even", "gaps", "uneven"])
@pytest.mark.parametrize(("real", "bins"), [(False, -1999.6), (True, 3.4), (True, 700.3), (True, 1997.2)])
def test_a_strong_line_is_fitted_to_a_part_of_its_error_bars(sampling, real, bins):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, N - 1, N)) if sampling == "uneven" else None
    weights = 1.0 * (abs(np.arange(N) - 1500) > 400)[None, None] if sampling == "gaps" else None
    whole = problem_of(1e-4 * noise(rng, (1, 1, N), real), weights=weights, times=times)
    whole, line, size = (
        replace(whole, shape=WAVEFORMS[-1]),
        np.array([[[bins, 0.3, 2.0]]]),
        np.full((1, 1, 1), 0.6 + 1j),
    )
    wave, level = size * atoms(line, whole.u, whole.middle), np.full((1, 1), np.inf)
    exact = refine(whole.with_samples(whole.samples + (wave.real if real else wave)), line, level, tol=1e-4)

    survey = Survey.of_lines(whole, LineSet(np.zeros(0, int), np.zeros((0, 3))), Background(), 0)
    band = Baseband.of(whole, np.array([bins]), 32, partial(survey.sums_at, np.arange(1)))
    narrow = band.problem.with_samples(band.problem.samples + band.waveform(line, size))
    fit = refine(narrow, line + 0.05 - [band.shift[0], 0, 0], level, tol=1e-4)
    found, amplitudes = band.restored(np.arange(1), fit.lines, fit.amplitudes)

    assert narrow.length <= 128
    assert (abs(found - exact.lines) < 0.5 * 1e-4 * exact.variances(whole) ** 0.5).all()
    again = evaluate(whole.with_samples(whole.samples + (wave.real if real else wave)), found)
    assert amplitudes == pytest.approx(again.amplitudes, abs=1e-5)
