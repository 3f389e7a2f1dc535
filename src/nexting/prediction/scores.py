"""How far predictions fell from what really came, beside the best simple rule.

A `Tally` scores one prediction as its rows go by. A row waits until its realised value is known,
and is then dropped. A `Scoreboard` has a tally for each prediction of a run, and `score` has one
for predictions that are already in memory.
"""

import copy
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel
from nexting.data.options import Request
from nexting.data.python_rows import read_episodes
from nexting.errors import InputError
from nexting.learners.arguments import episode_starts
from nexting.prediction.alarms.log import AlarmEvent, AlarmLog
from nexting.prediction.baselines import SettledRows
from nexting.prediction.engine import Engine
from nexting.prediction.history import Bins, History, Moments, TimeLabels
from nexting.prediction.models.interface import Explanation
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.possible_values import (
    LINE,
    PossibleValues,
    short_way,
    turn_of,
    unwrap,
    wrap,
)
from nexting.prediction.targets import (
    MEAN,
    DiscountedMean,
    Horizon,
    Prediction,
    Question,
    ValueAhead,
)

if TYPE_CHECKING:
    from nexting.prediction.controls.effects import RolloutScore

BATCH_ROWS = 8192
"""Rows are scored in batches of at most this many."""

# Realised values are computed again once the waiting rows have grown by this factor, so the work
# stays in proportion to the length of the log.
_GROWTH = 1.25

# A rule can be the best only if it had a prediction of its own on this share of the scored rows.
_LEAST_SHARE = 0.5

_UNUSED = np.empty(0)

TOO_SHORT = "too short to score"

MAX_DRAWN = 12  # predictions

MAX_WAITING_BYTES = 8 * 10**9
"""The limit on the memory for rows whose realised value is not known yet."""

_BATCH_NUMBERS = 2**21  # With many predictions, a batch has fewer rows.
_MOMENTS_APART = 3  # horizons
_FEWEST_ROWS_APART = 50


@dataclass(frozen=True)
class Score:
    """One prediction's errors. All are measured on the same rows, and are None if there are none.

    Attributes:
        scored_rows: The rows that have a prediction and a realised value.
        mae: The prediction's mean absolute error.
        persistence_mae: The error of "it stays where it is". For a question that ends at an
            event, or an estimate, the error of "the same as the mean so far".
        name: The prediction's name. `score` is not told one.
        baseline: The name of the simple rule with the least error, such as `"running mean"`.
        baseline_mae: That rule's error.
        coverage: With an interval, the share of rows on which it held the realised value.
        brier: For the chance of a limit, its mean squared error. A chance has no absolute errors.
        baseline_brier: The same for the best simple rule.
        note: Why no row was scored, or which rows a question's score leaves out.
    """

    scored_rows: int
    mae: float | None
    persistence_mae: float | None
    name: str | None = field(default=None, compare=False)
    baseline: str | None = None
    baseline_mae: float | None = None
    coverage: float | None = None
    brier: float | None = None
    baseline_brier: float | None = None
    note: str | None = None

    @property
    def ratio(self) -> float | None:
        """`mae` over `persistence_mae`. None if persistence made no error."""
        return _ratio(self.mae, self.persistence_mae)

    @property
    def baseline_ratio(self) -> float | None:
        """The error over the best simple rule's: below 1 is useful. None if that made no error."""
        if self.brier is not None:
            return _ratio(self.brier, self.baseline_brier)
        return _ratio(self.mae, self.baseline_mae)

    def __str__(self) -> str:
        if not self.scored_rows:
            return self.note or TOO_SHORT
        if self.brier is not None:
            errors = f"Brier score {self.brier:.4g} against {self.baseline_brier:.4g}"
        elif self.baseline_mae is not None:
            errors = f"error {self.mae:.4g} against {self.baseline_mae:.4g}"
        else:
            errors = f"error {self.mae:.4g} against {self.persistence_mae:.4g}"
        rule = self.baseline or "persistence"
        return f"{errors} for the best simple rule ({rule}), on {self.scored_rows:,} rows"


def _ratio(error: float | None, other: float | None) -> float | None:
    return error / other if error is not None and other else None


