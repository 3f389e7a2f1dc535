"""Values that have a type, or a mask, are never guessed at."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nexting as nx

openpyxl = pytest.importorskip("openpyxl")

ROWS = np.arange(300)
FRAME = pd.DataFrame({"force": np.sin(ROWS / 9).round(3), "emg": np.cos(ROWS / 5).round(3)})


def predictor(**settings):
    return nx.Predictor("force", 10, learner="fast", **settings)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def as_bytes(book):
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def test_a_detected_decimal_mark_is_not_kept_for_the_next_file(saved):
    model = predictor()
    nx.run(saved("force,emg\n150.5,-1.2\n151.5,-1.3\n"), model)
    expected = predictor().run(
        pd.DataFrame({"force": [150.5, 151.5, -1.163], "emg": [-1.2, -1.3, 150]})
    )
    out = io.StringIO()
    nx.run(saved("emg;force\n150,0;-1,163\n"), model, out=out)
    assert float(out.getvalue().split()[1]) == expected.iloc[2, 0]


def test_an_arrow_table_is_read_by_name():
    assert_array_equal(
        predictor(inputs=["emg"]).run(pa.table(FRAME)), predictor(inputs=["emg"]).run(FRAME)
    )


@pytest.mark.parametrize("values", [[1.125, 2.375, 3.5], [250, 1.125, 975]])
def test_typed_numbers_are_kept_beside_a_text_cell(read, values):
    rows = list(zip(values, ["1,5", 2, 3], strict=True))
    as_json = "".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in rows)
    assert read(as_json, "a.jsonl")["x"].tolist() == values
    assert read(as_bytes(workbook(("x", "y"), *rows)), "a.xlsx")["x"].tolist() == values


def test_a_marker_is_found_in_float32(read):
    frame = pd.DataFrame({"a": np.float32([1, -999.9, 3])})
    assert_array_equal(read(frame.to_parquet(), "a.parquet", missing=-999.9)["a"], [1, np.nan, 3])


def test_masked_values_are_missing():
    masked = np.ma.masked_greater(FRAME.to_numpy(), 0.9)
    expected = predictor().run(FRAME.mask(FRAME > 0.9))
    assert_array_equal(predictor(inputs=["force", "emg"]).run(masked), expected)
    model = predictor(inputs=["force", "emg"])
    assert_array_equal([list(model.step(row).values()) for row in masked], expected)


def test_a_late_point_among_hundreds_is_as_ambiguous_as_an_early_one(read):
    with pytest.raises(nx.InputError, match=r"line 1502: '1.005' could be 1.005 or 1005"):
        read("a;b\n" + "250;975\n" * 1500 + "1.005;300\n")


def test_the_index_of_a_filtered_frame_is_not_an_input(saved):
    path = saved(FRAME[FRAME.emg > 0].to_parquet(), "a.parquet")
    assert "signals: 'force', 'emg'\n" in nx.read_log(path).attrs["notes"] + "\n"


def test_a_hidden_first_sheet_is_passed_over(read):
    book = workbook(("old",), (1,), (2,))
    book.active.sheet_state = "hidden"
    book.active = book.create_sheet()
    for row in (("new",), (3,), (4,)):
        book.active.append(row)
    assert read(as_bytes(book), "a.xlsx").to_dict("list") == {"new": [3, 4]}


def test_a_workbook_s_times_run_on_past_24_hours(read):
    hours = [22, 23, 24, 25, 26]
    book = workbook(("time", "a"), *((hour / 24, hour * 1.5) for hour in hours))
    for (cell,) in book.active["A2:A6"]:
        cell.number_format = "hh:mm:ss"
    frame = read(as_bytes(book), "a.xlsx")
    assert frame["time"].diff()[1:].tolist() == [pd.Timedelta("1h")] * 4


def test_a_zoned_arrow_backed_time_is_read_as_any_other():
    frame = FRAME.assign(time=pd.date_range("2024-03-31", periods=300, freq="min", tz="CET"))
    backed = pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(
        nx.Predictor("force", "10min").run(backed), nx.Predictor("force", "10min").run(frame)
    )
