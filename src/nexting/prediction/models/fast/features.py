"""What each prediction's experts see on each row.

- **Features**, for least squares, `[prediction, row, 8 + 4 × slots]`: the target's eight memory
  features, and then four for each selected input, times 0.35.
- **Coordinates**, for tiles, `[prediction, row, 3 + slots]`: the target's level and its distances
  from a short and a long average, and then each selected input's level. They run from −1 to 1.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.features.memory import INPUT_FEATURES, TARGET_FEATURES
from nexting.prediction.models.fast.residual import TARGET_COORDINATES
from nexting.prediction.models.fast.selection import NONE_REPLACED, Selected
from nexting.state import Records

_INPUT_SCALE = 0.35  # An input's feature is expected to matter less than the target's own.
_SHORT_AVERAGE = 2  # index among the target's features
_LONG_AVERAGE = 5  # index among the target's features
_TILED_RANGE = 2.5  # times the feature's RMS


class Signals(NamedTuple):
    """What all predictions share, for a block of rows.

    Attributes:
        targets: The targets' memory features, `[row, feature]`.
        inputs: The inputs' memory features, `[row, feature]`.
        levels: Each signal, scaled, `[row, signal]`.
        scaling: The records of the `Scaling`, which hold each signal's `direction`.
    """

    targets: Floats
    inputs: Floats
    levels: Floats
    scaling: Records


class Seen(NamedTuple):
    """The features and coordinates of a block.

    Attributes:
        first_new: The first feature of an input that is new on this row, or 0, `[prediction, row]`.
    """

    features: Floats
    coordinates: Floats
    first_new: Ints


class FeatureBuilder:
    """Picks each prediction's features out of the shared `Signals`.

    Args:
        targets: Each prediction's target.
        target_firsts: Where each prediction's features begin in `Signals.targets`.
        input_firsts: Where they begin in `Signals.inputs`.
    """

    def __init__(
        self, targets: Ints, target_firsts: Ints, input_firsts: Ints, n_slots: int
    ) -> None:
        self._targets = targets
        self._target_firsts = target_firsts
        self.input_firsts = input_firsts
        self.n_features = TARGET_FEATURES + INPUT_FEATURES * n_slots
        self.n_coordinates = TARGET_COORDINATES + n_slots

    def of_targets(self, signals: Signals) -> Seen:
        """Fill in the targets' part. The inputs can be selected only after it has been used."""
        shape = len(self._targets), len(signals.targets)
        seen = Seen(
            features=np.empty((*shape, self.n_features)),
            coordinates=np.empty((*shape, self.n_coordinates)),
            first_new=np.empty(shape, np.int64),
        )
        _of_targets(self._targets, self._target_firsts, signals, seen)
        return seen

    def add_inputs(self, signals: Signals, selected: Selected, n_inputs: int, seen: Seen) -> None:
        """Fill in the inputs' part."""
        _add_inputs(self.input_firsts, signals, selected, n_inputs, seen)


@kernel
def _of_targets(targets: Ints, firsts: Ints, signals: Signals, seen: Seen) -> None:
    for k in range(len(targets)):
        target = targets[k]
        up = signals.scaling[target].direction / _TILED_RANGE
        for t in range(len(signals.targets)):
            features = seen.features[k, t]
            for j in range(TARGET_FEATURES):
                features[j] = signals.targets[t, firsts[k] + j]
            seen.coordinates[k, t, 0] = signals.levels[t, target]
            seen.coordinates[k, t, 1] = up * features[_SHORT_AVERAGE]
            seen.coordinates[k, t, 2] = up * features[_LONG_AVERAGE]
            seen.first_new[k, t] = 0


@kernel
def _add_inputs(
    firsts: Ints, signals: Signals, selected: Selected, n_inputs: int, seen: Seen
) -> None:
    for k in range(len(firsts)):
        for t in range(len(signals.inputs)):
            if selected.replaced[k, t] != NONE_REPLACED:
                seen.first_new[k, t] = TARGET_FEATURES + INPUT_FEATURES * selected.replaced[k, t]
            for slot in range(selected.inputs.shape[2]):
                i = selected.inputs[k, t, slot]
                filled = i < n_inputs
                seen.coordinates[k, t, TARGET_COORDINATES + slot] = (
                    signals.levels[t, i] if filled else 0.0
                )
                source = firsts[k] + INPUT_FEATURES * i
                place = TARGET_FEATURES + INPUT_FEATURES * slot
                for j in range(INPUT_FEATURES):
                    feature = signals.inputs[t, source + j] if filled else 0.0
                    seen.features[k, t, place + j] = _INPUT_SCALE * feature
