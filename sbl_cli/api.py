"""`estimate`: the work of `sbl estimate`, returned in memory."""

from __future__ import annotations

import os
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sbl_cli.errors import SblError, UsageError
from sbl_cli.readers import from_array, open_recording
from sbl_cli.readers.recording import Recording, Selection
from sbl_cli.results.result import Result
from sbl_cli.results.rows import join
from sbl_cli.runs.dictionary import load_dictionary
from sbl_cli.runs.engine import Engine, Piece
from sbl_cli.runs.plan import Plan, no_signal_error
from sbl_cli.runs.request import Request, place
from sbl_cli.settings import Part, Settings
from sbl_cli.simulation import Simulation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def estimate(
    signal: ArrayLike | Simulation | str | os.PathLike[str],
    *,
    fs: float | None = None,
    times: ArrayLike | None = None,
    dictionary: ArrayLike | str | os.PathLike[str] | None = None,
    band: tuple[float, float] | None = None,
    joint: bool = False,
    damped: bool = False,
    false_alarm: float = Settings.false_alarm,
    noise_variance: float | None = None,
    tol: float = Settings.tol,
    max_iter: int = Settings.max_iter,
    oversample: int = Settings.oversample,
    plain: bool = False,
    init_gamma: float | None = None,
    init_noise: float | None = None,
    dataset: str | None = None,
    column: str | int | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    axis: int | None = None,
    iq: bool = False,
    format: str | None = None,
    start: int = 0,
    samples: int | None = None,
    frame: int | None = None,
    hop: int | None = None,
    spectrum: bool = True,
    device: str | None = None,
    gpu: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> Result:
    """Find the lines of an array (one signal, or one per row, with NaN at gaps), a simulation or a file.

    The keywords are the options of `sbl estimate`, and beside them:
    times: (N,) sample times of an array, which may be uneven.
    dictionary: an (N, M) array, or its file.
    spectrum: False returns only the lines and each signal's scalars.
    jobs: cores to use; None for all that the process may.

    A signal that cannot be analysed is listed in `Result.failures`; if none can, InputError is raised.
    """
    settings = Settings(
        band=None if band is None else tuple(band),  # type: ignore[arg-type]
        joint=joint,
        damped=damped,
        false_alarm=false_alarm,
        noise_variance=noise_variance,
        tol=tol,
        max_iter=max_iter,
        oversample=oversample,
        plain=plain,
        init_gamma=init_gamma,
        init_noise=init_noise,
    )
    column = None if column is None else str(column)
    selection = Selection(
        fs=fs, dataset=dataset, column=column, time=time, time_unit=time_unit, axis=axis, iq=iq, format=format
    )
    part = Part(start=start, samples=samples, frame=frame, hop=hop)
    request = Request(settings, selection, part, load_dictionary(dictionary), keep_spectrum=spectrum)
    placement = place(device=device, gpu=gpu, jobs=jobs, scheduler=scheduler)
    engine = Engine(request, placement, note=lambda note: warnings.warn(note, RuntimeWarning, stacklevel=4))

    parts = []
    with engine, _recording(signal, selection, times) as recording:
        plan = Plan(recording, request)
        for _, answer in engine.run(Piece(None, plan, *chunk) for chunk in plan.chunks(engine.chunk_weight)):
            if isinstance(answer, SblError):
                raise answer
            assert answer
            parts.append(answer)
    result = join(parts)
    if len(result.failures) == result.count:
        raise no_signal_error(recording.source, result.count, result.failures[0])
    # A single chunk's samples may be a view of the caller's array, which the caller is free to change.
    return replace(result, samples=np.array(result.samples)) if spectrum and len(parts) == 1 else result


def _recording(
    signal: ArrayLike | Simulation | str | os.PathLike[str], selection: Selection, times: ArrayLike | None
) -> AbstractContextManager[Recording]:
    if isinstance(signal, str | os.PathLike):
        if times is not None:
            raise UsageError("times= goes with an array; name a file's times with time=")
        return open_recording(os.fspath(signal), selection)
    if not isinstance(signal, Simulation):
        return nullcontext(from_array(signal, selection, times))
    if times is not None or selection.fs is not None or selection.time_unit is not None:
        raise UsageError("a simulation has its own sample rate; give fs= to simulate, or pass its .signal")
    recording = from_array(signal.signal, replace(selection, fs=signal.sample_rate))
    return nullcontext(replace(recording, source="simulation", truth=signal.truth))
