import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nexting as nx
from nexting.learners import LEARNERS
from nexting.worlds import RewardProcess, one_state, random_process
from tests.reference.reward_processes import mean_squared_error

METHODS = ["accumulating", "replacing", "true-online"]
WORLD = random_process(6, 2, 0.1, features="binary")
WORLDS = {
    "tabular": random_process(6, 2, 0.1),
    "binary": WORLD,
    "normal": random_process(8, 3, 0, features="normal"),
    "episodic": RewardProcess([[0.2, 0.5, 0.3], [0.6, 0, 0.4]], [1, -2], gamma=1, noise=0.5),
}


@pytest.mark.parametrize("name", WORLDS)
def test_each_row_is_that_learner_stepped_alone_on_the_same_samples(name):
    world, grid = WORLDS[name], {"alpha": [0.2, 0.05], "lam": [0.9, 0]}
    table = nx.sweep(world, learners=METHODS, **grid, steps=25, runs=3, seed=7)
    assert len(table.drop_duplicates(["learner", "alpha", "lam"])) == len(table) == 12
    for row in table.itertuples():
        errors = [
            mean_squared_error(
                LEARNERS[row.learner](world.features.shape[1], row.alpha, world.gamma, row.lam),
                world,
                world.sample(25, seed=(7, run)),
            )
            for run in range(3)
        ]
        low, high = stats.ttest_1samp(errors, 0).confidence_interval(0.95)
        assert (row.mse, row.mse_low, row.mse_high) == pytest.approx(
            (np.mean(errors), max(low, 0), high), rel=1e-9
        )


def test_how_the_work_is_cut_changes_nothing(monkeypatch):
    def table():
        alphas = np.linspace(0.01, 0.3, 40)
        return nx.sweep(WORLD, alpha=alphas, lam=[0, 0.5, 1], steps=30, runs=3, progress=note)

    def note(done, total):
        totals.add(total)

    totals = set()
    whole = table()
    monkeypatch.setattr("nexting.sweeps.worlds._PART_WORK", 1)
    monkeypatch.setattr("nexting.sweeps.worlds._NUMBERS_PER_BLOCK", 1)
    pd.testing.assert_frame_equal(table(), whole, rtol=1e-9)
    assert totals == {1, 18}


def test_a_setting_that_diverges_stays_in_the_table_with_no_error():
    """In 100 steps α = 1 blows up without overflowing, and α = 1e6 overflows."""
    table = nx.sweep(one_state(), learners="accumulating", alpha=[0.01, 1, 1e6], lam=1, steps=100)
    assert table["diverged"].tolist() == [False, True, True]
    assert table[["mse", "mse_low", "mse_high"]].isna().all(axis=1).tolist() == [False, True, True]


def test_one_run_has_no_interval():
    row = nx.sweep(WORLD, alpha=0.1, lam=0.5, steps=10, runs=1).iloc[0]
    assert row["mse"] > 0
    assert np.isnan(row["mse_low"])


def test_kept_parts_serve_the_same_call_and_no_other(tmp_path):
    def done_before(world=WORLD, **changes):
        heard, settings = [], {"alpha": 0.1, "lam": 0.5, "steps": 10, "runs": 2} | changes
        nx.sweep(world, **settings, parts=tmp_path, progress=lambda done, _: heard.append(done))
        return heard[0]

    assert (done_before(), done_before()) == (0, 1)
    assert not done_before(random_process(6, 2, 0.2, features="binary"))
    others = {"alpha": 0.2, "lam": 0.6, "steps": 11, "runs": 3, "seed": 1, "learners": "replacing"}
    assert [name for name, value in others.items() if done_before(**{name: value})] == []


def test_a_failing_task_names_its_settings_and_finished_parts_are_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(LEARNERS, "replacing", broken_in_banks)
    with pytest.raises(RuntimeError, match=r"replacing with alpha 0.1 to 0.2 and lam 0.5, in runs"):
        nx.sweep(WORLD, learners=METHODS[:2], alpha=[0.1, 0.2], lam=0.5, workers=1, parts=tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == 1


def broken_in_banks(n_features, alpha, **_):
    if len(alpha) > 1:
        raise MemoryError


def test_memory_does_not_grow_with_steps_times_settings():
    def peak(steps):
        tracemalloc.start()
        nx.sweep(WORLD, alpha=np.linspace(0.01, 0.1, 500), lam=0.5, steps=steps, runs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # Loads the kernels.
    assert peak(20_000) - peak(2_000) < 18_000 * 100  # A number for each setting is 4,000 bytes.


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alpha": []}, "alpha is empty"),
        ({"alpha": "0.1,0.2"}, "alpha is '0.1,0.2'"),
        ({"alpha": [0.1, -1]}, r"alpha\[1\] is -1"),
        ({"alpha": [[0.1], [0.2]]}, "flat list"),
        ({"alpha": [0.1, 0.1]}, "alpha repeats 0.1"),
        ({"lam": [np.nan]}, r"lam\[0\] is nan"),
        ({"lam": 1.5}, "lam is 1.5"),
        ({"alpha": np.arange(1000), "lam": np.linspace(0, 1, 1000)}, "past the limit"),
        ({"learners": []}, "learners is empty"),
        ({"learners": "true-onlin"}, "did you mean 'true-online'"),
        ({"learners": "lstd"}, "has no alpha"),
        ({"learners": "swift", "alpha": 0}, "swift cannot take"),
        ({"steps": 0}, "steps is 0"),
        ({"runs": 10**12}, "runs × settings"),
        ({"seed": -1}, "seed is -1"),
        ({"targets": "force"}, "takes no targets="),
        ({"workers": 0}, "workers is 0"),
        ({"workers": 2, "executor": ThreadPoolExecutor(1)}, "give only one"),
        ({"executor": "threads"}, "executor is a str"),
        ({"source": [1, 2]}, "source is a list"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, message):
    heard = []
    settings = {"source": WORLD, "alpha": 0.1, "lam": 0.5} | changes
    with pytest.raises(nx.InputError, match=message):
        nx.sweep(**settings, progress=lambda *counts: heard.append(counts))
    assert not heard
