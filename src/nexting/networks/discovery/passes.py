"""Scaled forward-backward over a window of steps, in float32 vectors.

Rabiner (1989), https://doi.org/10.1109/5.18626, with a transition matrix T_a for each action.
Step t has the action a, and e is the column of the emissions for its symbol. With ⊙ for the product
entry by entry:

    forward    v_t = (b_{t−1} T_a) ⊙ e;   c_t = Σ v_t;   b_t = v_t / c_t;   ln Z = Σ ln c_t
    backward   g_t = e ⊙ β_t / c_t;   β_{t−1} = T_a g_t;   β = 1 at the end of an episode
    counts     transitions[a] += T_a ⊙ (b_{t−1}ᵀ g_t);   emissions[a, :, o] += b_t ⊙ β_t

A row of S numbers is padded with zeros to a whole number of vectors, and a matrix to a multiple of
four rows.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from nexting.arrays import Ints, aligned_empty
from nexting.checkpoint import Section
from nexting.compiled import helper, kernel
from nexting.networks.discovery.model import MIN_WEIGHT, Tables
from nexting.vectors import (
    SINGLE_LINE,
    Singles,
    filled_line,
    load_line,
    multiply_add,
    padded,
    repeat_line,
    store,
    total,
)

# What is known of the hidden state just before a step.
STARTS_EPISODE = 0  # It is drawn from the start distribution.
AFTER_GAP = 1  # Nothing: the step before was dropped, or was taken without learning.
CONTINUES = 2  # It is the state that the step before reached.


class Window(NamedTuple):
    """Consecutive steps, oldest first. Each field has shape `(T,)`.

    Attributes:
        actions: The action taken.
        observations: The symbol that it produced.
        links: `STARTS_EPISODE`, `AFTER_GAP` or `CONTINUES`. The first is never `CONTINUES`.
    """

    actions: Ints
    observations: Ints
    links: Ints

    @property
    def n_steps(self) -> int:
        """How many steps it holds."""
        return len(self.actions)

    def part(self, first: int, stop: int | None = None) -> "Window":
        """A copy of the steps from `first` up to `stop`."""
        part = Window._make(column[first:stop].copy() for column in self)
        part.links[:1] = np.minimum(part.links[:1], AFTER_GAP)
        return part

    @classmethod
    def from_state(cls, state: Section, n_actions: int, n_observations: int) -> "Window":
        """The steps in a checkpoint, if a kernel can safely follow them."""
        actions = state.array("actions", (None,), np.int64, low=0, high=n_actions - 1)
        shape = actions.shape
        observations = state.array("observations", shape, np.int64, low=0, high=n_observations - 1)
        links = state.array("links", shape, np.int64, low=0, high=CONTINUES)
        return cls(actions, observations, links).part(0)


Result = TypeVar("Result")

Pausable: TypeAlias = Generator[float, None, Result]
"""A long computation that can be paused. After each short piece it yields the work done.

