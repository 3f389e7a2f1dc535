"""A row is learned once, and a duration is a time: in files, pipes, frames and single steps."""

import json
import re
import shlex
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import nexting as nx
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from nexting.data.repeats import LearnedRows, Repeats

pytestmark = pytest.mark.filterwarnings("ignore::nexting.LogWarning")

WALK = pd.DataFrame(
    {
        "time": 1_700_000_000 + np.arange(1800),
        "x": np.random.default_rng(0).normal(size=1800).cumsum().round(3),
    }
)
ASKED = ["--target", "x", "--ahead", 10, "--learner", "fast"]
JOB = [*ASKED, "--resume", "m.nx", "--save", "m.nx"]


def new_predictor():
    return nx.Predictor("x", ahead=10, learner="fast")


def written(frame, name="log.csv"):
    frame.to_csv(name, index=False)
    return name


@pytest.fixture(params=["seconds", "dates", "times of day", "none"])
def walk(request):
    dates = pd.to_datetime(WALK.time, unit="s")
    times = {"seconds": WALK.time, "dates": dates, "times of day": dates.dt.strftime("%H:%M:%S")}
    return WALK.assign(time=times[request.param]) if request.param in times else WALK[["x"]]


def test_files_that_overlap_score_as_the_whole_log(walk):
    files = [written(walk[:1500], "a.csv"), written(walk[300:], "b.csv")]
    whole = nx.run(written(walk), new_predictor())
    assert (whole.rows, whole["x+10"].ratio > 0.97) == (1800, True)
    assert nx.run(files, new_predictor()) == whole
    assert nx.run(nx.read_log(files), new_predictor()) == whole
    assert nx.run(files, new_predictor(), repeat=True).rows == 3000


def test_with_nothing_new_there_is_no_verdict_and_the_model_stays(command, feed, walk):
    first = command("predict", written(walk), *JOB)
    assert "m.nx does not exist yet, so a new model starts" in first.err
    saved = Path("m.nx").read_bytes()
    feed(Path("log.csv").read_text().splitlines(keepends=True))
    for source in ("log.csv", "-", written(walk[200:700], "part.csv")):
        again = command("predict", source, *JOB)
        assert (again.code, "no new rows" in again.err) == (0, True)
        assert not any(word in again.out + again.err for word in ("%", "warning", "x+10:"))
        assert Path("m.nx").read_bytes() == saved
    assert json.loads(command("predict", "log.csv", *JOB, "--repeat", "--json").out)["rows"] == 1800


def test_run_refuses_learned_rows_and_step_never_skips(walk):
    rows = walk.to_dict("records")
    stepped, twin = new_predictor(), new_predictor()
    for predictor in (stepped, twin):
        predictor.run(walk[:500])
        for row in rows[500:600]:
            predictor.step(row)
    for learned in (walk[:500], walk[520:]):
        with pytest.raises(nx.InputError, match=r"has learned.*repeat=True"):
            stepped.run(learned)
    assert stepped.run(walk[600:]).equals(twin.run(walk[600:]))
    assert len(stepped.run(walk, learn=False)) == len(stepped.run(walk, repeat=True)) == 1800
    stepped.step(rows[-1])
    assert stepped._rows_seen == 3 * 1800 + 1


def test_a_frozen_model_answers_learned_rows_and_scores_only_the_others(walk):
    predictor = new_predictor()
    predictor.run(walk[:1500])
    scores = nx.run(walk, predictor, learn=False, out="out.csv")
    assert (scores.rows, scores["x+10"].scored_rows) == (1800, 290)
    assert pd.read_csv("out.csv")["x+10"].notna().sum() == 1800
    assert nx.run(walk, predictor).rows == 300


def test_frozen_needs_a_saved_model(refused):
    assert "--frozen needs --resume" in refused(written(WALK), *ASKED, "--frozen")
    assert "No such file" in refused("log.csv", *JOB, "--frozen")
    assert "No such file" in refused("log.csv", *ASKED, "--resume", "m.nx", "--save", "other.nx")


def test_equal_trials_with_their_own_labels_are_all_learned():
    trials = pd.concat([WALK[:100].assign(trial=name) for name in "abc"])
    for frame in (trials, trials.drop(columns="time")):
        predictor = nx.Predictor("x", ahead=10, learner="fast", episode="trial")
        assert [nx.run(frame, predictor).rows for _ in range(2)] == [300, 0]


def test_a_file_that_grows_and_is_cut_anywhere_is_followed(command):
    text = Path(written(WALK[:400])).read_text()
    for size in [*range(2000, len(text), 611), len(text)]:
        Path("log.csv").write_text(text[:size])
        assert command("predict", "log.csv", *JOB).code == 0
    assert 400 <= nx.load("m.nx")._rows_seen <= 400 + len(text) // 611
    assert nx.run("log.csv", nx.load("m.nx")).rows == 0


