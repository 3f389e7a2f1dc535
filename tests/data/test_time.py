import datetime as dt

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.data import stamps as dates
from nexting.data.log_warnings import Topic
from nexting.data.stamps import TimeFormat
from nexting.data.time import parse_duration
from tests.data.logs import read_all


def timed(stamps, name="time"):
    return f"{name},a\n" + "".join(f"{stamp},{row % 7 / 2}\n" for row, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("times", "told"),
    [
        ([0, 1, 1, 2], "it repeats on line 4"),
        ([0, 1, 2, 1, 2, 3], "it runs backward on line 5"),
        ([0, 1, 2, 5, 6, 9, 10], "a step is uneven 2 times, first on line 5"),
        ([0, 1, 2, 50, 51], "time jumps forward on line 5"),
        ([50, 51, 52, 0, 1], "time jumps backward on line 5"),
        ([0, 1, "", 3, 4], "it is missing on line 4"),
    ],
)
def test_irregular_time_keeps_every_row_and_gives_one_warning(read, times, told):
    assert len(read(timed(times, "t"))) == len(times)
    [warning] = read.warnings
    assert told in warning


def test_a_clock_that_starts_again_with_each_episode_is_regular(read):
    read("t,trial,a\n" + "".join(f"{t},{e},1\n" for e in "xy" for t in range(30)), episode="trial")
    assert read.warnings == []


@pytest.mark.parametrize("name", ["time", "T", "t", "TimeStamp", "Time (s)", "time_s", "t [s]"])
def test_a_column_named_like_time_is_the_time(saved, name):
    schema = read_all(saved(timed(np.arange(20) / 4, name))).schema
    assert (schema.time_name, schema.rate, schema.signals) == (name, 4, ("a",))


def test_a_temperature_named_t_is_a_signal(saved):
    schema = read_all(saved(timed(np.sin(np.arange(50)), "T"))).schema
    assert (schema.time, schema.signals) == (None, ("T", "a"))


