import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from nexting import checkpoint
from tests.prediction.signals import assert_same, plant, ratio, stepped, untidy

LEARNERS = ["auto", "true-online", "lstd", "swift"]


def build(learner="auto", **options):
    options = {"rate": 40, "episode": "trial", "surprise": True, "learner": learner} | options
    return nx.Predictor(["y", "x0"], [1, "0.25s", 40], **options)


def saved(predictor, folder):
    predictor.save(folder / "model.nx")
    return (folder / "model.nx").read_bytes()


def test_names_index_and_first_prediction():
    frame = plant(50).set_axis(range(100, 150))
    result = nx.Predictor(["y", "X0 "], ["250ms", 3], rate=40).run(frame)
    assert list(result) == ["y@250ms", "y@3", "X0 @250ms", "X0 @3"]
    assert result.index.equals(frame.index)
    assert result.iloc[0].tolist() == frame.loc[100, ["y", "y", "x0", "x0"]].tolist()


@pytest.mark.parametrize(("learner", "n_inputs"), [*((name, 2) for name in LEARNERS), ("auto", 12)])
def test_steps_blocks_and_resuming_agree_bit_for_bit(learner, n_inputs, tmp_path):
    frame = untidy(n_inputs=n_inputs)
    whole = build(learner).run(frame)
    assert_same(stepped(build(learner), frame), whole)
    predictor, parts = build(learner), []
    for first, last in [(0, 130), (130, 131), (131, 131), (131, 315), (315, 421), (421, 600)]:
        parts.append(predictor.run(frame[first:last]))
        predictor.save(tmp_path / "model.nx")
        predictor = nx.load(tmp_path / "model.nx")
    assert_same(pd.concat(parts), whole)


@given(st.lists(st.tuples(st.integers(1, 120), st.booleans()), min_size=1, max_size=5))
def test_any_mixture_of_learning_and_frozen_blocks_equals_its_steps(blocks):
    frame, by_block, by_row, first = untidy(), build(), build(), 1
    for predictor in (by_block, by_row):
        predictor.step(frame.iloc[0])
    for length, learn in blocks:
        rows = frame[first : (first := first + length)]
        assert_same(by_block.run(rows, learn=learn), stepped(by_row, rows, learn=learn))


def test_a_long_block_equals_short_ones():
    frame, predictor = plant(6000), nx.Predictor("y", 5)
    parts = [predictor.run(frame[first : first + 500]) for first in range(0, 6000, 500)]
    assert_same(nx.Predictor("y", 5).run(frame), pd.concat(parts))


@pytest.mark.parametrize("learner", LEARNERS)
def test_later_rows_never_change_earlier_predictions(learner):
    frame = untidy(n_inputs=9)
    changed = frame.copy()
    changed.iloc[201:, :10] = 1e3 * plant(600, 9, seed=1)[201:]
    assert_same(build(learner).run(changed)[:201], build(learner).run(frame)[:201])


@pytest.mark.parametrize("learner", ["fast", "full"])
def test_a_prediction_does_not_depend_on_other_targets_or_distant_horizons(learner):
    frame = untidy(n_inputs=9)
    alone = nx.Predictor("x0", 40, episode="trial", learner=learner).run(frame)
    more = nx.Predictor(["y", "x0"], [3, 40], ahead=30, episode="trial", learner=learner).run(frame)
    np.testing.assert_allclose(more["x0@40"], alone["x0@40"], rtol=1e-9)


@pytest.mark.parametrize("learner", [*LEARNERS, "accumulating", "replacing"])
def test_every_learner_beats_persistence_on_a_signal_that_its_inputs_foretell(learner):
    assert ratio(plant(4000), 5, learner=learner) < 0.95