class TallyRows(NamedTuple):
    """One prediction's column of each field of `PredictedRows`. A field that it lacks is empty."""

    signal: Floats
    predicted: Floats
    cuts: Bools
    ends: Bools = np.empty(0, bool)
    mean_so_far: Floats = _UNUSED
    low: Floats = _UNUSED
    high: Floats = _UNUSED

    def part(self, rows: slice) -> "TallyRows":
        """A view of some of the rows."""
        return TallyRows._make(array[rows] for array in self)


def waiting_bytes(prediction: Prediction, has_interval: bool, most_rows: int | None) -> float:
    """The most memory that a prediction's waiting rows can take, in a log of `most_rows`."""
    rows = _GROWTH * prediction.rows_to_settle
    if most_rows is not None:
        rows = min(rows, most_rows)
    n_numbers = 4 if has_interval else 2
    return rows * (8 * n_numbers + 1)


class Tally:
    """Adds up the errors of one prediction and of its simple rules, on the same rows.

    The errors of an angle are taken the short way round its circle.

    Attributes:
        rules: The names of the simple rules.
        history: What the report draws, if this prediction is `drawn`.
    """

    def __init__(self, prediction: Prediction, rate: float | None, *, drawn: bool = False) -> None:
        self.prediction = prediction
        self._baselines = prediction.baselines(rate)
        self.rules = [name for baseline in self._baselines for name in baseline.names]
        self.history = History(prediction, self.rules) if drawn else None
        self._census = Census()
        self._waiting: deque[TallyRows] = deque()
        self._circle = LINE
        self._n_waiting = 0
        self._n_left_waiting = 0  # After the last attempt to settle them.
        self._n_scored = 0
        self._n_covered: int | None = None
        self._losses = np.zeros(1 + len(self.rules))  # The prediction's, and then each rule's.
        self._n_own_guesses = np.zeros(len(self.rules))

    def add(self, rows: TallyRows, circles: Ints) -> None:
        """Take in the next rows, which are kept and not copied, and the circle known on each."""
        # An angle shows itself only at its first wrap. The rows before that are angles too.
        self._circle = int(circles[-1] or np.bincount(circles).argmax())
        self._waiting.append(rows)
        self._n_waiting += len(rows.signal)
        if self._n_waiting >= _GROWTH * self._n_left_waiting:
            self._settle(is_last=False)

    def finish(self) -> None:
        """The log has ended: score the rows that are still waiting."""
        if self._waiting:
            self._settle(is_last=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tally":
        """The waiting rows may be many, and never change. So a copy shares them."""
        memo.update({id(rows): rows for rows in self._waiting})
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def score(self) -> Score:
        """The score of the rows that have been settled."""
        name = self.prediction.name
        n = self._n_scored
        note = note_on(self.prediction, self._census, n)
        if not n:
            return Score(0, None, None, name, note=note)
        loss, *rule_losses = (self._losses / n).tolist()
        has_enough = self._n_own_guesses >= _LEAST_SHARE * n
        best = int(np.where(has_enough, rule_losses, np.inf).argmin())
        rule = self.rules[best]
        if self.prediction.is_chance:
            return Score(n, None, None, name, rule, brier=loss, baseline_brier=rule_losses[best])
        coverage = None if self._n_covered is None else self._n_covered / n
        return Score(n, loss, rule_losses[0], name, rule, rule_losses[best], coverage, note=note)

    def _settle(self, is_last: bool) -> None:
        signal = np.concatenate([rows.signal for rows in self._waiting])
        is_mean_angle = self._circle != LINE and self.prediction.label_kind == MEAN
        realised, n_settled = self.prediction.realised(
            unwrap(signal, self._circle) if is_mean_angle else signal,
            np.concatenate([rows.cuts for rows in self._waiting]),
            np.concatenate([rows.ends for rows in self._waiting]),
        )
        if is_mean_angle:
            realised = wrap(realised, self._circle)
        if not is_last:
            realised = realised[:n_settled]
        self._n_waiting -= len(realised)
        self._n_left_waiting = self._n_waiting
        while len(realised):
            rows = self._waiting.popleft()
            if len(rows.signal) > len(realised):
                self._waiting.appendleft(rows.part(slice(len(realised), None)))
                rows = rows.part(slice(len(realised)))
            self._count(rows, realised[: len(rows.signal)])
            realised = realised[len(rows.signal) :]

    def _count(self, rows: TallyRows, realised: Floats) -> None:
        guesses = np.empty((1 + len(self.rules), len(realised)))
        guesses[0] = rows.predicted
        turn = turn_of(self._circle)
        settled = SettledRows(rows.signal, realised, rows.cuts, rows.mean_so_far, turn)
        first = 1
        for baseline in self._baselines:
            baseline.fill(settled, guesses[first : first + len(baseline.names)])
            first += len(baseline.names)
        scored = ~np.isnan(realised + guesses[0] + guesses[1])
        realised = np.where(scored, realised, np.nan)
        is_squared = self.prediction.is_chance
        _add_losses(guesses, realised, turn, is_squared, self._losses, self._n_own_guesses)
        self._n_scored += int(np.count_nonzero(scored))
        if len(rows.low):
            is_above = rows.low <= realised
            is_below = realised <= rows.high
            crosses_seam = rows.low > rows.high
            is_covered = np.where(crosses_seam, is_above | is_below, is_above & is_below)
            self._n_covered = (self._n_covered or 0) + int(np.count_nonzero(is_covered))
        if not self._n_scored:
            self._census.add(rows.signal, rows.predicted, rows.cuts)
        if self.history:
            self.history.add(rows.signal, realised, guesses, rows.low, rows.high, self._circle)


@kernel
def _add_losses(
    guesses: Floats,
    realised: Floats,
    turn: float,
    is_squared: bool,
    losses: Floats,
    n_own_guesses: Floats,
) -> None:
    """`guesses` has a line for the prediction, and one for each rule, `[1 + rule, row]`.

    Where a rule has no guess, it is given that of the first rule.
    """
    for j in range(len(guesses)):
        total = 0.0
        n_own = 0
        for t in range(len(realised)):
            is_scored = realised[t] == realised[t]
            guess = guesses[j, t]
            fallback = guesses[1, t]
            error = abs(short_way((guess if guess == guess else fallback) - realised[t], turn))
            loss = error * error if is_squared else error
            total += loss if is_scored else 0.0
            n_own += is_scored & (guess == guess)
        losses[j] += total
        if j > 0:
            n_own_guesses[j - 1] += n_own


class Census:
    """Counts that tell why the rows so far could not be scored."""

    def __init__(self) -> None:
        self.rows = 0
        self.values = 0
        self.predictions = 0
        self.longest_episode = 0  # rows
        self._episode_start = 0  # row

    def add(self, signal: Floats, predicted: Floats, cuts: Bools) -> None:
        """Take in the next rows."""
        starts = np.append(self._episode_start, self.rows + np.flatnonzero(cuts))
        self.rows += len(signal)
        self.values += int(np.count_nonzero(~np.isnan(signal)))
        self.predictions += int(np.count_nonzero(~np.isnan(predicted)))
        lengths = np.diff(starts, append=self.rows)
        self.longest_episode = max(self.longest_episode, int(lengths.max()))
        self._episode_start = int(starts[-1])


def note_on(prediction: Prediction, census: Census, n_scored: int) -> str | None:
    """The note for a prediction of which `n_scored` rows were scored."""
    if prediction.question:
        condition = _condition(prediction.question)
        if not n_scored:
            return f"cannot be scored: there is no row after which {condition}"
        against = ", against the mean so far," if prediction.is_sum else ""
        return f"scored{against} only on rows after which {condition}; these may not be typical"
    if n_scored:
        return None
    needed = prediction.rows_to_score + 1
    if census.rows < needed:
        return f"{TOO_SHORT}: it needs {needed:,} rows, and has {census.rows:,}"
    if not census.values:
        return f"cannot be scored: {prediction.target!r} has no value on any row"
    if census.longest_episode < needed:
        return (
            f"cannot be scored: it needs {needed:,} rows with no new episode or gap in time, "
            f"and the longest such stretch has {census.longest_episode:,}"
        )
    if not census.predictions:
        return "cannot be scored: no row has a prediction"
    return (
        f"cannot be scored: {prediction.target!r} has a value on {census.values:,} of "
        f"{census.rows:,} rows, and no prediction is followed by one soon enough; "
        "look further ahead"
    )


def _condition(question: Question) -> str:
    """What must follow a row for a question to be scored on it."""
    needs = []
    if question.until is not None:
        within = "" if question.horizon is None else ", or the horizon ran out,"
        needs.append(f"{question.until!r} came{within} before the episode ended")
    if question.keep is not None:
        needs.append(f"{question.keep!r} really was kept for the whole return")
    return " and ".join(needs)


class Result(NamedTuple):
    """A prediction and its score."""

    prediction: Prediction
    score: Score


class Scoreboard:
    """Scores every prediction of an engine and every step of its paths.

    It also keeps what the report shows.

    Rows are gathered into batches of one fixed size, so the scores do not depend on the blocks in
    which the rows came, and adding a single row only copies it.

    Args:
        drawn: Also keep the surprise, and the histories of the first `MAX_DRAWN` predictions.
        most_rows: An upper bound on the run's length, if one is known.

    Attributes:
        rows: The number of rows so far.
        surprise: The greatest surprise of any prediction, over the run.
        alarms: The run's alarms, if the engine has a detector.
        explanations: If it is drawn and has finished, what each prediction then rested on.
        rollouts: If there are controls and it has finished, each target's score under them.
    """

    def __init__(
        self, engine: Engine, *, drawn: bool = False, most_rows: int | None = None
    ) -> None:
        _check_memory(engine, most_rows)
        self.engine = engine
        self.rows = 0
        self._tallies = [
            Tally(prediction, engine.columns.rate, drawn=drawn and k < MAX_DRAWN)
            for k, prediction in enumerate(engine.predictions)
        ]
        steps = engine.paths.steps if engine.paths else ()
        self._step_tallies = [Tally(step, engine.columns.rate) for step in steps]
        self.histories = [tally.history for tally in self._tallies if tally.history]
        self._is_drawn = drawn
        targets = [engine.columns.find(name) for name in engine.settings.targets]
        self.alarms = engine.detector and AlarmLog(targets, engine.detector, drawn=drawn)
        self.explanations: list[Explanation] = []
        self.rollouts: list[RolloutScore] = []
        if engine.controls:
            engine.controls.clear_scores()
        self.time_labels = TimeLabels()
        self.alarm_time_labels = TimeLabels()
        self._last_watched = engine.empty_rows(1).watched
        if engine.detector:
            self._last_watched[0] = engine.detector.last_row()
        self.surprise = Bins(1)
        shortest = min((history.horizon for history in self.histories), default=0)
        self.moments = Moments(max(math.ceil(_MOMENTS_APART * shortest), _FEWEST_ROWS_APART))

        width = max(len(self._tallies) + len(steps), len(targets))
        self._batch_rows = min(BATCH_ROWS, _BATCH_NUMBERS // width)
        self._batch = engine.empty_rows(self._batch_rows)
        self._n_gathered = 0
        self._stamps: list[object] = []
        self._stamped_rows: list[int] = []
        self._fields = ["signal", "predicted", "cuts", "circle"]  # Those that are needed.
        if engine.answers:
            self._fields += ["ends", "mean_so_far"]
        if engine.n_intervals:
            self._fields += ["low", "high"]
        if steps:
            self._fields += ["steps", "steps_low", "steps_high"]
        if drawn:
            self._fields.append("surprise")

    def add(
        self, out: PredictedRows, stamps: Sequence[object] | None, ticks: Ints | None = None
    ) -> list[AlarmEvent]:
        """Take in the next rows, and their times if the log has any. Return what to announce.

        Args:
            ticks: After a change of rate, `out` has an entry for each tick, and these are the
                ticks from the row before to each row. Scores go by ticks, and alarms by rows.
        """
        watched = out.watched
        rows = range(self.rows, self.rows + len(watched if ticks is None else ticks))
        if ticks is None:
            self._gather(out, stamps, rows)
        else:
            repeated = stamps and np.repeat(np.array(stamps, object), ticks).tolist()
            self._gather(out, repeated, np.repeat(rows, ticks).tolist())
            watched = np.concatenate([self._last_watched, watched])[np.cumsum(ticks)]
        self.rows += len(rows)
        if not self.alarms:
            return []
        self._last_watched = watched[-1:].copy()
        if self._is_drawn and stamps is not None:
            self.alarm_time_labels.add(stamps, rows)
        return self.alarms.add(watched, stamps)

    def _gather(
        self, out: PredictedRows, stamps: Sequence[object] | None, rows: Sequence[int]
    ) -> None:
        n_rows = len(out.predicted)
        first = 0
        while first < n_rows:
            count = min(n_rows - first, self._batch_rows - self._n_gathered)
            source = slice(first, first + count)
            place = slice(self._n_gathered, self._n_gathered + count)
            for name in self._fields:
                getattr(self._batch, name)[place] = getattr(out, name)[source]
            if self._is_drawn and stamps is not None:
                self._stamps.extend(stamps[source])
                self._stamped_rows.extend(rows[source])
            first += count
            self._n_gathered += count
            if self._n_gathered == self._batch_rows:
                self._score_batch()

    def finish(self) -> None:
        """The run has ended: score the rows that are still waiting."""
        if self._n_gathered:
            self._score_batch()
        for tally in (*self._tallies, *self._step_tallies):
            tally.finish()
        if self._is_drawn and not self.explanations:
            self.explanations = self.engine.explain()
        if self.engine.controls and self.rows:  # Another thread may be using its working space.
            self.rollouts = copy.deepcopy(self.engine.controls).scores()

    def copy(self) -> "Scoreboard":
        """A copy that another thread can finish and draw, while this one and its engine go on."""
        twin = copy.deepcopy(self, {id(self.engine): self.engine})
        twin.explanations = self.engine.explain()
        return twin

    def results(self) -> list[Result]:
        """Each prediction with its score."""
        return [Result(tally.prediction, tally.score()) for tally in self._tallies]

    def paths(self) -> dict[str, list[Result]]:
        """For each target that has a path, each learned step with its score."""
        paths: dict[str, list[Result]] = {}
        for tally in self._step_tallies:
            step = tally.prediction
            paths.setdefault(str(step.target), []).append(Result(step, tally.score()))
        return paths

    def scores(self) -> dict[str, Score]:
        """Each prediction's score, by its name."""
        return {result.prediction.name: result.score for result in self.results()}

    def _score_batch(self) -> None:
        batch = self._batch.rows(slice(self._n_gathered))
        first_of_target: dict[str | None, tuple[TallyRows, Ints]] = {}
        for k, tally in enumerate(self._tallies):
            prediction = tally.prediction
            rows = TallyRows(
                batch.signal[:, k].copy(), batch.predicted[:, k].copy(), batch.cuts[:, k].copy()
            )
            if not prediction.question:  # One copy of a signal serves all its predictions.
                circles = batch.circle[:, k]
                shared, _ = first_of_target.setdefault(prediction.target, (rows, circles))
                rows = shared._replace(predicted=rows.predicted)
            if prediction.is_sum:
                rows = rows._replace(
                    ends=batch.ends[:, k].copy(), mean_so_far=batch.mean_so_far[:, k].copy()
                )
            if k < self.engine.n_intervals:
                rows = rows._replace(low=batch.low[:, k].copy(), high=batch.high[:, k].copy())
            tally.add(rows, batch.circle[:, k])
        for k, tally in enumerate(self._step_tallies):
            shared, circles = first_of_target[tally.prediction.target]
            rows = shared._replace(predicted=batch.steps[:, k].copy())
            if self.engine.n_intervals:
                low, high = batch.steps_low[:, k].copy(), batch.steps_high[:, k].copy()
                rows = rows._replace(low=low, high=high)
            tally.add(rows, circles)
        if self.histories:
            self.surprise.add(np.fmax.reduce(batch.surprise, axis=1, keepdims=True))
            self.moments.add(batch.surprise, self._stamps, self._stamped_rows)
        self.time_labels.add(self._stamps, self._stamped_rows)
        self._n_gathered = 0
        self._stamps = []
        self._stamped_rows = []


def _check_memory(engine: Engine, most_rows: int | None) -> None:
    needed = sum(
        waiting_bytes(prediction, k < engine.n_intervals, most_rows)
        for k, prediction in enumerate(engine.predictions)
    )
    for step in engine.paths.steps if engine.paths else ():
        needed += waiting_bytes(step, engine.n_intervals > 0, most_rows)
    if needed > MAX_WAITING_BYTES:
        longest = max(engine.predictions, key=lambda prediction: prediction.rows_to_settle)
        raise InputError(
            f"scoring could need {needed / 1e9:,.1f} GB, past the limit of "
            f"{MAX_WAITING_BYTES / 1e9:g} GB, because each row of {longest.name} waits for "
            f"{longest.rows_to_settle:,} more; use fewer predictions, shorter horizons, or a lower "
            "rate (--resample)"
        )


def score(
    signal: ArrayLike,
    predicted: ArrayLike,
    horizon: float | str | None = None,
    *,
    rate: float | None = None,
    episode: ArrayLike | None = None,
    starts: ArrayLike | None = None,
    ahead: float | str | None = None,
    time: ArrayLike | None = None,
) -> Score:
    """Score predictions against what the signal then did, beside the best simple rule.

    The realised return of row t is (1 − γ) Σₖ γᵏ signal[t + 1 + k], with γ = 1 − 1/horizon. A row
    is scored where at least 99% of that weight lies within its episode. Missing values are left
    out, and the other weights are scaled to add up to 1. A signal that wraps like an angle, in
    degrees or radians, is scored on its circle.

    Args:
        signal: One value for each row, NaN or infinite where it is missing.
        predicted: The prediction made on each row, NaN where there is none.
        horizon: A number of rows, or a duration such as `"0.5s"`.
        rate: Rows a second, for a duration and for the daily and weekly rules.
        episode: Each row's episode label. No return crosses a change of label.
        starts: Or a mask of the rows that open episodes.
        ahead: In place of `horizon`, for predictions of the value exactly that much later.
        time: Each row's time. No return crosses a long gap in it, and it gives the rate.

    Examples:
        >>> print(score([0, 1, 2, 3], [1, 2, 2.5, 9], horizon=1))
        error 0.1667 against 1 for the best simple rule (persistence), on 3 rows
    """
    rate = None if rate is None else checks.positive("rate", rate)
    prediction = _prediction(horizon, ahead)
    values = _series("signal", signal)
    values = np.where(np.abs(values) > Request.max_magnitude, np.nan, values)
    predictions = _series("predicted", predicted, len(values))
    checks.finite("predicted", np.where(np.isnan(predictions), 0.0, predictions))
    cuts = episode_starts(starts, len(values))
    if clock := _clock_columns(len(values), time=time, episode=episode):
        clock_starts, rate = read_episodes(clock, rate)
        cuts |= clock_starts

    tally = Tally(prediction.at_rate(rate), rate)
    rows = TallyRows(values, predictions, cuts)
    possible_values = PossibleValues(1, [0])
    for first in range(0, len(values), BATCH_ROWS):
        batch = rows.part(slice(first, first + BATCH_ROWS))
        _, ranges = possible_values(batch.signal.reshape(-1, 1), batch.cuts)
        tally.add(batch, ranges["circle"][:, 0])
    tally.finish()
    return replace(tally.score(), name=None)


def _prediction(horizon: object, ahead: object) -> Prediction:
    if (horizon is None) == (ahead is None):
        raise InputError("say what was predicted with one of horizon= and ahead=")
    if ahead is None:
        return DiscountedMean("signal", "signal", Horizon.parse(horizon).label)
    return ValueAhead("signal", "signal", Horizon.parse(ahead, "ahead").label)


def _clock_columns(n_rows: int, **columns: Any) -> dict[str, "pd.Series[Any]"]:
    """Those of the columns that were given. There are none for no rows."""
    given = {name: column for name, column in columns.items() if column is not None}
    for name, column in given.items():
        if np.shape(column) != (n_rows,):
            raise InputError(f"{name} has shape {np.shape(column)}; give one for each row")
    return {name: pd.Series(column) for name, column in given.items() if n_rows}


def _series(name: str, given: Any, length: int | None = None) -> Floats:
    series = checks.floats(name, given)
    if series.shape[1:] == (1,):
        series = series[:, 0]
    if series.ndim != 1 or length not in (None, len(series)):
        rows = "row" if length is None else f"of the signal's {length} rows"
        raise InputError(f"{name} has shape {series.shape}; give one value for each {rows}")
    return series
