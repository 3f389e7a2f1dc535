"""What both kinds of TD network share: a memory of the last steps, checked input, and checkpoints.

The input x_t has a dense part, the answers y_{t−1}, and a binary part, which is stored as the
indices of its ones. Index 0 is the bias. Then comes an index for each action-observation pair, then
one for each sequence of two pairs, and so on as far back as the history goes. Each bit of a vector
of bits has indices of its own.

Figure and equation numbers are those of Tanner and Sutton (2005).
"""

from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Saveable, Section, State
from nexting.checks import Kind
from nexting.compiled import helper
from nexting.errors import InputError
from nexting.locks import locked
from nexting.networks.questions import OBSERVATION, QuestionNetwork, Wiring
from nexting.networks.symbols import Steps
from nexting.state import Records, between, records, restore, stored

MAX_BYTES = 2**30
MAX_HISTORY = 64
OPTION_LOOKAHEAD = 12  # Steps. An option may last for ever, so its traces must be ended.
NO_INPUT = -1  # In place of an index, where the episode is shorter than that length of history.

WEIGHT = between(-1e50, 1e50, float)  # Products of such numbers stay finite.

_CHANCE = between(0, 1, float)
_WORK_PER_CALL = 2 * 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.


class Memory(NamedTuple):
    """The tables `actions`, `ones` and `previous` keep step k in row `row(memory, k)`.

    Attributes:
        answers: The latest answers.
        actions: The action that led to step k.
        ones: The indices of the ones in x_k: the bias, then one for each length of history and
            each channel.
        previous: The dense part of x_k, y_{k−1}.
        traces: Figure 3's Traces, oldest first. A trace is the prediction of `node` i at `step` k,
            which is still learning. The latest answer of its `ancestor` estimates the same outcome.
            Where an option may or may not have stopped, a prediction has a trace for each ancestor
            that it may have reached, with the `chance` of that.
        new_traces: Figure 3's newTraces.
        counts: One record: the `steps` and `updates` so far, how many `traces` are in use, and
            whether it is `in_episode`.
    """

    answers: Floats
    actions: Ints
    ones: Ints
    previous: Floats
    traces: Records
    new_traces: Records
    counts: Records


def count_binary_inputs(wiring: Wiring, length: int) -> int:
    """How many binary inputs there are for the sequences of up to `length` pairs, with the bias."""
    pairs = wiring.n_actions * wiring.n_values
    return 1 + wiring.n_channels * sum(int(pairs**power) for power in range(1, length + 1))


def count_rows(lookahead: int) -> int:
    """The least power of two above the lookahead, so that finding a row takes no division."""
    return 1 << lookahead.bit_length()


@helper
def row(memory: Memory, step: int) -> np.uint64:
    """Where a recent step is kept. An unsigned index needs no test for counting from the end."""
    return np.uint64(step & (len(memory.actions) - 1))


@helper
def store_input(memory: Memory, wiring: Wiring, steps: Steps, index: int) -> bool:
    """Keep x_t = x(a, o, y_{t−1}) for one of the steps. Return whether it opens an episode."""
    opens = bool(steps.starts[index] or not memory.counts[0].in_episode)
    now = row(memory, memory.counts[0].steps)
    before = row(memory, memory.counts[0].steps - 1)
    memory.counts[0].in_episode = True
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
def keep_trace(memory: Memory, kept: int, wiring: Wiring, trace: Any, gamma: float) -> int:
    """Add a trace to newTraces, of which there are `kept`. Return their new number.

    With the chance γ it stays at its ancestor. Otherwise it climbs to that node's parent.
    """
    if gamma > 0:
        kept = _add_trace(memory, kept, trace, trace.ancestor, trace.chance * gamma)
    parent = wiring.parent[trace.ancestor]
    if gamma < 1 and parent != OBSERVATION:
        kept = _add_trace(memory, kept, trace, parent, trace.chance * (1 - gamma))
    return kept


