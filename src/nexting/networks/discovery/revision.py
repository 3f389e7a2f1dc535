"""One revision of a network: a search, a test for a change, and a new choice of questions.

A revision depends only on what it is given at its start. A checkpoint of an unfinished one stores
just that, and the work is done again after loading.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nexting.checkpoint import Section, State
from nexting.networks.discovery.answering import AnswerNetwork
from nexting.networks.discovery.buffer import Window
from nexting.networks.discovery.change import compare, scan
from nexting.networks.discovery.misfit import is_too_simple
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import Passes, Task
from nexting.networks.discovery.search import learned_nothing, search
from nexting.networks.discovery.selection import build_network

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


@dataclass(frozen=True, eq=False)
class Request:
    """What a revision starts from.

    Attributes:
        window: The steps to learn from.
        stop: The number of the step after the window's last.
        suspected_at: The number of the step where the world may have changed.
    """

    window: Window
    stop: int
    suspected_at: int | None

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"stop": self.stop, "suspected_at": self.suspected_at, **self.window._asdict()}

    @classmethod
    def from_state(cls, state: Section, n_actions: int, n_observations: int) -> "Request":
        """The request in a checkpoint."""
        window = Window.from_state(state, n_actions, n_observations)
        stop = state.integer("stop", window.n_steps)
        suspected_at = None
        if "suspected_at" in state:
            suspected_at = state.integer("suspected_at", 0, stop)
        return cls(window, stop, suspected_at)


class Revision:
    """A revision in progress, which is advanced by amounts of work. See `Task`."""

    def __init__(self, request: Request, model: Model, max_states: int, seed: int) -> None:
        self.request = request
        self._arguments = (request, model, max_states, seed)
        self._task: Task[Revised] | None = None
        self._work_done = 0.0
        self._result: Revised | None = None

    def __reduce__(self) -> tuple[type["Revision"], tuple[object, ...]]:
        return type(self), self._arguments  # A generator cannot be pickled or copied.

    def advance(self, total_work: float) -> Revised | None:
        """Go on until this much work has been done in all. Return the result, if there is one.

        After an exception, such as Ctrl-C, the next call begins again and gets the same result.
        """
        task = self._task
        self._task = None
        if task is None and self._result is None:
            task = _revise(*self._arguments)
            self._work_done = 0.0
        try:
            while task and self._work_done < total_work:
                self._work_done += next(task)
        except StopIteration as finished:
            self._result = finished.value
        else:
            self._task = task
        return self._result


def _revise(request: Request, before: Model, max_states: int, seed: int) -> Task[Revised]:
    random = np.random.default_rng([seed, request.stop])
    window = request.window
    first = request.stop - window.n_steps
    passes = Passes(window, max_states)
    best = yield from search(passes, before, random)
    suspected_at = request.suspected_at
    if suspected_at is not None and not first < suspected_at < request.stop:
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
            passes = Passes(window.part(test.first_new), max_states)
            best = test.new
        if changed_at is not None or request.stop - suspected_at >= max_age:
            suspected_at = None

    network = yield from build_network(passes, best)
    warnings = {}
    if is_long and changed_at is None and suspected_at is None:
        warnings = yield from _warnings(passes, network)
    return Revised(network, changed_at, suspected_at, warnings)


def _warnings(passes: Passes, network: AnswerNetwork) -> Task[dict[str, str]]:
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
