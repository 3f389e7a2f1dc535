"""A small neural network with several outputs, trained on recent examples drawn at random.

The features are standardised by running moments and clipped. Two ReLU layers follow, in each of
which unit 0 is the constant 1, and then the linear outputs. Each output's labels are divided by
their running mean magnitude. With e a batch's errors and ē their running mean magnitude, the loss
has the gradient clip(e/ē, ±1): it is Huber's loss, scaled to the errors.

Every few examples it takes one step of AdamW. It predicts with a running average of its weights.

Loshchilov and Hutter (2019): https://arxiv.org/abs/1711.05101
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import Floats, aligned_zeros
from nexting.compiled import helper
from nexting.state import Records, aligned_type, records, scratch
from nexting.vectors import (
    LANES,
    SINGLE_LINE,
    Singles,
    filled,
    if_less,
    load,
    multiply,
    prefetch,
    repeat,
    square_root,
    store,
    total,
)

FIRST_UNITS = 2 * LANES
SECOND_UNITS = LANES
BATCH = 32  # examples

# The first axis of a layer.
WEIGHTS, AVERAGE, _MEAN_GRADIENT, _MEAN_SQUARE = range(4)

_MEAN, _VARIANCE, _SCALE = range(3)  # The rows of `moments`.
_REPLAY = 4096  # examples. The running moments have this memory too.
_CLIP = 6.0  # standard deviations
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

_WORK = scratch(np.float32)

# Activations, and the loss's gradients for them, are `[example, unit]`.
_BATCH_WORK = aligned_type(
    first=(_WORK, (BATCH, FIRST_UNITS)),
    second=(_WORK, (BATCH, SECOND_UNITS)),
    first_errors=(_WORK, (BATCH, FIRST_UNITS)),
    second_errors=(_WORK, (BATCH, SECOND_UNITS)),
    second_transposed=(_WORK, (SECOND_UNITS, FIRST_UNITS)),
    second_gradient=(_WORK, (FIRST_UNITS, SECOND_UNITS)),
    errors=(_WORK, BATCH),
    places=(scratch(np.int64), BATCH),  # The examples' places in the ring.
)


class Network(NamedTuple):
    """Its features are a multiple of 32, and the first is the constant."""

    counts: Records
    sizes: Records  # For each output, the mean magnitude of its labels and of its errors.
    examples: Singles  # [example, feature], a ring
    labels: Singles  # [example, output]
    moments: Singles  # [3, feature]
    first: Singles  # [4, feature, unit]
    second: Singles  # [4, unit of the first layer, unit]
    output: Singles  # [4, output, unit of the second layer]
    work: Records
    inputs: Singles  # [example, feature]: a batch, standardised
    first_gradient: Singles
    output_gradient: Singles
    interval: int  # The examples from one step to the next.

    @classmethod
    def of(cls, n_features: int, n_outputs: int, interval: int = 4) -> Self:
        """Random weights, which are the same every time, and outputs of 0."""
        shapes = (n_features, FIRST_UNITS), (FIRST_UNITS, SECOND_UNITS), (n_outputs, SECOND_UNITS)
        first, second, output = (aligned_zeros((4, *shape), np.float32) for shape in shapes)
        rng = np.random.default_rng(0)
        first[WEIGHTS] = rng.normal(0, math.sqrt(0.25 / n_features), shapes[0])
        second[WEIGHTS] = rng.normal(0, math.sqrt(1 / FIRST_UNITS), shapes[1])
        return cls(
            counts=records(1, examples=np.int64, steps=np.int64),
            sizes=records(n_outputs, label=float, error=float),
            examples=aligned_zeros((_REPLAY, n_features), np.float32),
            labels=np.zeros((_REPLAY, n_outputs), np.dtype(np.float32, metadata={"finite": False})),
            moments=aligned_zeros((3, n_features), np.float32),
            first=first,
            second=second,
            output=output,
            work=aligned_zeros((1,), _BATCH_WORK),
            inputs=aligned_zeros((BATCH, n_features), _WORK),
            first_gradient=aligned_zeros(shapes[0], _WORK),
            output_gradient=aligned_zeros(shapes[2], _WORK),
            interval=interval,
        )


@helper
def predict(network: Network, features: Singles) -> Any:
    """The second layer's activations, as a vector for `output_of`."""
    standardise(network, features, network.inputs[0])
    first = network.work[0].first
    left = right = filled(features, 0.0)
    for i in range(network.inputs.shape[1]):
        left = left + repeat(network.inputs, (0, i)) * load(network.first, (AVERAGE, i, 0))
        right = right + repeat(network.inputs, (0, i)) * load(network.first, (AVERAGE, i, LANES))
    store(first, (0, 0), if_less(0.0, left, left, 0.0))
    store(first, (0, LANES), if_less(0.0, right, right, 0.0))
    first[0, 0] = 1.0
    left = right = filled(features, 0.0)
    for i in range(LANES):
        left = left + repeat(first, (0, i)) * load(network.second, (AVERAGE, i, 0))
        right = right + repeat(first, (0, LANES + i)) * load(
            network.second, (AVERAGE, LANES + i, 0)
        )
    second = network.work[0].second
    store(second, (0, 0), if_less(0.0, left + right, left + right, 0.0))
    second[0, 0] = 1.0
    return load(second, (0, 0))


