"""Formats other than text, files that cannot be read, and the stated limits."""

import gzip
import io
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting.data.formats.table import MAX_COLUMNS
from nexting.data.formats.text import MAX_LINE_CHARACTERS
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from tests.data.forms import CLEAN, FORMS, TEXT


@pytest.mark.parametrize(
    ("form", "module", "extra"),
    [("Parquet", "pyarrow.parquet", "parquet"), ("Excel", "python_calamine", "excel")],
)
def test_a_missing_extra_is_named(read, monkeypatch, form, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(nx.InputError, match=f"'{extra}'; install it with: pip install py"):
        read(*FORMS[form][:2])


def test_a_workbook_opens_at_its_first_sheet_of_numbers(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Grip test", "Left hand"]}).to_excel(
            book, sheet_name="Notes", index=False
        )
        CLEAN.to_excel(book, sheet_name="First", index=False)
        CLEAN[:5].to_excel(book, sheet_name="Second", index=False)
    assert [len(nx.read_log(path, sheet=sheet)) for sheet in (None, "second", 3)] == [240, 5, 5]
    with pytest.raises(nx.InputError, match="unknown sheet 'Secnd'; did you mean 'Second'"):
        nx.read_log(path, sheet="Secnd")


def test_json_lines_may_nest_lack_keys_and_be_cut_short(read):
    frame = read('{"t":0,"imu":{"a":[1,2]},"on":true}\n{"t":1,"on":false}\n{"t":2,"o', "a.jsonl")
    assert list(frame) == ["t", "imu.a.1", "imu.a.2", "on"]
    assert_array_equal(frame, [[0, 1, 2, 1], [1, np.nan, np.nan, 0]])
    assert "no JSON object on line 3" in read.warnings[0]


def test_a_json_key_that_comes_late_is_named(read):
    assert list(read('{"a":1}\n' * 1000 + '{"a":1,"b":2}\n', "a.jsonl")) == ["a"]
    [warning] = read.warnings
    assert "line 1001 ('b')" in warning


def test_parquet_s_nulls_are_missing_and_its_lists_are_columns(read):
    table = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "on": [True, None, False]})
    frame = read(table.assign(items=[[1], [2], None], who="me").to_parquet(), "a.parquet")
    assert_array_equal(frame, [[1, 1, 1], [np.nan, np.nan, 2], [3, 0, np.nan]])


