"""The `fast` model: four experts for each prediction, and a guard that falls back to persistence.

With γ = 1 − 1/h, the wanted mean minus the present value is a return of row-to-row changes:

    (1 − γ) Σₖ γᵏ y[t + 1 + k] − y[t] = Σₖ γᵏ Δy[t + 1 + k]

So each expert is a TD learner whose cumulant is Δy, and zero weights predict persistence.

| Expert | Learner | Sees | Memory in rows |
|---|---|---|---|
| quick | LSTD(0.9) | The target's past | 40 + 1.5h |
| broad | LSTD(0.9) | That, and the past of six selected inputs | 500 + 10h |
| steady | The running mean of broad's weights | The same | 30 times broad's |
| tiled | Steady, plus true online TD(0.8) on steady's TD errors | Tiles over levels and trends | |

`_predict` calls the parts in order. The experts are in `fast_experts.py`, and the guard is in
`guard.py`.
"""

import math
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, large_kernel, strict_helper
from nexting.errors import InputError
from nexting.features.changes import Deltas, undoes
from nexting.features.memory import (
    INPUT_FEATURES,
    TARGET_FEATURES,
    Memory,
    input_lengths,
    scaled_levels,
    scalings,
    target_lengths,
)
from nexting.prediction.models.fast_experts import (
    JUMP,
    LEAST_SQUARES,
    MAX_COORDINATES,
    MAX_FEATURES,
    MAX_SLOTS,
    MISSING,
    NONE_REPLACED,
    SELECTION,
    START,
    STEP,
    TARGET_COORDINATES,
    TILE_LEARNER,
    Transition,
    begin_least_squares,
    begin_tiles,
    forget_features,
    least_squares,
    select_inputs,
    tile_correction,
)
from nexting.prediction.models.guard import BROAD, EXPERTS, GUARD, QUICK, STEADY, TILED, guarded
from nexting.prediction.models.interface import Explanation, Forecast, ModelSpec, run_jobs
from nexting.state import Records, aligned_type, between, records, restore, scratch, stored

MAX_PAIRS = 10_000_000
"""The limit on predictions times inputs."""

_INPUT_SCALE = 0.35  # An input's feature is expected to matter less than the target's own.
_SHORT_AVERAGE = 2  # index among the target's features
_LONG_AVERAGE = 5  # index among the target's features
_TILED_RANGE = 2.5  # times the feature's RMS
_RESET_MARGIN = math.pi  # It is irrational, so that a quantised signal never lands on it.

_PREDICTION = aligned_type(
    quick=LEAST_SQUARES,
    broad=LEAST_SQUARES,
    tiles=TILE_LEARNER,
    selection=SELECTION,
    guard=GUARD,
    waited=np.int64,  # The rows since the target's last value, or 0 if there is none to go on from.
    features=(scratch(), MAX_FEATURES),  # The target's memory features, and then each input's.
    point=(
        scratch(),
        MAX_COORDINATES,
    ),  # The target's level and two trends, and each input's level.
    target=scratch(np.int64),
    horizon=scratch(),
    first_of_target=scratch(np.int64),  # Where its features begin in `_Shared.targets`.
    first_of_inputs=scratch(np.int64),  # Where they begin in `_Shared.inputs`.
)


class _Predictions(NamedTuple):
    """The state of some predictions. They are the first axis of each array."""

    parts: Records
    inputs: Ints  # The input in each slot. An empty slot holds the number of inputs.
    input_sums: Floats  # For `select_inputs`. It is empty if every input has a slot.


class _Shared(NamedTuple):
    """What all predictions see of a block of rows."""

    targets: Floats  # The targets' memory features, `[row, feature]`.
    inputs: Floats  # The inputs' memory features, `[row, feature]`.
    levels: Floats  # `[row, signal]`
    scalings: Records
    n_inputs: int