@helper
def output_of(network: Network, activations: Any, output: int) -> float:
    """One output, in the units of its labels."""
    scaled = total(activations * load(network.output, (AVERAGE, output, 0)))
    return float(network.sizes[output].label * scaled)


@helper
def learn(network: Network, features: Singles, labels: Floats) -> None:
    """Take in one example. A label that is NaN teaches nothing."""
    counts = network.counts[0]
    moments = network.moments
    place = counts.examples % _REPLAY
    counts.examples += 1
    rate = 1 / min(counts.examples, _REPLAY)
    for k in range(len(labels)):
        network.labels[place, k] = labels[k]
        if labels[k] == labels[k]:
            network.sizes[k].label += rate * (abs(labels[k]) + _TINY - network.sizes[k].label)
    for j in range(0, moments.shape[1], LANES):
        store(network.examples, (place, j), load(features, j))
        deviation = load(features, j) - load(moments, (_MEAN, j)) + _TINY
        variance = (1 - rate) * (load(moments, (_VARIANCE, j)) + rate * deviation * deviation)
        store(moments, (_MEAN, j), load(moments, (_MEAN, j)) + rate * deviation)
        store(moments, (_VARIANCE, j), variance + _TINY * _TINY)
        store(moments, (_SCALE, j), 1.0 / square_root(variance + 1e-9))

    if (counts.examples - 1) % network.interval == 0:
        work = network.work[0]
        counts.steps += 1
        _draw_batch(network)
        layer(network.inputs, network.first[WEIGHTS], work.first)
        layer(work.first, network.second[WEIGHTS], work.second)
        _backward(network)
        _adam(network)


@helper
def forget_feature(network: Network, column: int) -> None:
    """Go on as if a feature had always been 0."""
    for place in range(min(network.counts[0].examples, _REPLAY)):
        network.examples[place, column] = 0.0
    for row in range(len(network.moments)):
        network.moments[row, column] = 0.0
    for unit in range(0, FIRST_UNITS, LANES):
        store(network.first, (WEIGHTS, column, unit), 0.0)
        store(network.first, (AVERAGE, column, unit), 0.0)


@helper
def standardise(network: Network, features: Singles, inputs: Singles) -> None:
    """Fill one row of the first layer's inputs."""
    for j in range(0, len(inputs), LANES):
        centred = load(features, j) - load(network.moments, (_MEAN, j))
        scaled = centred * load(network.moments, (_SCALE, j))
        scaled = if_less(scaled, _CLIP, scaled, _CLIP)
        store(inputs, j, if_less(scaled, -_CLIP, -_CLIP, scaled))
    inputs[0] = 1.0


@helper
def layer(inputs: Singles, weights: Singles, activations: Singles) -> None:
    """A ReLU layer, for a multiple of four rows."""
    multiply(inputs, weights, activations)
    for row in range(len(activations)):
        for j in range(0, activations.shape[1], LANES):
            sums = load(activations, (row, j))
            store(activations, (row, j), sums * _is_on(sums))
        activations[row, 0] = 1.0


@helper
def _is_on(units: Any) -> Any:
    """1 or 0, to multiply by. A choice would become a masked store, which is slow."""
    return if_less(0.0, units, 1.0, 0.0)


@helper
def uniform(draw: int) -> float:
    """The fractional part of `draw` times the golden ratio. Such draws cover [0, 1) evenly."""
    return (draw % 2**31 * 2654435769 % 2**32) / 2**32


