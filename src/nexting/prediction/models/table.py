"""The table of models. To add a model, write a class that follows `Model` and add a line here.

A checkpoint stores its model's name and version. A change to a model's arithmetic or state is a new
version, on a new line, so that old checkpoints continue exactly as they would have.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from nexting.checkpoint import Section
from nexting.errors import InputError
from nexting.learners import LEARNERS, WITH_ALPHA
from nexting.prediction.models.ahead.model import WithAheads
from nexting.prediction.models.fast.model import Fast
from nexting.prediction.models.full.model import Full
from nexting.prediction.models.task import Model, Task
from nexting.prediction.models.td_learners import OnMemory, OnTiles

AUTO = "auto"

MAX_AUTO_FULL = 16
"""Up to this many predictions, `auto` is `full`. With more it is `fast`."""


class ModelId(NamedTuple):
    """A model's name and version."""

    name: str
    version: int


class Entry(NamedTuple):
    """How to make a model.

    Attributes:
        make: Takes a `Task`, and each of `parameters` by name.
        parameters: The default of each one that the model takes: `alpha`, `lam`, both or neither.
        only_means: The model cannot predict values ahead, so `WithAheads` adds them.
        uses_only_kernels: A call to the model can be recorded as a `CallSequence`, which makes
            single rows several times faster.
    """

    make: Callable[..., Model]
    parameters: Mapping[str, float] = {}
    only_means: bool = False
    uses_only_kernels: bool = False


_TILE_PARAMETERS = {"alpha": 0.1, "lam": 0.9}

MODELS: dict[ModelId, Entry] = {
    ModelId("fast", 1): Entry(partial(Fast, version=1), only_means=True, uses_only_kernels=True),
    ModelId("fast", 2): Entry(partial(Fast, version=2), only_means=True, uses_only_kernels=True),
    ModelId("full", 1): Entry(Full, uses_only_kernels=True),
    ModelId("lstd", 1): Entry(OnMemory, {"lam": 0.9}, only_means=True),
    **{
        ModelId(name, 1): Entry(partial(OnTiles, LEARNERS[name]), _TILE_PARAMETERS, only_means=True)
        for name in WITH_ALPHA
    },
}

NAMES = (AUTO, *dict.fromkeys(model.name for model in MODELS))
"""What `learner=` can be."""

FIRST_DEFAULT = ModelId("fast", 1)
"""What `auto` meant in checkpoints of format 1, which store no model's name."""


def choose(learner: str, n_predictions: int) -> ModelId:
    """The newest version of the model that `learner=` stands for in a new predictor."""
    if learner == AUTO:
        learner = "full" if n_predictions <= MAX_AUTO_FULL else "fast"
    return max(model for model in MODELS if model.name == learner)


def default_parameters(learner: str) -> Mapping[str, float]:
    """The parameters that a learner takes, with their defaults."""
    return MODELS[choose(learner, 1)].parameters


def stored_model(settings: Section, learner: str) -> ModelId:
    """The model that stored settings name, given their `learner`."""
    if "model" in settings:
        stored = settings.section("model")
        model = ModelId(stored.value("name", str), stored.integer("version"))
    else:
        model = FIRST_DEFAULT if learner == AUTO else ModelId(learner, 1)
    if model not in MODELS:
        raise InputError(
            f"its model is {model.name!r}, version {model.version}; upgrade nexting to read it"
        )
    if model.name not in (("fast", "full") if learner == AUTO else (learner,)):
        raise InputError(f"its model {model.name!r} does not fit its learner {learner!r}")
    return model


def build(model: ModelId, task: Task, alpha: float | None, lam: float | None) -> Model:
    """A new model. It gets those of `alpha` and `lam` that it takes."""
    entry = MODELS[model]
    given = {"alpha": alpha, "lam": lam}
    make = partial(entry.make, **{name: given[name] for name in entry.parameters})
    return WithAheads(make, task) if entry.only_means and task.aheads else make(task)
