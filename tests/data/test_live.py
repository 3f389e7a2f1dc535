import io
import os

import numpy as np
import pytest

import nexting as nx
from nexting.data.formats.text import MAX_LINE_CHARACTERS
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request
from tests.data.forms import CLEAN, FORMS
from tests.data.logs import read_live


def test_a_row_is_given_before_the_next_is_sent():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # So that looking ahead ends the rows, and does not hang.
    with os.fdopen(reading, "rb") as stream, os.fdopen(writing, "wb", buffering=0) as pipe:
        pipe.write(b"a,b\r\n")
        with open_log(stream, ReadOptions()) as log:
            rows = log.blocks()
            for value in range(3):
                pipe.write(f"{value},2\r\n".encode())
                assert next(rows).values.tolist() == [[value, 2]]


@pytest.mark.parametrize(
    "form",
    [
        "semicolons", "tabs", "runs of spaces", "decimal commas", "decimal commas in quotes",
        "quotes", "Excel's CSV UTF-8", "Excel's Unicode text", "sep line", "comments",
        "carriage returns", "empty rows", "empty columns", "trailing separators", "units",
        "header in a comment",
        "dashes for units",
        "repeated header", "last line cut short", "pandas' index", "epoch nanoseconds",
        "a unit given", "date and time apart", "times of day past midnight",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
def test_an_untidy_stream_has_the_clean_values(form):
    _, schema, values, seconds, *_ = read_live(FORMS[form].content, **FORMS[form].options)
    assert schema.signals == ("force", "emg")
    np.testing.assert_array_equal(values[["force", "emg"]], CLEAN[["force", "emg"]])
    np.testing.assert_allclose(seconds - seconds[0], CLEAN.time, atol=1e-6)


@pytest.mark.parametrize(
    "bad",
    [b"3", b"3;4;5", b"x;4", b"\xff\xfe;4", b"1,234;4", b"3" * (3 * MAX_LINE_CHARACTERS)],
    ids=lambda line: repr(line[:9]),
)
def test_a_bad_line_is_reported_and_skipped(bad):
    with pytest.warns(nx.LogWarning, match="line 3 was skipped") as warned:
        rows = read_live(b"a;b\n1;2\n" + bad + b"\n5;6\n")
    assert (list(rows.values.index), len(warned)) == ([2, 4], 1)


def test_missing_values_are_told_at_once_and_counted_at_the_end():
    with pytest.warns(nx.LogWarning) as warned:
        rows = read_live("a,b\n1,\n2,-9\n3,4\n", missing=-9)
    np.testing.assert_array_equal(rows.values.b, [np.nan, np.nan, 4])
    told = [str(warning.message).rpartition(": ")[2] for warning in warned]
    assert told == ["'b' on line 2", "'b' 2 times, first on line 2"]


def test_a_gap_is_told_where_the_rate_is_given():
    with pytest.warns(nx.LogWarning, match="time jumps forward on line 5"):
        assert read_live("t,a\n0,1\n1,1\n2,1\n60,1\n", rate=1).starts.tolist() == [
            True,
            False,
            False,
            True,
        ]


def test_rostopic_s_header_is_not_just_a_comment():
    content = "%time,field.frame,field.x\n1700000000000000000,imu,0.5\n"
    [row] = read_live(content, Request(labels=["field.frame"])).blocks
    assert (row.seconds[0], row.labels["field.frame"][0], row.values[0, 0]) == (1.7e9, "imu", 0.5)


def test_titles_are_passed_over_when_the_header_s_line_is_given():
    found = read_live("Grip test\n\na,b\n1,2\n", header=3)
    assert found.values.to_dict("records") == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"", "ended before a header"),
        (b"1,2\n3,4\n", "send a header"),
        (b"t,\xb0C\n", "--encoding"),
        (b"a,b\n1,2\nb,a\n", "another order"),
    ],
)
@pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
def test_a_stream_that_cannot_be_read_is_refused(content, told):
    with pytest.raises(nx.InputError, match=told):
        read_live(content)


def test_a_date_in_digits_alone_runs_on_past_the_minute():
    before, after = read_live("time,a\n20240101100059,1\n20240101100100,2\n").seconds
    assert after - before == 1
    before, after = read_live("date,a\n20231231,1\n20240101,2\n").seconds
    assert after - before == 86_400


ROWS = [(round(21.01 + row / 7, 2), 40 + row % 3) for row in range(30)]
DELIMITED = "".join(f"{temp:.2f},{hum}\n" for temp, hum in ROWS)
TEMP = Request(targets=["temp"])


@pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"Booting board v1.2\nclock: 80 MHz, mode: fast\nSensor ready\n",
        b"temp sensor found\nload:0x3fff0030,len:1184\n",
        b"\xfe\x03\xff\n",
        b'.01, "hum": 39.8}\n',
    ],
)
@pytest.mark.parametrize(
    "rows",
    [
        b"temp,hum\n" + DELIMITED.encode(),
        b"\xfftemp,hum\n" + DELIMITED.encode(),
        "".join(f'{{"temp": {temp}, "hum": {hum}}}\n' for temp, hum in ROWS).encode(),
        "".join(f"temp:{temp},hum:{hum}\r\n" for temp, hum in ROWS).encode(),
        "".join(f"temp = {temp}\thum = {hum}\n" for temp, hum in ROWS).encode(),
        "".join(f"air,room=a\\ b temp={temp},hum={hum}i\n" for temp, hum in ROWS).encode(),
    ],
    ids=["delimited", "noise", "JSON", "plotter", "equals", "line protocol"],
)
def test_what_a_device_prints_before_its_rows_is_skipped(before, rows):
    np.testing.assert_array_equal(read_live(before + rows, TEMP).values, ROWS)


@pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
@pytest.mark.parametrize(
    ("first", "told"), [("a,b\n", "unknown column 'temp': line 1"), ("", "send a header")]
)
def test_rows_without_their_header_are_refused_before_the_stream_ends(first, told):
    stream = io.StringIO(first + DELIMITED)
    with pytest.raises(nx.InputError, match=told), open_log(stream, ReadOptions(), TEMP):
        pass
    assert stream.readline()


def test_nothing_is_learned_from_a_first_row_that_lacks_its_start():
    with pytest.warns(nx.LogWarning, match="lack its start"):
        found = read_live("temp,hum\n" + DELIMITED[1:], TEMP)
    assert np.flatnonzero(found.starts).tolist() == [0, 1]
    assert np.flatnonzero(read_live("temp,hum\n" + DELIMITED, TEMP).starts).tolist() == [0]


def test_a_last_number_that_lacks_its_end_is_skipped():
    content = "hum,temp\n" + "".join(f"{hum},{temp:.2f}\n" for temp, hum in ROWS)
    assert len(read_live(content[:-1]).values) == 30
    with pytest.warns(nx.LogWarning, match="line 31 was skipped.*cut short"):
        assert len(read_live(content[:-2]).values) == 29


def test_a_comment_may_state_the_rate():
    assert read_live("# Sample rate: 50 Hz\na,b\n1,2\n").schema.rate == 50
