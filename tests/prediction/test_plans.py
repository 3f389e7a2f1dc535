"""Paths, known inputs and forecasts."""

import copy
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import nexting as nx
from nexting.prediction.paths import learned_steps
from tests.prediction.signals import assert_same, stepped, untidy

PATH = 6


def house(n_rows=900, seed=0):
    """`y` follows `outside` and `mode`, which jump at random. So only their plan tells of it."""
    rng = np.random.default_rng(seed)
    outside = np.repeat(rng.uniform(-1, 1, n_rows // 3 + 1), 3)[:n_rows]
    mode = np.repeat(rng.integers(3, size=n_rows // 5 + 1), 5)[:n_rows]
    y = lfilter([0.5], [1, -0.5], outside + (mode == 1)) + 0.02 * rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=n_rows, freq="h"),
            "y": y,
            "outside": outside,
            "mode": np.array(["idle", "boost", "away"], object)[mode],
            "noise": rng.normal(size=n_rows),
        }
    )


def planner(**changes):
    asked = {"path": PATH, "known": ["outside", "mode"], "interval": 0.9}
    return nx.Predictor("y", **asked | changes)


def with_forecast_rows(log, n_rows):
    """The last rows keep only their time and their known inputs."""
    return log.assign(**{name: log[name].iloc[:-n_rows] for name in ("y", "noise")})


def saved(predictor, tmp_path):
    predictor.save(tmp_path / "model.nx")
    return (tmp_path / "model.nx").read_bytes()


@pytest.fixture(scope="module")
def learned():
    predictor = planner()
    predictor.run(house().iloc[:800])
    return predictor


@pytest.fixture
def plan():
    return house().iloc[800 : 800 + PATH][["time", "outside", "mode"]]


# Paths


@pytest.mark.parametrize("learner", ["full", "fast"])
def test_a_path_gives_the_coming_curve_and_ends_in_the_output(learner, tmp_path):
    rows = np.arange(1512)
    log = pd.DataFrame({"a": np.sin(rows / 4), "b": 5 + np.cos(rows / 7)})
    predictor = nx.Predictor(["a", "b"], path="6s", rate=2, interval=0.9, learner=learner)
    outputs = predictor.run(log.iloc[:1500])
    before = saved(predictor, tmp_path)
    forecast = predictor.forecast()

    assert list(forecast) == ["a", "a:low", "a:high", "b", "b:low", "b:high"]
    assert list(outputs) == [name.replace("a", "a+6s").replace("b", "b+6s") for name in forecast]
    assert list(forecast.index) == list(range(1, 13))
    assert_allclose(forecast[["a", "b"]], log.iloc[1500:], atol=0.1)
    assert_allclose(forecast.iloc[-1], outputs.iloc[-1], rtol=1e-12)
    assert saved(predictor, tmp_path) == before
    assert_same(nx.load(tmp_path / "model.nx").forecast(), forecast)


def test_steps_give_the_path_that_a_run_gives():
    log = untidy()
    ran, by_rows = (
        nx.Predictor("y", 5, path=7, interval=0.8, episode="trial", rate=40) for _ in "ab"
    )
    assert_same(stepped(by_rows, log), ran.run(log))
    assert_same(by_rows.forecast(), ran.forecast())


def test_a_long_path_learns_a_bounded_number_of_steps_and_joins_them():
    assert all(len(learned_steps(n)) <= 128 for n in (128, 129, 1000, 1025, 10**7))
    wave = np.sin(np.arange(5300) * (2 * np.pi / 200))
    predictor = nx.Predictor("y", path=300)
    predictor.run(pd.DataFrame({"y": wave[:5000]}))
    assert_allclose(predictor.forecast()["y"], wave[5000:], atol=0.08)


def test_a_path_keeps_to_a_floor_and_goes_round_a_circle():
    rows = np.arange(1500)
    log = pd.DataFrame({"sun": np.maximum(np.sin(rows / 3), 0), "heading": (rows * 21.7) % 360})
    predictor = nx.Predictor(["sun", "heading"], path=20, interval=0.9)
    predictor.run(log.iloc[:-20])
    forecast = predictor.forecast()
    assert forecast["sun:low"].min() == 0
    assert forecast["heading"].between(0, 360).all()
    assert_allclose(
        (forecast["heading"] - log["heading"].to_numpy()[-20:] + 180) % 360, 180, atol=5
    )


def test_a_path_counts_against_the_limit_by_its_memory():
    nx.Predictor([f"x{i}" for i in range(20)], path=48)
    with pytest.raises(nx.InputError, match="--learner fast"):
        nx.Predictor([f"x{i}" for i in range(100)], path=48)


def test_each_step_is_scored_as_its_forecasts_would_be(tmp_path):
    log = house(160)[["y"]].assign(z=lambda log: np.cos(log["y"]))
    asked = {"targets": ["z", "y"], "path": 3, "interval": 0.8, "limits": "y>1"}
    scores = nx.run(log, nx.Predictor(**asked), report=tmp_path / "report.html")
    predictor = nx.Predictor(**asked)
    forecasts = []
    for row in log.to_dict("records"):
        predictor.step(row)
        forecasts.append(predictor.forecast())
    steps = {step["name"]: step for step in scores.json["steps"]}
    assert list(steps) == ["z+1", "z+2", "z+3", "y+1", "y+2", "y+3"]
    for name, step in steps.items():
        target, rows = name[0], int(name[2])
        made = pd.DataFrame([forecast.loc[rows] for forecast in forecasts[:-rows]])
        truth = log[target].to_numpy()[rows:]
        is_held = (made[f"{target}:low"] <= truth) & (truth <= made[f"{target}:high"])
        assert step["mae"] == pytest.approx((made[target] - truth).abs().mean())
        assert step["coverage"] == pytest.approx(is_held.mean())
    assert scores.sentences[-1].startswith("The path of y beats the best simple rule at")
    assert (tmp_path / "report.html").read_text().count('<section class="path">') == 2


# Known inputs


def test_known_inputs_help_every_kind_of_prediction():
    log = house(2500)
    asked = {"horizons": 3, "ahead": 4, "limits": "y>1", "interval": 0.9}
    blind = nx.run(log, nx.Predictor("y", **asked))
    told = nx.run(log, nx.Predictor("y", known=["outside", "mode"], **asked))
    for name in ("y@3", "y+4"):
        assert told[name].mae < 0.4 * blind[name].mae
        assert 0.85 < told[name].coverage < 0.95
    assert told["y>1 within 4"].brier < 0.6 * blind["y>1 within 4"].brier


def test_a_known_input_is_used_within_twenty_horizons():
    log = house(2000)[["y", "outside", "mode"]]
    truth = log["y"].shift(-100)
    predicted = planner(path=None, ahead=100).run(log)["y+100"]
    errors = pd.concat([predicted, log["y"]], axis=1).sub(truth, axis=0).abs().iloc[1500:].mean()
    assert errors["y+100"] < 0.3 * errors["y"]


def test_predictions_are_blank_just_where_known_values_run_out():
    log = house(200).assign(trial=np.arange(200) // 100)
    outputs = planner(horizons=2, ahead=1, episode="trial").run(log)
    for name, n_needed in {"y+1": 1, "y@2": 4, "y+6": 6, "y+6:high": 6}.items():
        assert_array_equal(outputs[name].isna(), np.arange(200) % 100 >= 100 - n_needed)


def test_only_known_inputs_of_the_same_episode_reach_an_earlier_row():
    log = house(400).assign(trial=np.arange(400) // 303)
    other = house(400, seed=1)

    def outputs(*names, first=300):
        changed = log.copy()
        changed.loc[first:, list(names)] = other.loc[first:, list(names)]
        return planner(horizons=2, ahead=1, alarm=500, episode="trial").run(changed).iloc[:300]

    assert_same(outputs("y", "noise"), outputs())
    assert_same(outputs("outside", "mode", first=303), outputs())
    assert not outputs("outside").equals(outputs())
    emptied = log.assign(y=log["y"].iloc[:300])
    asked = {"horizons": 2, "ahead": 1, "alarm": 500, "episode": "trial"}
    assert_same(planner(**asked).run(emptied).iloc[:300], outputs())


def test_pieces_steps_files_and_checkpoints_give_the_same_bits(tmp_path, monkeypatch):
    log = house(300).assign(trial=np.arange(300) // 170)
    log.loc[[50, 51, 120, 169, 170], "outside"] = np.nan
    asked = {"episode": "trial", "rate": 1 / 3600, "horizons": 2}
    whole = planner(**asked).run(log)

    predictor = planner(**asked)
    for first, end in [(0, 100), (100, 102), (102, 103), (103, 172), (172, 300)]:
        piece = predictor.run(log.iloc[first:end])
        assert_same(piece.iloc[:-PATH], whole.iloc[first:end].iloc[:-PATH])
        predictor.save(tmp_path / "model.nx")
        predictor = nx.load(tmp_path / "model.nx")

    predictor = planner(**asked)
    predictor.run(log.iloc[:40])
    for t, row in list(enumerate(log.to_dict("records")))[40:]:
        coming = log.iloc[t + 1 : t + 9].query(f"trial == {row['trial']}")
        outputs = predictor.step(row, known=None if t % 50 == 0 else coming)
        assert_array_equal([*outputs.values()], np.nan if t % 50 == 0 else whole.iloc[t])

    monkeypatch.setattr("nexting.prediction.intake._PIECE_NUMBERS", 50)
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(nx.LogWarning, match="missing"):
        nx.run(tmp_path / "log.csv", planner(**asked), out=tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert_allclose(written[list(whole)], whole, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "known", "predicted", "planned"),
    [("*", "outside", ["y", "noise"], ["outside"]), ("y", "*", ["y"], ["outside", "noise"])],
)
def test_a_pattern_skips_columns_that_have_another_role(
    command, tmp_path, target, known, predicted, planned
):
    path, model = tmp_path / "log.csv", tmp_path / "job.nx"
    for n_rows in (40, 60):
        house(60).iloc[:n_rows].to_csv(path, index=False)
        asked = "--target", target, "--known", known, "--ahead", 1
        result = command("predict", path, *asked, "--resume", model, "--save", model)
        assert result.code == 0, result.err
    settings = nx.load(model)._settings
    assert (settings.targets, settings.known) == (predicted, planned)


def test_threads_change_no_bit():
    asked = {"horizons": 3, "ahead": 30}
    one, two = planner(**asked), planner(**asked, threads=2)
    log = with_forecast_rows(house(), PATH)
    assert_same(two.run(log), one.run(log))
    assert_same(two.forecast(), one.forecast())


def test_a_frozen_model_uses_its_plans_and_learns_nothing(learned):
    log = house(1000).iloc[800:]
    frozen = copy.deepcopy(learned)
    frozen.run(log.iloc[:PATH], learn=False)  # The rows that waited are learned now.
    weights = frozen._engine.explain()
    outputs = frozen.run(log.iloc[PATH:], learn=False)
    assert (outputs["y+6"] - log["y"].shift(-PATH)).abs().mean() < 0.1
    assert frozen._engine.explain() == weights


def test_known_values_stay_on_time_after_the_rate_halves():
    log = house(2400)
    log = pd.concat([log.iloc[:1500], log.iloc[1500::2]])
    outputs = planner(path="6h").run(log)["y+6h"]
    errors = (outputs - house(2400)["y"].shift(-PATH)).loc[1600:].abs()
    of_persistence = (log["y"] - house(2400)["y"].shift(-PATH)).loc[1600:].abs()
    assert errors.count() > 390
    assert errors.mean() < 0.3 * of_persistence.mean()


def test_a_forecast_is_what_the_log_would_have_given(learned, plan, tmp_path):
    before = saved(learned, tmp_path)
    forecast = learned.forecast(plan)
    assert saved(learned, tmp_path) == before
    assert forecast.index.equals(plan.index)
    assert_allclose(forecast["y"], house()["y"][plan.index], atol=0.15)
    assert_allclose(forecast.iloc[-1], planner().run(house()).iloc[799], rtol=1e-12)
    assert_same(nx.load(tmp_path / "model.nx").forecast(plan), forecast)
    assert_allclose(learned.forecast(plan.iloc[:3].to_dict("list")), forecast.iloc[:3], atol=0.1)


def test_after_a_step_another_plan_gives_what_the_step_would_have(learned):
    log = house()
    row, coming = log.iloc[801], log.iloc[802 : 802 + PATH]
    other = coming.assign(outside=-coming["outside"])
    one = copy.deepcopy(learned)
    one.step(log.iloc[800], known=log.iloc[801:])  # No row waits any more, so both learn the same.
    two = copy.deepcopy(one)
    outputs = one.step(row, known=coming)
    two.step(row, known=other)
    assert one.forecast()["y"].iloc[-1] == outputs["y+6"]
    assert np.abs(one.forecast() - two.forecast()).to_numpy().max() > 0.5
    assert_allclose(one.forecast(other)["y"], two.forecast()["y"], atol=1e-5)
    assert_allclose(one.forecast(other), two.forecast(), atol=0.05)


@pytest.mark.parametrize("reading", [[], ["--no-time"], ["--resample", "1h"]])
def test_a_scheduled_job_learns_forecast_rows_once_they_are_filled_in(command, tmp_path, reading):
    log = house(400)
    path, model = tmp_path / "log.csv", tmp_path / "job.nx"
    asked = ["--target", "y", "--path", PATH, "--known", "outside", *reading]
    for end in (200, 224, 224, 400):
        wrong = log.iloc[:end].copy()
        wrong.loc[end - 24 :, "outside"] += 0.1 * (end < 400)  # A weather forecast is not exact.
        with_forecast_rows(wrong, 24).to_csv(path, index=False)
        result = command("predict", path, *asked, "--resume", model, "--save", model)
        assert result.code == 0, result.err
    assert command("predict", path, *asked, "--save", tmp_path / "once.nx").code == 0
    assert_same(nx.load(model).forecast(), nx.load(tmp_path / "once.nx").forecast())


def test_frames_with_forecast_rows_follow_one_another(learned, plan):
    log = house()
    predictor = planner()
    for first, end in [(0, 500), (500, 800)]:
        outputs = predictor.run(with_forecast_rows(log.iloc[first : end + 24], 24))
        assert outputs.iloc[:-24].notna().all(axis=None)
    assert_array_equal(predictor.forecast(), learned.forecast(plan))


@pytest.fixture
def forecast_of(command, learned, tmp_path):
    """Run `nexting forecast` on a plan that is written as CSV."""
    learned.save(tmp_path / "model.nx")

    def run(plan, *flags, **layout):
        plan.to_csv(tmp_path / "plan.csv", index=False, **layout)
        return command("forecast", tmp_path / "model.nx", "--plan", tmp_path / "plan.csv", *flags)

    return run


@pytest.mark.parametrize("layout", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("n_rows", [1, PATH])
def test_the_command_gives_the_same_forecast(forecast_of, learned, plan, layout, n_rows):
    plan = plan.iloc[:n_rows]
    result = forecast_of(plan, **layout)
    assert (result.code, result.err) == (0, "")
    written = pd.read_csv(io.StringIO(result.out))
    assert list(written) == ["rows ahead", "time", "y", "y:low", "y:high"]
    assert_array_equal(pd.to_datetime(written["time"]), plan["time"])
    assert_allclose(written.iloc[:, 2:], learned.forecast(plan), rtol=1e-9)


def test_the_command_keeps_names_and_labels_as_text(command, tmp_path):
    log = house(100).rename(columns={"y": "=$y^$", "outside": "hour"}).drop(columns="time")
    log["mode"] = log["mode"].replace({"idle": "on", "boost": "off", "away": r"$\x$"})
    log["lamp"] = np.where(log["noise"] > 0, "on", "off")
    predictor = nx.Predictor("=$y^$", path=PATH, known=["hour", "mode", "lamp"], time=False)
    predictor.run(log)
    predictor.save(tmp_path / "model.nx")
    plan = pd.DataFrame({"hour": [0.1, 0.2, 0.3], "mode": ["on", "off", r"$\x$"], "lamp": "on"})
    for n_rows in (2, 3):
        plan.iloc[:n_rows].to_csv(tmp_path / "plan.csv", index=False)
        flags = "--plan", tmp_path / "plan.csv", "--figure", tmp_path / "plan.png"
        written = pd.read_csv(io.StringIO(command("forecast", tmp_path / "model.nx", *flags).out))
        assert_allclose(written["'=$y^$"], predictor.forecast(plan.iloc[:n_rows])["=$y^$"])


# Bad input


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda plan: plan.drop(columns="mode"), "no column 'mode'"),
        (lambda plan: plan.assign(outside=[1, 1, None, 1, 1, 1]), "gap: 'outside'"),
        (lambda plan: plan.assign(outside="warm"), "'outside'"),
        (lambda plan: plan.drop(index=802), "gap or an odd step"),
        (lambda _: house(), "longer than the path of 6"),
    ],
)
def test_the_command_refuses_a_bad_plan(forecast_of, plan, change, cause, tmp_path):
    result = forecast_of(change(plan), "--out", tmp_path / "out.csv")
    assert result.code == 2
    assert cause in result.err.splitlines()[-1]
    assert not (tmp_path / "out.csv").exists()


def test_the_command_needs_a_model_with_a_path(command, tmp_path):
    for model, cause in [(nx.Predictor("y", 3), "--path"), (nx.TrueOnlineTD(2), "not a Predictor")]:
        model.save(tmp_path / "model.nx")
        result = command("forecast", tmp_path / "model.nx")
        assert (result.code, cause in result.err) == (2, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda plan: plan.drop(columns="outside"), "no column 'outside'"),
        (lambda plan: plan.assign(outside=[1, 1, None, 1, 1, 1]), "gap: 'outside' .* row 3"),
        (lambda plan: plan.assign(outside=np.inf), "gap"),
        (lambda plan: plan.assign(outside="warm"), "'warm' in 'outside'"),
        (lambda plan: plan.drop(index=802), "gap or an odd step in 'time': its row 3 is 2 h"),
        (lambda plan: plan.iloc[2:], "its row 1 is 3 h after the model's last row"),
        (lambda plan: plan.set_index("time").shift(-2, "h"), "1 h before the model's last row"),
        (lambda plan: pd.concat([plan, plan]), "longer than the path of 6"),
        (lambda plan: plan.iloc[:0], "no rows"),
        (lambda plan: plan.to_numpy(), "no column names"),
        (lambda _: {"outside": [1, 2], "mode": ["idle"]}, "differ in length"),
        (lambda _: {"outside": [[1, 2]], "mode": ["idle"]}, "wrong shape"),
        (lambda _: {"outside": 1, "mode": "idle"}, "wrong shape"),
        (lambda _: None, "needs the coming values of 'outside', 'mode'"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(learned, plan, change, cause):
    before = learned.forecast(plan)
    with pytest.raises(nx.InputError, match=cause):
        learned.forecast(change(plan))
    assert_same(learned.forecast(plan), before)


def test_a_refused_step_and_a_new_label_in_a_plan_change_nothing(learned, plan, tmp_path):
    before = saved(learned, tmp_path)
    with pytest.raises(nx.InputError, match="no column 'mode'"):
        learned.step(house().iloc[800], known={"outside": [1.0]})
    with pytest.warns(nx.LogWarning, match="far outside the values seen of 'mode'"):
        learned.forecast(plan.assign(mode="party"))
    assert saved(learned, tmp_path) == before


def test_a_far_plan_is_named_and_its_interval_widens(learned, plan):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        usual = learned.forecast(plan)
    with pytest.warns(nx.LogWarning, match="far outside .* 'outside', first on its row 3"):
        far = learned.forecast(plan.assign(outside=[*plan["outside"][:2], 9, 9, 9, 9]))
    widths = (far["y:high"] - far["y:low"]) / (usual["y:high"] - usual["y:low"])
    assert (widths.iloc[2:] > 3).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: planner(learner="fast"), "takes no known inputs"),
        (lambda: planner(known="Y").run(house(9)), "'y' is predicted, so it cannot be known"),
        (lambda: planner(known="rain").run(house(9)), "rain"),
        (lambda: planner(path=2.5), "whole number"),
        (lambda: planner(path=2_000_000).run(house(9)), "past the limit of 1,000,000"),
        (lambda: planner().forecast(), "seen no rows"),
        (lambda: nx.Predictor("y", 3).forecast(), "--path"),
        (lambda: nx.Predictor("y", 3).step({"y": 1}, known={"x": [1]}), "no known inputs"),
        (lambda: nx.Predictor("y", alarm=100, known="x"), "need --horizon"),
        (lambda: nx.run(io.StringIO("y,outside\n1,2\n"), planner()), "a pipe"),
    ],
)
def test_what_cannot_work_is_refused(call, cause):
    with pytest.raises(nx.InputError, match=cause):
        call()


def test_a_model_with_known_inputs_is_not_exported(learned, tmp_path):
    with pytest.raises(nx.InputError, match="known inputs cannot be exported"):
        learned.export(tmp_path)
