"""From rows as they were read to the engine's ticks.

    labels become columns → codes become missing → rows become ticks → they wait for known inputs

Files, pipes and frames all take this path. `step` joins it at `single_rows`.
"""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.data.log import Log, ReadingState
from nexting.data.repeats import LearnedRows
from nexting.data.schema import Block, Schema
from nexting.data.time import at_ticks, count_ticks, new_pace
from nexting.errors import InputError
from nexting.prediction.columns import ABSENT
from nexting.prediction.engine import Engine
from nexting.prediction.known import EngineRows, ForecastRows, WaitingRows, with_gaps_held
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.scores import Scoreboard
from nexting.prediction.single_rows import SingleRows
from nexting.state import ANY_FLOAT, restore, stored

_PIECE_NUMBERS = 2**19  # Outputs in one piece of a block. This bounds the memory of a run.


@dataclass
class Answers:
    """What came of some rows. The next rows may overwrite it.

    Attributes:
        outputs: `[row, output column]`.
        predicted: What the engine gave for each tick.
        ticks: The ticks from the row before to each row. None where each row is one tick.
    """

    rows: Block
    outputs: Floats
    predicted: PredictedRows
    ticks: Ints | None
    _stamps: list[str] | None = None  # `cached_property` takes a lock, which is slow.

    @property
    def stamps(self) -> list[str] | None:
        """Each row's time as text, if there is a clock."""
        self._stamps = self._stamps or self.rows.stamp_texts()
        return self._stamps

    def add_to(self, board: Scoreboard) -> list[Any]:
        """Score the rows, and return the alarm events to announce."""
        return board.add(self.predicted, self.stamps, self.ticks)