@pytest.mark.parametrize("learner", ["true-online", "lstd"])
def test_frozen_use_changes_nothing_that_was_learned(learner):
    frame, other = plant(1500), plant(300, seed=1)
    trained = nx.Predictor("y", 5, learner=learner, surprise=True)
    trained.run(frame)
    used = copy.deepcopy(trained)
    used.run(-3 * frame, learn=False)
    results = []
    for predictor in (trained, used):
        predictor.start()
        results.append(pd.concat([predictor.run(other, learn=False), predictor.run(other)])["y@5"])
    np.testing.assert_allclose(*results, rtol=0, atol=1e-9)
    assert nx.score(other["y"], results[0][:300], 5).ratio < 1


def test_frozen_use_of_the_default_model_changes_no_weight():
    predictor = nx.Predictor("y", 5, ahead=5)
    predictor.run(plant(1500))

    def weights():
        model = predictor._snapshot()["model"]
        fast = model["fast"]["means"]["predictions"]["parts"]
        found = [fast["broad"]["weights"], fast["tiles"]["table"], fast["guard"]["weights"]]
        found.append(model["fast"]["read_outs"]["predictions"]["regressions"]["ridge"]["w"])
        for band in model["bands"].values():
            found += [band["network"]["first"], band["ridge"]["weights"], band["past"]["labels"]]
            found += [band["ensembles"]["weights"], band["neighbours"]["distances"][:, 0]]
        return [array.tobytes() for array in found]

    before = weights()
    predictor.run(-3 * plant(1500), learn=False)
    assert weights() == before
    predictor.run(plant(100, seed=1))
    assert all(new != old for new, old in zip(weights(), before, strict=True))


def test_an_untrained_frozen_predictor_is_persistence():
    frame = plant()
    assert nx.Predictor("y", 5).run(frame, learn=False)["y@5"].equals(frame["y"])


