import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nexting as nx


def read(path):
    return pd.read_csv(path, dtype=object).astype(float)


def test_the_csv_and_the_json_are_what_python_gives(command, log, frame, asked):
    result = command("predict", log, *asked, "--horizon", 5, "--out", "out.csv", "--json")
    expected = nx.Predictor(["force"], ["0.25s", 5], episode="trial").run(frame)
    assert result.code == 0
    assert read("out.csv").equals(pd.concat([frame.time, expected], axis=1))
    printed = json.loads(result.out)
    assert printed["rows"] == 1500
    for entry, horizon in zip(printed["predictions"], ["0.25s", "5"], strict=True):
        predicted = expected[f"force@{horizon}"]
        score = nx.score(frame.force, predicted, horizon, rate=40, episode=frame.trial)
        fields = ("scored_rows", "mae", "persistence_mae", "baseline", "baseline_mae")
        scores = {"name": f"force@{horizon}", "target": "force", "horizon": horizon}
        scores |= {field: getattr(score, field) for field in fields}
        assert entry == pytest.approx(scores)


def test_the_table_is_the_only_standard_output(command, log, asked):
    result = command("predict", log, *asked)
    assert result.out.splitlines()[-3].split()[:2] == ["force", "0.25s"]
    assert "force@0.25s: beats the running mean, with" in result.out
    assert "signals: 'emg', 'force'" in result.err
    assert "signals" not in result.out


def test_the_size_of_the_blocks_changes_nothing(command, log, asked, cut_small):
    whole = command("predict", log, *asked, "--out", "-", "--surprise")
    cut_small()
    assert command("predict", log, *asked, "--out", "-", "--surprise") == whole
    assert len(whole.out.splitlines()) == 1501


def test_later_rows_never_change_an_earlier_prediction(command, log, frame, asked):
    before = command("predict", log, *asked, "--out", "-").out.splitlines()
    frame.loc[1200:, ["emg", "force"]] *= -1000
    frame.to_csv(log, index=False)
    after = command("predict", log, *asked, "--out", "-").out.splitlines()
    assert after[:1201] == before[:1201]
    assert after[1201] != before[1201]


def test_surprise_columns_follow_the_predictions(command, log, frame, asked):
    command("predict", log, *asked, "--surprise", "--out", "out.csv")
    expected = nx.Predictor("force", "0.25s", episode="trial", surprise=True).run(frame)
    assert read("out.csv").drop(columns="time").equals(expected)


def test_flags_reach_the_predictor(command, frame):
    frame.loc[100:110, "force"] = -200
    frame.rename(columns={"time": "clock"}).to_csv("log.tsv.gz", sep="\t", index=False)
    flags = ["--input", "EMG", "--learner", "replacing", "--missing", "-200", "--time", "clock"]
    command("predict", "log.tsv.gz", "--target", "force", "--horizon", "1s", *flags, "--out", "o")
    predictor = nx.Predictor("force", "1s", "emg", learner="replacing", missing=-200)
    assert read("o")["force@1s"].equals(predictor.run(frame)["force@1s"])


def test_a_log_too_short_to_score_says_so(command, log):
    arguments = ["predict", log, "--target", "force", "--horizon", 5000]
    (entry,) = json.loads(command(*arguments, "--json").out)["predictions"]
    assert (entry["scored_rows"], entry["mae"], entry["persistence_mae"]) == (0, None, None)
    assert "too short to score" in command(*arguments).out


def test_every_row_has_a_line_even_before_the_first_value(command):
    Path("log.csv").write_text("x,y\n1,\n5,\n2,3.5\n4,\n")
    command("predict", "log.csv", "--target", "y", "--horizon", 2, "--out", "out.csv")
    assert np.isfinite(read("out.csv")["y@2"]).tolist() == [False, False, True, True]


def test_names_that_a_spreadsheet_would_run_stay_text(command):
    Path("log.csv").write_text('+t,"=A1,""x"""\n0,1\n1,-2\n2,4\n')
    flags = ["--target", '=A1,"x"', "--horizon", 1, "--time", "+t", "--surprise"]
    header, *rows = csv.reader(command("predict", "log.csv", *flags, "--out", "-").out.splitlines())
    assert header == ["'+t", '\'=A1,"x"@1', '\'=A1,"x"@1:surprise']
    assert float(rows[1][1]) < 0


def test_an_output_named_gz_is_compressed(command, log, asked):
    command("predict", log, *asked, "--out", "out.csv.gz")
    plain = command("predict", log, *asked, "--out", "-").out
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == plain


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv --target force --horizon 3", "absent.csv: No such file"),
        ("log.csv --target forse --horizon 3", "did you mean 'force'?"),
        ("log.csv --target trial --horizon 3", "'trial' holds text"),
        ("log.csv --target force --horizon 3 --input emh", "did you mean 'emg'?"),
        ("log.csv --target force --horizon 0.5", "at least 1 row"),
        ("log.csv --target force --horizon soon", "horizon 'soon'"),
        ("log.csv --target force --horizon 3 --learner lstm", "did you mean 'lstd'?"),
        ("log.csv --target force", "--horizon"),
        ("log.csv --horizon 3", "--target"),
        ("log.csv --target force --horizon 3 --save-every 5", "needs --save"),
        ("log.csv --target force --horizon 3 --save m --save-every 0", "above 0"),
        ("log.csv --target force --horizon 3 --report ./log.csv", "overwrite the input"),
        ("log.csv --target force --horizon 3 --save log.csv", "overwrite the input"),
        ("log.csv --target force --horizon 3 --out log.csv", "overwrite the input"),
        ("log.csv --target force --horizon 3 --save out.csv", "--out and --save both name"),
        ("log.csv --target force --horizon 3 --report no/such.html", "no folder"),
        ("log.csv --target force --horizon 3 --report -", "name a file"),
        ("log.csv --target force --horizon 3 --out out.parquet", "--out writes CSV"),
    ],
)
def test_bad_input_is_named_and_damages_nothing(refused, log, arguments, cause):
    Path("out.csv").write_text("force@3\n1.5\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refused("--out", "out.csv", *arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failure_midway_leaves_the_earlier_outputs(refused, log, asked, cut_small):
    cut_small(nx.InputError("the rest cannot be unpacked"))
    outputs = {"--out": "out.csv", "--report": "report.html", "--save": "model.nx"}
    for name in outputs.values():
        Path(name).write_text("earlier")
    assert "unpacked" in refused(log, *asked, "--force", *(f"{k}={v}" for k, v in outputs.items()))
    assert [Path(name).read_text() for name in outputs.values()] == ["earlier"] * 3
    assert len(list(Path().iterdir())) == 4


def test_the_grip_log_is_predicted_better_than_by_persistence(command, data):
    flags = ["--target", "force", "--horizon", 33, "--episode", "trial", "--json"]
    printed = json.loads(command("predict", data / "grip/grip_emg_40hz.csv.gz", *flags).out)
    assert printed["rows"] == 60_000
    assert printed["predictions"][0]["mae"] < printed["predictions"][0]["persistence_mae"]
