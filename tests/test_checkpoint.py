import errno
import hashlib
import io
import itertools
import json
import os
import resource
import signal
import time
import zipfile

import numpy as np
import pytest

import nexting as nx
from nexting import checkpoint

# The children below only write files, so no lock held by another thread can matter to them.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def numbered_state(number, size=2_000):
    return {"number": number, "weights": np.random.default_rng(number).normal(size=size)}


def saved_number(path):
    """The number in a checkpoint, having checked that the weights belong to it."""
    with checkpoint.reading(path) as (_, _, content):
        state = checkpoint.Section(content)
        number, weights = state.integer("number"), state.array("weights", (None,))
    assert np.array_equal(weights, numbered_state(number, len(weights))["weights"])
    return number


def in_child(work):
    """Fork this warm process. The child's exit code is what `work` returns."""
    if pid := os.fork():
        return pid
    code = 255
    try:
        code = work()
    finally:
        os._exit(code)


def resealed(path, edit):
    """Change a checkpoint's document and seal it again, as a forger could."""
    packed = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed, "w") as new:
        document = json.loads(old.read("checkpoint.json"))
        edit(document)
        new.writestr("checkpoint.json", json.dumps(document))
        new.writestr("arrays/0", old.read("arrays/0"))
        new.comment = bytes(64)
    body = packed.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


@pytest.fixture
def path(tmp_path):
    checkpoint.write(tmp_path / "model.nx", "Numbered", numbered_state(0, size=8))
    return tmp_path / "model.nx"


def test_values_and_arrays_come_back_exactly(path):
    arrays = {"f": np.array([[0.1, -0.0, 5e-324]]), "i": np.array([2**62]), "b": np.array([True])}
    checkpoint.write(path, "Kind", {"name": "é\n", "tenth": 0.1, "inner": arrays})
    with checkpoint.reading(path) as (_, kind, content):
        state = checkpoint.Section(content)
        assert (kind, state.value("name"), state.value("tenth")) == ("Kind", "é\n", 0.1)
        for key, array in arrays.items():
            restored = state.section("inner").array(key, array.shape, array.dtype)
            assert restored.tobytes() == array.tobytes()


def test_the_same_state_gives_the_same_bytes(path, tmp_path):
    checkpoint.write(tmp_path / "again.nx", "Numbered", numbered_state(0, size=8))
    assert (tmp_path / "again.nx").read_bytes() == path.read_bytes()


def test_sigkill_at_100_random_moments_always_leaves_a_checkpoint_that_loads(path):
    ready, tell_ready = os.pipe()

    def save_for_ever():
        for number in itertools.count(1):
            checkpoint.write(path, "Numbered", numbered_state(number))
            if number == 1:
                os.write(tell_ready, b".")

    for kills, delay in enumerate(np.random.default_rng(0).uniform(0, 0.01, 5_000)):
        if kills >= 100 and any(path.parent.glob(".*.tmp")):
            break
        child = in_child(save_for_ever)
        os.read(ready, 1)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        assert saved_number(path) >= 1
    os.close(ready)
    os.close(tell_ready)
    assert list(path.parent.glob(".*.tmp")), "no kill fell during a write, so nothing was shown"


def test_a_write_that_runs_out_of_room_leaves_the_earlier_checkpoint(path):
    def save_without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4_096, 4_096))
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            checkpoint.write(path, "Numbered", numbered_state(1))
        return 0

    assert os.waitpid(in_child(save_without_room), 0)[1] == 0
    assert saved_number(path) == 0
    assert list(path.parent.iterdir()) == [path]


def test_a_disk_found_full_only_on_syncing_leaves_the_earlier_checkpoint(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.write(path, "Numbered", numbered_state(1))
    assert saved_number(path) == 0
    assert list(path.parent.iterdir()) == [path]


def test_a_checkpoint_cut_short_anywhere_is_refused(path):
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with pytest.raises(nx.InputError, match=r"damaged|not a nexting checkpoint"):
            saved_number(path)


def test_a_checkpoint_with_any_byte_altered_or_added_is_refused(path):
    whole = path.read_bytes()
    for at in range(len(whole) + 1):
        altered = bytearray(whole.ljust(at + 1))
        altered[at] ^= 1 << at % 8
        with path.open("r+b") as stream:
            stream.write(altered)
        with pytest.raises(nx.InputError, match=r"damaged|not a nexting checkpoint"):
            saved_number(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda document: document.update(format=99), "format 99; upgrade"),
        (lambda document: document["state"].pop("number"), "number is missing"),
        (lambda document: document["state"]["weights"].update(dtype="|O"), r"type '\|O'"),
        (lambda document: document["state"]["weights"].update(shape=[9]), "damaged"),
        (lambda document: document["state"]["weights"].update(shape=[2, 4]), "weights is float64"),
        (lambda document: document["state"]["weights"].update({"$array": 7}), "damaged"),
    ],
)
def test_a_well_sealed_checkpoint_is_still_checked(path, edit, cause):
    resealed(path, edit)
    with pytest.raises(nx.InputError, match=cause):
        saved_number(path)


def test_a_checkpoint_that_unpacks_past_the_limit_is_refused(path, monkeypatch):
    checkpoint.write(path, "Zeros", {"weights": np.zeros(100_000)})
    monkeypatch.setattr(checkpoint, "MAX_UNPACKED_BYTES", 100_000)
    assert path.stat().st_size < 100_000
    with pytest.raises(nx.InputError, match="past the checkpoint limit"):
        nx.load(path)


def test_load_names_an_unknown_kind_and_a_missing_file(path):
    with pytest.raises(nx.InputError, match=r"model\.nx: it holds a 'Numbered'"):
        nx.load(path)
    with pytest.raises(nx.InputError, match=r"absent\.nx: No such file"):
        nx.load(path.with_name("absent.nx"))
