"""Where a clock's readings are not the times of the samples: midnight, daylight saving, and too few digits."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.units import SECONDS

# Between them, these have the dates and hours at which nearly all of the world's clocks change.
_ZONES = (
    "America/New_York Europe/Berlin Europe/London Europe/Athens Australia/Sydney Pacific/Auckland America/Santiago "
    "America/Sao_Paulo America/Mexico_City Asia/Jerusalem Asia/Tehran Africa/Cairo"
)
_DAY, _HOUR = np.timedelta64(86400, "s"), np.timedelta64(3600, "s")


def usual_step(times: np.ndarray, period: float | None = None) -> tuple[float, float]:
    """The median step, and the share of steps that are within a tenth of it."""
    steps = np.diff(times.astype(float)) if len(times) > 1 else np.zeros(1)
    steps = steps % period if period else steps
    step = float(np.median(steps))
    return step, float(np.mean(abs(steps - step) < 0.1 * abs(step)))


def past_midnight(clock: np.ndarray, label: str, day: np.timedelta64 = _DAY) -> np.ndarray:
    """Times of day, in either order, with a `day` added each time that they start again."""
    steps = np.diff(clock)
    sign = 1 if np.sum(steps / day > 0) >= np.sum(steps / day < 0) else -1
    back = sign * steps / day < 0
    if (back & (abs(steps) < day // 2)).any():
        raise Unreadable(
            f"has times of day in {label} that go back, so their days are unknown; add the dates, or give --fs"
        )
    return clock + sign * day * np.append(0, np.cumsum(back))


def unwrapped(numbers: np.ndarray, day: float) -> np.ndarray:
    """A regular count, carried on where it starts again after a `day` or overflows 16, 24 or 32 bits."""
    back = numbers[1:] < numbers[:-1]
    for period in (day, 2.0**16, 2.0**24, 2.0**32) if 0 < 2 * back.sum() < len(back) else ():
        carried = numbers + period * np.append(0, np.cumsum(back))
        step, regular = usual_step(carried)
        if regular > 0.8 and np.allclose(np.diff(carried)[back], step, rtol=0.5, atol=0):
            return carried
    return numbers


def in_utc(local: np.ndarray, label: str, zone: str | None) -> np.ndarray:
    """Dates in a `zone`. With none they are taken as they stand, unless they jump where some zone's clocks do."""
    if local[0] > local[-1]:
        return in_utc(local[::-1], label, zone)[::-1]
    if zone:
        try:
            return _converted(local, zone, "infer")
        except ValueError as error:
            cause = str(error).partition(". ")[0].partition(", ")[0]
            raise Unreadable(f"has times in {label} that do not fit {zone} ({cause}); check --time-zone") from None
    hours = np.diff(local.astype(np.result_type(local, "M8[s]"))) / _HOUR
    step = float(np.median(hours)) if len(hours) else 0
    near = 0.1 * min(step, 1)
    if (abs(hours - step + 12) < near).any() and np.isin(local.astype("M8[h]").astype(int) % 24, range(1, 13)).all():
        raise Unreadable(f"has a 12-hour clock in {label} with no AM or PM; save 24-hour times, or give --fs")
    jumps = (abs(abs(hours - step) - 1) < near) | (hours == 0)
    if jumps.any() and np.mean(abs(hours - step) < near) > 0.5:
        first_pass = np.append(True, local[1:] > np.maximum.accumulate(local)[:-1])
        for name in _ZONES.split():
            with suppress(ValueError):  # one of the times does not exist there
                changes = jumps & (np.diff(_converted(local, name, first_pass) - local) != np.timedelta64(0, "s"))
                if changes.any():
                    raise Unreadable(
                        f"has a jump after {local[changes.argmax()].astype('M8[m]')} in {label}, when clocks changed "
                        f"for daylight saving; give its zone, such as --time-zone {name}, or --time-zone UTC"
                    )
    return local


def _converted(local: np.ndarray, zone: str, ambiguous: np.ndarray | str) -> np.ndarray:
    import pandas as pd

    return np.asarray(pd.DatetimeIndex(local).tz_localize(zone, ambiguous=ambiguous).tz_convert(None))


def check_shared_stamps(times: np.ndarray, samples: Callable[[], np.ndarray], label: str, unit: str) -> None:
    """Refuse times that are rounded to less than the sample rate, as whole seconds are for 20 samples a second.

    Repeated measurements share their times too, but they differ less from each other than from those of the next time.
    """
    steps = abs(np.diff(times))
    shared, moves = steps == 0, steps[steps > 0]
    if shared.mean() < 0.02 or np.mean(moves < 1.1 * moves.min()) < 0.8 or np.sum(moves) > 1.001 * np.ptp(times):
        return
    change = abs(np.diff(samples())) ** 2
    if not np.nansum(change[shared]) / shared.sum() <= 0.1 * np.nansum(change[~shared]) / len(moves):
        starts = np.flatnonzero(~shared) + 1
        rate = np.ptp(starts) / np.ptp(times[starts]) if len(starts) > 1 else len(times) / 2 / moves[0]
        raise Unreadable(
            f"has several samples to each time in {label}, which has too few digits to tell them apart; "
            f"give their rate, about --fs {rate:.6g}{f' --time-unit {unit}' * (unit in SECONDS and unit != 's')}, "
            "or average those that were taken at the same time"
        )