def test_a_date_past_the_year_9999_in_parquet_is_refused(read):
    dates = pd.Series(np.array([0, 2**60], "M8[us]")).dt.tz_localize("UTC")
    with pytest.raises(nx.InputError, match=r"row 2 is 38504-.*outside the years"):
        read(pd.DataFrame({"time": dates, "a": [1, 2]}).to_parquet(), "a.parquet")


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}], object))
    with pytest.raises(nx.InputError, match="not a NumPy file of numbers"):
        nx.read_log(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("content", "name", "told"),
    [
        ("", "a.csv", "no rows"),
        ("a,b\n", "a.csv", "a header but no rows"),
        ("a,b\n1,2,3\n4,5,6\n", "a.csv", "names 2 columns, but the rows have 3"),
        ("a,b\n0x1F,x\n0x20,y\n", "a.csv", "no signal holds plain numbers"),
        (TEXT.encode("utf-16"), "a.csv", "--encoding"),
        ("t,°C\n1,2\n".encode("cp1252"), "a.csv", "--encoding"),
        ('{"a": 1}\n', "a.txt", "extension .jsonl"),
        ("[1, 2]", "a.json", "not JSON Lines"),
        (gzip.compress(TEXT.encode())[:-40], "a.csv.gz", "cannot be unpacked as gzip"),
        (TEXT, "a.csv.gz", "cannot be unpacked as gzip"),
        (TEXT, "a.xlsx", "not a workbook"),
        (TEXT, "a.parquet", "not Parquet"),
        (TEXT, "a.npy", "not a NumPy file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unreadable_file_gets_one_line_with_its_name_and_the_cause(read, content, name, told):
    with pytest.raises(nx.InputError, match=f"^cannot read .*{name}: .*{told}.*$"):
        read(content, name)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(nx.InputError, match="cannot read"):
        nx.read_log(tmp_path / name)


@pytest.mark.parametrize(
    "option",
    [
        {"rate": 0}, {"header": -1}, {"header": 900}, {"encoding": "utf-9"}, {"encoding": "hex"},
        {"delimiter": "ab"}, {"decimal": ";"}, {"day_first": "yes"}, {"time_unit": "weeks"},
        {"missing": [None]}, {"sheet": 1}, {"time": "tme"}, {"episode": "trial"},
    ],
    ids=str,
)  # fmt: skip
def test_a_bad_option_is_refused(read, option):
    with pytest.raises(nx.InputError):
        read(TEXT, **option)


def test_the_limit_on_columns(read, monkeypatch):
    with pytest.raises(nx.InputError, match="10,001 columns, past the limit of 10,000"):
        read("1," * MAX_COLUMNS + "1\n")
    monkeypatch.setattr("nexting.data.formats.table.MAX_COLUMNS", 30)
    assert read("1," * 29 + "1\n").shape == (1, 30)


def test_the_limit_on_a_line_s_length(read):
    assert len(read(TEXT + "#" * MAX_LINE_CHARACTERS + "\n")) == 240
    with pytest.raises(nx.InputError, match="line 242 is longer than the limit of 1,000,000"):
        read(TEXT + "#" * (MAX_LINE_CHARACTERS + 1) + "\n")


def test_memory_does_not_grow_with_the_file(saved):
    def peak(rows):
        path = saved("a,b\n" + "1.5,2.5\n" * rows)
        tracemalloc.start()
        with open_log(path, ReadOptions()) as log:
            assert sum(len(block.lines) for block in log.blocks()) == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1_000_000) < 1.2 * peak(100_000)


def test_a_parquet_folder_gives_its_partitions_and_not_its_leftovers(tmp_path):
    for name in ("sensor=a%20b/0", "sensor=7/0", "_temporary/sensor=7/0", "sensor=7/.1"):
        (part := tmp_path / f"{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        CLEAN[["time", "force"]].to_parquet(part)
    frame = nx.read_log(tmp_path, series="sensor")
    assert list(frame) == ["time", "7", "a b"]
    assert_array_equal(frame["a b"], CLEAN.force)
    with pytest.raises(nx.InputError, match="give --series sensor"):
        nx.read_log(tmp_path)
    (tmp_path / "sensor=7" / "1.parquet").write_bytes(b"PAR1")
    with pytest.raises(nx.InputError, match=r"sensor=7.1\.parquet"):
        nx.read_log(tmp_path, series="sensor")


@pytest.mark.parametrize("kept", [0, 20, -20])
def test_a_feather_file_that_was_cut_is_refused(read, kept):
    CLEAN.to_feather(stream := io.BytesIO())
    with pytest.raises(nx.InputError, match="not Feather"):
        read(stream.getvalue()[:kept], "a.feather")


@pytest.mark.parametrize("year", [1900, 1904])
@pytest.mark.parametrize("hours", [8, 24, 168])
def test_elapsed_time_in_a_workbook_runs_on(tmp_path, year, hours):
    book = openpyxl.Workbook()
    if year == 1904:
        book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.active.append(["Time", "x"])
    for row in range(200):
        book.active.append([row * hours / 24, row % 7])
        book.active.cell(row + 2, 1).number_format = "hh:mm:ss"
    book.save(tmp_path / "a.xlsx")
    expected = pd.to_timedelta(np.arange(200) * hours, "h")
    assert_array_equal(nx.read_log(tmp_path / "a.xlsx")["Time"], expected)


def test_a_sheet_with_a_stray_cell_far_away_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("nexting.data.formats.binary.MAX_SHEET_CELLS", 500)
    CLEAN.to_excel(tmp_path / "a.xlsx")
    with pytest.raises(nx.InputError, match="past the limit of 500 cells"):
        nx.read_log(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "suffix", ["npz", "parquet", "feather", "xlsx", "csv.gz", "csv.xz", "csv.zst", "zip", "tar.gz"]
)
def test_a_file_that_expands_too_far_is_refused_before_any_row(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a.{suffix}"
    zeros = pd.DataFrame({"a": np.zeros(2000 if suffix == "xlsx" else 100_000)})
    if suffix == "npz":
        np.savez_compressed(path, a=zeros.a)
    else:
        writer = {"parquet": "to_parquet", "feather": "to_feather", "xlsx": "to_excel"}
        plain = {} if suffix == "feather" else {"index": False}
        getattr(zeros, writer.get(suffix, "to_csv"))(path, **plain)
    monkeypatch.setattr("nexting.data.formats.text.MAX_UNPACKED_BYTES", 50_000)
    monkeypatch.setattr("nexting.data.formats.text.MAX_EXPANSION", 10_000)
    assert len(nx.read_log(path)) == len(zeros)
    monkeypatch.setattr("nexting.data.formats.text.MAX_EXPANSION", 2)
    with pytest.raises(nx.InputError, match=r"unpack to at least.*past the limit"):
        open_log(path, ReadOptions()).__enter__()
