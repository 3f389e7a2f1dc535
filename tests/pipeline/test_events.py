"""`--events`, and the watchdog."""

import errno
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nexting as nx
from nexting.pipeline import watchdog
from nexting.pipeline.outputs.events import EventWriter

EVENTS = Path("events.jsonl")


def predictor(**settings):
    return nx.Predictor("x", alarm=100_000, **settings)


def events():
    return [json.loads(line) for line in EVENTS.read_text().splitlines()]


def faulty(*faults, has_clock=True):
    """Noise, with no data from each of some rows: for 30 rows, and the next time for 120."""
    frame = pd.DataFrame({"time": np.arange(940) / 10})
    frame["x"] = np.random.default_rng(0).normal(size=940).round(3)
    for first, length in zip(faults, (30, 120), strict=False):
        frame.loc[first : first + length - 1, "x"] = np.nan
    return frame if has_clock else frame[["x"]]


def wait_for_events(count):
    deadline = time.monotonic() + 30
    while len(events()) < count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_alarm_has_a_start_and_an_end_with_its_fields(command):
    faulty(600, 800).to_csv("log.csv", index=False)
    Path("run.toml").write_text('events = "events.jsonl"')
    flags = ["--target", "x", "--alarm", 100_000, "--config", "run.toml", "--json"]
    alarms = json.loads(command("predict", "log.csv", *flags).out)["alarms"]
    assert [event["event"] for event in events()] == ["start", "end"] * 2
    for alarm, start, end in zip(alarms, events()[::2], events()[1::2], strict=True):
        assert end == {"event": "end", **alarm, "model_row": alarm["end_row"]}
        assert (start["start"], start["ended"]) == (alarm["start"], None)
    command("predict", "log.csv", *flags)  # A run that neither resumes nor saves only appends.
    assert events()[4:] == events()[:4]


def test_an_event_is_in_the_file_before_the_next_row_is_read():
    seen = []

    def rows():
        for row in faulty(600)[:700].to_dict("records"):
            yield row
            seen.append(len(events()))

    nx.run(rows(), predictor(), events=EVENTS)
    start, end = events()
    assert (seen.index(1), seen.index(2)) == (start["start_row"], end["end_row"] + 1)


@settings(max_examples=8)
@given(
    cuts=st.lists(st.sampled_from([0, 550, 625, 630, 631, 700, 880, 930]), min_size=2, max_size=2),
    has_clock=st.booleans(),
)
def test_a_run_that_was_killed_after_its_last_save_repeats_no_event(cuts, has_clock):
    def essence():
        keys = ("event", "number", "start", "end", "ended", "model_row")
        return [[event[key] for key in keys] for event in events()]

    frame = faulty(600, 800, has_clock=has_clock)
    saved, killed = sorted(cuts)
    EVENTS.unlink(missing_ok=True)
    nx.run(frame, predictor(), events=EVENTS)
    unbroken = essence()
    EVENTS.unlink()

    model = predictor()
    if saved:
        nx.run(frame[:saved], model, events=EVENTS)
    model.save("m.nx")
    if killed > saved:
        nx.run(frame[saved:killed], model, events=EVENTS)
    nx.run(frame[saved:], nx.load("m.nx"), events=EVENTS, save="m.nx")
    assert len(unbroken) == 4
    assert essence() == unbroken


