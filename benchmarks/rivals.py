"""Forecasters that a skilled user would write: a seasonal naive rule, ridge and LightGBM.

They predict the second half of a series. They may study its first half, are told its seasons, and
are fitted again as they go, on the rows whose truth is known by then.
"""

from collections.abc import Callable
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.linear_model import Ridge  # type: ignore[import-untyped]

from benchmarks.series import Series
from nexting.arrays import Floats

RIDGE_FITS = 16
RIDGE_PENALTIES = (0.01, 1.0, 100.0, 1e4)
LIGHTGBM_FITS = 6
VALIDATION_SHARE = 0.15  # The latest labelled rows choose the penalty, or the number of trees.
MOST_INPUT_FEATURES = 256


class Problem(NamedTuple):
    """What is predicted: `truth[t]` is a weighted sum of y[t + 1], y[t + 2], and so on.

    Attributes:
        known: Further features, made from the coming values of known columns.
    """

    series: Series
    truth: Floats
    weights: Floats
    known: Floats | None = None

    @classmethod
    def mean(cls, series: Series) -> "Problem":
        """The weighted mean at the series' horizon. It counts as known after five horizons."""
        return cls(series, series.mean(), (1 - 1 / series.horizon) ** np.arange(5 * series.horizon))

    @classmethod
    def ahead(cls, series: Series, rows: int) -> "Problem":
        """The value so many rows later."""
        return cls(series, series.ahead(rows), np.eye(rows)[-1])


def seasonal_naive(problem: Problem) -> Floats:
    """What followed the same moment one period ago, for the best period on the first half."""
    periods = problem.series.periods or (_best_period(problem),)
    return min((_repeated(problem, p) for p in periods), key=lambda own: _early_error(problem, own))


def ridge(problem: Problem) -> Floats:
    """Ridge regression on standardised features."""

    def fit(X: Floats, y: Floats) -> Callable[[Floats], Floats]:
        mean = X.mean(axis=0)
        spread = np.where(X.std(axis=0) > 1e-9, X.std(axis=0), np.inf)
        Z = (X - mean) / spread
        split = int(len(y) * (1 - VALIDATION_SHARE))

        def error(penalty: float) -> float:
            model = Ridge(penalty).fit(Z[:split], y[:split])
            return float(np.abs(model.predict(Z[split:]) - y[split:]).mean())

        model = Ridge(min(RIDGE_PENALTIES, key=error)).fit(Z, y)
        return lambda later: np.asarray(model.predict(np.clip((later - mean) / spread, -10, 10)))

    return _refitted(problem, fit, RIDGE_FITS)


def boosted_trees(problem: Problem) -> Floats:
    """LightGBM. Validation chooses between two losses, and the number of trees."""

    def fit(X: Floats, y: Floats) -> Callable[[Floats], Floats]:
        split = int(len(y) * (1 - VALIDATION_SHARE))
        common = {"learning_rate": 0.05, "feature_fraction": 0.5, "metric": "l1", "verbose": -1}
        trials = []
        for loss in ("l1", "l2"):
            settings = common | {"objective": loss, "num_threads": 1, "max_bin": 127}
            trial = lightgbm.train(
                settings,
                lightgbm.Dataset(X[:split], y[:split]),
                num_boost_round=600,
                valid_sets=[lightgbm.Dataset(X[split:], y[split:])],
                callbacks=[lightgbm.early_stopping(40, verbose=False)],
            )
            trials.append((trial.best_score["valid_0"]["l1"], trial.best_iteration, settings))
        _, n_trees, settings = min(trials, key=lambda trial: trial[0])
        model = lightgbm.train(settings, lightgbm.Dataset(X, y), n_trees)
        return lambda later: np.asarray(model.predict(later))

    return _refitted(problem, fit, LIGHTGBM_FITS)


def features(problem: Problem) -> Floats:
    """Levels, lags and moving averages of every column, and the seasonal rules."""
    series = problem.series
    reach = max(8 * series.horizon, 64)
    per_input = min(64, MOST_INPUT_FEATURES // series.frame.shape[1])
    columns = []
    for name, values in series.frame.items():
        count = 48 if name == series.target else per_input
        lags = np.unique(np.geomspace(1, reach, count).round().astype(int))
        lengths = np.geomspace(2, reach, 1 + count // 6)
        columns.append(values)
        columns += [values.shift(lag).fillna(values.iloc[0]) - values for lag in lags]
        columns += [values.ewm(alpha=1 / length).mean() - values for length in lengths]
    y = pd.Series(series.y)
    for period in series.periods or (_best_period(problem),):
        columns += [_repeated(problem, period) - y, y.shift(period).fillna(y) - y]
    return np.column_stack(columns if problem.known is None else [*columns, problem.known])


def _refitted(
    problem: Problem, fit: Callable[[Floats, Floats], Callable[[Floats], Floats]], n_fits: int
) -> Floats:
    """Each fit learns the change from the present value, and predicts until the next fit."""
    y = problem.series.y
    X = features(problem)
    labels = problem.truth - y
    predicted = y.copy()
    for rows in np.array_split(np.arange(len(y))[problem.series.second_half], n_fits):
        known = np.flatnonzero(np.isfinite(labels[: rows[0] - len(problem.weights)]))
        predicted[rows] += fit(X[known], labels[known])(X[rows])
    return predicted


def _repeated(problem: Problem, period: int) -> Floats:
    """The truth of each row, if the last `period` rows repeat for ever."""
    lags = -np.arange(1, len(problem.weights) + 1) % period
    taps = np.bincount(lags, problem.weights) / problem.weights.sum()
    y = problem.series.y
    return np.asarray(y[0] + lfilter(taps, 1, y - y[0]))


def _best_period(problem: Problem) -> int:
    periods = range(2, min(1000, len(problem.truth) // 8))
    return min(periods, key=lambda period: _early_error(problem, _repeated(problem, period)))


def _early_error(problem: Problem, predicted: Floats) -> float:
    n_rows = len(predicted)
    rows = slice(n_rows // 8, n_rows // 2 - len(problem.weights))
    return float(np.nanmean(np.abs(predicted - problem.truth)[rows]))
