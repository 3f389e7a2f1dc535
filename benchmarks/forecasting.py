"""`fast` and `full` against their rivals: `python -m benchmarks.forecasting`.

Each figure is an error over that of persistence, on the second half of a series. Our models are
told only the target and how far ahead to look.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import rivals, series
from benchmarks.rivals import Problem
from benchmarks.series import Series, geometric_mean, show
from nexting.arrays import Floats

LEARNERS = ("fast", "full")
RIVALS: dict[str, Callable[[Problem], Floats]] = {
    "seasonal naive": rivals.seasonal_naive,
    "ridge": rivals.ridge,
    "LightGBM": rivals.boosted_trees,
}


def ours(own: Series, learner: str, **asked: int) -> Floats:
    """One prediction, made online from the first row."""
    return np.asarray(nx.Predictor(own.target, learner=learner, **asked).run(own.frame).iloc[:, 0])


def compared(problem: Problem, **asked: int) -> dict[str, float]:
    """The absolute errors of the rivals and of our models."""
    own = problem.series
    predicted = {name: rival(problem) for name, rival in RIVALS.items()}
    predicted |= {learner: ours(own, learner, **asked) for learner in LEARNERS}
    return {name: own.ratio(values, problem.truth) for name, values in predicted.items()}


def means(own: Series) -> dict[str, float]:
    """The weighted mean, with our squared errors too."""
    errors = compared(Problem.mean(own), horizons=own.horizon)
    errors["full/best rival"] = errors["full"] / min(1.0, *(errors[name] for name in RIVALS))
    for learner in LEARNERS:
        predicted = ours(own, learner, horizons=own.horizon)
        errors[f"{learner}, squared"] = own.ratio(predicted, own.mean(), power=2)
    return errors


def values_ahead(own: Series) -> dict[str, float]:
    """The value a horizon ahead, and ours also at 1 and 100 rows."""
    errors = compared(Problem.ahead(own, own.horizon), ahead=own.horizon)
    for rows in (1, 100):
        for learner in LEARNERS:
            errors[f"{learner} +{rows}"] = own.ratio(
                ours(own, learner, ahead=rows), own.ahead(rows)
            )
    return errors


def table(measure: Callable[[Series], dict[str, float]], group: Sequence[Series]) -> pd.DataFrame:
    """A row for each series, and their geometric mean."""
    rows = pd.DataFrame({f"{own.name}, {own.horizon}": measure(own) for own in group}).T
    rows.loc["geometric mean"] = geometric_mean(rows)
    return rows


def main() -> None:
    """Print the tables. LightGBM takes most of the time, which is about ten minutes."""
    groups = {"held-out": series.held_out, "real": series.real, "synthetic": series.synthetic}
    for name, read in groups.items():
        group = read()
        show(f"The weighted mean, {name} series", table(means, group))
        show(f"The value ahead, {name} series", table(values_ahead, group))


if __name__ == "__main__":
    main()
