import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.data.recordings import is_recording, messages
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import BAGS, EPOCH, Bag, cut

STEPS = np.arange(200)


def signals(recording):
    return [channel.name for channel in recording.channels if not channel.optional]


def imu_bag(folder, kind, n=200):
    with Bag(folder, kind) as bag:
        for k in range(n):
            bag.imu("/imu/data", EPOCH + k / 50, EPOCH + k / 50, float(k))
    return bag.path


@pytest.mark.parametrize("kind", [*BAGS, "zstd", "zstd-file"])
def test_headers_give_the_time_when_messages_arrive_in_bursts(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        for k in STEPS.tolist():
            bag.imu("/imu/data", EPOCH + (k // 10 + 1) / 2 + k * 1e-6, EPOCH + k / 20, k / 4)
    assert is_recording(bag.path)
    with open_recording(bag.path) as recording:
        name = recording.find("angular_velocity.z")
        assert name == "imu/data/angular_velocity.z"
        assert (recording.channel(name).rate, recording.channel(name).count) == (20, 200)
        assert len(signals(recording)) == 37
        seconds, values = recording.samples(name)
        assert_allclose(seconds - EPOCH, STEPS / 20, atol=1e-6)
        assert_array_equal(values, STEPS / 4)
        assert set(recording.samples("orientation_covariance.9")[1]) == {8}
    with open_recording(bag.path, time="receive") as recording:
        assert recording.samples(name)[0][0] == EPOCH + 0.5


@pytest.mark.parametrize("kind", BAGS)
def test_topics_without_a_usable_header_follow_a_slow_simulated_clock(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        for k in STEPS.tolist():
            bag.imu("/imu", EPOCH + k / 5, 100 + k / 10, float(k))
            if k % 2 == 0:
                bag.number("/force", EPOCH + k / 5 + 0.01, float(k))
                bag.imu("/unstamped", EPOCH + k / 5 + 0.01, 0, float(k))
                bag.imu("/own_clock", EPOCH + k / 5 + 0.01, 5000 + k / 5, float(k))
    with open_recording(bag.path) as recording:
        for name in ("force/data", "unstamped/angular_velocity.z", "own_clock/angular_velocity.z"):
            assert_allclose(recording.samples(name)[0], 100.01 + STEPS[::2] / 10, atol=1e-5)
            assert recording.channel(name).rate == pytest.approx(5, rel=0.001)
        assert "moved to the clock of 'imu'" in recording.notes[0]


@pytest.mark.parametrize("round_messages", [7, 4096])
def test_ticks_equal_merge_asof_when_topics_arrive_with_different_delays(
    tmp_path, monkeypatch, round_messages
):
    monkeypatch.setattr(messages, "_ROUND_MESSAGES", round_messages)
    monkeypatch.setattr(messages, "_PREVIEW_MESSAGES", round_messages)
    random = np.random.default_rng(0)
    rates = {"fast": 50, "late": 20, "rare": 0.3}
    stamps = {
        n: 10 + np.sort(random.uniform(0, 10, int(10 * r))).round(6) for n, r in rates.items()
    }
    with Bag(tmp_path, "ros1") as bag:
        for name, delay in zip(rates, (0.001, 0.3, 0.1), strict=True):
            for stamp in stamps[name].tolist():
                bag.imu(f"/{name}", stamp + delay, stamp, stamp)
    with open_recording(bag.path) as recording:
        pieces = list(recording.ticks([f"{name}/angular_velocity.z" for name in rates], 10))
    ticks = pd.DataFrame({"time": np.concatenate([piece.seconds for piece in pieces]) + 1e-9})
    assert len(ticks) == 100
    for name, got in zip(rates, np.concatenate([piece.values for piece in pieces]).T, strict=True):
        own = pd.DataFrame({"time": stamps[name], "value": stamps[name]})
        assert_array_equal(got, pd.merge_asof(ticks, own, on="time")["value"])


def test_a_restarted_simulation_opens_an_episode_for_all_topics(tmp_path):
    with Bag(tmp_path, "ros1") as bag:
        for k in STEPS.tolist():
            bag.imu("/imu", EPOCH + k / 10, 1 + k % 100 / 10, float(k))
            bag.number("/force", EPOCH + k / 10 + 0.01, float(k))
    with open_recording(bag.path) as recording:
        pieces = list(recording.ticks(["angular_velocity.z", "force/data"], 10))
    values = np.concatenate([piece.values for piece in pieces])
    assert np.flatnonzero(np.concatenate([piece.starts for piece in pieces])).tolist() == [100]
    assert_array_equal(values[:, 0], STEPS)
    assert_array_equal(values[:, 1], np.where(STEPS % 100, STEPS - 1, np.nan))


def test_a_latched_message_from_long_ago_counts_at_the_start(tmp_path):
    with Bag(tmp_path, "ros1") as bag:
        bag.imu("/imu", EPOCH, EPOCH - 3600, 0.0)
        for k in range(1, 100):
            bag.imu("/imu", EPOCH + k / 10, EPOCH + k / 10, float(k))
    with open_recording(bag.path) as recording:
        assert_allclose(
            recording.samples("angular_velocity.z")[0] - EPOCH, STEPS[:100] / 10, atol=1e-6
        )


@pytest.mark.parametrize("kind", ["ros1", "sqlite"])
def test_joints_are_named_whatever_their_order(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        for k in range(30):
            joints = [{"elbow": k, "wrist": -k}, {"wrist": -k, "elbow": k}, {"grip": 7}][k % 3]
            positions = np.array(list(joints.values()), float)
            fields = (bag.header(1 + k), list(joints), positions, np.empty(0), np.empty(0))
            bag.add("/joint_states", 1 + k, bag.new("sensor_msgs/JointState", *fields))
    with open_recording(bag.path) as recording:
        assert signals(recording) == [
            f"joint_states/position.{j}" for j in ("elbow", "wrist", "grip")
        ]
        assert_array_equal(recording.samples("wrist")[1][:4], [0, -1, np.nan, -3])


def test_scans_and_images_are_left_out_unless_named(tmp_path):
    with Bag(tmp_path, "sqlite") as bag:
        for k in range(20):
            bag.number("/force", 1 + k, float(k))
            ranges = np.arange(360, dtype=np.float32) + k
            scan = bag.new(
                "sensor_msgs/LaserScan", bag.header(1 + k), *[0.5] * 7, ranges, ranges[:0]
            )
            bag.add("/scan", 1 + k, scan)
            pixels = np.full(16, k, np.uint8)
            image = bag.new("sensor_msgs/Image", bag.header(1 + k), 4, 4, "mono8", 0, 4, pixels)
            bag.add("/camera", 1 + k, image)
    with open_recording(bag.path) as recording:
        assert signals(recording) == ["force/data"]
        assert_array_equal(recording.samples("scan/ranges.100")[1], 99 + STEPS[:20])
        assert_array_equal(recording.samples("camera/data.3")[1], STEPS[:20])
        with pytest.raises(nx.InputError, match=r"360 items; name one, such as 'scan/ranges\.1'"):
            recording.find("ranges")
        with pytest.raises(nx.InputError, match="count from 1 to 360"):
            recording.find("ranges.361")


@pytest.mark.parametrize("kind", BAGS)
def test_a_topic_that_is_not_used_is_not_decoded(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        for k in STEPS.tolist():
            bag.number("/force", 1 + k, float(k))
            number = bag.new("std_msgs/Float64", 0.0)
            bag.add("/broken_later", 1 + k, number, b"?" if k == 150 else None)
            bag.add("/broken", 1 + k, number, b"?")
    with open_recording(bag.path) as recording:
        assert_array_equal(recording.samples("force/data")[1], STEPS)
        with pytest.raises(nx.InputError, match="damaged"):
            recording.samples("broken_later/data")
        with pytest.raises(nx.InputError, match=r"'broken' cannot be read, because .* damaged"):
            recording.find("broken/data")


def test_an_old_bag_without_definitions_uses_the_release_that_fits(tmp_path):
    with Bag(tmp_path, "sqlite", "ROS2_HUMBLE") as bag:
        for k in range(20):  # Later releases add a field to this type.
            message = bag.new("sensor_msgs/Range", bag.header(1 + k), 0, 0.0, 0.0, 9.0, float(k))
            bag.add("/sonar", 1 + k, message)
        bag.number("/custom", 1, 0.0)
    with closing(sqlite3.connect(bag.path / "run.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")
        database.execute("UPDATE topics SET type = 'mine/msg/Own' WHERE name = '/custom'")
    with open_recording(bag.path) as recording:
        assert_array_equal(recording.samples("sonar/range")[1], STEPS[:20])
        with pytest.raises(nx.InputError, match="does not define the type mine/msg/Own"):
            recording.find("custom/data")


@pytest.mark.parametrize(("kind", "suffix"), [("sqlite", "db3"), ("mcap", "mcap")])
def test_a_ros2_bag_opens_as_a_file_or_without_its_metadata(tmp_path, kind, suffix):
    folder = imu_bag(tmp_path, kind)
    for path in (folder / f"run.{suffix}", folder / "metadata.yaml", folder):
        if path == folder:
            (folder / "metadata.yaml").unlink()
        with open_recording(path) as recording:
            assert_array_equal(recording.samples("angular_velocity.z")[1], STEPS)


def test_the_parts_of_a_split_bag_are_read_in_order(tmp_path):
    (tmp_path / "split").mkdir()
    for part in (9, 10):
        (tmp_path / str(part)).mkdir()
        with Bag(tmp_path / str(part), "sqlite") as bag:
            bag.number("/force", part, float(part))
        (bag.path / "run.db3").rename(tmp_path / "split" / f"run_{part}.db3")
    with open_recording(tmp_path / "split") as recording:
        assert recording.samples("force/data")[1].tolist() == [9, 10]


@pytest.mark.parametrize("kind", ["ros1", "ros1-lz4"])
def test_a_cut_ros1_bag_gives_its_whole_chunks(tmp_path, kind):
    path = cut(imu_bag(tmp_path, kind), 0.6)
    with pytest.warns(nx.LogWarning, match="cut short"), open_recording(path) as recording:
        values = recording.samples("angular_velocity.z")[1]
    assert 40 < len(values) < 200
    assert_array_equal(values, STEPS[: len(values)])


def test_names_that_are_unknown_or_ambiguous_are_refused(tmp_path):
    with open_recording(imu_bag(tmp_path, "ros1", 5)) as recording:
        with pytest.raises(nx.InputError, match=r"did you mean 'imu/data/angular_velocity\.z'"):
            recording.find("imo/data/angular_velocity.z")
        with pytest.raises(nx.InputError, match=r"could be 'imu/data/orientation\.z' or"):
            recording.find("z")
        with pytest.raises(nx.InputError, match="has several channels"):
            recording.find("/imu/data")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_write_ahead_log_is_read_and_nothing_is_written_beside_it(tmp_path):
    live = imu_bag(tmp_path, "sqlite") / "run.db3"
    killed = tmp_path / "killed #1?"
    killed.mkdir()
    with closing(sqlite3.connect(live)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        with database:
            last = database.execute("SELECT * FROM messages WHERE id > 150").fetchall()
            database.execute("DELETE FROM messages WHERE id > 150")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with database:
            database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", last)
        for name in ("run.db3", "run.db3-wal"):
            shutil.copy(live.with_name(name), killed)
    for n_rows in (200, 150):
        before = contents(killed)
        assert len(nx.read_log(killed)) == n_rows
        assert contents(killed) == before
        (killed / "run.db3-wal").unlink(missing_ok=True)


@pytest.mark.parametrize(("kind", "expected"), [("ros1", -56), ("sqlite", 200), ("mcap", 200)])
def test_a_byte_has_a_sign_only_in_ros1(tmp_path, kind, expected):
    with Bag(tmp_path, kind) as bag:
        for k in range(3):
            bag.add("/level", 1 + k, bag.new("std_msgs/Byte", -56))
    assert nx.read_log(bag.path)["level/data"].tolist() == [expected] * 3


@pytest.mark.parametrize("columns", [None, "tool.transform.translation.x", "tf/*.translation.x"])
def test_a_frame_that_appears_late_is_found(tmp_path, columns):
    with Bag(tmp_path, "mcap") as bag:
        for k in STEPS.tolist():
            turn = bag.new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
            shift = bag.new("geometry_msgs/Vector3", float(k), 0.0, 0.0)
            fields = (
                "tool" if k > 170 else "base",
                bag.new("geometry_msgs/Transform", shift, turn),
            )
            frame = bag.new("geometry_msgs/TransformStamped", bag.header(1 + k), *fields)
            bag.add("/tf", 1 + k, bag.new("tf2_msgs/TFMessage", [frame]))
    found = nx.read_log(bag.path, columns=columns)["tf/transforms.tool.transform.translation.x"]
    assert_array_equal(found, np.where(STEPS > 170, STEPS, np.nan))


def split_bag(tmp_path, names):
    folder = tmp_path / "split"
    folder.mkdir()
    for part, name in enumerate(names):
        (tmp_path / str(part)).mkdir()
        with Bag(tmp_path / str(part), "mcap") as bag:
            for k in range(10 * part, 10 * part + 10):
                bag.number("/force", 1 + k, float(k))
        (bag.path / "run.mcap").rename(folder / f"{name}.mcap")
    return folder


def test_parts_with_dates_in_their_names_are_one_recording(tmp_path):
    folder = split_bag(tmp_path, ["0_run_2023_11_14-22_13_20", "1_run_2023_11_14-22_13_30"])
    assert nx.read_log(folder)["force/data"].tolist() == list(range(20))


def test_the_metadata_says_which_parts_belong_together(tmp_path):
    folder = split_bag(tmp_path, ["morning", "noon"])
    with pytest.raises(nx.InputError, match="several recordings"):
        nx.read_log(folder)
    paths = "".join(f"  - {name}.mcap\n" for name in ("morning", "noon", "night"))
    (folder / "metadata.yaml").write_text(f"  relative_file_paths:\n{paths}")
    with pytest.warns(nx.LogWarning, match=r"names 'night\.mcap', which the folder lacks"):
        assert nx.read_log(folder)["force/data"].tolist() == list(range(20))
