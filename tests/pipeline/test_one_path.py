"""The same rows give the same predictions from a file, through a pipe, by `run` and by `step`."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from tests.data.forms import FORMS, TEXT

ROWS = np.arange(2000)
SINE = np.sin(ROWS / 9).round(4)
NOISE = np.random.default_rng(0).normal(size=len(ROWS)).round(3)
MOMENTS = pd.Timestamp("2024-03-30 23:59:40") + pd.to_timedelta(ROWS * 25, "ms")
WITH_GAPS = ROWS / 40 + 100 * (ROWS // 450)


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def written(source, predictor, **reading):
    """The predictions that `nx.run` writes."""
    out = io.StringIO()
    nx.run(source, predictor, out=out, **reading)
    out.seek(0)
    return pd.read_csv(out, dtype=object)[predictor.names].to_numpy().astype(float)


def stepped(rows, predictor):
    return np.array([list(predictor.step(row).values()) for row in rows])


def saved(content, name="log.csv"):
    Path(name).write_bytes(content.encode())
    return name


def x_predictor(**settings):
    return nx.Predictor("x", 10, learner="fast", **settings)


LOGS = {
    "no clock": (table(x=SINE, u=NOISE), {}),
    "seconds": (table(time=ROWS / 40, x=SINE), {}),
    "milliseconds, and a rate": (table(time=ROWS * 25, x=SINE), {"rate": 40}),
    "milliseconds alone": (table(time_ms=ROWS * 25, x=SINE), {}),
    "a temperature named T": (table(T=20 + NOISE, x=SINE), {}),
    "times of day past midnight": (table(time=MOMENTS.strftime("%H:%M:%S.%f"), x=SINE), {}),
    "dates": (table(when=MOMENTS, x=SINE), {}),
    "gaps": (table(time=WITH_GAPS, x=SINE), {}),
    "gaps that are ignored": (table(time=WITH_GAPS, x=SINE), {"time": False}),
    "packets": (table(time=(ROWS // 4 * 0.032 + ROWS % 4 * 1e-5).round(5), x=SINE), {}),
    "a rounded clock": (table(time=(ROWS / 256).round(3), x=SINE), {}),
    "episodes": (table(trial=[f"t{row // 300}" for row in ROWS], x=SINE), {"episode": "trial"}),
    "blank cells": (table(x=np.where(ROWS % 7 == 3, np.nan, SINE), u=NOISE), {}),
    "a marker": (table(x=np.where(ROWS % 7 == 3, -999.9, SINE), u=NOISE), {"missing": -999.9}),
    "text in an unused column": (
        table(x=SINE, u=np.where(ROWS % 4 == 3, "ERR", NOISE.astype(str))),
        {"inputs": "x"},
    ),
    "an excluded column": (table(x=SINE, u=NOISE, v=-NOISE), {"exclude": "u"}),
    "a pattern of inputs": (table(x=SINE, u1=NOISE, u2=NOISE**2, v=-NOISE), {"inputs": "u*"}),
    "a counter": (table(frame=ROWS, x=SINE), {}),
}


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
@pytest.mark.parametrize("name", LOGS)
def test_the_file_the_pipe_run_and_step_agree(name):
    text, settings = LOGS[name]
    frame = pd.read_csv(io.StringIO(text))
    expected = written(saved(text), x_predictor(**settings))
    as_json = "\n".join(map(json.dumps, frame.to_dict("records")))
    found = {
        "pipe": written(io.StringIO(text), x_predictor(**settings)),
        "JSON pipe": written(io.StringIO(as_json), x_predictor(**settings)),
        "nx.run on a frame": written(frame, x_predictor(**settings)),
        "nx.run on rows": written(iter(frame.to_dict("records")), x_predictor(**settings)),
        "run": x_predictor(**settings).run(frame).to_numpy(),
        "step": stepped(frame.to_dict("records"), x_predictor(**settings)),
        "step on tuples": stepped(frame.itertuples(), x_predictor(**settings)),
    }
    for path, predictions in found.items():
        assert_array_equal(predictions, expected, err_msg=path)
    assert nx.score(SINE, expected[:, 0], 10).ratio < 0.5


# A stream's columns need names.
NEED_A_HEADER = {"no header"}
# One row does not show these what a file's first rows do. The stream names the flag to give.
GET_ADVICE = {"a counter and a text column"}
TEXT_FORMS = [
    name for name, form in FORMS.items() if form.name.endswith((".csv", ".tsv", ".txt", ".jsonl"))
]


@pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
@pytest.mark.parametrize("name", sorted(set(TEXT_FORMS) - {"quoted newlines"}))
def test_an_untidy_stream_equals_the_clean_file_or_says_what_it_needs(name):
    def predictor():
        return nx.Predictor("force", 10, learner="fast")

    form = FORMS[name]
    content = form.content.encode() if isinstance(form.content, str) else form.content
    if name in NEED_A_HEADER:
        with pytest.raises(nx.InputError, match="header"):
            nx.run(io.BytesIO(content), predictor(), **form.options)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = written(io.BytesIO(content), predictor(), **form.options)
    if name in GET_ADVICE:
        assert "--exclude" in str(caught[0].message)
    else:
        assert_array_equal(found, written(saved(TEXT), predictor()))


def test_a_units_row_gives_the_clock_its_unit_in_a_pipe_too():
    text = table(time=ROWS * 25, x=SINE).replace("x\n", "x\nms,N\n")
    from_file = written(saved(text), x_predictor())
    assert_array_equal(written(io.StringIO(text), x_predictor()), from_file)
    assert_array_equal(from_file, x_predictor().run(pd.DataFrame({"x": SINE})))


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
def test_score_takes_the_time_and_then_agrees_with_the_command():
    frame = pd.DataFrame({"time": WITH_GAPS, "x": SINE})
    expected = nx.run(frame, x_predictor())["x@10"]
    predictions = x_predictor().run(frame)["x@10"]
    assert nx.score(SINE, predictions, 10, time=frame["time"]).mae == pytest.approx(expected.mae)
    assert nx.score(SINE, predictions, 10).mae != pytest.approx(expected.mae)


def test_surprise_is_saved_with_the_model(command):
    log = saved(table(x=SINE))
    command("predict", log, "--target", "x", "--horizon", 10, "--surprise", "--save", "m.nx")
    assert list(nx.load("m.nx").step({"x": 0.5})) == ["x@10", "x@10:surprise"]


def test_a_clock_that_slows_down_does_not_stop_the_learning():
    frame = pd.DataFrame({"time": np.where(ROWS < 1100, ROWS / 1000, ROWS), "x": SINE})
    with pytest.warns(nx.LogWarning, match="their size becomes the usual step"):
        predictions = stepped(frame.to_dict("records"), x_predictor())
    assert nx.score(SINE[1500:], predictions[1500:, 0], 10).ratio < 0.1
