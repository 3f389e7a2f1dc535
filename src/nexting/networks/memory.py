"""What a network remembers of the last few steps: its inputs, and its predictions' traces.

The input x_t has a dense part, the answers y_{t−1}, and a binary part, which is stored as the
indices of its ones. Index 0 is the bias. Then comes an index for each action-observation pair, then
one for each sequence of two pairs, and so on as far back as the history goes. Each bit of a vector
of bits has indices of its own.

Figure and equation numbers are those of Tanner and Sutton (2005).
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper
from nexting.errors import InputError
from nexting.networks.symbols import Steps
from nexting.networks.wiring import ANY, OBSERVATION, Wiring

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
