import json

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from benchmarks.controls import grip
from tests.reference import controls as reference
from tests.reference.full import ridge

NAME = "y:estimate"


@pytest.fixture(scope="module")
def log():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 3000))
    return pd.DataFrame({"a": a, "y": 1000 + 2 * a - np.roll(b, 3) + 0.1 * noise, "b": b})


def estimated(log, first_missing=2000, **settings):
    given = log.assign(y=log["y"][:first_missing])
    return nx.Predictor(estimates="y", **settings).run(given)[NAME]


def test_it_is_learned_where_the_signal_is_present_and_given_where_it_is_not(log):
    found = estimated(log)
    assert found.isna().tolist() == [True] + [False] * 2999
    assert (found - log["y"])[2000:].abs().mean() < 0.09


def test_a_relation_need_not_be_linear(log):
    log = log.assign(y=log["a"].abs())
    assert (estimated(log, inputs="a") - log["y"])[2000:].abs().mean() < 0.15


def test_each_episode_may_have_its_own_relation(log):
    log = log.assign(person=log.index // 1500, y=log["a"] * np.where(log.index < 1500, 1, -1))
    assert (estimated(log, episode="person") - log["y"])[2000:].abs().mean() < 0.02


def test_two_estimates_use_each_other_only_while_the_other_has_values(log):
    log = log.assign(twin=log["y"] + 0.01 * np.sin(log.index**2))
    given = log.copy()
    given.loc[2000:, ["y", "twin"]] = np.nan
    found = nx.Predictor(estimates=["y", "twin"]).run(given)[NAME]
    assert found[:2000].equals(estimated(log)[:2000])
    assert (found - log["y"])[1000:2000].abs().mean() < 0.02
    assert (found - log["y"])[2000:].abs().mean() < 0.09


def test_later_rows_may_lack_the_column(log, command, tmp_path):
    model = nx.Predictor(estimates="y")
    model.run(log[:2000])
    model.save(saved := tmp_path / "model.nx")
    later = log[2000:2050].drop(columns="y")
    expected = estimated(log)[2000:2050].tolist()
    assert model.run(later)[NAME].tolist() == expected
    assert [row[NAME] for row in map(nx.load(saved).step, later.to_dict("records"))] == expected
    later.to_csv(source := tmp_path / "later.csv", index=False)
    command("predict", source, "--resume", saved, "--out", out := tmp_path / "out.csv")
    assert pd.read_csv(out)[NAME].tolist() == pytest.approx(expected)


def test_spikes_teach_nothing(log):
    spiky = log.mask(np.equal.outer(log.index, [300, 700, 900]), 1e7)
    assert (estimated(spiky) - log["y"])[2000:].abs().mean() < 0.1


def test_the_signals_own_values_never_reach_its_estimate(log):
    log = log.assign(y=log["y"].clip(lower=999))
    other = log.assign(y=log["y"].mask(log.index >= 2000, -50.0 * log.index.to_numpy()))
    pd.testing.assert_series_equal(estimated(log, 2001)[:2001], estimated(other, 2001)[:2001])
    found = []
    for later in (log[2000:], other[2000:], log[2000:].assign(y=np.nan)):
        model = nx.Predictor("y", 5, estimates="y", learner="fast")
        model.run(log[:2000])
        found.append(model.run(later, learn=False)[NAME])
    assert found[0].equals(found[1])
    assert found[0].equals(found[2])
    assert found[0].min() == 999


def test_an_angle_is_estimated_on_its_circle():
    angle = np.random.default_rng(0).normal(0.1, 0.02, 3000).cumsum()
    log = pd.DataFrame({"a": np.sin(angle), "b": np.cos(angle), "y": np.degrees(angle) % 360})
    found = estimated(log)[2000:]
    assert found.between(0, 360).all()
    assert ((found - log["y"] + 180) % 360 - 180).abs().max() < 2


def test_blocks_steps_threads_and_checkpoints_give_the_same_bits(log, tmp_path):
    log = log[:900].mask(np.random.default_rng(0).random((900, 3)) < 0.1)
    expected = nx.Predictor(estimates=["y", "a"]).run(log)
    model = nx.Predictor(estimates=["y", "a"], threads=2)
    found = [model.run(log[:333]), pd.DataFrame(map(model.step, log[333:600].to_dict("records")))]
    model.save(tmp_path / "model.nx")
    found.append(nx.load(tmp_path / "model.nx").run(log[600:]))
    assert np.array_equal(pd.concat(found), expected, equal_nan=True)


def test_the_ridge_and_the_weights_are_the_reference(log):
    log = log[:270].copy()
    log[:4] = log[:4].add([9, -9, 9, -9], axis=0)  # After large first changes, none is a jump.
    model = nx.Predictor(estimates="y")
    model.run(log)
    estimator = model._engine.estimates._estimators[0]
    levellers = estimator.levellers
    offsets = levellers["value"] - levellers["unit"] * levellers["level"]
    levels = (log[["a", "b"]].to_numpy() - offsets) / levellers["unit"]
    levels[:3] = 0  # The inputs had no units yet.
    X = np.array([reference.windows(estimator.lags, levels, t) for t in range(256)])
    y = (log["y"][:256].to_numpy() - log["y"][0]) / (log["y"][1] - log["y"][0])
    weights = model._engine.estimates._ridges[0][0].weights[0, 0, : X.shape[1]]
    np.testing.assert_allclose(weights, ridge(X, y, penalty=0.1), atol=1e-4)
    np.testing.assert_allclose(estimator.weights, reference.weights(estimator.losses, 6))


def test_the_command_scores_it_against_the_mean_of_the_earlier_rows(log, command, tmp_path):
    log.to_csv(source := tmp_path / "log.csv", index=False)
    run = command("predict", source, "--estimate", "y", "--json", "--report", tmp_path / "r.html")
    (entry,) = json.loads(run.out)["predictions"]
    rule = (log["y"].expanding().mean().shift() - log["y"]).abs().mean()
    assert (entry["name"], entry["baseline"], entry["scored_rows"]) == (NAME, "running mean", 2999)
    assert entry["baseline_mae"] == pytest.approx(rule)
    assert entry["mae"] < 0.1 * rule
    assert NAME in (tmp_path / "r.html").read_text("utf-8")
    assert "beats the running mean" in command("predict", source, "--estimate", "y").out


def test_a_signal_with_no_other_input_is_refused(log):
    with pytest.raises(nx.InputError, match="'y' cannot be estimated from 0 other inputs"):
        nx.Predictor(estimates="y").run(log[["y"]])


def test_force_from_emg_is_no_worse_than_a_ridge(data):
    errors = grip()
    assert errors["one model"] <= min(error for name, error in errors.items() if "ridge" in name)
