"""The models of the first release still predict what they did, from the start and on resuming."""

import json

import numpy as np
import pytest

import nexting as nx
from tests.stored import long_runs
from tests.stored.long_runs import AFTER, BEFORE, FOLDER

DEFAULT = "fast"
NAMES = list(long_runs.predictors(DEFAULT))


@pytest.fixture(scope="module")
def log():
    return long_runs.wide_log()


def assert_as_recorded(predictions, name, part):
    """To the bit with the compiler and processor that made the record, and to 1e-9 with others.

    The record's surprise was measured by an earlier rule.
    """
    record = json.loads((FOLDER / f"{name}.json").read_text())
    found = long_runs.summary(predictions)
    assert list(found) == list(record[part])
    for column, expected in record[part].items():
        if column.endswith(":surprise"):
            continue
        np.testing.assert_allclose(found[column]["rows"], expected["rows"], rtol=1e-9, atol=1e-9)
        if record["compiler"] == long_runs.compiler():
            assert found[column]["digest"] == expected["digest"], column


@pytest.mark.parametrize("name", NAMES)
def test_a_new_predictor_repeats_the_record(name, log):
    predictor = long_runs.predictors(DEFAULT)[name]
    assert_as_recorded(predictor.run(log[BEFORE]), name, "before")
    assert_as_recorded(predictor.run(log[AFTER]), name, "after")


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_predictor_repeats_the_record(name, log):
    assert_as_recorded(nx.load(FOLDER / f"{name}.nx").run(log[AFTER]), name, "after")


def test_the_command_repeats_the_record(log, tmp_path):
    before = long_runs.by_command(log[BEFORE], tmp_path, "--learner", DEFAULT)
    assert_as_recorded(before, "command", "before")


@pytest.mark.parametrize("flags", [(), ("--learner", "auto")])
def test_the_command_resumes_as_recorded(flags, log, tmp_path):
    after = long_runs.by_command(log[AFTER], tmp_path, "--resume", FOLDER / "command.nx", *flags)
    assert_as_recorded(after, "command", "after")
