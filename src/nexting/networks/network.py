"""What both kinds of TD network share: a memory of the last steps, checked input, and checkpoints.

The input x_t has a dense part, the answers y_{t−1}, and a binary part, which is stored as the
indices of its ones. Index 0 is the bias. Then comes an index for each action-observation pair, then
one for each sequence of two pairs, and so on as far back as the history goes. Each bit of a vector
of bits has indices of its own.

Figure and equation numbers are those of Tanner and Sutton (2005).
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Saveable, Section, State
from nexting.compiled import helper
from nexting.errors import InputError
from nexting.locks import locked
from nexting.networks.questions import ANY, OBSERVATION, QuestionNetwork, Wiring
from nexting.networks.symbols import Steps, mask

NO_INPUT = -1  # In place of an index, where the episode is shorter than that length of history.

# The entries of `Memory.counts`.
STEPS = 0
UPDATES = 1
TRACES = 2  # How many rows of `Memory.traces` are in use.
IN_EPISODE = 3  # 1 if an episode is open.

# The columns of `Memory.traces`.
NODE = 0  # i, the node that made the prediction.
STEP = 1  # k, the step at which it did.
ANCESTOR = 2  # The ancestor of i whose latest answer estimates the same outcome.


class Memory(NamedTuple):
    """The tables `actions`, `ones` and `previous` keep step k in row `row(memory, k)`.

    Attributes:
        answers: The latest answers.
        actions: The action that led to step k.
        ones: The indices of the ones in x_k: the bias, then one for each length of history and
            each channel.
        previous: The dense part of x_k, y_{k−1}.
        traces: Figure 3's Traces, oldest first: a row for each prediction that is still learning.
        counts: Four counters, named above.
    """

    answers: Floats
    actions: Ints
    ones: Ints
    previous: Floats
    traces: Ints
    counts: Ints


def count_binary_inputs(wiring: Wiring, length: int) -> int:
    """How many binary inputs there are for the sequences of up to `length` pairs, with the bias."""
    pairs = wiring.n_actions * wiring.n_values
    return 1 + wiring.n_channels * sum(int(pairs**power) for power in range(1, length + 1))


def count_rows(lookahead: int) -> int:
    """The least power of two above the lookahead, so that finding a row takes no division."""
    return 1 << lookahead.bit_length()


def empty_memory(wiring: Wiring, lookahead: int, history: int) -> Memory:
    """The memory before any step."""
    n_questions = len(wiring.parent)
    rows = count_rows(lookahead)
    first_indices, _ = _index_ranges(wiring, history)
    return Memory(
        answers=np.zeros(n_questions),
        actions=np.zeros(rows, np.int64),
        ones=np.tile(first_indices, (rows, 1)),
        previous=np.zeros((rows, n_questions)),
        traces=np.zeros((lookahead * n_questions, 3), np.int64),
        counts=np.zeros(4, np.int64),
    )


@helper
def row(memory: Memory, step: int) -> np.uint64:
    """Where a recent step is kept. An unsigned index needs no test for counting from the end."""
    return np.uint64(step & (len(memory.actions) - 1))


@helper
def store_input(memory: Memory, wiring: Wiring, steps: Steps, index: int) -> bool:
    """Keep x_t = x(a, o, y_{t−1}) for one of the steps. Return whether it opens an episode."""
    opens = bool(steps.starts[index] or not memory.counts[IN_EPISODE])
    now = row(memory, memory.counts[STEPS])
    before = row(memory, memory.counts[STEPS] - 1)
    memory.counts[IN_EPISODE] = 1
    memory.actions[now] = steps.actions[index]
    for i in range(len(memory.answers)):
        memory.previous[now, i] = 0.0 if opens else memory.answers[i]

    # A sequence is the last step's sequence and one more pair. So the indices form a heap, in which
    # each sequence has a child for each pair.
    n_channels = wiring.n_channels
    n_pairs = wiring.n_actions * wiring.n_values
    for channel in range(n_channels):
        pair = steps.actions[index] * wiring.n_values + steps.observations[index, channel]
        memory.ones[now, 1 + channel] = 1 + channel * n_pairs + pair
        slot = 1 + channel + n_channels
        while slot < memory.ones.shape[1]:
            shorter = memory.ones[before, slot - n_channels]
            longer = 1 + (n_channels + shorter - 1) * n_pairs + pair
            memory.ones[now, slot] = NO_INPUT if opens or shorter == NO_INPUT else longer
            slot += n_channels
    return opens


@helper
def keep_trace(memory: Memory, kept: int, i: int, k: int, ancestor: int) -> int:
    """Add a trace to Figure 3's newTraces, of which there are `kept`. Return their new number."""
    memory.traces[kept, NODE] = i
    memory.traces[kept, STEP] = k
    memory.traces[kept, ANCESTOR] = ancestor
    return kept + 1


