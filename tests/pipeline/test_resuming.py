import errno
import io
import itertools
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting import checkpoint


@pytest.fixture
def unbroken(command, log, asked):
    return command("predict", log, *asked, "--surprise", "--out", "-").out.splitlines()


@pytest.fixture
def saved(command, log, asked):
    command("predict", log, *asked, "--save", "model.nx")
    return ["--resume", "model.nx"]


def resumed(command, lines, *flags):
    Path("rest.csv").write_text("".join(lines))
    result = command("predict", "rest.csv", "--resume", "model.nx", *flags, "--surprise", "--out=-")
    assert result.code == 0, result.err
    return result.out.splitlines()[1:]


@pytest.mark.parametrize("cut", [3, 500, 777, 1499])
@pytest.mark.parametrize("header", [True, False])
def test_a_resumed_run_equals_the_unbroken_one(command, lines, asked, unbroken, cut, header):
    Path("first.csv").write_text("".join(lines[: cut + 1]))
    command("predict", "first.csv", *asked, "--save", "model.nx")
    assert resumed(command, lines[:header] + lines[cut + 1 :]) == unbroken[cut + 1 :]


def test_a_model_goes_from_python_to_a_stream_to_a_file(command, feed, frame, lines, unbroken):
    predictor = nx.Predictor("force", "0.25s", episode="trial")
    predictor.run(frame[:300])
    predictor.save("model.nx")
    feed(lines[:1] + lines[301:701])
    live = command("predict", "-", "--resume", "model.nx", "--save", "model.nx", "--surprise")
    assert live.out.splitlines()[1:] + resumed(command, lines[:1] + lines[701:]) == unbroken[301:]


def test_a_stream_with_text_and_a_counter_resumes_on_a_file(command, feed, frame, asked):
    lines = frame.assign(remark="ok").to_csv(index_label="index").splitlines(keepends=True)
    feed(lines[:201])
    unbroken = command("predict", "-", *asked, "--surprise").out.splitlines()
    feed(lines[:101])
    command("predict", "-", *asked, "--save", "model.nx")
    assert resumed(command, lines[:1] + lines[101:201]) == unbroken[101:]


def test_a_model_saved_before_its_first_row_resumes(command, lines, asked, unbroken):
    nx.Predictor("force", "0.25s", episode="trial").save("model.nx")
    assert resumed(command, lines, *asked) == unbroken[1:]


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        (["--target", "emg"], "targets ['force'], not ['emg']"),
        (["--horizon", "1s"], "horizons ['0.25s'], not ['1s']"),
        (["--input", "emg"], "inputs ['emg', 'force'], not ['emg']"),
        (["--learner", "lstd"], "learner 'full', not 'lstd'"),
        (["--rate", "50"], "rate 40.0, not 50.0"),
        (["--missing", "-1"], "missing none, not [-1.0]"),
        (["--episode", "emg"], "emg"),
    ],
)
def test_other_settings_are_refused_with_the_difference(refused, log, saved, flags, difference):
    before = Path("model.nx").read_bytes()
    assert difference in refused(log, *saved, *flags, "--save", "model.nx")
    assert Path("model.nx").read_bytes() == before


def test_other_columns_are_refused_with_the_difference(command, refused, frame, saved):
    frame.rename(columns={"emg": "eeg"}).to_csv("renamed.csv", index=False)
    assert "'emg'" in refused("renamed.csv", *saved)
    frame.assign(heat=frame.emg**2).to_csv("wider.csv", index=False)
    assert "'heat'" in refused("wider.csv", *saved)
    assert command("predict", "wider.csv", *saved, "--input", "emg", "--input", "force").code == 0


