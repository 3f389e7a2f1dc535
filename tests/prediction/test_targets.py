"""Values ahead, intervals, chances and alarms, as a predictor gives them."""

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from tests.prediction.signals import assert_same, stepped, untidy


def everything(learner="fast", **options):
    asked = {"ahead": [3, 50], "interval": 0.9, "limits": ["y>1", "x0<-1"], "alarm": 1000}
    return nx.Predictor("y", 20, episode="trial", rate=40, learner=learner, **asked | options)


def test_the_outputs_have_their_documented_names():
    assert list(everything(ahead="0.5s", limits="y > 1").run(untidy())) == [
        *("y@20", "y@20:low", "y@20:high"),
        *("y+0.5s", "y+0.5s:low", "y+0.5s:high"),
        *("y>1 within 0.5s", "alarm"),
    ]


@pytest.mark.parametrize("learner", ["fast", "full"])
def test_steps_blocks_and_resumed_runs_give_the_same_bits(learner, tmp_path):
    frame = untidy(900)
    frame.loc[700:, "y"] += 40
    whole = everything(learner).run(frame)
    assert whole["alarm"][700:710].any()
    assert_same(stepped(everything(learner), frame), whole)
    predictor = everything(learner)
    parts = []
    for rows in np.split(np.arange(900), [2, 151, 310, 705]):
        parts.append(predictor.run(frame.iloc[rows]))
        predictor.save(tmp_path / "model.nx")
        predictor = nx.load(tmp_path / "model.nx")
    assert_same(pd.concat(parts), whole)
