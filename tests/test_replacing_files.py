"""No command or call changes a file that it did not write."""

import gzip
import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import nexting as nx
from nexting import files
from nexting.data.time import UNITS

ASKED = ["--target", "x", "--ahead", 1, "--learner", "fast"]
WORLD = ["network", "--world", "cycle", "--steps", 50]
SWEEP = ["sweep", "--world", "one-state", "--alpha", 0.1, "--lam", 0, "--runs", 2, "--steps", 9]
LOG = "time,x\n" + "".join(f"{t},{np.sin(t / 5):.3f}\n" for t in range(60))


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)
    Path("other.csv").write_text(LOG.replace("0.", "1."))


def predictor():
    return nx.Predictor("x", ahead=1, learner="fast")


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refused(command):
    def run(*arguments):
        before = everything()
        result = command(*arguments)
        assert (result.code, result.out) == (2, ""), result.err
        assert everything() == before
        return result.err.splitlines()[-1]

    return run


def users_figure():
    image = io.BytesIO()
    Figure(figsize=(1, 1)).savefig(image, format="png", dpi=120)
    return image.getvalue()


USERS_FILES = [
    LOG.encode(),
    b"x\n1.5\n2.5\n",
    b"time,wind@10m\n0,3.5\n1,4.5\n",
    b"time,alarm\n0,0\n1,1\n",
    b"time,x,x+1\n0,1.5,2.5\n",
    b"action,observation\nleft,1\n",
    b"learner,alpha,lam,notes\ntd,1,1,mine\n",
    b'{"time": 0, "x": 1}\n',
    b"<!doctype html><p>Mine</p>",
    b"one line without an end",
    b"\n",
    b"PK\x03\x04" + bytes(range(256)),
    gzip.compress(LOG.encode()),
    users_figure(),
]
WRITERS = {
    "out.csv": lambda name: ["predict", "log.csv", *ASKED, "--out", name],
    "out.csv.gz": lambda name: ["predict", "log.csv", *ASKED, "--out", name],
    "report.html": lambda name: ["predict", "log.csv", *ASKED, "--report", name],
    "model.nx": lambda name: ["predict", "log.csv", *ASKED, "--save", name],
    "events.jsonl": lambda name: ["predict", "log.csv", *ASKED, "--alarm", 1000, "--events", name],
    "each/log.csv": lambda _: ["predict", "log.csv", *ASKED, "--each", "--out", "each"],
    "each/log.nx": lambda _: ["predict", "log.csv", *ASKED, "--each", "--save", "each"],
    "forecast.csv": lambda name: ["forecast", "path.nx", "--out", name],
    "forecast.png": lambda name: ["forecast", "path.nx", "--figure", name],
    "answers.csv": lambda name: [*WORLD, "--out", name],
    "network.png": lambda name: [*WORLD, "--figure", name],
    "network.nx": lambda name: [*WORLD, "--save", name],
    "sweep.csv": lambda name: [*SWEEP, "--out", name],
    "sweep.png": lambda name: [*SWEEP, "--out", "new.csv", "--figure", name],
    "paper/two-state.csv": lambda _: ["reproduce", "two-state", "--quick", "--out", "paper"],
    "paper/two-state.png": lambda _: ["reproduce", "two-state", "--quick", "--out", "paper"],
    "nexting-demo.png": lambda _: ["demo"],
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15)
@given(content=st.sampled_from(USERS_FILES) | st.binary(min_size=1))
def test_no_command_replaces_a_users_file(refused, name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    assert "--force" in refused(*WRITERS[name](name))


@pytest.mark.parametrize("name", [name for name in WRITERS if "demo" not in name])
def test_force_replaces_it_and_then_the_command_can_be_run_again(command, refused, name):
    arguments = WRITERS[name](name)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(LOG)
    if "path.nx" in arguments:
        nx.run("log.csv", nx.Predictor("x", path=3, learner="fast"), save="path.nx")
    assert command(*arguments, "--force").code == 0
    assert Path(name).read_bytes() != LOG.encode()
    if name.endswith(".nx"):
        assert "resumed from" in refused(*arguments)
        arguments += ["--resume", arguments[-1]]
    result = command(*arguments)
    assert result.code == 0, result.err


@pytest.mark.parametrize("content", USERS_FILES, ids=range(len(USERS_FILES)))
def test_no_call_replaces_a_users_file(content):
    Path("mine").write_bytes(content)
    frame = nx.read_log("log.csv")
    calls = [
        *(lambda key=key, **force: nx.run(frame, predictor(), **{key: "mine"}, **force)
          for key in ("out", "report", "save", "events")),
        lambda **force: nx.report(predictor(), frame, "mine", **force),
        lambda **force: nx.TrueOnlineTD(2).save("mine", **force),
    ]  # fmt: skip
    for call in calls:
        with pytest.raises(nx.InputError, match="overwrite=True"):
            call()
    assert Path("mine").read_bytes() == content
    calls[-1](overwrite=True)
    assert isinstance(nx.load("mine"), nx.TrueOnlineTD)


@pytest.mark.parametrize("name", ["model.h", "model.o", "example.c"])
def test_an_export_does_not_replace_a_users_file(refused, name):
    nx.run("log.csv", predictor(), save="m.nx")
    for content in [*USERS_FILES, b"int main(void) { return 0; }\n"]:
        Path(name).write_bytes(content)
        assert "--force" in refused("export", "m.nx")


def test_an_output_of_another_kind_is_not_replaced(command, refused):
    command("predict", "log.csv", *ASKED, "--out", "p.csv", "--report", "r.html", "--save", "m.nx")
    command(*SWEEP, "--out", "s.csv")
    for flag, name in [("--out", "r.html"), ("--out", "s.csv"), ("--report", "m.nx")]:
        refused("predict", "log.csv", *ASKED, flag, name)
    refused(*SWEEP, "--out", "p.csv")
    refused(*WORLD, "--out", "p.csv")
    assert "an earlier forecast" in refused("forecast", "m.nx", "--out", "p.csv")


@pytest.mark.parametrize(
    "earlier",
    [
        "time,force@0.25s,force@0.25s:low,force@0.25s:high,alarm\n0.0,1.5,,,0.0\n",
        'x+1\n""\n1e-7\n-2.5e+20\n',
        "Date Time,'=a+1h,a>2500 within 0.5s,a+5:surprise\n2024-01-01 10:00,1.0,0.25,3.0\n",
        "t,rows_to_bump\n1,12.5\n",
        "time,x@33\n",
        "",
    ],
)
def test_predictions_of_any_earlier_run_are_replaced(earlier):
    Path("out.csv").write_text(earlier)
    assert not files.would_destroy(files.predictions("out.csv", ["rows_to_bump"]))


def test_predictions_are_known_by_every_unit_of_time():
    Path("out.csv").write_text(",".join(f"x+1.5{unit}" for unit in ["w", *UNITS, "weeks"]) + "\n")
    assert not files.would_destroy(files.predictions("out.csv"))


def test_a_pattern_that_the_shell_expands_does_not_replace_the_first_log(refused):
    assert "log.csv" in refused("predict", *ASKED, "--out", "log.csv", "other.csv")


def test_a_restart_does_not_wipe_a_trained_model(command, refused, monkeypatch):
    command("predict", "log.csv", *ASKED, "--save", "m.nx")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    assert "--resume" in refused("predict", "-", *ASKED, "--save", "m.nx")


def test_a_checkpoint_is_replaced_only_by_the_model_that_it_holds():
    first, second = predictor(), predictor()
    nx.run("log.csv", first, save="m.nx")
    nx.run("other.csv", first, save="m.nx")
    shutil.copy("m.nx", "copy.nx")
    stale = nx.load("m.nx")
    second.save("m.nx")  # An object's own `save` replaces any checkpoint.
    for model, path in [(first, "m.nx"), (stale, "m.nx"), (stale, "copy.nx")]:
        with pytest.raises(nx.InputError, match="resumed from"):
            nx.run("log.csv", model, save=path)
    nx.run("log.csv", second, save="m.nx")
    assert nx.load("m.nx")._rows_seen == 60


def test_each_does_not_replace_a_log_beside_its_input(refused):
    Path("log.jsonl").write_text("".join(json.dumps({"x": t % 7}) + "\n" for t in range(50)))
    assert "log.csv" in refused("predict", "log.jsonl", *ASKED, "--each", "--out", ".")
    refused("predict", "log.jsonl", *ASKED, "--each", "--save", "new", "--out", ".")


@pytest.mark.parametrize("name", ["parts/0.parquet", "parts/new", "link/new", "alias"])
@pytest.mark.parametrize("flag", ["--report", "--save"])
def test_nothing_is_written_in_an_input_folder_even_by_force(refused, flag, name):
    Path("parts").mkdir()
    pd.read_csv("log.csv").to_parquet("parts/0.parquet")
    Path("link").symlink_to("parts")
    os.link("parts/0.parquet", "alias")
    assert "the input" in refused("predict", "parts", *ASKED, flag, name, "--force")


def test_force_never_replaces_an_input(command, refused):
    Path("run.toml").write_text("force = true")
    command("predict", "log.csv", *ASKED, "--save", "m.nx")
    resumed = ["predict", "other.csv", "--config", "run.toml", "--resume", "m.nx"]
    for name in ("other.csv", "run.toml", "m.nx"):
        assert "overwrite the input" in refused(*resumed, "--out", name)
    for name in ("other.csv", "m.nx"):
        forecast = ["forecast", "m.nx", "--plan", "other.csv", "--force", "--out", name]
        assert "overwrite the input" in refused(*forecast)
    assert "inside the input" in refused("predict", ".", *ASKED, "--each", "--out", "o", "--force")
    with Path("log.csv").open() as stream, pytest.raises(nx.InputError, match="the input"):
        nx.run(stream, predictor(), out="log.csv", overwrite=True)
    assert Path("log.csv").read_text() == LOG
