"""A recording and its fit, a stretch at a time, so that memory does not grow with its length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sbl_cli.analysis.rows import join, take
from sbl_cli.errors import SblError
from sbl_cli.fitted.record import Clock
from sbl_cli.fitted.waveform import waveform
from sbl_cli.results.result import Result
from sbl_cli.runs.plan import Plan
from sbl_cli.runs.task import Task
from sbl_cli.settings import Part

_BLOCK, _LONGEST = 1 << 18, 1 << 22
"""Samples that are rebuilt together; and the most of one signal, which is filtered in pieces if it has more."""

_FADE = 16
"""Frames that overlap by less than one part in so many are each continued until they do."""


@dataclass(frozen=True)
class Stretch:
    """samples, fit: (rows, n), from that `row` of the recording on, and from that sample of the part analysed."""

    row: int
    first: int
    samples: np.ndarray
    fit: np.ndarray


def span_of(plan: Plan) -> int:
    part = plan.request.part
    return part.samples or plan.recording.length - part.start


def stretches(plan: Plan, result: Result) -> Iterator[Stretch]:
    """They cover the part that the plan analyses, of which `result` is the outcome."""
    if plan.request.part.frame is None:
        return _whole(plan, result)
    last = _last_frames(plan)
    return (stretch for row in range(plan.count // plan.frames) for stretch in _joined(plan, result, last, row))


def _whole(plan: Plan, result: Result) -> Iterator[Stretch]:
    snapshots, length = plan.snapshots, plan.length
    signals = max(_BLOCK // (snapshots * length), 1)
    size = length if plan.times is not None else -(-length // -(-length * snapshots // _LONGEST))
    for low in range(0, plan.count, signals):
        some = take(result, low, low + signals)
        for first in range(0, length, size):
            samples = _read(plan, low * snapshots, some.count * snapshots, first, min(first + size, length))
            if plan.times is None:
                clock = Clock.even(first, samples.shape[1], plan.header.sample_rate or 1.0)
            else:
                clock = Clock(plan.times - plan.times.min())
            fit = waveform(some, clock, samples.reshape(some.count, snapshots, -1))
            yield Stretch(low * snapshots, first, samples, fit.reshape(samples.shape))


def _joined(plan: Plan, result: Result, last: Result | None, signal: int) -> Iterator[Stretch]:
    """The frames of one row, or of all snapshots, each fading into the next with the weight sin²."""
    length, span, snapshots, row = plan.length, span_of(plan), plan.snapshots, signal * plan.snapshots
    margin = max(-((length - plan.hop - max(length // _FADE, 2)) // 2), 0)
    size = length + 2 * margin
    from_end = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(from_end / min(size - plan.hop, size / 2), 1)) ** 2
    clock = Clock.even(-margin, size, plan.header.sample_rate or 1.0)

    # What is gathered begins at sample `first`, and is finished up to where the next block of frames begins.
    first, total, weight = -margin, np.zeros((snapshots, 0)), np.zeros(0)
    for frames, starts, following in _blocks(plan, result, last, signal):
        stop = int(starts[-1]) + length + margin
        samples = _read(plan, row, snapshots, first, stop)
        places = (starts - margin - first).tolist()
        fits = waveform(frames, clock, np.stack([samples[:, place : place + size] for place in places])) * taper
        more = stop - first - len(weight)
        total, weight = np.pad(total.astype(fits.dtype), ((0, 0), (0, more))), np.pad(weight, (0, more))
        for place, fit in zip(places, fits, strict=True):
            total[:, place : place + size] += fit
            weight[place : place + size] += taper
        end = span if following is None else following - margin
        if end > (begin := max(first, 0)):
            done = slice(begin - first, end - first)
            yield Stretch(row, begin, samples[:, done], total[:, done] / weight[done])
        first, total, weight = end, total[:, end - first :], weight[end - first :]


def _blocks(
    plan: Plan, result: Result, last: Result | None, signal: int
) -> Iterator[tuple[Result, np.ndarray, int | None]]:
    """Runs of that signal's frames, with their first samples and that of the frame after them."""
    size, final = max(_BLOCK // (plan.length * plan.snapshots), 1), span_of(plan) - plan.length
    for low in range(0, plan.frames, size):
        high = min(low + size, plan.frames)
        frames = take(result, signal * plan.frames + low, signal * plan.frames + high)
        yield (
            frames,
            np.arange(low, high) * plan.hop,
            high * plan.hop if high < plan.frames else final if last else None,
        )
    if last:
        yield take(last, signal, signal + 1), np.array([final]), None


def _last_frames(plan: Plan) -> Result | None:
    """Where samples are left after the last whole frame, one more frame of each row, which ends with them."""
    request, final = plan.request, span_of(plan) - plan.length
    if final == (plan.frames - 1) * plan.hop:
        return None
    part = Part(start=request.part.start + final, samples=plan.length)
    ending, parts = Plan(plan.recording, replace(request, part=part, keep_spectrum=False)), []
    for first, signals in ending.chunks(_BLOCK):
        (found,) = Task(chunks=[signals], settings=request.settings, keep_spectrum=False, device="cpu", workload=0)()
        if isinstance(found, SblError):
            raise ending.named(found)
        parts.append(ending.result(first, signals, found))
    return join(parts)


def _read(plan: Plan, row: int, rows: int, first: int, stop: int) -> np.ndarray:
    """Those samples of the part that is analysed, with gaps where they reach past its ends."""
    start, low, high = plan.request.part.start, max(first, 0), min(stop, span_of(plan))
    block = plan.recording.read(slice(row, row + rows), slice(start + low, start + high))
    return np.pad(block, ((0, 0), (low - first, stop - high)), constant_values=np.nan)
