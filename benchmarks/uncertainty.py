"""Intervals and the chances of limits: `python -m benchmarks.uncertainty`.

All figures are from the second half of each series.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from river import linear_model, optim, preprocessing
from scipy.signal import lfilter

import nexting as nx
from benchmarks import series
from benchmarks.series import Series, geometric_mean, show
from nexting.arrays import Floats

LEARNERS = ("fast", "full")
COVERAGES = (0.8, 0.9)
RESIDUALS = 1000  # The rival's bounds are quantiles of so many of the latest residuals.
LIMIT_QUANTILE = 0.9
LOGISTIC_STEPS = (0.003, 0.01, 0.03, 0.1)
FEWEST_IN_A_TENTH = 200  # rows


class Bounded(NamedTuple):
    """A prediction with its interval, and its truth, which is known `delay` rows later."""

    predicted: Floats
    low: Floats
    high: Floats
    truth: Floats
    delay: int

    def coverage(self, rows: slice | Floats) -> float:
        """The share of those rows on which the interval held the truth."""
        held = (self.low <= self.truth) & (self.truth <= self.high)
        return float(held[rows][np.isfinite(self.truth[rows])].mean())

    def pinball_ratio(self, coverage: float, rows: slice) -> float:
        """The pinball loss of both bounds, over that of the latest residuals' quantiles."""
        residuals = pd.Series(self.truth - self.predicted).shift(self.delay).rolling(RESIDUALS, 1)
        ours = theirs = 0.0
        for bound, level in ((self.low, (1 - coverage) / 2), (self.high, (1 + coverage) / 2)):
            rival = self.predicted + residuals.quantile(level).to_numpy()
            ours += _pinball((self.truth - bound)[rows], level)
            theirs += _pinball((self.truth - rival)[rows], level)
        return ours / theirs


def distances(case: Series) -> dict[str, int]:
    """The rows ahead at which a series is tried."""
    return {"+1": 1, "+h": case.horizon, "+100": 100}


def bounded(case: Series, learner: str, coverage: float) -> Iterator[tuple[str, Bounded]]:
    """The mean, and the value at each distance."""
    asked = {"mean": ({"horizons": case.horizon}, case.mean(), 5 * case.horizon)}
    asked |= {name: ({"ahead": n}, case.ahead(n), n) for name, n in distances(case).items()}
    for name, (arguments, truth, delay) in asked.items():
        predictor = nx.Predictor(case.target, learner=learner, interval=coverage, **arguments)
        predicted, low, high = predictor.run(case.frame).to_numpy().T
        yield name, Bounded(predicted, low, high, truth, delay)


def intervals(group: list[Series], learner: str) -> None:
    """Coverage and pinball loss."""
    for coverage in COVERAGES:
        covered = pd.DataFrame()
        losses = pd.DataFrame()
        for case in group:
            for name, result in bounded(case, learner, coverage):
                covered.loc[case.name, name] = result.coverage(case.second_half)
                losses.loc[case.name, name] = result.pinball_ratio(coverage, case.second_half)
        losses.loc["geometric mean"] = geometric_mean(losses)
        table = pd.concat({"coverage": covered, "pinball ratio": losses}, axis=1)
        show(f"{learner}, intervals of {coverage:.0%}", table)


def changing_noise(learner: str, n_rows: int = 30_000) -> pd.DataFrame:
    """The coverage of 90% intervals while the noise changes tenfold, smoothly or in steps."""
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(n_rows) * 2 * np.pi / 3000)
    table = pd.DataFrame()
    for shape, level in (("smooth", wave), ("steps", np.sign(wave) * (np.abs(wave) > 0.5))):
        size = 10 ** (level / 2)
        y = lfilter([1], [1, -0.9], size * rng.normal(size=n_rows))
        case = Series(shape, pd.DataFrame({"y": y}), horizon=10)
        late = np.arange(n_rows)[case.second_half]
        thirds = np.array_split(late[np.argsort(size[late], kind="stable")], 3)
        for name, result in bounded(case, learner, 0.9):
            table.loc[f"{shape}, calmest third", name] = result.coverage(thirds[0])
            table.loc[f"{shape}, wildest third", name] = result.coverage(thirds[2])
    return table


