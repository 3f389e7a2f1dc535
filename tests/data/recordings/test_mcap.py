import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType, Writer
from numpy.testing import assert_array_equal

import nexting as nx
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import Bag, cut, write_json_mcap, write_protobuf_mcap

STEPS = np.arange(500)
READINGS = [("/arm", 1 + k / 100, {"force": k}) for k in STEPS.tolist()]
LAYOUTS = {
    "chunks": {"chunk_size": 1000},
    "plain chunks": {"chunk_size": 1000, "compression": CompressionType.NONE},
    "no chunks": {"use_chunking": False},
    "no index": {"chunk_size": 1000, "index_types": IndexType.NONE, "use_statistics": False},
}


def test_json_fields_may_be_nested_missing_or_text(tmp_path):
    contents = [
        {"force": 1, "on": True, "pose": {"xy": [1.5, 2]}, "mode": "idle"},
        {"force": "n/a", "on": False, "pose": None},
        {"force": 10**400, "pose": {"xy": [3]}, "late": 4},
    ]
    messages = [("/arm", 1 + k, content) for k, content in enumerate(contents)]
    with open_recording(write_json_mcap(tmp_path / "a.mcap", messages)) as recording:
        found = {own.name: recording.samples(own.name)[1] for own in recording.channels}
    nan = np.nan
    expected = {
        "arm/force": [1, nan, nan],
        "arm/on": [1, 0, nan],
        "arm/pose.xy.1": [1.5, nan, 3],
        "arm/pose.xy.2": [2, nan, nan],
        "arm/late": [nan, nan, 4],
    }
    np.testing.assert_equal(found, expected)


def test_protobuf_zeros_are_values_and_unset_messages_are_missing(tmp_path):
    fields = [{}, {"speed": 2.5, "gear": 3, "phases": [1, 2], "load": {"torque": 4}}, {"load": {}}]
    path = write_protobuf_mcap(tmp_path / "a.mcap", [(1 + k, own) for k, own in enumerate(fields)])
    with open_recording(path) as recording:
        assert recording.samples("motor/speed")[1].tolist() == [0, 2.5, 0]
        assert recording.samples("gear")[1].tolist() == [0, 3, 0]
        assert_array_equal(recording.samples("phases.2")[1], [np.nan, 2, np.nan])
        assert_array_equal(recording.samples("load.torque")[1], [np.nan, 4, 0])


def test_ros1_messages_are_read_and_an_unknown_encoding_is_named(tmp_path):
    bag = Bag(tmp_path, "ros1")
    bag.imu("/imu", 7, 7, 2.5)
    definition, _ = bag.store.generate_msgdef("sensor_msgs/msg/Imu")
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema("sensor_msgs/Imu", "ros1msg", definition.encode())
        writer.add_message(
            writer.register_channel("/imu", "ros1", schema), 7, bag.messages[0][3], 7
        )
        writer.add_message(writer.register_channel("/other", "cbor", 0), 7, b"?", 7)
        writer.finish()
    with open_recording(tmp_path / "a.mcap") as recording:
        assert recording.samples("angular_velocity.z")[1].tolist() == [2.5]
        with pytest.raises(nx.InputError, match="the encoding 'cbor'"):
            recording.find("other/x")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read_whole_and_up_to_a_cut(tmp_path, layout):
    path = write_json_mcap(tmp_path / "a.mcap", READINGS, **LAYOUTS[layout])
    with open_recording(path) as recording:
        assert recording.channel("arm/force").rate == 100
        assert_array_equal(recording.samples("force")[1], STEPS)
    with (
        pytest.warns(nx.LogWarning, match="cut short"),
        open_recording(cut(path, 0.5)) as recording,
    ):
        values = recording.samples("force")[1]
    assert 200 < len(values) < 400
    assert_array_equal(values, STEPS[: len(values)])


def test_a_changed_byte_is_found(tmp_path):
    path = write_json_mcap(tmp_path / "a.mcap", READINGS, **LAYOUTS["plain chunks"])
    path.write_bytes(path.read_bytes().replace(b'"force": 300', b'"force": 900'))
    with pytest.raises(nx.InputError, match=r"damaged.*crc"), open_recording(path) as recording:
        recording.samples("force")


def test_a_key_that_appears_late_is_found(tmp_path):
    messages = [
        ("/arm", 1 + k, {"force": k} | ({"grip": -k} if k > 490 else {})) for k in range(500)
    ]
    found = nx.read_log(write_json_mcap(tmp_path / "a.mcap", messages))
    assert_array_equal(found["arm/grip"], np.where(STEPS > 490, -STEPS, np.nan))
