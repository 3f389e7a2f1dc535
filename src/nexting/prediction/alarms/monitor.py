"""The condition of one signal: normal, unexpected, stuck, or without data.

Four statistics each grow with one kind of fault. With m_M the running mean of memory M, and e the
error of a linear one-step predictor:

    error = |e|                       a spike, or the start of a step
    noise = (m₁₆ of √|e|)²            more noise; the root keeps single spikes from counting much
    shift = |m₆ − m₁₂₈|               a step
    drift = |m₁₂₈ − m₂₀₄₈|            a slow change, or a step that is small beside a cycle

The predictor regresses the next change on five differences: of the last two values, and down the
chain x, m₃, m₆, m₃₂, m₁₂₈. Gauss-Seidel sweeps keep its weights near least squares.

There are two *views* of a signal, each with these statistics: its values, and what is left of them
without its pattern, if it has one. A statistic of the values is *explained*, and raises no alarm,
if it is less than half as large without the pattern.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.features.changes import undoes
from nexting.prediction.alarms.patterns import doubt, is_trusted, score_pattern, without_pattern
from nexting.prediction.alarms.thresholds import (
    ACCEPTED,
    KIND,
    MAX_GROWTH,
    MEMORY,
    MIN_RUNS,
    NO_DATA,
    NORMAL,
    RECOVERED,
    STUCK,
    UNEXPECTED,
    Rules,
    end_run,
    forget,
    generation_of,
    has_threshold,
    is_too_long,
    judge,
    raise_peak,
    strength_of,
    update_threshold,
)
from nexting.prediction.online import add_sample, predict, ridge_type, sweep, toward
from nexting.state import Records, between, records

# The views.
VALUES = 0
REMAINDER = 1
N_VIEWS = 2

# The statistics.
ERROR = 0
NOISE = 1
SHIFT = 2
DRIFT = 3
N_STATISTICS = 4
BLOCKS = (8, 32, 16, 128)  # values, for each statistic. Slower statistics have longer blocks.

# The running means.
MEMORIES = (3, 6, 32, 128, 2048, 128)  # values
SHORTEST = 0
SHORT = 1
MEDIUM = 2
SHIFT_REFERENCE = 3
DRIFT_REFERENCE = 4
LONG = 5

NOISE_MEMORY = 16  # values
SIZE_MEMORY = 1000  # values
REGRESSION_MEMORY = 4000  # values
YOUNG_VALUES = 1000  # A sweep follows each of them. Later the weights change slowly.
SWEEP_INTERVAL = 7  # values
N_FEATURES = 5
MAX_WEIGHT = 8.0
MIN_GENERATION = 4096  # values
PENALTY = 0.1  # squared usual sizes
NEUTRAL_INDEX = 1.5  # See `thresholds.fit`.
OUTLIER_SIZE = 3.0  # usual sizes. A larger example counts only as much as one of this size.
STEPS_PER_MISSING_ROW = 3.0  # usual steps of error that are excused
ROWS_MISSING_AT_RESTART = 8.0
ROUNDING = 1e-12  # of the value
IGNORED_VALUES = 8  # at the start, where loggers write placeholders
SETTLING_VALUES = 24  # after those, before peaks are kept
FIRST_MAX_ERROR = 30.0  # usual steps, until the error has a threshold
FAR = 8.0  # spreads from the reference
UNUSUAL = 4.0  # spreads, or usual steps
EXPLAINED = 0.5  # of a statistic of the values
SHORTEST_DRIFT_CYCLE = 256  # rows. A shorter pattern soon follows a drift, so it cannot judge one.


def trackers(n_signals: int) -> Records:
    """The state behind the statistics, `[signal, view]`."""
    return records(
        (n_signals, N_VIEWS),
        age=np.int64,  # Values since the last restart.
        must_restart=bool,
        last=float,
        last_step=float,
        means=(float, len(MEMORIES)),
        root_error=float,
        rows_excused=float,
        learned=np.int64,
        usual_step=float,
        usual_size=float,
        spread=float,  # The usual distance from the shift's reference.
        distance=float,  # The last value's.
        predicted=float,
        features=(float, N_FEATURES),
        ridge=ridge_type(N_FEATURES),
        statistics=(float, N_STATISTICS),
    )


def monitors(n_signals: int) -> Records:
    """The condition of each signal."""
    return records(
        n_signals,
        kind=KIND,
        strength=float,  # Its largest statistic, in thresholds.
        ending=between(RECOVERED, ACCEPTED),  # Of its last alarm.
        rows_in_alarm=np.int64,
        calm_values=np.int64,
        relearning=np.int64,
        values=np.int64,
        last_value=float,
        usual_gap=float,
        best_view=between(VALUES, REMAINDER),  # The one with the lesser spread.
        level=float,  # In that view, before the alarm.
        excursion=float,  # The farthest move from that level.
        is_explained=bool,  # Whether the last value is unusual, but its pattern expected it.
    )


# The statistics of one view.


@helper
def restart(tracker: Any, value: float) -> None:
    """Take `value` as the signal's level, and keep all that was learned."""
    tracker.must_restart = False
    tracker.age = 0
    tracker.last = value
    tracker.predicted = value
    tracker.last_step = 0.0
    tracker.distance = 0.0
    tracker.rows_excused = ROWS_MISSING_AT_RESTART
    for j in range(len(MEMORIES)):
        tracker.means[j] = value
    for j in range(N_STATISTICS):
        tracker.statistics[j] = 0.0


