"""How a predictor takes the blocks of an open log."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.cells import canonical_missing
from nexting.data.log import Log
from nexting.data.names import listed
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from nexting.data.schema import Block
from nexting.errors import InputError
from nexting.options import given
from nexting.prediction.binding import Binding
from nexting.prediction.columns import read_options_of, request_of
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.predictor import Predictor
from nexting.prediction.single_rows import SingleRows

_PIECE_NUMBERS = 2**19  # Outputs in one piece of a block. This bounds the memory of a run.


def open_log_for(
    predictor: Predictor, source: Any, options: ReadOptions
) -> AbstractContextManager[Log]:
    """Open a source to read what a predictor needs, in the way that its earlier rows were read."""
    if (binding := predictor._binding) is None:
        settings = predictor._settings
        return open_log(source, _combined(read_options_of(settings), options), request_of(settings))
    _check_same_options(binding, options)
    options = replace(options, missing=binding.missing_words or None)
    return open_log(source, options, binding.engine.columns.request, binding.reading)


class Feed:
    """Gives a predictor the rows of one log. The predictor changes only when the first one comes.

    Attributes:
        engine: The predictor's engine, or a new one if it has seen no rows.
    """

    def __init__(self, predictor: Predictor, log: Log) -> None:
        self._predictor = predictor
        self._log = log
        if earlier := predictor._binding:
            _check_same_columns(earlier, log)
            self.engine = earlier.engine
        else:
            self.engine = Binding.first(predictor._settings, log.reading).engine
        self._places = np.array(self.engine.columns.places_in(log.schema), np.int64)
        self._piece_rows = max(_PIECE_NUMBERS // len(self.engine.output_names), 1)
        self._binding = Binding(self.engine, log.reading)
        self.single_rows = SingleRows(self.engine)

    @property
    def binding(self) -> Binding:
        """The engine, with the reading of the file that the log has come to."""
        if self._binding.reading is not self._log.reading:
            self._binding = Binding(self.engine, self._log.reading)
        return self._binding

    def attach(self) -> None:
        """Make the predictor continue from where the log stands."""
        self._predictor._binding = self.binding

    def pieces(self, block: Block) -> Iterator[Block]:
        """A block in pieces whose outputs are small, however many predictions there are."""
        n_rows = len(block.values)
        if n_rows <= self._piece_rows:
            return iter([block])
        firsts = range(0, n_rows, self._piece_rows)
        return (block.rows(slice(first, first + self._piece_rows)) for first in firsts)

    def advance(self, block: Block, learn: bool) -> PredictedRows:
        """Predict on some rows. The next call may overwrite the outcome."""
        predictor = self._predictor
        values = block.values.take(self._places, axis=1)
        with predictor._lock:
            binding = self.binding
            if self._log.is_live and len(values) == 1:
                outcome = self._advance_row(values, block, learn)
            else:
                outcome = binding.advance(values, block, learn)
            predictor._binding = binding
            predictor._rows_seen += len(block.values)
        return outcome

    def _advance_row(self, values: Floats, block: Block, learn: bool) -> PredictedRows:
        rho = self.binding.ratios(values, block)
        row_rho = None if rho is None else rho[0]
        self.single_rows.advance(values[0].tolist(), block.starts[0], row_rho, learn)
        return self.single_rows.outcome


def _combined(of_predictor: ReadOptions, of_run: ReadOptions) -> ReadOptions:
    """Both sets of options. Lists are joined, and any other option must not differ."""
    options = given(of_run)
    for name, value in given(of_predictor).items():
        if isinstance(value, tuple):
            options[name] = (*value, *options.get(name, ()))
        elif options.setdefault(name, value) != value:
            raise InputError(f"the predictor has {name} {value!r}, not {options[name]!r}; give one")
    return ReadOptions(**options)


def _check_same_options(earlier: Binding, options: ReadOptions) -> None:
    saved = earlier.resolved()
    for rate in filter(None, [options.resample or options.rate]):
        if rate != saved["rate"] and not (earlier.reading.resampler and options.rate):
            raise differing_settings({"rate": (saved["rate"], rate)})
    if options.missing and (missing := canonical_missing(options.missing)) != saved["missing"]:
        raise differing_settings({"missing": (saved["missing"], missing)})


def _check_same_columns(earlier: Binding, log: Log) -> None:
    before = earlier.reading.schema
    schema = log.schema
    if schema.episode != before.episode:
        raise differing_settings({"episode": (before.episode, schema.episode)})
    if schema.time and before.time_name not in (schema.time.name, *schema.time.parts):
        raise differing_settings({"time": (before.time_name, schema.time.name)})
    columns = earlier.engine.columns
    columns.places_in(schema)  # An absent column is the likelier cause, so it is named first.
    if inputs := [name for name in columns.inputs if name in schema.excluded]:
        raise InputError(f"cannot resume: {listed(inputs)} is an input, so it cannot be excluded")
    # Where every signal is an input, the user would expect a new column to become one too.
    if earlier.reading.options is None or earlier.engine.settings.inputs is not None:
        return
    known = {*before.columns, *columns.named, *schema.excluded, schema.time_name}
    if added := [name for name in schema.numbers if name not in known]:
        raise InputError(
            f"cannot resume: this log has {listed(added)}, which the model's did not; "
            "leave that out with --exclude"
        )


def differing_settings(differences: dict[str, tuple[object, object]]) -> InputError:
    """The error for settings that are not a saved model's. Each is (as saved, as given)."""
    parts = [
        f"{name} {_shown(saved)}, not {_shown(new)}" for name, (saved, new) in differences.items()
    ]
    return InputError(
        f"cannot resume: the model was saved with {'; and '.join(parts)}; "
        "leave out what differs, or start again without --resume"
    )


def _shown(value: object) -> str:
    return "none" if value in (None, [], {}) else repr(value)
