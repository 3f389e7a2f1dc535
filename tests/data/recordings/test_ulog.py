import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import write_ulog

STAMPS = 100_000_000 + 4000 * np.arange(100)
VALUES = np.arange(300.0).reshape(100, 3)


def test_instances_items_and_stamps_that_never_move(tmp_path):
    topics = {
        ("motor", 0): (STAMPS, VALUES),
        ("motor", 1): (STAMPS[::2], -VALUES[::2]),
        ("unset", 0): (STAMPS * 0, VALUES),
        ("stuck", 0): (STAMPS * 0 + 5, VALUES),
        ("landed", 0): ([5], VALUES[:1]),
    }
    with open_recording(write_ulog(tmp_path / "a.ulg", topics, STAMPS[0])) as recording:
        assert_array_equal(recording.samples("motor/q.2"), [STAMPS / 1e6, VALUES[:, 2]])
        assert_array_equal(recording.samples("motor_1/speed")[1], -VALUES[::2, 0])
        assert [recording.channel(f"{own}/speed").rate for own in ("motor", "motor_1")] == [
            250,
            125,
        ]
        assert recording.channel("motor/timestamp").optional
        assert recording.samples("landed/speed")[0].tolist() == [100]
        assert recording.notes == ["Left out, because the stamps never move: 'stuck', 'unset'"]
        with pytest.raises(nx.InputError, match="the stamps never move"):
            recording.find("stuck/speed")


def test_a_stamp_of_zero_is_skipped_and_one_that_runs_back_is_sorted(tmp_path):
    stamps = STAMPS.copy()
    stamps[:3] = 0
    stamps[50] = stamps[49] - 1
    with open_recording(write_ulog(tmp_path / "a.ulg", {("motor", 0): (stamps, VALUES)})) as log:
        order = np.argsort(stamps)[3:]
        assert_array_equal(log.samples("speed"), [stamps[order] / 1e6, VALUES[order, 0]])
        assert log.channel("motor/speed").rate == pytest.approx(250, rel=0.01)


def test_a_cut_log_gives_its_whole_messages(tmp_path):
    path = write_ulog(tmp_path / "a.ulg", {("motor", 0): (STAMPS, VALUES)})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.warns(nx.LogWarning, match="cut short"), open_recording(path) as recording:
        assert_array_equal(recording.samples("speed")[1], VALUES[:98, 0])
