"""Dates and clocks: each is read right, or refused with its cause and an option that works."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError, UsageError


def tone(count):
    return np.round(np.cos(0.7 * np.arange(count)), 4)


@pytest.mark.parametrize("time", [None, "1"])
@pytest.mark.parametrize(
    ("unit", "spelling"),
    [
        *(("hour", s) for s in ("%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M")),
        *(("hour", s) for s in ("%H:%M", "%I:%M:%S %p", "%d-%b-%Y %H:%M:%S", "%Y/%m/%d %I:%M %p", "%d%b%y %H:%M")),
        *(("minute", s) for s in ("%H:%M:%S", "%H%M", "%H%M%S", '"%H:%M:%S,%f"')),
        *(("day", s) for s in ("%Y%j", "%d/%m/%y", "%m/%d/%y", '"%B %d, %Y"', "%d %B %Y")),
        *(("month", s) for s in ("%b %Y", "%B %Y", "%b-%y", "%Y-%m", "%Y%m", "%m/%Y", "%Y-%m-15", "%Y %b")),
    ],
)
def test_stamps_in_any_spelling_are_even(table, unit, spelling, time):
    frequency = {"minute": "min", "hour": "h", "day": "D", "month": "MS"}[unit]
    stamps = pd.date_range("1965-12-20 22:30", periods=200, freq=frequency).strftime(spelling)
    recording = table(table.of("time,level", stamps, tone(200)), time=time, time_unit=unit)
    assert_array_equal(recording.samples, [tone(200)])
    assert recording.sample_rate == 1


@pytest.mark.parametrize("start", [0, 1200, 200_001, 2_000_100, 1_701_010_100, 1_709_251_200_000])
@pytest.mark.parametrize("step", [1, 10, 100])
def test_counts_are_not_taken_for_stamps(table, start, step):
    assert table(table.of("t,level", start + step * np.arange(12), tone(12))).sample_rate == 1 / step


@pytest.mark.parametrize("order", [1, -1])
def test_a_clock_passes_midnight_with_gaps_and_in_either_order(table, order):
    minutes = np.cumsum(np.random.default_rng(0).integers(1, 200, 60))[::order]
    stamps = (pd.Timestamp("2024-01-01 22:00") + pd.to_timedelta(minutes, "min")).strftime("%H:%M")
    recording = table(table.of("time,level", stamps, tone(60)), time="time", time_unit="minute")
    assert_allclose(recording.times, minutes - minutes.min())


@pytest.mark.parametrize(("spelling", "unit"), [("%H%M%S", "s"), ("%Y%m%d%H", "h"), ("%Y%j", "D"), (None, "s")])
def test_irregular_stamps_of_digits(table, spelling, unit):
    counts = np.cumsum(np.random.default_rng(0).integers(1, 40, 60))
    offsets = pd.to_timedelta(counts, unit)
    stamps = (pd.Timestamp("2024-06-01 10:00") + offsets).strftime(spelling) if spelling else 100_000 + counts
    times = table(table.of("time,level", stamps, tone(60)), time="time").times
    assert_allclose(times, (offsets - offsets[0]).total_seconds())


def test_seconds_of_the_day_pass_midnight(table):
    assert table(table.of("time (s),level", (86_000 + 10 * np.arange(90)) % 86_400, tone(90))).sample_rate == 0.1


@pytest.mark.parametrize("bits", [16, 32])
def test_a_counter_overflows(table, bits):
    assert table(table.of("time_ms,level", (10 * np.arange(-30, 60)) % 2**bits, tone(90))).sample_rate == 0.1


@pytest.mark.parametrize(
    ("header", "spelling", "step"),
    [("time", "{0:02}:{1:04.1f}", 1), ("time (mm:ss)", "{0}:{1:02}", 1), ("time", "{2}:{0:02}:{1:02}", 1800)],
)
def test_a_stopwatch(table, header, spelling, step):
    stamps = [spelling.format(t // 60 % 60, t % 60, t // 3600) for t in range(3570, 3570 + 90 * step, step)]
    assert table(table.of(f"{header},level", stamps, tone(90))).sample_rate == pytest.approx(1 / step)


def test_clocks_that_go_back_for_other_reasons_are_named(table):
    hours = pd.date_range("2024-06-05", periods=90, freq="h")
    with pytest.raises(InputError, match="12-hour clock"):
        table(table.of("time,level", hours.strftime("%Y-%m-%d %I:%M"), tone(90)), time="time")
    with pytest.raises(InputError, match="clock was reset"):
        table(table.of("time,level", np.arange(90) % 50, tone(90)))
    with pytest.raises(InputError, match="column date"):  # the hours alone would hide the missing day
        table(table.of("date,hour,level", hours.delete(range(24, 48)).strftime("%Y-%m-%d,%H"), tone(66)))


def test_a_numeric_date_joins_its_time_of_day(table):
    stamps = pd.date_range("2024-03-05", periods=40, freq="30h").strftime("%Y%m%d,%H:%M")
    assert table(table.of("date,time,level", stamps, tone(40)), time_unit="day").sample_rate == 0.8


@pytest.mark.parametrize("time", [None, "time"])
def test_office_hours_without_dates_are_refused(table, time):
    with pytest.raises(InputError, match="days are unknown"):
        table(table.of("time,level", [f"{9 + k % 8}:00" for k in range(40)], tone(40)), time=time)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", [10, 60])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Chicago", "2024-03-09"),
        ("America/Chicago", "2024-11-02"),
        ("Europe/Paris", "2023-10-28"),
        ("Australia/Adelaide", "2024-10-05"),
    ],
)
def test_daylight_saving_is_named_and_a_zone_settles_it(table, zone, day, step, order):
    local = pd.date_range(f"{day} 12:00", periods=150, freq=f"{step}min", tz=zone)[::order]
    text = table.of("time,level", local.strftime("%Y-%m-%d %H:%M"), tone(150)[::order])
    for time in (None, "time"):
        with pytest.raises(InputError, match="daylight saving") as raised:
            table(text, time=time)
    advised = re.search(r"--time-zone ([\w/]+)", str(raised.value))[1]
    with_offsets = table(table.of("time,level", local, tone(150)[::order]), time_unit="hour")
    for recording in (with_offsets, *(table(text, time_zone=name, time_unit="hour") for name in (zone, advised))):
        assert_array_equal(recording.samples, [tone(150)])
        assert recording.sample_rate == 60 / step


def test_a_missing_hour_is_a_gap_on_another_night_or_in_utc(table):
    stamps = pd.date_range("2024-03-09", periods=60, freq="h")
    for header, missing, zone in (("time", 5, None), ("time", 26, "UTC"), ("time (UTC)", 26, None)):
        text = table.of(f"{header},level", stamps.delete(missing), tone(59))
        assert_allclose(table(text, time="1", time_zone=zone).times, 3600 * np.delete(np.arange(60), missing))
    with pytest.raises(InputError, match="do not fit America/Denver"):
        table(table.of("time,level", stamps, tone(60)), time_zone="America/Denver")


@pytest.mark.parametrize("time", [None, "time"])
@pytest.mark.parametrize("rate", [1.5, 20])
@pytest.mark.parametrize("dated", [False, True])
def test_whole_second_stamps_on_faster_samples_are_refused_with_their_rate(table, rate, dated, time):
    seconds = 1_600_000_000 + (0.4 + np.arange(600) / rate).astype(int)
    with pytest.raises(InputError, match="several samples to each time") as raised:
        table(table.of("time,level", seconds.astype("M8[s]") if dated else seconds, tone(600)), time=time)
    assert float(re.search(r"--fs ([\d.]+)", str(raised.value))[1]) == pytest.approx(rate, rel=0.005)


def test_repeated_measurements_keep_their_shared_times(table):
    values = np.repeat(tone(40), 3) + np.random.default_rng(0).normal(0, 0.05, 120)
    times = np.repeat(np.arange(40), 3)
    assert_array_equal(table(table.of("day,level", times, values), time="day").times, times)


@pytest.mark.parametrize(
    ("order", "spelling", "frequency", "unit"),
    [("dmy", "%d/%m/%Y", "MS", "month"), ("mdy", "%m/%d/%Y", "D", "day"), ("ymd", "%y/%m/%d", "D", "day")],
)
def test_an_option_settles_ambiguous_dates(table, order, spelling, frequency, unit):
    text = table.of("date,level", pd.date_range("2024-01-01", periods=12, freq=frequency).strftime(spelling), tone(12))
    with pytest.raises(InputError, match="--date-order"):
        table(text)
    assert table(text, date_order=order, time_unit=unit).sample_rate == 1


@pytest.mark.parametrize("options", [{"date_order": "dym"}, {"time_zone": "Mars/Olympus"}, {"centre": np.nan}])
def test_senseless_options(table, options):
    with pytest.raises(UsageError):
        table(table.of("level", tone(12)), **options)


def test_the_advice_on_uneven_times_can_be_pasted(sbl, table, tmp_path):
    times = np.sort(np.random.default_rng(0).uniform(0, 60, 60))
    (tmp_path / "a.csv").write_text(table.of("Time (h),level", times, np.cos(np.pi * times / 4)))
    advice = re.search(r"--time .*?(?=, or)", sbl("estimate", "a.csv", status=1).stderr)[0]
    (record,) = sbl.records("a.csv", *shlex.split(advice))
    assert max(record["lines"], key=lambda line: line["amplitude"])["frequency"] == pytest.approx(0.125)
