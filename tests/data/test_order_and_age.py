"""Time decides the order, a sample has an age, and a held value is no evidence."""

import io

import edfio
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import nexting as nx
from tests.data.recordings.writers import BAGS, EPOCH, Bag, write_json_mcap, write_ulog

pytestmark = pytest.mark.filterwarnings("ignore::nexting.LogWarning")

ROWS = np.arange(400)
FORMS = (*BAGS, "json", "json without chunks", "ulog", "long")


def write(folder, form, messages):
    """Store (topic, milliseconds, value) in this order. Returns the arguments of `read_log`."""
    if form in BAGS:
        with Bag(folder, form, keeps_order=True) as bag:
            for topic, ms, value in messages:
                bag.temperature(f"/{topic}", EPOCH + ms / 1000, EPOCH + ms / 1000, value)
        return {"path": bag.path, "columns": "*/temperature"}
    if form.startswith("json"):
        rows = [(topic, EPOCH + ms / 1000, {"x": value}) for topic, ms, value in messages]
        options = {"chunk_size": 2000, "use_chunking": form == "json"}
        return {"path": write_json_mcap(folder / "a.mcap", rows, **options)}
    table = pd.DataFrame(messages, columns=["sensor", "time_ms", "value"])
    if form == "long":
        table.to_csv(folder / "a.csv", index=False)
        return {"path": folder / "a.csv", "series": "sensor"}
    topics = {
        (topic, 0): (10**6 + 1000 * rows["time_ms"].to_numpy(), rows[["value"] * 3].to_numpy())
        for topic, rows in table.groupby("sensor")
    }
    return {"path": write_ulog(folder / "a.ulg", topics), "columns": "*/speed"}


def values_of(frame):
    return frame[sorted(set(frame) - {"time"})].to_numpy()


def long_table(**signals):
    """Each signal is (seconds, values)."""
    parts = [
        pd.DataFrame({"time": t, "sensor": name, "value": x}) for name, (t, x) in signals.items()
    ]
    return pd.concat(parts).sort_values("time", kind="stable")


def read_long(folder, table, **options):
    table.to_csv(folder / "long.csv", index=False, na_rep="NaN")
    return nx.read_log(folder / "long.csv", series="sensor", **options)


# Order