def test_start_an_episode_column_and_a_long_gap_are_the_same():
    frame, rows = plant(), np.arange(600)
    by_hand = nx.Predictor("y", 5)
    first = by_hand.run(frame[:400])
    by_hand.start()
    expected = pd.concat([first, by_hand.run(frame[400:])])
    labelled = frame.assign(run=np.where(rows < 400, "a", "b"))
    assert_same(nx.Predictor("y", 5, episode="run").run(labelled), expected)
    seconds = rows / 10 + 1.5 * (rows >= 400)
    assert_same(nx.Predictor("y", 5).run(frame.assign(time=seconds)), expected)
    dated = frame.set_axis(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
    assert nx.Predictor("y", "0.5s").run(dated).iloc[:, 0].tolist() == expected["y@5"].tolist()
    assert expected["y@5"][400] != nx.Predictor("y", 5).run(frame)["y@5"][400]


def test_no_difference_crosses_an_episode():
    frame = plant().assign(trial=np.arange(600) // 300)
    shifted = frame.assign(y=frame["y"] + 0.3 * frame["trial"])
    changes = [
        nx.Predictor("y", 5, learner="lstd", episode="trial").run(f)["y@5"] - f["y"]
        for f in (frame, shifted)
    ]
    np.testing.assert_allclose(*changes, atol=1e-9)


def test_default_inputs_leave_out_time_counters_and_text():
    frame = plant()
    cluttered = frame.assign(time=np.arange(600) / 8, frame=np.arange(600), note="calm")
    assert_same(nx.Predictor("y", 5).run(cluttered), nx.Predictor("y", 5).run(frame))


def test_columns_that_are_not_inputs_change_nothing():
    frame = plant()
    results = [nx.Predictor("y", 5, ["x1"]).run(frame.assign(x0=x0)) for x0 in (frame["x0"], "?")]
    assert_same(*results)


def test_a_target_may_be_named_like_time():
    frame = pd.DataFrame({"t": np.arange(300) / 2})
    assert nx.Predictor("t", 3).run(frame)["t@3"].iloc[-1] == pytest.approx(149.5 + 1.5, abs=0.1)


def test_rows_may_be_arrays_series_or_named_tuples_and_frames_arrays():
    frame, order = plant(80), ["x1", "x0", "y"]
    expected = nx.Predictor("y", 5, ["x1", "x0"]).run(frame)
    assert_same(nx.Predictor("y", 5, ["x1", "x0"]).run(frame[order].to_numpy()), expected)
    for rows in (frame[order].to_numpy(), frame.itertuples(), (r for _, r in frame.iterrows())):
        predictor = nx.Predictor("y", 5, ["x1", "x0"])
        assert [predictor.step(row)["y@5"] for row in rows] == expected["y@5"].tolist()


def test_later_frames_may_order_and_spell_their_columns_otherwise():
    frame, predictor = plant(), nx.Predictor("y", 5)
    other = frame[["x1", "y", "x0"]].rename(columns=str.upper)
    parts = [predictor.run(frame[:200]), predictor.run(other[200:400])]
    result = pd.concat([*parts, stepped(predictor, other[400:])])
    assert_same(result, nx.Predictor("y", 5).run(frame))


def test_the_best_of_a_sweep_carries_over(tmp_path):
    frame, rates = plant(), {"alpha": 0.3, "lam": 0.5}
    nx.Predictor("y", 5, learner="true-online", **rates).save(tmp_path / "model.nx")
    predicted = nx.load(tmp_path / "model.nx").run(frame)["y@5"]
    swept = nx.sweep(frame, targets="y", horizons=5, **rates)
    assert nx.score(frame["y"], predicted, 5).mae == pytest.approx(swept["mae"].item())


def test_a_learner_that_diverges_says_so_and_is_not_saved(tmp_path):
    predictor = nx.Predictor("y", 50, learner="accumulating", alpha=50)
    predictor.run(plant()[:5])
    with pytest.raises(nx.DivergenceError, match="lower alpha"):
        predictor.run(plant()[5:])
    with pytest.raises(nx.DivergenceError):
        predictor.save(tmp_path / "model.nx")


def test_ranges_fix_the_tiles():
    frame = plant(2000)
    blind = dict.fromkeys(frame, (100, 101))
    assert ratio(frame, 5, learner="true-online", ranges=blind) > 0.99
    assert ratio(frame, 5, learner="true-online", ranges=dict.fromkeys(frame, (-3, 3))) < 0.9


@pytest.mark.parametrize(
    "hole", [-200, None, np.inf, "n/a", "ERR", pd.NA, 1e300, np.float32("nan")]
)
def test_every_way_to_be_missing_is_the_same(hole):
    frame = plant(200)
    holes = np.random.default_rng(0).random(frame.shape) < 0.1
    expected = nx.Predictor("y", 5).run(frame.mask(holes))
    marked = pd.DataFrame(np.where(holes, np.array(hole, object), frame), columns=frame.columns)
    for run in (nx.Predictor.run, stepped):
        assert_same(run(nx.Predictor("y", 5, missing=[-200, "ERR"]), marked), expected)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_missing_target_is_held_and_never_learned(learner):
    frame = pd.DataFrame({"y": 7.0, "x": plant()["x0"]})
    frame.loc[[0, 1, 50, *range(100, 140)], "y"] = np.nan
    result = nx.Predictor("y", 5, learner=learner).run(frame)["y@5"]
    assert result[:2].isna().all()
    assert (result[2:] == 7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizons": 0.5}, "below 1"),
        ({"horizons": "3 weeks"}, "neither a number of rows nor a duration"),
        ({"horizons": "1ms", "rate": 40}, "0.04 rows at 40 Hz"),
        ({"horizons": 1e9}, "past the limit"),
        ({"horizons": []}, "no horizon"),
        ({"horizons": [5, 5.0]}, "'y@5' is asked for 2 times"),
        ({"targets": []}, "nothing to predict"),
        ({"targets": [None]}, "give a column's name"),
        ({"targets": list(map(str, range(10_001)))}, "past the limit"),
        ({"alpha": 0.1}, "'auto' takes no alpha"),
        ({"alpha": 0.1, "learner": "lstd"}, "'lstd' takes no alpha"),
        ({"alpha": -1, "learner": "swift"}, "alpha is -1"),
        ({"lam": 1.5, "learner": "lstd"}, "lam is 1.5"),
        ({"surprise": "yes"}, "True or False"),
        ({"rate": 0}, "rate is 0"),
        ({"learner": "true_online"}, "did you mean 'true-online'"),
        ({"ranges": {"y": (1, 1)}}, "'y' has range"),
        ({"ranges": {"y": (0, np.inf)}}, "'y' has range"),
        ({"ranges": [(0, 1)]}, "column: "),
        ({"questions": ["bump"]}, "give nexting.Question"),
        ({"missing": {}}, "missing is"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(nx.InputError, match=message):
        nx.Predictor(**{"targets": "y", "horizons": 5} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": "x11"}, "did you mean 'x1'"),
        ({"inputs": ["z"]}, "unknown column 'z'"),
        ({"episode": "trial"}, "unknown column 'trial'"),
        ({"ranges": {"z": (0, 1)}}, "unknown column 'z'"),
        ({"horizons": "1s"}, "rate is not known"),
    ],
)
def test_settings_that_do_not_fit_the_columns_are_refused(arguments, message):
    for run in (nx.Predictor.run, stepped):
        with pytest.raises(nx.InputError, match=message):
            run(nx.Predictor(**{"targets": "y", "horizons": 5} | arguments), plant(5))


@pytest.mark.parametrize("rows_before", [0, 100])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.step({"y": 1.0, "x0": 2.0}), "'x1'"),
        (lambda p: p.step({"y": "oops", "x0": 1.0, "x1": 0}), "'y'"),
        (lambda p: p.step([1.0, 2.0]), "3 values a row"),
        (lambda p: p.run(plant(9), learn=np.ones(9, bool)), "True or False"),
        (lambda p: p.step("row"), "must be a number"),
        (lambda p: p.run(plant(9).assign(x1=[*range(8), "oops"])), "'oops' on row 8"),
        (lambda p: p.run(plant(9).set_axis(["y", "x0", "y"], axis=1)), "two columns"),
        (lambda p: p.run(np.zeros(3)), "has shape"),
    ],
)
def test_a_refused_call_changes_nothing(call, message, rows_before, tmp_path):
    predictor = nx.Predictor("y", 5, ["y", "x0", "x1"])
    predictor.run(plant()[:rows_before])
    before = saved(predictor, tmp_path)
    with pytest.raises(nx.InputError, match=message):
        call(predictor)
    assert saved(predictor, tmp_path) == before


