"""One revision of a network: a search, a test for a change, and a new choice of questions.

A revision depends only on what it is given at its start. A checkpoint of an unfinished one stores
just that, and the work is done again after loading.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.networks.discovery.answering import AnswerNetwork, build_network
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import Passes, Pausable, Window
from nexting.networks.discovery.search import (
    REFIT_EM_PASSES,
    learned_nothing,
    merge_states,
    refit,
    search,
)
from nexting.state import stored
from nexting.vectors import Singles

_CHANGE_GAIN = 10.0  # Nats. Two models must gain this much over one, for old steps to be dropped.
_NO_CHANGE_GAIN = -10.0  # Nats. A gain below this ends a suspicion,
_MIN_NEW_STEPS = 300  # if it has lasted for this many steps.
_MAX_NEW_STEPS = 3_000  # A suspicion that has lasted this long ends at any gain.
_MIN_CHECKED_STEPS = 1_000  # A shorter window is not scanned for a change, or tested for a misfit.


class Revised(NamedTuple):
    """The result of a revision. Steps are numbered as in `Buffer`.

    Attributes:
        network: The new network.
        changed_at: The first step of a new world, if the world has changed.
        suspected_at: Where it may have changed, if that is not yet decided.
        warnings: What its user should know about the new network.
    """

    network: AnswerNetwork
    changed_at: int | None
    suspected_at: int | None
    warnings: dict[str, str]  # Each message is under the name of its kind.


@dataclass(eq=False)
class Revision:
    """A revision in progress, which is advanced by amounts of work. See `Pausable`.

    Attributes:
        window: The steps to learn from.
        stop: The number of the step after the window's last.
        suspected_at: The number of the step where the world may have changed.
        before: The model that the search starts from.
    """

    window: Window
    stop: int
    suspected_at: int | None
    before: Model
    max_states: int
    seed: int
    _task: Pausable[Revised] | None = None
    _work_done: float = 0.0
    _result: Revised | None = None

    def __getstate__(self) -> State:
        return vars(self) | {"_task": None}  # A generator cannot be pickled or copied.

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"stop": self.stop, "suspected_at": self.suspected_at, **stored(self.window)}

    def advance(self, total_work: float) -> Revised | None:
        """Go on until this much work has been done in all. Return the result, if there is one.

        After an exception, such as Ctrl-C, the next call begins again and gets the same result.
        """
        task = self._task
        self._task = None
        if task is None and self._result is None:
            task = _revise(self)
            self._work_done = 0.0
        try:
            while task and self._work_done < total_work:
                self._work_done += next(task)
        except StopIteration as finished:
            self._result = finished.value
        else:
            self._task = task
        return self._result


def _revise(revision: Revision) -> Pausable[Revised]:
    random = np.random.default_rng([revision.seed, revision.stop])
    before = revision.before
    window = revision.window
    first = revision.stop - window.n_steps
    passes = Passes(window, revision.max_states)
    best = yield from search(passes, before, random)
    suspected_at = revision.suspected_at
    if suspected_at is not None and not first < suspected_at < revision.stop:
        suspected_at = None
    is_long = window.n_steps >= _MIN_CHECKED_STEPS
    if suspected_at is None and is_long and not learned_nothing(before, best):
        index = yield from scan(passes, best)
        suspected_at = None if index is None else first + index

    changed_at = None
    if suspected_at is not None:
        test = yield from compare(passes, before, best, suspected_at - first, random)
        best = test.whole
        max_age = _MIN_NEW_STEPS if test.gain < _NO_CHANGE_GAIN else _MAX_NEW_STEPS
        if test.gain > _CHANGE_GAIN:
            changed_at = first + test.first_new
            passes = passes.over(test.first_new)
            best = test.new
        if changed_at is not None or revision.stop - suspected_at >= max_age:
            suspected_at = None

    network = yield from build_network(passes, best)
    warnings = {}
    if is_long and changed_at is None and suspected_at is None:
        warnings = yield from _warnings(passes, network)
    return Revised(network, changed_at, suspected_at, warnings)


def _warnings(passes: Passes, network: AnswerNetwork) -> Pausable[dict[str, str]]:
    warnings = {}
    if (yield from is_too_simple(passes, network.model)):
        warnings["too simple"] = (
            f"the best model found, of size {network.model.n_states}, does not fully explain the "
            f"steps; the world may need more than max_states={passes.max_states} states, or more "
            "steps"
        )
    if network.n_joint_questions:
        warnings["joint questions"] = (
            "some states differ only in how one future observation depends on another, which no "
            "question network can ask; predictions use this, but `answers` leaves it out"
        )
    return warnings


# Deciding whether the world has changed.
#
# In a noisy world a change may never surprise the network enough for its CUSUM test. So `scan`
# refits the best model to the last half and the last quarter of the steps, and suspects a change if
# that gains. A network that is still learning also makes poor predictions. So `compare` asks
# whether two models explain the steps before and after better than one explains all.

_SCANNED_SHARES = (0.5, 0.25)  # Of the window, at its end.
_SCAN_GAIN = 0.0  # Nats.


class Comparison(NamedTuple):
    """The test of a suspected change.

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