@helper
def _draw_batch(network: Network) -> None:
    """An example's age is u² times the number of examples held, so recent ones come more often."""
    counts = network.counts[0]
    places = network.work[0].places
    n_features = network.examples.shape[1]
    for row in range(BATCH):
        age = int(uniform(counts.steps * BATCH + row) ** 2 * min(counts.examples, _REPLAY))
        places[row] = (counts.examples - 1 - age) % _REPLAY
        for j in range(0, n_features, SINGLE_LINE):
            prefetch(network.examples, places[row] * n_features + j)
    for row in range(BATCH):
        standardise(network, network.examples[places[row]], network.inputs[row])


@helper
def _backward(network: Network) -> None:
    work = network.work[0]
    for row in range(BATCH):
        store(work.second_errors, (row, 0), 0.0)
    for k in range(len(network.sizes)):
        sizes = network.sizes[k]
        output = load(network.output, (WEIGHTS, k, 0))
        per_label = 1 / max(sizes.label, _TINY)
        size = _TINY
        for row in range(BATCH):
            label = network.labels[work.places[row], k] * per_label
            error = total(load(work.second, (row, 0)) * output) - label if label == label else 0.0
            work.errors[row] = error
            size += abs(error) * (1 / BATCH)
        sizes.error += (size - sizes.error) / min(network.counts[0].steps, _ERROR_MEMORY)
        slopes = load(work.errors, 0) / sizes.error
        slopes = if_less(slopes, -1.0, -1.0, if_less(slopes, 1.0, slopes, 1.0))
        store(work.errors, 0, slopes * (1 / BATCH))
        gradient = filled(work.errors, 0.0)
        for row in range(BATCH):
            slope = repeat(work.errors, row)
            gradient = gradient + slope * load(work.second, (row, 0))
            store(work.second_errors, (row, 0), load(work.second_errors, (row, 0)) + slope * output)
        store(network.output_gradient, (k, 0), gradient)

    _through_relu(work.second, work.second_errors)
    multiply(work.first.T, work.second_errors, work.second_gradient)
    for i in range(FIRST_UNITS):
        for j in range(SECOND_UNITS):
            work.second_transposed[j, i] = network.second[WEIGHTS, i, j]
    multiply(work.second_errors, work.second_transposed, work.first_errors)
    _through_relu(work.first, work.first_errors)
    multiply(network.inputs.T, work.first_errors, network.first_gradient)


@helper
def _through_relu(activations: Singles, errors: Singles) -> None:
    for row in range(len(errors)):
        for j in range(0, errors.shape[1], LANES):
            store(errors, (row, j), load(errors, (row, j)) * _is_on(load(activations, (row, j))))
        errors[row, 0] = 0.0


@helper
def _adam(network: Network) -> None:
    steps = network.counts[0].steps
    step_size = _STEP_SIZE / math.sqrt(1 + min(steps, _LAST_SLOWING) / _HALF_LIFE)
    exponent = float(min(steps, 5000))
    unbiased_step = step_size / (1 - _GRADIENT_DECAY**exponent)
    unbiased_square = 1 / (1 - _SQUARE_DECAY**exponent)
    rate = max(1 / _AVERAGE_MEMORY, min(1.0, 8 / steps))
    for arrays, gradients in (
        (network.first, network.first_gradient),
        (network.second, network.work[0].second_gradient[:]),
        (network.output, network.output_gradient),
    ):
        for i in range(gradients.shape[0]):
            for j in range(0, gradients.shape[1], LANES):
                gradient = load(gradients, (i, j)) + _TINY
                mean = load(arrays, (_MEAN_GRADIENT, i, j))
                mean = mean + (1 - _GRADIENT_DECAY) * (gradient - mean)
                square = load(arrays, (_MEAN_SQUARE, i, j))
                square = square + (1 - _SQUARE_DECAY) * (gradient * gradient - square)
                step = unbiased_step * mean / (square_root(unbiased_square * square) + _EPSILON)
                weights = (1 - step_size * _WEIGHT_DECAY) * load(arrays, (WEIGHTS, i, j)) - step
                average = load(arrays, (AVERAGE, i, j))
                store(arrays, (_MEAN_GRADIENT, i, j), mean)
                store(arrays, (_MEAN_SQUARE, i, j), square)
                store(arrays, (WEIGHTS, i, j), weights)
                store(arrays, (AVERAGE, i, j), average + rate * (weights - average))
