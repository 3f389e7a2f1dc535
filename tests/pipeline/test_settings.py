import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import nexting as nx
from nexting.cli.app import app
from nexting.pipeline import options as config_files

QUESTIONS = """
[[question]]
name = "rows_to_peak"
until = "peak"

[[question]]
name = "force_if_left"
target = "force"
horizon = 2
keep = "left"
action = "turn"
actions = ["left", "right"]
probability = "chance"
"""


def config(text):
    Path("run.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ["--config", "run.toml"]


def test_every_flag_has_a_key():
    command = typer.main.get_command(app).commands["predict"]
    flags = {parameter.opts[0].removeprefix("--") for parameter in command.params}
    assert set(config_files.KEYS) == flags - {"file", "config", "no-time"} | {"question", "ranges"}


@pytest.mark.parametrize(
    "text",
    [
        'target = "force"\nhorizon = "0.25s"\nepisode = "trial"\ntime-unit = "s"\nout = "-"',
        'targets = ["force"]\nhorizons = ["0.25s"]\nepisode = "trial"\ntime_unit = "s"\nout = "-"',
        '\ufefftarget = "force"\r\nhorizon = "0.25s"\r\nepisode = "trial"\r\nout = "-"',
    ],
)
def test_keys_do_what_flags_do(command, log, asked, text):
    assert command("predict", log, *config(text)) == command("predict", log, *asked, "--out", "-")


def test_a_flag_replaces_its_key_and_leaves_the_others(command, log):
    text = 'target = ["force", "emg"]\nhorizon = ["1s", 3]\nrate = 40\njson = true'
    printed = command("predict", log, *config(text), "--target", "emg", "--rate", 3).out
    first, second = json.loads(printed)["predictions"]
    assert (first["target"], second["target"]) == ("emg", "emg")
    assert first["mae"] == pytest.approx(second["mae"])


def test_ranges_reach_the_tiles(command, log, frame):
    text = 'target = "force"\nhorizon = 9\nlearner = "true-online"\n[ranges]\nemg = [-3, 3.5]'
    command("predict", log, *config(text), "--out", "out.csv")
    expected = nx.Predictor("force", 9, learner="true-online", ranges={"emg": (-3, 3.5)}).run(frame)
    assert np.allclose(pd.read_csv("out.csv")["force@9"], expected["force@9"], rtol=1e-12)


def test_general_questions_are_answered_scored_and_resumed(command, frame):
    frame["peak"] = (frame.force > 69).astype(int)
    frame["turn"] = np.where(np.random.default_rng(1).random(len(frame)) < 0.8, "left", "right")
    frame["chance"] = np.where(frame.turn == "left", 0.8, 0.2)
    frame[:1100].to_csv("first.csv", index=False)
    frame[1100:].to_csv("rest.csv", index=False)
    flags = ["--out", "1.csv", "--save", "model.nx", "--json"]
    printed = command("predict", "first.csv", *config(QUESTIONS), *flags).out
    table = command("predict", "rest.csv", "--resume", "model.nx", "--out", "2.csv").out

    questions = config_files.read_config("run.toml").asked["questions"]
    assert questions[0] == nx.Question("rows_to_peak", until="peak")
    written = pd.concat([pd.read_csv(f"{n}.csv", dtype=object).astype(float) for n in (1, 2)])
    expected = nx.Predictor(questions=questions).run(frame)
    assert np.array_equal(written[expected.columns], expected)
    until, kept = json.loads(printed)["predictions"]
    assert (until["name"], until["target"], until["horizon"]) == ("rows_to_peak", None, None)
    assert 0 < kept["scored_rows"] < until["scored_rows"]
    assert "'left' really was kept" in table.splitlines()[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("horizn = 3", "unknown key 'horizn'; did you mean 'horizon'?"),
        ('[predict]\ntarget = "force"', "unknown key 'predict'"),
        ('target = "a"\ntargets = ["b"]', "are one key"),
        ("horizon = true", "horizon is True; it must be a number of rows"),
        ('rate = "40"', "rate is '40'; it must be a number"),
        ("rate = -1", "rate is -1; it must be above 0"),
        ('json = "yes"', "json is 'yes'; it must be true or false"),
        ("learner = 3", "learner is 3; it must be text"),
        ("ranges = [0, 1]", "a table of name = [low, high]"),
        ('[[question]]\nuntil = "x"', "with a name"),
        ('[[question]]\nname = "q"\nuntill = "x"', "did you mean 'until'?"),
        ('[[question]]\nname = "q"', "question 'q' needs until="),
        ("rate = 40\ntarget = force", "line 2"),
        ("a = " + "[" * 5000, "not TOML"),
        ('target = "é"'.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_is_refused(refused, log, asked, text, cause):
    error = refused(log, *asked, *config(text))
    assert "run.toml" in error
    assert cause in error


def test_a_config_must_exist_be_within_the_limit_and_not_be_overwritten(refused, log, monkeypatch):
    assert "No such file" in refused(log, "--config", "absent.toml")
    assert "overwrite the input" in refused(log, *config('out = "run.toml"'))
    monkeypatch.setattr(config_files, "MAX_CONFIG_BYTES", 5)
    assert "past the limit" in refused(log, *config("rate = 40"))
