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
from nexting.prediction.single_rows import SingleRows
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


@pytest.mark.parametrize("with_clock", [False, True])
def test_usual_rows_give_what_the_general_path_gives(with_clock, monkeypatch):
    frame = untidy().assign(switch=np.arange(600) // 50 % 3)
    frame.loc[480:, "time"] += np.arange(120) / 40  # The rate halves.
    rows = frame.drop(columns=[] if with_clock else ["time", "trial"]).to_dict("records")
    for t, cell in enumerate([-9999, None, 7, np.inf, 1e200, "0.5", True, 10**400, 40.0, 40.0]):
        rows[100 + 9 * t]["x1"] = cell
    rows[200] = dict(reversed(rows[200].items()))
    rows[210]["unused"] = 1.0

    def everything():
        predictor, outputs = nx.Predictor("y", "0.1s", rate=40, missing=7, learner="fast"), []
        for t, row in enumerate(rows):
            if t == 220:
                predictor.start()
            if t == 230:
                predictor.run(pd.DataFrame([row | {"x1": 60.0}]))
            elif t == 240:
                with pytest.raises(nx.InputError):
                    predictor.step(row | {"x0": "text"})
            else:
                outputs.append(predictor.step(row, learn=t % 100 < 90))
        return pd.DataFrame(outputs), pickle.dumps(predictor._snapshot())

    answered, step = [], SingleRows.step_if_usual

    def counted(*given):
        answered.append(step(*given))
        return answered[-1]

    monkeypatch.setattr(SingleRows, "step_if_usual", counted)
    with pytest.warns(nx.LogWarning, match="is far outside"):
        found = everything()
    assert sum(answered) > 500
    monkeypatch.setattr(SingleRows, "step_if_usual", lambda *_: False)
    with pytest.warns(nx.LogWarning, match="is far outside"):
        expected = everything()
    assert_same(found[0], expected[0])
    assert found[1] == expected[1]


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
