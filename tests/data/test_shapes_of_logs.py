"""Clocks and layouts that loggers really write."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx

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


def test_a_value_that_seems_to_mark_missing_ones_is_named(read):
    heights = np.where(np.arange(1200) % 6, 99.0, np.resize(WAVE, 1200) / 10)
    read(pd.DataFrame({"time": range(1200), "height": heights}).to_csv(index=False))
    assert all(part in read.warnings[0] for part in ("'height'", "1,000 of 1,200", "--missing"))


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
