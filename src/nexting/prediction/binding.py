"""What a predictor holds once it has seen its columns: an engine, and how its rows are read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.data.cells import canonical_missing
from nexting.data.log import ReadingState
from nexting.data.python_rows import PythonRows
from nexting.data.schema import Block, stored_names, stored_positive
from nexting.errors import InputError
from nexting.prediction.columns import Columns
from nexting.prediction.engine import Engine
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.settings import Settings
from nexting.prediction.single_rows import SingleRows


class Binding:
    """Files, streams, frames and single rows all reach the engine through this class.

    Attributes:
        reading: The schema and the clock. They pass from one source of rows to the next.
    """

    def __init__(self, engine: Engine, reading: ReadingState) -> None:
        self.engine = engine
        self.reading = reading

    @classmethod
    def first(cls, settings: Settings, reading: ReadingState) -> Self:
        """A new engine for the columns of a predictor's first rows."""
        return cls(Engine(settings, Columns.in_schema(settings, reading.schema)), reading)

    @cached_property
    def python_rows(self) -> PythonRows:
        """The reader of the frames and rows that a program passes."""
        columns = self.engine.columns
        return PythonRows(self.reading, columns.numeric, columns.actions, self.missing_words)

    @cached_property
    def single_rows(self) -> SingleRows:
        """The quick path for `step`."""
        return SingleRows(self.engine)

    @property
    def missing_words(self) -> list[str]:
        """All that the user has said means "no value"."""
        return list(dict.fromkeys([*self.engine.settings.missing, *self.reading.schema.missing]))

    def step(self, row: Mapping[Any, Any], line: int, learn: bool) -> list[float]:
        """The outputs for one row. A row that is refused changes nothing."""
        decoder = self.python_rows.row_decoder(row)
        values = decoder.numbers(row, line)
        answers = self.engine.answers
        rho = answers.row_ratios(values, decoder.labels(row), line) if answers else None
        single_rows = self.single_rows
        single_rows.advance(values, decoder.starts(row, line), rho, learn)
        outputs: list[float] = single_rows.outputs.tolist()
        return outputs

    def run(self, frame: pd.DataFrame, learn: bool) -> tuple[Block, PredictedRows]:
        """Predict on each row of a frame. A frame that is refused changes nothing."""
        clock = self.reading.clock
        before = clock.state()
        try:
            block = self.python_rows.block(frame)
            return block, self.advance(np.ascontiguousarray(block.values), block, learn)
        except InputError:
            clock.load_state(Section(before))
            raise

    def advance(self, values: Floats, block: Block, learn: bool) -> PredictedRows:
        """Predict on a block's rows. `values` are its columns in the engine's order."""
        return self.engine.advance(values, block.starts, self.ratios(values, block), learn)

    def ratios(self, values: Floats, block: Block) -> Floats | None:
        """The importance ratios of a block's rows, if there are questions."""
        answers = self.engine.answers
        return answers.ratios(values, block.labels, block.lines) if answers else None

    def resolved(self) -> State:
        """The settings that shape the predictions, with what the first rows decided."""
        settings = self.engine.settings
        columns = self.engine.columns
        schema = self.reading.schema
        decided = replace(
            settings,
            inputs=columns.inputs,
            rate=columns.rate,
            time=schema.time_name,
            episode=schema.episode,
            ranges={columns.find(name): ends for name, ends in settings.ranges.items()},
        )
        resolved = decided.state()
        for name in ("surprise", "model", "exclude", "threads"):
            del resolved[name]
        return resolved | {"missing": canonical_missing(self.missing_words)}

    def state(self) -> State:
        """What a checkpoint stores."""
        columns = self.engine.columns
        return {
            "reading": self.reading.state(),
            "columns": columns.named,
            "inputs": columns.inputs,
            "rate": columns.rate,
            **self.engine.state(),
        }

    @classmethod
    def restore(cls, settings: Settings, state: Section) -> Self | None:
        """What `state` stored, or None if the predictor had seen no rows."""
        if "reading" in state:
            reading = ReadingState.restore(state.section("reading"))
            inputs = stored_names(state, "inputs")
            rate = stored_positive(state, "rate")
        elif "roles" in state:  # Format 1.
            roles = state.section("roles")
            log = state.section("log") if "log" in state else None
            reading = ReadingState.from_format_1(roles, state.section("timeline"), log)
            inputs = stored_names(roles, "signals")
            rate = reading.schema.rate
        else:
            return None
        available = [*inputs, *stored_names(state, "columns")]
        engine = Engine(settings, Columns(settings, inputs, list(dict.fromkeys(available)), rate))
        engine.load_state(state)
        return cls(engine, reading)
