"""Tables as instruments, spreadsheets and people save them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError


@pytest.fixture
def table(read):
    def from_text(text, **options):
        Path("a.csv").write_bytes(text.encode())
        return read("a.csv", **options)

    return from_text


def lines(*columns, spelling="{}"):
    return "".join(",".join(map(spelling.format, row)) + "\n" for row in zip(*columns, strict=True))


FORMS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "pipes": lambda text: text.replace(",", " | "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted": lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Run 7, 2024\n2024-03-01\n\n" + text,
    "units": lambda text: text.replace("level\n", "level\ns,V\n"),
    "commented header": lambda text: "# " + text,
    "no header": lambda text: text.partition("\n")[2],
    "blank rows": lambda text: text.replace("\n0.1,", "\n\n,\n0.1,") + ",\n\n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "capitals": str.upper,
    "footer": lambda text: text + "Total,3.2\n",
    "remarks": lambda text: text.replace("\n", ',"two\nlines"\n'),
    "newest first": lambda text: "time,level\n" + "\n".join(text.split()[:0:-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_signal(table, x, form):
    recording = table(FORMS[form]("time,level\n" + lines(np.arange(40) / 100, x)))
    assert_array_equal(recording.samples, [x])
    assert recording.sample_rate == 100


@pytest.mark.parametrize("spelling", ["{0}{1:+}j", "{0}{1:+}i", " ({0:e}{1:+e}j)", "{0} {2} {3}i"])
def test_complex_values(table, z, spelling):
    text = "\n".join(spelling.format(v.real, v.imag, "-" if v.imag < 0 else "+", abs(v.imag)) for v in z)
    assert_array_equal(table(text).samples, [z])


def test_real_and_imaginary_columns_pair_by_name_or_by_option(table, z):
    assert_array_equal(table("Im,Re\n" + lines(z.imag, z.real)).samples, [z])
    with pytest.raises(InputError, match=r"\(1, 2\).*--column.*--iq"):
        table(lines(z.real, z.imag))
    assert_array_equal(table(lines(z.real, z.imag), iq=True).samples, [z])
    assert_array_equal(table("a,b,c\n" + lines(z.imag, z.imag, z.real), column="c,a", iq=True).samples, [z])


@pytest.mark.parametrize("mark", ["", '""', "NaN", "NA", "#N/A", "-999"])
@pytest.mark.parametrize("timed", [False, True])
def test_a_missing_value_is_a_gap_and_shifts_nothing(table, x, mark, timed):
    cells = [*x[:7], mark, *x[8:]]
    x[7] = np.nan
    assert_array_equal(table(lines(np.arange(40) / 4, cells) if timed else lines(cells)).samples, [x])


def test_double_spacing_is_not_gaps(table, x):
    assert_array_equal(table(lines(x).replace("\n", "\n\n")).samples, [x])


@pytest.mark.parametrize("row", [0, 20])
@pytest.mark.parametrize("cell", ["#DIV/0!", "about 0.5"])
def test_a_bad_cell_is_reported_with_its_line(table, x, row, cell):
    with pytest.raises(InputError, match=f"on line {row + 2},"):
        table("level\n" + lines([*x[:row], cell, *x[row:]]))


def test_a_comma_that_could_mean_two_things_is_refused(table):
    text = lines([3, 5, 1, 4] * 3, [25, 5, 75, 5] * 3)
    with pytest.raises(InputError, match="two columns or a decimal comma"):
        table(text)
    assert table("level\n" + text).samples[0, 0] == 3.25
    assert table("I,Q\n" + text).samples[0, 0] == 3 + 25j


def test_an_index_is_neither_signal_nor_time(table, x):
    recording = table(",0\n" + lines(range(40), x))
    assert_array_equal(recording.samples, [x])
    assert recording.sample_rate is None


@pytest.mark.parametrize(
    "header", ["X,CH1,Start,Increment,\nSequence,Volt,-1e-3,5e-6,\n", "# Sample rate: 200 kHz\nn,CH1\n"]
)
def test_the_header_may_state_the_rate(table, x, header):
    assert table(header + lines(range(40), x)).sample_rate == 200_000


def test_uneven_times_are_used_only_with_time(table, x):
    times = np.random.default_rng(0).uniform(0, 9, 40)
    text = "time (days),mag,magerr\n" + lines(times, x, x**2)
    with pytest.raises(InputError, match=r"--time.*--fs"):
        table(text)
    recording = table(text, time="time")
    assert_allclose(recording.times, times - times.min())
    assert (recording.name, recording.frequency_unit) == ("mag", "cycles/day")
    assert table(text, fs=2).times is None


def test_unix_times_keep_their_digits(table, x):
    offsets = np.arange(40) ** 2
    assert_array_equal(table("t,v\n" + lines(1_700_000_000 * 10**9 + offsets, x), time="t").times, offsets)


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("date", "{:%Y-%m-%d}"),
        ("date", "{:%Y%m%d}"),
        ("when", "{:%Y-%m-%dT%H:%M:%S+01:00}"),
        ("date", "{:%d/%m/%Y}"),
        ("date", "{:%m/%d/%Y}"),
        ("date,time", "{:%d.%m.%Y,%H:%M}"),
        ("year,month,day", "{:%Y,%m,%d}"),
    ],
)
def test_dates_in_any_spelling(table, x, header, spelling):
    dates = map(spelling.format, (np.datetime64("2020-01-01") + 2 * np.arange(40)).tolist())
    recording = table(f"{header},level\n" + lines(dates, x), time_unit="day")
    assert_array_equal(recording.samples, [x])
    assert recording.sample_rate == 0.5


def test_day_and_month_are_never_guessed(table, x):
    with pytest.raises(InputError, match="day and month"):
        table("date,level\n" + lines([f"01/{k:02}/2020" for k in range(1, 11)], x[:10]))


def test_rows_can_be_the_signals(table, x):
    assert_array_equal(table(",".join(map(str, x))).samples, [x])
    assert_array_equal(table(lines(*np.tile(x, (9, 1)).T), axis=1).samples, np.tile(x, (9, 1)))
