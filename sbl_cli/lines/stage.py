"""The line stage from end to end, for one batch."""

from __future__ import annotations

from sbl_cli.devices import Array, namespace
from sbl_cli.lines.candidates import propose
from sbl_cli.lines.decay import retry_decaying, search_decaying
from sbl_cli.lines.problem import Problem
from sbl_cli.lines.search import Lines, search
from sbl_cli.lines.whitening import retry_whitened
from sbl_cli.spectrum import Spectrum
from sbl_cli.spectrum.batch import Batch


def find_lines(
    batch: Batch,
    spectrum: Spectrum,
    *,
    false_alarm: float,
    damped: bool,
    span: float,
    reference: float,
    known_noise: Array | None,
    quantum: Array,
) -> Lines:
    """span: the bins that share the false alarms. reference: the time of the phases, in samples."""
    xp, (count, snapshots, n) = namespace(batch.samples), batch.samples.shape
    present = batch.present if batch.present is None or batch.present.ndim == 3 else batch.present[:, None]
    problem = Problem(
        samples=batch.samples,
        present=present,
        times=batch.times,
        grid=batch.grid,
        damped=damped,
        snapshots=snapshots,
        false_alarm=false_alarm,
        count=xp.full(count, float(n)) if present is None else present.sum(axis=2).mean(axis=1),
        span=xp.full(count, span),
        known_noise=known_noise,
        quantum=quantum,
    )
    if damped:
        lines = search_decaying(problem, reference)
        lines.decaying[:] = False
    else:
        lines = search(problem, propose(problem, spectrum) if count else None, reference)
        retry_decaying(problem, lines, reference)
        retry_whitened(problem, lines, reference)
    lines.table = lines.table.take(xp.lexsort(xp.stack([lines.table.pole.real, lines.table.row])))
    return lines
