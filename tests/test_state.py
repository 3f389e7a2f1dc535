"""Any tree of arrays is stored and restored, and no stored number escapes its limits."""

import copy
from typing import Any, NamedTuple

import numpy as np
import pytest

from nexting import InputError
from nexting.checkpoint import Section
from nexting.state import ANY_FLOAT, between, records, restore, scratch, stored


class Part(NamedTuple):
    size: int
    slots: Any
    work: Any


def tree():
    fields = {"index": (between(-1, 5), 2), "count": np.int64, "last": ANY_FLOAT, "h": scratch()}
    return {"part": Part(3, records(2, **fields), np.zeros(4, scratch())), "list": [np.zeros(2)]}


def test_only_learned_arrays_are_stored_and_they_come_back():
    original = copy.deepcopy(tree())
    original["part"].slots["index"] = [[-1, 5], [2, 3]]
    original["part"].slots["last"] = np.inf
    original["list"][0][:] = 0.5
    state = stored(original)
    assert list(state["part"]) == ["slots"]
    assert list(state["part"]["slots"]) == ["index", "count", "last"]
    restore(fresh := tree(), Section(state))
    assert fresh["part"].slots.tobytes() == original["part"].slots.tobytes()
    assert fresh["list"][0].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("field", "value"), [("index", 6), ("index", -2), ("count", -1)])
def test_a_number_past_its_limits_is_refused(field, value):
    state = stored(tree())
    state["part"]["slots"][field][0] = value
    with pytest.raises(InputError, match=field):
        restore(copy.deepcopy(tree()), Section(state))


def test_a_member_that_is_none_starts_anew_but_an_absent_one_is_refused():
    fresh = tree()
    fresh["list"][0][:] = 7
    restore(fresh, Section(stored(tree()) | {"list": None}))
    assert fresh["list"][0].tolist() == [7, 7]
    with pytest.raises(InputError, match="list"):
        restore(fresh, Section({"part": stored(tree())["part"]}))
