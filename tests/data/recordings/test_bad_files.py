import gzip
import sys
import warnings

import h5py
import numpy as np
import pytest
import scipy.io

import nexting as nx
from nexting.data.formats import text
from tests.data.recordings import test_arrays, test_bags, test_biosignals, test_mcap, test_ulog
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import Bag, write_json_mcap, write_ulog

EXTRAS = {
    "run.bag": ("rosbags", "ros"),
    "run/run.db3": ("rosbags", "ros"),
    "a.mcap": ("mcap.reader", "ros"),
    "a.ulg": ("pyulog", "px4"),
    "a.edf": ("edfio", "biosignals"),
    "a.bdf": ("edfio", "biosignals"),
    "a.xdf": ("pyxdf", "biosignals"),
    "a.h5": ("h5py", "hdf5"),
}
NAMES = [*EXTRAS, "a.mat"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    test_bags.imu_bag(folder, "ros1")
    test_bags.imu_bag(folder, "sqlite")
    write_json_mcap(folder / "a.mcap", test_mcap.READINGS, chunk_size=1000)
    write_ulog(folder / "a.ulg", {("motor", 0): (test_ulog.STAMPS, test_ulog.VALUES)})
    test_biosignals.write_edf(folder / "a.edf")
    test_biosignals.write_edf(folder / "a.bdf")
    test_biosignals.xdf_with_a_reset(folder / "a.xdf")
    arrays = {"t": test_arrays.STEPS, "x": test_arrays.TABLE}
    test_arrays.write_hdf5(folder / "a.h5", arrays)
    scipy.io.savemat(folder / "a.mat", arrays)
    return folder


def messages_from_reading(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", nx.LogWarning)
        try:
            with open_recording(path) as recording:
                list(recording.batches([channel.name for channel in recording.channels]))
        except nx.InputError as error:
            return [str(error)]
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_file_is_always_said_to_be_cut(folder, tmp_path, name, capfd):
    content = (folder / name).read_bytes()
    assert messages_from_reading(folder / name) == []
    path = tmp_path / (folder / name).name
    for size in np.geomspace(3, len(content) - 40, 12).astype(int):
        if name == "a.ulg" and content[size + 2] in b"FAD":
            continue  # A ULog has no mark at its end, so a cut between messages leaves a whole log.
        path.write_bytes(content[:size])
        (message,) = messages_from_reading(path)
        assert "cut short" in message, size
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_other_bytes_is_refused_in_one_line(folder, tmp_path, name):
    path = tmp_path / (folder / name).name
    assert messages_from_reading(path) == ["No such file or directory"]
    path.write_bytes(b"")
    assert messages_from_reading(path) == ["it is empty"]
    path.write_bytes(np.random.default_rng(0).bytes(5000))
    (message,) = messages_from_reading(path)
    assert message.startswith("it is damaged")
    assert message.isprintable()


@pytest.mark.parametrize("name", EXTRAS)
def test_a_missing_library_names_its_extra(folder, monkeypatch, name):
    module, extra = EXTRAS[name]
    monkeypatch.setitem(sys.modules, module, None)
    (message,) = messages_from_reading(folder / name)
    library = module.partition(".")[0]
    assert message.endswith(f"of the extra '{extra}'; install it with: pip install {library}")


def write_zeros(folder, kind):
    """A small file that holds 8 MB."""
    path = folder / f"a.{kind}"
    zeros = np.zeros(10**6)
    if kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=zeros, compression="gzip").attrs["fs"] = 1
    elif kind == "mat":
        scipy.io.savemat(path, {"x": zeros, "fs": 1}, do_compression=True)
    elif kind == "xdfz":
        path.write_bytes(gzip.compress(zeros.tobytes()))
    elif kind == "mcap":
        write_json_mcap(path, [("/a", 1 + k, {"x": k, "pad": " " * 10**6}) for k in range(8)])
    else:
        with Bag(folder, kind) as bag:
            bag.add("/a", 1, bag.new("std_msgs/String", " " * 8 * 10**6))
        return bag.path
    return path


@pytest.mark.parametrize("kind", ["h5", "mat", "xdfz", "mcap", "ros1-lz4", "zstd", "zstd-file"])
def test_a_file_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch, kind):
    path = write_zeros(tmp_path, kind)
    monkeypatch.setattr(text, "MAX_UNPACKED_BYTES", 10**6)
    [message] = messages_from_reading(path)
    assert "past the limit of 1 MB" in message


def test_a_chunk_is_not_expanded_past_the_size_that_it_states(tmp_path):
    path = write_zeros(tmp_path, "ros1-lz4")
    content = path.read_bytes()
    place = content.index(b"size=") + len(b"size=")
    path.write_bytes(content[:place] + (1000).to_bytes(4, "little") + content[place + 4 :])
    [message] = messages_from_reading(path)
    assert "a chunk does not have its stated size" in message