def test_a_bad_checkpoint_is_refused_and_a_good_one_not_overwritten(refused, log, saved):
    assert "overwrite the input" in refused(log, *saved, "--out", "model.nx")
    Path("model.nx").write_bytes(Path("model.nx").read_bytes()[:-100])
    assert "damaged" in refused(log, *saved)
    nx.TrueOnlineTD(2, alpha=0.1, gamma=0.5, lam=0.5).save("model.nx")
    assert "holds a TrueOnlineTD" in refused(log, *saved)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_a_replay_between_blocks_and_writes_nothing_else(
    command, log, lines, asked, unbroken, cut_small, monkeypatch, number
):
    cut_small()
    run, usual = nx.Predictor._advance, signal.getsignal(number)

    def signalled(*arguments, **named):
        signal.raise_signal(number)
        return run(*arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(nx.Predictor, "_advance", signalled)
        result = command("predict", log, *asked, "--save=model.nx", "--out=o", "--report=r")
    assert (result.code, result.out, signal.getsignal(number)) == (1, "", usual)
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "model.nx"]
    line = int(result.err.rpartition("the rows after line ")[2])
    assert line == 131
    assert resumed(command, lines[line:]) == unbroken[line:]


def test_a_replay_that_fails_after_a_save_says_where_to_resume(command, log, asked, cut_small):
    cut_small(nx.InputError("line 1502 is bad"))
    result = command("predict", log, *asked, "--save=model.nx", "--save-every", 1e-6)
    assert result.code == 2
    line = int(result.err.splitlines()[-2].rpartition("the rows after line ")[2])
    assert nx.load("model.nx")._rows_seen == line - 1


@pytest.mark.parametrize(
    ("failure", "code", "files"),
    [(nx.InputError("bad"), 2, ["out.csv"]), (OSError(errno.EIO, "bad"), 1, [])],
)
def test_a_stream_that_fails_keeps_what_was_learned(
    command, feed, lines, asked, failure, code, files
):
    def failing():
        yield from lines[:201]
        raise failure

    feed(failing())
    assert command("predict", "-", *asked, "--save=model.nx", "--out=out.csv").code == code
    assert nx.load("model.nx")._rows_seen == 200
    assert sorted(path.name for path in Path().iterdir()) == ["model.nx", *files]


def test_with_nothing_to_save_a_signal_stops_a_replay_at_once(command, log, asked, monkeypatch):
    monkeypatch.setattr(
        nx.Predictor, "_advance", lambda *_, **__: signal.raise_signal(signal.SIGTERM)
    )
    result = command("predict", log, *asked, "--out", "out.csv")
    assert (result.code, result.err.splitlines()[-1]) == (1, "stopped by SIGTERM")
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_sigint_is_a_good_end_for_a_stream(command, feed, lines, asked, unbroken):
    def interrupted():
        yield from lines[:201]
        signal.raise_signal(signal.SIGINT)
        yield from lines[201:]

    feed(interrupted())
    result = command("predict", "-", *asked, "--surprise", "--save=model.nx", "--out=out.csv")
    assert result.code == 0
    assert Path("out.csv").read_text().splitlines() + resumed(command, lines[201:]) == unbroken


@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
def test_after_sigkill_at_100_random_moments_the_run_carries_on_exactly(
    command, feed, frame, lines, asked, unbroken
):
    def run_for_ever():
        feed(itertools.chain(lines, itertools.cycle(lines[1:])))
        predictor = nx.Predictor("force", "0.25s", rate=40, episode="trial")
        nx.run("-", predictor, save="model.nx", save_every=1e-6)

    feed(lines[:3])
    command("predict", "-", *asked)  # Each child starts with the kernels loaded.
    rows = frame.to_dict("records")
    for delay in np.random.default_rng(0).uniform(0, 0.01, 100):
        if not (child := os.fork()):
            try:
                run_for_ever()
            finally:
                os._exit(1)
        while not Path("model.nx").exists():
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
            time.sleep(0.002)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        predictor = nx.load("model.nx")
        Path("model.nx").unlink()
        if (seen := predictor._rows_seen) < len(rows):
            expected = float(unbroken[seen + 1].split(",")[1])
            assert predictor.step(rows[seen]) == {"force@0.25s": expected}