def changing_rate(*stretches):
    """A sine with a period of 7 s. Each stretch is a number of rows, and their rate."""
    time = np.concatenate([np.full(n_rows, 1 / rate) for n_rows, rate in stretches]).cumsum()
    noise = 0.02 * np.random.default_rng(0).normal(size=len(time))
    return pd.DataFrame({"time": time.round(4), "x": (np.sin(0.9 * time) + noise).round(3)})


EVENTFUL = changing_rate((1100, 20), (150, 4), (200, 20), (300, 100))
EVENTFUL.loc[1300:, "time"] += 60  # A gap.
EVENTFUL.loc[1400:, "time"] -= 140  # A reboot.


def timed_predictor():
    return nx.Predictor("x", "0.5s", ahead="1s", interval=0.9, learner="fast", rate=20)


@settings(
    phases=[Phase.generate],
    max_examples=8,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(
    ends=st.sets(st.integers(20, len(EVENTFUL) - 1), min_size=1, max_size=3),
    overlaps=st.lists(st.integers(0, 5) | st.integers(0, 2000), min_size=4, max_size=4),
    resample=st.sampled_from([None, "20Hz"]),
)
def test_any_overlapping_cuts_give_the_bits_of_one_run(ends, overlaps, resample):
    def lines_of(frame, predictor):
        nx.run(written(frame), predictor, out="out.csv", save="m.nx", resample=resample)
        return Path("out.csv").read_text().splitlines()[1:]

    def start_again():
        Path("m.nx").unlink(missing_ok=True)
        return timed_predictor()

    whole = lines_of(EVENTFUL, start_again())
    predictor, done, lines = start_again(), 0, []
    for end, overlap in zip([*sorted(ends), len(EVENTFUL)], overlaps, strict=False):
        lines += lines_of(EVENTFUL[max(done - overlap, 0) : end], predictor)
        predictor, done = nx.load("m.nx"), end
    assert lines == whole


def test_after_changes_of_rate_steps_frames_files_and_pipes_agree(feed):
    expected = timed_predictor().run(EVENTFUL)
    predictor = timed_predictor()
    assert pd.DataFrame(map(predictor.step, EVENTFUL.to_dict("records"))).equals(expected)
    feed(Path(written(EVENTFUL)).read_text().splitlines(keepends=True))
    for source in ("log.csv", "-"):
        assert nx.run(source, timed_predictor(), out="out.csv").rows == len(EVENTFUL)
        answers = pd.read_csv("out.csv", dtype=str).astype(float)
        assert answers.equals(EVENTFUL[["time"]].join(expected))


@pytest.mark.parametrize("later_rate", [2, 5, 10, 100])
def test_a_second_stays_a_second_when_the_rate_changes(later_rate):
    frame = changing_rate((1500, 20), (2000, later_rate))
    predictor = nx.Predictor("x", ahead="1s", interval=0.9)
    nx.run(written(frame[:1500]), predictor)
    scores = nx.run(written(frame[1500:]), predictor, out="out.csv")
    answers = pd.read_csv("out.csv")[:-later_rate]
    truth = frame.x[1500 + later_rate :].to_numpy()
    coverage = np.mean((answers["x+1s:low"] <= truth) & (truth <= answers["x+1s:high"]))
    assert scores.rows == 2000
    assert np.abs(answers["x+1s"] - truth).mean() < 0.1  # Persistence has 0.55.
    assert coverage == pytest.approx(0.9, abs=0.12 if later_rate > 20 else 0.04)


@pytest.mark.parametrize("clock", ["jitter", "packets", "coarse", "lost rows", "stalls"])
def test_an_uneven_clock_is_no_change_of_rate(clock):
    rng = np.random.default_rng(0)
    rows = np.arange(1800)
    steps = {
        "jitter": rng.uniform(0.2, 1.8, 1800).cumsum(),
        "packets": rows // 30 * 30 + rows % 30 / 100,
        "coarse": rows // 5 * 5,
        "stalls": np.where((rows > 900) & (rows < 909), 900, rows),
        "lost rows": (1 + (rng.random(1800) < 0.03)).cumsum(),
    }
    frame = WALK.assign(time=steps[clock])
    by_time, by_rows = (nx.Predictor("x", ahead=n, learner="fast", rate=1) for n in ("10s", 10))
    assert np.array_equal(by_time.run(frame), by_rows.run(frame))


def test_no_row_of_a_real_table_is_taken_for_a_repeat(data):
    paths = sorted(path for path in data.rglob("*.csv*"))[::4]
    assert len(paths) > 20
    for path in paths:
        with open_log(path, ReadOptions()) as log:
            learned = LearnedRows.new(log.schema)
            finder = Repeats(learned, log.schema, learn=True, repeat=False, log=log)
            parts = [part for block in [*log.blocks(), None] for part in finder.split(block)]
        assert not any(is_learned for _, is_learned in parts), path


@pytest.mark.parametrize("hour", [pd.Timedelta("1h"), timedelta(hours=1), np.timedelta64(60, "m")])
def test_a_time_delta_is_a_duration(hour):
    assert nx.Predictor("x", hour, ahead=hour).names == ["x@1h", "x+1h"]


def test_in_a_log_of_working_days_a_week_is_five_rows():
    written(WALK[:300].assign(time=pd.bdate_range("2024-01-01", periods=300)))
    by_time = nx.Predictor("x", ahead=["1d", "1w"], learner="fast")
    by_rows = nx.Predictor("x", ahead=[1, 5], learner="fast")
    frame = nx.read_log("log.csv")
    first = by_time.run(frame[:200])
    by_time.save("m.nx")
    assert np.array_equal(pd.concat([first, nx.load("m.nx").run(frame[200:])]), by_rows.run(frame))


@pytest.mark.parametrize("overlap", [1, 3, 50, 5000])
def test_overlapping_parts_of_a_log_with_a_slow_channel_give_the_same_bits(overlap):
    noise = np.random.default_rng(0).normal(size=6000).round(3)
    fast = pd.DataFrame({"time": 1.7e9 + np.arange(6000) / 20, "name": "x", "value": noise})
    slow = fast[::20].assign(time=fast.time + 0.31, name="y")
    log = pd.concat([fast, slow]).sort_values("time")

    def lines_of(rows, predictor):
        nx.run(written(rows), predictor, series="name", out="out.csv")
        return Path("out.csv").read_text().splitlines()[1:]

    predictor = new_predictor()
    parts = lines_of(log[:5555], predictor) + lines_of(log[5555 - overlap :], predictor)
    assert parts == lines_of(log, new_predictor())
    assert lines_of(log, predictor) == lines_of(log[777:2000], predictor) == []


def test_an_alarm_names_its_row_of_the_log_after_a_change_of_rate():
    frame = changing_rate((1000, 20), (2000, 5))
    frame.loc[2500:2520, "x"] += 30
    predictor = nx.Predictor("x", ahead="1s", alarm="1d", learner="fast")
    scores = nx.run(frame, predictor, report="report.html")
    assert (scores.rows, scores.alarms[-1]["start_row"]) == (3000, 2500)


@pytest.mark.parametrize("slower", [10, 40])
def test_rows_that_come_much_slower_and_unevenly_are_still_learned(slower):
    frame = changing_rate((1000, 100), (600, 100 / slower))
    frame.loc[1000:, "time"] += np.random.default_rng(1).uniform(0, 0.004, 600)
    scores = nx.run(frame, nx.Predictor("x", ahead="2s", learner="fast"))
    assert scores["x+2s"].scored_rows > 800 + 400


def test_the_manual_s_scheduled_job_equals_one_run(command):
    page = (Path(__file__).parents[2] / "docs" / "scheduled.md").read_text("utf-8")
    job = shlex.split(re.search(r"^\$ nexting (.*?)^```", page, re.S | re.M)[1].replace("\\\n", ""))
    log = pd.DataFrame(
        {"time": pd.date_range("2025-01-01", periods=900, freq="1min"), "flow": WALK.x[:900]}
    )
    log.loc[700:710, "flow"] += 500

    def lines_of(rows):
        written(rows, "pump.csv")
        assert command(*job).code == 0
        return Path("latest.csv").read_text().splitlines()[1:]

    parts = [lines_of(rows) for rows in (log[:400], log[:400], log[:705], log[600:])]
    events = [json.loads(line)["event"] for line in Path("alarms.jsonl").read_text().splitlines()]
    assert ([*map(len, parts)], events) == ([400, 0, 305, 195], ["start", "end"])
    Path("pump.nx").unlink()
    assert [line for part in parts for line in part] == lines_of(log)


@pytest.mark.parametrize("first_second", [0, 1.7e9])
def test_a_resampled_log_with_jitter_is_known_when_it_comes_again(first_second):
    jitter = np.random.default_rng(0).uniform(0, 0.3, 300)
    written(WALK[:300].assign(time=first_second + np.arange(300) + jitter))
    predictor = new_predictor()
    first, *later = (nx.run("log.csv", predictor, resample="1Hz").rows for _ in range(3))
    assert (first >= 299, later) == (True, [0, 0])


@pytest.mark.parametrize("format", [1, 2])
def test_a_predictor_of_an_earlier_format_follows_a_new_rate(format):
    predictor = nx.load(Path(__file__).parents[1] / f"stored/format-{format}/Predictor-auto.nx")
    frame = pd.DataFrame({"time": 7.5 + np.arange(20) / 160, "a": WALK.x[:20], "b": 0.0})
    assert predictor.run(frame)[4:].drop_duplicates().shape[0] in (4, 5)  # It ticks at 40 Hz.