@pytest.mark.filterwarnings("ignore:time is irregular")
def test_a_clock_coarser_than_the_rows_gives_their_rate_and_no_gaps(saved):
    found = read_all(saved(timed(np.arange(500) // 50)))
    assert (found.schema.rate, found.log.warnings.count(Topic.GAP)) == (50, 0)


def test_daylight_saving_is_a_gap_only_without_offsets(read):
    moments = pd.date_range("2024-10-27 00:30", periods=60, freq="min", tz="UTC")
    local = moments.tz_convert("Europe/Berlin")
    assert read(timed(local)).time.tolist() == moments.tz_localize(None).tolist()
    assert read.warnings == []
    assert len(read(timed(local.tz_localize(None)))) == 60
    [warning] = read.warnings
    assert "time jumps backward on line 32" in warning


def test_a_date_that_could_be_read_two_ways_needs_the_flag(read):
    text = timed(["03/04/2024", "04/04/2024", "05/04/2024"])
    with pytest.raises(nx.InputError, match="--day-first or --month-first"):
        read(text)
    assert read(text, day_first=True).time[0] == pd.Timestamp("2024-04-03")
    assert read(text, day_first=False).time[0] == pd.Timestamp("2024-03-04")


def test_the_order_of_a_date_matters_only_once_the_date_changes(read):
    moments = pd.date_range("2024-04-03 23:00", periods=3601, freq="s")
    stamps = moments.strftime("%d/%m/%Y %H:%M:%S")
    assert read(timed(stamps[:-1])).time.tolist() == moments[:-1].tolist()
    [warning] = read.warnings
    assert "--month-first" in warning
    with pytest.raises(nx.InputError, match=r"line 3602: .*--day-first"):
        read(timed(stamps))


def test_a_time_column_of_words_is_refused(read):
    with pytest.raises(nx.InputError, match="the time column 'time' holds 'noon'"):
        read(timed(["noon", "dusk"]), time="time")


@pytest.mark.filterwarnings("ignore:missing values")
def test_the_rest_of_a_log_is_read_as_its_start_was(saved):
    first = "time;a;b\n23:59:59;0,5;1\n00:00:00;-9;1\n00:00:01;2,5;1\n"
    before = read_all(saved(first), missing=-9)
    after = read_all(saved("00:00:02;1,234;\n00:00:03;-9;\n"), earlier=before.log.reading)
    assert (after.schema.signals, after.schema.rate) == (before.schema.signals, before.schema.rate)
    np.testing.assert_array_equal(after.values.a, [1.234, np.nan])
    assert (after.seconds.tolist(), after.starts.any()) == ([86_402, 86_403], False)


def test_stamps_are_read_alike_together_and_alone():
    for stamps in (["2024-03-31", "1969-12-31 23:59:59.5"], ["2024-03-31T01:59:59.1234567+01:00"]):
        together = dates.parse_iso_dates(stamps).astype(np.int64)
        assert together.tolist() == [dates.parse_date(stamp) for stamp in stamps]
    time = TimeFormat("time", ("time",))
    numbers = [0.5, 1.7e9, 1.7e12, 1.7e15, 1.7e18]
    assert time.to_seconds(np.array(numbers)).tolist() == list(map(time.number_to_second, numbers))


@pytest.mark.parametrize(("form", "step"), [("%Y%m%d%H%M%S", "20s"), ("%Y%m%d%H%M", "20min")])
def test_a_date_in_digits_alone_is_not_taken_for_time_since_1970(read, form, step):
    moments = pd.date_range("2024-01-31 23:50", periods=50, freq=step)
    for name in ("time", "date"):
        assert read(timed(moments.strftime(form), name))[name].tolist() == moments.tolist()
        assert read.warnings == []


@pytest.mark.parametrize("told", [{}, {"time": "date"}])
def test_eight_digits_are_a_date_under_that_name(read, told):
    days = pd.date_range("2023-12-01", periods=50, freq="7D")
    frame = read(timed(days.strftime("%Y%m%d"), "date"), **told)
    assert frame["date"].tolist() == days.tolist()
    assert "time: 'date'; a row every 7 d" in frame.attrs["notes"]
    assert read.warnings == []


def test_eight_digits_and_a_time_of_day_are_one_stamp(read):
    moments = pd.date_range("2024-01-30", periods=50, freq="31h")
    frame = read(timed(moments.strftime("%Y%m%d,%H:%M:%S"), "Date,Time"))
    assert list(frame) == ["Time", "a"]
    assert frame["Time"].tolist() == moments.tolist()


@pytest.mark.parametrize(
    ("name", "told"), [("millis", {}), ("updates", {}), ("date", {"time_unit": "s"})]
)
def test_eight_digits_are_otherwise_a_number(read, name, told):
    assert read(timed([20010101, 20010103, 20010105], name), **told)[name][0] == 20010101


@pytest.mark.parametrize(
    ("given", "text", "seconds"),
    [
        ("2w", "2w", 1_209_600),
        (dt.timedelta(milliseconds=250), "250ms", 0.25),
        (pd.Timedelta("1h"), "1h", 3600),
        (pd.Timedelta("36h"), "36h", 129_600),
        (np.timedelta64(120, "s"), "2min", 120),
        (np.timedelta64(1, "W"), "1w", 604_800),
        (np.int64(33), "33", None),
    ],
)
def test_a_duration_is_named_as_its_text_would_be(given, text, seconds):
    assert parse_duration(given) == parse_duration(text)
    assert (parse_duration(given).text, parse_duration(given).seconds) == (text, seconds)


@pytest.mark.parametrize(
    "given",
    [True, None, "1 m", "h", pd.NaT, np.timedelta64(1, "M"), dt.timedelta.max, 10**400],
    ids=lambda given: type(given).__name__,
)
def test_what_has_no_one_length_is_no_duration(given):
    assert parse_duration(given) is None
