"""Steps repeat recorded kernel calls, on arrays at fixed addresses."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.call_sequence import CallSequence
from nexting.compiled import kernel
from tests.prediction.signals import assert_same, stepped, untidy


@kernel
def scale(pair, factor, is_negated, count):
    source, result = pair
    for i in range(count):
        result[i] = (-factor if is_negated else factor) * source[i, 1]


def test_a_sequence_repeats_its_calls_on_what_the_arrays_hold_then():
    source, middle, result = np.zeros((3, 2)), np.zeros((3, 2)), np.zeros(3)

    def calls():
        scale((source, middle[:, 1]), 0.5, True, 3)
        scale((middle, result), 3.0, False, 2)

    source[:, 1] = 1
    sequence = CallSequence(calls)
    assert not result.any()
    source[:, 1] = [2, 4, 6]
    sequence()
    assert result.tolist() == [-3, -6, 0]


def build():
    return nx.Predictor("y", 5, rate=40, questions=nx.Question("n", until="trial"), learner="fast")


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copy_goes_on_by_itself(copied):
    frame = untidy()
    expected = build().run(frame)[200:]
    predictor = build()
    stepped(predictor, frame[:200])
    other = copied(predictor)
    assert_same(stepped(other, frame[200:]), expected)
    assert_same(stepped(predictor, frame[200:]), expected)


def test_warming_up_changes_nothing():
    frame = untidy()
    predictor = build()
    parts = []
    for rows in (frame[:100], frame[100:]):
        predictor.warm_up(rows.iloc[50].to_dict())
        parts.append(stepped(predictor, rows))
    assert_same(pd.concat(parts), build().run(frame))