@helper
def track(tracker: Any, value: float, rows_missed: float, max_error: float, in_alarm: bool) -> None:
    """Take in a value, and set `tracker.statistics`.

    Args:
        rows_missed: How many more rows than usual were missing before it.
        max_error: A value moves the state as if its error were at most this, so that the effect
            of a spike soon ends.
        in_alarm: Holds the two reference means, so that they do not follow a fault.
    """
    means = tracker.means
    predicted_step = _predict_step(tracker)
    tracker.predicted = tracker.last + predicted_step
    tracker.distance = abs(value - means[SHIFT_REFERENCE])
    tracker.rows_excused = max(toward(tracker.rows_excused, 0.0, 2.0), rows_missed)
    excused = STEPS_PER_MISSING_ROW * tracker.rows_excused * tracker.usual_step
    step = value - tracker.last
    error = max(abs(step - predicted_step) - excused - ROUNDING * abs(value), 0.0)
    max_step = abs(predicted_step) + excused + max_error
    if abs(step) > max_step:
        step = math.copysign(max_step, step)
        value = tracker.last + step
    tracker.last = value
    tracker.last_step = step
    tracker.age += 1

    holds_references = in_alarm and tracker.age > MEMORIES[MEDIUM]
    for j in range(len(MEMORIES)):
        if not (holds_references and SHIFT_REFERENCE <= j <= DRIFT_REFERENCE):
            means[j] = toward(means[j], value, min(tracker.age, MEMORIES[j]))
    root = math.sqrt(min(error, max_error))
    tracker.root_error = toward(tracker.root_error, root, min(tracker.learned + 1, NOISE_MEMORY))

    drift = abs(means[LONG] - means[DRIFT_REFERENCE])
    if in_alarm:  # The medium mean shows sooner that a fault is over.
        drift = min(drift, abs(means[MEDIUM] - means[DRIFT_REFERENCE]))
    tracker.statistics[ERROR] = error
    tracker.statistics[NOISE] = tracker.root_error**2
    tracker.statistics[SHIFT] = abs(means[SHORT] - means[SHIFT_REFERENCE])
    tracker.statistics[DRIFT] = drift


@helper
def learn_step(tracker: Any) -> None:
    """Fit the predictor to the value that `track` has just taken in."""
    features = tracker.features
    step = tracker.last_step
    tracker.learned += 1
    memory = min(tracker.learned, SIZE_MEMORY)
    squared_size = step * step
    for a in range(N_FEATURES):
        squared_size += features[a] * features[a]
    size = math.sqrt(squared_size)
    tracker.usual_size = toward(tracker.usual_size, size, memory)
    tracker.usual_step = toward(tracker.usual_step, abs(step), memory)
    largest_distance = OUTLIER_SIZE * max(tracker.spread, tracker.usual_step)
    tracker.spread = toward(tracker.spread, min(tracker.distance, largest_distance), memory)

    largest = OUTLIER_SIZE * tracker.usual_size
    importance = (largest / size) ** 2 if size > largest else 1.0
    ridge = tracker.ridge
    add_sample(ridge, features, importance, step, REGRESSION_MEMORY)
    penalty = PENALTY * tracker.usual_size**2
    is_due = tracker.learned < YOUNG_VALUES or tracker.learned % SWEEP_INTERVAL == 0
    if penalty > 0 and is_due:
        sweep(ridge, penalty)
        for a in range(N_FEATURES):
            ridge.w[a] = min(max(ridge.w[a], -MAX_WEIGHT), MAX_WEIGHT)


@helper
def _predict_step(tracker: Any) -> float:
    features = tracker.features
    features[0] = tracker.last_step
    features[1] = tracker.last - tracker.means[SHORTEST]
    for a in range(2, N_FEATURES):
        features[a] = tracker.means[a - 2] - tracker.means[a - 1]
    return predict(tracker.ridge, features)


