"""Steps repeat recorded kernel calls, on arrays at fixed addresses."""

import copy
import pickle
import sys
from functools import partial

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


def test_no_bit_depends_on_how_near_one_another_the_arrays_lie(monkeypatch):
    """The compiler has a second version of some loops, for arrays that might overlap."""
    asked = {"ahead": 4, "interval": 0.9, "limits": "y>1", "alarm": 500, "surprise": True}
    frame = untidy(400, 9)

    def state_after_steps():
        predictor = nx.Predictor("y", 3, rate=40, **asked)
        stepped(predictor, frame)
        return pickle.dumps(predictor._snapshot())

    expected = state_after_steps()
    for direction in (1, -1):
        with monkeypatch.context() as patch:
            allocate = packed_allocator(direction)
            patch.setattr(np, "empty", partial(allocate, np.empty))
            patch.setattr(np, "zeros", partial(allocate, np.zeros))
            assert state_after_steps() == expected


def packed_allocator(direction):
    """Puts each small array of the package right after the last one, or right before it."""
    pool = np.zeros(2**22, np.uint8)
    place = len(pool) // 2

    def allocate(usual, *arguments, **keywords):
        nonlocal place
        array = usual(*arguments, **keywords)
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("nexting.prediction")
        if not (is_ours and 0 < array.nbytes < 2000):
            return array
        size = -(-array.nbytes // 16) * 16
        first = place if direction > 0 else place - size
        place += direction * size
        return pool[first : first + array.nbytes].view(array.dtype).reshape(array.shape)

    return allocate
