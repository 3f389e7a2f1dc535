"""`DiscoveringNetwork`: takes steps, keeps the recent ones, and decides when to search."""

import math
import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.checkpoint import Saveable, Section, State
from nexting.errors import InputError, LogWarning
from nexting.locks import locked
from nexting.networks.discovery.answering import (
    ALARM_LEVEL,
    AnswerNetwork,
    Evidence,
    answer_steps,
    fill_table,
)
from nexting.networks.discovery.passes import AFTER_GAP, CONTINUES, STARTS_EPISODE, Passes, Window
from nexting.networks.discovery.revision import Revised, Revision
from nexting.networks.network import from_settings
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Names, Steps, checked_names, checked_steps
from nexting.state import restore, stored

MAX_ACTIONS = 64
MAX_OBSERVATIONS = 256
MAX_STATES = 128
MAX_BUFFER = 100_000  # Steps.

_FIRST_SEARCH = 20  # Steps.
_MIN_INTERVAL = 10  # Steps between searches.
_INTERVAL_SHARE = 0.2  # Of the steps since the world last changed.
_MIN_SUSPECT_INTERVAL = 100  # Steps between searches, while a change is suspected.
_MIN_OLD_STEPS = 200  # A change is not suspected with fewer steps than this before it.
_WORK_PER_STEP = 600.0  # When a search is spread; see `Pausable`.
_RESTART_STEPS = 1_000  # A new network's answers are computed from this many of the latest steps.
_WORK_PER_CALL = 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.


