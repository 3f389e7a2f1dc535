"""The columns of a log that a study needs, held in memory so that every setting sees the same."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats
from nexting.data.options import LogOptions
from nexting.data.reading import open_log
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.prediction.columns import Columns, as_frame, frame_roles
from nexting.prediction.predictor import Predictor
from nexting.prediction.settings import Settings
from nexting.prediction.targets.prediction import Prediction
from nexting.prediction.timeline import Timeline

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
    options: LogOptions,
    tell: Callable[[str], object] = lambda _: None,
    **asked: Any,
) -> Recording:
    """Read a file or a frame just as a `Predictor` would.

    Args:
        tell: Hears what was decided about a file.
        asked: The predictor's `targets`, `horizons` and `inputs`.
    """
    told = {name: getattr(options, name) for name in ("time", "rate", "episode", "missing")}
    settings = Predictor(**asked, **told)._settings
    if isinstance(source, pd.DataFrame):
        if not len(frame := as_frame(source, None)):
            raise InputError("the frame has no rows")
        return _gather([frame], settings, Columns(settings, frame_roles(settings, frame), [*frame]))
    with open_log(source, options) as log:
        for note in log.notes:
            tell(note)
        for name in (*settings.targets, *(settings.inputs or ())):
            log.find(name)
        frames = (block.frame for block in log.blocks())
        return _gather(frames, settings, Columns(settings, log.roles, log.columns))


def _gather(frames: Iterable[pd.DataFrame], settings: Settings, columns: Columns) -> Recording:
    predictions, timeline = settings.predictions(columns.roles.rate), Timeline(columns.roles)
    blocks, starts, size = [], [], 0
    for frame in frames:
        if (size := size + len(frame) * (len(columns.numeric) + len(predictions))) > MAX_VALUES:
            raise InputError(
                f"rows × (inputs + predictions) is past a study's limit of {MAX_VALUES:,}; "
                "use fewer of them, or a shorter log"
            )
        blocks.append(columns.frame_values(frame))
        starts.append(timeline.starts(frame))
    values, names = np.concatenate(blocks), list(columns.roles.signals or columns.numeric)
    signals = {name: values[:, columns.place(name)].copy() for name in settings.targets}
    targets = [(prediction, signals[str(prediction.target)]) for prediction in predictions]
    inputs = np.ascontiguousarray(values[:, : len(names)])
    return Recording(names, inputs, np.concatenate(starts), targets)
