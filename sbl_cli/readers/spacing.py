"""Whether times are evenly spaced, to the precision that they were written with."""

from __future__ import annotations

import numpy as np


def elapsed(times: np.ndarray) -> np.ndarray:
    """Float64 times from the earliest. The origin goes first, so that Unix-size times keep their digits."""
    if times.dtype.kind == "f":
        times = times.astype(np.result_type(times, np.float64), copy=False)
    elif times.dtype.itemsize < 8:
        times = times.astype(np.int64)
    return np.asarray(times - times.min(), dtype=np.float64)


def even_step(times: np.ndarray, positions: np.ndarray, jitter: float) -> float | None:
    """The signed step if times ≈ a + step·positions, to their rounding or to `jitter` steps; else None."""
    if len(times) < 2 or not np.isfinite(times).all():
        return None
    offsets = elapsed(times)
    offsets -= offsets.mean()
    centred = positions - positions.mean()
    leverage = np.sum(centred**2)
    step = float(np.sum(centred * offsets) / leverage)
    if step == 0 or not np.isfinite(step):
        return None
    residual = offsets - step * centred
    worst = np.abs(residual).max()
    if worst > jitter * abs(step) and not _is_rounding(times, worst, abs(step)):
        return None
    # The rounding of binary floats need not average out, and may date from a copy in single precision.
    span = np.ptp(positions)
    floats = np.spacing(np.abs(times).max()) if times.dtype.kind == "f" else 0
    drift = max(min(2 * worst, 1e-7 * abs(step) * span), floats) / span
    return _simplest(step, float(3 * residual.std() / np.sqrt(leverage) + drift + 1e-15 * abs(step)))


def monthly_step(times: np.ndarray, positions: np.ndarray, month: float) -> float | None:
    """The signed step if it is a whole number of calendar months, which differ by 3 days in 30; else None."""
    offsets = elapsed(times) / month
    months = np.rint(np.median(np.diff(offsets) / np.diff(positions))) if len(times) > 2 else 0
    return float(months * month) if months and np.ptp(offsets - months * positions) < 0.12 else None


def grid_places(times: np.ndarray, jitter: float) -> tuple[np.ndarray, float] | None:
    """Where ascending times lie on an even grid, from 0, and its step; None unless they fill a quarter of one."""
    steps = np.diff(elapsed(times))
    if not steps.all():
        return None
    single = steps[steps < 1.6 * np.quantile(steps, 0.1)].mean()
    counts = np.rint(steps / single)
    if not counts.all() or counts.sum() > 4 * len(times):
        return None
    places = np.append(0, np.cumsum(counts)).astype(np.int64)
    step = even_step(times, places, jitter)
    return None if step is None else (places, step)


def _is_rounding(times: np.ndarray, worst: float, step: float) -> bool:
    if worst > 0.6 * step:
        return False
    resolution = _resolution(times)
    # Where the step is hardly more than one unit of the last digit, a few dropped samples would pass for rounding.
    spare = step / resolution - 1
    return bool(worst <= 0.8 * resolution and spare > 0.1 and spare * len(times) >= 8)


def _resolution(times: np.ndarray) -> float:
    """The coarsest of the type's own precision, the last decimal place and the last significant digit."""
    sample = np.abs(times[:: 1 + len(times) // 2000])
    if times.dtype.kind != "f":
        return float(10 ** max(place for place in range(19) if not (sample.astype(np.uint64) % 10**place).any()))
    precision = max(np.finfo(times.dtype).eps, np.finfo(np.float64).eps)
    sample = sample[sample > 0].astype(np.float64)
    decades = 10 ** np.floor(np.log10(sample))
    own = 2 * float(precision * sample.max())
    for digits in range(16):
        place = decades.max() / 10**digits
        if place < 2 * own:
            break
        scaled = sample / decades * 10**digits
        if _are_whole(sample / place, own / place) or _are_whole(scaled, 40 * precision * 10**digits):
            return float(place)
    return own


def _are_whole(values: np.ndarray, within: float) -> bool:
    return bool((np.abs(values - np.round(values)) <= min(within, 0.25)).all())


def _simplest(step: float, uncertainty: float) -> float:
    """The step or rate with the fewest digits that fits, so that 50 MHz is not reported as 49.9999998."""
    for digits in range(1, 14):
        for candidate in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}")):
            if abs(candidate - step) <= uncertainty:
                return candidate
    return step
