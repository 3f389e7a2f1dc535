import io
import os

import numpy as np
import pytest

import nexting as nx
from nexting.data.live import open_live
from nexting.data.options import LogOptions
from nexting.data.source import MAX_LINE_CHARACTERS
from tests.data.forms import CLEAN, FORMS


def rows_of(content, decided=None, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    with open_live(LogOptions(**options), decided, stream) as log:
        return list(log.rows())


def test_a_row_is_given_before_the_next_is_sent():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # So that looking ahead ends the rows, and does not hang.
    with os.fdopen(reading, "rb") as stream, os.fdopen(writing, "wb", buffering=0) as pipe:
        pipe.write(b"a,b\r\n")
        with open_live(LogOptions(), stream=stream) as log:
            rows = log.rows()
            for value in range(3):
                pipe.write(f"{value},2\r\n".encode())
                assert next(rows).values == {"a": value, "b": 2}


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
    stream, options = FORMS[form].content, FORMS[form].options
    stream = io.BytesIO(stream.encode() if isinstance(stream, str) else stream)
    with open_live(LogOptions(**options), stream=stream) as log:
        rows = [row.values for row in log.rows()]
    seconds = np.array([log.roles.second(row[log.roles.time]) for row in rows])
    assert log.roles.signals == ("force", "emg")
    assert [[row["force"], row["emg"]] for row in rows] == CLEAN[["force", "emg"]].values.tolist()
    np.testing.assert_allclose(seconds - seconds[0], CLEAN.time, atol=1e-6)


@pytest.mark.parametrize(
    "bad",
    [b"3", b"3;4;5", b"x;4", b"\xff\xfe;4", b"1,234;4", b"3" * (3 * MAX_LINE_CHARACTERS)],
    ids=lambda line: repr(line[:9]),
)
def test_a_bad_line_is_reported_and_skipped(bad):
    with pytest.warns(nx.LogWarning, match="line 3 was skipped") as warned:
        rows = rows_of(b"a;b\n1;2\n" + bad + b"\n5;6\n")
    assert ([row.line for row in rows], len(warned)) == ([2, 4], 1)


def test_missing_values_are_told_at_once_and_counted_at_the_end():
    with pytest.warns(nx.LogWarning) as warned:
        rows = rows_of("a,b\n1,\n2,-9\n3,4\n", missing=-9)
    np.testing.assert_array_equal([row.values["b"] for row in rows], [np.nan, np.nan, 4])
    told = [str(warning.message).rpartition(": ")[2] for warning in warned]
    assert told == ["'b' on line 2", "'b' 2 times, first on line 2"]


def test_a_gap_is_told_where_the_rate_is_given():
    with pytest.warns(nx.LogWarning, match="time jumps forward on line 4"):
        assert len(rows_of("t,a\n0,1\n1,1\n60,1\n", rate=1)) == 3


def test_rostopic_s_header_is_not_just_a_comment():
    [row] = rows_of(
        "%time,field.frame,field.x\n1700000000000000000,imu,0.5\n", labels=("field.frame",)
    )
    assert row.values == {"time": 1.7e18, "field.frame": "imu", "field.x": 0.5}


def test_titles_are_passed_over_when_the_header_s_line_is_given():
    [row] = rows_of("Grip test\n\na,b\n1,2\n", header=3)
    assert row.values == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"", "ended before a header"),
        (b"1,2\n3,4\n", "send a header"),
        (b'{"a": 1}\n', "JSON Lines"),
        (b"t,\xb0C\n", "--encoding"),
        (b"a,b\n1,2\nb,a\n", "another order"),
    ],
)
def test_a_stream_that_cannot_be_read_is_refused(content, told):
    with pytest.raises(nx.InputError, match=told):
        rows_of(content)


def test_a_date_in_digits_alone_runs_on_past_the_minute():
    before, after = rows_of("time,a\n20240101100059,1\n20240101100100,2\n")
    assert after.values["time"] - before.values["time"] == 1
    before, after = rows_of("date,a\n20231231,1\n20240101,2\n")
    assert after.values["date"] - before.values["date"] == 86_400
