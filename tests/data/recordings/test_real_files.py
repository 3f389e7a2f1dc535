"""Real recordings give the values that their formats' libraries give."""

import json
import shlex
from operator import attrgetter

import edfio
import h5py
import numpy as np
import pytest
import pyulog
import pyxdf
import scipy.io
from numpy.testing import assert_array_equal
from rosbags.highlevel import AnyReader

from nexting.data.options import ReadOptions
from nexting.pipeline.inspection import inspect_log, suggested_command
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import typestore


def ros(path, name):
    topic, _, field = name.rpartition("/")
    with AnyReader([path], default_typestore=typestore("LATEST")) as reader:
        messages = reader.messages([own for own in reader.connections if own.topic == f"/{topic}"])
        return [attrgetter(field)(reader.deserialize(raw, own.msgtype)) for own, _, raw in messages]


def ulog(topic, field, instance=0):
    return lambda path, _: pyulog.ULog(str(path)).get_dataset(topic, instance).data[field]


def edf(path, name):
    read = edfio.read_bdf if path.suffix == ".bdf" else edfio.read_edf
    return read(path).get_signal(name).data


def xdf(path, _):
    return pyxdf.load_xdf(path)[0][1]["time_series"][:, 7]


def hdf5(path, _):
    with h5py.File(path) as file:
        return file["Sensors/Lumbar/Accelerometer"][:, 2]


def pulse(path, _):
    return scipy.io.loadmat(path)["hr"].ravel()


def foot(path, _):
    return scipy.io.loadmat(path, simplify_cells=True)["foot_left"]["gyr"][:, 1]


CASES = [
    ("ros/jackal.bag", "imu/data/angular_velocity.z", 50, ros),
    ("ros/jackal.bag", "jackal_velocity_controller/odom/twist.twist.linear.x", 50, ros),
    ("ros/rosbag2_test", "imu/linear_acceleration.x", 25, ros),
    ("ros/rosbag2_test", "battery/voltage", 25, ros),
    # A message comes every 36 ms. With its pause of 1.8 s counted, the mean would be 27.3 Hz.
    ("ros/nav2_turtlebot.mcap", "odom/twist.twist.linear.x", 27.8, ros),
    ("px4/sample.ulg", "sensor_combined/gyro_rad.1", 248, ulog("sensor_combined", "gyro_rad[0]")),
    ("px4/sample.ulg", "vehicle_attitude/rollspeed", 93.7, ulog("vehicle_attitude", "rollspeed")),
    (
        "px4/sample_appended_multiple.ulg",
        "actuator_outputs_1/output.1",
        9.94,
        ulog("actuator_outputs", "output[0]", 1),
    ),
    ("edf/short_psg.edf", "EEG Fpz-Cz", 100, edf),
    ("edf/short_psg.bdf", "Temp rectal", 1, edf),
    ("xdf/clock_resets.xdf", "BioSemi/8", 93, xdf),
    ("arrays/pulse.mat", "hr", 117, pulse),
    ("arrays/full_body.mat", "foot_left/gyr.2", 100, foot),
    ("arrays/lumbar.h5", "Sensors/Lumbar/Accelerometer.3", 128, hdf5),
]


@pytest.mark.filterwarnings("error::nexting.LogWarning")
@pytest.mark.parametrize(("file", "name", "rate", "library"), CASES, ids=[c[1] for c in CASES])
def test_values_and_rates(data, file, name, rate, library):
    path = data / "recordings" / file
    with open_recording(path) as recording:
        seconds, values = recording.samples(name)
        assert recording.channel(name).rate == pytest.approx(rate, rel=0.01)
    assert_array_equal(values, library(path, name))
    assert (np.diff(seconds) >= 0).all()


# The rows and the rate of the fastest channel. A pause of a topic makes no rows.
LOGS = {
    "ros/jackal.bag": (3061, 50),
    "ros/rosbag2_test": (1565, 25),
    "ros/nav2_turtlebot.mcap": (5422, 57),  # /tf
    "px4/sample.ulg": (17_070, 248),
    "px4/sample_appended_multiple.ulg": (2457, 247),
    "edf/short_psg.edf": (30_000, 100),
    "edf/short_psg.bdf": (30_000, 100),
    "xdf/clock_resets.xdf": (27_815, 93),
    "arrays/pulse.mat": (15_000, 117),
    "arrays/full_body.mat": (10_000, 100),
    "arrays/lumbar.h5": (11_650, 128),
}


@pytest.mark.parametrize("file", LOGS)
def test_the_command_that_inspect_prints_gives_a_scored_report(data, command, file):
    path = data / "recordings" / file
    found = inspect_log(path, ReadOptions())
    assert (found.rows, found.schema.rate) == pytest.approx(LOGS[file], rel=0.01)
    words = shlex.split(suggested_command([str(path)], ReadOptions(), found))
    outcome = command(*words[1:], "--json")
    assert outcome.code == 0
    [score] = json.loads(outcome.out)["predictions"]
    assert score["scored_rows"] > 0.8 * json.loads(outcome.out)["rows"]
    assert score["mae"] < 1.2 * score["baseline_mae"]
