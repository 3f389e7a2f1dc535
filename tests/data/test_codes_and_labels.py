"""Codes are missing and labels are inputs, by every path that a row can take."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting.checkpoint import Section
from nexting.data.schema import Schema, from_json, to_json
from nexting.data.values import MAX_LABELS, Codes

pytestmark = pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")

ROWS = np.arange(1500)
NOISE = np.random.default_rng(0).normal(size=len(ROWS))
WAVE = (10 + 5 * np.sin(ROWS / 4) + 0.1 * NOISE).round(3)


def predictor(**settings):
    return nx.Predictor("x", ahead=3, learner="fast", **settings)


def by_every_path(frame, saved, tmp_path, **settings):
    """The predictions from a file, a pipe, `read_log`, a frame, `step`, and a resumed run."""
    text = frame.to_csv(index=False)
    found = {}
    for path, source in {"file": saved(text), "pipe": io.StringIO(text)}.items():
        nx.run(source, predictor(**settings), out=(out := io.StringIO()))
        found[path] = [line.split(",")[0] for line in out.getvalue().split("\n")[1:-1]]
    assert found["pipe"] == found["file"]
    whole = predictor(**settings).run(frame).iloc[:, 0].to_numpy()
    np.testing.assert_allclose([float(cell.strip('"') or "nan") for cell in found["file"]], whole)
    read = nx.read_log(saved(text), missing=settings.get("missing"))
    assert_array_equal(predictor(**settings).run(read).iloc[:, 0], whole)
    first = predictor(**settings)
    stepped = [first.step(row)["x+3"] for row in frame[:1100].to_dict("records")]
    first.save(tmp_path / "model.nx")
    assert_array_equal([*stepped, *nx.load(tmp_path / "model.nx").run(frame[1100:])["x+3"]], whole)
    return whole


def cleaned(values, *, by_row):
    codes = Codes()
    names = ["x"]
    if by_row:
        return np.array([codes.of_row([value], names, 0, "row")[0] for value in values])
    return codes.of_rows(np.array(values, float)[:, np.newaxis], names, ROWS, "row")[:, 0]


@pytest.mark.parametrize(("code", "first"), [(-200, 70), (-9999, 0), (65535, 1300)])
def test_a_code_is_missing_by_every_path(saved, tmp_path, code, first):
    is_code = (first <= ROWS) & ((ROWS - first) % 90 < 4)
    found = by_every_path(pd.DataFrame({"x": np.where(is_code, code, WAVE)}), saved, tmp_path)
    blank = pd.DataFrame({"x": np.where(is_code, np.nan, WAVE)})
    assert_array_equal(found, predictor().run(blank)["x+3"])


def test_a_code_is_told_once_and_none_keeps_it(read):
    text = pd.DataFrame({"x": np.where(ROWS % 50 == 20, -200, WAVE)}).to_csv(index=False)
    assert read(text).x.isna().sum() == 30
    [warning] = read.warnings
    assert all(part in warning for part in ("-200", "'x'", "line 22", "--missing=none"))
    assert (read(text, missing="none").x.min(), read.warnings) == (-200, [])


def test_none_keeps_a_code_by_every_path_and_for_a_resumed_model(saved, tmp_path):
    frame = pd.DataFrame({"x": np.where(ROWS % 50 > 40, -200, WAVE)})
    assert by_every_path(frame, saved, tmp_path, missing="none").min() < -50
    resumed = predictor()
    nx.run(frame[:30], resumed)
    nx.run(frame[30:700], resumed, missing="none")
    assert resumed.run(frame[700:])["x+3"].min() < -50


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(
    ("readings", "code"),
    [
        (WAVE, np.float32(-999.9)),
        (WAVE, 9.96921e36),
        (100 * WAVE, -200),  # It is near their range, but they are never negative.
        (np.round(WAVE / 5) + 20, -127),  # These have three levels.
        (ROWS % 2, 65535),
    ],
)
def test_a_usual_code_is_missing_from_its_first_time(readings, code, by_row):
    is_code = ROWS % 400 == 399
    found = cleaned(np.where(is_code, float(code), readings), by_row=by_row)
    assert_array_equal(np.isnan(found), is_code)


def test_any_other_code_is_missing_once_it_is_seen_to_repeat():
    early = np.where(ROWS % 400 == 399, 850, WAVE)
    assert np.flatnonzero(np.isnan(cleaned(early, by_row=False))).tolist() == [399, 799, 1199]
    assert np.flatnonzero(np.isnan(cleaned(early, by_row=True))).tolist() == [799, 1199]


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(
    "readings",
    [
        np.where(ROWS % 50 == 7, 0, 1000 + WAVE),
        np.where(ROWS == 700, 5000, WAVE),
        np.where(ROWS < 700, WAVE, 1000 + WAVE),
        np.where(ROWS // 50 == 14, 850, WAVE),
        np.where(ROWS // 40 % 2, 65535, 0),
        np.where(ROWS // 40 % 2, -200, 200),
        np.array([20, 21, 22, 900])[ROWS // 100 % 4],
        np.clip(4000 * np.sin(ROWS / 50), -200, 999).round(),
        np.where(NOISE > 2, np.round(np.exp(NOISE), 1), 0),
        ROWS - 300,
    ],
    ids=[
        "zero",
        "spike",
        "shift",
        "stuck",
        "switch",
        "square",
        "setting",
        "clipped",
        "rain",
        "ramp",
    ],
)
def test_real_readings_stay(readings, by_row):
    assert_array_equal(cleaned(readings, by_row=by_row), readings)


def test_a_reward_has_no_codes(read):
    frame = pd.DataFrame({"reward": np.where(ROWS % 50 == 20, -200, WAVE)})
    assert read(frame.to_csv(index=False)).reward.min() == -200


@pytest.mark.parametrize("seed", range(20))
def test_rows_blocks_and_checkpoints_find_the_same_codes(seed):
    random = np.random.default_rng(seed)
    values = np.round(random.standard_t(2, 400), random.integers(-1, 3))
    odd = random.choice([-9999, -200, 850, 851, 65535, np.nan, 0], 400)
    values = np.where(random.random(400) < 0.05, odd, values)
    codes = Codes()
    found = []
    for part in np.split(values, [1, *np.unique(random.integers(2, 400, 5))]):
        if found and not np.isnan(np.concatenate(found)).all():
            found.append(codes.of_rows(part[:, np.newaxis], ["x"], ROWS, "row")[:, 0])
        else:  # A first block would be looked at whole.
            found.append([codes.of_row([value], ["x"], 0, "row")[0] for value in part])
        codes = Codes.restore(Section(codes.state()))
    assert_array_equal(np.concatenate(found), cleaned(values, by_row=True))


def driven_by(labels):
    """A signal that takes a level for each label, three rows later."""
    levels = pd.factorize(pd.Series(labels))[0] * 7 % 5
    return pd.DataFrame({"mode": labels, "x": (np.roll(levels, 3) + 0.01 * NOISE).round(3)})


def modes(*names):
    return np.random.default_rng(1).choice(names, len(ROWS) // 10).repeat(10).astype(object)


def error(predictions, frame):
    return np.abs(predictions[-203:-3] - frame.x.to_numpy()[-200:]).mean()


@pytest.mark.parametrize("inputs", [None, ["x", "mode"]])
def test_labels_are_inputs_by_every_path(saved, tmp_path, inputs):
    frame = driven_by(modes("low", "high", "idle"))
    found = by_every_path(frame, saved, tmp_path, inputs=inputs)
    one_for_each = frame[["x"]].join(pd.get_dummies(frame["mode"]))
    assert error(found, frame) < 1.1 * error(predictor().run(one_for_each)["x+3"].to_numpy(), frame)
    assert error(found, frame) < 0.7 * error(predictor().run(frame[["x"]])["x+3"].to_numpy(), frame)


def test_a_label_that_never_changes_has_no_effect(saved):
    frame = pd.DataFrame({"robot": "left arm", "x": WAVE})
    assert_array_equal(predictor().run(frame), predictor().run(frame[["x"]]))
    sources = (frame[["x"]], frame, saved(frame.to_csv(index=False)))
    assert len({nx.run(source, predictor())["x+3"].mae for source in sources}) == 1


def test_a_label_that_comes_late_has_its_own_input(saved, tmp_path):
    frame = driven_by(np.where(ROWS < 1050, "idle", modes("idle", "run", "fault")))
    by_every_path(frame, saved, tmp_path)
    model = predictor()
    model.run(frame)
    assert model._reading.labels.labels["mode"][0] == "idle"
    assert sorted(model._reading.labels.labels["mode"]) == ["fault", "idle", "run"]
    assert nx.read_log(saved(frame.to_csv(index=False)))["mode"].tolist() == frame["mode"].tolist()


@pytest.mark.parametrize("words", [("off", "on"), ("No", "YES"), ("closed", "open")])
def test_on_and_off_are_1_and_0(saved, tmp_path, words):
    frame = driven_by(modes(*words))
    numbers = frame.assign(mode=(frame["mode"] == words[1]).astype(float))
    assert_array_equal(by_every_path(frame, saved, tmp_path), predictor().run(numbers)["x+3"])
    assert nx.Predictor("mode", ahead=1, learner="fast").run(frame).iloc[:, 0].max() > 0.5


def test_a_label_is_the_same_however_it_is_typed(read):
    labels = ["café", "A", "a", "CAFE\u0301", "Café."] * 300
    assert set(read(driven_by(labels).to_csv(index=False))["mode"]) == {"café", "A", "a"}


def test_an_older_model_goes_on_without_labels_or_codes():
    model = nx.load(Path(__file__).parents[1] / "stored" / "format-2" / "command-predict.nx")
    assert (model._reading.codes, model._reading.schema.labelled) == (None, {})


def test_off_may_be_one_of_several_modes(read):
    frame = driven_by(np.where(ROWS < 1200, "off", modes("off", "heat")))
    assert set(read(frame.to_csv(index=False))["mode"]) == {0, 2}
    assert "'heat' in 'mode' is neither on nor off" in read.warnings[0]
    assert set(read(frame[1200:].to_csv(index=False))["mode"]) == {"off", "heat"}


def test_off_among_measurements_is_no_zero(read):
    assert_array_equal(read("x,y\n21.5,1\noff,2\n21.7,3\n").x, [21.5, np.nan, 21.7])


def test_too_many_labels_are_left_out_of_a_file_and_told_in_a_stream(read):
    frame = driven_by([f"note {row % (MAX_LABELS + 1)}" for row in ROWS])
    assert list(read(frame.to_csv(index=False))) == ["x"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nx.run(frame[:50].to_dict("records"), predictor())
    assert ["more than 32 labels" in str(warning.message) for warning in caught] == [True]


def test_later_rows_may_lack_the_labels_and_the_episode():
    frame = driven_by(modes("low", "high")).assign(trial=ROWS // 500)
    model = predictor(episode="trial")
    nx.run(frame[:1000], model)
    assert np.isfinite(model.step({"x": 1.0})["x+3"])
    assert np.isfinite(model.run(frame[["x"]][1000:1010])["x+3"]).all()
    scores = nx.run(io.StringIO(frame[["x"]][1010:].to_csv(index=False)), model)
    assert scores["x+3"].scored_rows > 400
    nx.run(frame.assign(x=frame.x + 1), model)


def test_a_schema_is_stored_whatever_its_names_are():
    name = np.str_("$array")  # A checkpoint marks its arrays with this key.
    schema = Schema(columns=(name,), labelled={name: ("a", "b")}, rate=np.float64(2))
    stored = to_json(schema)
    assert stored["labelled"] == [["$array", ["a", "b"]]]
    assert from_json(stored, Schema, "schema") == schema
    for damage in ({"columns": [1]}, {"labelled": [["a"]]}, {"rate": "2"}, {"time": []}):
        with pytest.raises(nx.InputError, match=f"its {next(iter(damage))} is"):
            from_json(stored | damage, Schema, "schema")
