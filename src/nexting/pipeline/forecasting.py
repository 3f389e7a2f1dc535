"""`nexting forecast`: a saved model and a plan's file in; a table and a figure out."""

import math
import sys
from dataclasses import replace
from typing import Any

import pandas as pd

from nexting import files
from nexting.data.log import ReadingState
from nexting.data.names import is_known
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request
from nexting.errors import InputError
from nexting.pipeline.configured import load_predictor
from nexting.pipeline.notes import logger
from nexting.pipeline.outputs.predictions import STANDARD_OUTPUT
from nexting.prediction.engine import Engine
from nexting.prediction.forecasts import ROWS_AHEAD


def run_forecast(
    model: str, plan_file: str | None, out: str, figure: str | None, *, overwrite: bool
) -> None:
    """Write the forecast of a saved model as CSV, and perhaps as a picture."""
    file = None if out == STANDARD_OUTPUT else out
    table = files.table(file, lambda names: names[:1] == [ROWS_AHEAD], "an earlier forecast")
    files.check_outputs([table, files.figure(figure)], [model, plan_file], overwrite=overwrite)
    predictor = load_predictor(model)
    engine = predictor._engine
    if engine is None or engine.paths is None:
        raise InputError(f"{model} has learned no path, so it cannot forecast; learn one (--path)")
    plan = None if plan_file is None else _read_plan(plan_file, engine, predictor._reading)
    forecast = predictor.forecast(plan)

    if figure:
        from nexting.reports.path_figures import draw_forecast  # Matplotlib is slow to import.
        from nexting.reports.style import save_png

        save_png(draw_forecast(forecast, plan, engine), figure)
        logger.info("wrote the figure to %s", figure)
    written = forecast.reset_index(drop=forecast.index.name in (None, ROWS_AHEAD))
    written.insert(0, ROWS_AHEAD, range(1, len(written) + 1), allow_duplicates=True)
    if file is None:
        sys.stdout.write(files.csv_text(written))
    else:
        files.write_csv(written, file)
        logger.info("wrote the forecast to %s", file)


def _read_plan(path: str, engine: Engine, reading: ReadingState) -> pd.DataFrame:
    """A plan's file, read as the model's log was. If it has times, their text is the index."""
    assert engine.paths
    time = reading.schema.time
    options = ReadOptions(day_first=time.day_first) if time else ReadOptions(time=False)
    options = replace(reading.completed(options), resample=None, series=None)
    planned = engine.columns.holding(engine.columns.planned_places)
    labelled = [name for name in planned if name in reading.schema.labelled]
    numeric = [name for name in planned if name not in labelled]
    request = Request(known=numeric, optional_labels=labelled, max_magnitude=math.inf)
    parts = []
    with open_log(path, options, request, as_file=True) as log:
        schema = log.schema
        for block in log.blocks():
            columns: dict[str, Any] = dict(zip(schema.numbers, block.values.T, strict=True))
            columns |= block.labels
            index = None
            if time and schema.time:
                columns[time.name] = block.times
                index = pd.Index(block.stamp_texts() or [], name=time.name)
            parts.append(pd.DataFrame(columns, index))
            if sum(map(len, parts)) > engine.paths.length:  # It will be refused.
                break
    for name in numeric:
        if is_known(name, schema.text):
            raise InputError(f"the plan has text in {name!r}; give numbers")
    return pd.concat(parts)