@helper
def _add_trace(memory: Memory, kept: int, trace: Any, ancestor: int, chance: float) -> int:
    """One prediction's traces are in the order of its ancestors, so only the last can be equal."""
    if kept > 0:
        last = memory.new_traces[kept - 1]
        if is_same_prediction(last, trace) and last.ancestor == ancestor:
            last.chance = min(last.chance + chance, 1.0)
            return kept
    if kept == len(memory.new_traces):  # Only a damaged checkpoint has so many.
        return kept
    _set_trace(memory.new_traces[kept], trace.node, trace.step, ancestor, chance)
    return kept + 1


@helper
def is_same_prediction(trace: Any, other: Any) -> bool:
    """Whether two traces belong to one prediction."""
    return bool(trace.node == other.node and trace.step == other.step)


@helper
def _set_trace(trace: Any, node: int, step: int, ancestor: int, chance: float) -> None:
    trace.node = node
    trace.step = step
    trace.ancestor = ancestor
    trace.chance = chance


@helper
def finish_step(memory: Memory, kept: int, answers: Floats) -> None:
    """Traces ← newTraces, and one for each of this step's predictions, which go into `answers`."""
    counts = memory.counts[0]
    for j in range(kept):
        trace = memory.new_traces[j]
        _set_trace(memory.traces[j], trace.node, trace.step, trace.ancestor, trace.chance)
    for i in range(len(answers)):
        _set_trace(memory.traces[kept + i], i, counts.steps, i, 1.0)
        answers[i] = memory.answers[i]
    counts.traces = kept + len(answers)
    counts.steps += 1


@helper
def logistic(s: float) -> float:
    """σ(s) = 1 / (1 + e^−s)."""
    return float(1.0 / (1.0 + np.exp(-s)))


def _index_ranges(wiring: Wiring, history: int) -> tuple[Ints, Ints]:
    """For each column of `Memory.ones`, the first index that it can hold and one past the last."""
    edges = np.array([0, *(count_binary_inputs(wiring, length) for length in range(history + 2))])
    columns = [1] + [wiring.n_channels] * (history + 1)
    return np.repeat(edges[:-1], columns), np.repeat(edges[1:], columns)


def resolved_lookahead(questions: QuestionNetwork, lam: float, given: int | None) -> int:
    """How many targets a trace can have."""
    wanted = max(questions.depth, OPTION_LOOKAHEAD) if given is None else given
    wanted = checks.whole_number("lookahead", wanted, 1)
    if lam == 0:  # Every later target has the weight 0.
        return 1
    return wanted if questions._has_options else min(wanted, questions.depth)