def test_an_alarm_whose_rows_were_lost_is_ended_and_a_new_one_is_written():
    model = predictor()
    nx.run(faulty()[:550], model, events=EVENTS, save="m.nx")
    nx.run(faulty(600)[550:625], model, events=EVENTS)
    nx.run(faulty(800)[700:], nx.load("m.nx"), events=EVENTS)
    found = [(event["event"], float(event["start"]) // 10, event["ended"]) for event in events()]
    assert found == [
        ("start", 6, None),
        ("end", 6, None),
        ("start", 8, None),
        ("end", 8, "recovered"),
    ]


@pytest.mark.parametrize("n_lost", [1, 20])
def test_a_last_line_without_its_end_is_mended(n_lost):
    nx.run(faulty(600), predictor(), events=EVENTS)
    EVENTS.write_bytes(EVENTS.read_bytes()[:-n_lost])
    nx.run(faulty(600), predictor(), events=EVENTS, save="m.nx")
    assert [event["event"] for event in events()] == ["start", "end"]


def test_a_full_disk_leaves_whole_lines_and_loses_no_event(monkeypatch, caplog):
    class FullOnce:
        def __init__(self, file):
            self._file = file
            self._calls = 0

        def write(self, text):
            self._calls += 1
            if self._calls == 2:
                raise OSError(errno.ENOSPC, "No space left on device")
            return self._file.write(text[:50])

        def __getattr__(self, name):
            return getattr(self._file, name)

    monkeypatch.setattr(
        EventWriter, "begin", lambda self: setattr(self, "_file", FullOnce(self._file))
    )
    nx.run(faulty(600), predictor(), events=EVENTS)
    assert "will be tried again" in caplog.text
    assert [event["event"] for event in events()] == ["start", "end"]


def test_with_each_every_file_has_its_own_events():
    faulty(600).to_csv("a.csv", index=False)
    faulty().to_csv("b.csv", index=False)
    nx.run(["a.csv", "b.csv"], predictor(), each=True, events="out")
    assert [Path("out", name).read_text().count("\n") for name in ("a.jsonl", "b.jsonl")] == [2, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--alarm 1000 --events no/events.jsonl", "no folder"),
        ("--alarm 1000 --events .", "it is a folder"),
        (f"--alarm 1000 --events {'n' * 300}", "too long"),
        ("--ahead 1 --events events.jsonl", "needs --alarm"),
        ("--alarm 1000 --events events.jsonl --input absent", "unknown column"),
    ],
)
def test_a_refused_run_leaves_no_events_file(refused, log, flags, cause):
    assert cause in refused(log, "--target", "force", *flags.split())
    assert [path.name for path in Path().iterdir()] == [log]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "LEAST_SILENCE", 0.2)
    monkeypatch.setattr(watchdog, "_CHECK_INTERVAL", 0.01)


def test_a_silent_stream_raises_no_data_until_its_next_row(impatient, caplog):
    def rows():
        for t in range(40):
            if t == 30:
                wait_for_events(1)
            yield {"time": t / 100, "x": t % 7}

    nx.run(rows(), predictor(), events=EVENTS)
    start, end = events()
    assert (start["event"], start["kind"], start["start"]) == ("start", "no data", "0.29")
    assert (end["event"], end["end"], end["ended"]) == ("end", "0.3", "recovered")
    assert "The stream is silent" in caplog.text


def test_a_stream_that_never_begins_is_one_silence_over_restarts(impatient):
    def nothing(pause):
        wait_for_events(1)
        time.sleep(pause)
        yield from ()

    for pause in (0, 0.4):
        with pytest.raises(nx.InputError, match="before a row came"):
            nx.run(nothing(pause), predictor(rate=100), events=EVENTS, save="m.nx")
    nx.run([{"x": 1.0}], predictor(rate=100), events=EVENTS, save="m.nx")
    assert [(event["event"], event["ended"]) for event in events()] == [
        ("start", None),
        ("end", "recovered"),
    ]


@pytest.mark.parametrize("how", [{"rate": 0.01}, {"time": "time"}])
def test_a_slow_stream_may_be_silent_for_ten_of_its_steps(impatient, how):
    def rows():
        yield from ({"time": 100 * t, "x": t % 7} for t in range(5))
        time.sleep(0.4)

    nx.run(rows(), predictor(**how), events=EVENTS)
    assert events() == []


def test_a_slow_reader_is_no_silence(impatient, monkeypatch):
    class Slow:
        def write(self, text):
            time.sleep(0.6)

        def flush(self):
            pass

    monkeypatch.setattr(watchdog, "LEAST_SILENCE", 0.4)
    nx.run([{"x": 1.0}], predictor(rate=100), events=EVENTS, out=Slow())
    assert events() == []