@helper
def _forget_fault(tracker: Any) -> None:
    """When an alarm ends, take what is left of the fault out of the long mean."""
    means = tracker.means
    if abs(means[MEDIUM] - means[DRIFT_REFERENCE]) < abs(means[LONG] - means[DRIFT_REFERENCE]):
        means[LONG] = means[MEDIUM]


@helper
def _forget_excursion(tracker: Any) -> None:
    """If the signal is back, put its slower means back too. They would prolong the alarm."""
    means = tracker.means
    if abs(means[SHORTEST] - means[SHIFT_REFERENCE]) < tracker.spread:
        means[SHORT] = means[SHORTEST]
        means[MEDIUM] = means[SHIFT_REFERENCE]
        means[LONG] = means[DRIFT_REFERENCE]


# The signal's condition.


@helper
def check_runs(monitor: Any, gaps: Any, repeats: Any, value: float, rules: Rules) -> bool:
    """Look for no data and for a stuck value. Return whether `check_value` should follow."""
    if math.isnan(value):
        gaps.length += 1
        if rules.is_ready and is_too_long(gaps, rules.period_over_rows):
            monitor.kind = NO_DATA
        return False
    memory = MEMORY * rules.period
    end_run(gaps, rules.period_over_rows, memory, rules.learn)
    if monitor.values > 0 and value == monitor.last_value:
        repeats.length += 1
    else:
        end_run(repeats, rules.period_over_rows, memory, rules.learn)
    monitor.values += 1
    monitor.last_value = value
    can_be_stuck = rules.is_ready and repeats.count >= MIN_RUNS
    if can_be_stuck and is_too_long(repeats, rules.period_over_rows):
        monitor.kind = STUCK
        return False
    return True


@helper
def start_episode(monitor: Any, views: Records) -> None:
    """A new episode may be at any level. But an alarm that is on has not recovered by that."""
    if monitor.kind == NORMAL:
        views[VALUES].must_restart = True
        views[REMAINDER].must_restart = True


@helper
def check_value(
    monitor: Any, views: Records, tails: Records, pattern: Any, value: float, gap: int, rules: Rules
) -> None:
    """Compare the statistics with their thresholds, and learn. `gap` rows were missing before."""
    n_views = N_VIEWS if pattern.cycle else 1
    remainder = _follow_pattern(monitor, views[REMAINDER], tails[REMAINDER], pattern, value)
    if monitor.kind > UNEXPECTED:
        _come_back(monitor, views, remainder if monitor.best_view else value)
    if monitor.kind == NORMAL:
        is_closer = is_trusted(pattern) and views[REMAINDER].spread < views[VALUES].spread
        monitor.best_view = REMAINDER if is_closer else VALUES
        monitor.level = views[monitor.best_view].means[SHORT]
        monitor.excursion = 0.0

    for view in range(n_views):
        tracker = views[view]
        seen = remainder if view else value
        if tracker.must_restart or monitor.values <= IGNORED_VALUES:
            restart(tracker, seen)
        else:
            max_error = _max_error(monitor, tracker, tails[view, ERROR])
            track(tracker, seen, gap - monitor.usual_gap, max_error, monitor.kind == UNEXPECTED)
    _judge(monitor, views, tails, pattern, remainder if monitor.best_view else value, gap, rules)
    if not rules.learn:
        return
    for view in range(n_views):
        tracker = views[view]
        if tracker.age == 0 or tracker.must_restart or (view and pattern.doubt):
            continue
        if monitor.kind == NORMAL:
            learn_step(tracker)
        for j in range(N_STATISTICS if tracker.learned > SETTLING_VALUES else 0):
            raise_peak(tails[view, j], tracker.statistics[j], monitor.relearning == 0)
    if monitor.kind == NORMAL and pattern.cycle and not pattern.doubt:
        score_pattern(pattern, views[VALUES].distance, views[REMAINDER].distance)
    if monitor.kind == NORMAL and views[VALUES].age:
        memory = min(views[VALUES].learned, SIZE_MEMORY)
        monitor.usual_gap = toward(monitor.usual_gap, gap, max(memory, 1))


@helper
def update_thresholds(
    monitor: Any, views: Records, tails: Records, pattern: Any, rate: float, rules: Rules
) -> None:
    """After a normal value, keep the signal's false alarms at `rate` for each row."""
    rows_per_value = 1 + monitor.usual_gap
    period = rules.period / rows_per_value
    rate *= rows_per_value / N_STATISTICS
    for view in range(N_VIEWS if pattern.cycle else 1):
        learned = views[view].learned
        generation = generation_of(learned, period, MIN_GENERATION)
        counts = rules.learn and learned > SETTLING_VALUES and not (view and pattern.doubt)
        for j in range(N_STATISTICS):
            tail = tails[view, j]
            update_threshold(tail, counts, BLOCKS[j], rate, NEUTRAL_INDEX, generation, period)


