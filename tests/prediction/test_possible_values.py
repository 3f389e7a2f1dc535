"""A prediction is a value that the signal can have: floors, ceilings and angles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.prediction.possible_values import LINE, PossibleValues
from tests.reference import possible_values as reference

T = np.arange(2000)
CIRCLES = [(0, 360), (-180, 360), (0, 2 * np.pi), (-np.pi, 2 * np.pi)]


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(T))


def followed(y):
    unwrapped, ranges = PossibleValues(1, [0])(np.array(y, float)[:, None], np.arange(len(y)) == 0)
    return unwrapped[:, 0], ranges[:, 0]


def solar():
    return np.clip(900 * np.sin((T - 6) * np.pi / 12) * (1 + 0.2 * noise()) - 1, 0, 800)


def swing():
    """In turns. It crosses 0 again and again."""
    return 0.1 * np.sin(T / 22) + 0.003 * noise()


def predicted(y, **asked):
    predictor = nx.Predictor("y", **{"ahead": 3, "interval": 0.9, "learner": "fast", **asked})
    return predictor.run(pd.DataFrame({"y": y}))


@pytest.mark.parametrize("seed", range(6))
def test_floors_and_ceilings_against_the_reference(seed):
    rng = np.random.default_rng(seed)
    y = np.clip((3 * rng.normal(size=400)).round(), -2, 3) + seed % 3
    y += (rng.random(400) < 0.01) * rng.integers(-9, 9, 400)
    _, ranges = followed(y)
    assert np.isfinite(ranges["floor"]).any()
    assert_array_equal(ranges["floor"], reference.floors(y))
    assert_array_equal(ranges["ceiling"], -reference.floors(-y))


@pytest.mark.parametrize("learner", ["fast", "full", "true-online"])
def test_solar_power_stays_between_its_floor_and_its_ceiling(learner):
    outputs = predicted(solar(), horizons=4, learner=learner)
    assert outputs.to_numpy().min() == 0
    assert outputs[200:].to_numpy().max() == 800
    held = pd.Series(solar()).shift(-3).between(outputs["y+3:low"], outputs["y+3:high"])
    assert 0.87 < held.mean() < 0.97


def test_a_floor_is_passed_at_once_and_comes_back_after_a_glitch():
    y = solar() + 5
    y[1009] = -300
    _, ranges = followed(y)
    assert ranges["floor"][[1008, 1009, 1300]].tolist() == [5, -np.inf, 5]
    lower = np.where(T < 1000, solar(), solar() - 2000)
    assert predicted(lower)["y+3"][1000] < -1000


def test_a_lowest_value_that_came_once_is_no_floor():
    y = 500 - np.abs(T - 500.0)  # It starts at 0, and passes 0 on row 1000.
    assert np.isinf(followed(y)[1]["floor"]).all()
    assert predicted(y)["y+3"][999] == pytest.approx(-2, abs=0.5)


def test_a_quantised_signal_that_drifts_down_soon_has_no_floors():
    y = (100 - T / 40 + 0.3 * noise()).round()
    assert np.isinf(followed(y)[1]["floor"][500:]).all()


def test_a_rare_event_is_not_cut_off_by_the_level_at_which_the_signal_rests():
    y = np.where(T % 100 == 50, 5 + noise(), 0.0)
    assert np.isinf(followed(y)[1]["ceiling"][50:]).all()


@pytest.mark.parametrize("learner", ["fast", "full"])
def test_a_signal_of_zeros_is_predicted_exactly(learner):
    assert not predicted(np.zeros(3000), ahead=1, learner=learner).to_numpy().any()


@pytest.mark.parametrize(("start", "turn"), CIRCLES)
@pytest.mark.parametrize("motion", ["swings", "spins", "spins back", "wanders", "whole degrees"])
def test_an_angle_is_soon_found_and_unwrapped(start, turn, motion):
    turns = {
        "swings": swing(),
        "spins": 0.071 * T + 0.001 * noise(),
        "spins back": -T / 100,
        "wanders": 0.05 * noise().cumsum(),
        "whole degrees": (30 * np.sin(T / 50)).round() / 360,
    }[motion]
    y = (start + turn * (turns % 1)).round(3)
    unwrapped, ranges = followed(y)
    found = np.flatnonzero(ranges["circle"] == LINE)[-1] + 1
    assert np.sum(np.abs(np.diff(y[:found])) > turn / 2) <= (6 if motion == "wanders" else 1)
    assert_allclose(np.diff(unwrapped[found:]), turn * np.diff(turns[found:]), atol=2e-3)


NO_ANGLES = {
    **{f"a counter to {n}": T % n for n in (7, 60, 100, 256, 355, 360, 361)},
    "a ramp to 6": T * 0.1 % 6,
    "a meter": pd.Series(np.abs(noise())).groupby(T // 440).cumsum(),
    "noise": np.random.default_rng(0).uniform(0, 360, len(T)),
    "a die": np.random.default_rng(0).integers(0, 7, len(T)),
    "a load that switches": (T // 50 % 2) * (350 + 3 * noise()),
    "a square wave": np.where(T // 50 % 2, 3, -3) + 0.03 * noise(),
    "spikes": np.where(T % 97 == 0, 300, 5 + noise()),
}


@pytest.mark.parametrize("name", NO_ANGLES)
def test_what_only_leaps_is_no_angle(name):
    assert (followed(NO_ANGLES[name])[1]["circle"] == LINE).all()


def test_an_angle_outlasts_a_glitch_but_not_a_new_range():
    y = 360 * (swing() % 1)
    y[500] = 9999
    y[1500:] = 1000
    unwrapped, ranges = followed(y)
    assert (ranges["circle"][100:1500] != LINE).all()
    assert np.abs(unwrapped[501:1500]).max() < 50
    assert (unwrapped[1503:] == 1000).all()


@pytest.mark.parametrize(("start", "turn"), CIRCLES[::3])
@pytest.mark.parametrize("learner", ["fast", "full"])
def test_an_angle_is_predicted_and_scored_as_well_as_when_unwrapped(start, turn, learner):
    straight = pd.DataFrame({"y": start + turn * swing()})
    frame = start + (straight - start) % turn
    asked = {"horizons": 5, "ahead": 10, "interval": 0.9, "surprise": True, "learner": learner}
    outputs = nx.Predictor("y", **asked).run(frame)
    values = outputs.drop(columns=outputs.filter(like="surprise"))[100:].to_numpy()
    assert ((start <= values) & (values <= start + turn)).all()
    assert outputs.filter(like="surprise")[100:].to_numpy().max() < 3

    scores = nx.run(frame, nx.Predictor("y", **asked))
    for name, expected in nx.run(straight, nx.Predictor("y", **asked)).items():
        assert scores[name].mae == pytest.approx(expected.mae, rel=0.03)
        assert scores[name].baseline_mae == pytest.approx(expected.baseline_mae, rel=1e-6)
        assert scores[name].coverage == pytest.approx(expected.coverage, abs=0.02)
    errors = reference.circular_error(outputs["y+10"], frame["y"].shift(-10), turn)
    assert scores["y+10"].mae == pytest.approx(np.nanmean(errors))
    assert nx.score(frame["y"], outputs["y+10"], ahead=10).mae == scores["y+10"].mae
    assert nx.score(frame["y"], outputs["y@5"], 5).mae == scores["y@5"].mae


def test_an_angle_that_cannot_be_foreseen_has_the_whole_circle_as_its_interval():
    outputs = predicted(20 * noise().cumsum() % 360, ahead=200)[1000:]
    assert (outputs["y+200:high"] - outputs["y+200:low"] == 360).mean() > 0.5


def test_a_limit_and_a_sum_are_about_an_angle_as_it_was_logged():
    frame = pd.DataFrame({"y": (7.3 * T + 100) % 360, "end": T % 2})
    question = nx.Question("sum", target="y", until="end")
    predictor = nx.Predictor("y", ahead=2, limits="y>180", questions=question, learner="fast")
    outputs = predictor.run(frame)[1000:]
    y = frame["y"][1000:]
    assert outputs["y>180 within 2"][y.between(200, 330)].min() > 0.8
    assert outputs["y>180 within 2"][y.between(10, 150)].max() < 0.2
    assert outputs["sum"].max() < 1000


def test_steps_blocks_and_resumed_runs_give_the_same_bits(tmp_path):
    frame = pd.DataFrame({"y": 360 * (swing() % 1), "power": solar()})[:400]
    frame.loc[130:140] = np.nan
    asked = {"ahead": 3, "interval": 0.9, "limits": "y>10", "surprise": True, "learner": "fast"}
    whole = nx.Predictor(["y", "power"], **asked).run(frame)
    predictor = nx.Predictor(["y", "power"], **asked)
    first = predictor.run(frame[:100])
    predictor.save(tmp_path / "model.nx")
    predictor = nx.load(tmp_path / "model.nx")
    rest = pd.DataFrame([predictor.step(row) for row in frame[100:].to_dict("records")])
    assert_array_equal(pd.concat([first, rest]), whole)
