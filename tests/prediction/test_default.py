"""What the default learner promises, on signals of many kinds."""

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from tests.prediction.signals import delayed, plant, ratio, smooth, untidy

N = 8000
ROWS = np.arange(N)
LATE = slice(3 * N // 4, None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


UNPREDICTABLE = {
    "walk": lambda rng: rng.normal(size=N).cumsum(),
    "heavy-tailed walk": lambda rng: rng.standard_t(2, N).cumsum(),
    "quantised walk": lambda rng: np.round(0.05 * rng.normal(size=N).cumsum()),
    "rare steps": lambda rng: (rng.normal(size=N) * (rng.random(N) < 0.003)).cumsum(),
    "a switch": lambda rng: (rng.random(N) < 0.001).cumsum() % 2,
}


@pytest.mark.parametrize("horizon", [1, 10, 100])
@pytest.mark.parametrize("kind", UNPREDICTABLE)
def test_it_stays_with_persistence_where_nothing_can_be_known(kind, horizon):
    for rng in map(np.random.default_rng, range(5)):
        frame = pd.DataFrame({"y": UNPREDICTABLE[kind](rng), "x": rng.normal(size=N).cumsum()})
        assert ratio(frame, horizon) <= 1.02


@pytest.mark.parametrize(
    ("shape", "most"),
    [(np.sin(ROWS / 15), 0.1), (ROWS // 50 % 2, 0.3), (ROWS / 100, 0.1), (ROWS % 80 / 80, 0.3)],
    ids=["sine", "square", "ramp", "sawtooth"],
)
def test_it_learns_regular_shapes(shape, most, rng):
    assert ratio(shape + 0.01 * rng.normal(size=N), 30) < most


def test_it_comes_close_to_the_best_prediction_of_a_known_process(rng):
    signal, kept, gamma = smooth(rng.normal(size=N), 0.9), 0.9, 1 - 1 / 20
    best = signal * (1 - gamma) * kept / (1 - gamma * kept)
    learned = slice(N // 2, None)
    assert ratio(signal, 20, learned) < 1.05 * nx.score(signal[learned], best[learned], 20).ratio


def test_tiles_catch_what_no_linear_model_can(rng):
    x = rng.uniform(-1, 1, N)
    frame = pd.DataFrame({"y": delayed(np.cos(4 * x), 1), "x": x})
    assert ratio(frame, 1, LATE) < 0.3 * ratio(frame, 1, LATE, learner="lstd")


def errors_by_inputs(seed, learner):
    """The error with 300 inputs, with only the one that matters, and with none."""
    wide = plant(N, 300, seed)
    logs = wide, wide[["y", "x299"]], wide[["y"]]
    return [ratio(log, 5, learner=learner) for log in logs]


def test_fast_finds_the_one_input_that_matters_among_hundreds():
    wide, narrow, alone = errors_by_inputs(0, "fast")
    assert wide < 1.1 * narrow < 0.7 * alone


def test_full_finds_the_one_input_that_matters_among_hundreds():
    """Single logs lie on both sides of the bound, so this takes the mean of ten."""
    wide, narrow, alone = np.mean([errors_by_inputs(seed, "full") for seed in range(10)], axis=0)
    assert wide < 1.1 * narrow < 0.7 * alone


@pytest.mark.parametrize(
    "before",
    [
        lambda frame: -frame["y"],
        lambda frame: frame["y"] + 1e6,
        lambda frame: frame["y"] / 1000,
        lambda frame: delayed(frame["x8"].to_numpy(), 4),
        lambda frame: 0.0,
    ],
    ids=["sign", "offset", "scale", "other input", "constant"],
)
def test_it_follows_a_change_midway(before):
    frame = plant(2 * N, 20)
    changed = frame.assign(y=frame["y"].where(frame.index >= N, before(frame)))
    late = slice(3 * N // 2, None)
    assert ratio(changed, 5, late) < 1.1 * ratio(frame, 5, late)


def test_it_follows_a_signal_that_grows_faint():
    assert ratio(np.where(ROWS < N / 2, 1000 * np.sin(ROWS / 15), np.sin(ROWS / 6)), 10, LATE) < 0.1


def test_it_learns_a_target_that_is_logged_on_every_third_row_only():
    signal = np.sin(ROWS / 15)
    frame = pd.DataFrame({"y": np.where(ROWS % 3 == 0, signal, np.nan)})
    predicted = nx.Predictor("y", 12).run(frame)["y@12"].where(ROWS % 3 == 0)
    assert nx.score(signal, predicted, 12).ratio < 0.15


@pytest.mark.parametrize(
    ("learner", "most"), [("fast", 1e-6), ("true-online", 1e-6), ("full", 0.1)]
)
@pytest.mark.parametrize("quantised", [False, True])
def test_units_and_offsets_change_nothing_but_the_targets(learner, most, quantised):
    """`full` computes in float32, and the training of its network makes rounding errors grow."""
    frame = untidy(3000, 9)[["y", *(f"x{i}" for i in range(9))]]
    frame = (frame * 4).round() if quantised else frame
    frame["copy"] = frame["x8"]
    scales = np.array([1.8, 1e-9, -3.3, 1e9, 0.1, 7, -1, 1e3, 25.4, -0.3, 1 / 3])
    for scale in (1.8, -1e-6):
        scales[0] = scale
        converted = (frame + 273.15) * scales
        ours, theirs = (
            nx.Predictor("y", [2, 30], learner=learner).run(f) for f in (frame, converted)
        )
        tolerance = most * (frame["x8"].clip(-20, 20).std() if learner == "full" else 1)
        np.testing.assert_allclose(theirs / scale - 273.15, ours, rtol=1e-9, atol=tolerance)
        assert (theirs / scale - 273.15 - ours).abs().mean().max() < tolerance / 20


def test_a_constant_target_is_predicted_exactly():
    frame = plant().assign(y=0.1)
    predicted = nx.Predictor("y", 5).run(frame)["y@5"]
    assert (predicted == 0.1).all()
    assert nx.score(frame["y"], predicted, 5).mae == 0


@pytest.mark.parametrize("learner", ["auto", "lstd", "true-online"])
@pytest.mark.parametrize("column", ["y", "x1"])
@pytest.mark.parametrize("rows", [[0], [1], [5], [1000], range(1000, 1020), [500, 1000, 1500]])
def test_predictions_recover_after_a_spike(learner, column, rows):
    frame = plant(4000)
    spiked = frame.copy()
    spiked.loc[list(rows), column] = 1e12
    assert np.isfinite(nx.Predictor("y", 5, learner=learner).run(spiked)).all(axis=None)
    after = slice(2000, None)
    assert ratio(spiked, 5, after, learner=learner) < 1.1 * ratio(frame, 5, after, learner=learner)


def test_wild_values_give_finite_predictions_and_a_checkpoint_that_loads(rng, tmp_path):
    wild = rng.normal(size=(3000, 9)) * 10.0 ** rng.integers(-320, 100, (3000, 9))
    wild[:, 1] = 1.07 ** ROWS[:3000]
    wild[:, 2] = 0.7 ** ROWS[:3000]
    frame = pd.DataFrame(wild)
    predictor = nx.Predictor([0, 1, 2], [1, 30, 1e7], surprise=True)
    assert np.isfinite(predictor.run(frame)).all(axis=None)
    predictor.save(tmp_path / "model.nx")
    assert np.isfinite(nx.load(tmp_path / "model.nx").run(frame, repeat=True)).all(axis=None)


def test_a_log_shorter_than_the_horizon_is_too_short_to_score():
    frame = plant(20)
    predicted = nx.Predictor("y", 100).run(frame)["y@100"]
    assert np.isfinite(predicted).all()
    assert (
        str(nx.score(frame["y"], predicted, 100))
        == "too short to score: it needs 460 rows, and has 20"
    )
