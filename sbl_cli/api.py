"""`estimate`: the work of `sbl estimate`, returned in memory."""

from __future__ import annotations

import os
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from inspect import Signature, signature
from numbers import Real
from typing import TYPE_CHECKING, Any, get_args, get_origin

import numpy as np

from sbl_cli.analysis.rows import join
from sbl_cli.errors import SblError, UsageError
from sbl_cli.readers import from_array, open_recording
from sbl_cli.readers.recording import Recording
from sbl_cli.results.result import Result
from sbl_cli.runs.dictionary import load_dictionary
from sbl_cli.runs.engine import Engine, Piece
from sbl_cli.runs.plan import Plan, no_signal_error
from sbl_cli.runs.request import Request, place
from sbl_cli.settings import Part, Selection, Settings, declared, picked
from sbl_cli.simulation import Simulation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


_OPTIONS = {keyword.name: keyword for keyword, _ in declared(Selection, Part, Settings)}
_KINDS: dict[type, tuple[Any, str]] = {
    float: (Real, "a number"),
    int: (int, "a whole number"),
    bool: (int | None, "True or False"),
    str: (str, "a string"),
    tuple: (tuple | list, "a pair of numbers"),
}


def estimate(
    signal: ArrayLike | Simulation | str | os.PathLike[str],
    *,
    times: ArrayLike | None = None,
    dictionary: ArrayLike | str | os.PathLike[str] | None = None,
    spectrum: bool = True,
    fit: str | os.PathLike[str] | None = None,
    residual: str | os.PathLike[str] | None = None,
    force: bool = False,
    device: str | None = None,
    gpu: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    **options: Any,
) -> Result:
    """Find the lines of an array (one signal, or one per row, with NaN at gaps), a simulation or a file.

    A pandas or xarray object is read by its columns or its time dimension, with its index as the times.

    The keywords are the options of `sbl estimate`, and beside them:
    times: (N,) sample times of an array, which may be uneven.
    errors, groups: a name, or for an array (N,) values. Errors may also have the signal's shape.
    dictionary: an (N, M) array, or its file.
    spectrum: False returns only the lines and each signal's scalars.
    fit, residual: files to write them to. force: replace such a file, whatever it holds.
    jobs: cores to use; None for all that the process may.

    A signal that cannot be analysed is listed in `Result.failures`; if none can, InputError is raised.
    """
    if unknown := options.keys() - _OPTIONS.keys():
        raise TypeError(f"estimate() got an unexpected keyword argument '{min(unknown)}'")
    beside = {name: options[name] for name in ("errors", "groups") if not isinstance(options.get(name), str | None)}
    options = {name: _checked(name, value) for name, value in options.items() if name not in beside}
    settings, selection, part = picked(Settings, options), picked(Selection, options), picked(Part, options)
    request = Request(settings, selection, part, load_dictionary(dictionary), keep_spectrum=spectrum)
    placement = place(device=device, gpu=gpu, jobs=jobs, scheduler=scheduler)
    engine = Engine(request, placement, note=lambda note: warnings.warn(note, RuntimeWarning, stacklevel=4))

    outputs = None
    if fit is not None or residual is not None:
        from sbl_cli.fitted.outputs import Outputs
        from sbl_cli.results.files import file_ids
        from sbl_cli.runs.fingerprint import input_files

        inputs = file_ids(input_files(os.fspath(signal)) if isinstance(signal, str | os.PathLike) else [])
        outputs = Outputs(request, fit=fit, residual=residual, force=force, inputs=inputs)

    parts = []
    with engine, _recording(signal, selection, part, times, beside) as recording:
        plan = Plan(recording, request)
        if outputs:
            outputs.check(plan)
        for _, answer in engine.run(Piece(None, plan, *chunk) for chunk in plan.chunks(engine.chunk_weight)):
            if isinstance(answer, SblError):
                raise answer
            assert answer
            parts.append(answer)
        result = join(parts)
        if len(result.failures) == result.count:
            raise no_signal_error(recording.source, result.count, result.failures[0])
        for _, notes in outputs.write(plan, result) if outputs else ():
            for note in notes:
                warnings.warn(note, RuntimeWarning, stacklevel=2)
    return result


estimate.__signature__ = Signature([*list(signature(estimate).parameters.values())[:-1], *_OPTIONS.values()])  # type: ignore[attr-defined]


def _checked(name: str, value: Any) -> Any:
    """The value as the option's declared type, which for the command Typer sees to."""
    kinds = get_args(_OPTIONS[name].annotation) or (_OPTIONS[name].annotation,)
    kind, value = get_origin(kinds[0]) or kinds[0], _plain(value)
    accepted, wanted = _KINDS[kind]
    right = isinstance(value, accepted) or (name == "column" and isinstance(value, int))
    if right and kind is tuple:
        right = len(value) == 2 and all(isinstance(_plain(edge), Real) for edge in value)
    if not right and not (value is None and type(None) in kinds):
        raise UsageError(f"{name}= must be {wanted}, not {value!r}")
    return value


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's. An array of one number, as MATLAB files give, is that number."""
    return np.squeeze(value).tolist() if hasattr(value, "tolist") else value


def _recording(
    signal: ArrayLike | Simulation | str | os.PathLike[str],
    selection: Selection,
    part: Part,
    times: ArrayLike | None,
    beside: dict[str, Any],
) -> AbstractContextManager[Recording]:
    if isinstance(signal, str | os.PathLike):
        if times is not None:
            raise UsageError("times= goes with an array; name a file's times with time=")
        if beside:
            raise UsageError(f"for a file, {min(beside)}= is the name of a column or an array in it")
        return open_recording(os.fspath(signal), selection, part)
    if not isinstance(signal, Simulation):
        return nullcontext(from_array(signal, selection, times, **beside))
    if times is not None or selection.fs is not None or selection.time_unit is not None:
        raise UsageError("a simulation has its own sample rate; give fs= to simulate, or pass its .signal")
    recording = from_array(signal.signal, replace(selection, fs=signal.sample_rate), **beside)
    truth = replace(signal.truth, frequency=signal.truth.frequency + recording.centre_frequency)
    return nullcontext(replace(recording, source="simulation", truth=truth))