class Fast:
    """Predicts the means of a spec that has no aheads.

    Attributes:
        selected: The inputs that were selected in the last block, `[prediction, row, slot]`.
    """

    n_uncertainty = 0
    selected: Ints

    def __init__(self, spec: ModelSpec) -> None:
        if (pairs := spec.n_means * spec.n_inputs) > MAX_PAIRS:
            raise InputError(
                f"predictions × inputs is {pairs:,}, past the limit of {MAX_PAIRS:,}; use fewer"
            )
        self._spec = spec
        self._resets = reset_finders(len(spec.ranges), spec.targets)
        self._targets = Memory.of_each(spec.targets, [*map(target_lengths, spec.horizons)])
        self._inputs = Memory.of_each(
            np.arange(spec.n_inputs), [*map(input_lengths, spec.horizons)]
        )
        self._scalings = scalings(spec.ranges)
        self._predictions = _new_predictions(spec)

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows."""
        deltas = with_resets(self._resets, deltas, learn)
        # An input's jump may announce a change. The target's own says nothing of how it moves.
        shared = _Shared(
            targets=self._targets.features(deltas.change, deltas.restarts, learn),
            inputs=self._inputs.features(deltas.with_jumps(), deltas.restarts, learn),
            levels=scaled_levels(self._scalings, deltas, learn),
            scalings=self._scalings,
            n_inputs=self._spec.n_inputs,
        )
        n_rows = len(deltas.starts)
        count, n_slots = self._predictions.inputs.shape
        changes = np.empty((n_rows, count))
        self.selected = np.empty((count, n_rows, n_slots), np.int64)
        n_jobs = min(self._spec.threads, count)
        job = partial(_predict, self._predictions, shared, deltas, learn, changes, self.selected)
        edges = [count * j // n_jobs for j in range(n_jobs + 1)]
        run_jobs([partial(job, *ends) for ends in pairwise(edges)], n_jobs, n_rows)
        return Forecast.of(changes)

    def explain(self) -> list[Explanation]:
        """Each prediction's selected inputs, and its experts' weights."""
        usual_weights = self._predictions.parts["guard"]["weights"][:, 0]
        return [
            Explanation.of([i for i in inputs if i < self._spec.n_inputs], EXPERTS, weights)
            for inputs, weights in zip(
                self._predictions.inputs.tolist(), usual_weights, strict=True
            )
        ]

    def state(self) -> State:
        """What a checkpoint stores."""
        shared = {"targets": self._targets, "inputs": self._inputs, "scalings": self._scalings}
        return stored({**shared, "resets": self._resets, "predictions": self._predictions})

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        restore(self.state(), state)


def _new_predictions(spec: ModelSpec) -> _Predictions:
    """Each starts with the first inputs other than its own target."""
    n_inputs = spec.n_inputs
    n_candidates = n_inputs - bool((spec.targets < n_inputs).all())
    n_slots = min(MAX_SLOTS, n_candidates)
    first_inputs = range(min(n_inputs, MAX_SLOTS + 1))
    others = [[i for i in first_inputs if i != target] + [n_inputs] for target in spec.target_of]
    n_scored = INPUT_FEATURES * n_inputs if n_candidates > MAX_SLOTS else 0

    parts = aligned_zeros((spec.n_means,), _PREDICTION)
    parts["target"] = spec.target_of
    parts["horizon"] = horizons = spec.horizon_of
    target_number, horizon_number = np.divmod(np.arange(spec.n_means), len(spec.horizons))
    parts["first_of_target"] = (
        horizon_number * len(spec.targets) + target_number
    ) * TARGET_FEATURES
    parts["first_of_inputs"] = horizon_number * n_inputs * INPUT_FEATURES
    n_features = TARGET_FEATURES + INPUT_FEATURES * n_slots
    begin_least_squares(parts["quick"], TARGET_FEATURES, 40 + 1.5 * horizons)
    begin_least_squares(parts["broad"], n_features, 500 + 10 * horizons)
    begin_tiles(parts["tiles"], TARGET_COORDINATES + n_slots)
    inputs = np.array([inputs[:n_slots] for inputs in others], between(0, n_inputs))
    return _Predictions(parts, inputs, np.zeros((spec.n_means, 3, n_scored)))


@large_kernel
def _predict(
    predictions: _Predictions,
    shared: _Shared,
    deltas: Deltas,
    learn: bool,
    changes: Floats,
    selected: Ints,
    first: int,
    end: int,
) -> None:
    """Take the predictions from `first` up to `end` through a block of rows."""
    for k in range(first, end):
        parts = predictions.parts[k]
        inputs = predictions.inputs[k]
        sums = predictions.input_sums[k]
        for t in range(len(changes)):
            transition = next_transition(parts, deltas, t, learn)
            see_target(parts, shared, t)
            quick = least_squares(parts.quick, parts.features, transition, parts.horizon)
            if sums.shape[1]:
                x = shared.inputs[t, parts.first_of_inputs :]
                error = quick.latest_error
                slot = select_inputs(
                    parts.selection, sums, inputs, parts.target, x, error, transition
                )
                if slot != NONE_REPLACED:
                    place = TARGET_FEATURES + INPUT_FEATURES * slot
                    forget_features(parts.broad, place, place + INPUT_FEATURES)
            see_inputs(parts, inputs, shared, t)
            broad = least_squares(parts.broad, parts.features, transition, parts.horizon)
            correction = tile_correction(parts.tiles, parts.point, broad.steady_error, transition)

            parts.guard.experts[QUICK] = quick.latest
            parts.guard.experts[BROAD] = broad.latest
            parts.guard.experts[STEADY] = broad.steady
            parts.guard.experts[TILED] = broad.steady + correction
            changes[t, k] = guarded(parts.guard, parts.horizon, transition, learn)
            for slot in range(len(inputs)):
                selected[k, t, slot] = inputs[slot]


@strict_helper
def next_transition(parts: Any, deltas: Deltas, t: int, learn: bool) -> Transition:
    """The transition from the target's last observed value to row t. While frozen, a `START`.

    Usually that value is one row earlier: the cumulant is the change Δy, and the discount is γ. Up
    to a horizon of missing values is bridged, as if the target had moved evenly. Over m rows:

        cumulant = (Δy / m) (1 + γ + … + γᵐ⁻¹);    discount = γᵐ
    """
    restarts = deltas.restarts[t, parts.target]
    rows = 0 if restarts or not learn or parts.waited > parts.horizon else parts.waited
    if not deltas.observed[t, parts.target]:
        kind = MISSING if learn else START
        parts.waited = rows + 1 if rows > 0 else 0
    else:
        kind = START if rows == 0 else JUMP if deltas.jump[t, parts.target] != 0 else STEP
        parts.waited = 1
    cumulant = deltas.change[t, parts.target]
    discount = 1 - 1 / parts.horizon
    if rows > 1:
        discount **= float(rows)
        cumulant *= (1 - discount) * parts.horizon / rows
    return Transition(kind, cumulant, discount)


@strict_helper
def see_target(parts: Any, shared: _Shared, t: int) -> None:
    """Fill in the target's part of `features` and `point`."""
    for j in range(TARGET_FEATURES):
        parts.features[j] = shared.targets[t, parts.first_of_target + j]
    up = shared.scalings[parts.target].direction / _TILED_RANGE
    parts.point[0] = shared.levels[t, parts.target]
    parts.point[1] = up * parts.features[_SHORT_AVERAGE]
    parts.point[2] = up * parts.features[_LONG_AVERAGE]


