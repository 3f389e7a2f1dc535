"""Long format, resampling and joined files, through the public calls."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.io

import nexting as nx

pytestmark = pytest.mark.filterwarnings("ignore::nexting.LogWarning")

ROWS = np.arange(300)
WIDE = pd.DataFrame({"time": 60.0 * ROWS, "temp": np.sin(ROWS / 5), "co2": 400.0 + ROWS % 17})
STACKED = WIDE.melt("time", var_name="sensor")
INTERLEAVED = STACKED.sort_values("time", kind="stable")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def uneven(seed, name):
    rng = np.random.default_rng(seed)
    seconds = np.append(0, rng.uniform(0.02, 0.08, 599)).cumsum().round(6)
    return pd.DataFrame({"time": seconds, name: np.sin(seconds * 3)})


def predicted(source, predictor, **reading):
    out = io.StringIO()
    nx.run(source, predictor, out=out, **reading)
    return out.getvalue()


@pytest.mark.parametrize("table", [STACKED, INTERLEAVED, INTERLEAVED[::-1]])
def test_long_format_in_any_order_is_the_wide_table(table):
    table.to_csv("long.csv", index=False)
    found = nx.read_log("long.csv", series="sensor")
    pd.testing.assert_frame_equal(found[list(WIDE)], WIDE)
    assert found.attrs["rate"] == pytest.approx(1 / 60)


@pytest.mark.parametrize("table", [STACKED, INTERLEAVED])
def test_long_format_is_never_merged_silently(table, command):
    table.to_csv("long.csv", index=False)
    outcome = command("predict", "long.csv", "--target", "value", "--horizon", 5)
    assert outcome.code == 2
    assert "--series sensor" in outcome.err


def test_two_spellings_of_one_label_are_reported():
    STACKED.assign(sensor=STACKED["sensor"].where(STACKED.index != 9, "Temp")).to_csv("long.csv")
    with pytest.warns(nx.LogWarning, match="'temp' and 'Temp' in 'sensor' count as different"):
        nx.read_log("long.csv", series="sensor")


def test_an_influx_export_needs_each_tag_that_tells_series_apart():
    hosts = pd.concat([STACKED.assign(host=host) for host in ("a", "b")])
    export = hosts.rename(columns={"time": "_time", "sensor": "_field", "value": "_value"})
    export.assign(_time=pd.to_datetime(export["_time"], unit="s")).to_csv("i.csv", index=False)
    with pytest.raises(nx.InputError, match="also give --series host"):
        nx.read_log("i.csv", series="_field")
    found = nx.read_log("i.csv", series=["host", "_field"])
    np.testing.assert_allclose(found["b.co2"], WIDE["co2"])


def test_home_assistants_states_that_are_words_are_missing():
    export = pd.DataFrame(
        {
            "entity_id": "sensor." + STACKED["sensor"],
            "state": STACKED["value"].astype(object).where(STACKED.index != 40, "unavailable"),
            "last_changed": pd.to_datetime(STACKED["time"], unit="s", utc=True),
        }
    )
    export.to_csv("history.csv", index=False)
    scores = nx.run("history.csv", nx.Predictor("temp", "5min"), series="entity_id")
    assert (scores.rows, scores["temp@5min"].ratio < 0.5) == (300, True)


def test_a_live_stream_in_long_format_equals_its_file():
    INTERLEAVED.to_csv("long.csv", index=False)
    texts = [
        predicted(
            source, nx.Predictor("temp", 5, ["temp", "co2"]), series="sensor", resample="1min"
        )
        for source in ("long.csv", io.StringIO(INTERLEAVED.to_csv(index=False)))
    ]
    assert texts[0] == texts[1]


def test_resampling_is_the_same_in_a_file_in_a_stream_and_across_a_resume():
    frame = uneven(0, "x")
    for name, rows in {"all": frame, "early": frame[:333], "late": frame[333:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    whole = predicted("all.csv", nx.Predictor("x", "0.5s"), resample="20Hz")
    stream = io.StringIO(frame.to_csv(index=False))
    assert predicted(stream, nx.Predictor("x", "0.5s"), resample="20Hz") == whole
    early = predicted("early.csv", nx.Predictor("x", "0.5s"), resample="20Hz", save="m.nx")
    assert early + predicted("late.csv", nx.load("m.nx")).partition("\n")[2] == whole


def test_an_uneven_log_names_the_flag():
    uneven(0, "x").to_csv("x.csv", index=False)
    with pytest.warns(nx.LogWarning, match="--resample"):
        nx.read_log("x.csv")


def test_files_with_other_columns_are_joined_on_time():
    tables = {"arm": uneven(0, "x"), "hand": uneven(1, "u")}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    found = nx.read_log(["arm.csv", "hand.csv"], resample="10Hz")
    for column, table in zip(["arm/x", "hand/u"], tables.values(), strict=True):
        latest = pd.merge_asof(found[["time"]], table).iloc[:, 1]
        is_running = found["time"] < table["time"].max()
        np.testing.assert_allclose(found[column][is_running], latest[is_running])


def test_files_whose_clocks_do_not_overlap_are_refused():
    uneven(0, "x").to_csv("arm.csv", index=False)
    uneven(1, "u").eval("time = time + 1000").to_csv("hand.csv", index=False)
    with pytest.raises(nx.InputError, match="do not overlap"):
        nx.read_log(["arm.csv", "hand.csv"])


def test_one_step_of_a_stream_cannot_make_endless_rows():
    with pytest.raises(nx.InputError, match="one step in time would make 50,000,000 rows"):
        nx.run(io.StringIO("time,x\n0,1\n5e7,2\n"), nx.Predictor("x", 2), resample="1Hz")


def test_inputs_and_exclusions_take_patterns():
    frame = WIDE.assign(**{"imu/x": WIDE["temp"] ** 2, "imu/y": WIDE["temp"] ** 3})
    expected = nx.Predictor("temp", 5, ["temp", "co2"]).run(frame)
    assert nx.Predictor("temp", 5, exclude="imu/*").run(frame).equals(expected)
    assert nx.Predictor("temp", 5, ["t*p", "co?"]).run(frame).equals(expected)


@pytest.mark.parametrize(
    ("horizon", "is_kept"), [(12, lambda t: t % 10 == 0), (100, lambda t: t % 97 > 5)]
)
def test_a_target_with_missing_values_is_scored_where_it_has_one(horizon, is_kept):
    rows = np.arange(3000)
    frame = pd.DataFrame({"y": np.where(is_kept(rows), np.sin(rows / 50), np.nan), "x": rows % 5})
    [score] = nx.run(frame, nx.Predictor("y", horizon)).values()
    assert score.scored_rows >= 0.8 * frame["y"].count()


@pytest.mark.parametrize("form", ["pipe", "arrays", "long", "resampled"])
def test_a_later_log_may_lack_a_signal_that_is_only_estimated(form):
    cause = np.random.default_rng(0).normal(size=600).round(3)
    table = pd.DataFrame({"time": np.arange(600.0), "cause": cause, "effect": 2 * cause})

    def estimates(rows, name):
        source = name + ".csv"
        options = {"long": {"series": "variable"}, "resampled": {"resample": 1}}.get(form, {})
        (rows.melt("time") if form == "long" else rows).to_csv(source, index=False)
        if form == "pipe":
            source = io.StringIO(rows.to_csv(index=False))
        if form == "arrays":
            scipy.io.savemat(source := name + ".mat", {n: rows[n].to_numpy() for n in rows})
        nx.run(source, predictor, out=name + "_out.csv", **options)
        return pd.read_csv(name + "_out.csv").iloc[:, -1]

    predictor = nx.Predictor(estimates="effect")
    estimates(table[:500], "first")
    with warnings.catch_warnings(action="ignore", category=nx.LogWarning):
        later = estimates(table[500:].drop(columns="effect"), "later")
    np.testing.assert_allclose(later, table["effect"][500:], atol=0.2)