def test_an_array_needs_named_inputs():
    with pytest.raises(nx.InputError, match="inputs="):
        nx.Predictor("y", 5).step([1.0])


def test_a_predictor_that_has_seen_nothing_can_be_saved(tmp_path):
    build().save(tmp_path / "model.nx")
    assert_same(nx.load(tmp_path / "model.nx").run(untidy()), build().run(untidy()))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["settings"].update(horizons=["5"]),
        lambda state: state["settings"].update(questions=[{"nom": "n"}]),
        lambda state: state.update(inputs=["y"]),
        lambda state: state["learned"]["summary"]["count"].fill(10**6),
        lambda state: state["learned"]["marks"]["gap"].fill(0),
        lambda state: state["model"].popitem(),
    ],
)
def test_a_checkpoint_that_does_not_add_up_is_refused(damage, tmp_path):
    predictor = build(learner="fast")
    predictor.run(untidy())
    damage(state := predictor._state())
    checkpoint.write(tmp_path / "model.nx", "Predictor", state)
    with pytest.raises(nx.InputError, match="cannot load checkpoint"):
        nx.load(tmp_path / "model.nx")


def test_time_and_episode_may_be_spelled_otherwise_in_later_rows():
    frame, by_block, by_row = untidy(), build(), build()
    later = frame[200:].rename(columns={"time": "Time", "trial": " TRIAL"})
    for predictor in (by_block, by_row):
        predictor.run(frame[:200])
    expected = build().run(frame)[200:]
    assert_same(by_block.run(later), expected)
    assert_same(stepped(by_row, later), expected)