@helper
def expected_value(monitor: Any, views: Records, pattern: Any) -> float:
    """The one-step prediction. During an alarm, which misleads that, the level before it."""
    level = views[monitor.best_view].predicted if monitor.kind == NORMAL else monitor.level
    return float(level + pattern.expected if monitor.best_view else level)


@helper
def _follow_pattern(
    monitor: Any, tracker: Any, tails: Records, pattern: Any, value: float
) -> float:
    """The value without its pattern. With a new pattern, that view learns anew."""
    if not pattern.cycle:
        return 0.0
    if pattern.is_new:
        pattern.is_new = False
        tracker.must_restart = True
        tracker.learned = 0
        for j in range(N_STATISTICS):
            forget(tails[j])
    tracker.must_restart |= pattern.doubt == 1
    level = value - pattern.expected if tracker.must_restart else tracker.means[SHORT]
    return without_pattern(pattern, value, level)


@helper
def _come_back(monitor: Any, views: Records, value: float) -> None:
    """A signal moves again, after it was stuck or had no data. It may be far from where it was."""
    tracker = views[monitor.best_view]
    is_far = abs(value - monitor.level) > FAR * tracker.spread > 0
    monitor.kind = UNEXPECTED if is_far else NORMAL
    monitor.ending = RECOVERED
    monitor.rows_in_alarm = 0
    monitor.calm_values = 0
    monitor.relearning = 0
    start_episode(monitor, views)


@helper
def _max_error(monitor: Any, tracker: Any, tail: Any) -> float:
    if has_threshold(tail):
        limit = float(MAX_GROWTH * tail.threshold)
    else:
        limit = float(FIRST_MAX_ERROR * tracker.usual_step)
    return limit if limit > 0 and monitor.relearning == 0 else math.inf


@helper
def _strength(views: Records, tails: Records, pattern: Any, margin: float) -> float:
    """The largest statistic that is not explained, in thresholds."""
    strength = 0.0
    for j in range(N_STATISTICS):
        scale = 1.0 if j == DRIFT else 1 / margin  # With so few peaks, a drift has its own margin.
        whole = scale * views[VALUES].statistics[j]
        remainder = scale * views[REMAINDER].statistics[j]
        has_remainder = pattern.cycle > (SHORTEST_DRIFT_CYCLE if j == DRIFT else 0)
        if not (has_remainder and remainder < EXPLAINED * whole):
            strength = max(strength, strength_of(tails[VALUES, j], whole))
        if has_remainder and is_trusted(pattern):
            strength = max(strength, strength_of(tails[REMAINDER, j], remainder))
    return strength


@helper
def _is_explained(whole: Any, remainder: Any) -> bool:
    error = whole.statistics[ERROR]
    if error > max(UNUSUAL * whole.usual_step, remainder.statistics[ERROR] / EXPLAINED):
        return True
    return bool(whole.distance > max(UNUSUAL * whole.spread, remainder.distance / EXPLAINED))


@helper
def _judge(
    monitor: Any, views: Records, tails: Records, pattern: Any, value: float, gap: int, rules: Rules
) -> None:
    """Start or end an alarm. It is not calm while it is far off, whatever its thresholds are."""
    tracker = views[monitor.best_view]
    monitor.strength = _strength(views, tails, pattern, rules.margin)
    monitor.is_explained = pattern.cycle > 0 and _is_explained(views[VALUES], views[REMAINDER])
    move = value - monitor.level
    if abs(move) > abs(monitor.excursion):
        monitor.excursion = move
    is_far = min(abs(move), tracker.distance) > FAR * tracker.spread > 0
    was_on = monitor.kind == UNEXPECTED
    if was_on and abs(monitor.excursion) > FAR * tracker.spread:
        _forget_excursion(tracker)
    judge(monitor, monitor.strength == 0 and not is_far, gap + 1, rules)
    if not was_on or monitor.kind == UNEXPECTED:
        return
    if monitor.relearning:
        doubt(pattern)
    for view in range(N_VIEWS):
        views[view].must_restart |= monitor.relearning > 0
        _forget_fault(views[view])
    level = tracker.means[SHORT]
    is_usual = abs(level - tracker.means[SHIFT_REFERENCE]) <= tracker.spread
    if not (is_usual or undoes(level - monitor.level - monitor.excursion, monitor.excursion)):
        monitor.ending = ACCEPTED