@pytest.fixture
def full_disk(saved, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_room)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield [*saved, "--repeat", "--save", "model.nx"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_fails_a_replay_and_changes_no_file(command, log, full_disk):
    result = command("predict", log, *full_disk, "--out", "out.csv")
    assert result.code == 1
    assert "No space left" in result.err.splitlines()[-1]


def test_a_full_disk_does_not_stop_a_stream(command, feed, lines, full_disk):
    feed(lines[:100])
    result = command("predict", "-", *full_disk, "--save-every", 1e-6)
    assert (result.code, len(result.out.splitlines())) == (1, 100)
    assert "model.nx was not saved, and will be tried again" in result.err


def test_a_model_that_diverged_never_replaces_its_checkpoint(command, log, saved, monkeypatch):
    def diverge(*_, **__):
        raise nx.DivergenceError(7, 0, "lower alpha")

    monkeypatch.setattr(nx.Predictor, "_advance", diverge)
    monkeypatch.setattr(checkpoint, "write", pytest.fail)
    result = command("predict", log, *saved, "--repeat", "--save", "model.nx")
    assert (result.code, result.err.splitlines()[-1]) == (
        1,
        "error: prediction 0 diverged at row 7; lower alpha",
    )


ALARMED = ["--target", "force", "--ahead", 5, "--limit", "force>60", "--alarm", 500]


@pytest.mark.parametrize(
    ("first", "later", "kept", "others"),
    [
        (ALARMED, [], ["force>60 within 5", "alarm"], []),
        (ALARMED, ["--alarm", "none"], ["force>60 within 5"], []),
        (ALARMED, ["--limit", "none", "--alarm", 900], [], ["alarm"]),
        (
            ALARMED,
            ["--limit", "emg<0", "--limit", "force>60"],
            ["force>60 within 5", "alarm"],
            ["emg<0 within 5"],
        ),
        (ALARMED[:4], ALARMED[4:], [], ["force>60 within 5", "alarm"]),
    ],
)
def test_alarm_and_limits_may_change_and_all_else_is_kept(
    command, frame, first, later, kept, others
):
    def answers(rows, *flags):
        rows.drop(columns="trial").to_csv("part.csv", index=False)
        result = command("predict", "part.csv", *flags, "--out=-")
        assert result.code == 0, result.err
        return pd.read_csv(io.StringIO(result.out), dtype=str, index_col="time")

    unbroken = answers(frame[:600], *first)
    answers(frame[:300], *first, "--save=m.nx")
    changed = answers(frame[:450], *later, "--resume=m.nx", "--save=m.nx")
    changed = pd.concat([changed, answers(frame[:600], "--resume=m.nx")])
    assert set(changed) == {"force+5", *kept, *others}
    assert changed[["force+5", *kept]].equals(unbroken[["force+5", *kept]].iloc[300:])


def test_a_limit_may_be_dropped_but_not_put_on_a_column_that_is_not_read(command, refused, log):
    flags = ["--target=force", "--input=force", "--ahead=5", "--learner=fast"]
    command("predict", log, *flags, "--limit=emg>0", "--save=with.nx")
    assert command("predict", log, "--resume=with.nx", "--limit=none", "--repeat").code == 0
    command("predict", log, *flags, "--save=without.nx")
    assert "does not read 'emg'" in refused(log, "--resume=without.nx", "--limit=emg>0")


@pytest.mark.parametrize("pattern", ["pump/*", "*"])
def test_targets_take_patterns_from_any_source_and_when_resumed(command, feed, frame, pattern):
    frame = frame[:200].set_axis(["time", "pump/mode", "pump/a", "pump/b"], axis=1)
    frame.to_csv("log.csv", index=False)
    flags = ["--target", pattern, "--ahead=1", "--learner=fast", "--out=-"]
    job = ["--resume=m.nx", "--save=m.nx"]
    of_file = command("predict", "log.csv", *flags, *job).out
    assert of_file.startswith("time,pump/a+1,pump/b+1\n")
    assert command("predict", "log.csv", *flags, *job).code == 0
    feed(Path("log.csv").read_text().splitlines(keepends=True))
    assert command("predict", "-", *flags).out.splitlines()[0] == of_file.splitlines()[0]
    predictor = nx.Predictor(["B", pattern], ahead=1, learner="fast")
    assert list(predictor.run(frame)) == predictor.names == ["B+1", "pump/a+1"]