def frozen(group: list[Series], learner: str) -> pd.DataFrame:
    """The coverage of 90% intervals when the model is frozen and the target changes."""
    table = pd.DataFrame()
    for case in group:
        first, second = case.frame[: case.second_half.start], case.frame[case.second_half]
        middle = first[case.target].mean()
        y = second[case.target].to_numpy() - middle
        changes = {"same": y, "10 times": 10 * y, "a tenth": y / 10, "reversed": y[::-1]}
        changes["noisier"] = y + y.std() * np.random.default_rng(0).normal(size=len(y))
        learned = nx.Predictor(case.target, ahead=case.horizon, learner=learner, interval=0.9)
        learned.run(first)
        for name, changed in changes.items():
            frame = second.assign(**{case.target: middle + changed})
            predicted, low, high = copy.deepcopy(learned).run(frame, learn=False).to_numpy().T
            truth = frame[case.target].shift(-case.horizon).to_numpy()
            result = Bounded(predicted, low, high, truth, case.horizon)
            table.loc[case.name, name] = result.coverage(slice(None))
    return table


def logistic(y: Floats, events: Floats, rows_ahead: int, step: float) -> Floats:
    """An online logistic regression on the level and the slope, taught when the event is known."""
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression(
        optim.SGD(step), intercept_lr=step
    )
    slopes = np.diff(y, prepend=y[0])
    rows = [{"level": level, "slope": slope} for level, slope in zip(y, slopes, strict=True)]
    chances = []
    for t, row in enumerate(rows):
        if t >= rows_ahead:
            model.learn_one(rows[t - rows_ahead], bool(events[t - rows_ahead]))
        chances.append(model.predict_proba_one(row)[True])
    return np.array(chances)


def miscalibration(chances: Floats, events: Floats) -> float:
    """The mean distance between chance and frequency, over the tenths that have enough rows."""
    tenths = pd.Series(events - chances).groupby(np.minimum(chances * 10, 9).astype(int))
    return float(tenths.mean()[tenths.size() >= FEWEST_IN_A_TENTH].abs().mean())


def limits(group: list[Series]) -> None:
    """Brier scores over the rival's, which gets the best of its step sizes, and calibration."""
    tables = {key: pd.DataFrame() for key in np.ndindex(len(LEARNERS), 2)}
    for case in group:
        limit = float(np.quantile(case.y, LIMIT_QUANTILE))
        for name, n in distances(case).items():
            events = (pd.Series(case.y).rolling(n).max().shift(-n) > limit).to_numpy(float)
            rows = slice(case.second_half.start, -n)
            rivals = (logistic(case.y, events, n, step) for step in LOGISTIC_STEPS)
            rival = min(np.mean((chances - events)[rows] ** 2) for chances in rivals)
            for i, learner in enumerate(LEARNERS):
                limited = f"{case.target}>{limit!r}"
                predictor = nx.Predictor(case.target, ahead=n, limits=limited, learner=learner)
                chances = predictor.run(case.frame).to_numpy()[rows, 1]
                tables[i, 0].loc[case.name, name] = np.mean((chances - events[rows]) ** 2) / rival
                tables[i, 1].loc[case.name, name] = miscalibration(chances, events[rows])
    for i, learner in enumerate(LEARNERS):
        tables[i, 0].loc["all"] = geometric_mean(tables[i, 0])
        tables[i, 1].loc["all"] = tables[i, 1].mean()
        table = pd.concat({"Brier ratio": tables[i, 0], "miscalibration": tables[i, 1]}, axis=1)
        show(f"{learner}, limits at the 90th percentile", table)


def _pinball(errors: Floats, level: float) -> float:
    return float(np.nanmean(np.maximum(level * errors, (level - 1) * errors)))


def main() -> None:
    """Print the tables."""
    group = series.real() + series.synthetic()
    for learner in LEARNERS:
        intervals(group, learner)
        show(f"{learner}, noise that changes tenfold", changing_noise(learner))
        show(f"{learner}, frozen at the middle", frozen(group, learner))
    limits(group)


if __name__ == "__main__":
    main()