class Buffer:
    """A ring of the latest steps. Steps are numbered from 0, in the order added.

    Attributes:
        capacity: The most steps that it holds.
        n_added: How many steps have ever been added.
        first_valid: The number of the first step since the world last changed.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.n_added = 0
        self.first_valid = 0
        self._ring = np.zeros((len(Window._fields), capacity), np.int64)

    @property
    def oldest(self) -> int:
        """The number of the oldest step that it holds."""
        return max(self.first_valid, self.n_added - self.capacity)

    def add(self, steps: Window) -> None:
        """Add steps, in place of the oldest."""
        n_added = self.n_added + steps.n_steps
        slots = np.arange(self.n_added, n_added)[-self.capacity :] % self.capacity
        self._ring[:, slots] = np.array(steps)[:, -self.capacity :]
        self.n_added = n_added

    def window(self) -> Window:
        """A copy of the steps that it holds."""
        in_order = np.roll(self._ring, -(self.oldest % self.capacity), axis=1)
        return Window._make(in_order).part(0, self.n_added - self.oldest)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"n_added": self.n_added, "first_valid": self.first_valid, **stored(self.window())}

    def load_state(self, state: Section, n_actions: int, n_observations: int) -> None:
        """Fill an empty buffer from a checkpoint."""
        steps = Window.from_state(state, n_actions, n_observations)
        self.n_added = state.integer("n_added", steps.n_steps) - steps.n_steps
        self.first_valid = state.integer("first_valid", 0, self.n_added)
        self.add(steps)


class DiscoveringNetwork(Saveable):
    """A network that finds its own questions, and is told only the numbers of actions and symbols.

    This is not TD learning. From time to time it searches for the small hidden-state model that
    best explains the recent steps. It then chooses the fewest questions that tell that model's
    states apart. Between searches, its only state is the answers to those questions.

    Args:
        n_actions: How many actions the world has, up to 64. A world without actions has 1.
        n_observations: How many symbols it can show, from 2 to 256.
        seed: The same seed and steps give the same results.
        spread: Do a little of each search at each of the following steps, so that no step is slow.
            The work for a step is counted, not timed, so the results do not depend on the machine's
            speed. By default a search is done whole, in the step at which it is due.
        max_states: The most hidden states that a model may have, up to 128.
        buffer: How many of the latest steps a search learns from, from 100 to 100,000.
        action_names: Words for the actions.
        observation_names: Words for the symbols.

    Examples:
        >>> network = DiscoveringNetwork(n_actions=1, n_observations=2)
        >>> network.run(None, [0, 0, 1] * 20)[-3:, 0, 1].round()
        array([0., 1., 0.])
        >>> len(network.questions)
        2
    """

    def __init__(
        self,
        n_actions: int,
        n_observations: int,
        seed: int = 0,
        *,
        spread: bool = False,
        max_states: int = 48,
        buffer: int = 10_000,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> None:
        n_actions = checks.whole_number("n_actions", n_actions, 1, MAX_ACTIONS)
        n_observations = checks.whole_number("n_observations", n_observations, 2, MAX_OBSERVATIONS)
        self._sizes = (n_actions, n_observations)
        self._names = (
            checked_names("action", action_names, n_actions),
            checked_names("observation", observation_names, n_observations),
        )
        self._seed = checks.whole_number("seed", seed)
        self._spread = checks.flag("spread", spread)
        self._max_states = checks.whole_number("max_states", max_states, 2, MAX_STATES)
        self._buffer = Buffer(checks.whole_number("buffer", buffer, 100, MAX_BUFFER))
        work_per_step = self._max_states * (2 * self._max_states + n_actions * n_observations)
        self._steps_per_call = _WORK_PER_CALL // work_per_step

        self._network = AnswerNetwork.uniform(n_actions, n_observations)
        self._answers = self._network.matrices.start.copy()  # [1, y]
        self._next_link = STARTS_EPISODE
        self._evidence = Evidence.none()
        # These two are numbers of steps, as `Buffer` counts them.
        self._next_search = _FIRST_SEARCH
        self._suspected_at: int | None = None
        self._revision: Revision | None = None
        self._warned: set[str] = set()  # Each kind of warning is given once.
        self._unsaid: list[str] = []  # Warnings wait until the call has taken all its steps.
        self._source: State = {}  # Where the command's steps came from, for resuming.

    def __repr__(self) -> str:
        return f"<DiscoveringNetwork with {len(self._network.nodes)} questions so far>"

    @property
    def action_names(self) -> Names:
        """The actions' names, which are numerals unless given."""
        return self._names[0]

    @property
    def observation_names(self) -> Names:
        """The symbols' names, which are numerals unless given."""
        return self._names[1]

    @property
    @locked
    def questions(self) -> QuestionNetwork | None:
        """The questions found so far, or None if it needs none. A search may replace them all."""
        if not len(self._network.nodes):
            return None
        n_actions, n_observations = self._sizes
        found = QuestionNetwork(
            *self._network.nodes.T, n_actions=n_actions, n_observations=n_observations
        )
        return found.named(actions=self.action_names, observations=self.observation_names)

    @property
    @locked
    def answers(self) -> Floats:
        """A copy of the present answer to each of `questions`."""
        return self._answers[1 : 1 + len(self._network.nodes)].copy()

    @locked
    def ask(self, questions: QuestionNetwork) -> Floats:
        """The present answers to any other questions, of shape `(len(questions),)`.

        A step that a question leaves open is taken uniformly at random. Nothing changes.
        """
        checks.instance("questions", questions, QuestionNetwork)._check_fit(*self._sizes, "network")
        return self._network.ask(self._answers, questions)

    @locked
    def start(self) -> None:
        """Open an episode. The answers become those that it has learned for an episode's start."""
        self._finish_interrupted_search()
        self._next_link = STARTS_EPISODE
        self._answers[:] = self._network.matrices.start

    @locked
    def step(
        self, action: int | str | None, observation: int | str, *, learn: bool = True
    ) -> Floats:
        """Take one step, and predict the next.

        Args:
            action: The action taken, by number or name. A world without actions passes 0 or None.
            observation: The symbol that the action produced, by number or name.
            learn: False only updates the answers. The step is not kept, and no search is done.

        Returns:
            P(next observation | next action), of shape `(n_actions, n_observations)`.
        """
        steps = checked_steps(action, observation, None, learn, *self._names, block=False)
        return self._run(steps).reshape(self._sizes)

    @locked
    def run(
        self,
        actions: ArrayLike | None,
        observations: ArrayLike,
        *,
        starts: ArrayLike | None = None,
        learn: ArrayLike = True,
    ) -> Floats:
        """Take a block of T steps, exactly as `step` would one by one.

        Args:
            actions: Shape `(T,)`, or None in a world without actions.
            observations: Shape `(T,)`.
            starts: A mask of the steps that `start` comes before.
            learn: False only updates the answers. It may be a mask of the steps.

        Returns:
            The prediction after each step, of shape `(T, n_actions, n_observations)`.
        """
        return self._run(
            checked_steps(actions, observations, starts, learn, *self._names, block=True)
        )

    def _run(self, steps: Steps) -> Floats:
        """Answer as far as the next search, do the search's work, and repeat."""
        self._finish_interrupted_search()
        tables = np.empty((len(steps.actions), *self._sizes))
        done = 0
        while done < len(tables):
            piece = slice(done, done + self._steps_until_search(steps.learn[done:]))
            done += self._answer(steps.part(piece), tables[piece])
            if steps.learn[done - 1] and self._search():
                fill_table(self._network.matrices, self._answers, tables[done - 1])
        while self._unsaid:
            warnings.warn(self._unsaid.pop(0), LogWarning, stacklevel=4)
        return tables

    def _steps_until_search(self, learn: Bools) -> int:
        """How many of the coming steps can be taken before a search needs a turn."""
        due_in = 1 if self._revision else max(1, self._next_search - self._buffer.n_added)
        n_learned = np.cumsum(learn[: self._steps_per_call])
        return min(int(np.searchsorted(n_learned, due_in)) + 1, len(n_learned))

    def _answer(self, steps: Steps, tables: Floats) -> int:
        """Answer and keep steps, until they end or a change is suspected. Return how many."""
        is_watching = self._revision is None and self._suspected_at is None
        level = ALARM_LEVEL if is_watching else math.inf
        matrices = self._network.matrices
        done = answer_steps(matrices, self._answers, steps, self._evidence, level, tables)
        learn = steps.learn[:done]
        links = np.append(self._next_link, np.where(learn, CONTINUES, AFTER_GAP))
        self._next_link = int(links[-1])
        links = np.where(steps.starts[:done], STARTS_EPISODE, links[:-1])
        columns = (steps.actions[:done], steps.observations[:done, 0], links)
        self._buffer.add(Window._make(column[learn] for column in columns))
        if learn[-1] and self._evidence.sums.max() > level:
            self._suspect_change()
        return done

    def _suspect_change(self) -> None:
        began = self._buffer.n_added - int(self._evidence.lengths[self._evidence.sums.argmax()])
        self._evidence = Evidence.none()
        if began - self._buffer.oldest >= _MIN_OLD_STEPS:
            self._suspected_at = began
            self._next_search = min(self._next_search, self._buffer.n_added + _MIN_SUSPECT_INTERVAL)

    def _search(self) -> bool:
        """Begin a search if one is due, and do this step's work. Return whether it has finished."""
        now = self._buffer.n_added
        if self._revision is None and now < self._next_search:
            return False
        revision = self._revision or self._begin(self._buffer.window(), now, self._suspected_at)
        revised = revision.advance(self._work_allowed(revision))
        if revised:
            self._adopt(revised, revision.stop)
        return revised is not None

    def _begin(self, window: Window, stop: int, suspected_at: int | None) -> Revision:
        model = self._network.model
        self._revision = Revision(window, stop, suspected_at, model, self._max_states, self._seed)
        return self._revision

    def _work_allowed(self, revision: Revision) -> float:
        n_steps = self._buffer.n_added - revision.stop + 1
        return _WORK_PER_STEP * n_steps if self._spread else math.inf

    def _finish_interrupted_search(self) -> None:
        """A search that is not spread is left unfinished only by an exception, such as Ctrl-C."""
        if self._revision and not self._spread:
            self._search()

    def _adopt(self, revised: Revised, stop: int) -> None:
        """Go on with a new network, and set the step of the next search."""
        answers = self._answers_for(revised.network)
        if revised.changed_at is not None:
            self._buffer.first_valid = revised.changed_at
            self._evidence = Evidence.none()
        interval = _INTERVAL_SHARE * (stop - self._buffer.first_valid)
        if revised.suspected_at is not None:
            age = stop - revised.suspected_at
            interval = min(interval, max(age, _MIN_SUSPECT_INTERVAL))
        interval = min(max(interval, _MIN_INTERVAL), self._buffer.capacity)
        self._next_search = stop + int(interval)
        self._suspected_at = revised.suspected_at
        self._network = revised.network
        self._answers = answers
        self._revision = None
        for kind, message in revised.warnings.items():
            if kind not in self._warned:
                self._warned.add(kind)
                self._unsaid.append(message)

    def _answers_for(self, network: AnswerNetwork) -> Floats:
        """[1, y] for a new network, from its model's belief after the latest steps."""
        window = self._buffer.window()
        passes = Passes(window.part(max(0, window.n_steps - _RESTART_STEPS)), self._max_states)
        sum(passes.forward(network.model.probabilities()))
        belief = passes.messages.forward[-1, : network.model.n_states]
        return network.answers_from(belief.astype(np.float64))

    def _settings(self) -> State:
        """The constructor's arguments."""
        return {
            "n_actions": self._sizes[0],
            "n_observations": self._sizes[1],
            "seed": self._seed,
            "spread": self._spread,
            "max_states": self._max_states,
            "buffer": self._buffer.capacity,
            "action_names": self.action_names,
            "observation_names": self.observation_names,
        }

    def _state(self) -> State:
        return {
            "settings": self._settings(),
            "source": self._source,
            "buffer": self._buffer.state(),
            "network": self._network.state(),
            "answers": self._answers,
            "next_link": self._next_link,
            "evidence": stored(self._evidence),
            "next_search": self._next_search,
            "suspected_at": self._suspected_at,
            "request": self._revision.state() if self._revision else None,
            "warned": sorted(self._warned),
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        restored = from_settings(cls, state)
        restored._load_state(state)
        return restored

    def _load_state(self, state: Section) -> None:
        self._buffer.load_state(state.section("buffer"), *self._sizes)
        now = self._buffer.n_added
        self._network = AnswerNetwork.from_state(
            state.section("network"), *self._sizes, self._max_states
        )
        self._answers = state.array("answers", self._network.matrices.start.shape, low=0, high=1)
        self._next_link = state.integer("next_link", 0, CONTINUES)
        restore(self._evidence, state.section("evidence"))
        self._next_search = state.integer("next_search")
        self._suspected_at = _suspected_at(state, now)
        self._warned = set(map(str, state.value("warned", list)))
        if "request" in state:
            request = state.section("request")
            window = Window.from_state(request, *self._sizes)
            if not 1 <= window.n_steps <= now - self._buffer.oldest:
                raise InputError("its unfinished search does not fit its steps")
            stop = request.integer("stop", window.n_steps, now)
            revision = self._begin(window, stop, _suspected_at(request, stop))
            if self._spread:  # Do the work so far again now, so that no later step is slow.
                revision.advance(self._work_allowed(revision))


def _suspected_at(state: Section, stop: int) -> int | None:
    return state.integer("suspected_at", 0, stop) if "suspected_at" in state else None
