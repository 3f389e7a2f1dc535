"""What both kinds of TD network share: checked input, episodes, blocks and checkpoints."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Saveable, Section, State
from nexting.errors import InputError
from nexting.locks import locked
from nexting.networks import memory
from nexting.networks.memory import IN_EPISODE, UPDATES
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Steps, mask

MAX_BYTES = 2**30
MAX_HISTORY = 64

_WORK_PER_CALL = 2 * 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.
_MAX_STORED = 1e50  # For a weight in a checkpoint. Products of such numbers stay finite.


class Network(Saveable):
    """A question network with a learner that answers it. A subclass has the update rule."""

    _learned: dict[str, Floats]

    def __init__(
        self, questions: QuestionNetwork, lam: float, lookahead: int | None, history: int
    ) -> None:
        checks.instance("questions", questions, QuestionNetwork)
        self._questions = questions
        self._wiring = questions._wiring
        self._lam = checks.number("lam", lam, 0, 1)
        self._history = checks.whole_number("history", history, 0, MAX_HISTORY)
        self._lookahead = questions.depth
        if lookahead is not None:
            self._lookahead = min(questions.depth, checks.whole_number("lookahead", lookahead, 1))
        if self._lam == 0:  # Every later target has the weight 0.
            self._lookahead = 1
        self._decay: Floats = self._lam ** np.arange(self._lookahead, dtype=np.float64)
        self._source: State = {}  # Where the command's steps came from, for resuming.

    @property
    def questions(self) -> QuestionNetwork:
        """What the network is asked."""
        return self._questions

    @property
    @locked
    def answers(self) -> Floats:
        """A copy of the latest answer to each question. All are 0 when an episode opens."""
        return self._memory.answers.copy()

    @property
    @locked
    def weights(self) -> Floats:
        """A read-only copy of the weights, whose first axis is the node."""
        weights = self._learned["weights"].copy()
        weights.flags.writeable = False
        return weights

    @property
    def updates(self) -> int:
        """How many times any one node's weights have been updated: the paper's measure of cost."""
        return int(self._memory.counts[UPDATES])

    @locked
    def start(self) -> None:
        """Open an episode. Answers and history are cleared, and all traces end."""
        self._memory.counts[IN_EPISODE] = 0
        self._memory.answers[:] = 0

    @locked
    def step(
        self, action: int | str | None, observation: ArrayLike, *, learn: bool = True
    ) -> Floats:
        """Learn from one step, and return the answers after it.

        Args:
            action: The action taken, by number or name. A world without actions passes 0 or None.
            observation: What the action produced: a symbol by number or name, or a vector of bits.
            learn: False leaves the weights as they are. Answers and traces still advance.
        """
        taken, seen = self._questions._experience(action, observation, block=False)
        answers = np.empty((1, len(self._questions)))
        self._advance(Steps(taken, seen, np.zeros(1, bool), mask("learn", learn, 1)), answers)
        return answers.reshape(-1)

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
            observations: Shape `(T,)`, or `(T, n_bits)`.
            starts: A mask of the steps that `start` comes before.
            learn: False leaves the weights as they are. It may be a mask of the steps.

        Returns:
            The answers after each step, of shape `(T, len(questions))`.
        """
        taken, seen = self._questions._experience(actions, observations, block=True)
        opens = mask("starts", False if starts is None else starts, len(taken))
        steps = Steps(taken, seen, opens, mask("learn", learn, len(taken)))
        answers = np.empty((len(taken), len(self._questions)))
        for first in range(0, len(taken), self._steps_per_call):
            piece = slice(first, first + self._steps_per_call)
            self._advance(steps.part(piece), answers[piece])
        return answers

    def _advance(self, steps: Steps, answers: Floats) -> None:
        """Run the kernel, which fills in the answers."""
        raise NotImplementedError

    def _reserve(self, numbers_per_node: int, work_per_node: int) -> None:
        """Allocate the memory, or refuse a network that would be too large.

        Args:
            numbers_per_node: How many float64 numbers the subclass will allocate for each node.
            work_per_node: About how many multiplications a step takes for each node.
        """
        n_questions = len(self._questions)
        size = 8 * n_questions * (numbers_per_node + 5 * memory.count_rows(self._lookahead))
        if size > MAX_BYTES:
            gib = min(size, 10**300) / 2**30
            raise InputError(
                f"a {type(self).__name__} of {n_questions:,} questions with history "
                f"{self._history} needs {gib:{',.1f' if gib < 1e9 else '.1e'}} GiB of memory, past "
                f"the limit of {MAX_BYTES // 2**30} GiB; ask fewer questions or keep less history"
            )
        self._memory = memory.empty_memory(self._wiring, self._lookahead, self._history)
        self._steps_per_call = max(1, _WORK_PER_CALL // (n_questions * (work_per_node + 50)))

    def _settings(self) -> dict[str, Any]:
        """The constructor's keyword arguments, resolved."""
        return {"lam": self._lam, "lookahead": self._lookahead, "history": self._history}

    def _state(self) -> State:
        return {
            "questions": self._questions._state(),
            "settings": self._settings(),
            "source": self._source,
            "memory": memory.memory_state(self._memory),
            "learned": self._learned,
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        questions = QuestionNetwork._restore(state.section("questions"))
        try:
            network = cls(questions, **state.value("settings", dict))
        except TypeError as error:
            raise InputError(f"its settings do not fit a {cls.__name__} ({error})") from error
        network._source = state.value("source", dict)
        stored = state.section("memory")
        memory.load_memory(network._memory, stored, network._wiring, network._history)
        learned = state.section("learned")
        for name, array in network._learned.items():
            array[...] = learned.array(name, array.shape, low=-_MAX_STORED, high=_MAX_STORED)
        return network