class Intake:
    """An engine, with all that rows change on their way to it."""

    def __init__(self, engine: Engine, learned: LearnedRows, *, has_clock: bool) -> None:
        rate = engine.columns.rate
        self._pace = (
            new_pace(rate) if has_clock and rate and engine.settings.has_durations else None
        )
        self.engine = engine
        self.learned = learned
        self.single_rows = SingleRows(engine, learned, self._pace)
        self.waiting = WaitingRows(engine)

    def advance(
        self,
        rows: Block,
        reading: ReadingState,
        learn: bool,
        *,
        is_live: bool = False,
        is_scored: bool = True,
    ) -> Iterator[Answers]:
        """Predict on rows whose values are the columns `engine.columns.read`."""
        engine = self.engine
        values = np.ascontiguousarray(engine.columns.widened(rows.values))
        if codes := reading.codes:
            names = engine.columns.readings
            place = reading.clock.warnings.place
            if is_live and len(values) == 1:
                row = values[0].tolist()
                if (cleaned := codes.of_row(row, names, rows.lines[0], place)) is not row:
                    values = np.array([cleaned])
            else:
                values = codes.of_rows(values, names, rows.lines, place)
        starts = rows.starts.copy()
        ticks = None
        if self._pace is not None:
            counted = np.empty(len(values), np.int64)
            is_even = count_ticks(self._pace, np.array(rows.seconds, float), starts, counted)
            ticks = None if is_even else counted
        ready = EngineRows(rows, values, starts, ratios(engine, rows), ticks, learn, is_scored)
        if engine.reach:
            self._let_wait(ready)
            yield from self._release()
        else:
            yield from self._predict(ready, None, is_live)
        if engine.controls and not is_scored:
            engine.controls.clear_scores()

    def _in_ticks(self, rows: EngineRows) -> Iterator[tuple[EngineRows, EngineRows]]:
        """Small parts of some rows, each with its ticks."""
        n_rows = max(_piece_rows(self.engine) // max(rows.each_ticks.max(), 1), 1)
        for first in range(0, len(rows.values), n_rows):
            part = rows.rows(slice(first, first + n_rows))
            spread = partial(at_ticks, ticks=part.each_ticks)
            ticks = part._replace(
                values=spread(part.values, filler=np.nan),
                starts=spread(part.starts, filler=False),
                rho=None if part.rho is None else spread(part.rho, filler=1.0),
            )
            yield part, ticks

    def _predict(self, rows: EngineRows, coming: Floats | None, is_live: bool) -> Iterator[Answers]:
        """Pass rows through the engine, tick by tick. `coming` is as for `Engine.advance`."""
        if rows.ticks is None:
            predicted = self._fill(rows, coming, is_live)
            if rows.block:
                yield Answers(rows.block, predicted.outputs, predicted, None)
            return
        for part, ticks in self._in_ticks(rows):
            earlier = self.single_rows.outputs.copy()
            predicted = self._fill(ticks, coming, False)
            coming = None if coming is None else coming[len(ticks.values) :]
            between_rows = at_ticks(np.zeros_like(part.starts), part.each_ticks, filler=True)
            predicted.predicted[between_rows] = predicted.steps[between_rows] = np.nan
            outputs = np.vstack([earlier, predicted.outputs])[np.cumsum(part.each_ticks)]
            if part.block:
                yield Answers(part.block, outputs, predicted, part.ticks)

    def _fill(self, ticks: EngineRows, coming: Floats | None, is_live: bool) -> PredictedRows:
        single_rows = self.single_rows
        _, values, starts, rho, _, learn, is_scored = ticks
        if is_live and len(values) == 1:
            row_ratios = None if rho is None else rho[0]
            single_rows.advance(values[0].tolist(), starts[0], row_ratios, learn)
            predicted = single_rows.predicted
        else:
            predicted = self.engine.advance(values, starts, rho, learn, coming)
            if len(values):
                single_rows.outputs[:] = predicted.outputs[-1]
        if not is_scored:  # A model that has seen the answers cannot be scored on them.
            predicted.predicted[:] = predicted.steps[:] = np.nan
        return predicted

    # Known inputs

    def caught_up(self, coming: Floats) -> Self:
        """Itself if no row waits, or else a copy whose last rows got these known values."""
        if not self.waiting.parts:
            return self
        spare = copy.deepcopy(self)
        deque(spare._release(coming), maxlen=0)
        return spare

    def end(
        self, ending: ForecastRows, reading: ReadingState, learn: bool, *, is_answered: bool = True
    ) -> Iterator[Answers]:
        """At the end of a log, a copy answers the rows that wait, and the forecast rows."""
        if not self.engine.reach:
            return
        columns = self.engine.columns
        rows = ending.rows
        if rows and (is_answered or not abs(ending.second - reading.clock.second) > 0):
            n_same = np.append(rows.starts, True).argmax()  # Up to the next episode.
            self.waiting.coming = columns.widened(rows.values[:n_same])[:, columns.known_places]
        if not is_answered:
            return
        spare = copy.deepcopy(self)
        if rows:
            reading.clock.take_back(ending.second, rows.starts)
            spare_reading = replace(reading, codes=copy.deepcopy(reading.codes))
            yield from spare.advance(rows, spare_reading, learn)
        yield from spare._release(self.waiting.coming[:0])

    def step_with_known(
        self,
        values: Sequence[float],
        rho: Sequence[float] | None,
        ticks: int,
        learn: bool,
        coming: Floats | None,
    ) -> Floats:
        """The outputs on the row that `single_rows` has noted. With too few `coming`, it waits."""
        engine = self.engine
        single_rows = self.single_rows
        coming = self.waiting.coming[:0] if coming is None else coming
        row = np.array([values], float)
        if len(coming) >= engine.reach and ticks == 1:
            places = engine.columns.known_places
            known = np.vstack([row[:, places], coming])
            deque(self._release(known[:0] if single_rows.starts[0] else known), maxlen=0)
            single_rows.coming[:] = with_gaps_held(known, engine.held[places])[1 : 1 + engine.reach]
            engine.fill_at_once(row, single_rows.starts, learn)
            single_rows.take(values, rho, learn)
            self.waiting.coming = coming
            return single_rows.outputs

        row_ratios = None if rho is None else np.array([rho], float)
        starts = single_rows.starts.copy()
        self._let_wait(EngineRows(None, row, starts, row_ratios, np.array([ticks]), learn))
        deque(self._release(), maxlen=0)
        self.waiting.coming = coming
        if len(coming) < engine.least_reach:
            return np.full_like(single_rows.outputs, np.nan)
        return self.caught_up(coming).single_rows.outputs

    def _let_wait(self, rows: EngineRows) -> None:
        for _, ticks in self._in_ticks(rows):
            self.engine.fill_at_once(ticks.values, ticks.starts, rows.learn)
        self.waiting.add(rows)

    def _release(self, ending: Floats | None = None) -> Iterator[Answers]:
        """Predict on the rows that need not wait. `ending` is as for `WaitingRows.ready`."""
        for rows, coming in self.waiting.ready(ending):
            yield from self._predict(rows, coming, False)

    # Checkpoints

    def state(self) -> State:
        """What a checkpoint stores, beside the engine's."""
        return {
            "learned": self.learned.state(),
            "ticks": stored(self._ticks_state()) or None,
            "waiting": self.waiting.state() if self.engine.reach else None,
        }

    def load_state(self, state: Section) -> None:
        """Continue from a `state`."""
        if "learned" in state:
            self.learned.load_state(state.section("learned"))
        if "ticks" in state:
            restore(self._ticks_state(), state.section("ticks"))
        if self.engine.reach:
            self.waiting.load_state(state.section("waiting"))

    def _ticks_state(self) -> State:
        """A row between two ticks repeats the last outputs, so they are stored too."""
        outputs = self.single_rows.outputs.view(ANY_FLOAT)
        return {} if self._pace is None else {"pace": self._pace, "outputs": outputs}


def warm_up(engine: Engine) -> None:
    """Load or compile the kernels that a stream needs, with a new engine of the same settings."""
    spare = Engine(engine.settings, engine.columns)
    rows = Intake(spare, LearnedRows.new(Schema()), has_clock=True).single_rows
    board = Scoreboard(spare, most_rows=3)
    for value in (0.5, 1.0, 0.25):
        rows.note([value] * len(engine.columns.read), value, "", False, True)
        rows.advance([value] * len(engine.columns.numeric), False, None, True)
        board.add(rows.predicted, None)
    board.finish()


def ratios(engine: Engine, rows: Block) -> Floats | None:
    """The importance ratios of some rows, if there are questions. They may refuse a row."""
    if engine.answers is None:
        return None
    return engine.answers.ratios(engine.columns.widened(rows.values), rows.labels, rows.lines)


def pieces_of(log: Log, engine: Engine, blocks: Iterable[Block]) -> Iterator[Block]:
    """A log's rows with the engine's columns, in pieces whose outputs are small."""
    places = np.array(engine.columns.places_in(log.schema), np.int64)
    absent = np.flatnonzero(places == ABSENT)
    n_rows = _piece_rows(engine)
    takes_all = log.is_live and np.array_equal(places, range(len(log.schema.numbers)))
    for block in blocks:
        rows = block if takes_all else block._replace(values=block.values.take(places, axis=1))
        if len(absent):
            rows.values[:, absent] = np.nan
        try:
            ratios(engine, rows)
        except InputError as error:
            if not log.is_live:
                raise
            log.skip(block, error)
            continue
        if len(rows.values) <= n_rows:
            yield rows
            continue
        for first in range(0, len(rows.values), n_rows):
            yield rows.rows(slice(first, first + n_rows))


def _piece_rows(engine: Engine) -> int:
    return max(_PIECE_NUMBERS // (len(engine.output_names) + engine.n_steps), 1)
