"""A small neural network on the lag features, trained on recent examples drawn at random.

The features are standardised by running moments and clipped. Two ReLU layers follow, in each of
which unit 0 is the constant 1, and then one linear output. Labels are divided by their running
mean magnitude. With e a batch's errors and ē their running mean magnitude, the loss has the
gradient clip(e/ē, ±1): it is Huber's loss, scaled to the errors.

Every few examples it takes one step of AdamW. It predicts with a running average of its weights.

Loshchilov and Hutter (2019): https://arxiv.org/abs/1711.05101
"""

import math
from typing import NamedTuple

import numpy as np

from nexting.arrays import aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.prediction.models.full.examples import replaced_columns
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import (
    LANES,
    TILE_ROWS,
    Singles,
    if_less,
    load,
    multiply,
    square_root,
    store,
    total,
)
from nexting.state import Records, records

_FIRST_UNITS = 2 * LANES
_SECOND_UNITS = LANES
_REPLAY = 4096  # examples. The running moments have this memory too.
_CLIP = 6.0  # standard deviations
_BATCH = 32  # examples
_INTERVAL = 4  # examples from one step to the next
_STEP_SIZE = 0.003
_HALF_LIFE = 1000  # steps. The step size is `_STEP_SIZE / √(1 + steps / _HALF_LIFE)`,
_LAST_SLOWING = 4000  # steps. and after this many it stays the same.
_GRADIENT_DECAY = 0.9  # Adam's β₁
_SQUARE_DECAY = 0.999  # Adam's β₂
_EPSILON = 1e-6
_WEIGHT_DECAY = 0.1
_ERROR_MEMORY = 50  # steps
_AVERAGE_MEMORY = 50  # steps
_TINY = 1e-12  # Keeps a decaying number out of the subnormal range.

# The first axis of a layer.
_WEIGHTS = 0
_AVERAGE = 1
_MEAN_GRADIENT = 2
_MEAN_SQUARE = 3

# The rows of `moments`.
_MEAN = 0
_VARIANCE = 1
_SCALE = 2


class _Memory(NamedTuple):
    own: Records
    examples: Singles  # [example, feature], a ring
    labels: Singles  # [example]
    moments: Singles  # [3, feature]
    first: Singles  # [4, feature, unit]
    second: Singles  # [4, unit of the first layer, unit]
    output: Singles  # [4, 1, unit of the second layer]


class _Scratch(NamedTuple):
    """Activations and the loss's gradients for them are `[example, unit]`."""

    labels: Singles
    inputs: Singles
    first: Singles
    second: Singles
    first_errors: Singles
    second_errors: Singles
    second_transposed: Singles
    first_gradient: Singles
    second_gradient: Singles
    output_gradient: Singles


class Network:
    """An expert on the first `width` features, of which the first is the constant."""

    def __init__(self, width: int, per_input: int) -> None:
        self._per_input = per_input
        shapes = (width, _FIRST_UNITS), (_FIRST_UNITS, _SECOND_UNITS), (1, _SECOND_UNITS)
        first, second, output = (aligned_zeros((4, *shape), np.float32) for shape in shapes)
        rng = np.random.default_rng(0)
        first[_WEIGHTS] = rng.normal(0, math.sqrt(0.25 / width), shapes[0])
        second[_WEIGHTS] = rng.normal(0, math.sqrt(1 / _FIRST_UNITS), shapes[1])
        self._memory = _Memory(
            records(1, examples=np.int64, steps=np.int64, label_size=float, error_size=float),
            aligned_zeros((_REPLAY, width), np.float32),
            np.zeros(_REPLAY, np.float32),
            aligned_zeros((3, width), np.float32),
            first,
            second,
            output,
        )
        batches = [(_BATCH, units) for units in (width, *[_FIRST_UNITS, _SECOND_UNITS] * 2)]
        scratch = [(_BATCH,), *batches, (_SECOND_UNITS, _FIRST_UNITS), *shapes]
        self._scratch = _Scratch(*(aligned_zeros(shape, np.float32) for shape in scratch))

    def __call__(
        self, ticks: Ticks, features: Singles, labelled: Singles, labels: Records, output: int
    ) -> None:
        """Write the predicted change into column `output` of `features`."""
        given = self._per_input, ticks.rows, features, labelled, labels
        _network(self._memory, self._scratch, *given, output)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@helper
