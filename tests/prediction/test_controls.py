import copy
import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from benchmarks.controls import TRUE_EFFECT, along_the_path, plant
from tests.reference import controls as reference
from tests.reference.full import ridge

ROW = {"y": 0.1}
NOISE = np.random.default_rng(1).normal(size=(2, 3000))
HOLD = np.zeros((1, 20, 1))


def new(targets="y", **settings):
    settings = {"path": 20, "controls": "u", "learner": "fast", "interval": 0.9} | settings
    return nx.Predictor(targets, **settings)


def learned(log, *targets, **settings):
    model = new(*targets, **settings)
    model.run(log)
    return model


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def error_ratio(model, log, truth, first, path=20, apart=20):
    """A frozen model's error on the path's last row, over persistence's."""
    y = truth["y"].to_numpy()
    origins = np.arange(first, len(log) - path - 1, apart)
    found = []
    for t in origins:
        found.append(model.what_if(log.iloc[t], [truth[["u"]][t : t + path]])[0, -1, 0])
        model.run(log[t : t + apart], learn=False)
    return np.abs(found - y[origins + path]).mean() / np.abs(y[origins] - y[origins + path]).mean()


def effect(model, row):
    paths = model.what_if(row, [HOLD[0] + 0.3, HOLD[0] + 0.5])
    return (paths[1, -1, 0] - paths[0, -1, 0]) / (0.2 * TRUE_EFFECT)


@pytest.fixture(scope="module")
def log():
    return plant("random steps", 0, 3000)


@pytest.fixture
def model(log):
    return learned(log[:1500])


# What it learns


def test_a_plan_makes_the_path_nearly_exact_and_its_intervals_hold():
    found = along_the_path(plant("random steps", 1, 7000), drift=0.01)
    assert found["with the plan"] < 1.1 * found["true equations"] < 0.2 * found["no plan"]
    assert 0.85 <= found["least coverage"] <= found["greatest coverage"] <= 0.95


@pytest.mark.parametrize("policy", ["PI", "thermostat"])
def test_the_effect_is_right_although_the_control_reacted_to_the_target(policy):
    logs = [plant(policy, seed, 3001) for seed in range(10)]
    effects = [effect(learned(log[:-1]), log.iloc[-1]) for log in logs]
    assert 0.85 < np.median(effects) < 1.15
    assert min(effects) > 0.5


def test_a_control_acts_on_the_next_row_and_a_known_input_on_its_own():
    u, k = np.random.default_rng(0).uniform(-1, 1, (2, 600))
    log = pd.DataFrame({"y": np.append(0, 2 * u[:-1]) + 3 * k, "u": u, "k": k})
    model = learned(log[:-4], path=3, known="k", learner="full")
    paths = model.what_if(log.iloc[-4], [log[["u"]][-4:-1]], known=log[-3:])
    np.testing.assert_allclose(paths[0, :, 0], log["y"][-3:], atol=0.02)
    model.step(log.iloc[-4], known=log[-3:])
    np.testing.assert_allclose(model.forecast(log[["u", "k"]][-3:])["y"], log["y"][-3:], atol=0.02)
    with pytest.raises(nx.InputError, match="known"):
        model.what_if(log.iloc[-4], [log[["u"]][-4:-1]])


def test_another_input_is_rolled_forward_too():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 2000)
    speed = pd.Series(np.append(0, u[:-1]) + rng.normal(size=2000)).ewm(alpha=0.1).mean()
    log = pd.DataFrame(
        {"y": speed.shift(fill_value=0).ewm(alpha=0.1).mean(), "speed": speed, "u": u}
    )
    model = learned(log[:1500], path=3)
    without = learned(log[:1500], path=3, inputs=["y", "u"])
    assert error_ratio(model, log, log, 1500, 3, 3) < 0.7 * error_ratio(
        without, log, log, 1500, 3, 3
    )


