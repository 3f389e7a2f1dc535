"""Noticing that the world has changed, in two stages.

The first stage is cheap, and runs at every step. It is the CUSUM test of Page (1954),
https://doi.org/10.1093/biomet/41.1-2.100, of the network's prediction p against a flatter one,
q ∝ √p, and against a sharper one, q ∝ p²:

    s ← max(0, s + ln q(o) − ln p(o))

When either sum passes a level, a change is suspected at the step where that sum left 0. In a noisy
world a change may never surprise the network enough. So each search also refits its best model to
the last half and the last quarter of the steps, and suspects a change if that gains.

A network that is still learning also makes poor predictions. So the second stage, which is part of
a search, asks whether two models explain the steps before and after better than one explains all.
"""

import math
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section
from nexting.compiled import helper
from nexting.networks.discovery.buffer import Window
from nexting.networks.discovery.fitting import refit
from nexting.networks.discovery.merging import merge_states
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import Passes, Task
from nexting.networks.discovery.search import REFIT_EM_PASSES, search

ALARM_LEVEL = 12.0  # Nats.

_SCANNED_SHARES = (0.5, 0.25)  # Of the window, at its end.
_SCAN_GAIN = 0.0  # Nats.
_FLATTER = 0
_SHARPER = 1
_MAX_STEP_EVIDENCE = 5.0  # Nats. One strange step is never enough.


class Evidence(NamedTuple):
    """The two sums of the first stage.

    Attributes:
        sums: s, `[2]`.
        lengths: The number of steps since each sum was last 0, `[2]`.
    """

    sums: Floats
    lengths: Ints

    @classmethod
    def none(cls) -> "Evidence":
        """Before any step."""
        return cls(np.zeros(2), np.zeros(2, np.int64))

    @classmethod
    def from_state(cls, state: Section, n_steps: int) -> "Evidence":
        """The evidence in the checkpoint of a network that has learned from `n_steps` steps."""
        lengths = state.array("lengths", (2,), np.int64, low=0, high=n_steps)
        return cls(state.array("sums", (2,), low=0), lengths)


class Comparison(NamedTuple):
    """The result of the second stage.

    Attributes:
        gain: The sum of the scores of the two models, less the score of the single one, in nats.
        first_new: The likeliest first step of the new world, as an index into the window.
        whole: The best single model of all the steps.
        new: The model of the steps after the change.
    """

    gain: float
    first_new: int
    whole: Model
    new: Model


@helper
def add_evidence(evidence: Evidence, chances: Floats, symbol: int) -> float:
    """Count one step, given the prediction for it. Return the larger sum."""
    roots = 0.0
    squares = 0.0
    for other in range(len(chances)):
        roots += math.sqrt(chances[other])
        squares += chances[other] ** 2
    _add(evidence, _FLATTER, -math.log(math.sqrt(chances[symbol]) * roots))
    _add(evidence, _SHARPER, math.log(chances[symbol] / squares))
    return float(max(evidence.sums[_FLATTER], evidence.sums[_SHARPER]))


@helper
def _add(evidence: Evidence, which: int, log_ratio: float) -> None:
    evidence.sums[which] = max(0.0, evidence.sums[which] + min(log_ratio, _MAX_STEP_EVIDENCE))
    evidence.lengths[which] = evidence.lengths[which] + 1 if evidence.sums[which] > 0 else 0


def scan(passes: Passes, whole: Model) -> Task[int | None]:
    """The index of a step at which to suspect a change, if there is one."""
    for share in _SCANNED_SHARES:
        first_new = int((1 - share) * passes.window.n_steps)
        old = yield from _adapted(_over(passes, passes.window.part(0, first_new)), whole)
        new = yield from _adapted(_over(passes, passes.window.part(first_new)), whole)
        if old.score + new.score > whole.score + _SCAN_GAIN:
            return (yield from _likeliest_change(passes, old, new))
    return None


def compare(
    passes: Passes, before: Model, whole: Model, first_new: int, random: np.random.Generator
) -> Task[Comparison]:
    """Test a suspected change.

    Args:
        passes: Over all the steps.
        before: The model from before this search, which mostly describes the old steps.
        whole: The best model of all the steps that this search has found.
        first_new: Where the change is suspected. There are steps on both sides of it.
        random: For proposals.
    """
    new = yield from search(_over(passes, passes.window.part(first_new)), whole, random)
    old = yield from _adapted(_over(passes, passes.window.part(0, first_new)), before)
    for part in (old, new):  # If the world has not changed, one of these may be best for all.
        rival = yield from _adapted(passes, part)
        whole = max(whole, rival, key=lambda model: model.score)
    first_new = yield from _likeliest_change(passes, old, new)
    return Comparison(old.score + new.score - whole.score, first_new, whole, new)


def _likeliest_change(passes: Passes, old: Model, new: Model) -> Task[int]:
    """The index of the step at which it is best to switch from one model to the other."""
    log_old = yield from _log_likelihoods(passes, old)
    log_new = yield from _log_likelihoods(passes, new)
    return 1 + int(np.argmax(np.cumsum(log_old - log_new)[:-1]))


def _over(passes: Passes, window: Window) -> Passes:
    return Passes(window, passes.max_states)


def _adapted(passes: Passes, model: Model) -> Task[Model]:
    model = yield from refit(passes, model, REFIT_EM_PASSES)
    return (yield from merge_states(passes, model))


def _log_likelihoods(passes: Passes, model: Model) -> Task[Floats]:
    """ln P(symbol | the steps before), for each step."""
    yield from passes.forward(model.probabilities())
    return np.log(passes.messages.totals.astype(np.float64))
