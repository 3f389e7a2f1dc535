"""The columns of a log that a study needs, held in memory so that every setting sees the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats
from nexting.data.log import Log
from nexting.data.options import ReadOptions
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.prediction.columns import Columns
from nexting.prediction.predictor import Predictor
from nexting.prediction.settings import Settings
from nexting.prediction.targets import Prediction

MAX_VALUES = 250_000_000


@dataclass(frozen=True)
class Recording:
    """Signals by row, with NaN where a value is missing.

    Attributes:
        inputs: `[row, input]`.
        starts: The rows that open episodes.
        targets: Each prediction, with its target's values.
    """

    input_names: list[str]
    inputs: Floats
    starts: Bools
    targets: list[tuple[Prediction, Floats]]


def read_recording(
    source: PathLike | pd.DataFrame,
    options: ReadOptions,
    tell: Callable[[str], object] = lambda _: None,
    **asked: Any,
) -> Recording:
    """Read a file or a frame just as a `Predictor` would.

    Args:
        tell: Hears what was decided about a file.
        asked: The predictor's `targets`, `horizons` and `inputs`.
    """
    predictor = Predictor(**asked)
    with predictor._open(source, options) as log:
        for note in log.notes():
            tell(note)
        return _gather(log, predictor._settings)


def _gather(log: Log, settings: Settings) -> Recording:
    columns = Columns.in_schema(settings, log.schema)
    places = columns.places_in(log.schema)
    predictions = settings.predictions(columns.rate, columns.days_a_week)
    blocks = []
    starts = []
    size = 0
    for block in log.blocks_without_codes():
        size += len(block.values) * (len(columns.numeric) + len(predictions))
        if size > MAX_VALUES:
            raise InputError(
                f"rows × (inputs + predictions) is past a study's limit of {MAX_VALUES:,}; "
                "use fewer of them, or a shorter log"
            )
        blocks.append(columns.widened(block.values[:, places]))
        starts.append(block.starts)
    values = np.concatenate(blocks)
    names = columns.numeric[: columns.n_inputs]
    signals = {name: values[:, columns.place(name)].copy() for name in settings.targets}
    targets = [(prediction, signals[str(prediction.target)]) for prediction in predictions]
    used = [
        place for place in range(len(names)) if columns.readings[place] or values[:, place].any()
    ]
    names = [names[place] for place in used]  # Without the inputs that no label took.
    inputs = values.take(used, axis=1)
    return Recording(names, inputs, np.concatenate(starts), targets)
