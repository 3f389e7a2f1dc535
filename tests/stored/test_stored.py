"""Checkpoints that earlier releases wrote still open, keep what they learned, and carry on."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import nexting as nx
from nexting import checkpoint
from nexting.checkpoint import FORMAT_VERSION
from nexting.loading import kind_named
from tests.stored.make import AFTER, predictions, save_by_command

HERE = Path(__file__).parent

# Arrays of formats 1 and 2 that are not copied. The predictions that follow show that the first
# four kinds are kept.
NOT_COPIED = re.compile(
    r"memory/(traces|h)$"  # These were stored twice, and their lazy form is kept.
    r"|residual/coordinates$"  # They become the tiles that they lie in.
    r"|ensemble/(skew/|own/to_mean)"  # They are converted to the target's units.
    r"|trackers/products"  # The alarm's means of products become sums.
    r"|/uncertainty$|tails/shape_"  # Working space
    r"|levels/largest_change$"  # A copy of what `changes` holds
)


def stored(pattern, formats="*"):
    paths = sorted(HERE.glob(f"format-{formats}/{pattern}.nx"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def expected(path):
    return np.array(json.loads(path.with_suffix(".json").read_text()))


def tolerance(model, path):
    """`full` computes in float32, and another processor rounds its sums in another order.

    A migrated `fast` or `full` goes on under today's arithmetic. The signal spans −1 to 1.
    """
    learner = model._settings.learner if isinstance(model, nx.Predictor) else None
    absolute = 1e-4 if learner in ("auto", "full") else 1e-12
    if learner in ("auto", "full", "fast") and path.parent.name != f"format-{FORMAT_VERSION}":
        absolute = 0.01
    return {"rtol": 1e-9, "atol": absolute, "equal_nan": False}


def float_arrays(state, name=""):
    if isinstance(state, np.ndarray) and state.dtype.kind == "f":
        yield name, state[np.isfinite(state) & (state != 0)].astype(float)
    elif isinstance(state, dict | list):
        for key, member in state.items() if isinstance(state, dict) else enumerate(state):
            yield from float_arrays(member, f"{name}/{key}")


@stored("*")
def test_a_stored_checkpoint_carries_on(path):
    model = nx.load(path)
    found, wanted = np.array(predictions(model, AFTER)), expected(path)
    is_predictor = isinstance(model, nx.Predictor)
    if path.parent.name == "format-1" and is_predictor and model._settings.surprise:
        # Its surprise goes on by today's rule, which forgets sooner.
        np.testing.assert_allclose(found[:, -1], wanted[:, -1], rtol=0.05)
        found, wanted = found[:, :-1], wanted[:, :-1]
    np.testing.assert_allclose(found, wanted, **tolerance(model, path))


@stored("*", formats="[12]")
def test_a_migrated_checkpoint_keeps_every_number(path):
    with checkpoint.reading(path) as (_, _, old):
        before = dict(float_arrays(old))
    after = np.concatenate([[], *dict(float_arrays(nx.load(path)._snapshot())).values()])
    lost = [name for name, numbers in before.items() if not np.isin(numbers, after).all()]
    assert [name for name in lost if not NOT_COPIED.search(name)] == []


@stored("command-*")
def test_a_command_resumes_from_its_stored_checkpoint(path, tmp_path):
    name = path.stem.removeprefix("command-")
    assert save_by_command(name, slice(300, 305), tmp_path / "next", "--resume", path) == 0
    model = nx.load(tmp_path / "next")
    found = predictions(model, slice(305, 310))
    np.testing.assert_allclose(found, expected(path)[5:], **tolerance(model, path))


def test_each_kind_is_stored_in_the_current_format():
    kinds = {type(nx.load(path)).__name__ for path in HERE.glob(f"format-{FORMAT_VERSION}/*.nx")}
    assert kinds == set(filter(kind_named, dir(nx)))
