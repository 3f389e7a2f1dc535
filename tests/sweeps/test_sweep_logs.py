import numpy as np
import pandas as pd
import pytest

import nexting as nx

GRID = {"alpha": [0.1, 0.5], "lam": [0, 0.9]}


@pytest.fixture(scope="module")
def frame():
    """Two trials at 10 Hz, with a gap in time, missing values and a spike."""
    rng, t = np.random.default_rng(0), np.arange(900)
    force = 50 + 10 * np.sin(t / 7) + rng.normal(size=900)
    force[[0, 200, 201]], force[300] = np.nan, 1e6
    emg = np.where(t % 97 == 50, -200, np.cos(t / 7))
    return pd.DataFrame(
        {"time": t / 10 + 60 * (t > 700), "trial": t // 450, "emg": emg, "force": force}
    )


@pytest.mark.parametrize("inputs", [None, ["emg"]])
@pytest.mark.parametrize("learner", ["true-online", "accumulating", "replacing"])
def test_the_predictors_own_setting_scores_as_the_predictor_does(frame, learner, inputs):
    asked = {"targets": ["force"], "horizons": [4, "1s"], "inputs": inputs}
    asked |= {"episode": "trial", "missing": -200}
    table = nx.sweep(frame, learners=learner, **GRID, **asked)
    predicted = nx.Predictor(learner=learner, **asked).run(frame)
    starts = frame.index.isin([450, 701])
    rows = table.query("alpha == 0.1 and lam == 0.9")
    assert rows["horizon"].tolist() == ["4", "1s"]
    for row in rows.itertuples():
        column = predicted[f"force@{row.horizon}"]
        score = nx.score(frame["force"], column, row.horizon, rate=10, starts=starts)
        assert (row.mae, row.persistence_mae) == pytest.approx((score.mae, score.persistence_mae))


def test_no_step_size_is_persistence_and_too_much_diverges(frame):
    table = nx.sweep(frame, targets="emg", horizons=5, missing=-200, alpha=[0, 0.3, 50], lam=0.9)
    still, sound, wild = table.itertuples()
    assert still.mae == pytest.approx(still.persistence_mae)
    assert sound.mae_low < sound.mae < sound.mae_high < still.mae_low
    assert table["diverged"].tolist() == [False, False, True]
    assert np.isnan(wild.mae)
    assert wild.persistence_mae == still.persistence_mae


def test_a_file_and_its_frame_give_the_same_table(biceps):
    asked = {"targets": "amplitude", "horizons": "0.5s", **GRID}
    table = nx.sweep(biceps, **asked)
    pd.testing.assert_frame_equal(table, nx.sweep(nx.read_log(biceps), **asked), check_exact=True)


def test_parts_of_a_log_with_one_other_value_are_not_used(frame, tmp_path):
    def done_before(source):
        heard, asked = [], {"targets": "force", "horizons": 4, "parts": tmp_path, **GRID}
        nx.sweep(source, **asked, progress=lambda done, _: heard.append(done))
        return heard[0]

    changed = frame.assign(emg=frame["emg"].where(frame.index != 800, 0.5))
    assert [done_before(source) for source in (frame, frame.copy(), changed)] == [0, 2, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": None}, "needs targets="),
        ({"targets": []}, "nothing to predict"),
        ({"targets": "forse"}, "did you mean 'force'"),
        ({"targets": ["force", "force"]}, "ask for it once"),
        ({"horizons": []}, "no horizon"),
        ({"horizons": "soon"}, "horizon 'soon'"),
        ({"horizons": 1000}, "force@1000 cannot be scored"),
        ({"runs": 3}, "takes no runs="),
        ({"source": pd.DataFrame({"force": []})}, "no rows"),
        ({"source": pd.DataFrame({"force": ["a", "b"]})}, "force"),
        ({"source": "absent.csv"}, r"absent\.csv"),
    ],
)
def test_bad_input_is_named(frame, changes, message):
    with pytest.raises(nx.InputError, match=message):
        nx.sweep(**{"source": frame, "targets": "force", "horizons": 4, **GRID} | changes)