def _standardise(moments: Singles, features: Singles, row: int, inputs: Singles, to: int) -> None:
    for j in range(0, inputs.shape[1], LANES):
        centred = load(features, (row, j)) - load(moments, (_MEAN, j))
        scaled = centred * load(moments, (_SCALE, j))
        scaled = if_less(scaled, _CLIP, scaled, _CLIP)
        store(inputs, (to, j), if_less(scaled, -_CLIP, -_CLIP, scaled))
    inputs[to, 0] = 1.0


@helper
def _layer(inputs: Singles, weights: Singles, activations: Singles) -> None:
    multiply(inputs, weights, activations)
    for row in range(len(activations)):
        for j in range(0, activations.shape[1], LANES):
            sums = load(activations, (row, j))
            store(activations, (row, j), if_less(0.0, sums, sums, 0.0))
        activations[row, 0] = 1.0


@helper
def _forward(memory: _Memory, scratch: _Scratch, copy: int, n_rows: int) -> None:
    _layer(scratch.inputs, memory.first[copy], scratch.first[:n_rows])
    _layer(scratch.first, memory.second[copy], scratch.second[:n_rows])


@helper
def _remember(memory: _Memory, labelled: Singles, row: int, label: float) -> None:
    own = memory.own[0]
    moments = memory.moments
    place = own.examples % _REPLAY
    own.examples += 1
    rate = 1 / min(own.examples, _REPLAY)
    memory.labels[place] = label
    own.label_size += rate * (abs(label) + _TINY - own.label_size)
    for j in range(0, moments.shape[1], LANES):
        features = load(labelled, (row, j))
        store(memory.examples, (place, j), features)
        deviation = features - load(moments, (_MEAN, j)) + _TINY
        variance = (1 - rate) * (load(moments, (_VARIANCE, j)) + rate * deviation * deviation)
        store(moments, (_MEAN, j), load(moments, (_MEAN, j)) + rate * deviation)
        store(moments, (_VARIANCE, j), variance + _TINY * _TINY)
        store(moments, (_SCALE, j), 1.0 / square_root(variance + 1e-9))


@helper
def uniform(draw: int) -> float:
    """The fractional part of `draw` times the golden ratio. Such draws cover [0, 1) evenly."""
    return (draw % 2**31 * 2654435769 % 2**32) / 2**32


@helper
def _draw_batch(memory: _Memory, scratch: _Scratch) -> None:
    """An example's age is u² times the number of examples held, so recent ones come more often."""
    own = memory.own[0]
    for row in range(_BATCH):
        age = int(uniform(own.steps * _BATCH + row) ** 2 * min(own.examples, _REPLAY))
        place = (own.examples - 1 - age) % _REPLAY
        _standardise(memory.moments, memory.examples, place, scratch.inputs, row)
        scratch.labels[row] = memory.labels[place] / own.label_size


@helper
def _backward(memory: _Memory, scratch: _Scratch) -> None:
    own = memory.own[0]
    errors = scratch.labels
    output = load(memory.output, (_WEIGHTS, 0, 0))
    size = _TINY
    for row in range(_BATCH):
        errors[row] = total(load(scratch.second, (row, 0)) * output) - errors[row]
        size += abs(errors[row]) / _BATCH
    own.error_size += (size - own.error_size) / min(own.steps, _ERROR_MEMORY)

    store(scratch.output_gradient, (0, 0), 0.0)
    for row in range(_BATCH):
        slope = min(max(errors[row] / own.error_size, -1.0), 1.0) / _BATCH
        second = load(scratch.second, (row, 0))
        gradient = load(scratch.output_gradient, (0, 0)) + slope * second
        store(scratch.output_gradient, (0, 0), gradient)
        store(scratch.second_errors, (row, 0), if_less(0.0, second, slope * output, 0.0))
        scratch.second_errors[row, 0] = 0.0
    multiply(scratch.first.T, scratch.second_errors, scratch.second_gradient)

    for i in range(_FIRST_UNITS):
        for j in range(_SECOND_UNITS):
            scratch.second_transposed[j, i] = memory.second[_WEIGHTS, i, j]
    multiply(scratch.second_errors, scratch.second_transposed, scratch.first_errors)
    for row in range(_BATCH):
        for j in range(0, _FIRST_UNITS, LANES):
            unmasked = load(scratch.first_errors, (row, j))
            masked = if_less(0.0, load(scratch.first, (row, j)), unmasked, 0.0)
            store(scratch.first_errors, (row, j), masked)
        scratch.first_errors[row, 0] = 0.0
    multiply(scratch.inputs.T, scratch.first_errors, scratch.first_gradient)


