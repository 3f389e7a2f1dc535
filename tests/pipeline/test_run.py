"""`nx.run`: its sources, its outputs, and frozen use."""

import io
from pathlib import Path

import pandas as pd
import pytest

import nexting as nx

NAME = "force@10"


def predictor(**settings):
    return nx.Predictor("force", 10, learner="fast", episode="trial", **settings)


def test_every_kind_of_source_gives_the_same_scores(frame, log):
    expected = nx.run(log, predictor())
    with Path(log).open() as stream:
        sources = [Path(log), [log], frame, stream, frame.to_dict("records"), frame.itertuples()]
        for source in sources:
            scores = nx.run(source, predictor())
            assert scores.rows == len(frame)
            assert scores[NAME].mae == pytest.approx(expected[NAME].mae, rel=1e-12)


def test_it_writes_what_the_command_writes(log, command):
    nx.run(log, predictor(), out="a.csv", report="a.html", save="a.nx")
    asked = ["--target", "force", "--horizon", 10, "--episode", "trial", "--learner", "fast"]
    command("predict", log, *asked, "--out", "b.csv", "--report", "b.html", "--save", "b.nx")
    for kind in ("csv", "html"):
        assert Path(f"a.{kind}").read_bytes() == Path(f"b.{kind}").read_bytes()
    row = {"emg": 0.5, "force": 60}
    assert nx.load("a.nx").step(row) == nx.load("b.nx").step(row)


def test_a_predictor_goes_on_from_one_run_to_the_next_and_to_step(frame):
    expected = predictor().run(frame)[NAME]
    model = predictor()
    nx.run(frame[:1100], model)
    nx.run(frame[1100:1400].to_dict("records"), model)
    assert model.step(frame.iloc[1400])[NAME] == expected[1400]


def test_files_with_the_same_columns_are_episodes(frame):
    for trial, rows in frame.groupby("trial"):
        rows[["force", "emg"]].to_csv(f"{trial}.csv", index=False)
    nx.run(["a.csv", "b.csv", "c.csv"], nx.Predictor("force", 10, learner="fast"), out="out.csv")
    found = pd.read_csv("out.csv", dtype=object).astype(float)
    pd.testing.assert_frame_equal(found, predictor().run(frame[["trial", "force", "emg"]]))


def test_a_frozen_run_is_run_without_learning(frame, command):
    frame[:1000].to_csv("first.csv", index=False)
    frame[1000:].to_csv("rest.csv", index=False)
    nx.run("first.csv", predictor(), save="m.nx")
    result = command("predict", "rest.csv", "--resume", "m.nx", "--frozen", "--out", "-")
    found = pd.read_csv(io.StringIO(result.out), dtype=object)[NAME].astype(float).tolist()
    assert found == nx.load("m.nx").run(frame[1000:], learn=False)[NAME].tolist()
    assert found != nx.load("m.nx").run(frame[1000:])[NAME].tolist()
    assert "frozen" in result.err


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        (3, {}, "the source is a int"),
        ("log.csv", {"delimeter": ";"}, "did you mean 'delimiter'"),
        ("log.csv", {"out": 3}, "give a path or an open stream"),
        ("log.csv", {"out": "log.csv"}, "log.csv"),
        ("log.csv", {"workers": 2}, "--each"),
        ("log.csv", {"episode": "emg"}, "the predictor has episode 'trial'"),
        (["log.csv", "-"], {}, "standard input cannot be read together with files"),
        ([], {}, "it ended before a row came"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(log, source, arguments, cause):
    before = Path(log).read_bytes()
    model = predictor()
    with pytest.raises(nx.InputError, match=cause):
        nx.run(source, model, **arguments)
    assert Path(log).read_bytes() == before
    assert model._snapshot() == predictor()._snapshot()
