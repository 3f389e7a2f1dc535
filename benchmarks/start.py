"""How soon a new model is useful: `python -m benchmarks.start`.

Each figure is the error of the value a horizon h ahead, over that of persistence. It is pooled
over six new models, which start at even spaces in the series.
"""

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import forecasting, series
from benchmarks.series import Series, show

N_STARTS = 6
SPANS = ((3, 10), (10, 30))  # in horizons


def early_errors(own: Series) -> dict[str, float]:
    """The ratio in each span."""
    h = own.horizon
    n_rows = SPANS[-1][1] * h
    ours = np.zeros(n_rows)
    of_persistence = np.zeros(n_rows)
    for first in np.linspace(0, len(own.frame) - n_rows - h, N_STARTS).astype(int):
        rows = slice(first, first + n_rows)
        predicted = nx.Predictor(own.target, ahead=h).run(own.frame[rows]).to_numpy()[:, 0]
        truth = own.ahead(h)[rows]
        ours += abs(predicted - truth)
        of_persistence += abs(own.y[rows] - truth)
    return {
        f"{low}h to {high}h": ours[low * h : high * h].sum()
        / of_persistence[low * h : high * h].sum()
        for low, high in SPANS
    }


def random_walks() -> list[Series]:
    """Nothing can beat persistence on these, so they show the cost of trusting too soon."""
    walk = np.random.default_rng(0).normal(size=20_000).cumsum()
    return [Series("random walk", pd.DataFrame({"y": walk}), h) for h in (3, 10, 33, 100)]


def main() -> None:
    """Print the tables."""
    groups = {"Real": series.real, "Held-out": series.held_out, "Unpredictable": random_walks}
    for name, read in groups.items():
        show(f"{name} series", forecasting.table(early_errors, read()))


if __name__ == "__main__":
    main()
