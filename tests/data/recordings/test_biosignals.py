import gzip

import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from tests.data.recordings.reading import open_recording
from tests.data.recordings.writers import cut, write_xdf

WAVE = np.sin(np.arange(1000) / 10)


def write_edf(path):
    is_bdf = path.suffix == ".bdf"
    signal = edfio.BdfSignal if is_bdf else edfio.EdfSignal
    signals = [
        signal(WAVE, 100, label="EEG", physical_dimension="uV"),
        signal(WAVE[:20], 2, label="Temp"),
        signal(-WAVE, 100, label="EEG"),
    ]
    edf = (edfio.Bdf if is_bdf else edfio.Edf)(signals, annotations=())
    edf.write(path)
    return edf


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_each_edf_channel_has_its_own_rate(tmp_path, name):
    edf = write_edf(tmp_path / name)
    with open_recording(tmp_path / name) as recording:
        listed = [(own.name, own.rate, own.unit) for own in recording.channels]
        assert listed == [("EEG", 100, "uV"), ("Temp", 2, ""), ("EEG.1", 100, "")]
        for channel, signal in zip(recording.channels, edf.signals, strict=True):
            seconds, values = recording.samples(channel.name)
            assert_allclose(seconds, np.arange(len(values)) / channel.rate)
            assert_array_equal(values, signal.data)


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_no_rows_are_made_in_the_gaps_of_a_discontinuous_file(tmp_path, name):
    path = tmp_path / name
    write_edf(path)
    content = path.read_bytes().replace(b"DF+C", b"DF+D")
    path.write_bytes(content.replace(b"+9\x14\x14\0\0", b"+99\x14\x14\0"))
    with open_recording(path) as recording:
        pieces = list(recording.ticks(["EEG"], 100))
    seconds = np.concatenate([piece.seconds for piece in pieces])
    assert_allclose(seconds, np.arange(1000) / 100 + 90 * (np.arange(1000) >= 900))
    assert np.flatnonzero(np.concatenate([piece.starts for piece in pieces])).tolist() == [900]


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_a_cut_edf_gives_its_whole_records(tmp_path, name):
    edf = write_edf(tmp_path / name)
    path = cut(tmp_path / name, 0.95)
    with pytest.warns(nx.LogWarning, match="cut short"), open_recording(path) as recording:
        assert_array_equal(recording.samples("EEG")[1], edf.signals[0].data[:900])


def xdf_with_a_reset(path):
    """The amplifier restarts after 50 s, so that its clock begins again."""
    true = 2000 + np.arange(1000) / 10
    shifts = np.where(true < 2050, 1000, 2049)
    offsets = list(zip((true - shifts)[::50], shifts[::50], strict=True))
    streams = [
        ("amp", 10, ["C3", "C4"], true - shifts, np.c_[WAVE, -WAVE], offsets),
        ("markers", 0, ["event"], [2001.0], ["go"], []),
        ("silent", 100, ["x"], [], [], []),
    ]
    return write_xdf(path, streams)


def test_xdf_streams_cross_a_clock_reset_and_text_or_empty_ones_are_left_out(tmp_path, caplog):
    with open_recording(xdf_with_a_reset(tmp_path / "a.xdf")) as recording:
        listed = [(own.name, own.rate, own.unit) for own in recording.channels]
        assert listed == [("amp/C3", pytest.approx(10), "uV"), ("amp/C4", pytest.approx(10), "uV")]
        seconds, values = recording.samples("C4")
        assert_allclose(seconds, 2000 + np.arange(1000) / 10, rtol=0, atol=1e-3)
        assert_array_equal(values, -WAVE)
        with pytest.raises(nx.InputError, match="the samples are text"):
            recording.find("markers/event")
        assert "Left out, because there are no samples: 'silent'" in recording.notes
    assert not caplog.records


def test_a_cut_xdf_gives_its_whole_chunks(tmp_path):
    path = cut(xdf_with_a_reset(tmp_path / "a.xdf"), 0.3)
    with pytest.warns(nx.LogWarning, match="cut short"), open_recording(path) as recording:
        values = recording.samples("C3")[1]
    assert 250 < len(values) < 350
    assert_array_equal(values, WAVE[: len(values)])


def test_a_short_pause_of_a_discontinuous_file_is_a_gap_for_a_slow_channel_too(tmp_path):
    path = tmp_path / "a.edf"
    write_edf(path)
    content = path.read_bytes().replace(b"DF+C", b"DF+D")
    path.write_bytes(content.replace(b"+9\x14\x14\0\0", b"+11\x14\x14\0"))
    with pytest.warns(nx.LogWarning, match="time jumps forward on row 18"):
        found = nx.read_log(path, columns="Temp")
    assert found["time"].tolist() == [*np.arange(18) / 2, 11, 11.5]


def test_records_of_no_duration_are_refused_for_that_reason(tmp_path):
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, None, "asleep")]).write(tmp_path / "a.edf")
    with pytest.raises(nx.InputError, match="duration of 0, so it holds only annotations"):
        nx.read_log(tmp_path / "a.edf")


def test_biosemi_s_status_holds_codes_and_is_no_input(tmp_path):
    codes = 3 * (np.arange(1000) % 100 < 10)
    status = edfio.BdfSignal(
        codes - 0x680000, 100, label="Status", physical_range=(-(2**23), 2**23 - 1)
    )
    edfio.Bdf([edfio.BdfSignal(WAVE, 100, label="A1"), status]).write(tmp_path / "a.bdf")
    assert list(nx.read_log(tmp_path / "a.bdf")) == ["time", "A1"]
    assert_array_equal(nx.read_log(tmp_path / "a.bdf", columns="Status")["Status"], codes)


@pytest.mark.parametrize("name", ["a.xdf", "a.xdfz", "run.1.xdf.gz"])
def test_the_dropouts_of_a_stream_are_gaps_and_leave_its_rate_alone(tmp_path, name):
    stamps = 1000 + np.arange(1000) / 100 + np.arange(1000) // 200 * 2.5
    path = write_xdf(tmp_path / name, [("amp", 100, ["C3"], stamps, WAVE[:, None], [(1000, 0)])])
    if name != "a.xdf":
        path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.warns(nx.LogWarning, match="time jumps forward 4 times"):
        found = nx.read_log(path)
    assert found.attrs["rate"] == 100
    assert_array_equal(found["amp/C3"], WAVE)