@helper
def finish_step(memory: Memory, kept: int, answers: Floats) -> None:
    """Open a trace for each of this step's predictions, and copy them into `answers`."""
    t = memory.counts[STEPS]
    for i in range(len(answers)):
        kept = keep_trace(memory, kept, i, t, i)
        answers[i] = memory.answers[i]
    memory.counts[TRACES] = kept
    memory.counts[STEPS] = t + 1


@helper
def condition_met(wiring: Wiring, node: int, action: int) -> bool:
    """Figure 3's checkCondition."""
    return bool(wiring.action[node] == action or wiring.action[node] == ANY)


@helper
def target(wiring: Wiring, node: int, answers: Floats, observation: Ints) -> float:
    """Equation 3: the new answer of the node's parent, or the observation itself."""
    if wiring.parent[node] == OBSERVATION:
        return 1.0 if observation[wiring.channel[node]] == wiring.value[node] else 0.0
    return float(answers[wiring.parent[node]])


@helper
def logistic(s: float) -> float:
    """σ(s) = 1 / (1 + e^−s)."""
    return float(1.0 / (1.0 + np.exp(-s)))


def memory_state(memory: Memory) -> State:
    """What a checkpoint stores. Its name for `ones` is "cues"."""
    return {
        "answers": memory.answers,
        "actions": memory.actions,
        "cues": memory.ones,
        "previous": memory.previous,
        "traces": memory.traces[: memory.counts[TRACES]],
        "counts": memory.counts,
    }


def load_memory(memory: Memory, state: Section, wiring: Wiring, history: int) -> None:
    """Fill an empty memory from a checkpoint, if a kernel can safely follow what that holds."""
    highs = {"answers": 1, "previous": 1, "actions": wiring.n_actions - 1, "counts": 2**62}
    for name, high in highs.items():
        table = getattr(memory, name)
        table[...] = state.array(name, table.shape, table.dtype, low=0, high=high)

    ones = state.array("cues", memory.ones.shape, np.int64)
    first, stop = _index_ranges(wiring, history)
    if not np.where(ones == NO_INPUT, first > 1, (first <= ones) & (ones < stop)).all():
        raise InputError("its inputs do not fit its questions and history")
    memory.ones[...] = ones

    traces = state.array("traces", (int(memory.counts[TRACES]), 3), np.int64, low=0)
    n_questions = len(memory.answers)
    ages = memory.counts[STEPS] - traces[:, STEP]
    are_recent = ((ages >= 1) & (ages <= len(memory.traces) // n_questions)).all()
    are_distinct = len(np.unique(traces[:, [NODE, STEP]], axis=0)) == len(traces)
    if not (are_recent and are_distinct and (traces[:, [NODE, ANCESTOR]] < n_questions).all()):
        raise InputError("its traces do not fit its questions and lookahead")
    memory.traces[: len(traces)] = traces


def _index_ranges(wiring: Wiring, history: int) -> tuple[Ints, Ints]:
    """For each column of `Memory.ones`, the first index that it can hold and one past the last."""
    edges = np.array([0, *(count_binary_inputs(wiring, length) for length in range(history + 2))])
    columns = [1] + [wiring.n_channels] * (history + 1)
    return np.repeat(edges[:-1], columns), np.repeat(edges[1:], columns)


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
        size = 8 * n_questions * (numbers_per_node + 5 * count_rows(self._lookahead))
        if size > MAX_BYTES:
            gib = min(size, 10**300) / 2**30
            raise InputError(
                f"a {type(self).__name__} of {n_questions:,} questions with history "
                f"{self._history} needs {gib:{',.1f' if gib < 1e9 else '.1e'}} GiB of memory, past "
                f"the limit of {MAX_BYTES // 2**30} GiB; ask fewer questions or keep less history"
            )
        self._memory = empty_memory(self._wiring, self._lookahead, self._history)
        self._steps_per_call = max(1, _WORK_PER_CALL // (n_questions * (work_per_node + 50)))

    def _settings(self) -> dict[str, Any]:
        """The constructor's keyword arguments, resolved."""
        return {"lam": self._lam, "lookahead": self._lookahead, "history": self._history}

    def _state(self) -> State:
        return {
            "questions": self._questions._state(),
            "settings": self._settings(),
            "source": self._source,
            "memory": memory_state(self._memory),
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
        load_memory(network._memory, stored, network._wiring, network._history)
        learned = state.section("learned")
        for name, array in network._learned.items():
            array[...] = learned.array(name, array.shape, low=-_MAX_STORED, high=_MAX_STORED)
        return network
