import errno
import os
import stat
import threading
from pathlib import Path

import pytest

from nexting.errors import InputError
from nexting.files import check_not_inputs, check_writable, is_closed_pipe, whole_file


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    path = tmp_path / "out.csv"
    with whole_file(path) as stream:
        stream.write(b"half")
        stream.flush()
        assert not path.exists()
        stream.write(b" and half")
    assert path.read_bytes() == b"half and half"
    assert names(tmp_path) == ["out.csv"]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_keeps_the_earlier_file_and_leaves_no_draft(tmp_path, failure):
    path = tmp_path / "out.csv"
    path.write_bytes(b"earlier")

    def write_half():
        with whole_file(path) as stream:
            stream.write(b"half")
            raise failure

    with pytest.raises(failure):
        write_half()
    assert path.read_bytes() == b"earlier"
    assert names(tmp_path) == ["out.csv"]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    with whole_file(path) as stream:
        stream.write(b"new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_link_is_followed_and_stays_a_link(tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "link").symlink_to("real")
    with whole_file(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    with whole_file(pipe) as stream:
        stream.write(b"rows")
    reader.join(10)
    assert received == [b"rows"]
    assert pipe.is_fifo()


def test_a_name_as_long_as_the_system_allows_can_be_written(tmp_path):
    path = tmp_path / ("n" * 255)
    with whole_file(path) as stream:
        stream.write(b"fits")
    assert path.read_bytes() == b"fits"


def test_a_folder_or_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="it is a folder"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match="there is no folder"):
        check_writable(tmp_path / "absent" / "out.csv")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_recognised_under_another_name(tmp_path, link):
    log, alias = tmp_path / "log.csv", tmp_path / "alias.csv"
    log.touch()
    getattr(alias, link)(log)
    with pytest.raises(InputError, match="would overwrite the input"):
        check_not_inputs([alias], [log])


def refuse_to_rename(monkeypatch, times):
    """As Windows does while another program has the target open."""
    rename, refusals = Path.replace, iter(range(times))

    def replace(draft, target):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr("time.sleep", lambda _: None)


def test_a_rename_that_is_refused_for_a_moment_is_tried_again(tmp_path, monkeypatch):
    refuse_to_rename(monkeypatch, times=2)
    with whole_file(tmp_path / "out.csv") as stream:
        stream.write(b"finished")
    assert names(tmp_path) == ["out.csv"]


def test_a_finished_file_that_cannot_be_renamed_is_kept_and_named(tmp_path, monkeypatch):
    refuse_to_rename(monkeypatch, times=100)
    with pytest.raises(PermissionError) as caught, whole_file(tmp_path / "out.csv") as stream:
        stream.write(b"finished")
    (kept,) = tmp_path.iterdir()
    assert kept.read_bytes() == b"finished"
    assert str(caught.value).endswith(f"the finished file is kept as {kept}")


def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "out.csv", []

    def note(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", note)
    with whole_file(path) as stream:
        stream.write(b"finished")
    assert synced == [(False, False), (True, True)]


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_closed_pipe_is_recognised_as_each_system_reports_it(platform, monkeypatch):
    monkeypatch.setattr("sys.platform", platform)
    assert is_closed_pipe(BrokenPipeError())
    assert is_closed_pipe(OSError(errno.EINVAL, "Invalid argument")) == (platform == "win32")
    assert not is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.csv"))
    assert not is_closed_pipe(OSError(errno.ENOSPC, "No space left on device"))
