"""The table of models. To add a model, write a class that follows `Model` and add a line here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from nexting.errors import InputError
from nexting.learners import LEARNERS, WITH_ALPHA
from nexting.prediction.models.ahead import WithAheads
from nexting.prediction.models.brake import Braked
from nexting.prediction.models.fast import Fast
from nexting.prediction.models.full.model import Full
from nexting.prediction.models.interface import Model, ModelSpec
from nexting.prediction.models.td_learners import OnMemory, OnTiles

AUTO = "auto"

MAX_FULL_PREDICTIONS = 256
"""Each takes up to 4 MB, so these fit in about 1 GB."""


class Entry(NamedTuple):
    """How to make a model.

    Attributes:
        make: Takes a `ModelSpec`, and each of `parameters` by name.
        parameters: The default of each one that the model takes: `alpha`, `lam`, both or neither.
        only_means: The model cannot predict values ahead, so `WithAheads` adds them.
        has_brake: Its predictions pass through `Braked`.
        uses_only_kernels: A call to the model can be recorded as a `CallSequence`, which makes
            single rows several times faster.
    """

    make: Callable[..., Model]
    parameters: Mapping[str, float] = {}
    only_means: bool = False
    has_brake: bool = False
    uses_only_kernels: bool = False


_TILE_PARAMETERS = {"alpha": 0.1, "lam": 0.9}

MODELS: dict[str, Entry] = {
    "fast": Entry(Fast, only_means=True, has_brake=True, uses_only_kernels=True),
    "full": Entry(Full, has_brake=True, uses_only_kernels=True),
    "lstd": Entry(OnMemory, {"lam": 0.9}, only_means=True),
    **{
        name: Entry(partial(OnTiles, LEARNERS[name]), _TILE_PARAMETERS, only_means=True)
        for name in WITH_ALPHA
    },
}

NAMES = (AUTO, *MODELS)
"""What `learner=` can be."""


def choose(learner: str, n_predictions: int) -> str:
    """The name of the model that `learner=` stands for."""
    name = "full" if learner == AUTO else learner
    if name == "full" and n_predictions > MAX_FULL_PREDICTIONS:
        raise InputError(
            f"{n_predictions:,} predictions is past the default model's limit of "
            f"{MAX_FULL_PREDICTIONS}; ask for fewer, or give --learner fast (learner='fast')"
        )
    return name


def default_parameters(name: str) -> Mapping[str, float]:
    """The parameters that a model takes, with their defaults."""
    return MODELS[name].parameters


def build(name: str, spec: ModelSpec, alpha: float | None, lam: float | None) -> Model:
    """A new model. It gets those of `alpha` and `lam` that it takes."""
    entry = MODELS[name]
    given = {"alpha": alpha, "lam": lam}
    make = partial(entry.make, **{key: given[key] for key in entry.parameters})
    model = WithAheads(make, spec) if entry.only_means and spec.aheads else make(spec)
    return Braked(model, spec) if entry.has_brake else model
