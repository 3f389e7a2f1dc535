import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.data.recordings import recording
from tests.data.recordings.reading import open_recording

STEPS = np.arange(200)
TABLE = np.arange(600.0).reshape(200, 3)


def write_hdf5(path, arrays, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
        for node, name, value in attributes:
            file[node].attrs[name] = value
    return path


def rates(opened):
    return {channel.name: channel.rate for channel in opened.channels if not channel.optional}


def test_each_array_takes_the_nearest_time_of_its_length(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_CELLS", 100)
    arrays = {
        "imu/acc": TABLE,
        "imu/acc_time": STEPS / 100,
        "imu/gyro": TABLE.T[:1],
        "imu/gyro_time": STEPS / 50,
        "slow/time_ms": STEPS[:20] * 100,
        "slow/heat": STEPS[:20],
        "calibration": np.eye(3),
        "comment": "text",
    }
    path = write_hdf5(tmp_path / "a.h5", arrays, [("imu/acc", "units", "m/s^2")])
    with open_recording(path) as opened:
        accelerations = {f"imu/acc.{k}": 100 for k in (1, 2, 3)}
        assert rates(opened) == {**accelerations, "imu/gyro": 50, "slow/heat": 10}
        assert opened.channel("imu/acc.1").unit == "m/s^2"
        assert_array_equal(opened.samples("acc.2"), [STEPS / 100, TABLE[:, 1]])
        assert_array_equal(opened.samples("gyro"), [STEPS / 50, TABLE[:, 0]])
        with pytest.raises(nx.InputError, match=r"'calibration' cannot be read.*--rate"):
            opened.find("calibration")


@pytest.mark.parametrize(
    ("name", "stamps", "options"),
    [
        ("t", STEPS / 100, {}),
        ("timestamps", 1_700_000_000 * 10**9 + STEPS * 10**7, {}),
        ("Time (us)", STEPS.astype(np.uint32) * 10_000, {}),
        ("timer", STEPS * 10, {}),
        ("time", STEPS * 10, {"time_unit": 1e-3}),
        ("counter", STEPS / 100, {"time": "counter"}),
        ("table", np.c_[STEPS, STEPS / 100], {"time": "table.2"}),
        ("t", STEPS / 7, {"time": False, "rate": 100}),
        ("fs", 100, {}),
        ("dt", 0.01, {}),
        ("fs", 7, {"rate": 100}),
    ],
)
def test_ways_to_give_the_clock(tmp_path, name, stamps, options):
    path = write_hdf5(tmp_path / "a.h5", {name: stamps, "force": TABLE[:, 0]})
    with open_recording(path, **options) as opened:
        assert rates(opened)["force"] == 100
        assert_allclose(np.diff(opened.samples("force")[0]), 0.01, atol=1e-6)


def test_the_nearest_rate_attribute_counts(tmp_path):
    arrays = {"emg/raw": TABLE.T[:2], "emg/level": STEPS, "heat": STEPS, "gains": np.ones(4)}
    attributes = [("/", "fs", 10), ("emg", "Sampling Rate", "1000"), ("emg/level", "rate_hz", [40])]
    with open_recording(write_hdf5(tmp_path / "a.h5", arrays, attributes)) as opened:
        assert rates(opened) == {"emg/level": 40, "emg/raw.1": 1000, "emg/raw.2": 1000, "heat": 10}
        assert_array_equal(opened.samples("raw.2")[1], TABLE[:, 1])


def test_without_a_clock_the_rate_is_asked_for(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"force": TABLE})
    with pytest.raises(nx.InputError, match="give --rate"), open_recording(path):
        pass


def test_a_table_of_records_and_images(tmp_path):
    records = np.zeros(200, [("time", "f8"), ("xyz", "f4", 3), ("label", "S4")])
    records["time"] = STEPS / 10
    records["xyz"] = TABLE
    images = np.arange(200 * 100).reshape(200, 10, 10)
    with open_recording(
        write_hdf5(tmp_path / "a.h5", {"log": records, "camera": images})
    ) as opened:
        assert rates(opened) == {f"log/xyz.{k}": 10 for k in (1, 2, 3)}
        assert_array_equal(opened.samples("xyz.3")[1], TABLE[:, 2])
        assert_array_equal(opened.samples("camera.12")[1], images[:, 1, 1])


def test_links_to_other_files_are_not_followed(tmp_path):
    other = write_hdf5(tmp_path / "other.h5", {"group/force": TABLE[:, 0]})
    (tmp_path / "raw").write_bytes(TABLE.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["own"] = STEPS
        file["linked"] = h5py.ExternalLink(other, "group")
        file["indirect"] = h5py.SoftLink("/linked/force")
        file.create_dataset("stored", (200,), "f8", external=[(tmp_path / "raw", 0, 1600)])
        layout = h5py.VirtualLayout((200,), "f8")
        layout[:] = h5py.VirtualSource(other, "group/force", (200,))
        file.create_virtual_dataset("virtual", layout)
    with open_recording(tmp_path / "a.h5", rate=10) as opened:
        assert [channel.name for channel in opened.channels] == ["own"]
        for name in ("linked/force", "stored", "virtual"):
            with pytest.raises(nx.InputError, match="links to other files are not followed"):
                opened.find(name)


def test_clocks_that_do_not_overlap_are_refused(tmp_path):
    arrays = {"a/t": STEPS, "a/x": STEPS, "b/t": 1.7e9 + STEPS, "b/y": STEPS}
    with open_recording(write_hdf5(tmp_path / "a.h5", arrays)) as opened:
        with pytest.raises(nx.InputError, match="do not overlap: 'a/x' ends at 199"):
            next(opened.ticks(["x", "y"], 1))
        assert len(opened.samples("y")[0]) == 200


@pytest.mark.parametrize("version", [5, 7.3])
def test_matlab_versions_give_the_same_channels(tmp_path, version):
    square = np.arange(9.0).reshape(3, 3)
    path = tmp_path / "a.mat"
    if version == 5:
        few = {"t": STEPS[:3], "x": square}
        scipy.io.savemat(path, {"imu": {"acc": TABLE, "Fs": 100}, "few": few, "who": "text"})
    else:
        arrays = {"imu/acc": TABLE.T, "imu/Fs": [[100]], "few/t": [STEPS[:3]], "few/x": square.T}
        arrays["who"] = np.full((200, 1), 65, np.uint16)
        write_hdf5(path, arrays, [("who", "MATLAB_class", np.bytes_("char"))], userblock_size=512)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    with open_recording(path) as opened:
        expected = {f"imu/acc.{k}": 100 for k in (1, 2, 3)} | {f"few/x.{k}": 1 for k in (1, 2, 3)}
        assert rates(opened) == expected
        assert_array_equal(opened.samples("acc.3")[1], TABLE[:, 2])
        assert_array_equal(opened.samples("x.1")[1], square[:, 0])
        assert not any("who" in note for note in opened.notes)