@helper
def _adam(memory: _Memory, scratch: _Scratch) -> None:
    steps = memory.own[0].steps
    step_size = _STEP_SIZE / math.sqrt(1 + min(steps, _LAST_SLOWING) / _HALF_LIFE)
    exponent = float(min(steps, 5000))
    unbiased_step = step_size / (1 - _GRADIENT_DECAY**exponent)
    unbiased_square = 1 / (1 - _SQUARE_DECAY**exponent)
    rate = max(1 / _AVERAGE_MEMORY, min(1.0, 8 / steps))
    for layer, gradients in (
        (memory.first, scratch.first_gradient),
        (memory.second, scratch.second_gradient),
        (memory.output, scratch.output_gradient),
    ):
        for i in range(gradients.shape[0]):
            for j in range(0, gradients.shape[1], LANES):
                gradient = load(gradients, (i, j)) + _TINY
                mean = load(layer, (_MEAN_GRADIENT, i, j))
                mean = mean + (1 - _GRADIENT_DECAY) * (gradient - mean)
                square = load(layer, (_MEAN_SQUARE, i, j))
                square = square + (1 - _SQUARE_DECAY) * (gradient * gradient - square)
                step = unbiased_step * mean / (square_root(unbiased_square * square) + _EPSILON)
                weights = (1 - step_size * _WEIGHT_DECAY) * load(layer, (_WEIGHTS, i, j)) - step
                average = load(layer, (_AVERAGE, i, j))
                store(layer, (_MEAN_GRADIENT, i, j), mean)
                store(layer, (_MEAN_SQUARE, i, j), square)
                store(layer, (_WEIGHTS, i, j), weights)
                store(layer, (_AVERAGE, i, j), average + rate * (weights - average))


@helper
def _forget_feature(memory: _Memory, column: int) -> None:
    for place in range(min(memory.own[0].examples, _REPLAY)):
        memory.examples[place, column] = 0.0
    for row in range(len(memory.moments)):
        memory.moments[row, column] = 0.0
    for unit in range(0, _FIRST_UNITS, LANES):
        store(memory.first, (_WEIGHTS, column, unit), 0.0)
        store(memory.first, (_AVERAGE, column, unit), 0.0)


@kernel
def _network(
    memory: _Memory,
    scratch: _Scratch,
    per_input: int,
    ticks: Records,
    features: Singles,
    labelled: Singles,
    labels: Records,
    output: int,
) -> None:
    own = memory.own[0]
    for t in range(len(ticks)):
        if not ticks[t].due:
            continue
        for column in replaced_columns(ticks[t].replaced, per_input):
            _forget_feature(memory, column)
        if labels[t].known:
            _remember(memory, labelled, t, labels[t].change)
            if own.examples % _INTERVAL == 1:
                own.steps += 1
                _draw_batch(memory, scratch)
                _forward(memory, scratch, _WEIGHTS, _BATCH)
                _backward(memory, scratch)
                _adam(memory, scratch)
        # A product has at least four rows. The other three hold old inputs, and are not used.
        _standardise(memory.moments, features, t, scratch.inputs, 0)
        _forward(memory, scratch, _AVERAGE, TILE_ROWS)
        scaled = total(load(scratch.second, (0, 0)) * load(memory.output, (_AVERAGE, 0, 0)))
        features[t, output] = own.label_size * scaled
