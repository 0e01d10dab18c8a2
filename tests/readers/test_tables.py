"""Tables as instruments, spreadsheets and people save them."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from compression import bz2, gzip, lzma, zstd
from numpy.testing import assert_allclose, assert_array_equal

from sbl_cli.errors import InputError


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
    "title and commented header": lambda text: "Run 7, north pier\n# " + text,
    "no header": lambda text: text.partition("\n")[2],
    "blank rows": lambda text: text.replace("\n0.1,", "\n\n,\n0.1,") + ",\n\n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "capitals": str.upper,
    "footer": lambda text: text + "Total,3.2\n",
    "remarks": lambda text: text.replace("\n", ',"two\nlines"\n'),
    "newest first": lambda text: "time,level\n" + "\n".join(text.split()[:0:-1]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("large", [0, 10**6], ids=["large", "small"])
def test_every_form_gives_the_same_signal(table, x, form, large, monkeypatch):
    monkeypatch.setattr("sbl_cli.readers.formats.table.body._WORTH_PANDAS", large)
    recording = table(FORMS[form]("time,level\n" + lines(np.arange(40) / 100, x)))
    assert_array_equal(recording.samples, [x])
    assert recording.sample_rate == 100
    assert recording.name.lower() == ("2" if form == "no header" else "level")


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("title", ["", "Höhe – 25 °C\n", "*-*-*-*-*-*\n"])
@pytest.mark.parametrize("spelling", ["{}", '"{:.4e}"'])
def test_any_encoding_keeps_the_unit(read, x, encoding, title, spelling):
    Path("a.csv").write_bytes((title + "Time (µs),U (µV)\n" + lines(range(40), x, spelling=spelling)).encode(encoding))
    recording = read("a.csv", time_unit="s")
    assert_array_equal(recording.samples, [x])
    assert (recording.sample_rate, recording.amplitude_unit) == (1e6, "µV")


def test_utf_8_is_never_taken_for_another_encoding(table, x):
    assert table("Time (μs),U\n" + lines(range(40), x), time_unit="s").sample_rate == 1e6  # with a Greek mu


@pytest.mark.parametrize(("header", "encoding"), [("測定。\n時間,電圧", "cp932"), ("Время (мс),Ђ Ѓ", "cp1251")])
def test_another_code_page_keeps_the_numbers_and_gives_no_false_unit(read, x, header, encoding):
    Path("a.csv").write_bytes((header + "\n" + lines(np.arange(40) / 2, x)).encode(encoding))
    recording = read("a.csv")
    assert_array_equal(recording.samples, [x])
    assert recording.frequency_unit != "Hz"


@pytest.mark.parametrize("unit", ["?s", "\ufffds", "Âµs", "10 ms", "1/100 s", "ticks"])
def test_an_unknown_unit_is_never_taken_for_another(table, x, unit):
    text = f"Time ({unit}),U\n" + lines(range(40), x)
    assert table(text).frequency_unit == f"cycles/{unit}"
    with pytest.raises(InputError, match="no known unit of time"):
        table(text, time_unit="s")
    assert table(f"time_{unit},U\n" + lines(range(40), x)).frequency_unit.startswith("cycles/unit of")


def test_a_step_in_an_unknown_unit_is_not_seconds(table, x):
    with pytest.raises(InputError, match="--fs"):
        table("Sample Interval,4,?s\nn,U\n" + lines(range(40), x))


@pytest.mark.parametrize(("ending", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_compressed_text(read, x, ending, packer):
    packed = packer.compress(pd.DataFrame({"time_ms": range(40), "level": x}).to_csv(index=False).encode())
    Path(f"a.csv.{ending}").write_bytes(packed)
    assert_array_equal(read(f"a.csv.{ending}").samples, [x])
    Path(f"cut.csv.{ending}").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="damaged or cut short"):
        read(f"cut.csv.{ending}")


def test_compressed_text_is_unpacked_no_further_than_memory_allows(read, monkeypatch):
    Path("a.gz").write_bytes(gzip.compress(b"1\n" * 2**22, 1))
    monkeypatch.setattr("sbl_cli.limits.available_memory", lambda: 2**25)
    with pytest.raises(InputError, match="bytes of text"):
        read("a.gz")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
@pytest.mark.parametrize("index", [False, True])
def test_spreadsheets_and_parquet_are_tables(read, x, name, index):
    x[5] = np.nan
    frame = pd.DataFrame({"when": pd.date_range("2024-03-05", periods=40, freq="2h"), "level (m)": x, "site": "A 1"})
    frame = frame.set_index("when") if index else frame
    frame.to_excel(name, startrow=2, startcol=1) if name == "a.xlsx" else frame.to_parquet(name)
    recording = read(name, time_unit="hour")
    assert_array_equal(recording.samples, [x])
    assert (recording.sample_rate, recording.amplitude_unit) == (0.5, "m")


def test_each_sheet_of_numbers_is_a_dataset(read, x):
    with pd.ExcelWriter("a.xlsx") as book:
        for name, cells in {"Notes": ["none"], "Run 1": x, "Run 2": -x}.items():
            pd.DataFrame({"level": cells}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r"Run 1/level, Run 2/level.*--dataset"):
        read("a.xlsx")
    assert_array_equal(read("a.xlsx", dataset="Run 2").samples, [-x])


def test_parquet_names_the_library_that_it_needs(read, x, monkeypatch):
    pd.DataFrame({"level": x}).to_parquet("a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        read("a.parquet")


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("timed", [False, True])
def test_labview_with_or_without_its_x_column(table, x, decimal, timed):
    header = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\nChannels\t1\t\nSamples\t40\t\n"
    header += "X0\t0.0E+0\t\nDelta_X\t0.001000\t\n***End_of_Header***\t\t\nX_Value\tVoltage\tComment\n"
    rows = "".join(f"{k / 1000 if timed else ''}\t{value}\n" for k, value in enumerate(x))
    recording = table((header + rows).replace(".", decimal))
    assert_array_equal(recording.samples, [x])
    assert (recording.sample_rate, recording.name) == (1000, "Voltage")


@pytest.mark.parametrize(
    ("rate", "decimal"),
    [("44,100 Hz", "."), ("44 100 Hz", "."), ("44,1 kHz", "."), ("44.100 Hz", ","), ("44,100 kHz", ",")],
)
def test_a_stated_rate_is_spelt_as_the_tables_numbers_are(table, x, rate, decimal):
    assert table(f"Sample rate: {rate}\nlevel\n" + lines(x).replace(".", decimal)).sample_rate == 44_100


@pytest.mark.parametrize("remark", ["# Start time", "# Timezone: GMT", "# Timezone : GMT", "# checked by date"])
@pytest.mark.parametrize("header", ["", "t level\n"])
def test_a_last_comment_is_not_the_header(table, x, header, remark):
    recording = table(f"{header}{remark}\n" + lines(np.arange(40) / 4, x).replace(",", " "))
    assert_array_equal(recording.samples, [x])
    assert (recording.sample_rate, recording.name) == (4, "level" if header else "2")
    assert_array_equal(table(f"{remark}\n" + lines(x)).samples, [x])


@pytest.mark.parametrize("marks", [[-999], [-999, 9999, -32768], [9.9e37]])
@pytest.mark.parametrize("share", [0.05, 0.7])
def test_marks_are_gaps_however_many_there_are(table, x, marks, share):
    gaps = np.arange(40) >= 40 * (1 - share)
    recording = table("level\n" + lines(np.where(gaps, np.resize(marks, 40), x)))
    assert_array_equal(recording.samples, [np.where(gaps, np.nan, x)])


def test_a_mark_near_the_values_is_a_gap_only_if_they_do_not_reach_it(table, x):
    tide, sine = np.round(1000 + 1000 * x), np.round(999 * np.sin(np.arange(40) * np.pi / 4))
    assert np.isnan(table("mm\n" + lines([*tide, -999, -999, -999])).samples).sum() == 3
    assert_array_equal(table("counts\n" + lines(sine)).samples, [sine])


@pytest.mark.parametrize(
    ("row", "cause"), [("1,2,3", "3 cells on line 12"), ('1,"2', "quote that is not closed on line 12")]
)
def test_a_row_that_would_shift_the_columns_is_reported(table, x, row, cause):
    with pytest.raises(InputError, match=cause):
        table("a,b\n" + lines(range(10), x[:10]) + f"{row}\n" + lines(range(30), x[10:]), column="b", fs=1)