class Network(Saveable):
    """A question network with a learner that answers it. A subclass has the update rule."""

    _learned: Any  # A named tuple of arrays, with the `weights`.

    def __init__(
        self, questions: QuestionNetwork, lam: float, lookahead: int | None, history: int
    ) -> None:
        checks.instance("questions", questions, QuestionNetwork)
        self._questions = questions
        self._wiring = questions._wiring
        self._lam = checks.number("lam", lam, 0, 1)
        self._history = checks.whole_number("history", history, 0, MAX_HISTORY)
        self._lookahead = resolved_lookahead(questions, self._lam, lookahead)
        self._source: State = {}  # Where the command's steps came from, for resuming.

    @property
    def questions(self) -> QuestionNetwork:
        """What the network is asked."""
        return self._questions

    @property
    @locked
    def answers(self) -> Floats:
        """A copy of the latest answer to each question. All are 0 when an episode opens."""
        return self._memory.answers.astype(float)

    @property
    @locked
    def weights(self) -> Floats:
        """A read-only copy of the weights, whose first axis is the node."""
        weights: Floats = self._learned.weights.astype(float)
        weights.flags.writeable = False
        return weights

    @property
    def updates(self) -> int:
        """How many times any one node's weights have been updated: the paper's measure of cost."""
        return int(self._memory.counts["updates"][0])

    @locked
    def start(self) -> None:
        """Open an episode. Answers and history are cleared, and all traces end."""
        self._memory.counts["in_episode"] = False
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
        steps = self._questions._steps(action, observation, learn=learn, block=False)
        answers = np.empty((1, len(self._questions)))
        self._advance(steps, answers)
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
        steps = self._questions._steps(actions, observations, starts, learn)
        answers = np.empty((len(steps.actions), len(self._questions)))
        for first in range(0, len(answers), self._steps_per_call):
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
            work_per_node: About how many multiplications a step takes for each node, traces apart.
        """
        n_questions = len(self._questions)
        n_rows = count_rows(self._lookahead)
        # A prediction has one trace, or where it stops by chance one for each ancestor in reach.
        stops_by_chance = ((self._wiring.gamma > 0) & (self._wiring.gamma < 1)).any()
        in_reach = np.minimum(self._questions._depths, min(self._lookahead, n_questions))
        n_traces = self._lookahead * (int(in_reach.sum()) if stops_by_chance else n_questions)
        size = 8 * (n_questions * (numbers_per_node + 2 * n_rows) + 8 * n_traces)
        if size > MAX_BYTES:
            gib = min(size, 10**300) / 2**30
            raise InputError(
                f"a {type(self).__name__} of {n_questions:,} questions with lookahead "
                f"{self._lookahead:,} and history {self._history} needs "
                f"{gib:{',.1f' if gib < 1e9 else '.1e'}} GiB of memory, past the limit of "
                f"{MAX_BYTES // 2**30} GiB; ask fewer questions, or lower one of the other two"
            )
        node = between(0, n_questions - 1)
        trace = {"node": node, "step": np.int64, "ancestor": node, "chance": _CHANCE}
        first_indices, _ = _index_ranges(self._wiring, self._history)
        self._memory = Memory(
            answers=np.zeros(n_questions, _CHANCE),
            actions=np.zeros(n_rows, between(0, self._wiring.n_actions - 1)),
            ones=np.tile(first_indices, (n_rows, 1)).astype(between(NO_INPUT, MAX_BYTES)),
            previous=np.zeros((n_rows, n_questions), _CHANCE),
            traces=records(n_traces, **trace),
            new_traces=records(n_traces - n_questions, **trace),
            counts=records(
                1, steps=np.int64, updates=np.int64, traces=between(0, n_traces), in_episode=bool
            ),
        )
        self._decay: Floats = self._lam ** np.arange(self._lookahead, dtype=np.float64)
        work = n_questions * (work_per_node + 50) + n_traces * (
            n_questions + self._wiring.n_channels
        )
        self._steps_per_call = max(1, _WORK_PER_CALL // work)

    def _settings(self) -> dict[str, Any]:
        """The constructor's keyword arguments, resolved."""
        return {"lam": self._lam, "lookahead": self._lookahead, "history": self._history}

    def _arrays(self) -> dict[str, Any]:
        """All that changes from one step to the next."""
        return {"memory": self._memory._asdict() | {"new_traces": None}, "learned": self._learned}

    def _state(self) -> State:
        made_from = {"questions": self._questions._state(), "settings": self._settings()}
        return {**made_from, "source": self._source, **stored(self._arrays())}

    @classmethod
    def _restore(cls, state: Section) -> Self:
        network = from_settings(cls, state, QuestionNetwork._restore(state.section("questions")))
        restore(network._arrays(), state)
        network._check_restored()
        return network

    def _check_restored(self) -> None:
        """Refuse a state that a kernel could not safely follow."""
        ones = self._memory.ones
        first, stop = _index_ranges(self._wiring, self._history)
        if not np.where(ones == NO_INPUT, first > 1, (first <= ones) & (ones < stop)).all():
            raise InputError("its inputs do not fit its questions and history")
        counts = self._memory.counts[0]
        ages = counts["steps"] - self._memory.traces["step"][: counts["traces"]]
        if ((ages < 1) | (ages > self._lookahead)).any():
            raise InputError("its traces do not fit its lookahead")


def from_settings(kind: type[Kind], state: Section, *arguments: Any) -> Kind:
    """A new network of any kind, with the settings and the source of steps of a checkpoint."""
    try:
        network: Any = kind(*arguments, **state.value("settings", dict))
    except TypeError as error:
        raise InputError(f"its settings do not fit a {kind.__name__} ({error})") from error
    network._source = state.value("source", dict)
    return cast(Kind, network)