def scan(passes: Passes, whole: Model) -> Pausable[int | None]:
    """The index of a step at which to suspect a change, if there is one."""
    for share in _SCANNED_SHARES:
        first_new = int((1 - share) * passes.window.n_steps)
        old = yield from _adapted(passes.over(0, first_new), whole)
        new = yield from _adapted(passes.over(first_new), whole)
        if old.score + new.score > whole.score + _SCAN_GAIN:
            return (yield from _likeliest_change(passes, old, new))
    return None


def compare(
    passes: Passes, before: Model, whole: Model, first_new: int, random: np.random.Generator
) -> Pausable[Comparison]:
    """Test a suspected change.

    Args:
        passes: Over all the steps.
        before: The model from before this search, which mostly describes the old steps.
        whole: The best model of all the steps that this search has found.
        first_new: Where the change is suspected. There are steps on both sides of it.
        random: For proposals.
    """
    new = yield from search(passes.over(first_new), whole, random)
    old = yield from _adapted(passes.over(0, first_new), before)
    for part in (old, new):  # If the world has not changed, one of these may be best for all.
        rival = yield from _adapted(passes, part)
        whole = max(whole, rival, key=lambda model: model.score)
    first_new = yield from _likeliest_change(passes, old, new)
    return Comparison(old.score + new.score - whole.score, first_new, whole, new)


def _likeliest_change(passes: Passes, old: Model, new: Model) -> Pausable[int]:
    """The index of the step at which it is best to switch from one model to the other."""
    log_old = yield from _log_likelihoods(passes, old)
    log_new = yield from _log_likelihoods(passes, new)
    return 1 + int(np.argmax(np.cumsum(log_old - log_new)[:-1]))


def _adapted(passes: Passes, model: Model) -> Pausable[Model]:
    model = yield from refit(passes, model, REFIT_EM_PASSES)
    return (yield from merge_states(passes, model))


def _log_likelihoods(passes: Passes, model: Model) -> Pausable[Floats]:
    """ln P(symbol | the steps before), for each step."""
    yield from passes.forward(model.probabilities())
    return np.log(passes.messages.totals.astype(np.float64))


# Testing whether the steps follow a pattern that the best model misses.
#
# The rival is the model with a memory added. If the last L steps and the next action have occurred
# before, and the same symbol followed on the last n occasions, the rival predicts
#
#     q = (p + n [o is that symbol]) / (1 + n)
#
# If the model's p is right, the probability that Σ ln(q / p) passes x is at most e^−x, since the
# product of the ratios is a martingale. So a large sum shows that the model is too simple.

_LENGTHS = (6, 8, 12, 16, 32, 64, 128, 256, 512, 1024)  # L.
_CLEAR_GAIN = 20.0  # Nats.
_NO_LOSS = 0.01  # Nats a step. A model that loses less than this predicts almost without error.
_SLOT_BITS = 15
_MULTIPLIER = 0x5851F42D4C957F2D  # Any large odd number.
_TABLE_WORK = 60.0  # See `Pausable`.
_STEP_WORK = 0.02

# The columns of the hash table.
_KEY = 0
_SYMBOL = 1
_REPEATS = 2


def is_too_simple(passes: Passes, model: Model) -> Pausable[bool]:
    """Whether a model is at the limit on states and still makes errors, or misses a pattern."""
    window = passes.window
    log_z = yield from passes.forward(model.probabilities())
    if model.n_states >= passes.max_states - 1 and -log_z > _NO_LOSS * window.n_steps:
        return True
    table = np.empty((2**_SLOT_BITS, 3), np.int64)
    for length in _LENGTHS:
        table.fill(0)
        gain = memory_gain(window, passes.messages.totals, length, table)
        yield _TABLE_WORK + _STEP_WORK * window.n_steps
        if gain > _CLEAR_GAIN:
            return True
    return False


@kernel
def memory_gain(window: Window, chances: Singles, length: int, table: Ints) -> float:
    """Σ ln(q / p), where `chances` has the model's p for each step. `table` starts as zeros.

    The last `length` steps are found by a rolling hash, whose arithmetic wraps around.
    """
    oldest_factor = 1
    for _ in range(length):
        oldest_factor *= _MULTIPLIER
    context = 0
    gain = 0.0
    for t in range(len(chances)):
        symbol = window.observations[t]
        key = (context + window.actions[t] + 1) * _MULTIPLIER
        entry = table[(key >> (64 - _SLOT_BITS)) & (2**_SLOT_BITS - 1)]
        repeats = entry[_REPEATS] if entry[_KEY] == key else 0
        is_same = entry[_SYMBOL] == symbol
        if repeats:
            gain += math.log((1 + repeats * is_same / chances[t]) / (1 + repeats))
        entry[_KEY] = key
        entry[_SYMBOL] = symbol
        entry[_REPEATS] = repeats + 1 if is_same else 1
        context += _code(window, t)
        if t >= length:
            context -= _code(window, t - length) * oldest_factor
        context *= _MULTIPLIER
    return gain


@helper
def _code(window: Window, t: int) -> int:
    """A different number for each action and symbol."""
    return int(((window.actions[t] + 1) << 32) + (window.observations[t] << 16))
