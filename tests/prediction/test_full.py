"""What the `full` model promises, through the public interface."""

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from tests.prediction.signals import assert_same, plant, ratio, stepped, untidy


def full(**options):
    """Means and values ahead, on single rows and on ticks of several rows."""
    options = {"horizons": [3, 100], "ahead": [4, 300], "episode": "trial"} | options
    return nx.Predictor("y", learner="full", **options)


@pytest.mark.parametrize("n_inputs", [2, 9])
def test_blocks_steps_and_checkpoints_give_the_same_bits(n_inputs, tmp_path):
    frame = untidy(2400, n_inputs).assign(trial=np.arange(2400) // 900)
    whole = full(rate=40).run(frame)
    predictor = full(rate=40)
    parts = [predictor.run(frame[:701]), stepped(predictor, frame[701:760])]
    for first, end in [(760, 1501), (1501, 2400)]:
        predictor.save(tmp_path / "model.nx")
        predictor = nx.load(tmp_path / "model.nx")
        parts.append(predictor.run(frame[first:end]))
    assert_same(pd.concat(parts), whole)


def test_frozen_use_gives_the_same_bits_for_any_split(tmp_path):
    frame = untidy(2400).assign(trial=np.arange(2400) // 900)
    first, second = full(), full()
    first.run(frame[:1500])
    second.run(frame[:1500])
    whole = first.run(frame[1500:], learn=False)
    parts = [stepped(second, frame[1500:1533], learn=False)]
    second.save(tmp_path / "model.nx")
    parts.append(nx.load(tmp_path / "model.nx").run(frame[1533:], learn=False))
    assert_same(pd.concat(parts), whole)


def test_it_beats_fast_on_a_delayed_input():
    frame = plant(5000)
    late = slice(2500, None)
    assert ratio(frame, 3, late, learner="full") < 0.9 * ratio(frame, 3, late, learner="fast")


def test_too_many_predictions_are_refused_before_any_work():
    with pytest.raises(nx.InputError, match=r"257 predictions.*'fast'"):
        nx.Predictor("y", range(1, 258), learner="full")
