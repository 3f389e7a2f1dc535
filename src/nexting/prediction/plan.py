"""From the predictions that were asked for to the task of the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nexting.prediction.columns import Columns
from nexting.prediction.horizons import Horizon
from nexting.prediction.models.task import Task
from nexting.prediction.settings import Settings
from nexting.prediction.targets.ahead import ValueAhead
from nexting.prediction.targets.mean import DiscountedMean
from nexting.prediction.targets.prediction import Prediction
from nexting.prediction.uncertainty.goals import Goal


def plan(
    settings: Settings, columns: Columns, predictions: Sequence[Prediction]
) -> tuple[Task, list[Goal]]:
    """The model's task, and a goal for each prediction that is no question.

    The model also predicts a column that has a limit but is no target.
    """
    asked = [prediction for prediction in predictions if not prediction.question]
    targets = list(settings.targets)
    target_at = {columns.place(name): name for name in targets}
    for name in (str(prediction.target) for prediction in asked):
        if columns.place(name) not in target_at:
            target_at[columns.place(name)] = name
            targets.append(name)

    fixed = {columns.find(name): ends for name, ends in settings.ranges.items()}
    task = Task(
        n_inputs=columns.n_inputs,
        ranges=[fixed.get(name) for name in columns.numeric],
        targets=np.array([columns.place(name) for name in targets], np.int64),
        horizons=[Horizon.parse(label).rows(columns.rate) for label in settings.horizons],
        aheads=[Horizon.parse(label).whole_rows(columns.rate) for label in settings.ahead],
        threads=settings.threads,
    )

    forecast = DiscountedMean.asked(targets, settings.horizons)
    forecast += ValueAhead.asked(targets, settings.ahead)
    place_in_forecast = {prediction.name: k for k, prediction in enumerate(forecast)}
    goals = []
    for prediction in asked:
        signal = columns.place(str(prediction.target))
        source = replace(prediction, target=target_at[signal]).source_name
        goals.append(prediction.goal(signal, place_in_forecast[source]))
    return task, goals
