"""Checkpoints that earlier releases wrote still open, and carry on as they did then."""

import json
from pathlib import Path

import numpy as np
import pytest

import nexting as nx
from nexting.checkpoint import FORMAT_VERSION
from nexting.loading import kind_named
from tests.stored.make import AFTER, predictions, save_by_command

HERE = Path(__file__).parent


def stored(pattern):
    paths = sorted(HERE.glob(f"format-*/{pattern}.nx"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def tolerance(model):
    """`full` computes in float32, and another processor rounds its sums in another order."""
    is_full = isinstance(model, nx.Predictor) and model._settings.model == "full"
    return {"rtol": 1e-9, "atol": 1e-4 if is_full else 1e-12, "equal_nan": False}


@stored("*")
def test_a_stored_checkpoint_carries_on(path):
    model = nx.load(path)
    found, wanted = np.array(predictions(model, AFTER)), np.array(expected(path))
    is_predictor = isinstance(model, nx.Predictor)
    if path.parent.name == "format-1" and is_predictor and model._settings.surprise:
        # Its surprise goes on by today's rule, which forgets sooner.
        np.testing.assert_allclose(found[:, -1], wanted[:, -1], rtol=0.05)
        found, wanted = found[:, :-1], wanted[:, :-1]
    np.testing.assert_allclose(found, wanted, **tolerance(model))


@stored("command-*")
def test_a_command_resumes_from_its_stored_checkpoint(path, tmp_path):
    name = path.stem.removeprefix("command-")
    assert save_by_command(name, slice(300, 305), tmp_path / "next", "--resume", path) == 0
    model = nx.load(tmp_path / "next")
    found = predictions(model, slice(305, 310))
    np.testing.assert_allclose(found, expected(path)[5:], **tolerance(model))


def test_each_kind_is_stored_in_the_current_format():
    kinds = {type(nx.load(path)).__name__ for path in HERE.glob(f"format-{FORMAT_VERSION}/*.nx")}
    assert kinds == set(filter(kind_named, dir(nx)))