@pytest.mark.parametrize("policy", ["feedforward", "PI"])
def test_an_input_that_the_control_followed_takes_none_of_its_effect(policy):
    log = plant(policy, 0, 3001, drift=0.01 if policy == "PI" else 0.1, logs_cause=True)
    assert effect(learned(log[:-1]), log.iloc[-1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("fault", ["missing", "slow", "spikes", "glitch", "episodes", "units"])
def test_an_untidy_log_teaches_nearly_as_much(log, fault):
    t = log.index
    truth = log * [1e-9, 1e6] + [1e-6, 5e6] if fault == "units" else log
    untidy = {
        "missing": log.assign(y=log["y"].mask(np.random.default_rng(0).random(len(t)) < 0.2)),
        "slow": log.assign(y=log["y"].mask(t % 5 > 0)),
        "spikes": log.assign(y=log["y"].mask((t % 200 == 30) & (t < 2000), 1e4 + t.to_numpy())),
        "glitch": log.assign(u=log["u"].mask(t == 700, 1e4)),
        "episodes": pd.concat([log[1000:2000], log[:1000], log[2000:]], ignore_index=True),
        "units": truth,
    }[fault]
    model = new()
    for first in (0, 1000):
        model.run(untidy[first : first + 1000])
        if fault == "episodes":
            model.start()
    assert error_ratio(model, untidy, truth, 2000) < 0.1


def test_a_long_path_works_on_ticks_and_no_row_depends_on_a_later_control():
    log = plant("random steps", 0, 5000, drift=0.003)
    model = learned(log[:4000], path=300)
    plans = np.zeros((2, 300, 1))
    plans[1, 100:] = 0.5
    paths = model.what_if(log.iloc[4000], plans)
    assert np.array_equal(*paths[:, :100])
    assert paths[1, -1] - paths[0, -1] == pytest.approx(1, abs=0.15)
    assert error_ratio(model, log, log, 4000, path=300, apart=31) < 0.15


def test_an_effect_is_not_forgotten_while_the_control_rests(log):
    noise = np.random.default_rng(0).normal(0, 0.02, 20_000)
    model = learned(log, path=12)
    model.start()
    model.run(pd.DataFrame({"y": noise, "u": 0.0}))
    paths = model.what_if({"y": 0}, [HOLD[0, :12], HOLD[0, :12] + 1])
    assert np.diff(paths[:, -1, 0]) == pytest.approx(2 * (1 - (14 / 15) ** 3), rel=0.1)


def test_a_path_stops_at_a_floor():
    u = np.random.default_rng(0).uniform(-1, 0.7, 200).repeat(10)
    y = [0.0]
    for flow in u[:-1]:
        y.append(max(0.98 * y[-1] + 0.1 * flow, 0.0))
    model = learned(pd.DataFrame({"y": y, "u": u}))
    path = model.what_if({"y": 0.3}, HOLD - 1)[0, :, 0]
    assert path.min() == 0 == path[-1]
    assert model.forecast({"u": [-1] * 20})["y:low"].min() == 0


def test_a_path_stops_at_a_ceiling_on_which_the_target_stayed():
    u = np.random.default_rng(0).uniform(-0.7, 1, 200).repeat(10)
    y = [5.0]
    for flow in u[:-1]:
        y.append(min(0.98 * y[-1] + 0.1 * (1 + flow), 5.25))
    model = learned(pd.DataFrame({"y": y, "u": u}))
    assert model.forecast({"u": [1] * 20})["y"].max() == 5.25


@pytest.mark.parametrize("resolution", [0.01, 0.5])
def test_a_plan_may_leave_the_band_in_which_a_thermostat_kept_the_target(resolution):
    rng = np.random.default_rng(0)
    temperature, heater, rows = 21.0, 0.0, []
    for _ in range(3000):
        y = round((temperature + 0.03 * rng.normal()) / resolution) * resolution
        heater = float(y < 21) if abs(y - 21) > 0.4 else heater
        rows.append({"y": y, "u": heater})
        temperature += 0.4 * heater - 0.15
    model = learned(pd.DataFrame(rows), path=40)
    with pytest.warns(nx.LogWarning, match="takes 'y' far outside the values seen"):
        last = model.forecast({"u": [0] * 40}).iloc[-1]
    assert last["y:low"] < temperature - 39 * 0.15 < last["y:high"] < 18


def test_a_path_begins_at_the_present_row_although_that_has_jumped(model, log):
    y = log["y"][1499]
    paths = [model.what_if({"y": value}, HOLD)[0, 0, 0] for value in (y, y - np.sign(y) * 3)]
    assert abs(np.diff(paths)) == pytest.approx(3, abs=0.3)


def test_known_inputs_make_no_row_wait_for_the_controls(log):
    log = log[:620].assign(k=np.cos(np.arange(620) / 5))
    whole, stepped = (learned(log[:n], known="k", learner="full") for n in (600, 590))
    for t in range(590, 600):
        stepped.step(log.iloc[t], known=log[t + 1 : t + (21 if t % 3 else 5)])
    ours, theirs = (
        m.what_if(log.iloc[600], HOLD[:, :9], known=log[601:]) for m in (whole, stepped)
    )
    assert np.array_equal(ours, theirs)


def test_an_angle_stays_on_its_circle():
    u = np.random.default_rng(0).uniform(-5, 15, 300).repeat(5)
    model = learned(pd.DataFrame({"y": np.append(0, u[:-1]).cumsum() % 360, "u": u}))
    model.start()
    path = model.what_if({"y": 305.0}, HOLD + 10)[0, :, 0]
    np.testing.assert_allclose(path, np.arange(315, 515, 10) % 360, atol=1)


@pytest.mark.filterwarnings("ignore:the plan takes")
def test_a_far_plan_is_named_and_its_interval_widens(model):
    usual = model.forecast({"u": [0.5] * 20})
    with pytest.warns(
        nx.LogWarning, match="far outside the values seen of 'u', first on its row 1"
    ):
        far = model.forecast({"u": [5] * 20})
    assert (far["y:high"] - far["y:low"]).iloc[-1] > 5 * (usual["y:high"] - usual["y:low"]).iloc[-1]
    with pytest.warns(nx.LogWarning, match="far outside"):
        model.what_if(ROW, HOLD - 5)


# The same bits


@pytest.mark.parametrize("path", [20, 300])
def test_blocks_steps_threads_and_checkpoints_give_the_same_paths(log, path, tmp_path):
    log = log[:1200].assign(y=log["y"].mask(log.index % 7 == 3), other=np.sin(np.arange(1200)))
    whole = learned(log, path=path)
    split = learned(log[:333], path=path, threads=2)
    for row in log[333:700].to_dict("records"):
        split.step(row)
    split.save(tmp_path / "model.nx")
    split = nx.load(tmp_path / "model.nx")
    split.run(log[700:])
    plan = {"u": np.linspace(-1, 1, path)}
    expected = whole.forecast(plan)
    for model in (split, copy.deepcopy(whole), pickle.loads(pickle.dumps(whole))):
        pd.testing.assert_frame_equal(model.forecast(plan), expected, check_exact=True)


def test_what_if_is_the_forecast_after_that_row_and_changes_nothing(model, log, tmp_path):
    before = saved(model, tmp_path / "model.nx")
    plan = log[["u"]][1500:1521]
    paths = model.what_if(log.iloc[1500], [plan[:20], -plan[:20]])
    assert np.array_equal(model.what_if([log["y"][1500]], [plan[:5]]), paths[:1, :5])
    model.forecast(plan[1:])
    assert saved(model, tmp_path / "model.nx") == before
    model.step(log.iloc[1500], learn=False)
    assert np.array_equal(model.forecast(plan[1:])["y"], paths[0, :, 0])


def test_what_if_sees_a_new_episode_and_leaves_the_clock(log, tmp_path):
    model = learned(log[:1500].assign(time=np.arange(1500.0), run=1), episode="run")
    before = saved(model, tmp_path / "model.nx")
    going_on = model.what_if(ROW | {"time": 1500.0, "run": 1}, HOLD)
    after_gap = model.what_if(ROW | {"time": 9000.0, "run": 1}, HOLD)
    in_next_run = model.what_if(ROW | {"time": 1500.0, "run": 2}, HOLD)
    assert saved(model, tmp_path / "model.nx") == before
    model.start()
    assert np.array_equal(model.what_if(ROW, HOLD), after_gap)
    assert np.array_equal(in_next_run, after_gap)
    assert not np.array_equal(going_on, after_gap)


def test_a_frozen_model_keeps_its_weights_and_widens_its_intervals(model, log):
    rollouts = model._engine.controls.rollouts

    def weights():
        return [rollouts.blend.weights, *(e.ridge.weights for e in rollouts.experts)]

    def width():
        return np.diff(model.forecast({"u": [0] * 20}).iloc[-1, 1:])

    before, usual = copy.deepcopy(weights()), width()
    model.run(log[1500:] * [1.5, 1], learn=False)
    assert all(map(np.array_equal, before, weights()))
    assert width() > 2 * usual


@pytest.mark.parametrize("column", ["y", "u", "other"])
def test_a_later_row_changes_no_earlier_output(log, column):
    log = log[:700].assign(other=np.sin(np.arange(700) ** 2), k=np.cos(np.arange(700) / 5))
    changed = log.assign(**{column: log[column] + (log.index >= 600)})
    settings = {"known": "k", "estimates": "y", "learner": "full"}
    outputs, of_changed = (new(**settings).run(rows) for rows in (log, changed))
    pd.testing.assert_frame_equal(outputs[:600], of_changed[:600], check_exact=True)
    assert not outputs[600:].equals(of_changed[600:])


# The kernels against their references


def levels_of(rollouts, log):
    levellers = rollouts.ticker.levellers
    offsets = levellers["value"] - levellers["unit"] * levellers["level"]
    return (log[["u", "y"]].to_numpy() - offsets) / levellers["unit"]


@pytest.mark.parametrize("number", range(4))
def test_a_rollout_is_the_reference(model, log, number):
    rollouts = model._engine.controls.rollouts
    rollouts.blend.weights[0] = np.eye(4)[number]
    u, y = np.hsplit(levels_of(rollouts, log), 2)
    expert = rollouts.experts[number // 2]
    expected = reference.rollout(expert, number % 2, u[:1500], y[:1501], u[1500:1520])
    path = model.what_if(log.iloc[1500], [log[["u"]][1500:1520]])[0]
    found = levels_of(rollouts, log[:20].assign(y=path[:, 0]))[:, 1:]
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.ptp(y))


def test_the_ridge_learns_each_change_from_the_windows_before_it():
    u, noise = np.random.default_rng(0).normal(size=(2, 300))
    noise[:4] = 9, -9, 9, -9  # After large first changes, none is a jump.
    log = pd.DataFrame({"y": np.append(0, u[:-1]) + noise, "u": u})
    rollouts = learned(log)._engine.controls.rollouts
    expert = rollouts.experts[0]
    levels = levels_of(rollouts, log)
    levels[:3, 1] = 0  # The target had no unit yet.
    ticks = np.arange(19, 19 + 256)
    X = np.array([reference.windows(expert.behind.lags, levels, t) for t in ticks])
    expected = ridge(X, np.diff(levels[:, 1])[ticks], penalty=0.1)
    np.testing.assert_allclose(expert.ridge.weights[0, 0, : X.shape[1]], expected, atol=1e-4)


def test_the_scores_and_intervals_are_those_of_a_model_that_had_not_seen_the_path(log):
    model = learned(log[:400], path=1)
    rollouts = model._engine.controls.rollouts
    model.forecast({"u": [0]})
    rollouts.blend.steps[:] = 0, 0, np.log(10)
    rollouts.blend.sums[:] = 0
    errors = []
    for t in range(400, 500):
        path = model.forecast({"u": [0]})
        errors.append(abs(path["y"].iloc[0] - log["y"][t]))
        model.step(log.iloc[t])
    unit = abs(rollouts.ticker.levellers["unit"][1])
    assert unit * rollouts.blend.sums["error"].item() == pytest.approx(sum(errors))
    path = model.forecast({"u": [0]}).iloc[0]
    assert path["y:high"] - path["y"] == pytest.approx(reference.half_width(errors, 0.1))
    expected = reference.weights(rollouts.blend.losses[0], 12)
    np.testing.assert_allclose(rollouts.blend.weights[0], expected)


# Refusals


@pytest.mark.parametrize(
    ("plans", "cause"),
    [
        (np.zeros((2, 20)), r"shape \(2, 20\); give \[plan, row, control\]"),
        (np.zeros((2, 20, 2)), "the controls .'u'."),
        (np.zeros((2, 0, 1)), "at least one row"),
        (np.zeros((2, 21, 1)), "21 rows, so they are longer than the path of 20"),
        ([[[0], [np.nan]]], r"plans\[0, 1, 0\] is nan"),
        ([[[0], [0]], [[0]]], "array of numbers"),
    ],
)
def test_bad_plans_are_refused(model, plans, cause):
    with pytest.raises(nx.InputError, match=cause):
        model.what_if(ROW, plans)


@pytest.mark.parametrize(
    ("make", "path", "cause"),
    [
        (lambda log: log.assign(u=1.0), 20, "'u' never moved"),
        (lambda log: log.assign(u=1.0 * (log.index > 1)), 20, "'u' never moved"),
        (lambda log: log.assign(u=np.sqrt(log.index + 999)), 20, "'u' only followed its own past"),
        (lambda log: log[:60], 20, "too few rows"),
        (lambda _: plant("proportional", 0), 20, "'u' only followed the targets"),
        (lambda _: plant("proportional", 0).round(3), 20, "'u' only followed the targets"),
        (lambda _: plant("proportional", 0), 300, "'u' only followed the targets"),
        (lambda log: log.assign(power=2 * log["u"]), 20, "'u' only followed 'power'.*--exclude"),
        (lambda log: log.assign(a=NOISE[0], d=NOISE[1], u=log["y"] - NOISE[1]), 20, "followed 'd'"),
        (lambda log: log.assign(u=log["y"] + 0.1 * log["y"].cumsum()), 20, "only followed"),
    ],
)
def test_a_control_whose_effect_cannot_be_known_is_refused(log, make, path, cause, tmp_path):
    log = make(log)
    model = learned(log, path=path)
    before = saved(model, tmp_path / "model.nx")
    with pytest.raises(nx.InputError, match=cause):
        model.what_if(log.iloc[-1], HOLD)
    with pytest.raises(nx.InputError, match=cause):
        model.forecast({"u": [0.0]})
    assert len(model.forecast()) == path
    assert saved(model, tmp_path / "model.nx") == before


def test_bad_settings_are_refused(log):
    with pytest.raises(nx.InputError, match="needs path"):
        nx.Predictor("y", ahead=3, controls="u")
    with pytest.raises(nx.InputError, match="both a control and a target"):
        learned(log, controls="Y")
    with pytest.raises(nx.InputError, match="has no controls"):
        learned(log[:50], controls=()).what_if(ROW, HOLD)
    with pytest.raises(nx.InputError, match="no rows"):
        new().what_if(ROW, HOLD)


# The command


def test_the_command_scores_the_rollouts_and_draws_the_step_response(log, command, tmp_path):
    log.to_csv(source := tmp_path / "log.csv", index=False)
    flags = ["--target", "y", "--path", 20, "--control", "u", "--learner", "fast"]
    page = tmp_path / "report.html"
    run = command("predict", source, *flags, "--report", page, "--json")
    (rollouts,) = json.loads(run.out)["rollouts"]
    assert rollouts["rows_ahead"] == list(range(1, 21))
    assert rollouts["mae"][-1] < 0.15 * rollouts["persistence_mae"][-1]
    assert "step response" in page.read_text("utf-8")
    log.assign(u=1).to_csv(source, index=False)
    with warnings.catch_warnings(action="ignore"):
        run = command("predict", source, *flags, "--report", page)
    assert "never moved" in run.out
    assert "never moved" in page.read_text("utf-8")


def test_a_predictor_without_controls_or_estimates_imports_neither():
    program = "import sys, nexting.pipeline.run, nexting.reports.page; print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "prediction.engine" in run.stdout
    assert "prediction.controls" not in run.stdout
    assert "prediction.estimates" not in run.stdout
