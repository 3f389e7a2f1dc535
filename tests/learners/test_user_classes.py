"""Saving and loading learners whose classes are defined outside the package."""

import numpy as np
import pytest

import nexting as nx
from nexting import checkpoint
from nexting.learners.lazy.learner import LazyLearner

X = np.eye(3)


# Both use a rule that other tests compile too.
class OwnLearner(LazyLearner):
    _rule = nx.AccumulatingTD._rule


class OwnRule(nx.TrueOnlineTD):
    _rule = nx.AccumulatingTD._rule


class Renamed(nx.TrueOnlineTD):
    pass


@pytest.mark.parametrize(
    ("saved", "loaded"), [(OwnLearner, OwnLearner), (OwnRule, OwnRule), (Renamed, nx.TrueOnlineTD)]
)
def test_a_loaded_learner_continues_with_the_rule_that_it_had(saved, loaded, tmp_path):
    learner = saved(3)
    learner.run(X, 1.0)
    learner.save(tmp_path / "model")
    resumed = nx.load(tmp_path / "model")
    assert type(resumed) is loaded
    np.testing.assert_array_equal(resumed.run(X, 1.0), learner.run(X, 1.0))


def test_loading_names_the_class_to_import(tmp_path, monkeypatch):
    OwnLearner(3).save(tmp_path / "model")
    monkeypatch.setattr(checkpoint, "USER_CLASSES", {})
    with pytest.raises(nx.InputError, match=r"test_user_classes\.OwnLearner'; import that class"):
        nx.load(tmp_path / "model")
