"""What a network remembers of the last few steps: its inputs, and its predictions' traces.

The input x_t has a dense part, the answers y_{t−1}, and a binary part, whose active entries are
its cues. Cue 0 is the bias. After it comes one cue for each action-observation pair, then one for
each sequence of two pairs, and so on as far back as the history goes. Each bit of a vector of
bits has cues of its own.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper
from nexting.errors import InputError
from nexting.networks.wiring import ANY, OBSERVATION, Wiring

NO_CUE = -1  # The episode is too young to have a history of this length.
STEPS, UPDATES, TRACES, IN_EPISODE = range(4)  # Places in `Memory.counts`.


class Steps(NamedTuple):
    """Checked experience. An observation is a row of channels."""

    actions: Ints
    observations: Ints
    starts: Bools
    learn: Bools


class Memory(NamedTuple):
    """The tables `actions`, `cues` and `previous` keep step k in row `row(memory, k)`.

    Attributes:
        answers: The latest answers.
        actions: The action that led to step k.
        cues: The cues of x_k: the bias, then each channel's for each length of history.
        previous: The dense part of x_k, y_{k−1}.
        traces: Figure 3's Traces, oldest first. For the prediction that node i made at step k, a
            row holds i, k, and the ancestor of i that now stands for that prediction.
        counts: Steps taken, updates made, traces in use, and whether an episode is open.
    """

    answers: Floats
    actions: Ints
    cues: Ints
    previous: Floats
    traces: Ints
    counts: Ints


def count_cues(wiring: Wiring, length: int) -> int:
    """How many cues there are for the sequences of up to `length` pairs, with the bias."""
    pairs = wiring.n_actions * wiring.n_values
    return 1 + wiring.n_channels * sum(int(pairs**power) for power in range(1, length + 1))


def count_rows(lookahead: int) -> int:
    """The least power of two above the lookahead, so that finding a row takes no division."""
    return 1 << lookahead.bit_length()


def empty_memory(wiring: Wiring, lookahead: int, history: int) -> Memory:
    """The memory before any step."""
    n_questions, rows = len(wiring.parent), count_rows(lookahead)
    return Memory(
        answers=np.zeros(n_questions),
        actions=np.zeros(rows, np.int64),
        cues=np.tile(_cue_ranges(wiring, history)[0], (rows, 1)),
        previous=np.zeros((rows, n_questions)),
        traces=np.zeros((lookahead * n_questions, 3), np.int64),
        counts=np.zeros(4, np.int64),
    )


@helper
def row(memory: Memory, step: int) -> np.uint64:
    """Where a recent step is kept. An unsigned index needs no test for counting from the end."""
    return np.uint64(step & (len(memory.actions) - 1))


@helper
def remember(memory: Memory, wiring: Wiring, steps: Steps, place: int) -> bool:
    """Keep x_t = x(a, o, y_{t−1}) for one of the steps. Return whether it opens an episode."""
    opens = bool(steps.starts[place] or not memory.counts[IN_EPISODE])
    now, before = row(memory, memory.counts[STEPS]), row(memory, memory.counts[STEPS] - 1)
    memory.counts[IN_EPISODE] = 1
    memory.actions[now] = steps.actions[place]
    for i in range(len(memory.answers)):
        memory.previous[now, i] = 0.0 if opens else memory.answers[i]

    # A sequence is last step's sequence and one more pair, so cues are numbered like a heap.
    n_channels, n_pairs = wiring.n_channels, wiring.n_actions * wiring.n_values
    for channel in range(n_channels):
        pair = steps.actions[place] * wiring.n_values + steps.observations[place, channel]
        memory.cues[now, 1 + channel] = 1 + channel * n_pairs + pair
        slot = 1 + channel + n_channels
        while slot < memory.cues.shape[1]:
            shorter = memory.cues[before, slot - n_channels]
            longer = 1 + (n_channels + shorter - 1) * n_pairs + pair
            memory.cues[now, slot] = NO_CUE if opens or shorter == NO_CUE else longer
            slot += n_channels
    return opens


@helper
def keep_trace(memory: Memory, kept: int, i: int, k: int, ancestor: int) -> int:
    """Add a trace to Figure 3's newTraces, of which there are `kept`. Return their new number."""
    memory.traces[kept, 0], memory.traces[kept, 1], memory.traces[kept, 2] = i, k, ancestor
    return kept + 1


@helper
def finish_step(memory: Memory, kept: int, answers: Floats) -> None:
    """Open a trace for each of this step's predictions, and copy them into `answers`."""
    t = memory.counts[STEPS]
    for i in range(len(answers)):
        kept = keep_trace(memory, kept, i, t, i)
        answers[i] = memory.answers[i]
    memory.counts[TRACES], memory.counts[STEPS] = kept, t + 1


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


def stored_memory(memory: Memory) -> State:
    """The memory as a checkpoint holds it."""
    return memory._asdict() | {"traces": memory.traces[: memory.counts[TRACES]]}


def recall_memory(memory: Memory, state: Section, wiring: Wiring, history: int) -> None:
    """Fill an empty memory from a checkpoint, if a kernel can safely follow what that holds."""
    highs = {"answers": 1, "previous": 1, "actions": wiring.n_actions - 1, "counts": 2**62}
    for name, high in highs.items():
        table = getattr(memory, name)
        table[...] = state.array(name, table.shape, table.dtype, low=0, high=high)

    cues = state.array("cues", memory.cues.shape, np.int64)
    first, beyond = _cue_ranges(wiring, history)
    if not np.where(cues == NO_CUE, first > 1, (first <= cues) & (cues < beyond)).all():
        raise InputError("its cues do not fit its questions and history")
    memory.cues[...] = cues

    traces = state.array("traces", (int(memory.counts[TRACES]), 3), np.int64, low=0)
    n_questions, ages = len(memory.answers), memory.counts[STEPS] - traces[:, 1]
    in_reach = (ages >= 1) & (ages <= len(memory.traces) // n_questions)
    distinct = len(np.unique(traces[:, :2], axis=0)) == len(traces)
    if not (distinct and in_reach.all() and (traces[:, ::2] < n_questions).all()):
        raise InputError("its traces do not fit its questions and lookahead")
    memory.traces[: len(traces)] = traces


def _cue_ranges(wiring: Wiring, history: int) -> tuple[Ints, Ints]:
    """For each column of `Memory.cues`, the first cue that it can hold and one past the last."""
    edges = np.array([0, *(count_cues(wiring, length) for length in range(history + 2))])
    columns = [1] + [wiring.n_channels] * (history + 1)
    return np.repeat(edges[:-1], columns), np.repeat(edges[1:], columns)
