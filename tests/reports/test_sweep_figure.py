import io

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.reports.sweep_figure import plot_sweep

TABLE = pd.DataFrame(
    {
        "learner": "true-online",
        "alpha": [0.1, 0.1, 1, 1],
        "lam": [0, 0.9, 0, 0.9],
        "mse": [4, 3, 2, np.nan],
        "mse_low": [3.5, 2.5, 1.5, np.nan],
        "mse_high": [4.5, 3.5, 2.5, np.nan],
    }
)


def test_it_draws_each_lam_against_alpha_and_the_best_against_lam():
    by_alpha, by_lam = plot_sweep(TABLE).axes
    *curves, crosses = by_alpha.lines
    np.testing.assert_equal([curve.get_ydata() for curve in curves], [[4, 2], [3, np.nan]])
    assert list(crosses.get_xdata()) == [1]
    assert by_lam.lines[0].get_xydata().tolist() == [[0, 2], [0.9, 3]]
    intervals = [segment[:, 1].tolist() for segment in by_lam.collections[0].get_segments()]
    assert intervals == [[1.5, 2.5], [2.5, 3.5]]


@pytest.mark.parametrize("mae", [[4, 3, 2, np.nan], np.nan, 0])
def test_a_logs_csv_is_drawn_with_a_row_for_each_prediction_whatever_its_errors(mae):
    rows = TABLE[["learner", "alpha", "lam"]].assign(mae=mae, persistence_mae=5, horizon=10)
    figure = plot_sweep(pd.concat([rows.assign(target=name) for name in ("$\\a$", "b")]))
    figure.savefig(io.BytesIO(), dpi=20)
    assert len(figure.axes) == 4
    assert list(figure.axes[0].lines[-1].get_ydata()) == [5, 5]


@pytest.mark.parametrize("table", [TABLE.iloc[:0], TABLE.drop(columns="lam"), "sweep.csv"])
def test_anything_else_is_refused(table):
    with pytest.raises(nx.InputError, match="takes a sweep's table"):
        plot_sweep(table)