Work is counted from the sizes of the arrays, never from a clock, so a pause comes at the same
place on every run. Its unit is about a microsecond on a current processor.
"""

_ROWS_AT_ONCE = 4
_CALL_WORK = 12.0  # For Python to make a kernel call, and what goes with it.
_ENTRY_WORK = 0.002  # For packing a weight.
_STEP_WORK = 0.015  # For a step in one direction, whatever the size of the model.
_VECTOR_WORK = 0.0007  # For one multiplication of vectors.
_SMALLEST_PRODUCT = 1e-200  # Of the c_t, before its logarithm is taken.


class Packed(NamedTuple):
    """A model's weights, and the sums that become its counts, in the layout for vectors.

    Attributes:
        transitions: `[action, state left, state reached]`.
        transposed: `[action, state reached, state left]`.
        emissions: `[action or 0, symbol, state]`.
        first_beliefs: `[link, state]`: the belief before a step that does not continue another.
        transition_sums: Σ b_{t−1}ᵀ g_t, shaped as `transitions`.
        emission_sums: Σ b_t ⊙ β_t, shaped as `emissions`.
        start_sums: `[state]`: Σ β before the first step of each episode.
        beta: `[state]`: β_t.
    """

    transitions: Singles
    transposed: Singles
    emissions: Singles
    first_beliefs: Singles
    transition_sums: Singles
    emission_sums: Singles
    start_sums: Singles
    beta: Singles


class Messages(NamedTuple):
    """What the last pass found for each step.

    Attributes:
        forward: v, `[step, state]`.
        totals: c, `[step]`.
        backward: g, `[step, state]`.
    """

    forward: Singles
    totals: Singles
    backward: Singles


class _Layout(NamedTuple):
    """The arrays for models of one padded size, and the work of each half of a pass."""

    packed: Packed
    messages: Messages
    forward_work: float
    backward_work: float


class Passes:
    """Makes passes over one window, with models of up to `max_states` states.

    Attributes:
        packed: The weights of the last pass.
        messages: What it found.
    """

    packed: Packed
    messages: Messages

    def __init__(self, window: Window, max_states: int) -> None:
        self.window = window
        self.max_states = max_states
        size = window.n_steps * padded(max_states, SINGLE_LINE)
        self._forward = aligned_empty((size,), np.float32)
        self._backward = aligned_empty((size,), np.float32)
        self._totals = np.empty(window.n_steps, np.float32)
        self._layouts: dict[tuple[int, ...], _Layout] = {}

    def over(self, first: int, stop: int | None = None) -> "Passes":
        """Passes over a part of the window."""
        return Passes(self.window.part(first, stop), self.max_states)

    def forward(self, weights: Tables) -> Pausable[float]:
        """The forward half of a pass, which gives ln Z."""
        layout = self._use_layout(weights)
        log_z = _forward(weights, self.window, self.packed, self.messages)
        yield layout.forward_work
        return log_z

    def run(self, weights: Tables, counts: Tables) -> Pausable[float]:
        """A whole pass. It fills in the expected counts, and gives ln Z."""
        layout = self._use_layout(weights)
        log_z = _forward(weights, self.window, self.packed, self.messages)
        yield layout.forward_work
        _backward(weights, self.window, self.packed, self.messages, counts)
        yield layout.backward_work
        return log_z

    def _use_layout(self, weights: Tables) -> _Layout:
        n_layers, n_states, _ = weights.emissions.shape
        key = (n_layers, padded(n_states, _ROWS_AT_ONCE))
        if key not in self._layouts:
            self._layouts[key] = self._new_layout(weights)
        layout = self._layouts[key]
        self.packed = layout.packed
        self.messages = layout.messages
        return layout

    def _new_layout(self, weights: Tables) -> _Layout:
        n_layers, n_states, n_observations = weights.emissions.shape
        n_rows = padded(n_states, _ROWS_AT_ONCE)
        width = padded(n_states, SINGLE_LINE)
        square = (len(weights.transitions), n_rows, width)
        columns = (n_layers, n_observations, width)
        shapes = [square, square, columns, (CONTINUES, width), square, columns, (width,), (width,)]
        n_steps = self.window.n_steps
        messages = Messages(
            forward=self._forward[: n_steps * width].reshape(-1, width),
            totals=self._totals,
            backward=self._backward[: n_steps * width].reshape(-1, width),
        )
        packing = _ENTRY_WORK * (math.prod(square) + math.prod(columns))
        either_half = _CALL_WORK + packing + _STEP_WORK * n_steps
        product = _VECTOR_WORK * n_steps * n_rows * width / SINGLE_LINE
        packed = Packed._make(_carve(shapes))
        return _Layout(packed, messages, either_half + product, either_half + 3 * product)


def _carve(shapes: list[tuple[int, ...]]) -> list[Singles]:
    """Arrays of these shapes, from one aligned allocation."""
    memory = aligned_empty((sum(map(math.prod, shapes)),), np.float32)
    arrays = []
    for shape in shapes:
        size = math.prod(shape)
        arrays.append(memory[:size].reshape(shape))
        memory = memory[size:]
    return arrays


@kernel
def _forward(weights: Tables, window: Window, packed: Packed, messages: Messages) -> float:
    """Fill in v and c, and return ln Z."""
    _pack(weights, packed)
    log_z = 0.0
    product = 1.0
    for t in range(len(window.actions)):
        before, scale = _belief_before(window, packed, messages, t)
        transitions = packed.transitions[np.uint64(window.actions[t])]
        emissions = packed.emissions[emission_index(packed, window, t)]
        sums = filled_line(before, 0.0)
        for first in range(0, len(before), SINGLE_LINE):
            scaled = load_line(emissions, first) * scale
            v = _times_matrix(before, transitions, first) * scaled
            store(messages.forward[t], first, v)
            sums = sums + v
        messages.totals[t] = total(sums)
        product *= messages.totals[t]
        if product < _SMALLEST_PRODUCT:
            log_z += math.log(product)
            product = 1.0
    return log_z + math.log(product)


@kernel
def _backward(
    weights: Tables, window: Window, packed: Packed, messages: Messages, counts: Tables
) -> None:
    """Fill in g and the expected counts, after `_forward`."""
    beta = packed.beta
    _fill(packed.transition_sums, 0.0)
    _fill(packed.emission_sums, 0.0)
    _fill(packed.start_sums, 0.0)
    _fill(beta, 1.0)
    for t in range(len(window.actions) - 1, -1, -1):
        action = np.uint64(window.actions[t])
        before, scale = _belief_before(window, packed, messages, t)
        emissions = packed.emissions[emission_index(packed, window, t)]
        emission_sums = packed.emission_sums[emission_index(packed, window, t)]
        g = messages.backward[np.uint64(t)]
        inverse_total = np.float32(1) / messages.totals[np.uint64(t)]
        for first in range(0, len(beta), SINGLE_LINE):
            scaled_beta = load_line(beta, first) * inverse_total
            store(g, first, load_line(emissions, first) * scaled_beta)
            v = load_line(messages.forward[np.uint64(t)], first)
            store(
                emission_sums, first, multiply_add(v, scaled_beta, load_line(emission_sums, first))
            )
        for first in range(0, len(beta), SINGLE_LINE):
            store(beta, first, _times_matrix(g, packed.transposed[action], first))
            scaled_g = load_line(g, first) * scale
            _add_outer_product(packed.transition_sums[action], before, scaled_g, first)
        if window.links[np.uint64(t)] != CONTINUES:
            if window.links[t] == STARTS_EPISODE:
                for i in range(len(beta)):
                    packed.start_sums[i] += beta[i]
            _fill(beta, 1.0)
    _unpack(weights, packed, counts)


@helper
def emission_index(packed: Packed, window: Window, t: int) -> tuple[np.uint64, np.uint64]:
    """The row of the packed emissions that step t uses. Unsigned indices are faster in Numba."""
    layer = window.actions[np.uint64(t)] if len(packed.emissions) > 1 else 0
    return np.uint64(layer), np.uint64(window.observations[np.uint64(t)])


@helper
def _belief_before(
    window: Window, packed: Packed, messages: Messages, t: int
) -> tuple[Singles, np.float32]:
    """b_{t−1}, as a row and the factor that normalises it."""
    link = window.links[np.uint64(t)]
    if link == CONTINUES:
        previous = np.uint64(t - 1)
        return messages.forward[previous], np.float32(1) / messages.totals[previous]
    return packed.first_beliefs[link], np.float32(1)


@helper
def _times_matrix(row: Singles, matrix: Singles, first: int) -> Any:
    """One vector of `row @ matrix`. Four separate sums let the processor work on four at once."""
    sum_0 = sum_1 = sum_2 = sum_3 = filled_line(row, 0.0)
    for group in range(len(matrix) // _ROWS_AT_ONCE):
        i = group * _ROWS_AT_ONCE
        sum_0 = _add_row(sum_0, row, matrix, np.uint64(i), first)
        sum_1 = _add_row(sum_1, row, matrix, np.uint64(i + 1), first)
        sum_2 = _add_row(sum_2, row, matrix, np.uint64(i + 2), first)
        sum_3 = _add_row(sum_3, row, matrix, np.uint64(i + 3), first)
    return (sum_0 + sum_1) + (sum_2 + sum_3)


@helper
def _add_row(sums: Any, row: Singles, matrix: Singles, i: np.uint64, first: int) -> Any:
    return multiply_add(repeat_line(row, i), load_line(matrix[i], first), sums)


@helper
def _add_outer_product(matrix: Singles, column: Singles, vector: Any, first: int) -> None:
    for i in range(len(matrix)):
        store(
            matrix[i],
            first,
            multiply_add(repeat_line(column, i), vector, load_line(matrix[i], first)),
        )


@helper
def _fill(array: Singles, value: float) -> None:
    for i in range(array.size):
        array.flat[i] = value


@helper
def _pack(weights: Tables, packed: Packed) -> None:
    n_layers, n_states, n_observations = weights.emissions.shape
    _fill(packed.transitions, 0.0)
    _fill(packed.transposed, 0.0)
    _fill(packed.emissions, 0.0)
    _fill(packed.first_beliefs, 0.0)
    for i in range(n_states):
        for action in range(len(weights.transitions)):
            for j in range(n_states):
                weight = max(weights.transitions[action, i, j], MIN_WEIGHT)
                packed.transitions[action, i, j] = weight
                packed.transposed[action, j, i] = weight
        for layer in range(n_layers):
            for symbol in range(n_observations):
                weight = max(weights.emissions[layer, i, symbol], MIN_WEIGHT)
                packed.emissions[layer, symbol, i] = weight
        packed.first_beliefs[STARTS_EPISODE, i] = weights.start[0, 0, i]
        packed.first_beliefs[AFTER_GAP, i] = 1 / n_states


@helper
def _unpack(weights: Tables, packed: Packed, counts: Tables) -> None:
    n_layers, n_states, n_observations = counts.emissions.shape
    for i in range(n_states):
        for action in range(len(counts.transitions)):
            for j in range(n_states):
                weight = np.float64(packed.transitions[action, i, j])
                counts.transitions[action, i, j] = weight * packed.transition_sums[action, i, j]
        for layer in range(n_layers):
            for symbol in range(n_observations):
                counts.emissions[layer, i, symbol] = packed.emission_sums[layer, symbol, i]
        counts.start[0, 0, i] = weights.start[0, 0, i] * packed.start_sums[i]