@strict_helper
def see_inputs(parts: Any, inputs: Ints, shared: _Shared, t: int) -> None:
    """Fill in the selected inputs' part of `features` and `point`."""
    for slot in range(len(inputs)):
        is_filled = inputs[slot] < shared.n_inputs
        parts.point[TARGET_COORDINATES + slot] = (
            shared.levels[t, inputs[slot]] if is_filled else 0.0
        )
        source = parts.first_of_inputs + INPUT_FEATURES * inputs[slot]
        place = TARGET_FEATURES + INPUT_FEATURES * slot
        for j in range(INPUT_FEATURES):
            feature = shared.inputs[t, source + j] if is_filled else 0.0
            parts.features[place + j] = _INPUT_SCALE * feature


# Telling a target's resets from its other jumps.
#
# A meter that returns to zero each day drifts one way and jumps back. If its jumps were set aside
# like spikes, a model would learn the drift alone and predict it for ever.
#
# Let D be the sum of the changes learned so far, and S the sum of the jumps that were set aside but
# were at most π|D| in size. A jump J is a reset, and is learned as an ordinary change, if
#
#     J and D have opposite signs,    J and S have the same sign,    |J| ≤ π min(|D|, |S|).
#
# So the first reset is set aside and later ones are learned. A spike is never one, because its two
# jumps cancel in S. No reset is much larger than the distance that the signal has really moved.


def reset_finders(n_signals: int, targets: Ints) -> Records:
    """A record for each signal, for `with_resets`."""
    signals = records(
        n_signals,
        is_target=scratch(bool),
        last=float,
        drift=float,
        set_aside=float,
        last_reset=float,
    )
    signals["is_target"][targets] = True
    return signals


def with_resets(signals: Records, deltas: Deltas, learn: bool) -> Deltas:
    """The same rows, with each reset of a target moved from `jump` to `change`."""
    change = np.empty(deltas.change.shape)
    jump = np.empty(deltas.change.shape)
    _find_resets(signals, deltas, learn, change, jump)
    return deltas._replace(change=change, jump=jump)


@strict_helper
def _is_reset(signal: Any, jump: float, learn: bool) -> bool:
    """Whether a jump is to be learned. One that undoes a reset is learned too."""
    undoes_reset = undoes(jump, signal.last_reset)
    signal.last_reset = 0.0
    if undoes_reset:
        return True
    if abs(jump) > _RESET_MARGIN * abs(signal.drift):
        return False
    opposes_drift = (jump > 0) != (signal.drift > 0)
    repeats = (jump > 0) == (signal.set_aside > 0)
    if opposes_drift and repeats and abs(jump) <= _RESET_MARGIN * abs(signal.set_aside):
        signal.last_reset = jump
        return True
    if learn:
        signal.set_aside += jump
    return False


@kernel
def _find_resets(
    signals: Records, deltas: Deltas, learn: bool, change: Floats, jump: Floats
) -> None:
    for t in range(len(change)):
        for i in range(len(signals)):
            signal = signals[i]
            change[t, i] = deltas.change[t, i]
            jump[t, i] = deltas.jump[t, i]
            if not (signal.is_target and deltas.observed[t, i]):
                continue
            step = deltas.held[t, i] - signal.last
            signal.last = deltas.held[t, i]
            if jump[t, i] != 0 and _is_reset(signal, step, learn):
                change[t, i] = step
                jump[t, i] = 0.0
            if learn:
                signal.drift += change[t, i]
