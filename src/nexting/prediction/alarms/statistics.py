"""Four statistics of one signal, each of which grows with one kind of fault.

With m_M the running mean of memory M, and e the error of a linear one-step predictor:

    error = |e|                       a spike, or the start of a step
    noise = (m₁₆ of √|e|)²            more noise; the root keeps single spikes from counting much
    shift = |m₆ − m₁₂₈|               a step
    drift = |m₁₂₈ − m₂₀₄₈|            a slow change, or a step that is small beside a cycle

The predictor regresses the next change on five differences: of the last two values, and down the
chain x, m₃, m₆, m₃₂, m₁₂₈. Its least-squares weights get one Gauss-Seidel sweep for each value.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.state import Records, records

ERROR = 0
NOISE = 1
SHIFT = 2
DRIFT = 3
N_STATISTICS = 4

MEMORIES = (3, 6, 32, 128, 2048, 128)  # values, of each running mean
SHORT = 1
MEDIUM = 2
SHIFT_REFERENCE = 3
DRIFT_REFERENCE = 4
LONG = 5
NOISE_MEMORY = 16  # values
SIZE_MEMORY = 1000  # values
REGRESSION_MEMORY = 4000  # values
N_FEATURES = 5
MAX_WEIGHT = 8.0
OUTLIER_SIZE = 3.0  # usual sizes. A larger example counts only as much as one of this size.
STEPS_PER_MISSING_ROW = 3.0  # usual steps of error that are excused
ROWS_MISSING_AT_RESTART = 8.0
ROUNDING = 1e-12  # of the value
_NEGLIGIBLE = 1e-280  # Arithmetic on subnormal numbers is a hundred times slower.


def trackers(n_signals: int) -> Records:
    """The state behind the statistics of each signal."""
    return records(
        n_signals,
        age=np.int64,
        last=float,
        last_step=float,
        means=(float, len(MEMORIES)),
        root_error=float,
        rows_excused=float,
        learned=np.int64,
        usual_step=float,
        usual_size=float,
        features=(float, N_FEATURES),
        products=(float, (N_FEATURES, N_FEATURES)),
        products_with_step=(float, N_FEATURES),
        weights=(float, N_FEATURES),
        statistics=(float, N_STATISTICS),
    )


@helper
def toward(mean: float, value: float, memory: float) -> float:
    """A running mean after one more value."""
    mean += (value - mean) / memory
    return mean if abs(mean) > _NEGLIGIBLE else 0.0


@helper
def restart(tracker: Any, value: float) -> None:
    """Take `value` as the signal's level, and keep all that was learned."""
    tracker.age = 0
    tracker.last = value
    tracker.last_step = 0.0
    tracker.rows_excused = ROWS_MISSING_AT_RESTART
    for j in range(len(MEMORIES)):
        tracker.means[j] = value


@helper
def track(tracker: Any, value: float, rows_missed: float, max_error: float, in_alarm: bool) -> None:
    """Take in a value, and set `tracker.statistics`.

    Args:
        tracker: One of `trackers`.
        value: The signal's next value.
        rows_missed: How many more rows than usual were missing before it.
        max_error: A value moves the state as if its error were at most this, so that the effect
            of a spike soon ends.
        in_alarm: Holds the two reference means, so that they do not follow a fault.
    """
    predicted_step = _predict_step(tracker)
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

    means = tracker.means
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
def forget_fault(tracker: Any) -> None:
    """When an alarm ends, take what is left of the fault out of the long mean."""
    means = tracker.means
    if abs(means[MEDIUM] - means[DRIFT_REFERENCE]) < abs(means[LONG] - means[DRIFT_REFERENCE]):
        means[LONG] = means[MEDIUM]


@helper
def learn_step(tracker: Any) -> None:
    """Fit the predictor to the value that `track` has just taken in."""
    features = tracker.features
    products = tracker.products
    step = tracker.last_step
    tracker.learned += 1
    squared_size = step * step
    for a in range(N_FEATURES):
        squared_size += features[a] * features[a]
    size = math.sqrt(squared_size)
    tracker.usual_size = toward(tracker.usual_size, size, min(tracker.learned, SIZE_MEMORY))
    tracker.usual_step = toward(tracker.usual_step, abs(step), min(tracker.learned, SIZE_MEMORY))
    largest = OUTLIER_SIZE * tracker.usual_size
    importance = (largest / size) ** 2 if size > largest else 1.0

    memory = min(tracker.learned, REGRESSION_MEMORY)
    for a in range(N_FEATURES):
        weighted = importance * features[a]
        with_step = toward(tracker.products_with_step[a], weighted * step, memory)
        tracker.products_with_step[a] = with_step
        unexplained = with_step
        for b in range(N_FEATURES):
            products[a, b] = toward(products[a, b], weighted * features[b], memory)
            if b != a:
                unexplained -= products[a, b] * tracker.weights[b]
        if products[a, a] > 0:
            weight = unexplained / (products[a, a] * (1 + 1 / memory))  # A ridge of one example.
            tracker.weights[a] = min(max(weight, -MAX_WEIGHT), MAX_WEIGHT)


@helper
def _predict_step(tracker: Any) -> float:
    features = tracker.features
    features[0] = tracker.last_step
    features[1] = tracker.last - tracker.means[0]
    for a in range(2, N_FEATURES):
        features[a] = tracker.means[a - 2] - tracker.means[a - 1]
    step = 0.0
    for a in range(N_FEATURES):
        step += tracker.weights[a] * features[a]
    return step
