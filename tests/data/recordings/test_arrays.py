import pickle
import struct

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


@pytest.mark.parametrize("stamps", [4.0 * STEPS, STEPS, STEPS / 250], ids=["ms", "samples", "s"])
def test_a_stored_rate_wins_over_a_guessed_unit(tmp_path, stamps):
    scipy.io.savemat(tmp_path / "a.mat", {"EEG": {"srate": 250, "times": stamps, "data": TABLE.T}})
    found = nx.read_log(tmp_path / "a.mat")
    assert found.attrs["rate"] == 250
    assert_allclose(found["time"], STEPS / 250)


def test_events_with_a_doubtful_clock_do_not_stretch_the_signals(tmp_path):
    arrays = {"emg": STEPS, "events/t": STEPS[::10], "events/code": STEPS[::10] % 3}
    path = write_hdf5(tmp_path / "a.h5", arrays, [("emg", "sampling_rate", 1000)])
    found = nx.read_log(path)
    assert (list(found), len(found)) == (["time", "emg"], 200)
    assert "'events/code' is left out unless named" in found.attrs["notes"]
    with pytest.raises(nx.InputError, match=r"'events/code' lasts .* --time-unit"):
        nx.read_log(path, columns=["emg", "code"])
    assert len(nx.read_log(path, columns=["emg", "code"], time_unit="ms")) == 200


@pytest.mark.parametrize("name", ["a.h5", "a.nc", "classic.nc"])
def test_packed_numbers_are_unpacked_by_the_cf_conventions(tmp_path, name):
    stored = STEPS.astype(np.int16)
    stored[[5, 6, 7]] = -32768, -1, 999
    arrays = {"when": STEPS.astype(float), "temp": stored}
    packing = {"_FillValue": -32768, "missing_value": -1, "valid_max": 500}
    attributes = [("temp", key, np.int16(value)) for key, value in packing.items()]
    attributes += [("temp", "scale_factor", 0.25), ("temp", "add_offset", 20.0)]
    attributes.append(("when", "units", "hours since 1970-01-02 00:00:00"))
    if name == "classic.nc":
        with scipy.io.netcdf_file(tmp_path / name, "w") as file:
            file.createDimension("when", 200)
            for key, values in arrays.items():
                file.createVariable(key, values.dtype, ["when"])[:] = values
            for key, attribute, value in attributes:
                setattr(file.variables[key], attribute, value)
    else:
        write_hdf5(tmp_path / name, arrays, attributes)
    found = nx.read_log(tmp_path / name)
    assert_array_equal(found["temp"], np.where(np.isin(STEPS, [5, 6, 7]), np.nan, 20 + STEPS / 4))
    assert_allclose(found["time"], 86_400 + 3600 * STEPS)


class Trap:
    """Unpickling it fails the test."""

    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


def pickled(value):
    return np.bytes_(pickle.dumps(value, 0))


def write_pandas_fixed(path, stamps):
    arrays = {
        "log/axis0": [b"temp", b"fan", b"hum"],
        "log/axis1": stamps,
        "log/block0_items": [b"temp", b"hum"],
        "log/block0_values": TABLE[:, :2],
        "log/block1_items": [b"fan"],
    }
    arrays = {name: np.array(values) for name, values in arrays.items()}
    attributes = [("log", "pandas_type", "frame"), ("log", "nblocks", 2)]
    attributes += [("log/axis1", "kind", "datetime64[us]"), ("log/axis1", "freq", pickled(Trap()))]
    with h5py.File(write_hdf5(path, arrays, attributes), "r+") as file:
        bits = h5py.h5t.STD_B8BE  # as PyTables stores booleans
        block = h5py.h5d.create(
            file["log"].id, b"block1_values", bits, h5py.h5s.create_simple((200, 1))
        )
        block.write(h5py.h5s.ALL, h5py.h5s.ALL, (STEPS % 2).astype(np.uint8), bits)


def write_pandas_table(path, stamps):
    fields = [("index", "i8"), ("values_block_0", "f8", 2), ("values_block_1", "i8", (1,))]
    table = np.array([*zip(stamps, TABLE[:, :2], STEPS[:, None] % 2, strict=True)], fields)
    attributes = [
        ("log", "pandas_type", "frame_table"),
        ("log", "info", pickled({"index": {"freq": Trap()}})),
        ("log", "non_index_axes", pickled([(1, ["temp", "fan", "hum"])])),
        ("log/table", "index_kind", "datetime64[us]"),
        ("log/table", "values_block_0_kind", pickled(["temp", "hum"])),
        ("log/table", "values_block_1_kind", pickled(["fan"])),
    ]
    write_hdf5(path, {"log/table": table, "log/_i_table/index/sorted": np.ones(9000)}, attributes)


@pytest.mark.parametrize("write", [write_pandas_fixed, write_pandas_table])
@pytest.mark.parametrize("rate", [None, 1])
def test_a_frame_of_pandas_is_read_without_unpickling(tmp_path, write, rate):
    write(tmp_path / "a.h5", (1_700_000_000 + STEPS) * 10**6)
    found = nx.read_log(tmp_path / "a.h5", rate=rate)
    assert (list(found), found.attrs["rate"]) == (["time", "temp", "fan", "hum"], 1)
    assert_array_equal(found.T, [1_700_000_000 + STEPS, TABLE[:, 0], STEPS % 2, TABLE[:, 1]])


@pytest.mark.parametrize("name", ["a.h5", "a.mat"])
def test_complex_numbers_are_refused_for_that_reason(tmp_path, name):
    write = write_hdf5 if name == "a.h5" else scipy.io.savemat
    write(tmp_path / name, {"t": STEPS, "iq": STEPS * 1j})
    with pytest.raises(nx.InputError, match="complex numbers are not signals"):
        nx.read_log(tmp_path / name)


@pytest.mark.parametrize("version", [5, 7.3])
def test_a_matlab_table_is_refused_for_that_reason(tmp_path, version):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    path = tmp_path / "a.mat"
    if version == 5:
        scipy.io.savemat(path, {"x": np.arange(6, dtype=np.uint32)})
        header, reference = path.read_bytes()[:128], path.read_bytes()[128:]
        names = b"".join(element(1, name) for name in (b"readings", b"MCOS", b"table"))
        path.write_bytes(
            header + element(14, element(6, struct.pack("<II", 17, 0)) + names + reference)
        )
    else:
        write_hdf5(path, {"readings": np.arange(6)}, [("readings", "MATLAB_object_decode", 3)])
    with pytest.raises(nx.InputError, match=r"MATLAB tables .*table2struct"):
        nx.read_log(path)


def test_an_array_that_is_appended_to_may_end_before_its_time(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        for name, values in {"time": STEPS, "whole": -STEPS, "short": STEPS[:150]}.items():
            file.create_dataset(name, data=values, maxshape=[None])
    found = nx.read_log(tmp_path / "a.nc")
    assert_array_equal(found["whole"], -STEPS)
    assert_array_equal(found["short"], np.where(STEPS < 160, np.minimum(STEPS, 149), np.nan))