ORDERS = {
    "by topic": lambda messages, random: sorted(messages),
    "by topic, newest first": lambda messages, random: sorted(messages, reverse=True),
    "shuffled": lambda messages, random: [messages[k] for k in random.permutation(len(messages))],
    "blocks": lambda messages, random: [
        message for k in random.permutation(20) for message in messages[40 * k : 40 * (k + 1)]
    ],
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=2)
@given(st.integers(0, 2**32))
def test_any_storage_order_gives_the_same_rows(tmp_path_factory, form, seed):
    random = np.random.default_rng(seed)
    stamps = {
        topic: step * np.arange(8000 // step) + random.integers(0, step // 4, 8000 // step)
        for topic, step in {"a": 40, "b": 100, "c": 500}.items()
    }
    messages = [(topic, ms, float(ms)) for topic in stamps for ms in stamps[topic].tolist()]
    messages.sort(key=lambda message: message[1])
    expected = nx.read_log(**write(tmp_path_factory.mktemp("log"), form, messages))
    ticks = messages[0][1] + np.arange(len(expected)) * 1000 / expected.attrs["rate"]
    for column, ms in zip(values_of(expected).T, stamps.values(), strict=True):
        latest = np.append(np.nan, ms)[np.searchsorted(ms, ticks + 1e-3)]
        assert_array_equal(column, latest)
    for reorder in ORDERS.values():
        found = nx.read_log(
            **write(tmp_path_factory.mktemp("log"), form, reorder(messages, random))
        )
        assert_array_equal(values_of(found), values_of(expected))
        assert_array_equal(found["time"], expected["time"])


def two_topics(folder, stamp_of_b, received_of_b=lambda k: k / 50):
    with Bag(folder, "ros1") as bag:
        for k in ROWS.tolist():
            bag.temperature("/a", EPOCH + k / 50, EPOCH + k / 50, k)
            bag.temperature("/b", EPOCH + received_of_b(k), EPOCH + stamp_of_b(k), -k)
    return values_of(nx.read_log(bag.path, columns="*/temperature")).T


@pytest.mark.parametrize("row", [1, 200, 399])
@pytest.mark.parametrize("error", [3600, -3600])
def test_a_wild_stamp_is_dropped_with_a_warning(tmp_path, row, error):
    with pytest.warns(nx.LogWarning, match="'b' is stamped .* far from both of its neighbours"):
        a, b = two_topics(tmp_path, lambda k: k / 50 + error * (k == row))
    assert_array_equal(a, ROWS)
    assert_array_equal(b, -ROWS + (row == ROWS))


@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_wild_stamp_in_a_flight_log_is_dropped(tmp_path, row):
    messages = [("a", 20 * k, k) for k in ROWS]
    messages += [("b", 20 * k + 3_600_000 * (k == row), -k) for k in ROWS]
    with pytest.warns(nx.LogWarning, match="far from both"):
        a, b = values_of(nx.read_log(**write(tmp_path, "ulog", messages))).T
    assert len(a) == 400
    assert np.flatnonzero(a != -b).tolist() == [row]


@pytest.mark.parametrize("step", [30, -5])
def test_a_topic_whose_own_clock_is_changed_stays_beside_the_others(tmp_path, step):
    a, b = two_topics(tmp_path, lambda k: k / 50 + step * (k >= 300))
    assert_array_equal(b, -a)


def test_messages_that_overtake_each_other_are_sorted_by_their_stamps(tmp_path):
    a, b = two_topics(tmp_path, lambda k: k / 50, lambda k: k / 50 + 0.3 * (k % 7 == 3))
    assert_array_equal(b, -a)


def test_topics_that_a_converter_wrote_one_after_another_keep_their_stamps(tmp_path):
    a, b = two_topics(tmp_path, lambda k: k / 50, lambda k: 100 + k / 1000)
    assert_array_equal([a, b], [ROWS, -ROWS])


@pytest.mark.parametrize("options", [{"series": "sensor"}, {}], ids=["long", "wide"])
def test_a_stream_drops_a_wild_stamp(options):
    table = pd.DataFrame({"time": np.where(ROWS == 200, 9000, ROWS), "x": np.sin(ROWS / 9)})
    if options:
        table = table.melt("time", var_name="sensor")
    stream = io.StringIO(table.to_csv(index=False))
    with pytest.warns(nx.LogWarning, match="stamped 9,000.000 s"):
        scores = nx.run(stream, nx.Predictor("x", ahead=1), resample="1Hz", **options)
    assert (scores.rows, scores["x+1"].scored_rows) == (400, 399)


@pytest.mark.parametrize("layout", ["interleaved", "stacked", "newest first"])
def test_a_reboot_in_long_format_opens_an_episode(tmp_path, layout):
    runs = [long_table(a=(ROWS[:300], k + ROWS[:300]), b=(ROWS[:300], -k)) for k in (1000, 2000)]
    table = pd.concat(runs)
    if layout == "stacked":
        table = table.sort_values("sensor", kind="stable")
    found = read_long(tmp_path, table[::-1] if layout == "newest first" else table)
    assert found.attrs["rate"] == 1
    assert_array_equal(found["time"], [*range(300)] * 2)
    assert_array_equal(found["a"], [*range(1000, 1300), *range(2000, 2300)])
    assert_array_equal(found["b"], [-1000] * 300 + [-2000] * 300)


def test_overlapping_exports_in_one_file_are_no_reboot(tmp_path):
    table = long_table(a=(ROWS, ROWS**2), b=(ROWS, -ROWS))
    found = read_long(tmp_path, pd.concat([table[:500], table[300:]]))
    assert_array_equal(found[["a", "b"]].T, [ROWS**2, -ROWS])


# Age


@pytest.mark.parametrize("step", [1, 5])
def test_an_even_channel_is_held_for_ten_of_its_steps(tmp_path, step):
    alive = np.delete(np.arange(0, 201, step), [-9, -8, -7])  # A dropout does not lengthen that.
    found = read_long(tmp_path, long_table(a=(ROWS, ROWS), b=(alive, alive)))
    assert_array_equal(found["b"][200:], np.where(200 + 10 * step >= ROWS, 200, np.nan)[200:])


@pytest.mark.parametrize("n_samples", [3, 4, 5, 6])
def test_a_channel_that_dies_after_a_few_ticks_is_not_held_for_ever(tmp_path, n_samples):
    alive = ROWS[:n_samples]
    found = read_long(tmp_path, long_table(a=(ROWS, ROWS), b=(alive, alive)))
    expected = np.where(alive[-1] + 10 >= ROWS, np.minimum(ROWS, alive[-1]), np.nan)
    assert_array_equal(found["b"], expected)


@pytest.mark.parametrize(
    ("seconds", "values"),
    [
        pytest.param([0, 1, 2], [0, 1, 0], id="a switch that is pressed once"),
        pytest.param([0, 10, 20], [18, 19, 20], id="a short schedule"),
        pytest.param(np.arange(0, 60, 3), np.arange(20) % 2, id="a switch that cycles evenly"),
        pytest.param([0, 1, 5, 7, 15, 16, 19], [18, 19, 21, 20, 22, 17, 16], id="a setpoint"),
    ],
)
def test_a_channel_that_reports_changes_is_held_until_the_next(tmp_path, seconds, values):
    found = read_long(tmp_path, long_table(a=(ROWS, ROWS), b=(seconds, values)))
    assert_array_equal(found["b"], np.array(values)[np.searchsorted(seconds, ROWS, "right") - 1])


def test_a_home_s_history_has_switches_and_unavailable_sensors(tmp_path):
    minutes = np.delete(ROWS, np.s_[101:200])
    temp = np.where(minutes == 100, "unavailable", (20 + minutes / 100).astype(str))
    heater = ([0, 25, 50, 75, 350], ["on", "off", "on", "off", "unavailable"])
    table = long_table(temp=(minutes, temp), hum=(ROWS, 40 + ROWS % 9), heater=heater)
    found = read_long(tmp_path, table.eval("time = 60 * time"))
    assert np.flatnonzero(found["temp"].isna()).tolist() == list(range(100, 200))
    assert_array_equal(found["heater"], np.repeat([1, 0, 1, 0, np.nan], [25, 25, 25, 275, 50]))


def test_a_blank_is_missing_in_a_full_column_and_no_sample_in_a_sparse_one(tmp_path):
    full = np.where((ROWS >= 100) & (ROWS < 105), np.nan, ROWS)
    table = pd.DataFrame({"time": ROWS, "full": full, "sparse": np.where(ROWS % 8, np.nan, ROWS)})
    table.to_csv(tmp_path / "a.csv", index=False)
    found = nx.read_log(tmp_path / "a.csv", resample="1Hz")
    assert_array_equal(found[["full", "sparse"]].T, [full, ROWS // 8 * 8])


@pytest.mark.parametrize("turns_nan", [False, True])
def test_a_dead_topic_is_not_scored_and_has_no_data(tmp_path, turns_nan):
    noise = np.random.default_rng(0).normal(size=400)
    messages = [("a", 20 * k, noise[k]) for k in ROWS.tolist()]
    messages += [("b", 20 * k, -noise[k] if k < 250 else np.nan) for k in ROWS.tolist()]
    path = write(tmp_path, "ros1", messages if turns_nan else messages[:650])["path"]
    scores = nx.run(path, nx.Predictor("b/temperature", ahead=5, alarm=1000))
    assert scores["b/temperature+5"].scored_rows == pytest.approx(245, abs=1)
    assert [alarm["kind"] for alarm in scores.alarms] == ["no data"]


def test_a_clock_that_would_make_far_too_many_rows_is_refused(tmp_path):
    table = long_table(fast=(ROWS / 1000, ROWS), slow=(60 * ROWS, ROWS))
    with pytest.raises(nx.InputError, match=r"'slow' lasts 6.6.* h.* from 800 samples.*--exclude"):
        read_long(tmp_path, table)
    assert len(read_long(tmp_path, table, exclude="slow")) == 400


# Evidence


@pytest.fixture(scope="module")
def fast_and_slow(tmp_path_factory):
    """`slow` has a tenth of the rate, and is what `fast` was 15 rows before."""
    fast = np.convolve(np.random.default_rng(0).normal(size=3009), np.ones(10), "valid")
    signals = [
        edfio.EdfSignal(fast, 10, label="fast"),
        edfio.EdfSignal(np.roll(fast, 15)[::10], 1, label="slow"),
    ]
    path = tmp_path_factory.mktemp("edf") / "a.edf"
    edfio.Edf(signals).write(path)
    return path


def test_a_slow_target_is_learned_and_scored_on_its_samples_at_any_distance(fast_and_slow):
    scores = nx.run(fast_and_slow, nx.Predictor(["fast", "slow"], ahead=[3, 10, 13]))
    assert scores["fast+3"].scored_rows == 2997
    assert [scores[f"slow+{rows}"].scored_rows for rows in (3, 10, 13)] == [299, 299, 298]
    assert scores["slow+3"].ratio < 0.8


def test_a_slow_target_is_the_same_from_a_file_a_frame_and_a_stream(fast_and_slow):
    def predictor():
        return nx.Predictor(["fast", "slow"], ahead=3, inputs=["fast", "slow"])

    def predicted(source, **options):
        out = io.StringIO()
        nx.run(source, predictor(), out=out, **options)
        return pd.read_csv(io.StringIO(out.getvalue()))["slow+3"]

    expected = predicted(fast_and_slow)
    frame = nx.read_log(fast_and_slow)
    assert frame["slow"].notna().all()
    table = long_table(
        fast=(frame["time"], frame["fast"]), slow=frame[["time", "slow"]][::10].T.values
    )
    stream = io.StringIO(table.to_csv(index=False))
    in_parts = predictor()
    for found in (
        predicted(frame),
        predicted(stream, series="sensor", resample="10Hz"),
        predictor().run(frame)["slow+3"],
        pd.concat([in_parts.run(frame[:1505]), in_parts.run(frame[1505:])])["slow+3"],
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_a_frame_of_several_files_knows_where_each_starts(tmp_path):
    paths = [tmp_path / "trial_1.csv", tmp_path / "trial_2.csv"]
    for offset, path in zip((0, 100), paths, strict=True):
        pd.DataFrame({"x": offset + np.sin(ROWS[:200] / 8)}).to_csv(path, index=False)
    frame = nx.read_log(paths)
    [expected] = nx.run(paths, nx.Predictor("x", ahead=10)).values()
    [found] = nx.run(frame, nx.Predictor("x", ahead=10)).values()
    assert (found.scored_rows, found.ratio) == (380, expected.ratio)
    assert nx.run(frame[50:], nx.Predictor("x", ahead=10))["x+10"].scored_rows == 330
    frame.to_parquet(tmp_path / "saved.parquet")
    assert pd.read_parquet(tmp_path / "saved.parquet").attrs == frame.attrs
