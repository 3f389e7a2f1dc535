"""Clocks and layouts that loggers really write."""

import io
import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting.data.time import parse_duration
from tests.data.logs import read_all

ROWS = np.arange(1000)
WAVE = (20 + 5 * np.sin(ROWS / 8)).round(3)
FRAME = pd.DataFrame({"a": WAVE[:50], "b": WAVE[50:100]})


def timed(stamps, name="time"):
    return pd.DataFrame({name: stamps, "a": WAVE[: len(stamps)]}).to_csv(index=False)


def suggested_target(command, path):
    result = command("inspect", path)
    assert result.code == 0, result.err
    return result.out.split("--target ")[1].split()[0]


def test_packets_of_stamps_have_the_rate_of_their_rows_and_no_gap(read, saved):
    text = timed((ROWS // 4 * 0.032 + ROWS % 4 * 1e-5).round(5))
    assert read(text).attrs["rate"] == pytest.approx(125, rel=0.01)
    with pytest.warns(nx.LogWarning, match="uneven.*--resample"):
        scores = nx.run(saved(text), nx.Predictor("a", 10, learner="fast"))
    assert scores["a@10"].scored_rows == 956


def test_a_rounded_clock_has_its_true_rate(read):
    assert read(timed((ROWS / 256).round(3))).attrs["rate"] == pytest.approx(256, rel=0.001)


def test_a_clock_without_a_unit_names_the_flag(read):
    read(timed(112571708 + 4000 * ROWS, "timestamp"))
    assert "--time-unit" in read.warnings[0]


def test_newest_first_is_read_oldest_first_from_a_file_and_refused_in_a_frame(read):
    frame = pd.DataFrame({"time": pd.date_range("2024-05-20", periods=300, freq="min")})
    backward = frame.assign(a=WAVE[:300])[::-1]
    assert_array_equal(read(backward.to_csv(index=False))["a"], WAVE[:300])
    assert "newest first" in read.warnings[0]
    with pytest.raises(nx.InputError, match="newest first"):
        nx.Predictor("a", 3).run(backward)


def test_a_date_in_five_columns_is_the_clock(read):
    moments = pd.date_range("2024-05-20", periods=300, freq="10min")
    lines = [f"{when:%Y %m %d %H %M} {a}\n" for when, a in zip(moments, WAVE, strict=False)]
    frame = read("#YY  MM DD hh mm TEMP\n#yr  mo dy hr mn degC\n" + "".join(reversed(lines)))
    assert (list(frame), frame.attrs["rate"]) == (["time", "TEMP"], pytest.approx(1 / 600))
    assert_array_equal(frame["time"], moments)


def test_a_code_that_fills_most_of_a_column_is_missing(read):
    heights = np.where(np.arange(1200) % 6, 99.0, np.resize(WAVE, 1200) / 10)
    frame = read(pd.DataFrame({"time": range(1200), "height": heights}).to_csv(index=False))
    assert frame["height"].count() == 200
    assert all(part in read.warnings[0] for part in ("'height'", "99 is far", "--missing=none"))


def test_a_header_below_a_long_preamble(read):
    preamble = "Logger file\t\n" + "Key\tword\n" * 3 + "Date\t2024/05/20\n***End***\t\n\t\n"
    preamble += "Channels\t2\t\t\nSamples\t30\t30\t\nDelta\t0.01\t0.01\t\n***End***\t\t\t\n"
    rows = "".join(f"\t{a}\t{b}\n" for a, b in FRAME[:30].to_numpy())
    frame = read(preamble + "X\tforce\tspeed\tComment\n" + rows, "a.lvm")
    assert list(frame) == ["force", "speed"]
    assert_array_equal(frame, FRAME[:30])


def test_a_counter_or_a_clock_is_never_the_suggested_target(saved, command):
    loop = np.delete(np.arange(101), 50)
    counted = pd.DataFrame({"loop": loop, "time (us)": loop * 1000, "a": WAVE[:100]})
    assert suggested_target(command, saved(counted.to_csv(index=False))) == "a"
    header = "Rate,Frames,,\n100,20,,\nFrame#,Time,Hip,\n,,X1,Y1\n,,,\n"
    rows = "".join(f"{n + 1},{n / 100},{a},{b}\n" for n, (a, b) in enumerate(FRAME.to_numpy()))
    assert suggested_target(command, saved(header + rows, "a.trc")) in ("Hip", "X1", "Y1")


def test_an_odd_time_format_is_read_with_the_flag_that_the_message_names(read):
    text = timed([f"2024/05/20 10:00:00::{50 * row:03}" for row in range(10)], "Date/Time")
    read(text)
    assert "--time-format" in " ".join(read.warnings)
    assert read(text, time_format="%Y/%m/%d %H:%M:%S::%f").attrs["rate"] == pytest.approx(20)


def test_a_unit_in_the_cells_is_named(read):
    with pytest.raises(nx.InputError, match="have the unit '°C'"):
        read("Time,Temp\n2024-05-20 10:00:00,20.0 °C\n2024-05-20 10:01:00,20.627 °C\n")


@pytest.mark.parametrize(
    ("good", "bad"),
    [("31/03/2024 10:00:{:02}", "31/03/2024 10:77:99"), ("10:00:{:02}", "25:61:61")],
)
def test_an_impossible_time_is_missing_with_its_line(read, good, bad):
    stamps = [bad if second == 5 else good.format(second) for second in range(30)]
    assert read(timed(stamps))["time"].isna().tolist() == [second == 5 for second in range(30)]
    assert "line 7" in " ".join(read.warnings)


def test_a_fraction_of_a_minute_is_not_read_as_one_of_a_second(read):
    stamps = [f"2024-05-20T10:{minute}" for minute in ("28", "29", "30.5", "31", "32", "33")]
    time = read(timed(stamps))["time"][2]
    is_reported = pd.isna(time) and "line 4" in " ".join(read.warnings)
    assert is_reported or time == pd.Timestamp("2024-05-20 10:30:30")


def test_named_zones_keep_time_even_when_summer_time_ends(read):
    moments = pd.date_range("2024-10-26 22:00", periods=30, freq="15min", tz="UTC")
    frame = read(timed(moments.tz_convert("Europe/Berlin").strftime("%Y-%m-%d %H:%M:%S %Z")))
    assert (set(frame["time"].diff()[1:]), read.warnings) == ({pd.Timedelta("15min")}, [])


def test_rows_that_start_as_comments_do_are_counted(read):
    read("id,a,b\n" + "x,1,2\n" * 10 + "#7,3,4\n" * 2 + "x,1,2\n" * 10)
    assert "2 times, first on line 12" in read.warnings[0]


def test_structs_lists_folders_of_parts_and_feather(read, tmp_path):
    nested = pd.DataFrame({"imu": [{"accel": [a, b]} for a, b in FRAME.to_numpy()]})
    expected = FRAME.set_axis(["imu.accel.1", "imu.accel.2"], axis=1)
    nested.to_feather(tmp_path / "a.feather")
    (folder := tmp_path / "parts").mkdir()
    nested[:20].to_parquet(folder / "part-2.parquet", index=False)
    nested[20:].to_parquet(folder / "part-10.parquet", index=False)
    as_json = read(nested.to_json(orient="records", lines=True), "a.jsonl")
    for frame in (as_json, nx.read_log(folder), nx.read_log(tmp_path / "a.feather")):
        pd.testing.assert_frame_equal(frame, expected)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_of_records(read, indent):
    assert_array_equal(read(FRAME.to_json(orient="records", indent=indent), "a.json"), FRAME)


def test_a_json_key_that_comes_late_is_read_if_it_is_named(read):
    rows = [{"a": row} | ({"late": 2.5} if row > 1200 else {}) for row in range(1500)]
    frame = read("\n".join(map(json.dumps, rows)), "a.jsonl", columns="late")
    assert frame["late"].count() == 299


def test_a_zip_may_hold_a_folder_and_what_macos_adds(read):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.mkdir("logs")
        archive.writestr("logs/log.csv", FRAME.to_csv(index=False))
        archive.writestr("__MACOSX/logs/._log.csv", b"\0\5\26\7")
    assert_array_equal(read(stream.getvalue(), "a.zip"), FRAME)


@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_an_unknown_binary_file_is_called_binary(read, encoding):
    with pytest.raises(nx.InputError, match="binary"):
        read(np.random.default_rng(0).bytes(5000), "a.dat", encoding=encoding)


def test_inspect_describes_a_checkpoint(tmp_path, command):
    nx.run(FRAME, nx.Predictor("a", 3, learner="fast"), save=tmp_path / "m.nx")
    result = command("inspect", tmp_path / "m.nx")
    assert result.code == 0
    assert all(part in result.out for part in ("Predictor", "a@3", "50"))


def test_inspect_as_json(saved, command):
    found = json.loads(command("inspect", saved(timed(ROWS / 40)), "--json").out)
    expected = {"rows": 1000, "rate": pytest.approx(40), "time": "time", "signals": ["a"]}
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(("name", "delay"), [("id", 0.1), ("sensor_no", 0), ("address", 0)])
def test_sensors_that_go_by_numbers_are_not_taken_for_one_signal(read, name, delay):
    which = ROWS[:900] % 3
    columns = {"time": ROWS[:900] // 3 + delay * which, name: 101 + which}
    text = pd.DataFrame(columns | {"v": 400 * which + WAVE[ROWS[:900] // 3]}).to_csv(index=False)
    with pytest.raises(nx.InputError, match=f"give --series {name}"):
        read(text)
    assert read(text, series=name).shape == (300, 4)


def test_a_place_in_a_packet_is_no_series(read):
    packets = pd.DataFrame({"time": ROWS // 4, "place": ROWS % 4, "a": WAVE})
    assert len(read(packets.to_csv(index=False))) == 1000


def test_a_row_that_is_repeated_for_each_label_is_read_once(read):
    hours = ROWS[:300].repeat(ROWS[:300] % 3 + 1)
    weather = np.resize(["Snow", "Mist", "Rain"], len(hours))
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    table = pd.DataFrame({"date_time": stamps, "weather": weather, "cars": WAVE[hours]})
    frame = read(table.to_csv(index=False))
    assert_array_equal(frame["cars"], WAVE[:300])
    assert frame.attrs["rate"] == 1 / 3600
    assert "300 times" in read.warnings[0]


def test_a_coarse_clock_keeps_its_equal_rows(read):
    coarse = pd.DataFrame({"time": ROWS // 10, "a": WAVE.round()})
    assert len(read(coarse.to_csv(index=False))) == 1000


@pytest.mark.parametrize(
    ("name", "step", "decimals"), [("Time", "1h", 5), ("t", "10s", 10), ("Date", "24h", 0)]
)
def test_a_spreadsheet_s_count_of_days_is_a_date(read, name, step, decimals):
    days = 45000 + ROWS[:300] * (pd.Timedelta(step) / pd.Timedelta("24h"))
    frame = read(timed(days.round(decimals), name))
    assert_array_equal(frame[name], pd.date_range("2023-03-15", periods=300, freq=step))


@pytest.mark.parametrize(("rate", "options"), [(1, {}), (100, {}), (24, {"time_unit": "s"})])
def test_seconds_of_the_same_size_stay_seconds(read, rate, options):
    assert read(timed(45000 + ROWS / rate), **options).attrs["rate"] == pytest.approx(rate)


def test_a_weekend_is_not_counted_in_a_log_of_working_days(saved):
    days = pd.bdate_range("2024-01-01", periods=200)
    with warnings.catch_warnings(action="error"):
        schema = read_all(saved(timed(days, "date"))).schema
    rows = [parse_duration(text).rows(schema.rate, schema.days_a_week) for text in ("1d", "1w")]
    assert rows == [1, 5]


@pytest.mark.parametrize(
    ("comment", "rate"),
    [
        ("# Sampling Rate (Hz):= 1000.00", 1000),
        ('# {"sampling rate": 250, "mode": 0}', 250),
        ("% fs = 2 kHz", 2000),
        ("# sample_interval: 20 ms", 50),
        ("# Sample rate: 1,000 Hz", None),
        ("# Heart rate: 60", None),
    ],
)
def test_a_comment_may_state_the_rate_and_is_no_header(read, comment, rate):
    frame = read(f"# Bench recording\n{comment}\n# Resolution:= 12\n" + "\n".join(map(str, WAVE)))
    assert (list(frame), len(frame), frame.attrs["rate"]) == (["1"], 1000, rate)


@pytest.mark.parametrize("form", ["{:.2f}", "{:g}", "{:.0f}"])
def test_a_last_number_that_was_cut_is_skipped(read, form):
    text = "time,x\n" + "\n".join(f"{t},{form.format(1000 + x)}" for t, x in enumerate(WAVE[:200]))
    assert (len(read(text)), read.warnings) == (200, [])
    assert len(read(text[: text.rindex(",") + 3])) == 199
    assert "cut short on line 201" in read.warnings[0]


def test_a_first_number_that_was_cut_is_skipped(read):
    text = "".join(f"{100 + a:.3f},{b}\n" for a, b in FRAME.to_numpy())
    assert_array_equal(read("a,b\n" + text[1:]).b, FRAME.b[1:])
    assert "lacks its start on line 2" in read.warnings[0]


def test_the_line_protocol_gives_its_fields_and_asks_which_series(read):
    def lines(rooms):
        return "".join(
            f'air,room={rooms[row % len(rooms)]} temp={a},hum={row % 7}i,ok=t,note="a, b" '
            f"{1_700_000_000_000_000_000 + row * 100_000_000}\n"
            for row, a in enumerate(WAVE[:200])
        )

    frame = read(lines(["lab"]), "a.txt")
    assert (list(frame), frame.attrs["rate"]) == (["time", "temp", "hum", "ok"], 10)
    assert_array_equal(frame.temp, WAVE[:200])
    with pytest.raises(nx.InputError, match="give --series room"):
        read(lines(["lab", "hall"]), "a.txt")
    assert "hall.temp" in read(lines(["lab", "hall"]), "a.txt", series="room")


def test_a_part_of_the_calendar_is_never_the_suggested_target(saved, command):
    table = pd.DataFrame({"weekday": ROWS * 3 % 7, "slot": ROWS % 48, "a": WAVE.round()})
    assert suggested_target(command, saved(table.to_csv(index=False))) == "a"
